"""The program of a log posterior and its gradient, for any weights on the rows."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

import numpy as np

from gposterior._core.lanes.gradient import Code, Gradient
from gposterior._core.types import Array
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.functions import compiling
from gposterior._models.pymc.compiler.program import machine_code
from gposterior._models.pymc.compiler.program.fields import Field, Fields
from gposterior._models.pymc.compiler.program.stages import Header, Stages
from gposterior._models.pymc.compiler.program.translation import Translation
from gposterior._models.pymc.symbolic import Shape, Variable, operation_name


def _summands(total: Variable) -> Iterator[Variable]:
    """Tensors whose entries add up to it. Each gets a loop, in which no entry need be stored."""
    if operation_name(total, inner=True) == "Add" and total.ndim == 0:
        for part in total.owner.inputs:
            yield from _summands(part)
    else:
        yield total


class PosteriorGraph:
    """The prior gives the log prior and then the values of the parameters, which the losses take.

    `others` are the data, and then the two ends of a span of rows.
    """

    def __init__(self, prior: Batched, losses: Sequence[Batched], others: Sequence[Variable]):
        self.shapes = prior.inputs
        log_prior, *values = prior.stable_outputs
        summands = list(_summands(log_prior))
        self.summands = len(summands)
        self.prior = Translation([*summands, *values], prior.inputs, others)
        self.losses = [Translation(x.stable_outputs, x.inputs, others) for x in losses]


class PosteriorProgram:
    """A `PosteriorGraph` on one set of data. `example` is any value of the parameters."""

    def __init__(
        self, graph: PosteriorGraph, example: Sequence[Array], data: Sequence[Array], rounds: int
    ) -> None:
        others = [*data, np.array(0), np.array(rounds)]
        fields = Fields(may_store=True)
        point = [_coordinates(fields, x, shape) for x, shape in graph.shapes.items()]
        self.dimensions = fields.slots
        low, high, offset = (fields.in_slots(x) for x in fields.new_slots((3,)))

        origin = [np.zeros(shape, x.dtype) for x, shape in graph.shapes.items()]
        of_prior = graph.prior.on_data([*origin, *others]).outputs(fields, point)
        summands, values = of_prior[: graph.summands], of_prior[graph.summands :]
        log_loss, *more = (
            x.on_data([*example, *others]).outputs(fields, values)[0] for x in graph.losses
        )
        losses = [log_loss, *(_clipped(fields, x, low, high, offset) for x in more)]
        overflows = [_unless_finite(fields, x) for x in values if x.step.arguments]
        log_prior = _added_by_shape(fields, [*summands, *overflows])

        self.rounds = rounds
        self.slots = fields.slots
        self._stages = stages = Stages()
        stages.table.append(self.slots)
        for field, first_slot in fields.stored_fields:
            stages.add("stored", field, first_slot)
        for field in log_prior:
            stages.add("summed", field)
        self.headers = [stages.add("weighted", Field(x.step, (rounds,))).header for x in losses]
        self.table = np.array(stages.table)
        with compiling():
            self.address = machine_code.for_gradient(tuple(stages.loops)).address

    def weighted(self, weights: Sequence[Array], clip: Array) -> Gradient:
        table = self.table.copy()
        adjoints = [-np.array(x, float) for x in weights]
        for header, by_row in zip(self.headers, adjoints, strict=True):
            assert len(by_row) <= self.rounds  # The code checks no index.
            table[header + Header.TURNS] = len(by_row) if by_row.any() else 0
            table[header + Header.WEIGHTS] = by_row.ctypes.data
        code = Code(
            address=self.address,
            table=table,
            rows=self.slots,
            inputs=np.concatenate([np.zeros(self.dimensions), clip]),
            places=np.arange(self.dimensions),
        )
        return Gradient(code, owners=(self, adjoints))


def _coordinates(fields: Fields, variable: Variable, shape: Shape) -> Field:
    field = fields.in_slots(fields.new_slots(shape))
    return field if variable.dtype.startswith("float") else fields.apply("floor", field)


def _unless_finite(fields: Fields, value: Field) -> Field:
    """-inf where a transform overflows, as in the prior. Its log may cancel, and hide that."""
    is_finite = fields.apply("lt", fields.apply("abs", value), fields.constant(np.inf))
    return fields.apply("switch", is_finite, fields.constant(0), fields.constant(-np.inf))


def _clipped(fields: Fields, loss: Field, low: Field, high: Field, offset: Field) -> Field:
    """NaN and -inf count as +inf, as they do in the losses of rows."""
    is_defined = fields.apply("lt", fields.constant(-np.inf), loss)
    within = fields.combine(fields.steps.clip, loss, low, high)
    return fields.apply("sub", fields.apply("switch", is_defined, within, high), offset)


def _added_by_shape(fields: Fields, summands: Sequence[Field]) -> list[Field]:
    """Those of one shape share a loop, and whatever they have in common."""
    shapes = dict.fromkeys(x.shape for x in summands)
    add = partial(fields.apply, "add")
    return [reduce(add, (x for x in summands if x.shape == shape)) for shape in shapes]
