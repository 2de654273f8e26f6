"""The sandwich: how much a posterior mean would vary between data sets, whatever the model says.

If unit i moves the mean by Iᵢ, that variance is Σ (Iᵢ - Ī)², the infinitesimal jackknife (Giordano
and Broderick 2023). In a linear regression it is White's estimate, HC0.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import wraps
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import special

from gposterior._core.arguments import probability
from gposterior._core.diagnostics import diagnostic, warn
from gposterior._core.types import Array
from gposterior._fits import effects
from gposterior._fits.fit import Fit, LogPrior, Missing
from gposterior._fits.influence import Covariances, Sample, covariances, sample_of
from gposterior._fits.precision import squared_normal_scores
from gposterior._fits.units import Units, independent_units, merged_units, row_units

_MOST_CELLS = 50_000_000
_FEWEST_UNITS = 6
"""A quantity must rest on so many units, in number and in effect."""
_LEAST_SHARE = 0.5
"""The data must supply this share of a quantity's posterior precision."""
_MOST_NOISE = 4.0
"""Monte Carlo noise may inflate the sum of squares by this factor, before it is taken out."""
_MOST_NOISE_SHARE = 0.2
"""Single influences cannot have their noise taken out, so less of it makes them doubtful."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Sandwich:
    """Each array has the quantities on its last axis."""

    units: Units
    names: Array
    influences: Array
    """How far each unit moves each mean, with the units first."""
    noise_share: Array
    """The share of their sum of squares that is Monte Carlo noise."""
    mean: Array
    sd: Array
    robust_sd: Array
    """NaN where the sandwich does not hold, and `notes` then says why."""
    notes: Array
    data_share: Array
    """The share of the posterior's precision that the data supply, and not the prior."""
    effective_units: Array
    """(Σ sᵢ)² / Σ sᵢ², for the units' shares sᵢ of the precision."""
    is_local: Array
    """Whether it depends on the effects of groups."""

    def of(self, chosen: Array) -> "Sandwich":
        arrays = [x.name for x in fields(self) if x.name != "units"]
        return replace(self, **{name: getattr(self, name)[..., chosen] for name in arrays})

    def table(self, prob: float) -> pd.DataFrame:
        level = (1 + probability(prob, "prob")) / 2
        half_width = special.stdtrit(max(self.units.total - 1, 1), level) * self.robust_sd
        columns = {
            "mean": self.mean,
            "sd": self.sd,
            "robust_sd": self.robust_sd,
            "lower": self.mean - half_width,
            "upper": self.mean + half_width,
            "note": [note or self.units.remark for note in self.notes],
        }
        return pd.DataFrame(columns, self.names.tolist())


def _cached_per_fit(compute: Callable[[Fit], Sandwich]) -> Callable[[Fit], Sandwich]:
    """`influence`, `sandwich` and the checks share their pass over the rows."""
    known = WeakKeyDictionary[Fit, Sandwich]()

    @wraps(compute)
    def cached(fit: Fit) -> Sandwich:
        if fit not in known:
            known[fit] = compute(fit)
        return known[fit]

    return cached


@_cached_per_fit
def _by_row(fit: Fit) -> Sandwich:
    return _sandwich_over(fit, row_units(fit.rows))


@_cached_per_fit
def sandwich_of(fit: Fit) -> Sandwich:
    units = independent_units(fit)
    return _by_row(fit) if units.are_rows else _sandwich_over(fit, units)


def reported_sandwich(fit: Fit) -> Sandwich | Missing:
    """Without the effects of groups, unless the user named them or there is nothing else."""
    if not fit.reported:
        return Missing("The problem has no parameters.")
    sandwich = sandwich_of(fit)
    if fit.var_names or sandwich.is_local.all():
        return sandwich
    return sandwich.of(np.flatnonzero(~sandwich.is_local))


def valid_sandwich(fit: Fit) -> Sandwich | Missing:
    """The reported one, if it holds for any quantity."""
    sandwich = reported_sandwich(fit)
    if isinstance(sandwich, Sandwich) and all(sandwich.notes):
        return Missing(f"The sandwich does not hold. For {sandwich.names[0]}: {sandwich.notes[0]}")
    return sandwich


def influence_table(fit: Fit) -> pd.DataFrame:
    """By row, or by the user's clusters, whether or not those are independent."""
    if fit.clusters is None:
        sandwich = _by_row(fit)
        labels = fit.rows.labels
    else:
        sandwich = _by_cluster(fit, fit.clusters.numbers)
        labels = fit.clusters.labels
    noisy = sandwich.names[sandwich.noise_share > _MOST_NOISE_SHARE].tolist()
    if noisy:
        warn([diagnostic("noisy_influence", first=noisy[0], count=len(noisy))], "influence")
    return pd.DataFrame(sandwich.influences, labels, sandwich.names.tolist(), copy=True)


