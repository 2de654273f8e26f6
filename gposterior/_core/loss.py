"""Which loss a method plays."""

from typing import NamedTuple

LossRange = tuple[float, float] | None


class Loss(NamedTuple):
    """Which of a model's losses: its own or the density power loss, raw or on a range."""

    loss_range: LossRange = None
    robustness: float | None = None


RAW = Loss()
