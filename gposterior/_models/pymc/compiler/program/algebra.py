"""Reductions, products and small factorisations of fields."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import linalg, sparse

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.program.fields import SHORT_AXIS, Field, Fields, positions
from gposterior._models.pymc.compiler.program.steps import Step, Unsupported

_IDENTITIES = {"add": 0, "or": 0, "mul": 1, "and": 1, "larger": -math.inf}
_MOST_ENTRIES_WRITTEN_OUT = 2**21
"""Of a narrow matrix. To write out its columns takes several arrays of indices of that size."""
_LARGEST_MATRIX = 6
"""A factorisation is written out entry by entry, so its code grows as the cube of this."""


def _transposed(fields: Fields, matrix: Field) -> Field:
    return fields.rearranged(matrix, lambda x: x.swapaxes(-1, -2))


def cumulative(fields: Fields, op: str, field: Field, axis: int) -> Field:
    def running(places: Array) -> Step:
        # The first entry reads a stale slot, which its switch then discards.
        previous = fields.in_slots(np.roll(places, 1, axis))
        is_first = fields.steps.mask(np.indices(field.shape, sparse=True)[axis] == 0)
        so_far = fields.steps.apply(op, previous.step, field.step)
        return fields.steps.apply("switch", is_first, field.step, so_far)

    return fields.store(field.shape, running)


def _in_pairs(fields: Fields, op: str, terms: Sequence[Field]) -> Field:
    """As a tree, whose branches do not wait on each other."""
    if len(terms) == 1:
        return terms[0]
    halves = (terms[: len(terms) // 2], terms[len(terms) // 2 :])
    return fields.apply(op, *(_in_pairs(fields, op, x) for x in halves))


def reduced(fields: Fields, op: str, field: Field, axes: Sequence[int]) -> Field:
    axes = [axis % field.ndim for axis in axes]
    others = [axis for axis in range(field.ndim) if axis not in axes]
    shape = tuple(field.shape[axis] for axis in others)
    length = math.prod(field.shape[axis] for axis in axes)
    if not length:
        if op not in _IDENTITIES:
            raise Unsupported("it takes the extreme of no entries")
        return Field(fields.steps.constant(_IDENTITIES[op]), shape)
    field = fields.rearranged(field, lambda x: x.transpose(*others, *axes).reshape(*shape, length))
    if length > SHORT_AXIS:
        return fields.at(cumulative(fields, op, field, -1), ..., -1)
    return _in_pairs(fields, op, [fields.at(field, ..., k) for k in range(length)])


def _reduced_in_place(fields: Fields, op: str, field: Field, axes: Sequence[int]) -> Field:
    return fields.rearranged(reduced(fields, op, field, axes), partial(np.expand_dims, axis=axes))


def _below_largest(fields: Fields, field: Field, axes: Sequence[int]) -> tuple[Field, Field]:
    """The field less a shift that keeps its exponentials from overflowing, and that shift."""
    steps = fields.steps

    def as_shift(largest: Step) -> Step:
        return steps.apply("switch", steps.is_infinite(largest), steps.constant(0), largest)

    shift = fields.combine(as_shift, _reduced_in_place(fields, "larger", field, axes))
    return fields.apply("sub", field, shift), shift


def _log_of_sum(fields: Fields, logs: Field, axes: Sequence[int]) -> Field:
    return fields.apply("log", _reduced_in_place(fields, "add", fields.apply("exp", logs), axes))


def log_sum_exp(fields: Fields, field: Field, axes: Sequence[int]) -> Field:
    shifted, shift = _below_largest(fields, field, axes)
    total = fields.apply("add", _log_of_sum(fields, shifted, axes), shift)
    return fields.rearranged(total, partial(np.squeeze, axis=tuple(axes)))


def log_softmax(fields: Fields, field: Field, axes: Sequence[int]) -> Field:
    shifted, _ = _below_largest(fields, field, axes)
    return fields.apply("sub", shifted, _log_of_sum(fields, shifted, axes))


def softmax(fields: Fields, field: Field, axes: Sequence[int]) -> Field:
    weights = fields.apply("exp", _below_largest(fields, field, axes)[0])
    return fields.apply("div", weights, _reduced_in_place(fields, "add", weights, axes))


def product(fields: Fields, left: Field | Array, right: Field | Array) -> Field:
    """As `np.matmul`. A side that depends on the data alone is an array, which may be sparse."""
    if right.ndim == 1:
        column = fields.at(right, ..., None) if isinstance(right, Field) else right[:, None]
        return fields.at(product(fields, left, column), ..., 0)
    if left.ndim == 1:
        row = fields.at(left, None) if isinstance(left, Field) else left[None]
        return fields.at(product(fields, row, right), ..., 0, slice(None))
    largest = max(math.prod(left.shape), math.prod(right.shape))
    is_long = left.shape[-1] > SHORT_AXIS or largest > _MOST_ENTRIES_WRITTEN_OUT
    if is_long and isinstance(right, Field) and (matrix := _one_matrix(left)) is not None:
        return _linear(fields, matrix, right)
    if is_long and isinstance(left, Field) and (matrix := _one_matrix(right)) is not None:
        return _transposed(fields, _linear(fields, matrix.T, _transposed(fields, left)))
    left, right = (x if isinstance(x, Field) else fields.data(_dense(x)) for x in (left, right))
    rows = fields.at(left, ..., None)
    columns = fields.at(right, ..., None, slice(None), slice(None))
    return reduced(fields, "add", fields.apply("mul", rows, columns), [-2])


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def _one_matrix(operand: Field | Array) -> sparse.csr_array | None:
    if isinstance(operand, Field) or math.prod(operand.shape[:-2]) != 1:
        return None
    return sparse.csr_array(operand.reshape(operand.shape[-2:]), dtype=float)


def _linear(fields: Fields, matrix: sparse.csr_array, right: Field) -> Field:
    """Only the matrix's entries that are not zero cost anything."""
    places = np.moveaxis(fields.places_of(right), -2, 0)
    columns = math.prod(places.shape[1:])
    repeated = sparse.kron(matrix, sparse.eye_array(columns), format="csr")
    on_slots = sparse.csr_array(
        (repeated.data, places.ravel()[repeated.indices], repeated.indptr),
        shape=(repeated.shape[0], fields.slots),
    )
    rows = np.moveaxis(positions((matrix.shape[0], *places.shape[1:])), 0, -2)
    return Field(fields.steps.leaf("linear", rows, on_slots), rows.shape)