def _by_cluster(fit: Fit, clusters: Array) -> Sandwich:
    groups = fit.find_groups(clusters)
    if groups and groups.rows.max() != clusters.max():  # Some group reaches into two clusters.
        groups = None
    return _sandwich_over(fit, merged_units(clusters, groups))


def _sandwich_over(fit: Fit, units: Units) -> Sandwich:
    sample = sample_of(fit)
    columns = _reported_columns(fit, sample, units)
    quantities = np.array(list(columns.values()), float).T
    squares = squared_normal_scores(quantities, sample, units.groups)
    influences, shares = _influences_and_shares(fit, sample, units, quantities, squares)

    if units.groups and not isinstance(fit.log_prior, Missing):
        # The groups' corrections have an error in common, which a sum of their shares would keep.
        data_share = 1 - _prior_share(fit.log_prior, sample, squares)
        most_share = data_share
        is_local = effects.depends_on_effects(fit, sample, units.groups)
    else:
        data_share = shares.by_unit.sum(axis=0)
        most_share = data_share + 2 * shares.sum_error
        is_local = np.zeros(len(columns), bool)
    with np.errstate(all="ignore"):
        effective_units = 1 / (np.maximum(shares.scatter, 0) / data_share**2 + 1 / units.total)
        noise_share = 1 - influences.scatter / influences.noisy_scatter

    notes = _notes(units, influences, most_share, effective_units, is_local)
    # A scatter that is negative without its noise has a note, so it is masked before the root.
    variance = np.where(notes == "", influences.scatter, math.nan)
    mean, sd = fit.quantities.moments(fit.reported)
    return Sandwich(
        units=units,
        names=np.array(list(columns), object),
        influences=influences.by_unit,
        noise_share=noise_share,
        mean=mean,
        sd=sd,
        robust_sd=np.sqrt(variance),
        notes=notes,
        data_share=data_share,
        effective_units=effective_units,
        is_local=is_local,
    )


def _influences_and_shares(
    fit: Fit, sample: Sample, units: Units, quantities: Array, squares: Array
) -> tuple[Covariances, Covariances]:
    """Both from one pass over the rows.

    A unit that tells of a quantity lowers the mean of its squared normal score, so the unit's share
    of the precision is its influence on minus that square.
    """
    corrections = None
    if units.groups and not isinstance(fit.log_prior, Missing):
        corrections = effects.marginal_corrections(fit.log_prior, sample, units.groups)
    both = covariances(fit, sample, units, np.hstack([quantities, -squares]), corrections)
    count = quantities.shape[1]
    return both.of(slice(count)), both.of(slice(count, None))


def _reported_columns(fit: Fit, sample: Sample, units: Units) -> dict[str, Array]:
    columns = fit.quantities.at(sample.values, fit.reported) if fit.reported else {}
    if not columns:
        raise ValueError("Influence needs parameters, and this problem has none.")
    if len(units) * len(columns) > _MOST_CELLS:
        raise ValueError(
            f"{len(units):,} rows by {len(columns):,} parameters are past the limit of "
            f"{_MOST_CELLS:,} influences. Choose some with var_names."
        )
    return columns


def _prior_share(prior: LogPrior, sample: Sample, squares: Array) -> Array:
    weights = sample.weights
    log_prior = sum(prior.top_level(sample.values).values(), np.zeros(len(weights)))
    return (weights * (log_prior - weights @ log_prior)) @ -squares


def _notes(
    units: Units,
    influences: Covariances,
    most_share: Array,
    effective_units: Array,
    is_local: Array,
) -> Array:
    """For each quantity, the first reason why the sandwich does not hold, or no text."""
    faults: dict[str, Array | bool] = {
        "The effects cross each other or the clusters, or are dependent, so no groups are "
        "independent.": bool(units.groups) and len(units) == 1,
        "It is an effect of one group, or depends on such effects.": is_local,
        f"It needs {_FEWEST_UNITS} {units.name} or more.": units.total < _FEWEST_UNITS,
        "The prior supplies most of what is known of it.": ~(most_share >= _LEAST_SHARE),
        "Monte Carlo noise swamps it. Raise the budget, as in nodes=20_000.": (
            influences.noisy_scatter > _MOST_NOISE * influences.scatter
        ),
        f"It rests on a few of the {units.name}.": effective_units < _FEWEST_UNITS,
    }
    conditions = [np.broadcast_to(x, is_local.shape) for x in faults.values()]
    return np.select(conditions, list(faults), "").astype(object)
