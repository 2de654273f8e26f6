"""Which loss a method plays. Most of the library passes this on without looking inside."""

from typing import NamedTuple

LossRange = tuple[float, float] | None


class Loss(NamedTuple):
    """A problem's own loss or its density power loss, either raw or clipped to a range."""

    loss_range: LossRange = None
    robustness: float | None = None

    @property
    def unclipped(self) -> "Loss":
        return self.on(None)

    def on(self, loss_range: LossRange) -> "Loss":
        return self._replace(loss_range=loss_range)


RAW = Loss()
