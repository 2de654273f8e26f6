"""The gradient of a log posterior, compiled by numba.

The log posterior is the model's log prior less a weighted sum of its rows' losses. The weights are
arguments, so that one compiled function serves every target of the sampler.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import graph_replace

from gposterior._core.types import Array
from gposterior._core.vectors.gradient import Gradient, compile_gradient
from gposterior._models.pymc.compiler.batched import (
    Batched,
    compiling,
    numba_function,
    pieces_of_a_vector,
)
from gposterior._models.pymc.compiler.by_row import ByRow
from gposterior._models.pymc.symbolic import Variable

Bind: TypeAlias = Callable[[Sequence[Array]], Gradient]
"""It takes the data, and the rows' weights on the log loss. With another loss, it then takes the
weights on that, and an array of the two ends that it is clipped to and what is subtracted."""


def _is_real(variable: Variable) -> bool:
    return variable.dtype.startswith("float")


class Differentiated:
    """A log posterior, whose gradient is compiled when it is first asked for."""

    def __init__(self, prior: Batched, log_loss: ByRow, other: ByRow | None) -> None:
        self.prior = prior
        self.losses = [log_loss.batched]
        if other:
            self.losses.append(other.batched)
        self.data = log_loss.others[:-2]
        self.span = log_loss.others[-2:]
        self.compiled: Bind | str | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "compiled": None}

    def bind(self) -> Bind | str:
        """Or why it cannot: the model has no gradient, or numba lacks one of its operations."""
        if self.compiled is None:
            with compiling(refuse_object_mode=True):
                if self.compiled is None:  # Another thread may have held the lock to do the same.
                    self.compiled = self._compiled_or_reason()
        return self.compiled

    def _compiled_or_reason(self) -> Bind | str:
        try:
            return self._compile()
        except Exception as error:
            first_line = str(error).partition("\n")[0]
            return f"{type(error).__name__}: {first_line}"

    def _compile(self) -> Bind:
        point, pieces = pieces_of_a_vector(self.prior.inputs)
        for variable, piece in pieces.items():
            if not _is_real(variable):
                piece = pt.floor(piece)
            pieces[variable] = piece.astype(variable.dtype)
        log_posterior, weights = self._log_posterior()
        gradient = self._gradient(log_posterior)
        outputs = graph_replace([log_posterior, gradient], pieces, strict=False)
        arguments = [*self.data, *weights]
        function = numba_function([point, *arguments], outputs)
        layout = [(x.dtype, x.ndim) for x in arguments]
        return compile_gradient(function.vm.jit_fn, point.type.shape[0], layout)

    def _log_posterior(self) -> tuple[Variable, list[Variable]]:
        """Its graph in unconstrained space, and the inputs that follow the data in `Bind`."""
        log_prior, *values = self.prior.outputs
        log_loss_weights = pt.dvector()
        start, stop = self.span
        replacements = dict(zip(self.losses[0].inputs, values, strict=True))
        replacements[start] = pt.constant(0, dtype="int64")
        replacements[stop] = log_loss_weights.shape[0]
        losses = graph_replace([x.outputs[0] for x in self.losses], replacements, strict=False)

        energy = log_loss_weights * losses[0]
        weights = [log_loss_weights]
        if len(losses) > 1:
            other_weights = pt.dvector()
            clip = pt.dvector()
            low, high, offset = clip[0], clip[1], clip[2]
            energy += other_weights * (pt.clip(losses[1], low, high) - offset)
            weights += [other_weights, clip]
        return rewrite_pregrad((log_prior - energy.sum()).astype("float64")), weights

    def _gradient(self, log_posterior: Variable) -> Variable:
        """As one vector, with zeros for the integer parameters."""
        real = [x for x in self.prior.inputs if _is_real(x)]
        gradients = pt.grad(log_posterior, real, disconnected_inputs="ignore")
        gradient_of = dict(zip(real, gradients, strict=True))
        parts = []
        for variable, shape in self.prior.inputs.items():
            if variable in gradient_of:
                parts.append(gradient_of[variable].ravel())
            else:
                parts.append(pt.zeros(math.prod(shape)))
        return pt.concatenate(parts).astype("float64")
