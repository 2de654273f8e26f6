"""The warning that a result cannot be trusted."""

import sys
import warnings
from collections.abc import Iterable
from types import FrameType


class ReliabilityWarning(UserWarning):
    """The numbers cannot be trusted. The message says why, and what to do.

    Examples:
        Turn doubtful results into errors:

        >>> with warnings.catch_warnings():
        ...     warnings.simplefilter("error", gpo.ReliabilityWarning)
        ...     post = gpo.posterior([[0.0, 1.0]])
    """


def warn(doubts: Iterable[str], about: str) -> None:
    """Raise one warning for all the doubts, pointing at the user's own line."""
    if text := " ".join(doubts):
        level = 1
        frame: FrameType | None = sys._getframe()
        while frame and frame.f_globals.get("__name__", "").startswith(("gposterior", "functools")):
            frame, level = frame.f_back, level + 1
        warnings.warn(f"{about}: {text}", ReliabilityWarning, stacklevel=level)
