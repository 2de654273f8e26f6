"""Dependence in time: when it is found, and the variance that allows for it."""

import jackknife
import numpy as np
import pandas as pd
import pytest

import gposterior as gpo


def posterior(x, y, rng, **groups):
    draws = jackknife.exact_groups(x, y, rng, 1000)
    return gpo.posterior(jackknife.container(**draws, **groups))


def series(seed, correlation=0.7):
    rng = np.random.default_rng(seed)
    x, y = (jackknife.autoregression(rng, 200, correlation) for _ in range(2))
    return np.c_[np.ones(200), x], y, rng


def fires(post):
    return post.sandwich()["note"].str.contains("time=False").any()


def test_the_variance_is_near_that_of_an_autoregression():
    tables = pd.concat(posterior(*series(seed)).sandwich("beta[1]") for seed in range(30))
    # The slope's moves have the correlation ρ², and each estimate has about 8 degrees of freedom.
    assert np.mean(tables["robust_sd"] ** 2) == pytest.approx(1.49 / 0.51 / 200, rel=0.3)
    assert tables["note"].str.contains("time=False").mean() > 0.8


def test_time_can_be_ruled_out_or_taken_as_given():
    x, y, rng = series(0)
    post = posterior(x, y, rng)
    plain, usual, given = (post.sandwich("beta[0]", time=t).iloc[0] for t in (False, None, True))
    assert plain["robust_sd"] == pytest.approx(jackknife.sandwich(x, y)[0][0], rel=0.1)
    assert given["robust_sd"] == usual["robust_sd"] > 1.5 * plain["robust_sd"]
    assert plain["note"] == given["note"] == ""


def test_labels_put_shuffled_rows_in_order():
    x, y, rng = series(0)
    want = posterior(x, y, np.random.default_rng(1)).sandwich(time=True)["robust_sd"]
    order = rng.permutation(200)
    post = posterior(x[order], y[order], np.random.default_rng(1))
    days = pd.date_range("2020", periods=200)[order]
    for time in (order, days, days.strftime("%Y-%m-%d")):
        np.testing.assert_allclose(post.sandwich(time=time)["robust_sd"], want, rtol=1e-6)
    with pytest.raises(ValueError, match="order is unknown"):
        post.sandwich(time=days.strftime("%d %b"))
    with pytest.raises(ValueError, match="time='year'"):
        post.sandwich(cluster=order % 20, time=True)


@pytest.mark.parametrize("kind", ["independent", "pairs", "sorted by an uneven predictor"])
def test_independent_rows_are_seldom_taken_for_a_series(kind):
    def data(seed):
        x, y, rng = series(seed, 0)
        if kind == "pairs":
            return *jackknife.design("20 pairs", rng)[:2], rng
        if kind.startswith("sorted"):
            x = np.sort(x, axis=0)
            y *= 0.3 + abs(x[:, 1])
        return x, y, rng

    assert sum(fires(posterior(*data(seed))) for seed in range(25)) <= 2


def test_rows_that_are_sorted_by_the_outcome_are_no_series():
    x, y, rng = series(0, 0)
    assert not fires(posterior(x, np.sort(y), rng, observed_data={"y": np.sort(y)}))
    arm = np.arange(200) // 10 % 2
    y = np.sort(y.reshape(20, 10)).ravel()
    data = {"observed_data": {"y": y}, "constant_data": {"arm": arm}}
    assert not fires(posterior(np.c_[np.ones(200), arm], y, rng, **data))

    year = np.arange(200) // 4 / 50
    y = np.cumsum(rng.exponential(size=200))
    data = {"observed_data": {"y": y}, "constant_data": {"year": year}}
    assert fires(posterior(np.c_[np.ones(200), year], y, rng, **data))
