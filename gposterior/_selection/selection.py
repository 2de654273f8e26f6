"""The old name of `result`. Delete it once `_command/report.py` imports from there."""

from gposterior._selection.result import Selection

__all__ = ["Selection"]
