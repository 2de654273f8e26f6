"""A use of each of PyTensor's operations that the expression compiler takes."""

import numpy as np
import pytensor.sparse
import pytensor.tensor as pt
from scipy import sparse

x_log_y = getattr(pt.special, "xlogy", lambda x, y: x * pt.log(y))
x_log1p_y = getattr(pt.special, "xlog1py", lambda x, y: x * pt.log1p(y))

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
    "Erfcx": lambda x, y: pt.erfcx(x),
    "Log1mexp": lambda x, y: pt.log1mexp(-y),
    "LogAddExp": pt.logaddexp,
    "XLogY": lambda x, y: x_log_y(pt.floor(x), y),
    "XLog1PY": lambda x, y: x_log1p_y(x, y),
    "IsNan": lambda x, y: pt.isnan(pt.sqrt(x)),
    "IsInf": lambda x, y: pt.isinf(1 / pt.floor(x)),
    "Identity": lambda x, y: pt.identity(x),
    "Second": pt.second,
    "Cast": lambda x, y: (x > 0).astype("int64"),
}
"""A use of each scalar operator through PyTensor's public functions, on any x and a positive y."""


ONLY_IN_PYTENSOR_3 = {"LogAddExp", "XLogY", "XLog1PY"}

RNG = np.random.default_rng(0)
WIDE = RNG.normal(size=(7, 24)) * (RNG.random((7, 24)) < 0.7)
LOWER = np.tril(RNG.normal(size=(24, 24))) / 5 + np.eye(24)
GROUP = RNG.integers(-24, 24, 40)
solve_triangular = pt.linalg.solve_triangular


def matrix(x):
    return x.reshape((6, 4))


def definite(x):
    root = x[:9].reshape((3, 3))
    return root @ root.T + np.eye(3)


TENSOR_OPERATIONS = {
    "transpose": lambda x: matrix(pt.exp(x)).T[1:, ::2],
    "repeated indices": lambda x: pt.exp(x)[GROUP] * x[GROUP[::-1]],
    "indices on two axes": lambda x: matrix(x)[GROUP % 6, GROUP % 4] ** 2,
    "boolean indices": lambda x: pt.tanh(x)[np.arange(24) % 3 == 0],
    "split": lambda x: pt.mul(*pt.split(pt.sin(x), [12, 12], n_splits=2)),
    "diagonal": lambda x: pt.diagonal(matrix(x)) ** 3,
    "diagonal matrix": lambda x: pt.diag(x[:4]) @ x[4:8],
    "outer broadcast": lambda x: pt.exp(x)[:, None] * pt.sin(x),
    "alloc": lambda x: pt.alloc(pt.exp(x[:3]), 5, 3) * x[3],
    "stack of scalars": lambda x: pt.stack([x[0] * x[1], 2.0, pt.exp(x[2])])[GROUP % 3],
    "stack of columns": lambda x: pt.stack([x, pt.exp(x), np.ones(24)], axis=1).prod(axis=1),
    "concatenate": lambda x: pt.concatenate([[1.0], pt.log(abs(x[:5])), x[5:] ** 2]),
    "set": lambda x: pt.set_subtensor(pt.exp(x)[2:8], x[10:16] ** 2),
    "set by indices": lambda x: pt.set_subtensor(pt.zeros((3, 3))[np.tril_indices(3)], x[:6]),
    "increment": lambda x: pt.inc_subtensor(matrix(x)[1], pt.exp(x[0])) ** 2,
    "short sum": lambda x: matrix(pt.exp(x)).sum(axis=0) ** 2,
    "long sum": lambda x: pt.exp(x).sum() * x,
    "long product": lambda x: pt.tanh(1 + x).prod() * x,
    "maximum": lambda x: x.max() * matrix(x).min(axis=1),
    "all and any": lambda x: pt.switch(pt.all(x < 2) | pt.any(x[:3] > 1), x, x**2),
    "cumulative sum": lambda x: pt.cumsum(x) ** 2,
    "cumulative product": lambda x: pt.cumprod(matrix(x), axis=0),
    "log sum exp": lambda x: pt.logsumexp(matrix(x), axis=1) * pt.logsumexp(x),
    "softmax": lambda x: pt.special.softmax(matrix(x), axis=-1) ** 2,
    "log softmax": lambda x: pt.special.log_softmax(x, axis=0) ** 2,
    "narrow predictor": lambda x: pt.exp(WIDE[:, :5] @ x[:5]),
    "wide predictor": lambda x: pt.sin(WIDE @ pt.tanh(x)),
    "wide predictor on the right": lambda x: pt.sin(x @ WIDE.T),
    "wide predictor of a matrix": lambda x: pt.sin(WIDE @ pt.stack([x, x**2], axis=1)),
    "sparse predictor": lambda x: pt.sin(
        pytensor.sparse.structured_dot(sparse.csr_matrix(WIDE), x[:, None])
    ),
    "product of parameters": lambda x: matrix(x) @ matrix(pt.cos(x)).T + x @ x,
    "lower factor": lambda x: pt.linalg.cholesky(definite(x)),
    "upper factor": lambda x: pt.linalg.cholesky(definite(x), lower=False),
    "lower solve": lambda x: solve_triangular(definite(x), x[9:12], lower=True),
    "upper solve": lambda x: solve_triangular(definite(x), x[9:21].reshape((3, 4)), lower=False),
    "solve with data": lambda x: solve_triangular(LOWER, x, lower=True) ** 2,
    "lookup": lambda x: pt.as_tensor(WIDE[0])[pt.floor(pt.clip(x, -9, 9)).astype("int64")] * x,
}
"""Each takes a vector of 24 numbers."""
