"""What a check can say, and the few things that checks have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd
from scipy import special

from gposterior._files.registry import stored
from gposterior._fits.fit import Fit, Missing

LEVEL = 0.01


@stored("curves")
@dataclass(frozen=True, eq=False, kw_only=True)
class Curves:
    """The data of a plot along the rows or units. The report saves it, and draws it on its page."""

    title: str
    description: str
    """For a reader who cannot see it."""
    values: pd.DataFrame
    """A column for each curve. The index has the label of each unit's first row."""
    unit_name: str = "rows"
    limit: float | None = None
    """Dotted lines are drawn at plus and minus this."""


@dataclass(frozen=True, eq=False)
class Finding:
    text: str
    """What is wrong, with its figures, and what to do."""
    quantities: Sequence[str] = ()
    """Those that it affects, which the page plots first."""
    plot: Curves | None = None


@dataclass(frozen=True, eq=False)
class Pass:
    text: str
    plot: Curves | None = None


Verdict: TypeAlias = Finding | Pass | Missing
Check: TypeAlias = Callable[[Fit], Verdict]


def critical_value(tests: int) -> float:
    """Of a standard normal statistic, two-sided, with Bonferroni's correction."""
    return float(-special.ndtri(LEVEL / 2 / max(tests, 1)))


def listed(items: Sequence[object], most: int = 4) -> str:
    """As in "a, b and 3 more"."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"
