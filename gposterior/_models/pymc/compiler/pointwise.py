"""PyTensor's gradient of a log posterior, for a model that has no program.

It takes seconds to compile, and is called on one point at a time.
"""

import math
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import graph_replace

from gposterior._core.lanes.gradient import Gradient
from gposterior._core.lanes.pointwise import compile_gradient
from gposterior._core.types import Array
from gposterior._models.pymc.compiler.batched import Batched, pieces_of_a_vector
from gposterior._models.pymc.compiler.dependence import OfDataAlone
from gposterior._models.pymc.compiler.functions import numba_function
from gposterior._models.pymc.symbolic import Variable


def _is_real(variable: Variable) -> bool:
    return variable.dtype.startswith("float")


class Pointwise:
    """`others` are the data, and then the two ends of a span of rows."""

    def __init__(self, prior: Batched, losses: Sequence[Batched], others: Sequence[Variable]):
        log_prior, *values = prior.outputs
        parameters = dict(zip(losses[0].inputs, values, strict=True))
        log_loss, *more = graph_replace([x.outputs[0] for x in losses], parameters, strict=False)
        weights = [pt.dvector() for _ in losses]
        clip = pt.dvector()
        energy = weights[0] * log_loss
        if more:
            energy += weights[1] * (pt.clip(more[0], clip[0], clip[1]) - clip[2])
        log_posterior = rewrite_pregrad((log_prior - energy.sum()).astype("float64"))

        self.of_data = OfDataAlone([log_posterior], others)
        (log_posterior,) = self.of_data.outputs
        point, pieces = pieces_of_a_vector(prior.inputs)
        for variable, piece in pieces.items():
            if not _is_real(variable):
                piece = pt.floor(piece)
            pieces[variable] = piece.astype(variable.dtype)
        outputs = [log_posterior, _gradient(log_posterior, prior)]
        arguments = [*self.of_data.inputs, *weights, clip]
        function = numba_function([point, *arguments], graph_replace(outputs, pieces, strict=False))
        layout = [(x.dtype, x.ndim) for x in arguments]
        self.bind = compile_gradient(function.vm.jit_fn, point.type.shape[0], layout)

    def weighted(self, data: Sequence[Array], weights: Sequence[Array], clip: Array) -> Gradient:
        span = [np.array(0), np.array(len(weights[0]))]
        return self.bind([*self.of_data([*data, *span]), *weights, clip])


def _gradient(log_posterior: Variable, prior: Batched) -> Variable:
    """As one vector, with zeros for the integer parameters."""
    real = [x for x in prior.inputs if _is_real(x)]
    gradients = pt.grad(log_posterior, real, disconnected_inputs="ignore")
    gradient_of = dict(zip(real, gradients, strict=True))
    parts = []
    for variable, shape in prior.inputs.items():
        if variable in gradient_of:
            parts.append(gradient_of[variable].ravel())
        else:
            parts.append(pt.zeros(math.prod(shape)))
    return pt.concatenate(parts).astype("float64")
