import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from problems import (
    ANY_PRIOR,
    location,
    location_loss,
    regression_evidence,
    sunspot_class,
    sunspot_lags,
)
from scipy import special, stats

import gposterior as gpo

SIZES = [1, 3, 8]


def tables():
    rng = np.random.default_rng(0)
    return [rng.random((80, size)) * 0.95**m for m, size in enumerate(SIZES)]


def normal_model(y, free=True):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x") if free else 0, 1, observed=y)
    return model


@pytest.mark.parametrize("method", ANY_PRIOR)
def test_finite_classes_are_one_table_under_the_papers_prior(method):
    mass = np.concatenate([np.full(size, 1 / (m * m * size)) for m, size in enumerate(SIZES, 1)])
    nodes = gpo.Nodes(np.arange(12), np.log(mass))
    assert_allclose(gpo.Nodes.union(SIZES).log_mass, nodes.log_mass)
    whole, selection = (
        gpo.run(np.hstack(tables()), method, nodes=nodes),
        gpo.select(tables(), method),
    )
    shares = np.add.reduceat(whole.posterior.weights, [0, 1, 4])
    assert_allclose(selection.probabilities, shares, atol=1e-10)
    assert_allclose(
        selection.posterior(3).weights, whole.posterior.weights[4:] / shares[2], atol=1e-10
    )
    assert_allclose(selection.run.losses, whole.losses, atol=1e-10)
    table = selection.table
    assert_allclose(table["regret"], [whole.losses.sum() - x.sum(0).min() for x in tables()])
    assert not (table["regret"] > table["bound"]).any()
    assert table["bound"].notna().all() == (method not in ("normalhedge", "squint"))


@pytest.mark.parametrize("kind", ["functions", "models"])
def test_a_class_with_no_free_parameter(kind):
    null = gpo.Problem({}, lambda _, y: location_loss(0.0, y), [1.0])
    pair = (
        (null, location([1.0]))
        if kind == "functions"
        else (normal_model([1.0], False), normal_model([1.0]))
    )
    selection = gpo.select(
        dict(zip(["null", "free"], pair, strict=True)), class_prior=[1, 1], random_seed=0
    )
    table = selection.table
    assert table.loc["null", "probability"] == pytest.approx(0.5241, abs=4 * table["mcse"].max())
    assert table["mcse"].max() < 0.01
    mean = selection.expect(lambda _, x: x.get("x", np.zeros(1)) if isinstance(x, dict) else x)
    assert mean == pytest.approx(0.476 * 0.5, abs=0.02)
    assert selection.posterior("free").to_arviz().posterior.sizes["draw"] > 1000
    assert selection.posterior("null").summary().empty


@pytest.mark.parametrize(
    ("method", "options"), [("abnormal", {"loss_range": (0.9, 6)}), ("chi2", {"eta": 1})]
)
def test_one_level_serves_the_whole_union(method, options):
    y = np.random.default_rng(0).normal(1.5, 1, 40)
    priors = [stats.norm(0, 0.5), stats.norm(3, 1), stats.norm(-9, 0.1)]
    grids = gpo.Nodes.union([gpo.Nodes.grid(x, 4000, rule="quantile") for x in priors])
    exact = gpo.run(location(y), method, nodes=grids, **options)
    selection = gpo.select(
        [gpo.Problem(x, location_loss, y) for x in priors], method, random_seed=0, **options
    )
    assert_allclose(
        selection.probabilities, exact.posterior.weights.reshape(3, -1).sum(1), atol=0.02
    )
    assert selection.run.losses.sum() == pytest.approx(exact.losses.sum(), rel=0.01)


def test_the_sunspots_order_is_found_past_the_dip():
    asked = []
    selection = gpo.select(lambda m: asked.append(m) or sunspot_class(m), random_seed=0)
    assert_allclose(selection.probabilities[[9, 10, 11]], [0.903, 0.087, 0.009], atol=0.03)
    for m in (1, 2, 3, 8, 9, 10):
        exact = regression_evidence(*sunspot_lags(m))
        assert selection.posterior(m).log_evidence == pytest.approx(exact, abs=0.2)
    visited = selection.probabilities.index.tolist()
    assert asked[: len(visited)] == visited == list(range(1, len(visited) + 1))
    assert len(visited) < 20
    assert len(asked) == len(set(asked))
    assert selection.unvisited == pytest.approx(1 - sum(1 / np.square(visited)) / special.zeta(2))


def test_a_cap_that_cuts_off_weight_warns_and_an_ending_family_does_not():
    with pytest.warns(gpo.ReliabilityWarning, match="max_classes"):
        assert len(gpo.select(lambda m: [[-float(m)]], max_classes=4).probabilities) == 4
    assert gpo.select(lambda m: [[-float(m)]] if m < 5 else None).unvisited == 0


def test_own_class_weights():
    for weights in ([1, 3], {"b": 3, "a": 1}, lambda m: 2 * m - 1):
        selection = gpo.select({"a": [[0.0]], "b": [[0.0]]}, class_prior=weights)
        assert_allclose(selection.probabilities, [0.25, 0.75])


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (lambda: {"a": [[0.0]], "b": [[0.0], [1.0]]}, "Class 'b'.*2 rounds"),
        (lambda: [normal_model([1.0]), normal_model([2.0])], "Class 2.*observations differ"),
        (list, "empty"),
        (lambda: lambda m: None, "empty"),
        (lambda: lambda m: [[1 / (m - 3)]], "Class 3: ZeroDivisionError"),
        (lambda: [[[0.0]], [[np.nan]]], "Class 2.*NaN"),
        (
            lambda: [location([1.0]), gpo.Problem(stats.norm(), lambda x, y: x.oops, [1.0])],
            "Class 2.*oops",
        ),
    ],
)
def test_a_faulty_class_is_named(classes, message):
    with pytest.raises(ValueError, match=message):
        gpo.select(classes())
