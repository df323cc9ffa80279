"""The rows that an estimator keeps, in their space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skot._bounds import Index, make_index
from skot._core.arrays import Ints
from skot._core.measures import Measures
from skot._inputs.labels import Labels
from skot._metrics import Prepared, Tally
from skot._space.parameters import Parameters
from skot._space.space import Space


@dataclass
class TrainingRows:
    """Rows in their space. What can be derived from them is made when first needed."""

    parameters: Parameters
    measures: Measures
    columns: Labels | None

    @classmethod
    def in_space(cls, space: Space, measures: Measures) -> TrainingRows:
        """Put rows in a space that exists already."""
        rows = cls(space.settled_parameters, measures, space.columns)
        rows.space = space
        return rows

    @classmethod
    def like(cls, space: Space, measures: Measures) -> TrainingRows:
        """Put rows in a new space of this kind, which keeps no other clouds' points alive."""
        return cls(space.settled_parameters, measures, space.columns)

    @cached_property
    def space(self) -> Space:
        """The metric and its geometry."""
        return Space(self.parameters, self.measures, self.columns)

    @cached_property
    def prepared(self) -> Prepared:
        """The rows, ready for the metric."""
        return self.space.metric.prepare(self.measures)

    @cached_property
    def index(self) -> Index | None:
        """Lower bounds on the distances to these rows, if there are any."""
        return make_index(self.space.metric, self.prepared)

    def take(self, rows: Ints) -> TrainingRows:
        """Keep only some of the rows."""
        return TrainingRows.in_space(self.space, self.measures.take(rows))

    def sample_work(self) -> Tally:
        """Solve the first non-empty row against the last, and count all work so far."""
        filled = np.flatnonzero(self.measures.sizes)
        rows, metric = self.prepared, self.space.metric
        return (
            rows.tally + metric.distances(rows, rows, filled[:1], filled[-1:])[1]
            if filled.size
            else rows.tally
        )
