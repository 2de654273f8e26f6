"""The vector programs that compute a model's losses, against PyMC's own log densities."""

import itertools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from operators import ONLY_IN_PYTENSOR_3, OPERATORS
from pytensor.graph.traversal import ancestors
from scipy import stats

import gposterior as gpo
from gposterior._core.vectors.totals import Clip, Totals
from gposterior._models.problem import as_evaluator
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.by_row import ByRow, OnRows
from gposterior._models.pymc.compiler.functions import PYTHON
from gposterior._models.pymc.compiler.program import elementwise
from gposterior._models.pymc.robust.power import FAMILIES
from gposterior._models.pymc.symbolic import operation_name

RNG = np.random.default_rng(0)
X, GROUP = RNG.normal(size=(9, 2)), np.arange(9) % 3
REAL, COUNT = RNG.normal(size=9), RNG.integers(0, 7, 9)
exp, sigmoid = pm.math.exp, pm.math.sigmoid
OUTCOMES = {
    "Normal": lambda m, s: {"mu": m, "sigma": s, "observed": REAL},
    "StudentT": lambda m, s: {"nu": 1 + s, "mu": m, "sigma": exp(m), "observed": REAL},
    "Laplace": lambda m, s: {"mu": pm.math.tanh(m), "b": s, "observed": REAL},
    "Cauchy": lambda m, s: {"alpha": pm.math.sin(m), "beta": s, "observed": REAL},
    "Gamma": lambda m, s: {"alpha": s, "beta": s / exp(m), "observed": abs(REAL)},
    "Exponential": lambda m, s: {"lam": s * exp(m), "observed": abs(REAL)},
    "Weibull": lambda m, s: {"alpha": s, "beta": exp(m), "observed": abs(REAL)},
    "LogNormal": lambda m, s: {"mu": m, "sigma": s, "observed": abs(REAL)},
    "Beta": lambda m, s: {"mu": sigmoid(m), "nu": s, "observed": (COUNT + 1) / 9},
    "Uniform": lambda m, s: {"lower": m - 2, "upper": m + s, "observed": REAL},
    "Bernoulli": lambda m, s: {"p": pm.math.invprobit(m * s / 4), "observed": COUNT % 2},
    "Binomial": lambda m, s: {"n": 6, "logit_p": m * s, "observed": COUNT},
    "Poisson": lambda m, s: {"mu": s * exp(m), "observed": COUNT},
    "NegativeBinomial": lambda m, s: {"mu": exp(m), "alpha": s, "observed": COUNT},
}


def has_program(source):
    return source._on_rows.program is not None


@pytest.mark.parametrize("family", OUTCOMES)
def test_a_family_with_a_linear_predictor_and_effects(family):
    with pm.Model() as model:
        mean = pm.Data("x", X) @ pm.Normal("beta", shape=2) + pm.Normal("effect", shape=3)[GROUP]
        y = getattr(pm, family)(
            "y", **OUTCOMES[family](mean, pm.Gamma("s", 3, 2, default_transform=None))
        )
    ours, rng = as_evaluator(model), np.random.default_rng(1)
    values = {
        "beta": rng.normal(size=(37, 2)),
        "effect": rng.normal(size=(37, 3)),
        "s": rng.gamma(3, 0.5, 37),
    }
    logp = model.compile_fn(model.logp([y], sum=False)[0], mode="FAST_COMPILE")
    want = np.array([logp({k: np.array(x[i]) for k, x in values.items()}) for i in range(37)]).T
    assert has_program(ours.source)
    assert_allclose(ours.source.losses(values, 2, 9), -want[2:], 1e-6, 1e-6)


@pytest.mark.parametrize("family", [x for x in FAMILIES if x != "Categorical"])
def test_a_density_power_loss_has_a_program(family):
    with pm.Model() as model:
        mean = pm.Data("x", X) @ pm.Normal("beta", shape=2)
        getattr(pm, family)("y", **OUTCOMES[family](mean, pm.HalfNormal("s")))
    assert has_program(as_evaluator(model).source.power_loss(0.5))


def test_every_operator_of_the_compiler_has_a_case():
    assert set(OPERATORS) == {*elementwise.DIRECT, *elementwise.COMPOSED, *elementwise.COPYING}


def assert_has_a_program_with_pytensors_values(function):
    """Returns the graph of `function`."""
    theta, data, (start, stop) = pt.dscalar(), pt.dvector(), pt.lscalars(2)
    output = function(theta + data[start:stop], abs(theta - data[start:stop]))
    by_row = ByRow({theta: ()}, [data, start, stop], output)
    nodes = np.linspace(-2, 2, 7)
    on_rows = OnRows(by_row, [nodes[0]], [REAL], len(REAL))
    assert on_rows.program
    losses = on_rows.at([nodes], fast=False)(2, 9)
    reference = pytensor.function([theta, data, start, stop], output, mode=PYTHON)
    with np.errstate(all="ignore"):
        expected = np.array([reference(x, REAL, 2, 9) for x in nodes], float).T
    assert_allclose(losses, expected, rtol=1e-11, atol=1e-13)
    return output


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_has_a_program_under_its_name(name):
    output = assert_has_a_program_with_pytensors_values(OPERATORS[name])
    if name not in ONLY_IN_PYTENSOR_3 or pytensor.__version__ >= "3":
        assert name in {operation_name(x, inner=True) for x in ancestors([output])}


