"""One SciPy distribution, seen from unconstrained space and from the unit cube."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

from gposterior._core.types import Array


class Bijector(ABC):
    shape: tuple[int, ...]
    size: int
    """How many unconstrained numbers stand for one value."""
    is_normal = is_integer = False

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator) -> Array: ...

    @abstractmethod
    def evaluate(self, points: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def from_scores(self, scores: Array) -> Array:
        """The values at the quantiles of independent standard normal scores."""

    def atoms(self, most: int) -> tuple[Array, Array] | None:
        """The scores and log masses of all the values, for a scalar that has few enough."""
        return None


class _Scored(Bijector):
    """A chart whose points are the normal scores themselves."""

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((size, self.size))

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        values = self.from_scores(points)
        log_prior = -(np.einsum("ij,ij->i", points, points) + self.size * math.log(math.tau)) / 2
        finite = np.isfinite(values.reshape(len(points), -1)).all(axis=1)
        return np.where(finite, log_prior, -np.inf), values


class _Normal(_Scored):
    is_normal = True

    def __init__(self, mean: Array, scale: Array, shape: tuple[int, ...]) -> None:
        """`scale` is a vector of standard deviations, or a root of the covariance."""
        self.mean, self.scale, self.shape, self.size = mean, scale, shape, len(scale)

    def from_scores(self, scores: Array) -> Array:
        spread = scores * self.scale if self.scale.ndim == 1 else scores @ self.scale
        return (self.mean + spread).reshape(len(scores), *self.shape)


class _Quantiles(_Scored):
    """For priors that no other chart holds, such as those whose draws underflow."""

    def __init__(self, prior: Any, shape: tuple[int, ...]) -> None:
        self.prior, self.shape, self.size = prior, shape, math.prod(shape)

    def from_scores(self, scores: Array) -> Array:
        scores = scores.reshape(len(scores), *self.shape)
        tail = special.ndtr(-abs(scores))
        return np.where(scores < 0, self.prior.ppf(tail), self.prior.isf(tail))


class _Continuous(_Quantiles):
    """The identity, a logarithm or a logit, as the support asks."""

    def __init__(self, prior: Any, shape: tuple[int, ...]) -> None:
        super().__init__(prior, shape)
        self.low, self.high = (np.broadcast_to(end, shape).astype(float) for end in prior.support())
        below, above = np.isfinite(self.low), np.isfinite(self.high)
        self.cases = [below & above, below, above]

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        x = self.prior.rvs(size=(size, *self.shape), random_state=rng)
        rise, fall = np.log(x - self.low), np.log(self.high - x)
        return np.select(self.cases, [rise - fall, rise, -fall], x).reshape(size, self.size)

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        z = points.reshape(len(points), *self.shape)
        width = self.high - self.low
        between = self.low + width * special.expit(z)
        x = np.select(self.cases, [between, self.low + np.exp(z), self.high - np.exp(-z)], z)
        logit = np.log(width) + special.log_expit(z) + special.log_expit(-z)
        log_prior = self.prior.logpdf(x) + np.select(self.cases, [logit, z, -z], 0.0)
        log_prior = np.where((self.low < x) & (x < self.high), log_prior, -np.inf)
        return log_prior.reshape(points.shape).sum(axis=1), x


class _Circular(_Continuous):
    """A von Mises density repeats for ever, and its draws are wrapped around 0, not its centre."""

    def __init__(self, prior: Any, shape: tuple[int, ...]) -> None:
        from scipy import stats

        super().__init__(stats.vonmises_line(*prior.args, **prior.kwds), shape)

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        kappa = self.prior.kwds.get("kappa", *self.prior.args[:1])
        turns = rng.vonmises(0, kappa, (size, *self.shape)) / math.tau
        return special.logit(turns + 0.5).reshape(size, self.size)


class _Integers(_Quantiles):
    """Each integer's mass is spread over the unit interval above it."""

    is_integer = True

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        x = self.prior.rvs(size=(size, *self.shape), random_state=rng)
        return x.reshape(size, self.size) + rng.random((size, self.size))

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        x = np.floor(np.clip(points, -(2.0**62), 2.0**62)).reshape(len(points), *self.shape)
        return self.prior.logpmf(x).reshape(points.shape).sum(axis=1), x.astype(np.int64)

    def from_scores(self, scores: Array) -> Array:
        return super().from_scores(np.clip(scores, -8, 8)).astype(np.int64)

    def atoms(self, most: int) -> tuple[Array, Array] | None:
        low, high = self.prior.ppf(1e-12), self.prior.isf(1e-12)
        if self.shape or high - low >= most:
            return None
        log_mass = self.prior.logpmf(np.arange(low, high + 1))
        mass = np.exp(log_mass := log_mass[log_mass > -np.inf])
        return special.ndtri(np.minimum(np.cumsum(mass) - mass / 2, 1 - 1e-15)), log_mass


