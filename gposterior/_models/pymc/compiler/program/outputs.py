"""The program of any functions of the parameters, such as their transforms and their log prior."""

import math
from collections.abc import Sequence

import numpy as np

from gposterior._core.lanes import arrays as lanes
from gposterior._core.lanes.gradient import call
from gposterior._core.lanes.vector import LANES
from gposterior._core.types import Array
from gposterior._core.vectors.simd import kernel
from gposterior._models.pymc.compiler.functions import compiling
from gposterior._models.pymc.compiler.program import machine_code
from gposterior._models.pymc.compiler.program.fields import Fields
from gposterior._models.pymc.compiler.program.stages import Stages
from gposterior._models.pymc.compiler.program.translation import BoundTranslation


class OutputsProgram:
    def __init__(self, translation: BoundTranslation) -> None:
        fields = Fields(may_store=True)
        inputs = [fields.in_slots(fields.new_slots(x)) for x in translation.source_shapes]
        outputs = translation.outputs(fields, inputs)
        self.places = np.concatenate([fields.places_of(x).ravel() for x in outputs])
        self.slots = fields.slots
        self._stages = stages = Stages()
        for field, first_slot in fields.stored_fields:
            stages.add("stored", field, first_slot)
        self.table = np.array(stages.table, np.int64)
        with compiling():
            self.address = machine_code.for_values(tuple(stages.loops)).address

    def __call__(self, arrays: Sequence[Array]) -> Array:
        """As a `Batched`: points by the outputs, flattened and joined."""
        columns = [x.reshape(len(x), math.prod(x.shape[1:])) for x in arrays]
        points = np.ascontiguousarray(np.concatenate(columns, axis=1), float)
        out = np.empty((len(self.places), len(points)))
        code = (self.address, self.table, self.slots, self.places)
        _evaluate(lanes.all_in_blocks(points), points, *code, out)
        return out.T


@kernel
def _evaluate(
    blocks: Array, points: Array, address: int, table: Array, slots: int, places: Array, out: Array
) -> None:
    values = lanes.zeros(slots)
    for position, block in enumerate(blocks):
        lanes.gather(values, points, lanes.used(block))
        call(address, values, values, table, 0, 0)
        for j, place in enumerate(places):
            lanes.write(values[place], out[j], position * LANES)
