"""The gradients of blocks of points, against PyTensor's for one point."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from operators import OPERATORS, TENSOR_OPERATIONS

import gposterior as gpo
from gposterior._core.loss import Loss
from gposterior._models.problem import as_evaluator
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.by_row import ByRow
from gposterior._models.pymc.compiler.dependence import OfDataAlone
from gposterior._models.pymc.compiler.functions import PYTHON
from gposterior._models.pymc.compiler.gradient import Differentiated
from gposterior._models.pymc.symbolic import operation_name
from gposterior._nodes.targets import LossTargets, Prefix

NO_ROWS = ([np.zeros(0)], np.zeros(3))
SIZES = [1e-300, 1e-20, 1e-7, 0.3, 7.5, 30.5, 690.5, 1e6 + 0.5, 1e100]


def differentiated(function, size):
    """Of a weighted sum of the function's entries, as a prior. With PyTensor's own, by point."""
    x, value = pt.tensor(shape=(size,)), pt.tensor(shape=(size,))
    entries = function(x).astype("float64").ravel()
    total = (entries * (1 + pt.arange(entries.shape[0]) / 8)).sum()
    span = pt.lscalars(2)
    loss = ByRow({value: (size,)}, span, value[span[0] : span[1]])
    stable = pm.pytensorf.rewrite_pregrad(total.copy())  # As PyMC's samplers do
    slope = pt.grad(stable, x, disconnected_inputs="ignore")
    reference = pytensor.function([x], [stable, slope], mode=PYTHON, on_unused_input="ignore")

    @np.errstate(all="ignore")
    def at(points):
        return tuple(map(np.array, zip(*map(reference, points), strict=True)))

    return Differentiated(Batched({x: (size,)}, [], [total, x]), loss, None), at


def programmed(function, size):
    graph, reference = differentiated(function, size)
    weighted = graph.as_program([np.zeros(size)], [], size)
    assert weighted
    return weighted(*NO_ROWS), reference


def assert_an_invalid_point_spoils_no_other(gradient, points):
    heights, slopes = gradient(points)
    spoiled = points.copy()
    spoiled[1], spoiled[2], spoiled[3] = np.nan, np.inf, -1e308
    is_kept = ~np.isin(np.arange(len(points)), [1, 2, 3])
    for found, wanted in zip(gradient(spoiled), (heights, slopes), strict=True):
        assert_array_equal(found[is_kept], wanted[is_kept])


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_at_ordinary_and_extreme_points(name):
    gradient, reference = programmed(lambda x: OPERATORS[name](x[0], x[1]), 2)
    rng = np.random.default_rng(0)
    ordinary = np.c_[rng.normal(0, 3, 40), rng.gamma(2, size=40)]
    extreme = np.array([[sign * x, 1.1 * y] for sign in (1, -1) for x in SIZES for y in SIZES])
    for points in (ordinary, extreme):
        (heights, slopes), (want_heights, want_slopes) = gradient(points), reference(points)
        is_defined = np.isfinite(want_heights) & np.isfinite(want_slopes).all(axis=1)
        assert is_defined.mean() > 0.3
        assert_array_equal(heights[~np.isfinite(want_heights)], -np.inf)
        # Where a function is flat, PyTensor's slope is a difference that has lost its digits.
        assert_allclose(heights[is_defined], want_heights[is_defined], rtol=1e-11, atol=1e-14)
        assert_allclose(slopes[is_defined], want_slopes[is_defined], rtol=1e-9, atol=1e-14)
    assert_an_invalid_point_spoils_no_other(gradient, ordinary)


@pytest.mark.parametrize("name", TENSOR_OPERATIONS)
def test_an_operation_on_tensors(name):
    gradient, reference = programmed(TENSOR_OPERATIONS[name], 24)
    points = np.random.default_rng(0).normal(size=(19, 24))
    points[-2:] *= 30
    (heights, slopes), (want_heights, want_slopes) = gradient(points), reference(points)
    assert_allclose(heights, want_heights, rtol=1e-9)
    sizes = abs(want_slopes).max(axis=1, keepdims=True) + 1e-6
    assert_allclose(slopes / sizes, want_slopes / sizes, atol=1e-9)
    assert_an_invalid_point_spoils_no_other(gradient, points)


def root_or_line(x):
    return pt.switch(x > 0, pt.sqrt(x), 2 * x) + pt.switch(x < 5, 0, pt.log(x - 4) * x)


def test_a_branch_that_is_not_taken_adds_nothing_to_the_slope():
    gradient, _ = programmed(root_or_line, 1)
    heights, slopes = gradient(np.array([[-3.0], [0], [4]]))
    assert_array_equal(heights, [-6, 0, 2])
    assert_array_equal(slopes[:, 0], [2, 2, 0.25])


def test_a_slope_that_is_nan_does_not_cut_the_target_of_a_model_with_no_program():
    graph, reference = differentiated(lambda x: pt.arctan(x) + pt.sqrt(x * (x > 0)), 1)
    points = np.array([[-3.0], [2], [np.nan]])
    assert graph.as_program([np.zeros(1)], [], 1) is None
    heights, slopes = graph.point_by_point([])(*NO_ROWS)(points)
    want_heights, want_slopes = reference(points)
    assert_allclose(heights, [*want_heights[:2], -np.inf])
    assert_allclose(slopes[1], want_slopes[1])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: pt.as_tensor(np.arange(5.0))[np.arange(5) > x[0]].shape[0] * x[1],
        lambda x: abs(x[0] - x[1] * np.exp(-1j * np.arange(3))).astype("float64"),
        lambda x: pt.linalg.solve_triangular(np.array([[1.0, 0], [1, 0]]), x, lower=True),
    ],
    ids=["a shape that varies", "complex numbers", "a singular matrix"],
)
def test_what_a_program_would_get_wrong_is_left_to_pytensor(function):
    x, span = pt.tensor(shape=(2,)), pt.lscalars(2)
    loss = ByRow({x: (2,)}, span, x[span[0] : span[1]])
    graph = Differentiated(Batched({x: (2,)}, [], [function(x).sum(), x]), loss, None)
    assert graph.as_program([np.zeros(2)], [], 2) is None


def test_a_whole_power_is_exact():
    gradient, _ = programmed(lambda x: x[0] ** x[1], 2)
    points = np.array([[base, power] for base in (2.0, 3, 10) for power in range(12)])
    assert_array_equal(gradient(points)[0], points[:, 0] ** points[:, 1])


def varying_slopes():
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(40, 2)), rng.integers(5, size=40)
    with pm.Model() as model:
        factor, _, _ = pm.LKJCholeskyCov("c", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        effects = pm.MvNormal("effects", np.zeros(2), chol=factor, shape=(5, 2))
        walk = pm.GaussianRandomWalk("walk", init_dist=pm.Normal.dist(), shape=40)
        shares = pm.Dirichlet("shares", np.ones(5)) + pm.ZeroSumNormal("rest", shape=5)
        mean = (effects[group] * x).sum(axis=1) + walk + shares[group]
        noise = pm.TruncatedNormal("noise", 1, 1, lower=0.1, upper=4)
        pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mean, sigma=noise, observed=x[:, 0])
    return model


def test_a_whole_model_with_transforms_and_weights_on_its_rows():
    model = varying_slopes()
    source = as_evaluator(model).source
    assert source.on_data.program(source.graph.plain_gradient)
    rng = np.random.default_rng(1)
    weights = rng.integers(3, size=30) / 2
    total = model.logp(model.free_RVs) + weights @ model.logp(model["y"], sum=False)[0][:30]
    slope = pt.concatenate([x.ravel() for x in pt.grad(total, model.value_vars)])
    reference = model.compile_fn([total, slope], inputs=model.value_vars, mode="FAST_COMPILE")

    points = rng.normal(0, 0.7, (5, source.prior.dimensions))
    heights, slopes = source.gradient(weights, 0 * weights, None)(points)
    for point, height, found in zip(points, heights, slopes, strict=True):
        by_name = {
            model.rvs_to_values[model[name]].name: point[columns].reshape(source.prior.shapes[name])
            for name, columns in source.prior.columns.items()
        }
        want_height, want_slope = reference(by_name)
        assert height == pytest.approx(want_height, rel=1e-7)
        assert_allclose(found, want_slope, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("link", [pt.tanh, pt.arctan])
def test_a_clipped_loss_beside_the_raw_one_by_either_route(link):
    rng = np.random.default_rng(2)
    x = rng.normal(size=50)
    with pm.Model() as model:
        mean = link(pm.Normal("a")) * pt.sin(pm.Data("x", x))
        pm.Normal("y", mean, pm.HalfNormal("s"), observed=rng.normal(size=50))
    targets = LossTargets(as_evaluator(model), has_gradients=True)
    energy = {Prefix(20): 0.3, Prefix(45, Loss(loss_range=(1.0, 2.0))): 2.0}

    def log_density(points):
        log_prior, terms = targets.evaluate(points, energy)
        return log_prior - sum(weight * terms[term] for term, weight in energy.items())

    points = rng.normal(size=(20, 2))
    heights, slopes = targets.gradient(energy)(points)
    assert_allclose(heights, log_density(points), rtol=1e-10)
    differences = [log_density(points + h) - log_density(points - h) for h in 1e-7 * np.eye(2)]
    assert_allclose(slopes.T, np.array(differences) / 2e-7, rtol=1e-4, atol=1e-5)


def test_a_value_that_overflows_has_no_density_though_its_log_is_finite():
    with pm.Model() as model:
        pm.Normal("y", 0, pm.HalfFlat("scale"), observed=[1.0, 2.0])
    gradient = LossTargets(as_evaluator(model), has_gradients=True).gradient({Prefix(2): 1.0})
    heights, _ = gradient(np.array([[100.0], [1000.0]]))
    assert_allclose(heights, [-100 - np.log(2 * np.pi), -np.inf])


def test_features_are_taken_out_of_a_graph_that_runs_point_by_point():
    theta, data = pt.dscalar(), pt.dvector()
    output = pt.arctan(theta * pt.sin(3 * data)) + data
    of_data = OfDataAlone([output], [data])
    names = {operation_name(x, inner=True) for x in pytensor.graph.ancestors(of_data.outputs)}
    assert "Sin" not in names
    x = np.linspace(0, 1, 5)
    rest = pytensor.function([theta, *of_data.inputs], of_data.outputs[0], mode=PYTHON)
    assert_allclose(rest(2.0, *of_data([x])), np.arctan(2 * np.sin(3 * x)) + x)


def test_an_index_past_the_end_of_an_effect_is_refused():
    with pm.Model() as model:
        effects = pm.Normal("effects", shape=3)[pm.Data("group", np.arange(3))]
        pm.Normal("y", effects, observed=pm.Data("outcome", np.zeros(3)))
    post = gpo.posterior(model, nodes=100, random_seed=0)
    with pytest.raises(ValueError, match=r"group|index"):
        post.log_predictive({"group": np.array([0, 3]), "outcome": np.zeros(2)})
