"""The stored form of an estimator.

Its parameters and public attributes are stored as they are. All else that it learned is in
``_fitted``, a tree of records, each of which becomes a dict under a name that never changes. So a
pickle names no private class.
"""

from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from skot._adaptation.barycentric import SmoothMap, TableMap
from skot._adaptation.closed_form import GaussianMap, QuantileMap
from skot._adaptation.domains import Alignment, Domain
from skot._adaptation.maps import Fitted
from skot._adaptation.sources import Sources
from skot._core.devices import find_device
from skot._core.measures import Measures
from skot._descriptions.graphs import GraphRecipe
from skot._descriptions.images import ImageRecipe
from skot._descriptions.reduction import Reduction
from skot._descriptions.scales import ScalesRecipe
from skot._descriptions.series import SeriesRecipe
from skot._inputs.checks import warn
from skot._slices.levels import Slices
from skot._solvers.entropic.settings import Settings
from skot._space.parameters import Parameters
from skot._space.training import TrainingRows
from skot._stored.migrations import FORMAT, migrate

_RECORDS: dict[str, Any] = {
    "training rows": TrainingRows,
    "parameters": Parameters,
    "measures": Measures,
    "image recipe": ImageRecipe,
    "series recipe": SeriesRecipe,
    "scales recipe": ScalesRecipe,
    "graph recipe": GraphRecipe,
    "slices": Slices,
    "reduction": Reduction,
    "sources": Sources,
    "maps": Fitted,
    "gaussian map": GaussianMap,
    "quantile map": QuantileMap,
    "smooth map": SmoothMap,
    "table map": TableMap,
    "alignment": Alignment,
    "domain": Domain,
    "settings": Settings,
}
_NAMES = {kind: name for name, kind in _RECORDS.items()}


def to_stored(state: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes in plain values and arrays."""
    fitted = {"_fitted": _to_plain(state["_fitted"])} if "_fitted" in state else {}
    return state | fitted | {"_format": FORMAT}


def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
    """Invert `to_stored`, of this release or an earlier one."""
    state = dict(stored)
    migrate(state, state.pop("_format"))
    if "_fitted" in state:
        state["_fitted"] = _from_plain(state["_fitted"])
    return state


def _to_plain(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_to_plain, value))
    if type(value) not in _NAMES:
        return value
    names = [own.name for own in fields(value)] if is_dataclass(value) else value._fields
    return {"record": _NAMES[type(value)]} | {n: _to_plain(getattr(value, n)) for n in names}


def _from_plain(plain: Any) -> Any:
    if type(plain) in (list, tuple):
        return type(plain)(map(_from_plain, plain))
    if not (isinstance(plain, dict) and "record" in plain):
        return plain
    kind = _RECORDS[plain["record"]]
    values = {name: _from_plain(value) for name, value in plain.items() if name != "record"}
    if kind in (
        Measures,
        Slices,
        ScalesRecipe,
    ):  # kernels would compile again for arrays that are mapped read-only
        values = {name: x if x is None else np.array(x) for name, x in values.items()}
    return _on_a_usable_device(kind(**values)) if kind is Parameters else kind(**values)


def _on_a_usable_device(parameters: Parameters) -> Parameters:
    try:
        find_device(parameters.device)
    except (ImportError, ValueError) as error:
        warn(f"{error} This stored estimator will run on the processor.")
        return replace(parameters, device="cpu")
    return parameters
