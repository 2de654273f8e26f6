"""Probes past the end of the search, on tables that hold a class's evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gposterior as gpo


def evidences(lag, cost=1.5, gain=60.0):
    orders = np.arange(1, 201)
    return -cost * orders + gain * (orders >= lag)


def recorded(log_evidences, asked, last=200, past=None):
    def classes(m):
        asked.append(m)
        if m > last and past:
            raise past
        return [[-log_evidences[m - 1]]] if m <= last else None

    return classes


@pytest.mark.parametrize("lag", [8, 11, 12, 19, 24, 28])
def test_a_gain_after_a_long_series_of_poor_classes_is_found(lag):
    log_evidences = evidences(lag)
    found = gpo.select(recorded(log_evidences, [])).probabilities
    exact = special.softmax(log_evidences - 2 * np.log(np.arange(1, 201)))
    assert_allclose(found, exact[: len(found)], atol=1e-3)


@pytest.mark.parametrize("cost", [0.0, 0.3, 3.0])
def test_with_no_gain_ahead_only_probes_are_added(cost):
    asked = []
    visited = len(gpo.select(recorded(evidences(1, cost), asked)).probabilities)
    assert visited < 40
    assert 1 <= len(asked) - visited <= 3


@pytest.mark.parametrize("past", [None, IndexError("too long"), MemoryError()])
@pytest.mark.parametrize("last", [8, 9, 15, 40])
def test_a_function_that_cannot_go_so_far_is_followed_as_far_as_it_can(last, past):
    selection = gpo.select(recorded(evidences(12, cost=4), [], last, past))
    assert selection.probabilities.idxmax() == (12 if last >= 12 else 1)
    assert (f"further ahead. Class {last + 1}:" in repr(selection)) == bool(past)


def test_weight_in_the_last_class_that_can_be_built_is_warned_of():
    with pytest.warns(gpo.ReliabilityWarning, match="stopped at class 12"):
        gpo.select(recorded(evidences(12, cost=4), [], last=12, past=IndexError()))


def test_probes_keep_to_max_classes_and_to_sizes_that_fit_in_memory():
    asked = []
    gpo.select(recorded(evidences(1, 5.0), asked), max_classes=9)
    assert max(asked) == 9
    gpo.select(lambda m: asked.append(m) or np.full((1, 2**m), 5.0 * m))
    assert max(asked) <= 13


def test_a_seasonal_lag_is_found_though_the_data_have_too_few_columns_for_the_probes():
    y = np.random.default_rng(1).normal(size=200)
    for t in range(11, 200):
        y[t] += 0.8 * y[t - 11]
    rows = np.column_stack([y[50 - k : 200 - k] for k in range(13)])

    def loss(c, r):
        return (r[:, :1] - r[:, 1 : 1 + c.shape[1]] @ c.T) ** 2 / 2

    def classes(m):
        return gpo.Problem(stats.norm(np.zeros(m), 9), loss, rows)

    with pytest.warns(gpo.ReliabilityWarning, match="stopped at class 12"):
        selection = gpo.select(classes, nodes=500, random_seed=0)
    assert selection.probabilities.idxmax() == 11
