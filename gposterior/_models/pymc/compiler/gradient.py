"""The gradient of a model's log prior less a weighted sum of its rows' losses, compiled by
numba."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pymc.pytensorf import compile as compile_function
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import graph_replace

from gposterior._core.types import Array
from gposterior._core.vectors.gradient import Gradient, compile_gradient
from gposterior._models.pymc.compiler.batched import LOCK, OBJECT_MODE, Batched
from gposterior._models.pymc.compiler.by_row import ByRow

Bind = Callable[[Sequence[Array]], Gradient]


class Differentiated:
    """It takes the data and the rows' weights on the log loss. With another loss, it then takes the
    weights on that, the two ends that it is clipped to, and what is subtracted from it."""

    def __init__(self, prior: Batched, log_loss: ByRow, other: ByRow | None) -> None:
        self.prior, self.losses = prior, [x.batched for x in (log_loss, other) if x]
        self.data, self.span = log_loss.others[:-2], log_loss.others[-2:]
        self.compiled: Bind | str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "compiled": None}

    def bind(self) -> Bind | str:
        """Or why it cannot: the model has no gradient, or numba lacks one of its operations."""
        if self.compiled is None:
            with LOCK, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # PyTensor's notes on its own rewrites
                warnings.filterwarnings("error", OBJECT_MODE)
                try:
                    self.compiled = self.compiled or self._compile()
                except Exception as error:
                    self.compiled = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        return self.compiled

    def _compile(self) -> Bind:
        sizes = [math.prod(shape) for shape in self.prior.inputs.values()]
        point, pieces, at = pt.tensor(dtype="float64", shape=(sum(sizes),)), {}, 0
        for (variable, shape), size in zip(self.prior.inputs.items(), sizes, strict=True):
            piece = point[at : at + size].reshape(shape) if shape else point[at]
            is_whole = not variable.dtype.startswith("float")
            pieces[variable] = (pt.floor(piece) if is_whole else piece).astype(variable.dtype)
            at += size
        log_prior, *values = self.prior.outputs
        raw, clipped, ends = pt.dvectors(3)
        rows = dict(zip(self.span, (pt.constant(0, dtype="int64"), raw.shape[0]), strict=True))
        log_loss, *other = graph_replace(
            [x.outputs[0] for x in self.losses],
            dict(zip(self.losses[0].inputs, values, strict=True)) | rows,
            strict=False,
        )
        total = raw * log_loss
        for loss in other:
            total += clipped * (pt.clip(loss, ends[0], ends[1]) - ends[2])
        total = rewrite_pregrad((log_prior - total.sum()).astype("float64"))
        real = [x for x in pieces if x.dtype.startswith("float")]
        slopes = dict(zip(real, pt.grad(total, real, disconnected_inputs="ignore"), strict=True))
        slope = pt.concatenate(
            [
                slopes[x].ravel() if x in slopes else pt.zeros(n)
                for x, n in zip(pieces, sizes, strict=True)
            ]
        )
        outputs = graph_replace([total, slope.astype("float64")], pieces, strict=False)
        inputs = [*self.data, raw, *[clipped, ends] * len(other)]
        function = compile_function(
            [point, *inputs], outputs, mode="NUMBA", on_unused_input="ignore"
        )
        return compile_gradient(function.vm.jit_fn, sum(sizes), [(x.dtype, x.ndim) for x in inputs])
