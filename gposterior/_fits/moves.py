"""How far each unit moves a posterior's means: to first order, and when it is left out.

Giving a unit the weight 1 + ε moves the mean of h by εI, where I = Cov(h, -η loss). The true move
J is the mean with the unit less that without it. It is found by the cheapest accurate way:

1. J = I, where the unit's loss hardly varies over the posterior.
2. Importance weights exp(η loss), where they keep enough of the sample.
3. The fit's quick refit, which also cures the noise that a gross row's loss puts into I.
4. Pareto smoothing, where the unit's part in the sum is small enough for its error.
5. A new run of the sampler, for a few units. Any others are marked as out of reach.

FTRL has the weights ν g(λ - ηL) in general. Its covariances are taken under the normalised slopes
ν g′, and multiplied by their sum. It has no importance weights, but its quick refit is exact.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from gposterior._core.types import Array, Values
from gposterior._fits import effects, reweighting
from gposterior._fits.fit import Fit, Missing, Sample
from gposterior._fits.losses import losses_by_unit
from gposterior._fits.precision import squared_normal_scores
from gposterior._fits.units import Units

Functions = Callable[[Values], Array]
"""From parameter values to a table of draws by quantities."""

_FIRST_ORDER_VARIANCE = 0.01
"""A unit's loss has a variance of about its leverage times its squared residual."""
_NOISY_VARIANCE = 4.0
"""Past this, the error of the covariance I is over 2% of the posterior's sd."""
_DOWNWEIGHT = 0.02
"""The ε by which a refit finds I."""
_REFIT_CELLS = 4_000_000
_REFIT_DRAWS = (800, 2000)
_MOST_QUICK_REFITS = 400
_MOST_FULL_REFITS = 8

# A sum over units forgives a heavier tail than one estimate does, unless the unit dominates it.
_LOST_TAIL = 1.0
"""The Pareto k past which a unit's own move is unknown."""
_HOPELESS_TAIL = 1.5
_NEGLIGIBLE_PART = 0.02
_DOMINANT_SHARE = 0.3
_DOMINANT_MOVE = 1.5
"""In posterior sds."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Moves:
    """Each table is units by quantities. Of a unit with several copies, it is about one copy."""

    units: Units
    first_order: Array
    left_out: Array
    noise: Array
    """The Monte Carlo variance of each first-order move."""
    shares: Array
    """Of each quantity's posterior precision."""
    widening: Array
    """The posterior's sd without the unit over that with it. It is 1 unless a refit shows more."""
    is_lost: Array
    """For each unit, whether its moves when it is left out could not be found."""
    is_unreached: Array
    """Where they were not found well enough even for a sum over the units."""
    loss_variances: Array
    """Of η × each unit's loss."""
    product_error: Array
    """For each quantity, the Monte Carlo error of Σ IJ."""
    share_error: Array
    """The same, of the sum of the shares."""

    def of(self, quantities: Array) -> "Moves":
        """For those at these positions."""
        by_unit = ("units", "is_lost", "loss_variances")
        names = [x.name for x in fields(self) if x.name not in by_unit]
        return replace(self, **{name: getattr(self, name)[..., quantities] for name in names})


def leave_out_moves(
    fit: Fit,
    sample: Sample,
    units: Units,
    functions: Functions,
    *,
    is_wanted: Array | bool = True,
    most_refits: int = _MOST_QUICK_REFITS,
) -> Moves:
    """Only the quantities that are wanted are worth a new run of the sampler."""
    estimator = _Estimator(fit, sample, units, functions)
    corrections = None
    if units.groups and not isinstance(fit.log_prior, Missing):
        corrections = effects.marginal_corrections(fit, fit.log_prior, sample, units.groups)
    for some, losses in losses_by_unit(sample, units.of_rows):
        losses *= fit.rate / np.maximum(units.counts[some, None], 1)
        if corrections is not None:
            losses += corrections[some]
        estimator.take_in(some, losses)
    estimator.refit_doubtful_units(most_refits, is_wanted)
    return estimator.moves()


