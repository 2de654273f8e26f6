"""Where a PyMC model gives NaN, as when a Cholesky factor fails at an extreme value of the prior.

Such values get no weight. That is harmless far from the posterior, and an error near it.
"""

import numpy as np

from gposterior._core.types import Array, Values, count, describe, each, named, take
from gposterior._core.vectors.weights import resample
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import MayBeUndefined
from gposterior._nodes.nodeset import NodeSet

_PROBES = 1000
_TOO_MANY = 3
"""So many undefined values near the posterior are an error."""


def _undefined(model: Evaluator, values: Values) -> Array:
    if isinstance(model.source, MayBeUndefined):
        return model.source.undefined(values)
    return np.zeros(count(values), bool)


def note_on_undefined(model: Evaluator, nodes: NodeSet, totals: Array, weights: Array) -> list[str]:
    """Raises if the model is undefined beside draws of the Bayesian posterior, `weights`."""
    rng = np.random.default_rng(0)
    chosen = resample(weights, _PROBES, 0.5)
    first = rng.permutation(chosen)
    second = rng.permutation(chosen)

    def beside(array: Array) -> Array:
        """The draws themselves are defined, so each is moved by half the gap between two others."""
        if array.dtype.kind != "f":
            return array[chosen]
        return array[chosen] + (array[first] - array[second]) / 2

    require_defined(model, each(nodes.values, beside))
    ruled_out = np.flatnonzero(totals == np.inf)
    if not len(ruled_out):
        return []
    undefined = ruled_out[_undefined(model, take(nodes.values, ruled_out))]
    if not len(undefined):
        return []
    return [
        f"The model gave NaN on {np.exp(nodes.log_mass[undefined]).sum():.2g} of the prior's mass, "
        "away from the posterior. Those values count as having no likelihood."
    ]


def require_defined(model: Evaluator, values: Values) -> None:
    """At values that are typical of a posterior. Those outside the prior's support do not count."""
    undefined = np.flatnonzero(_undefined(model, values))
    if undefined.size < _TOO_MANY:
        return
    assert model.prior
    densities = named(model.prior.log_densities(take(values, undefined))).values()
    inside = np.all([np.isfinite(x.reshape(len(x), -1)).all(axis=1) for x in densities], axis=0)
    if inside.sum() >= _TOO_MANY:
        raise ValueError(
            "The model's log-likelihood is NaN where the posterior has mass, as at "
            f"{describe(values, undefined[inside][0])}. Constrain the prior to where the model is "
            "defined."
        )
