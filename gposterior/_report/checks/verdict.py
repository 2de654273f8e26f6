"""What a check can say. Field names of the plots are keys of saved files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import pandas as pd
from scipy import special

from gposterior._core.display import roughly
from gposterior._files.registry import stored
from gposterior._fits.fit import Fit, Missing
from gposterior._models.remedy import Remedy

LEVEL = 0.005
SORTED = Missing("The rows look sorted by the outcome. If their order is time, pass time=True.")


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


@stored("scatter")
@dataclass(frozen=True, eq=False, kw_only=True)
class Scatter:
    """The data of a plot of points. If their x is text, each gets a line of its own."""

    title: str
    description: str
    x_label: str
    y_label: str
    points: pd.DataFrame
    """The columns `x` and `y`, under the rows' labels."""
    curves: dict[str, pd.Series] = field(default_factory=dict)
    """Each is y by x. NaN breaks a curve."""
    marked: Sequence[int] = ()
    """The positions of the points that are shown with their labels."""
    reference: float | None = None
    """A line is drawn at this y."""


Plot: TypeAlias = Curves | Scatter


@dataclass(frozen=True, eq=False)
class Finding:
    text: str
    """What is wrong, with its figures, and what that does to the reported quantities."""
    quantities: Sequence[str] = ()
    """Those that it affects, which the page plots first."""
    plot: Plot | None = None
    remedy: Remedy | None = None
    gain: float = 0.0
    """About how much log-likelihood the remedy would gain. The greatest is taken as the cause."""
    precedes: Sequence[str] = ()
    follows: Sequence[str] = ()
    """The kinds that it goes before and after, whatever they gain."""
    may_be_symptom: bool = True
    """Whether another fault of the likelihood can cause it."""


@dataclass(frozen=True, eq=False)
class Pass:
    text: str
    plot: Plot | None = None
    is_weak: bool = False
    """Whether the data are too few for it to have shown even a large fault."""
    is_notable: bool = False
    """Whether the print must have its text."""


class Inapplicable(NamedTuple):
    """This model cannot have the fault, as a normal one cannot be overdispersed."""

    reason: str


Verdict: TypeAlias = Finding | Pass | Missing | Inapplicable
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


def about(gain: float) -> str:
    """A gain in log-likelihood, to the two digits that an approximate one has."""
    return f"about {roughly(gain)} nats"
