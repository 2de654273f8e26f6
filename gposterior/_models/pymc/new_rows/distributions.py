"""Each row's fitted distribution: its mean, and the probability below the observed outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as mean_of

from gposterior._core.types import Array, Values, count
from gposterior._models.pymc.new_rows.intake import ModelOutcomes
from gposterior._models.pymc.new_rows.outcome import EXACT_MEANS
from gposterior._models.pymc.robust.power import family_name
from gposterior._models.pymc.symbolic import Variable

_SIMULATIONS = 500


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

    def tails(self, values: Values, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        parameters = self._parameters(values)
        observed = self.observed()
        try:
            below, at, means = self.outcomes.outcome.evaluate(_tails, parameters, observed)
        except NotImplementedError:
            return self._simulated_tails(parameters, observed, rng)
        if not np.isfinite(means).all():
            means = self._simulated_tails(parameters, observed, rng)[2]
        return below, at, means

    def _simulated_tails(
        self, parameters: Sequence[Array], observed: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Ranks among outcomes from all the nodes, in which the observed one counts as one more."""
        shape = parameters[0].shape[:2]
        repeats = -(-_SIMULATIONS // shape[1])
        draws = np.hstack(
            [self.outcomes.outcome.draw(parameters, rng).draws for _ in range(repeats)]
        )
        total = draws.shape[1] + 1
        below = np.count_nonzero(draws < observed[:, None], axis=1) / total
        at = (1 + np.count_nonzero(draws == observed[:, None], axis=1)) / total
        columns = (below, at, draws.mean(axis=1))
        below, at, means = (np.broadcast_to(x[:, None], shape) for x in columns)
        return below, at, means


def _mean(distribution: Variable, value: Variable) -> list[Variable]:
    return [mean_of(distribution)]


def _trials(distribution: Variable, value: Variable) -> list[Variable]:
    return [distribution.owner.op.dist_params(distribution.owner)[0]]


def _tails(distribution: Variable, value: Variable) -> list[Variable]:
    """The probabilities below and at the value, and the mean, which is NaN if it has no formula."""
    family = family_name(distribution)
    if family == "Censored":
        base, lower, upper = distribution.owner.inputs
        below, at, mean = _tails(base, value)
        at = pt.switch(value <= lower, below + at, pt.switch(value >= upper, 1 - below, at))
        return [pt.switch(value <= lower, 0, below), at, mean]
    is_integer = not distribution.dtype.startswith("float")
    if family in ("Mixture", "Hurdle") and not is_integer:
        raise NotImplementedError("A part of it may be a point mass.")
    mean = (
        mean_of(distribution) if family in EXACT_MEANS else pt.full_like(value, np.nan, "float64")
    )
    if not is_integer:
        return [pt.exp(pm.logcdf(distribution, value)), pt.zeros_like(value), mean]
    below = pt.exp(pm.logcdf(distribution, value - 1))
    return [below, pt.exp(pm.logp(distribution, value)), mean]