def _entries(fields: Fields, matrix: Field) -> list[list[Field]]:
    size = matrix.shape[-1]
    if size > _LARGEST_MATRIX:
        raise Unsupported("it factorises or inverts a large matrix")
    return [[fields.at(matrix, ..., i, j) for j in range(size)] for i in range(size)]


def _less_products(fields: Fields, x: Field, left: list[Field], right: list[Field]) -> Field:
    """x - Σ left × right, as far as the shorter list goes."""
    products = [fields.apply("mul", *pair) for pair in zip(left, right, strict=False)]
    return reduce(partial(fields.apply, "sub"), products, x)


def cholesky(fields: Fields, matrix: Field, is_lower: bool) -> Field:
    """It has NaN if the matrix is not positive definite."""
    if not is_lower:
        return _transposed(fields, cholesky(fields, _transposed(fields, matrix), True))
    entries = _entries(fields, matrix)
    factor: list[list[Field]] = []
    for i, given in enumerate(entries):
        row: list[Field] = []
        for j in range(i):
            rest = _less_products(fields, given[j], row, factor[j])
            row.append(fields.apply("div", rest, factor[j][j]))
        row.append(fields.apply("sqrt", _less_products(fields, given[i], row, row)))
        factor.append(row + [fields.constant(0)] * (len(entries) - i - 1))
    return _transposed(fields, fields.stacked([fields.stacked(row) for row in factor]))


def solve_triangular(
    fields: Fields, matrix: Field | Array, right: Field, is_lower: bool, is_vector: bool
) -> Field:
    if is_vector:
        solution = solve_triangular(fields, matrix, fields.at(right, ..., None), is_lower, False)
        return fields.at(solution, ..., 0)
    size = matrix.shape[-1]
    if not isinstance(matrix, Field):
        if not (np.isfinite(matrix).all() and np.diagonal(matrix, 0, -2, -1).all()):
            raise Unsupported("it solves with a singular matrix")
        invert = partial(linalg.solve_triangular, b=np.eye(size), lower=is_lower)
        return product(fields, np.vectorize(invert, signature="(n,n)->(n,n)")(matrix), right)

    order = list(range(size) if is_lower else reversed(range(size)))
    entries = [[fields.at(x, ..., None) for x in row] for row in _entries(fields, matrix)]
    solved: list[Field] = []
    for i in order:
        coefficients = [entries[i][j] for j in order]
        rest = _less_products(fields, fields.at(right, ..., i, slice(None)), coefficients, solved)
        solved.append(fields.apply("div", rest, entries[i][i]))
    return _transposed(fields, fields.stacked([solved[order.index(i)] for i in range(size)]))
