"""The sandwich and the checks on a `Fit` that is made of plain arrays, with no model."""

from dataclasses import replace

import jackknife
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gposterior._core.rows import Rows
from gposterior._core.tails import Tails
from gposterior._core.units import RowLosses
from gposterior._fits.clusters import Clusters
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.influence import influence_table
from gposterior._fits.losses import losses_by_unit, total_loss
from gposterior._fits.sandwich.table import sandwich_of
from gposterior._report.checks import CHECKS, autocorrelation, drift, intervals
from gposterior._report.checks.verdict import Finding, Pass

ROWS, DRAWS = 200, 8000
RNG = np.random.default_rng(0)
X = np.c_[np.ones(ROWS), RNG.normal(size=ROWS)]
NOISE = RNG.normal(size=ROWS)


class Coefficients:
    are_chosen = False

    def __init__(self, draws):
        self.draws = pd.DataFrame(draws)

    def at(self, values):
        return values

    def summary(self, prob):
        return pd.DataFrame({"mean": self.draws.mean(), "sd": self.draws.std()})


def regression(y, **options):
    """Exact draws of a regression with unit noise and a flat prior."""
    rng = np.random.default_rng(1)
    coefficients = rng.multivariate_normal(np.linalg.pinv(X) @ y, np.linalg.inv(X.T @ X), DRAWS)
    losses = (y[:, None] - X @ coefficients.T) ** 2 / 2
    values = dict(zip("ab", coefficients.T, strict=True))
    return Fit(
        values=values,
        log_weights=np.full(DRAWS, -np.log(DRAWS)),
        quantities=Coefficients(values),
        rows=Rows(pd.RangeIndex(ROWS)),
        losses=RowLosses(
            rows=ROWS,
            at=lambda draws: losses[:, draws],
            by_span=lambda draws: lambda start, stop: losses[start:stop, draws],
        ),
        **options,
    )


def test_the_sandwich_of_a_regression_is_hc2():
    y = NOISE * (0.5 + abs(X[:, 1]))
    fit, left_out = regression(y), jackknife.moves(X, y)[1]
    assert_allclose(influence_table(fit), left_out, atol=0.06 * abs(left_out).max())
    sd, df, _ = jackknife.sandwich(X, y)
    assert_allclose(sandwich_of(fit).robust_sd, sd, rtol=0.05)
    assert_allclose(sandwich_of(fit).variance.df, df, rtol=0.1)


def test_clusters_are_left_out_whole():
    group = np.arange(ROWS) % 40
    y = NOISE + NOISE[group]
    fit = regression(y, clusters=[Clusters(group, pd.RangeIndex(40))])
    assert_allclose(sandwich_of(fit).robust_sd, jackknife.sandwich(X, y, group)[0], rtol=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_losses_add_up_whatever_the_units_and_factors(seed):
    rng = np.random.default_rng(seed)
    units = pd.factorize(rng.integers(rng.integers(1, 300), size=ROWS))[0]
    factors = rng.choice([0, 0.5, 1], ROWS, p=rng.dirichlet([1, 1, 1]))
    sample = replace(regression(NOISE).sample, factors=factors)
    table = factors[:, None] * sample.losses(0, ROWS)
    by_unit = np.concatenate([x for _, x in losses_by_unit(sample, units)])
    assert_allclose(by_unit, pd.DataFrame(table).groupby(units).sum())
    assert_allclose(total_loss(sample.losses, factors, DRAWS), table.sum(axis=0))


def test_quantile_residuals_of_counts_are_standard_normal():
    rng, counts = np.random.default_rng(0), stats.poisson(0.7)
    y = counts.rvs(4000, random_state=rng)
    tails = Tails(below=counts.cdf(y - 1), at=counts.pmf(y), above=counts.sf(y))
    assert stats.kstest(tails.scores(rng.random(4000)), "norm").pvalue > 0.01
    shares = (np.arange(500)[:, None] + 0.5) / 500
    assert_allclose(tails.mean_scores(), tails.scores(shares).mean(axis=0), atol=2e-3)


@pytest.mark.parametrize(
    ("check", "faulty"),
    [
        (intervals, 2 * NOISE),
        (drift, NOISE + (np.arange(ROWS) > ROWS / 2)),
        (autocorrelation, jackknife.autoregression(np.random.default_rng(0), ROWS, 0.6)),
    ],
)
def test_a_check_finds_its_fault_and_passes_a_right_model(check, faulty):
    assert isinstance(check(regression(faulty)), Finding)
    assert isinstance(check(regression(NOISE)), Pass)


def test_a_check_says_what_the_fit_lacks():
    verdicts = {check.__name__: check(regression(NOISE)) for check in CHECKS}
    lacking = [kind for kind, verdict in verdicts.items() if isinstance(verdict, Missing)]
    assert {"curvature", "spread", "prior"} <= set(lacking)
    assert {"intervals", "drift", "outliers", "autocorrelation"}.isdisjoint(lacking)