class _Estimator:
    def __init__(self, fit: Fit, sample: Sample, units: Units, functions: Functions) -> None:
        self.fit = fit
        self.sample = sample
        self.units = units
        self.functions = functions
        weights = sample.weights
        columns = functions(sample.values)
        self.centred = columns - weights @ columns
        squares = squared_normal_scores(columns, fit.parameters(sample, units.groups), weights)
        squares -= weights @ squares
        # A unit that tells of a quantity lowers the mean of its squared normal score.
        self.multipliers = sample.total_slope * weights[:, None] * np.c_[-self.centred, squares]

        edges = [0, *np.flatnonzero(np.diff(sample.batches)) + 1, len(weights)]
        self.batches = [slice(*ends) for ends in zip(edges, edges[1:], strict=False)]
        self.batch_weights = np.add.reduceat(weights, edges[:-1])[:, None, None]

        shape = (len(units), columns.shape[1])
        self.first_order, self.left_out, self.shares = np.zeros((3, *shape))
        self.noise, self.left_out_noise = np.zeros((2, *shape))
        self.widening = np.ones(shape)
        self.loss_variances, self.tails = np.zeros((2, len(units)))
        self.is_doubtful = np.zeros(len(units), bool)
        # Each batch's part in the error of a sum over the units.
        self.product_errors, self.share_errors = np.zeros((2, len(self.batches), shape[1]))

    def _by_batch(self, table: Array, multipliers: Array) -> Array:
        return np.stack([table[:, batch] @ multipliers[batch] for batch in self.batches])

    def _variance(self, errors: Array) -> Array:
        """Of a sum over the batches, from their errors."""
        if self.fit.is_exact or len(errors) < 2:
            return np.zeros(errors.shape[1:])
        return np.einsum("k...,k...", errors, errors) * len(errors) / (len(errors) - 1)

    def take_in(self, some: slice, losses: Array) -> None:
        """`losses` are η × those units' losses, by the draws."""
        weights = self.sample.weights
        losses -= (losses @ weights)[:, None]
        variances = np.einsum("ij,ij,j->i", losses, losses, weights) * self.sample.total_slope**2
        parts = self._by_batch(losses, self.multipliers)
        covariances = parts.sum(axis=0)
        first_order, shares = np.split(covariances, 2, axis=1)
        errors, share_errors = np.split(parts - self.batch_weights * covariances, 2, axis=2)

        left_out = first_order.copy()
        left_out_errors = errors.copy()
        curved = np.flatnonzero(variances > _FIRST_ORDER_VARIANCE)
        if self.fit.slopes is not None:
            self.is_doubtful[some.start + curved] = True
            self.tails[some.start + curved] = np.sqrt(variances[curved])  # Until it is refitted
        elif len(curved):
            reweighted = self._reweighted(some.start + curved, losses[curved])
            left_out[curved], left_out_errors[:, curved] = reweighted

        self.first_order[some] = first_order
        self.left_out[some] = left_out
        self.shares[some] = shares
        self.loss_variances[some] = variances
        self.noise[some] = self._variance(errors)
        self.left_out_noise[some] = self._variance(left_out_errors)
        counts = self.units.counts[some]
        # A refit may replace the moves of a doubtful unit, so its errors are counted at the end.
        settled_counts = counts * ~self.is_doubtful[some]
        self.product_errors += settled_counts @ (left_out * errors + first_order * left_out_errors)
        self.share_errors += counts @ share_errors

    def _reweighted(self, numbers: Array, losses: Array) -> tuple[Array, Array]:
        """Those units' moves by importance weights, and each batch's part in their errors."""
        weights = self.sample.weights
        new_weights = reweighting.tilted(weights, losses)
        if not self.fit.is_exact:
            efficiencies = reweighting.efficiency(weights, new_weights)
            for k in np.flatnonzero(efficiencies < reweighting.LEAST_EFFICIENCY):
                new_weights[k], self.tails[numbers[k]] = reweighting.smoothed(weights, losses[k])
                self.is_doubtful[numbers[k]] = True
        parts = self._by_batch(new_weights, -self.centred)
        moves = parts.sum(axis=0)
        return moves, parts - self._by_batch(new_weights, np.ones((len(weights), 1))) * moves

    # Refits

    def _factors(self, unit: int, removed: float) -> Array:
        """With that share of one copy of the unit taken away."""
        is_in_unit = self.units.of_rows == unit
        return self.sample.factors * (1 - is_in_unit * removed / self.units.counts[unit])

    def _moments(self, sample: Sample) -> tuple[Array, Array]:
        columns = self.functions(sample.values)
        mean = sample.weights @ columns
        return mean, np.sqrt(sample.weights @ (columns - mean) ** 2)

    def _quick_moments(self, factors: Array) -> tuple[Array, Array] | None:
        size = int(np.clip(_REFIT_CELLS // len(factors), *_REFIT_DRAWS))
        refit = self.fit.quick_refit(factors, size)
        return self._moments(refit) if refit else None

    @cached_property
    def _quick_base(self) -> tuple[Array, Array] | None:
        """Differences from this are almost free of Monte Carlo error."""
        return self._quick_moments(self.sample.factors)

    def refit_doubtful_units(self, most: int, is_wanted: Array | bool) -> None:
        doubtful = np.flatnonzero(self.is_doubtful)
        worst_first = doubtful[np.argsort(-self.loss_variances[doubtful])]
        for unit in worst_first[:most]:
            if self._quick_base:
                self._refit_quickly(unit, self._quick_base)
        needed = np.flatnonzero((self._is_unreached() & is_wanted).any(axis=1))
        if len(needed) <= min(most, _MOST_FULL_REFITS):
            for unit in needed.tolist():
                self._refit_in_full(unit)

    def _refit_quickly(self, unit: int, base: tuple[Array, Array]) -> None:
        without = self._quick_moments(self._factors(unit, 1))
        if without is None:
            return
        self._record(unit, base, without)
        self.left_out_noise[unit] = 0
        if self.loss_variances[unit] > _NOISY_VARIANCE:
            lighter = self._quick_moments(self._factors(unit, _DOWNWEIGHT))
            if lighter is not None:
                self.first_order[unit] = (base[0] - lighter[0]) / _DOWNWEIGHT
                self.noise[unit] = 0

    def _refit_in_full(self, unit: int) -> None:
        refit = self.fit.full_refit(self._factors(unit, 1))
        if refit is not None:
            mean, sd = self._moments(refit)
            self._record(unit, self._moments(self.sample), (mean, sd))
            self.left_out_noise[unit] = sd**2 * (refit.weights @ refit.weights)

    def _record(self, unit: int, base: tuple[Array, Array], without: tuple[Array, Array]) -> None:
        self.left_out[unit] = base[0] - without[0]
        np.divide(without[1], base[1], out=self.widening[unit], where=base[1] > 0)
        self.tails[unit] = -math.inf

    def _is_unreached(self) -> Array:
        shares, terms = (
            x / (self.units.counts @ x + 1e-300)
            for x in (np.maximum(self.shares, 0), abs(self.first_order * self.left_out))
        )
        sd = np.sqrt(self.sample.weights @ self.centred**2)
        is_dominant = (shares > _DOMINANT_SHARE) | (abs(self.left_out) > _DOMINANT_MOVE * sd)
        matters = np.maximum(shares, terms) > _NEGLIGIBLE_PART
        tails = self.tails[:, None]
        return (tails > _HOPELESS_TAIL) & matters | (tails > reweighting.HEAVY_TAIL) & is_dominant

    def moves(self) -> Moves:
        errors = abs(self.left_out) * np.sqrt(self.noise)
        errors += abs(self.first_order) * np.sqrt(self.left_out_noise)
        of_doubtful = (self.is_doubtful * self.units.counts**2) @ errors**2
        return Moves(
            units=self.units,
            first_order=self.first_order,
            left_out=self.left_out,
            noise=self.noise,
            shares=self.shares,
            widening=self.widening,
            is_lost=self.tails > _LOST_TAIL,
            is_unreached=self._is_unreached(),
            loss_variances=self.loss_variances,
            product_error=np.sqrt(self._variance(self.product_errors) + of_doubtful),
            share_error=np.sqrt(self._variance(self.share_errors)),
        )
