"""A fit's sandwich, from its units' moves to the table that users see."""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from gposterior._core.arguments import probability
from gposterior._core.types import Array
from gposterior._fits.clusters import Clusters
from gposterior._fits.fit import Fit, Missing, Quantities
from gposterior._fits.influence import are_local, moves_of
from gposterior._fits.moves import Moves
from gposterior._fits.precision import prior_covariance, squared_normal_scores
from gposterior._fits.sandwich import notes, series
from gposterior._fits.sandwich.traces import apparent_effects
from gposterior._fits.sandwich.variance import Variance, one_way, two_way
from gposterior._fits.units import cells, independent_units


@dataclass(frozen=True, eq=False, kw_only=True)
class Sandwich:
    """Each array has an entry for each quantity."""

    quantities: Quantities
    moves: Moves
    """Of the first way to divide the rows."""
    names: Array
    positions: Array
    """Among the fit's quantities."""
    mean: Array
    sd: Array
    variance: Variance
    """NaN where the sandwich does not hold."""
    notes: Array
    data_share: Array
    """The share of the posterior's precision that the data supply, and not the prior."""
    is_local: Array
    """Whether it depends on the effects of groups."""
    is_scale: Array
    """Whether it is a scale of a hierarchy, whose interval is never narrower than Bayes's."""
    is_long_run: Array

    def of(self, chosen: Array) -> "Sandwich":
        """For the quantities at these positions."""
        arrays: dict[str, Any] = {
            name: x[chosen] for name, x in vars(self).items() if isinstance(x, np.ndarray)
        }
        variance = Variance(*(x[chosen] for x in self.variance))
        return replace(self, moves=self.moves.of(chosen), variance=variance, **arrays)

    @property
    def robust_sd(self) -> Array:
        return np.sqrt(self.variance.estimate)

    def table(self, prob: float) -> pd.DataFrame:
        half_width = self.variance.half_width(probability(prob, "prob"))
        lower = self.mean - half_width
        upper = self.mean + half_width
        if self.is_scale.any():
            # A few groups say little of their own scatter, and a scale's error is relative.
            scales = self.is_scale
            bayes = self.quantities.summary(prob).iloc[self.positions[scales]]
            factor = np.exp(half_width[scales] / self.mean[scales])
            lower[scales] = np.fmin(self.mean[scales] / factor, bayes["lower"].to_numpy())
            upper[scales] = np.fmax(self.mean[scales] * factor, bayes["upper"].to_numpy())
        columns = {
            "mean": self.mean,
            "sd": self.sd,
            "robust_sd": self.robust_sd,
            "df": self.variance.df,
            "lower": lower,
            "upper": upper,
            "mcse": self.variance.error / (2 * self.robust_sd),
            "note": self.notes,
        }
        return pd.DataFrame(columns, self.names.tolist())


def sandwich_of(fit: Fit) -> Sandwich:
    ways = [*fit.clusters, fit.time]
    key = (Sandwich, *(x.numbers.tobytes() if isinstance(x, Clusters) else x for x in ways))
    if key not in fit.known:
        fit.known[key] = _sandwich(fit)
    return cast(Sandwich, fit.known[key])


def _sandwich(fit: Fit) -> Sandwich:
    ways = [moves_of(fit, units) for units in independent_units(fit)]
    variance, is_long_run = _variance(fit, ways)
    summary = fit.quantities.summary(0.95)
    names = np.array(summary.index, object)
    columns = fit.sample_columns

    groups = [x.units.groups for x in ways if x.units.groups]
    is_local = np.any([are_local(fit, x.units) for x in ways], axis=0)
    if fit.is_trace:
        is_local = apparent_effects(fit, names, ways[0])
    is_scale = np.zeros(len(names), bool)
    data_share = ways[0].units.counts @ ways[0].shares
    if groups and not isinstance(fit.log_prior, Missing):
        # The groups' corrections have an error in common, which a sum of their shares would keep.
        shared = fit.parameters(fit.sample, groups[0])
        squares = squared_normal_scores(columns, shared, fit.sample.weights)
        data_share = 1 + prior_covariance(fit.log_prior, fit.sample, squares)
        is_scale = np.isin([name.partition("[")[0] for name in names], list(fit.find_positive()))

    faults = notes.faults(fit, ways, variance, data_share, is_local)
    is_narrow = variance.estimate + 2 * variance.error < summary["sd"].to_numpy() ** 2 / 2
    faults[is_scale & is_narrow & (faults == notes.on_noise(fit))] = notes.AS_BAYES
    is_scale &= (faults == "") | (faults == notes.AS_BAYES)
    variance = Variance(*np.where(faults == "", variance, math.nan))
    remarks = [
        np.where(is_long_run & (fit.time is None), notes.IN_TIME, ""),
        notes.on_prior(_prior_shifts(fit, columns) / np.sqrt(variance.estimate)),
        [ways[0].units.remark] * len(names),
    ]
    joined = [" ".join(filter(None, texts)) for texts in zip(*remarks, strict=True)]
    return Sandwich(
        quantities=fit.quantities,
        moves=ways[0],
        names=names,
        positions=np.arange(len(names)),
        mean=summary["mean"].to_numpy(),
        sd=summary["sd"].to_numpy(),
        variance=variance,
        notes=np.where(faults == "", joined, faults),
        data_share=data_share,
        is_local=is_local,
        is_scale=is_scale,
        is_long_run=is_long_run & (faults == ""),
    )


def _variance(fit: Fit, ways: list[Moves]) -> tuple[Variance, Array]:
    """With whether it is the long-run one. A series is always the last of the ways."""
    last, is_long_run = series.allowing_for_time(fit, ways[-1], one_way(ways[-1]))
    if len(ways) == 1:
        return last, is_long_run
    both = moves_of(fit, cells(ways[0].units, ways[1].units, fit.rows))
    return two_way(one_way(ways[0]), last, one_way(both)), is_long_run


def _prior_shifts(fit: Fit, columns: Array) -> Array:
    """About how far each mean is from where a flat prior would leave it."""
    if isinstance(fit.log_prior, Missing) or fit.slopes is not None:
        return np.zeros(columns.shape[1])
    return prior_covariance(fit.log_prior, fit.sample, columns)
