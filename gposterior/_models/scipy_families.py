"""Recognising a user's SciPy distribution, checking it, and choosing its bijector.

Distributions go by their names and their methods, since `scipy.stats` is slow to import.
"""

import numpy as np

from gposterior._core.types import Array
from gposterior._models.bijectors import (
    Bijector,
    DirichletBijector,
    Distribution,
    IntegerBijector,
    MultivariateTBijector,
    NormalBijector,
    QuantileBijector,
    SupportBijector,
    VonMisesBijector,
    WishartBijector,
)

_CHECKED_LEVELS = (0.11, 0.29, 0.47, 0.68, 0.87)
_HALF_WIDTH = 1e-3
"""The density is compared with the quantiles at so much probability to each side of each level."""
_SLOPE_TOLERANCE = 0.02
_TOP_LEVEL = 0.999
_MOST_MASS_BEYOND_TOP = 0.01
_FAR_TAIL = 1e-9
"""Draws as rare as this must not round to an end of the support, or overflow."""


def is_discrete(prior: Distribution) -> bool:
    """By its class: the logpmf of a transformed continuous variable recurses without end."""
    classes = {cls.__name__ for cls in type(prior).__mro__}
    return bool(classes & {"DiscreteDistribution", "rv_discrete", "rv_discrete_frozen"})


class _AsFrozen:
    """One of SciPy's newer random variables, under the names of a frozen distribution."""

    def __init__(self, variable: Distribution) -> None:
        self.variable = variable
        self.support = variable.support
        self.ppf = variable.icdf
        self.isf = variable.iccdf
        self.logpdf = variable.logpdf
        self.logpmf = variable.logpmf if is_discrete(variable) else None

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> Array:
        return self.variable.sample(size[0], rng=random_state)


def _has_unit_mass(prior: Distribution, ndim: int) -> bool:
    """The density must be the slope of the distribution function, and vanish where that ends."""
    along_first_axis = (-1,) + (1,) * ndim
    levels = np.reshape(_CHECKED_LEVELS, along_first_axis)
    with np.errstate(all="ignore"):
        try:
            below = prior.ppf(levels - _HALF_WIDTH)
            above = prior.ppf(levels + _HALF_WIDTH)
            top = prior.ppf(_TOP_LEVEL)
        except (ValueError, RuntimeError):  # SciPy's search for a quantile has failed.
            return False
        density = np.exp(prior.logpdf((below + above) / 2))
        density_over_slope = density * (above - below) / (2 * _HALF_WIDTH)
        # A Riemann sum above the top quantile, over twice the range of the checked levels.
        stride = (above[-1] - below[0]) / 20
        steps = np.arange(1, 41).reshape(along_first_axis)
        mass_beyond = np.nansum(np.exp(prior.logpdf(top + stride * steps)), axis=0) * stride
        is_too_narrow_to_tell = stride < 1e-9 * abs(top)
    is_slope = abs(np.median(density_over_slope, axis=0) - 1) < _SLOPE_TOLERANCE
    return bool(np.all(is_too_narrow_to_tell | (is_slope & (mass_beyond < _MOST_MASS_BEYOND_TOP))))


def _continuous(prior: Distribution, shape: tuple[int, ...], name: str) -> Bijector:
    bijector = SupportBijector(prior, shape)
    if not _has_unit_mass(prior, len(shape)):
        raise ValueError(
            f"The density of the prior of {name} does not agree with its quantiles: it is not "
            "normalised, or it has point masses. Divide it by its integral, or write a point mass "
            "with an indicator, such as stats.bernoulli."
        )
    with np.errstate(all="ignore"):
        tails = np.array([prior.ppf(_FAR_TAIL), prior.isf(_FAR_TAIL)])
        is_inside = (tails > bijector.low + 1e-200) & (tails < bijector.high) & (abs(tails) < 1e200)
    if is_inside.all():
        return bijector
    return QuantileBijector(prior, shape)


def _univariate(prior: Distribution, name: str) -> Bijector:
    median = np.asarray(prior.ppf(0.5), float)
    if not np.isfinite(median).all():
        raise ValueError(f"The prior of {name} has invalid parameters: its median is {median}.")
    shape = median.shape
    family = getattr(prior, "dist", prior)
    family_name = getattr(family, "name", None)
    if family_name == "norm":
        return NormalBijector(median.ravel(), np.broadcast_to(prior.std(), shape).ravel(), shape)
    if getattr(prior, "logpmf", None) and np.all(prior.logpmf(median) > -np.inf):
        lists_its_values = hasattr(family, "xk")  # They may have any gaps between them.
        if np.all(median % 1 == 0) and not lists_its_values:
            return IntegerBijector(prior, shape)
        return QuantileBijector(prior, shape)
    if family_name in ("vonmises", "vonmises_line"):
        return VonMisesBijector(prior, shape)
    return _continuous(prior, shape, name)


def _covariance_root(covariance: Array) -> Array:
    """R such that RᵀR is the covariance, which may be singular."""
    try:
        return np.linalg.cholesky(covariance).T
    except np.linalg.LinAlgError:
        variances, axes = np.linalg.eigh(covariance)
        return (axes * np.sqrt(np.maximum(variances, 0))).T


def bijector_of(prior: Distribution, name: str) -> Bijector:
    """`name` is for error messages."""
    kind = type(prior).__name__
    if kind == "multivariate_normal_frozen":
        return NormalBijector(prior.mean, _covariance_root(prior.cov), (prior.dim,))
    if kind == "multivariate_t_frozen":
        return MultivariateTBijector(prior)
    if kind == "dirichlet_frozen":
        return DirichletBijector(np.asarray(prior.alpha, float))
    if kind in ("wishart_frozen", "invwishart_frozen"):
        return WishartBijector(prior, inverse=kind.startswith("inv"))
    if hasattr(prior, "icdf") and hasattr(prior, "sample"):
        return _univariate(_AsFrozen(prior), name)
    lacks_parameters = getattr(prior, "numargs", 0)
    if hasattr(prior, "ppf") and not lacks_parameters:
        return _univariate(prior, name)
    raise TypeError(
        f"The prior of {name} must be a frozen SciPy distribution, such as stats.norm(0, 1), not "
        f"{kind}. The multivariate ones that work are multivariate_normal, multivariate_t, "
        "dirichlet, wishart and invwishart; for others, write a PyMC model."
    )
