"""The draws of a fit that the user already has, as unconstrained points."""

from functools import partial
from typing import Any

import numpy as np

from gposterior._core.types import Array
from gposterior._models import agreement
from gposterior._models.evaluator import Evaluator
from gposterior._models.pymc.model import ModelLosses
from gposterior._models.trace import group_of

_FEWEST_DRAWS = 100
_CHECKED_DRAWS = 200
_ADVICE = "Pass the trace of this very model and data, or leave out nodes=."


def _drawn(array: Any, dims: list[str]) -> Array:
    """With the model's order of axes, which Bambi changes, and with the chains end to end."""
    order = dims if set(dims) == set(array.dims) - {"chain", "draw"} else [...]
    values = array.transpose("chain", "draw", *order).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def points_of(trace: Any, model: ModelLosses) -> Array:
    dims = model.layout().dims
    posterior = group_of(trace, "posterior")
    values = model.from_trace(
        {name: _drawn(x, dims.get(name, [])) for name, x in posterior.items()}
    )
    for name, shape in model.graph.shapes.items():
        if name not in values or values[name].shape[1:] != shape:
            has = f"the shape {values[name].shape[1:]}, not {shape}" if name in values else "none"
            raise ValueError(f"The trace is of another model: of {name!r} it has {has}. {_ADVICE}")
    points = model.prior.unconstrained(values)
    if len(points) < _FEWEST_DRAWS:
        raise ValueError(
            f"The trace has {len(points)} draws, and {_FEWEST_DRAWS} or more are needed."
        )
    _require_same_data(trace, model)
    _require_same_density(trace, model, points)
    return points


def _log_posterior(model: Evaluator, points: Array) -> Array:
    assert model.prior
    log_prior, values = model.prior.evaluate(points)
    return log_prior - sum(block.losses.sum(axis=0) for block in model.blocks(values))


def _require_same_data(trace: Any, model: ModelLosses) -> None:
    theirs = group_of(trace, "observed_data")
    for name, ours in model.observed().items():
        stored = theirs[name].to_numpy() if name in theirs else ours
        if stored.size != ours.size or not np.allclose(
            stored.ravel(), ours.ravel(), equal_nan=True
        ):
            raise ValueError(f"The trace was fitted to other observations of {name!r}. {_ADVICE}")


def _require_same_density(trace: Any, model: ModelLosses, points: Array) -> None:
    """By the log density that the sampler stored, or else by its record of the observations.

    ADVI and Metropolis store no density, and their draws may be poor. So only draws that come with
    no record at all are asked to follow ours.
    """
    some = np.linspace(0, len(points) - 1, _CHECKED_DRAWS).astype(int)
    log_posterior = partial(_log_posterior, Evaluator.of(model))
    ours = log_posterior(points[some])
    stats = group_of(trace, "sample_stats")
    if not np.isfinite(ours).all():
        raise ValueError(f"The trace has draws that this model rules out. {_ADVICE}")
    stored = stats.get("lp", stats.get("logp"))
    if stored is not None and stored.size == len(points):
        if np.std(_drawn(stored, [])[some] - ours) < 1e-3 * (1 + ours.std()):
            return
        if not model.prior.discrete.any() and model.graph.forward.has_usual_transforms:
            raise ValueError(
                "The trace is of another model or other data: the log density that it stores is "
                f"not this model's. {_ADVICE}"
            )
    if group_of(trace, "observed_data"):
        return
    if names := agreement.disagreeing(log_posterior, model.prior.columns, points[some]):
        raise ValueError(f"The trace's draws of {names} do not follow this posterior. {_ADVICE}")