class _Dirichlet(Bijector):
    """Log ratios to the last share, in which even tiny concentrations do not underflow."""

    def __init__(self, alpha: Array) -> None:
        self.alpha, self.shape, self.size = alpha, alpha.shape, len(alpha) - 1

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        shape = (size, len(self.alpha))
        logs = np.log(rng.gamma(self.alpha + 1, size=shape))
        logs -= rng.exponential(size=shape) / self.alpha
        return logs[:, :-1] - logs[:, -1:]

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        logs = special.log_softmax(np.pad(points, ((0, 0), (0, 1))), axis=1)
        log_beta = special.gammaln(self.alpha).sum() - special.gammaln(self.alpha.sum())
        return logs @ self.alpha - log_beta, np.exp(logs)

    def from_scores(self, scores: Array) -> Array:
        later = np.cumsum(self.alpha[::-1])[-2::-1]
        breaks = special.betaincinv(self.alpha[:-1], later, special.ndtr(scores))
        left = np.pad(np.cumprod(1 - breaks, axis=1), ((0, 0), (1, 0)), constant_values=1)
        return left * np.pad(breaks, ((0, 0), (0, 1)), constant_values=1)


class _MultivariateT(Bijector):
    def __init__(self, prior: Any) -> None:
        self.prior, self.shape, self.size = prior, (prior.dim,), prior.dim

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.reshape(self.prior.rvs(size, random_state=rng), (size, self.size))

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        return np.reshape(self.prior.logpdf(points), len(points)), points

    def from_scores(self, scores: Array) -> Array:
        df, length = self.prior.df, np.zeros(len(scores))
        white = np.empty_like(scores)
        for j, score in enumerate(scores.T):  # Each coordinate is t, given those before it.
            t = -np.sign(score) * special.stdtrit(df + j, special.ndtr(-abs(score)))
            white[:, j] = t * np.sqrt((df + length) / (df + j))
            length += white[:, j] ** 2
        return self.prior.loc + white @ np.linalg.cholesky(self.prior.shape).T


class _Wishart(Bijector):
    """Bartlett's factor, with the logarithms of its squared diagonal."""

    def __init__(self, prior: Any, inverse: bool) -> None:
        order = prior.dim
        self.inverse, self.shape, self.size = inverse, (order, order), order * (order + 1) // 2
        scale = np.linalg.inv(prior.scale) if inverse else prior.scale
        self.root, self.df = np.linalg.cholesky(scale), prior.df - np.arange(order)

    def _matrices(self, squares: Array, rest: Array) -> Array:
        factor = np.sqrt(squares)[:, :, None] * np.eye(len(self.df))
        factor[:, *np.tril_indices(len(self.df), -1)] = rest
        factor = self.root @ factor
        factor = np.linalg.inv(factor).mT if self.inverse else factor
        return factor @ factor.mT

    def draw(self, size: int, rng: np.random.Generator) -> Array:
        squares = rng.chisquare(self.df, (size, len(self.df)))
        return np.hstack([np.log(squares), rng.standard_normal((size, self.size - len(self.df)))])

    def evaluate(self, points: Array) -> tuple[Array, Array]:
        logs, rest = np.split(points, [len(self.df)], axis=1)
        half = self.df / 2
        diagonal = half * (logs - math.log(2)) - np.exp(logs) / 2 - special.gammaln(half)
        log_prior = diagonal.sum(axis=1) - (rest**2 + math.log(math.tau)).sum(axis=1) / 2
        held = abs(logs).max(axis=1) < 600
        squares = np.exp(np.where(held[:, None], logs, 0))
        return np.where(held, log_prior, -np.inf), self._matrices(squares, rest)

    def from_scores(self, scores: Array) -> Array:
        diagonal, rest = np.split(scores, [len(self.df)], axis=1)
        return self._matrices(special.chdtri(self.df, special.ndtr(-diagonal)), rest)


def is_discrete(prior: Any) -> bool:
    """By its class: the logpmf of a transformed continuous variable recurses without end."""
    kinds = {kind.__name__ for kind in type(prior).__mro__}
    return bool(kinds & {"DiscreteDistribution", "rv_discrete", "rv_discrete_frozen"})


