"""The density power loss, -p(y)^β/β + ∫p^(1+β)/(1+β) (Basu, Harris, Hjort and Jones 1998).

Each family gives the logarithm of that integral, as a graph of its parameters. A continuous family
also describes its peak, from which `floor` tells whether the loss is bounded below.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt

from gposterior._models.pymc.robust import power_sums
from gposterior._models.pymc.rounds import Term
from gposterior._models.pymc.symbolic import Variable, operation_name


class Peak(NamedTuple):
    """Where a density becomes infinite as its scale goes to 0."""

    location: Variable
    scale: Variable
    log_height: Variable | float
    """The log density at the location, at scale 1."""
    log_integral: Variable | float
    """log ∫p^(1+β), at scale 1."""
    is_on_log_scale: bool = False
    """Whether all this describes log y, and not y."""


class PowerFamily(NamedTuple):
    """Both functions take β, and then the distribution's parameters in PyTensor's order."""

    log_integral: Callable[..., Variable]
    peak: Callable[..., Peak] | None = None
    """None for a discrete family."""


def _normal_peak(beta: float, mu: Variable, sigma: Variable) -> Peak:
    log_height = -math.log(math.tau) / 2
    log_integral = beta * log_height - math.log1p(beta) / 2
    return Peak(location=mu, scale=sigma, log_height=log_height, log_integral=log_integral)


def _laplace_peak(beta: float, mu: Variable, b: Variable) -> Peak:
    log_integral = -beta * math.log(2) - math.log1p(beta)
    return Peak(location=mu, scale=b, log_height=-math.log(2), log_integral=log_integral)


def _exponential_peak(beta: float, scale: Variable) -> Peak:
    return Peak(location=pt.zeros(()), scale=scale, log_height=0.0, log_integral=-math.log1p(beta))


def _student_peak(beta: float, nu: Variable, mu: Variable, sigma: Variable) -> Peak:
    def log_area(power: Variable) -> Variable:
        """Under (1 + x²/ν)^-power."""
        return pt.log(math.pi * nu) / 2 + pt.gammaln(power - 0.5) - pt.gammaln(power)

    log_height = -log_area((nu + 1) / 2)
    log_integral = log_area((1 + beta) * (nu + 1) / 2) + (1 + beta) * log_height
    return Peak(location=mu, scale=sigma, log_height=log_height, log_integral=log_integral)


def _log_integral_at_scale(peak: Peak, beta: float) -> Variable:
    return peak.log_integral - beta * pt.log(peak.scale)


def _location_scale(peak: Callable[..., Peak]) -> PowerFamily:
    def log_integral(beta: float, *parameters: Variable) -> Variable:
        return _log_integral_at_scale(peak(beta, *parameters), beta)

    return PowerFamily(log_integral, peak)


def _gamma(beta: float, alpha: Variable, scale: Variable) -> Variable:
    """The power is proportional to a gamma density of another shape, if that is positive."""
    shape = (alpha - 1) * (1 + beta) + 1
    at_scale_one = pt.gammaln(shape) - (1 + beta) * pt.gammaln(alpha) - shape * math.log1p(beta)
    return pt.switch(shape > 0, at_scale_one - beta * pt.log(scale), np.inf)


def _gamma_peak(beta: float, alpha: Variable, scale: Variable) -> Peak:
    """As its shape grows, a gamma distribution approaches a log-normal one."""
    return _lognormal_peak(beta, pt.log(alpha * scale), alpha**-0.5)


def _lognormal(beta: float, mu: Variable, sigma: Variable) -> Variable:
    normal = _log_integral_at_scale(_normal_peak(beta, mu, sigma), beta)
    return normal - beta * mu + (beta * sigma) ** 2 / (2 + 2 * beta)


def _lognormal_peak(beta: float, mu: Variable, sigma: Variable) -> Peak:
    return _normal_peak(beta, mu, sigma)._replace(is_on_log_scale=True)


def _bernoulli(beta: float, p: Variable) -> Variable:
    return pt.log(pt.exp((1 + beta) * pt.log(p)) + pt.exp((1 + beta) * pt.log(1 - p)))


def _categorical(beta: float, p: Variable) -> Variable:
    return pt.log((p ** (1 + beta)).sum(axis=-1))


FAMILIES = {
    "Normal": _location_scale(_normal_peak),
    "StudentT": _location_scale(_student_peak),
    "Laplace": _location_scale(_laplace_peak),
    "Exponential": _location_scale(_exponential_peak),
    "Gamma": PowerFamily(_gamma, _gamma_peak),
    "LogNormal": PowerFamily(_lognormal, _lognormal_peak),
    "Bernoulli": PowerFamily(_bernoulli),
    "Categorical": PowerFamily(_categorical),
    "Binomial": PowerFamily(power_sums.binomial),
    "Poisson": PowerFamily(power_sums.poisson),
    "NegativeBinomial": PowerFamily(power_sums.negative_binomial),
}
_SPELLINGS = {"NegBinomial": "NegativeBinomial", "WeibullBeta": "Weibull"}


def family_name(distribution: Variable) -> str:
    """As a user knows it, such as "Normal" for a `NormalRV`."""
    name = operation_name(distribution).removesuffix("RV").lstrip("_")
    return _SPELLINGS.get(name, name)


def family_of(term: Term) -> tuple[PowerFamily, Sequence[Variable]]:
    """The term's family and its parameters. Raises if it has no density power loss."""
    name = "Potential" if term.distribution is None else family_name(term.distribution)
    if term.distribution is None or name not in FAMILIES:
        raise ValueError(
            f"robustness cannot handle {term.name!r}, which is a {name}. "
            f"It handles {', '.join(FAMILIES)}."
        )
    node = term.distribution.owner
    return FAMILIES[name], node.op.dist_params(node)


def power_loss(term: Term, beta: float) -> Variable:
    family, parameters = family_of(term)
    integral = pt.exp(family.log_integral(beta, *parameters))
    integral = pt.switch(pt.isnan(integral), np.inf, integral)  # The parameters are invalid.
    return integral / (1 + beta) - pt.exp(beta * term.log_density) / beta
