"""FTRL for a regularizer that the user writes.

The weights need g, the inverse of f′. A `Regularizer` tabulates f′ once, so that it can invert it
at all the nodes together, and checks that the user's functions belong to each other. `CustomFtrl`
is the player, which finds the level with SciPy.
"""

import math
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from gposterior._core.types import Array, Eta
from gposterior._core.vectors.weights import expectation, log_sum
from gposterior._files.encoding import Codec
from gposterior._files.registry import RECORDS
from gposterior._methods.ftrl import Ftrl
from gposterior._methods.player import Bound, RoundError, no_bound

Function = Callable[[Array], Array]
_LOG_LIMIT = 690.0
"""About the logarithm of 1e300."""
_TABLE_STEP = 1 / 16
_MOST_SECANT_STEPS = 8
_DIFFERENCE_RATIO = 1.001
"""Of the densities on either side of a central difference."""


def _call(function: Function, x: Array) -> Array:
    """A user's function may overflow, write to its argument, or return a single number."""
    with np.errstate(all="ignore"):
        return np.broadcast_to(np.asarray(function(np.array(x, float)), float), np.shape(x))


def _nearest_to_one(x: Array) -> int:
    """Which of several faulty points a message should name."""
    return int(np.argmin(abs(np.log(x))))


class Regularizer:
    """An f-divergence of your own, to pass as `method`.

    The weights minimise E L + E_ν f(dπ/dν) / η. The default rate is `"adaptive"`.

    Args:
        f: A NumPy function on x > 0 with f″ > 0.
        df: Its derivative. It may be finite or infinite at 0 and at infinity.
        inverse: The inverse of `df`. Without it, `df` is inverted numerically.
        name: The label in tables and plots.

    Raises:
        ValueError: If `f` is not strictly convex, or `df` or `inverse` does not belong to it.

    Examples:
        >>> hellinger = gpo.Regularizer(lambda x: (x**0.5 - 1) ** 2, lambda x: 1 - x**-0.5)
        >>> gpo.posterior([[0, 1, 4]], hellinger, eta=1).weights.round(3)
        array([0.858, 0.126, 0.016])
    """

    def __init__(
        self, f: Function, df: Function, inverse: Function | None = None, *, name: str = "custom"
    ) -> None:
        if not (callable(f) and callable(df) and (inverse is None or callable(inverse))):
            raise TypeError("f, df and inverse must be functions of a NumPy array.")
        self.name = str(name)
        self._f = f
        self._df = df
        self._inverse = inverse
        self._tabulate()
        self._check()

    def __repr__(self) -> str:
        return f"Regularizer(name={self.name!r})"

    def _tabulate(self) -> None:
        """df over all densities that a float can hold, less the ends where rounding flattens it."""
        log_x = np.arange(-_LOG_LIMIT, _LOG_LIMIT, _TABLE_STEP)
        slopes = _call(self._df, np.exp(log_x))
        finite = np.isfinite(slopes)
        self._all_log_x = log_x[finite]
        self._all_slopes = slopes[finite]
        self._slopes, first = np.unique(np.maximum.accumulate(slopes[finite]), return_index=True)
        self._log_x = self._all_log_x[first]

    def _check(self) -> None:
        x = np.geomspace(1e-3, 1e3, 241)
        slopes = _call(self._df, x)
        x = x[~(np.isinf(slopes) & (x > 10))]  # A steep df, such as exp, may overflow.
        values = _call(self._f, x)
        slopes = _call(self._df, x)
        finite = np.isfinite(values) & np.isfinite(slopes)
        if not finite.all():
            raise ValueError(
                f"f and df must be finite for x > 0, but not at x = {x[~finite][0]:.3g}."
            )
        self._check_derivative(x, values, slopes)
        self._check_convexity(x, slopes)
        self._check_inverse(x, slopes)

    def _check_derivative(self, x: Array, values: Array, slopes: Array) -> None:
        """Over each interval, the integral of df must be the rise in f."""
        widths = np.diff(x)
        rises = np.diff(values)
        points, weights = np.polynomial.legendre.leggauss(24)
        inside = x[:-1, None] + widths[:, None] * (points + 1) / 2
        integrals = _call(self._df, inside.ravel()).reshape(inside.shape) @ weights * widths / 2
        slack = 1e-5 * abs(integrals) + 1e-9 * (abs(values[1:]) + widths)
        wrong = np.flatnonzero(abs(integrals - rises) > slack)
        if wrong.size:
            at = wrong[_nearest_to_one(x[wrong])]
            raise ValueError(
                f"df is not the derivative of f: near x = {x[at]:.3g} it is {slopes[at]:.4g}, "
                f"and the slope of f is {rises[at] / widths[at]:.4g}."
            )

    def _check_convexity(self, x: Array, slopes: Array) -> None:
        """df may fall nowhere. Far from 1 it may be flat, since rounding can make it so."""
        falling = np.diff(self._all_slopes) < -1e-9 * (1 + abs(self._all_slopes[1:]))
        flat = (np.diff(slopes) <= 0) & (abs(np.log(x[1:])) < 2.5)
        faults = np.append(np.exp(self._all_log_x[1:][falling]), x[1:][flat])
        if faults.size:
            at = faults[_nearest_to_one(faults)]
            raise ValueError(f"f must be strictly convex, but df does not rise near x = {at:.3g}.")

    def _check_inverse(self, x: Array, slopes: Array) -> None:
        middle = abs(np.log(x)) < 2
        if self._inverse and not np.allclose(_call(self._inverse, slopes[middle]), x[middle], 1e-6):
            raise ValueError("inverse is not the inverse of df: inverse(df(x)) differs from x.")

    def _log_inverse(self, u: Array) -> Array:
        """log g(u), where g inverts df and is zero below its range."""
        log_x = np.full(u.shape, -math.inf)
        live = u > self._slopes[0]
        if self._inverse:
            with np.errstate(divide="ignore"):
                log_x[live] = np.log(np.maximum(_call(self._inverse, u[live]), 0))
        else:
            log_x[live] = self._log_inverse_by_secant(u[live])
        return log_x

    def _log_inverse_by_secant(self, u: Array) -> Array:
        """The secant method in log x, with each entry held to its cell of the table."""
        cell = np.minimum(np.searchsorted(self._slopes, u), len(self._slopes) - 1)
        previous = lower = self._log_x[cell - 1]
        current = upper = self._log_x[cell]
        previous_residual = self._slopes[cell - 1] - u
        residual = self._slopes[cell] - u
        for _ in range(_MOST_SECANT_STEPS):
            rise = residual - previous_residual
            share = np.divide(residual, rise, out=np.zeros_like(u), where=rise != 0)
            step = share * (current - previous)
            previous = current
            previous_residual = residual
            current = np.clip(current - step, lower, upper)
            if abs(step).max(initial=0) < 1e-9:
                break
            residual = _call(self._df, np.exp(current)) - u
        return current


