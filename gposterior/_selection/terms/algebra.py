"""Linear algebra on small square matrices, for `kernels`.

It is written as loops, since numba takes many seconds to compile NumPy's array expressions.
"""

import math

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel, summing

_LEAST_CURVATURE = 1e-4


@summing
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def added(a: Array, factor: float, b: Array) -> Array:
    out = np.empty(len(a))
    for i in range(len(a)):
        out[i] = a[i] + factor * b[i]
    return out


@kernel
def column_product(matrix: Array, vector: Array) -> Array:
    """matrix @ vector"""
    out = np.empty(len(vector))
    for i in range(len(vector)):
        out[i] = dot(matrix[i], vector)
    return out


@kernel
def row_product(vector: Array, matrix: Array) -> Array:
    """vector @ matrix"""
    out = np.zeros(len(vector))
    for i in range(len(vector)):
        for j in range(len(vector)):
            out[j] += vector[i] * matrix[i, j]
    return out


@kernel
def product(a: Array, b: Array) -> Array:
    out = np.zeros((len(a), len(a)))
    for i in range(len(a)):
        for k in range(len(a)):
            if a[i, k]:
                for j in range(len(a)):
                    out[i, j] += a[i, k] * b[k, j]
    return out


@kernel
def diagonal(size: int, value: float) -> Array:
    out = np.zeros((size, size))
    for i in range(size):
        out[i, i] = value
    return out


@kernel
def log_determinant(root: Array) -> float:
    total = 0.0
    for i in range(len(root)):
        total += math.log(root[i, i])
    return total


@kernel
def _cholesky(matrix: Array, ridge: float, lower: Array) -> bool:
    """Of the symmetric part of the matrix, with `ridge` times the size of its diagonal added."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = (matrix[i, j] + matrix[j, i]) / 2 - dot(lower[i, :j], lower[j, :j])
            if j < i:
                lower[i, j] = rest / lower[j, j]
                continue
            rest += ridge * (abs(matrix[i, i]) or _LEAST_CURVATURE)
            if not rest > 0:
                return False
            lower[i, i] = math.sqrt(rest)
    return True


@kernel
def root_of_inverse(curvature: Array) -> tuple[Array, bool]:
    """And whether the curvature is positive definite. If not, a ridge has made it so."""
    size = len(curvature)
    lower = np.zeros((size, size))
    ridge = 0.0
    while not _cholesky(curvature, ridge, lower):
        ridge = max(8 * ridge, 1e-3)
        if ridge > 1e300:
            return diagonal(size, 1.0), False
    root = np.zeros((size, size))
    for j in range(size):
        for i in range(j, size):
            root[j, i] = ((i == j) - dot(lower[i, j:i], root[j, j:i])) / lower[i, i]
    return root, ridge == 0


@kernel
def update_bfgs(inverse: Array, step: Array, length: float, change: Array) -> None:
    """In place, after `length` times the step has lowered the slope by `change`."""
    bend = dot(step, change)
    if not bend > 0:
        return
    image = column_product(inverse, change)
    factor = length + dot(change, image) / bend
    for i in range(len(step)):
        for j in range(len(step)):
            cross = step[i] * image[j] + image[i] * step[j]
            inverse[i, j] += (factor * step[i] * step[j] - cross) / bend


@kernel
def cubature_points(size: int) -> Array:
    """With their negatives, they have the first three moments of a standard normal.

    They are the rows of Hartley's matrix, which go no further than √2 along any axis.
    """
    entries = np.empty(size)
    for i in range(size):
        entries[i] = math.sqrt(2) * math.cos(2 * math.pi * i / size - math.pi / 4)
    points = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            points[i, j] = entries[i * j % size]
    return points
