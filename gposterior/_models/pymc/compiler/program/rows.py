"""The program of a graph with one entry a row, and the kernels that run it over blocks of nodes.

What depends on the parameters alone is computed beforehand for each node, by any operations, and
is held in slots. The rest must be one formula, so that a span of rows costs only its own rows.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gposterior._core.lanes import arrays as lanes
from gposterior._core.lanes.gradient import call
from gposterior._core.lanes.vector import LANES
from gposterior._core.parallel.threads import split_among_threads
from gposterior._core.progress import report
from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel, widest_vectors
from gposterior._core.vectors.totals import Totals, add_lanes
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.dependence import descendants, varying_nodes
from gposterior._models.pymc.compiler.functions import compiling
from gposterior._models.pymc.compiler.program import machine_code
from gposterior._models.pymc.compiler.program.fields import Field, Fields
from gposterior._models.pymc.compiler.program.stages import Stages
from gposterior._models.pymc.compiler.program.steps import Unsupported
from gposterior._models.pymc.compiler.program.translation import Translation
from gposterior._models.pymc.symbolic import Variable

_ROWS_AT_ONCE = 64
"""Their losses stay in the first cache."""
_BLOCKS_AT_ONCE = 32
"""So that memory is written in long stretches of one row, which is several times as fast."""
_CELLS_WORTH_THREADS = 2**18
_CELLS_BETWEEN_REPORTS = 2**25
_FEWEST_BLOCKS_BETWEEN_REPORTS = 16
_HELD_PER_INPUT = 16
_HELD_PER_ROW = 2
"""Every node holds its values at once, so their number is kept in proportion to the model."""
_HELD_BY_ANY_MODEL = 1000


class _Code(NamedTuple):
    address: int
    table: Array


class RowGraph:
    """For the one output of a `Batched`, whose last two other arguments are the span of rows."""

    def __init__(self, graph: Batched, others: Sequence[Variable]) -> None:
        (output,) = graph.stable_outputs
        nodes = varying_nodes(graph.inputs, [output])
        by_node = {*graph.inputs, *(x for node in nodes for x in node.outputs)}
        by_row = descendants(others[-2:], output)
        read = [x for node in nodes if node.outputs[0] in by_row for x in node.inputs]
        held = [x for x in dict.fromkeys([*read, output]) if x in by_node and x not in by_row]
        if not held:
            raise Unsupported("it reads no parameter")
        self.translation = Translation([output], graph.inputs, others, sources=held)
        self.held = Batched(graph.inputs, others, held)


class RowProgram:
    """A `RowGraph` on one set of data. `example` is any value of the parameters."""

    def __init__(
        self, graph: RowGraph, example: Sequence[Array], data: Sequence[Array], rounds: int
    ) -> None:
        others = [*data, np.array(0), np.array(rounds)]
        translation = graph.translation.on_data([*example, *others])
        width = sum(map(math.prod, translation.source_shapes))
        inputs = sum(map(np.size, example))
        if width > _HELD_BY_ANY_MODEL + _HELD_PER_INPUT * inputs + _HELD_PER_ROW * rounds:
            raise Unsupported("it needs too many values for each point")
        fields = Fields(may_store=False)
        held = [fields.in_slots(fields.new_slots(x)) for x in translation.source_shapes]
        (losses,) = translation.outputs(fields, held)
        self._stages = Stages()
        loop = self._stages.add("stored", Field(losses.step, (rounds,)))
        with compiling():
            address = machine_code.for_rows(loop).address
        self.held = graph.held.on_data(others, width)
        self.code = _Code(address, np.array(self._stages.table))

    def at(self, arrays: Sequence[Array]) -> "AtNodes":
        held = self.held(arrays)
        return AtNodes(self, _in_lanes(np.ascontiguousarray(held.T)), len(held))


class AtNodes:
    """`held` has the values of the slots, for one block of nodes after another."""

    def __init__(self, program: RowProgram, held: Array, nodes: int) -> None:
        self.program = program
        self.held = held
        self.nodes = nodes
        self.blocks = np.arange(len(held))

    def _run(self, job: Callable[..., None], blocks: Array, rows: int, *others: object) -> None:
        shared = (self.program.code, self.held, *others)
        if len(blocks) * LANES * rows < _CELLS_WORTH_THREADS:
            job(blocks, *shared)
        else:
            split_among_threads(job, [blocks], shared)

    def __call__(self, start: int, stop: int) -> Array:
        """Rows by nodes."""
        out = np.empty((stop - start, self.nodes))
        self._run(_write_rows, self.blocks, len(out), start, out)
        return out

    def add_up(self, totals: Totals, doing: str | None) -> None:
        """As `totals.add` of all the rows, but no loss leaves the first cache."""
        step = _CELLS_BETWEEN_REPORTS // (LANES * totals.rounds)
        step = max(step, _FEWEST_BLOCKS_BETWEEN_REPORTS)
        for first in range(0, len(self.blocks), step):
            blocks = self.blocks[first : first + step]
            self._run(_add_up, blocks, totals.rounds, *totals.arrays)
            report(doing, (first + len(blocks)) / len(self.blocks) if doing else None)


@kernel
def _in_lanes(by_slot: Array) -> Array:
    """From slots by nodes, to blocks by slots by lanes. Spare lanes repeat the last node."""
    slots, nodes = by_slot.shape
    blocks = -(-nodes // LANES)
    held = lanes.aligned_zeros(blocks * slots).reshape(blocks, slots, LANES)
    for block in range(blocks):
        for slot in range(slots):
            for lane in range(LANES):
                held[block, slot, lane] = by_slot[slot, min(block * LANES + lane, nodes - 1)]
    return held


@kernel
def _write_rows(blocks: Array, code: _Code, held: Array, start: int, out: Array) -> None:
    widest_vectors()
    losses = lanes.zeros(_BLOCKS_AT_ONCE * _ROWS_AT_ONCE)
    for done in range(0, len(out), _ROWS_AT_ONCE):
        rows = min(_ROWS_AT_ONCE, len(out) - done)
        for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
            tile = blocks[first : first + _BLOCKS_AT_ONCE]
            for k, block in enumerate(tile):
                span = (start + done, start + done + rows)
                call(code.address, held[block], losses[k * rows :], code.table, *span)
            for t in range(rows):
                row = out[done + t]
                for k, block in enumerate(tile):
                    lanes.write(losses[k * rows + t], row, block * LANES)


@kernel
def _add_up(
    blocks: Array, code: _Code, held: Array, sums: Array, ends: Array, clips: Array
) -> None:
    widest_vectors()
    losses = lanes.zeros(_ROWS_AT_ONCE)
    totals = lanes.zeros(len(clips))
    for block in blocks:
        lanes.as_matrix(totals)[:] = 0.0
        for end in range(1, len(ends)):
            for start in range(ends[end - 1], ends[end], _ROWS_AT_ONCE):
                stop = min(start + _ROWS_AT_ONCE, ends[end])
                call(code.address, held[block], losses, code.table, start, stop)
                add_lanes(totals, losses, stop - start, clips)
            for k in range(len(clips)):
                lanes.write(totals[k], sums[end, k], block * LANES)