class AbsentRegularizer(Regularizer):
    """What a saved result knows of a user's regularizer."""

    def __init__(self, name: str, slopes: Array) -> None:
        self.name = name
        self.slopes = slopes

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ValueError(
            f"This needs the Regularizer {self.name!r}, which a saved result does not hold. Give "
            "it again: gpo.load(path, method=...)."
        )


def slope_probe(regularizer: Regularizer) -> Array:
    """A few values of f′, by which a saved file knows the regularizer again."""
    if isinstance(regularizer, AbsentRegularizer):
        return regularizer.slopes
    return _call(regularizer._df, np.array([0.1, 1.0, 7.0]))


class CustomFtrl(Ftrl):
    """The player for a user's `Regularizer`."""

    name = "a Regularizer"

    def __init__(self, regularizer: Regularizer, log_mass: Array, kappa: float, eta: Eta) -> None:
        super().__init__(log_mass, kappa, "adaptive" if eta is None else eta)
        self._regularizer = regularizer

    def default_rate(self, t: int) -> float:
        raise NotImplementedError("The default is the adaptive rate.")

    def divergence(self, log_q: Array) -> float:
        f = self._regularizer._f
        if np.any(log_q[self.log_mass == -math.inf] > -math.inf):
            return math.inf
        with np.errstate(invalid="ignore", over="ignore"):
            density = np.exp(log_q - self.log_mass)
        values = _call(f, density)
        # Formulas such as x log x are NaN at 0, where the limit is meant.
        values = np.where(np.isnan(values) & (density == 0), _call(f, np.array([1e-300])), values)
        return expectation(np.exp(self.log_mass), values) - float(_call(f, np.ones(1))[0])

    def log_density(self, eta: float) -> Array:
        # The unknown is the leader's log density, not λ. It has a known bracket, and it stays
        # well conditioned where a bounded df pushes λ against its ceiling.
        from scipy.optimize import brentq

        regularizer = self._regularizer
        gaps = np.where(self.log_mass > -math.inf, self.gap, math.inf)
        scaled = eta * (gaps - gaps.min())
        leaders = scaled == 0

        def log_density(top: float) -> Array:
            level = _call(regularizer._df, np.array([math.exp(top)]))[0]
            return np.where(leaders, top, np.minimum(regularizer._log_inverse(level - scaled), top))

        def log_total(top: float) -> float:
            return log_sum(self.log_mass + log_density(top))

        ceiling = min(1e-9 - log_sum(self.log_mass[leaders]), regularizer._all_log_x[-1])
        if log_total(ceiling) < 0:
            raise RoundError(
                f"The density of {regularizer.name!r} against the prior overflows a float; "
                "lower eta, or use a built-in method, which works with logarithms"
            )
        return log_density(brentq(log_total, -1e-9, ceiling, xtol=1e-13, maxiter=500))

    def slopes(self) -> Array:
        weights = self.weigh()
        live = weights > 0
        density = np.exp(np.log(weights[live]) - self.log_mass[live])
        # With x for the density, ν g′ is the weight over x f″(x), the slope of f′ in log x.
        above = _call(self._regularizer._df, density * _DIFFERENCE_RATIO)
        below = _call(self._regularizer._df, density / _DIFFERENCE_RATIO)
        rise = (above - below) / (2 * math.log(_DIFFERENCE_RATIO))
        slopes = np.zeros(len(weights))
        slopes[live] = weights[live] / np.where(rise > 0, rise, math.inf)
        return slopes

    def rate_bound(self, log_q: Array) -> Bound:
        return no_bound("a Regularizer has one only at the adaptive rate, eta='adaptive'.")


RECORDS["regularizer"] = Codec(Regularizer, lambda x: [x.name, slope_probe(x)], AbsentRegularizer)
