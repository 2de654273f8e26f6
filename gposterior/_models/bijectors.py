"""One SciPy distribution, seen from unconstrained space and from normal scores.

The sampler moves *points* of unconstrained space, and a bijector maps them to the distribution's
*values*. Quadrature starts from standard normal *scores* instead, which a bijector maps to the
values at the same quantiles. `scipy_families` chooses the bijector for a user's distribution.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from gposterior._core.types import Array

Distribution: TypeAlias = Any
"""A user's frozen distribution or random variable. SciPy's have no common base class."""

_LARGEST_INTEGER = 2.0**62
_LARGEST_INTEGER_SCORE = 8
"""Beyond this the normal distribution function rounds to 1, and a quantile can be infinite."""
_NEGLIGIBLE_TAIL = 1e-12
_LARGEST_LOG_SQUARE = 600
"""Of the diagonal of a Wishart matrix's factor. It keeps the matrix within the range of floats."""


class Bijector(ABC):
    shape: tuple[int, ...]
    """Of one value."""
    size: int
    """How many unconstrained numbers stand for one value."""
    is_normal = False
    is_integer = False

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> Array:
        """So many points, one in each row."""

    @abstractmethod
    def evaluate(self, points: Array) -> tuple[Array, Array]:
        """The log density of each point, with the Jacobian, and its value."""

    @abstractmethod
    def from_scores(self, scores: Array) -> Array:
        """The values at the quantiles of independent standard normal scores."""

    def atoms(self, most: int) -> tuple[Array, Array] | None:
        """The scores and log masses of all the values, for a scalar that has few enough."""
        return None


class _OnScores(Bijector):
    """A bijector whose points are the normal scores themselves."""

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((size, self.size))

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        values = self.from_scores(points)
        squared_lengths = np.einsum("ij,ij->i", points, points)
        log_prior = -(squared_lengths + self.size * math.log(math.tau)) / 2
        is_finite = np.isfinite(values.reshape(len(points), -1)).all(axis=1)
        return np.where(is_finite, log_prior, -np.inf), values


class NormalBijector(_OnScores):
    is_normal = True

    def __init__(self, mean: Array, scale: Array, shape: tuple[int, ...]) -> None:
        """`scale` is a vector of standard deviations, or a root of the covariance."""
        self.mean = mean
        self.scale = scale
        self.shape = shape
        self.size = len(scale)

    def from_scores(self, scores: Array) -> Array:
        deviations = scores * self.scale if self.scale.ndim == 1 else scores @ self.scale
        return (self.mean + deviations).reshape(len(scores), *self.shape)


class QuantileBijector(_OnScores):
    """For priors that no other bijector suits, such as those whose draws underflow."""

    def __init__(self, prior: Distribution, shape: tuple[int, ...]) -> None:
        self.prior = prior
        self.shape = shape
        self.size = math.prod(shape)

    def from_scores(self, scores: Array) -> Array:
        scores = scores.reshape(len(scores), *self.shape)
        tail = special.ndtr(-abs(scores))  # The nearer tail keeps its precision.
        return np.where(scores < 0, self.prior.ppf(tail), self.prior.isf(tail))


class SupportBijector(QuantileBijector):
    """The identity, a logarithm or a logit, as the support asks."""

    def __init__(self, prior: Distribution, shape: tuple[int, ...]) -> None:
        super().__init__(prior, shape)
        self.low, self.high = (np.broadcast_to(end, shape).astype(float) for end in prior.support())
        has_low = np.isfinite(self.low)
        has_high = np.isfinite(self.high)
        self.cases = [has_low & has_high, has_low, has_high]
        """For `np.select`, whose default is an entry with neither end."""

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        x = self.prior.rvs(size=(size, *self.shape), random_state=rng)
        log_above_low = np.log(x - self.low)
        log_below_high = np.log(self.high - x)
        logit = log_above_low - log_below_high
        points = np.select(self.cases, [logit, log_above_low, -log_below_high], x)
        return points.reshape(size, self.size)

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        z = points.reshape(len(points), *self.shape)
        between = log_jacobian_between = z
        if self.cases[0].any():  # The logistic functions are slow, and few priors have two ends.
            width = self.high - self.low
            between = self.low + width * special.expit(z)
            log_jacobian_between = np.log(width) + special.log_expit(z) + special.log_expit(-z)
        x = np.select(self.cases, [between, self.low + np.exp(z), self.high - np.exp(-z)], z)
        log_jacobian = np.select(self.cases, [log_jacobian_between, z, -z], 0.0)
        log_prior = self.prior.logpdf(x) + log_jacobian
        log_prior = np.where((self.low < x) & (x < self.high), log_prior, -np.inf)
        return log_prior.reshape(points.shape).sum(axis=1), x


class VonMisesBijector(SupportBijector):
    """A von Mises density repeats for ever, and its draws are wrapped around 0, not its centre."""

    def __init__(self, prior: Distribution, shape: tuple[int, ...]) -> None:
        from scipy import stats  # It is slow to import.

        super().__init__(stats.vonmises_line(*prior.args, **prior.kwds), shape)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        kappa = self.prior.args[0] if self.prior.args else self.prior.kwds["kappa"]
        turns = rng.vonmises(0, kappa, (size, *self.shape)) / math.tau
        return special.logit(turns + 0.5).reshape(size, self.size)


