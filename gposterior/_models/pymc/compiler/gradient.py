"""The gradient of a log posterior: the log prior, less a weighted sum of the rows' losses.

The weights are given last, so that what is compiled once serves every target of the sampler.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TypeAlias

from gposterior._core.lanes.gradient import Gradient
from gposterior._core.types import Array
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.compiler.by_row import ByRow
from gposterior._models.pymc.compiler.functions import compiling
from gposterior._models.pymc.compiler.pointwise import Pointwise
from gposterior._models.pymc.compiler.program.posterior import PosteriorGraph, PosteriorProgram
from gposterior._models.pymc.compiler.program.steps import Unsupported

Weighted: TypeAlias = Callable[[Sequence[Array], Array], Gradient]
"""It takes the weights of the first rows on each loss. Then it takes an array of the two ends that
the second loss is clipped to, and of what is subtracted from that."""


class Differentiated:
    """A log posterior, whose gradient is compiled when it is first asked for."""

    def __init__(self, prior: Batched, log_loss: ByRow, other: ByRow | None) -> None:
        self.prior = prior
        self.losses = [x.batched for x in (log_loss, other) if x]
        self.others = log_loss.others

    def __getstate__(self) -> dict[str, object]:
        return {"prior": self.prior, "losses": self.losses, "others": self.others}

    @cached_property
    def _translated(self) -> PosteriorGraph | None:
        with suppress(Unsupported):
            return PosteriorGraph(self.prior, self.losses, self.others)
        return None

    @cached_property
    def _pointwise(self) -> Pointwise | str:
        try:
            return Pointwise(self.prior, self.losses, self.others)
        except Exception as error:
            first_line = str(error).partition("\n")[0]
            return f"{type(error).__name__}: {first_line}"

    def failure(self) -> str | None:
        """Why no route could take it, if they have been tried."""
        outcome = vars(self).get("_pointwise")
        return outcome if isinstance(outcome, str) else None

    def as_program(
        self, example: Sequence[Array], data: Sequence[Array], rounds: int
    ) -> Weighted | None:
        """`example` is any value of the parameters."""
        with compiling(), suppress(Unsupported):
            if self._translated:
                return PosteriorProgram(self._translated, example, data, rounds).weighted
        return None

    def point_by_point(self, data: Sequence[Array]) -> Weighted | str:
        """Or why it cannot: the model has no gradient, or numba lacks one of its operations."""
        with compiling(refuse_object_mode=True):
            pointwise = self._pointwise
        return pointwise if isinstance(pointwise, str) else partial(pointwise.weighted, data)
