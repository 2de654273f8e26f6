"""The density power loss, -p(y)^β/β + ∫p^(1+β)/(1+β) (Basu, Harris, Hjort and Jones 1998).

Each family gives that integral as a graph of its parameters.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt

from gposterior._models.pymc.robust import power_sums
from gposterior._models.pymc.rounds import Term

Variable = Any


class Peak(NamedTuple):
    """Where a density becomes infinite as its scale goes to 0."""

    location: Variable
    scale: Variable
    log_height: Variable
    log_integral: Variable
    """Of the density and of its power, at scale 1."""
    is_on_log_scale: bool = False


class Family(NamedTuple):
    log_integral: Callable[..., Variable]
    peak: Callable[..., Peak] | None = None
    """None for a discrete family. Both take β, and then PyTensor's parameters."""


def _normal_peak(beta: float, mu: Variable, sigma: Variable) -> Peak:
    log_height = -math.log(math.tau) / 2
    return Peak(mu, sigma, log_height, beta * log_height - math.log1p(beta) / 2)


def _laplace_peak(beta: float, mu: Variable, b: Variable) -> Peak:
    return Peak(mu, b, -math.log(2), -beta * math.log(2) - math.log1p(beta))


def _exponential_peak(beta: float, scale: Variable) -> Peak:
    return Peak(pt.zeros(()), scale, 0.0, -math.log1p(beta))


def _student_peak(beta: float, nu: Variable, mu: Variable, sigma: Variable) -> Peak:
    def log_area(power: Variable) -> Variable:
        return pt.log(math.pi * nu) / 2 + pt.gammaln(power - 0.5) - pt.gammaln(power)

    log_height = -log_area((nu + 1) / 2)
    return Peak(
        mu, sigma, log_height, log_area((1 + beta) * (nu + 1) / 2) + (1 + beta) * log_height
    )


def _location_scale(peak: Callable[..., Peak]) -> Family:
    def log_integral(beta: float, *parameters: Variable) -> Variable:
        found = peak(beta, *parameters)
        return found.log_integral - beta * pt.log(found.scale)

    return Family(log_integral, peak)


def _gamma(beta: float, alpha: Variable, scale: Variable) -> Variable:
    shape = (alpha - 1) * (1 + beta) + 1
    found = pt.gammaln(shape) - (1 + beta) * pt.gammaln(alpha) - shape * math.log1p(beta)
    return pt.switch(shape > 0, found - beta * pt.log(scale), np.inf)


def _gamma_peak(beta: float, alpha: Variable, scale: Variable) -> Peak:
    return _normal_peak(beta, pt.log(alpha * scale), alpha**-0.5)._replace(is_on_log_scale=True)


def _lognormal(beta: float, mu: Variable, sigma: Variable) -> Variable:
    normal = _normal_peak(beta, mu, sigma).log_integral - beta * pt.log(sigma)
    return normal - beta * mu + (beta * sigma) ** 2 / (2 + 2 * beta)


def _lognormal_peak(beta: float, mu: Variable, sigma: Variable) -> Peak:
    return _normal_peak(beta, mu, sigma)._replace(is_on_log_scale=True)


def _bernoulli(beta: float, p: Variable) -> Variable:
    return pt.log(pt.exp((1 + beta) * pt.log(p)) + pt.exp((1 + beta) * pt.log(1 - p)))


FAMILIES = {
    "Normal": _location_scale(_normal_peak),
    "StudentT": _location_scale(_student_peak),
    "Laplace": _location_scale(_laplace_peak),
    "Exponential": _location_scale(_exponential_peak),
    "Gamma": Family(_gamma, _gamma_peak),
    "LogNormal": Family(_lognormal, _lognormal_peak),
    "Bernoulli": Family(_bernoulli),
    "Categorical": Family(lambda beta, p: pt.log((p ** (1 + beta)).sum(axis=-1))),
    "Binomial": Family(power_sums.binomial),
    "Poisson": Family(power_sums.poisson),
    "NegativeBinomial": Family(power_sums.negative_binomial),
}
_SPELLINGS = {"T": "StudentT", "NegBinomial": "NegativeBinomial"}


def family_name(distribution: Variable) -> str:
    name = type(distribution.owner.op).__name__.removesuffix("RV").lstrip("_")
    return _SPELLINGS.get(name, name)


def family_of(term: Term) -> tuple[Family, Sequence[Variable]]:
    """And its parameters."""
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
