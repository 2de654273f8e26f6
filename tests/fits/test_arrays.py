"""The sandwich and the checks on a `Fit` that is made of plain arrays, with no model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gposterior._core.rows import Rows
from gposterior._core.units import RowLosses
from gposterior._fits.clusters import read_clusters
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.sandwich import influence_table, sandwich_of
from gposterior._report.checks import CHECKS, drift, intervals
from gposterior._report.checks.verdict import Finding, Pass

ROWS, DRAWS = 200, 8000
RNG = np.random.default_rng(0)
X = np.c_[np.ones(ROWS), RNG.normal(size=ROWS)]
NOISE = RNG.normal(size=ROWS)


class Coefficients:
    def __init__(self, draws):
        self.draws = draws

    def usual(self):
        return ["a", "b"]

    def at(self, values, var_names):
        return {name: values[name] for name in var_names}

    def moments(self, var_names):
        columns = np.array([self.draws[name] for name in var_names])
        return columns.mean(axis=1), columns.std(axis=1)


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


def least_squares_moves(y):
    return np.linalg.pinv(X).T * (y - X @ np.linalg.pinv(X) @ y)[:, None]


def test_the_sandwich_of_a_regression_is_whites():
    y = NOISE * (0.5 + abs(X[:, 1]))
    fit, moves = regression(y), least_squares_moves(y)
    assert_allclose(influence_table(fit), moves, atol=0.06 * abs(moves).max())
    assert_allclose(sandwich_of(fit).robust_sd, np.linalg.norm(moves, axis=0), rtol=0.05)


def test_clusters_add_up_their_rows_moves():
    group = np.arange(ROWS) // 5
    y = NOISE + NOISE[group]
    fit = regression(y, clusters=read_clusters(group, Rows(pd.RangeIndex(ROWS))))
    moves = pd.DataFrame(least_squares_moves(y)).groupby(group).sum()
    assert_allclose(sandwich_of(fit).robust_sd, np.linalg.norm(moves, axis=0), rtol=0.05)


@pytest.mark.parametrize(
    ("check", "faulty"),
    [(intervals, 2 * NOISE), (drift, NOISE + (np.arange(ROWS) > ROWS / 2))],
)
def test_a_check_finds_its_fault_and_passes_a_right_model(check, faulty):
    assert isinstance(check(regression(faulty)), Finding)
    assert isinstance(check(regression(NOISE)), Pass)


def test_a_check_says_what_the_fit_lacks():
    verdicts = {check.__name__: check(regression(NOISE)) for check in CHECKS}
    lacking = [kind for kind, verdict in verdicts.items() if isinstance(verdict, Missing)]
    assert {"outliers", "prediction", "prior"} <= set(lacking)
    assert {"intervals", "drift"}.isdisjoint(lacking)