@pytest.mark.parametrize("kind", ["mixture", "categorical", "ordinal", "censored"])
def test_rows_with_several_entries_have_a_program(kind):
    with pm.Model() as model:
        linear = X @ pm.Normal("b", shape=(2, 3))
        if kind == "mixture":
            pm.NormalMixture("y", [0.2, 0.3, 0.5], linear, sigma=[1, 2, 3], observed=REAL)
        elif kind == "categorical":
            pm.Categorical("y", logit_p=linear, observed=GROUP)
        elif kind == "ordinal":
            pm.OrderedLogistic("y", linear[:, 0], np.array([-1.0, 1]), observed=GROUP)
        else:
            pm.Censored("y", pm.Normal.dist(linear[:, 1]), 0, None, observed=REAL.clip(0))
    ours, b = as_evaluator(model), np.random.default_rng(1).normal(size=(20, 2, 3))
    logp = model.compile_fn(model.logp([model["y"]], sum=False)[0], mode="FAST_COMPILE")
    assert has_program(ours.source)
    want = np.array([logp({"b": x}) for x in b]).T
    assert_allclose(ours.source.losses({"b": b}, 3, 8), -want[3:8], 1e-9)


@pytest.mark.parametrize("order", [(False, True), (True, False)])
def test_a_graph_that_runs_badly_in_numpy_is_compiled_once(order, monkeypatch):
    compiled = []

    def compiled_route(self):
        compiled.append(self)
        return lambda arrays, others, width: np.ones((len(arrays[0]), width))

    monkeypatch.setattr(Batched, "_compiled_route", compiled_route)
    theta = pt.dvector()
    batched = Batched({theta: (3,)}, [], [pt.linalg.expm(pt.diag(theta)).sum()])
    for fast in order:
        assert_array_equal(batched([np.zeros((2, 3))], [], 1, fast=fast), 1)
    assert compiled == [batched]


@pytest.mark.parametrize("nodes", [3, 1100])
def test_totals_are_the_sums_of_clipped_rows(nodes):
    y = np.random.default_rng(2).normal(size=150)
    with pm.Model() as model:
        pm.Normal("y", pm.math.sqrt(pm.Normal("m")), observed=y)
    ours, m = as_evaluator(model), np.linspace(-1, 9, nodes)
    with np.errstate(invalid="ignore"):
        losses = np.nan_to_num(-stats.norm.logpdf(y[:, None], np.sqrt(m)), nan=np.inf)
    clips = {
        Clip(): losses,
        Clip(1, 4): losses.clip(1, 4),
        Clip.onto_unit((1, 4)): (losses.clip(1, 4) - 1) / 3,
    }
    fused, by_blocks = (Totals([140, 1, 7], clips, nodes) for _ in range(2))
    ours.add_up({"m": m}, fused)
    by_blocks.add(0, ours.source.losses({"m": m}, 0, 140))
    for end, clip in itertools.product([0, 1, 7, 140], clips):
        assert_allclose(fused.at(end, clip), clips[clip][:end].sum(axis=0), 1e-7)
        assert_array_equal(fused.at(end, clip), by_blocks.at(end, clip))


def test_totals_name_a_row_that_is_nan_at_every_node():
    with pm.Model() as model:
        mean = pm.math.sqrt(np.array([1.0, -1, 1]) * pm.HalfNormal("m"))
        pm.Normal("y", mean, observed=np.zeros(3))
    with pytest.raises(ValueError, match=r"NaN in round 2 \(row 1\)"):
        as_evaluator(model).add_up({"m": np.linspace(1, 2, 300)}, Totals([3], [Clip(0, 1)], 300))


def test_a_wide_predictor_skips_the_coefficients_that_a_row_lacks():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(30, 21)) * (rng.random((30, 21)) < 0.8)
    y, beta = rng.normal(size=30), rng.normal(size=(300, 21))
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", shape=21), observed=y)
    found = as_evaluator(model).source.losses({"beta": beta}, 0, 30)
    assert_allclose(found, -stats.norm.logpdf(y[:, None], x @ beta.T), 1e-7)


@pytest.mark.parametrize(
    ("mean", "value"),
    [
        (lambda a: pt.clip(X[:, 0], a, 0.5), 3.0),
        (lambda a: pt.as_tensor([1.0, 2, 3])[(a * abs(X[:, 0]).clip(0, 1)).astype("int64")], -2.9),
    ],
)
def test_crossed_ends_and_negative_indices_are_as_in_pytensor(mean, value):
    with pm.Model() as model:
        pm.Normal("y", mean(pm.Normal("a")), observed=np.zeros(len(X)))
    want = model.compile_logp([model["y"]], mode="FAST_COMPILE")({"a": value})
    post = gpo.posterior(model, nodes=gpo.Nodes({"a": np.array([value])}))
    assert post.log_evidence == pytest.approx(want)
