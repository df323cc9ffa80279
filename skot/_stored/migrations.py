"""Convert the estimators that each release stored into today's format.

Format 1 is that of skot 0.1.0, and format 4 that of 0.2.0. A parameter that a state lacks takes its
declared default, so a new one needs no step here.
"""

from typing import Any

import numpy as np

FORMAT = 5
State = dict[str, Any]
_STEPS_OF_FIRST_MAPS = {"gaussian": ("centres", "covariances"), "quantile": ("quantiles",)}


def migrate(state: State, found: int) -> None:
    """Bring a state from the format ``found`` to `FORMAT`, in place."""
    steps = {1: (_from_1_to_4, _from_4_to_5), 4: (_from_4_to_5,), FORMAT: ()}
    if found not in steps:
        raise ValueError(
            f"This estimator was stored in format {found}, but this version of skot reads the "
            f"formats {list(steps)}. {'Upgrade skot' if found > FORMAT else 'Fit it again'}."
        )
    for step in steps[found]:
        step(state)


def _from_1_to_4(state: State) -> None:
    if "n_iter_" in state:  # it is fitted, and kept no labels but scikit-learn's
        state["_columns_"] = None
    if "_source_" not in state:
        return
    # An adapter had one source, adapted all columns, and kept no labels.
    source, only = state.pop("_source_"), state["_fitted"]
    state |= {"_chosen_": None, "_labels_": None, "steps_": ()}
    if only is not None:
        state["steps_"] = _STEPS_OF_FIRST_MAPS.get(only["kind"], ("plan",))
        state["_fitted"] = {
            "maps": [[only]],
            "names": [None],
            "owner": np.zeros(len(source), np.int64),
            "source": source,
            "target": state["X_target_"],
        }


def _from_4_to_5(state: State) -> None:
    fitted = state.get("_fitted") or {}
    if "rows" in fitted:
        if "reference" in state:  # later steps were fitted on this embedding's names and vectors
            state |= {"_coordinates_": None, "_is_tangent_": False}
        if "centroids_" in state:  # the classes' sizes were not kept
            state["_commonest_"] = 0
        state["_fitted"] = {
            "record": "training rows",
            "parameters": fitted["parameters"] | {"record": "parameters"},
            "measures": fitted["rows"] | {"record": "measures"},
            "columns": fitted.get("columns"),
        }
    elif "maps" in fitted:
        maps = [{"record": "maps", "maps": list(map(_map_record, own))} for own in fitted["maps"]]
        state["_fitted"] = fitted | {"record": "sources", "maps": maps}
    elif recipe := state.pop("_recipe_", None):
        if "duration" in recipe:  # later steps were fitted on series that were read by position
            state["_reads_times_"] = False
        state["_fitted"] = recipe | {
            "record": "image recipe" if "grid" in recipe else "series recipe",
            "reduction": _record("reduction", "floor evenness basis mean", recipe["reduction"]),
        }


def _record(name: str, field_names: str, values: tuple) -> State:
    return dict(zip(field_names.split(), values, strict=True), record=name)


def _map_record(stored: State) -> State:
    own = stored["map"] | {"record": f"{stored['kind']} map"}
    if "alignment" in own:
        own["alignment"] = _record("alignment", "origin ratio destination", own["alignment"])
    if "settings" in own:
        own["settings"] = own["settings"] | {"record": "settings"}
        for side in ("source", "target"):
            own[side] = _record("domain", "points weights", own[side])
    return own
