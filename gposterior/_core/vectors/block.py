"""A block of losses, with what one pass over it has found."""

from typing import NamedTuple

import numpy as np

from gposterior._core.loss import LossRange
from gposterior._core.types import Array, frozen
from gposterior._core.vectors.passes import extremes, first_extremes, rescale


class Block(NamedTuple):
    """Losses, rounds by nodes, and the least and greatest of each round."""

    losses: Array
    extremes: list[tuple[float, float]]

    @classmethod
    def of(cls, losses: Array) -> "Block":
        # Always read-only: nothing can write to a user's table, and kernels compile just once.
        view = frozen(np.ascontiguousarray(losses, dtype=np.float64))
        return cls(view, extremes(view))

    @classmethod
    def of_round(cls, row: Array) -> "Block":
        """From one row of floats, with the least overhead."""
        view = row[None] if row.flags.c_contiguous else row.copy()[None]
        view.setflags(write=False)
        return cls(view, [first_extremes(view)])

    def rows(self, span: slice) -> "Block":
        return Block(self.losses[span], self.extremes[span])

    def losses_on(self, loss_range: LossRange) -> Array:
        """Clipped to the range and mapped onto [0, 1]."""
        if loss_range is None:
            return self.losses
        out = np.empty(self.losses.shape)  # NumPy asks for huge pages, and numba does not.
        rescale(out, self.losses, *loss_range)
        return frozen(out)

    def ranged(self, loss_range: LossRange) -> "Block":
        """The block of `losses_on`, whose extremes need no new pass."""
        if loss_range is None:
            return self
        low, high = loss_range

        def onto_unit(loss: float) -> float:
            return (min(max(loss, low), high) - low) / (high - low)

        ends = [(onto_unit(least), onto_unit(most)) for least, most in self.extremes]
        return Block(self.losses_on(loss_range), ends)

    def first_invalid(self) -> tuple[int, int] | None:
        """The round and node of the first NaN or -inf."""
        for t, (low, _) in enumerate(self.extremes):
            if not low > -np.inf:
                return t, int(np.argmin(self.losses[t] > -np.inf))
        return None
