"""The functions on lanes, against NumPy's and SciPy's."""

import numba
import numpy as np
import pytest
from numba import types
from numba.extending import intrinsic
from numpy.testing import assert_allclose
from scipy import special

from gposterior._core.lanes import functions
from gposterior._core.lanes.vector import INTEGER, LANES, Vector

EDGES = [-np.inf, -1e300, -800, -2, -1, -1e-310, 0, 1e-310, 1, 2, 800, 1e300, np.inf, np.nan]
REFERENCES = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "softplus": lambda x: np.logaddexp(0, x),
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "gammaln": lambda x: special.gammaln(np.where(x == -np.inf, np.inf, x)),
    "erfcx": special.erfcx,
}


def applied(function, x):
    @intrinsic
    def in_place(_context, row):
        def generate(context, builder, _signature, arguments):
            floats = context.make_array(row)(context, builder, arguments[0]).data
            function(Vector.load(builder, floats, INTEGER(0))).store(floats, INTEGER(0))

        return types.none(row), generate

    compiled = numba.njit(lambda row: in_place(row))
    rows = np.resize(np.array(x, float), (-(-len(x) // LANES), LANES))
    for row in rows:
        compiled(row)
    return rows.ravel()[: len(x)]


@pytest.mark.parametrize("name", REFERENCES)
def test_a_function_is_right_to_the_last_digits_and_at_the_edges_of_floats(name):
    rng = np.random.default_rng(0)
    x = np.r_[EDGES, rng.normal(size=3000) * np.exp(rng.uniform(-20, 5, 3000))]
    if name == "gammaln":  # SciPy's is infinite at subnormal numbers.
        x = x[abs(x) != 1e-310]
    with np.errstate(all="ignore"):
        expected = REFERENCES[name](x)
    # Near 1 and 2, log Γ is a small difference of large terms. exp(x²) magnifies the error of x².
    tolerances = {"gammaln": (1e-14, 2e-14), "erfcx": (2e-13, 0)}.get(name, (2e-15, 1e-307))
    assert_allclose(applied(getattr(functions, name), x), expected, *tolerances)
