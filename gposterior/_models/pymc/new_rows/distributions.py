"""Each row's fitted distribution: its mean, and the probability below the observed outcome."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as mean_of

from gposterior._core.tails import Tails
from gposterior._core.types import Array, Values, count
from gposterior._models.pymc.new_rows.intake import ModelOutcomes
from gposterior._models.pymc.new_rows.outcome import EXACT_MEANS
from gposterior._models.pymc.robust.power import family_name
from gposterior._models.pymc.symbolic import Variable

_SIMULATIONS = 500
_LOST_TAIL = 1e-14


@dataclass(frozen=True, eq=False)
class ModelDistributions:
    """The `RowDistributions` of a PyMC model."""

    outcomes: ModelOutcomes

    @property
    def name(self) -> str:
        return self.outcomes.outcome.name

    @property
    def family(self) -> str:
        return self.outcomes.outcome.family

    @property
    def is_integer(self) -> bool:
        return self.outcomes.is_integer

    @property
    def categories(self) -> pd.Index | None:
        return self.outcomes.categories

    def observed(self) -> Array:
        return self.outcomes.observed()

    def _parameters(self, values: Values) -> list[Array]:
        return self.outcomes.parameters(values, range(len(self.outcomes.labels)), count(values))

    def means(self, values: Values, rows: range) -> Array:
        outcome = self.outcomes.outcome
        parameters = self.outcomes.parameters(values, rows, count(values))
        if outcome.categories:
            return parameters[0] / parameters[0].sum(axis=2, keepdims=True)
        if not outcome.has_exact_mean:
            raise ValueError(
                f"An effect needs a formula for the mean of {self.name!r}, and a {self.family} has "
                "none here. Write the quantity as a function of the parameters."
            )
        return outcome.evaluate(_mean, parameters, np.zeros(len(rows)))[0]

    def trials(self, values: Values) -> Array | None:
        if self.family not in ("Binomial", "BetaBinomial"):
            return None
        rows = np.zeros(len(self.outcomes.labels))
        return self.outcomes.outcome.evaluate(_trials, self._parameters(values), rows)[0][:, 0]

    def tails(self, values: Values, rng: np.random.Generator) -> tuple[Tails, Array]:
        parameters = self._parameters(values)
        outcome = self.outcomes.outcome
        observed = self.observed()
        try:
            *tails, means = outcome.evaluate(_tails, parameters, observed)
        except NotImplementedError:
            draws = self._simulated(parameters, rng)
            by_row = Tails.of_ranks(observed, draws)
            return Tails(*(x[:, None] for x in by_row)), draws.mean(axis=1)
        if not np.isfinite(means).all():
            return Tails(*tails), np.median(self._simulated(parameters, rng), axis=1)
        return Tails(*tails), means.mean(axis=1)

    def _simulated(self, parameters: Sequence[Array], rng: np.random.Generator) -> Array:
        """Rows by outcomes from all the nodes."""
        repeats = math.ceil(_SIMULATIONS / parameters[0].shape[1])
        return np.hstack(
            [self.outcomes.outcome.draw(parameters, rng).draws for _ in range(repeats)]
        )


def _mean(distribution: Variable, value: Variable) -> list[Variable]:
    return [mean_of(distribution)]


def _trials(distribution: Variable, value: Variable) -> list[Variable]:
    return [distribution.owner.op.dist_params(distribution.owner)[0]]


def _tails(distribution: Variable, value: Variable) -> list[Variable]:
    """The probabilities below, at and above the value, and the mean or else NaN."""
    family = family_name(distribution)
    if family == "Censored":
        base, lower, upper = distribution.owner.inputs
        below, at, above, mean = _tails(base, value)
        at += below * (value <= lower) + above * (value >= upper)
        return [below * (value > lower), at, above * (value < upper), mean]
    is_integer = not distribution.dtype.startswith("float")
    if family in ("Mixture", "Hurdle") and not is_integer:
        raise NotImplementedError("A part of it may be a point mass.")
    mean = mean_of(distribution) if family in EXACT_MEANS else pt.constant(np.nan)
    density = pt.exp(pm.logp(distribution, value))
    at = density if is_integer else pt.zeros_like(density)
    log_below = pm.logcdf(distribution, value - 1 if is_integer else value)
    above = -pt.expm1(log_below) - at
    # Where that has lost its digits, the density is near enough for a normal score.
    above = pt.switch(above > _LOST_TAIL, above, pt.minimum(density, _LOST_TAIL))
    return [pt.exp(log_below), at, above, mean]
