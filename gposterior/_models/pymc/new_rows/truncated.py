"""Draws of a truncated distribution, for millions of parameter values at once.

PyMC's own way draws all entries again until the last is accepted, and stores every attempt. One
entry with little mass between its bounds then takes all the memory there is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.functions import drawing_function
from gposterior._models.pymc.draws import Drawing
from gposterior._models.pymc.symbolic import Variable

_REJECTIONS = 50
"""Entries that fail so often have little mass, and inverting their distribution is cheaper."""
_BISECTIONS = 70
_FAR = 700.0
"""The inverse hyperbolic sine of about the largest float."""


class _Sampler:
    """By rejection, and by inverting the distribution function where that keeps failing."""

    def __init__(self, base: Variable, parameters: Sequence[Variable], length: Variable) -> None:
        value = pt.dvector()
        self.base = Drawing([length, *parameters], [base])
        self.log_cdf = drawing_function([value, length, *parameters], [pm.logcdf(base, value)])
        self.is_integer = not base.dtype.startswith("float")

    def __call__(
        self, rng: np.random.Generator, lower: Array, upper: Array, *parameters: Array
    ) -> Array:
        draws = np.empty(len(lower))
        waiting = np.arange(len(lower))
        for _ in range(_REJECTIONS):
            (tried,) = self.base(rng, len(waiting), *(x[waiting] for x in parameters))
            draws[waiting] = tried
            waiting = waiting[(tried < lower[waiting]) | (tried > upper[waiting])]
            if not len(waiting):
                break
        else:
            own = [x[waiting] for x in parameters]
            draws[waiting] = self._inverted(rng, lower[waiting], upper[waiting], own)
        return draws

    def _inverted(
        self, rng: np.random.Generator, lower: Array, upper: Array, parameters: list[Array]
    ) -> Array:
        def log_cdf(x: Array) -> Array:
            return self.log_cdf(np.floor(x) if self.is_integer else x, len(x), *parameters)[0]

        lower = np.ceil(lower) - 1 if self.is_integer else lower
        low, high = np.clip(np.arcsinh([lower, upper]), -_FAR, _FAR)
        below = np.where(lower == -np.inf, -np.inf, log_cdf(lower.astype(float)))
        above = np.where(upper == np.inf, 0.0, log_cdf(upper.astype(float)))
        if not (below < above).all():
            raise ValueError(
                "The bounds of the truncated outcome leave it no mass that floats can hold, in "
                "some rows. Check those bounds and the rows' predictors."
            )
        level = above + np.log1p(rng.random(len(low)) * np.expm1(below - above))
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_short = log_cdf(np.sinh(middle)) < level
            low = np.where(is_short, middle, low)
            high = np.where(is_short, high, middle)
        return np.round(np.sinh(high)) if self.is_integer else np.sinh(high)


class _TruncatedDraws(RandomVariable):
    """Its parameters are the two bounds, and then those of the distribution before truncation."""

    __props__ = (*RandomVariable.__props__, "sampler")

    def __init__(self, sampler: _Sampler, **options: Any) -> None:
        super().__init__(**options)
        self.sampler = sampler

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> Array:
        *arrays, size = arguments
        return self.sampler(rng, *(np.broadcast_to(x, size) for x in arrays))


def truncated_draws(base: Variable, lower: Variable, upper: Variable, length: Variable) -> Variable:
    """`base` is a vector of `length` draws, whose parameters are inputs with one entry a draw."""
    parameters = [
        x
        for x in ancestors([base])
        if isinstance(x, pt.TensorVariable) and x.ndim == 1 and not (x.owner or hasattr(x, "data"))
    ]
    signature = ",".join(["()"] * (2 + len(parameters))) + "->()"
    sampler = _Sampler(base, parameters, length)
    operation = _TruncatedDraws(sampler, name="truncated", signature=signature, dtype=base.dtype)
    return operation(lower, upper, *parameters, size=(length,))
