"""Tensors as formulas, and the ways in which their entries are combined and rearranged."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.program.steps import (
    Step,
    StepBuilder,
    Unsupported,
    common_shape,
)
from gposterior._models.pymc.symbolic import Shape

SHORT_AXIS = 16
"""Up to this length, the entries along an axis are written out one by one in a formula."""
_MOST_SLOTS = 2**18
"""Each takes 256 bytes on each thread."""
_MOST_ENTRIES = 2**24


class Field(NamedTuple):
    step: Step
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)


class Stored(NamedTuple):
    """A field whose entries are computed in order, into the slots from `first` on."""

    field: Field
    first: int


def positions(shape: Shape) -> Array:
    return np.arange(math.prod(shape)).reshape(shape)


class Fields:
    """Makes the fields of one program, and gives out its slots.

    A formula is computed anew wherever it is used, unless it is stored. A program that `may_store`
    does that to any whose entries would be computed many times.
    """

    def __init__(self, may_store: bool) -> None:
        self.steps = StepBuilder()
        self.may_store = may_store
        self.slots = 0
        self.stored_fields: list[Stored] = []
        self._stored_steps: dict[Step, Step] = {}

    def constant(self, value: float) -> Field:
        return Field(self.steps.constant(value), ())

    def data(self, values: Array) -> Field:
        source = np.asarray(values, float).ravel()
        return Field(self.steps.leaf("data", positions(values.shape), source), values.shape)

    def in_slots(self, places: Array) -> Field:
        return Field(self.steps.leaf("slot", places), places.shape)

    def new_slots(self, shape: Shape) -> Array:
        places = self.slots + positions(shape)
        self.slots += places.size
        return places

    def store(self, shape: Shape, formula: Callable[[Array], Step]) -> Field:
        """The formula is given the slots that it fills, so an entry may read earlier ones."""
        if not self.may_store or self.slots + math.prod(shape) > _MOST_SLOTS:
            raise Unsupported("it needs too many values for each point")
        first = self.slots
        places = self.new_slots(shape)
        self.stored_fields.append(Stored(Field(formula(places), shape), first))
        return self.in_slots(places)

    def stored(self, field: Field) -> Field:
        """The same entries, read from slots."""
        step = field.step
        if step.op == "slot":
            return field
        if step not in self._stored_steps:
            self._stored_steps[step] = self.store(step.shape, lambda _: step).step
        return Field(self._stored_steps[step], field.shape)

    def places_of(self, field: Field) -> Array:
        """The slot of each entry, which is stored if it was not."""
        places = self.stored(field).step.index
        assert places is not None
        return np.broadcast_to(places, field.shape)

    def for_reuse(self, field: Field) -> Field:
        """What does not vary is computed outside a loop, so it is never worth storing."""
        is_computed = field.step.arguments or field.step.op == "linear"
        return self.stored(field) if self.may_store and is_computed and field.step.shape else field

    def combine(self, function: Callable[..., Step], *operands: Field) -> Field:
        """Elementwise, by a function of steps."""
        shape = common_shape(x.shape for x in operands)
        if math.prod(shape) > _MOST_ENTRIES:
            raise Unsupported("one of its tensors is too large")
        entries = math.prod(common_shape(x.step.shape for x in operands))
        steps = [
            self.for_reuse(x).step if entries > SHORT_AXIS * x.step.size else x.step
            for x in operands
        ]
        return Field(function(*steps), shape)

    def apply(self, op: str, *operands: Field) -> Field:
        return self.combine(partial(self.steps.apply, op), *operands)

    def rearranged(self, field: Field, move: Callable[[Array], Array]) -> Field:
        """`move` does to an array what is wanted of the field. It may only pick entries."""
        shape = move(np.broadcast_to(0, field.shape)).shape
        if math.prod(shape) > field.size:
            field = self.for_reuse(field)
        return Field(self._moved(field, move), shape)

    def _moved(self, field: Field, move: Callable[[Array], Array]) -> Step:
        return self.steps.reindexed(field.step, lambda x: move(np.broadcast_to(x, field.shape)))

    def at(self, field: Field, *index: Any) -> Field:
        return self.rearranged(field, lambda x: x[index])

    def joined(self, parts: Sequence[Field], axis: int) -> Field:
        """Each part's formula is carried along the whole axis, and a switch picks its own."""
        ndim = parts[0].ndim
        axis %= ndim
        length = sum(x.shape[axis] for x in parts)
        if sum(x.size for x in parts) * sum(x.shape[axis] > 1 for x in parts) > _MOST_ENTRIES:
            raise Unsupported("it joins too many long tensors")
        along = np.arange(length).reshape(-1, *[1] * (ndim - axis - 1))
        step = self.steps.constant(0)
        start = 0
        for part in parts:
            size = part.shape[axis]
            own = part.step
            if size > 1:
                nearest = np.clip(along.ravel() - start, 0, size - 1)
                own = self._moved(part, partial(np.take, indices=nearest, axis=axis))
            if size:
                step = self.steps.apply("switch", self.steps.mask(along >= start), own, step)
            start += size
        return Field(step, (*parts[0].shape[:axis], length, *parts[0].shape[axis + 1 :]))

    def stacked(self, parts: Sequence[Field]) -> Field:
        """Along a new last axis."""
        shape = common_shape(x.shape for x in parts)
        return self.joined([self.at(Field(x.step, shape), ..., None) for x in parts], -1)

    def overlaid(self, base: Field, top: Field, sources: Array) -> Field:
        """The entries of `top` at these flat positions, and those of `base` where they are -1."""
        if not top.size:
            return base
        on_top = self._moved(top, lambda x: x.ravel()[np.maximum(sources, 0)])
        step = self.steps.apply("switch", self.steps.mask(sources >= 0), on_top, base.step)
        return Field(step, sources.shape)