class _Classic:
    """One of SciPy's newer random variables, under the names of a frozen distribution."""

    def __init__(self, variable: Any) -> None:
        self.variable, self.support = variable, variable.support
        self.ppf, self.isf, self.logpdf = variable.icdf, variable.iccdf, variable.logpdf
        self.logpmf = variable.logpmf if is_discrete(variable) else None

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return self.variable.sample(size[0], rng=random_state)


def _require_unit_mass(prior: Any, name: str) -> None:
    """The density must be the slope of the distribution function, and vanish where that ends."""
    levels = np.reshape([0.11, 0.29, 0.47, 0.68, 0.87], (-1, *[1] * np.ndim(prior.ppf(0.5))))
    with np.errstate(all="ignore"):
        try:
            below, above, top = prior.ppf(levels - 1e-3), prior.ppf(levels + 1e-3), prior.ppf(0.999)
        except (ValueError, RuntimeError):
            below = above = np.full(levels.shape, np.nan)
            top = below[0]
        masses = np.exp(prior.logpdf((below + above) / 2)) * (above - below) / 2e-3
        stride = (above[-1] - below[0]) / 20
        steps = np.arange(1, 41).reshape(-1, *levels.shape[1:])
        beyond = np.nansum(np.exp(prior.logpdf(top + stride * steps)), axis=0) * stride
        spiky = stride < 1e-9 * abs(top)
    if not np.all(spiky | (abs(np.median(masses, axis=0) - 1) < 0.02) & (beyond < 0.01)):
        raise ValueError(
            f"The density of the prior of {name} does not agree with its quantiles: it is not "
            "normalised, or it has point masses. Divide it by its integral, or write a point mass "
            "with an indicator, such as stats.bernoulli."
        )


def _univariate(prior: Any, name: str) -> Bijector:
    median = np.asarray(prior.ppf(0.5), float)
    if not np.isfinite(median).all():
        raise ValueError(f"The prior of {name} has invalid parameters: its median is {median}.")
    shape = median.shape
    family = getattr(prior, "dist", prior)
    if getattr(family, "name", None) == "norm":
        return _Normal(median.ravel(), np.broadcast_to(prior.std(), shape).ravel(), shape)
    if getattr(prior, "logpmf", None) and np.all(prior.logpmf(median) > -np.inf):
        listed = getattr(family, "xk", median)
        whole = np.all(listed % 1 == 0) and np.all(median % 1 == 0)
        return (_Integers if whole and not hasattr(family, "xk") else _Quantiles)(prior, shape)
    if getattr(family, "name", None) in ("vonmises", "vonmises_line"):
        return _Circular(prior, shape)
    bijector = _Continuous(prior, shape)
    _require_unit_mass(prior, name)
    with np.errstate(all="ignore"):
        ends = np.array([prior.ppf(1e-9), prior.isf(1e-9)])
        inside = (ends > bijector.low + 1e-200) & (ends < bijector.high) & (abs(ends) < 1e200)
    return bijector if inside.all() else _Quantiles(prior, shape)


def bijector_of(prior: Any, name: str) -> Bijector:
    kind = type(prior).__name__
    if kind == "multivariate_normal_frozen":
        variances, axes = np.linalg.eigh(prior.cov)
        try:
            root = np.linalg.cholesky(prior.cov).T
        except np.linalg.LinAlgError:
            root = (axes * np.sqrt(np.maximum(variances, 0))).T
        return _Normal(prior.mean, root, (prior.dim,))
    if kind == "multivariate_t_frozen":
        return _MultivariateT(prior)
    if kind == "dirichlet_frozen":
        return _Dirichlet(np.asarray(prior.alpha, float))
    if kind in ("wishart_frozen", "invwishart_frozen"):
        return _Wishart(prior, inverse=kind.startswith("inv"))
    if hasattr(prior, "icdf") and hasattr(prior, "sample"):
        return _univariate(_Classic(prior), name)
    if hasattr(prior, "ppf") and not getattr(prior, "numargs", 0):
        return _univariate(prior, name)
    raise TypeError(
        f"The prior of {name} must be a frozen SciPy distribution, such as stats.norm(0, 1), not "
        f"{kind}. The multivariate ones that work are multivariate_normal, multivariate_t, "
        "dirichlet, wishart and invwishart; for others, write a PyMC model."
    )
