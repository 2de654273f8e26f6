"""The migrations from format 2, which differs only for Bambi models."""

from typing import Any

import numpy as np

from gposterior._base.types import Array
from gposterior._models.base import LossModel

_RESPONSE_COLUMNS = {
    "response": ("response level", "response 0"),
    "trials": ("response 1",),
    "weights": ("response 1",),
    "lower": ("response 1",),
    "upper": ("response 2",),
}


def migrated_records(encoded: Any) -> Any:
    """A layout gains `last_dims`. Bambi names the axis of a factor's groups by a suffix."""
    if isinstance(encoded, list):
        return [migrated_records(x) for x in encoded]
    if not isinstance(encoded, dict):
        return encoded
    if encoded.keys() == {"$layout"}:
        (fields,) = encoded["$layout"]
        last_dims = [dim for dim in fields["coords"] if dim.endswith("__factor_dim")]
        return {"$layout": [fields | {"last_dims": last_dims}]}
    return {key: migrated_records(x) for key, x in encoded.items()}


def migrated_learner(saved: dict[str, Any], model: LossModel | None) -> dict[str, Any]:
    stream = saved["stream"]
    own_arrays = getattr(model, "own_arrays", None)
    if not (own_arrays and stream and stream["rows"]):
        return saved
    return saved | {"stream": stream | {"rows": _bambi_rows(stream["rows"], own_arrays())}}


def _bambi_rows(stored: dict[str, Array], own: dict[str, Array]) -> dict[str, Array]:
    """Arrays that were equal in the model's own data were stored once, and one that was constant
    there was not stored at all."""
    size = len(next(iter(stored.values())))
    found = {}
    for name in own:
        for key in (name, *_RESPONSE_COLUMNS.get(name, ())):
            if key in stored:
                found[name] = stored[key]
    for name, array in own.items():
        if name in found:
            continue
        twins = [x for x in found if np.array_equal(own[x].ravel(), array.ravel())]
        found[name] = found[twins[0]] if twins else np.repeat(array[:1], size, axis=0)
    return {name: found[name].reshape(size, *array.shape[1:]) for name, array in own.items()}
