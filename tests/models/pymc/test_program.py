"""The vector programs that compute a model's losses, against PyMC's own log densities."""

import itertools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytensor.graph.traversal import ancestors
from scipy import stats

import gposterior as gpo
from gposterior._core.vectors.totals import Clip, Totals
from gposterior._models.problem import as_evaluator
from gposterior._models.pymc.compiler import formula, program, translation
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.by_row import ByRow, OnRows
from gposterior._models.pymc.compiler.functions import PYTHON
from gposterior._models.pymc.compiler.ufuncs import as_numpy_calls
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
    assert ours.source.graph.by_round.log_loss.fused
    assert_allclose(ours.source.losses(values, 2, 9), -want[2:], 1e-6, 1e-6)


@pytest.mark.parametrize("family", [x for x in FAMILIES if x != "Categorical"])
def test_a_density_power_loss_has_a_program(family):
    with pm.Model() as model:
        mean = pm.Data("x", X) @ pm.Normal("beta", shape=2)
        getattr(pm, family)("y", **OUTCOMES[family](mean, pm.HalfNormal("s")))
    assert as_evaluator(model).source.graph.loss(0.5).by_row.fused


OPERATORS = {
    "Add": lambda x, y: x + y,
    "Sub": lambda x, y: x - y,
    "Mul": lambda x, y: x * y,
    "TrueDiv": lambda x, y: x / y,
    "Neg": lambda x, y: -x,
    "Minimum": pt.minimum,
    "Maximum": pt.maximum,
    "AND": lambda x, y: (x > 0) & (y > 1),
    "OR": lambda x, y: (x > 0) | (y > 1),
    "Invert": lambda x, y: ~pt.isnan(pt.sqrt(x)),
    "LT": pt.lt,
    "LE": pt.le,
    "GT": pt.gt,
    "GE": pt.ge,
    "EQ": lambda x, y: pt.eq(pt.floor(x), pt.floor(y)),
    "NEQ": lambda x, y: pt.neq(pt.floor(x), pt.floor(y)),
    "Switch": lambda x, y: pt.switch(x > 0, x, y),
    "Clip": lambda x, y: pt.clip(x, -0.5, y),
    "Abs": lambda x, y: abs(x),
    "Sign": lambda x, y: pt.sign(x),
    "Floor": lambda x, y: pt.floor(x),
    "Sqr": lambda x, y: pt.sqr(x),
    "Sqrt": lambda x, y: pt.sqrt(y),
    "Reciprocal": lambda x, y: pt.reciprocal(x),
    "Pow": lambda x, y: y**x,
    "Exp": lambda x, y: pt.exp(x),
    "Expm1": lambda x, y: pt.expm1(x),
    "Log": lambda x, y: pt.log(y),
    "Log1p": lambda x, y: pt.log1p(y),
    "Softplus": lambda x, y: pt.softplus(x),
    "Sigmoid": lambda x, y: pt.sigmoid(x),
    "GammaLn": lambda x, y: pt.gammaln(x),
    "Tanh": lambda x, y: pt.tanh(x),
    "Sin": lambda x, y: pt.sin(x),
    "Cos": lambda x, y: pt.cos(x),
    "Erf": lambda x, y: pt.erf(x),
    "Erfc": lambda x, y: pt.erfc(x),
    "IsNan": lambda x, y: pt.isnan(pt.sqrt(x)),
    "IsInf": lambda x, y: pt.isinf(1 / pt.floor(x)),
    "Identity": lambda x, y: pt.identity(x),
    "Second": pt.second,
    "Cast": lambda x, y: (x > 0).astype("int64"),
}
"""A use of each scalar operator through PyTensor's public functions, on any x and a positive y."""


def test_every_operator_of_the_compiler_has_a_case():
    assert set(OPERATORS) == {*translation.DIRECT, *translation.COMPOSED, *translation.COPYING}


def assert_has_a_program_with_pytensors_values(function):
    """Returns the graph of `function`."""
    theta, data, (start, stop) = pt.dscalar(), pt.dvector(), pt.lscalars(2)
    output = function(theta + data[start:stop], abs(theta - data[start:stop]))
    by_row = ByRow({theta: ()}, [data, start, stop], output)
    assert by_row.fused
    nodes = np.linspace(-2, 2, 7)
    losses = OnRows(by_row, [nodes[0]], [REAL], len(REAL)).at([nodes], fast=False)(2, 9)
    reference = pytensor.function([theta, data, start, stop], output, mode=PYTHON)
    with np.errstate(all="ignore"):
        expected = np.array([reference(x, REAL, 2, 9) for x in nodes], float).T
    assert_allclose(losses, expected, rtol=1e-11, atol=1e-13)
    return output


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operator_has_a_program_under_its_name(name):
    output = assert_has_a_program_with_pytensors_values(OPERATORS[name])
    assert name in {operation_name(x, inner=True) for x in ancestors([output])}


def test_logaddexp_has_a_program():
    """It is an operation of its own in PyTensor 3, and is written in terms of others before."""
    assert_has_a_program_with_pytensors_values(pt.logaddexp)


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


IN_NUMPY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "neq": np.not_equal,
    "switch": np.where,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
}


@pytest.mark.parametrize("op", formula.ARITHMETIC)
def test_a_formula_gives_numpys_bits_at_the_edges_of_floats(op):
    edges = [-np.inf, -2.5, -1e-310, 0, 0.1, 1, 1e308, np.inf, np.nan]
    operands = np.array(list(itertools.product(edges, repeat=getattr(IN_NUMPY[op], "nin", 3)))).T
    to = len(operands)
    terms = (*(("register", (k,)) for k in range(to)), (op, tuple(range(to))))
    instructions = np.array([[program.FORMULA, to, formula.compiled(terms, to).address, 0, 0]])
    rows = program.RowData(np.zeros((1, 0)), np.zeros((1, 0)), np.zeros((1, 0), int), np.zeros(0))
    found = program.run(program.Program(instructions, to, to + 1), operands.copy(), rows, 0, 1)
    with np.errstate(all="ignore"):
        assert_array_equal(found[0], IN_NUMPY[op](*operands))


def test_a_wide_predictor_skips_the_coefficients_that_a_row_lacks():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(30, 11)) * (rng.random((30, 11)) < 0.8)
    y, beta = rng.normal(size=30), rng.normal(size=(300, 11))
    with pm.Model() as model:
        pm.Normal("y", x @ pm.Normal("beta", shape=11), observed=y)
    found = as_evaluator(model).source.losses({"beta": beta}, 0, 30)
    assert_allclose(found, -stats.norm.logpdf(y[:, None], x @ beta.T), 1e-7)


def test_a_graph_run_as_numpy_calls():
    x, counts = pt.matrix(), pt.lvector()
    outputs = [pt.add(x[:, 0], pt.exp(x).sum(axis=1), pt.log(counts)), x.T > 0, x]
    run = as_numpy_calls(pytensor.function([x, counts], outputs, mode=PYTHON))
    total, signs, same = run(X, COUNT + 1)
    assert_allclose(total, X[:, 0] + np.exp(X).sum(axis=1) + np.log(COUNT + 1))
    assert_array_equal(signs, X.T > 0)
    assert_array_equal(same, X)
    assert not np.shares_memory(same, X)
    assert not as_numpy_calls(pytensor.function([x], [x + pytensor.shared(1.0)], mode=PYTHON))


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