class IntegerBijector(QuantileBijector):
    """Each integer's mass is spread over the unit interval above it."""

    is_integer = True

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        x = self.prior.rvs(size=(size, *self.shape), random_state=rng)
        return x.reshape(size, self.size) + rng.random((size, self.size))

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        x = np.floor(np.clip(points, -_LARGEST_INTEGER, _LARGEST_INTEGER))
        x = x.reshape(len(points), *self.shape)
        log_prior = self.prior.logpmf(x).reshape(points.shape).sum(axis=1)
        return log_prior, x.astype(np.int64)

    def from_scores(self, scores: Array) -> Array:
        scores = np.clip(scores, -_LARGEST_INTEGER_SCORE, _LARGEST_INTEGER_SCORE)
        return super().from_scores(scores).astype(np.int64)

    def atoms(self, most: int) -> tuple[Array, Array] | None:
        low = self.prior.ppf(_NEGLIGIBLE_TAIL)
        high = self.prior.isf(_NEGLIGIBLE_TAIL)
        if self.shape or high - low >= most:
            return None
        log_mass = self.prior.logpmf(np.arange(low, high + 1))
        log_mass = log_mass[log_mass > -np.inf]
        mass = np.exp(log_mass)
        middle_levels = np.minimum(np.cumsum(mass) - mass / 2, 1 - 1e-15)
        return special.ndtri(middle_levels), log_mass


class DirichletBijector(Bijector):
    """Log ratios to the last share, in which even tiny concentrations do not underflow."""

    def __init__(self, alpha: Array) -> None:
        self.alpha = alpha
        self.shape = alpha.shape
        self.size = len(alpha) - 1

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        # A Gamma(α) draw is a Gamma(α + 1) draw times U^(1/α), which is taken here in logarithms.
        shape = (size, len(self.alpha))
        log_gammas = np.log(rng.gamma(self.alpha + 1, size=shape))
        log_gammas -= rng.exponential(size=shape) / self.alpha
        return log_gammas[:, :-1] - log_gammas[:, -1:]

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        log_shares = special.log_softmax(np.pad(points, ((0, 0), (0, 1))), axis=1)
        log_beta = special.gammaln(self.alpha).sum() - special.gammaln(self.alpha.sum())
        return log_shares @ self.alpha - log_beta, np.exp(log_shares)

    def from_scores(self, scores: Array) -> Array:
        """By stick breaking: each share takes a beta-distributed fraction of what remains."""
        later_alpha = np.cumsum(self.alpha[::-1])[-2::-1]
        fractions = special.betaincinv(self.alpha[:-1], later_alpha, special.ndtr(scores))
        remaining = np.pad(np.cumprod(1 - fractions, axis=1), ((0, 0), (1, 0)), constant_values=1)
        return remaining * np.pad(fractions, ((0, 0), (0, 1)), constant_values=1)


class MultivariateTBijector(Bijector):
    def __init__(self, prior: Distribution) -> None:
        self.prior = prior
        self.shape = (prior.dim,)
        self.size = prior.dim

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.reshape(self.prior.rvs(size, random_state=rng), (size, self.size))

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        return np.reshape(self.prior.logpdf(points), len(points)), points

    def from_scores(self, scores: Array) -> Array:
        df = self.prior.df
        squared_length = np.zeros(len(scores))
        white = np.empty_like(scores)
        for j, score in enumerate(scores.T):  # Each coordinate is t, given those before it.
            t = -np.sign(score) * special.stdtrit(df + j, special.ndtr(-abs(score)))
            white[:, j] = t * np.sqrt((df + squared_length) / (df + j))
            squared_length += white[:, j] ** 2
        return self.prior.loc + white @ np.linalg.cholesky(self.prior.shape).T


class WishartBijector(Bijector):
    """Bartlett's triangular factor, whose squared diagonal is χ² and whose other entries normal.

    A point has the logarithms of those squares, and then the entries below the diagonal.
    """

    def __init__(self, prior: Distribution, inverse: bool) -> None:
        self.inverse = inverse
        self.order = prior.dim
        self.shape = (self.order, self.order)
        self.size = self.order * (self.order + 1) // 2
        scale = np.linalg.inv(prior.scale) if inverse else prior.scale
        self.root = np.linalg.cholesky(scale)
        self.df = prior.df - np.arange(self.order)

    def _matrices(self, squares: Array, below: Array) -> Array:
        factor = np.sqrt(squares)[:, :, None] * np.eye(self.order)
        factor[:, *np.tril_indices(self.order, -1)] = below
        factor = self.root @ factor
        if self.inverse:
            factor = np.linalg.inv(factor).mT
        return factor @ factor.mT

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        squares = rng.chisquare(self.df, (size, self.order))
        below = rng.standard_normal((size, self.size - self.order))
        return np.hstack([np.log(squares), below])

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        log_squares, below = np.split(points, [self.order], axis=1)
        half_df = self.df / 2
        of_diagonal = half_df * (log_squares - math.log(2)) - np.exp(log_squares) / 2
        of_diagonal -= special.gammaln(half_df)
        log_prior = of_diagonal.sum(axis=1) - (below**2 + math.log(math.tau)).sum(axis=1) / 2
        is_in_range = abs(log_squares).max(axis=1) < _LARGEST_LOG_SQUARE
        squares = np.exp(np.where(is_in_range[:, None], log_squares, 0))
        return np.where(is_in_range, log_prior, -np.inf), self._matrices(squares, below)

    def from_scores(self, scores: Array) -> Array:
        diagonal, below = np.split(scores, [self.order], axis=1)
        squares = special.chdtri(self.df, special.ndtr(-diagonal))
        return self._matrices(squares, below)
