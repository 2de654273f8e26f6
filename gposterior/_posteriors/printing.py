"""What a posterior prints. A figure that means nothing for the problem is left out."""

import math

import pandas as pd

from gposterior._core.display import Display, column, intervals, number
from gposterior._core.loss import RAW
from gposterior._core.types import VarNames
from gposterior._core.vectors.weights import effective_size
from gposterior._methods.strategy import Strategy
from gposterior._posteriors import tables
from gposterior._posteriors.record import PosteriorData

_EXPERTS_IN_A_TABLE = 10
_EXPERTS_IN_A_NOTE = 5


def range_ends(strategy: Strategy) -> str:
    """Its loss range as "(low, high)", with enough digits to tell the two apart."""
    assert strategy.loss_range
    low, high = (number(end, strategy.width / 100) for end in strategy.loss_range)
    return f"({low}, {high})"


def range_note(strategy: Strategy) -> list[str]:
    if not strategy.loss_range:
        return []
    ends = range_ends(strategy)
    if strategy.auto_range:
        return [
            f"Losses are rescaled to [0, 1] from {ends}, a range chosen in hindsight so "
            "that clipping to it leaves Bayes's posterior as it is."
        ]
    return [f"Losses are clipped to {ends}, and rescaled to [0, 1]."]


def shown_summary(
    data: PosteriorData, var_names: VarNames = None, prob: float = 0.95
) -> pd.DataFrame:
    if data.has_values:
        return intervals(tables.summary(data, var_names, prob))
    heaviest = tables.experts(data).nlargest(_EXPERTS_IN_A_TABLE, "weight")
    return heaviest.assign(loss=column(heaviest["loss"]).array)


def posterior_display(data: PosteriorData) -> Display:
    title = f"{data.strategy.title} posterior after {data.rounds:,} rounds"
    notes = [_figures(data), *_heaviest_note(data), *range_note(data.strategy), *data.notes]
    return Display(title, shown_summary(data), notes)


def _figures(data: PosteriorData) -> str:
    figures = []
    if not math.isnan(data.eta):
        figures.append(f"η {number(data.eta)}")
    kl = tables.kl(data)
    if not math.isnan(kl):
        figures.append(f"KL {number(kl)}")
    figures.append(f"ESS {number(effective_size(data.log_weights))} of {len(data.nodes):,} nodes")
    if not math.isnan(data.log_evidence) and data.strategy.loss.unclipped == RAW:
        figures.append(_evidence(data))
    return ", ".join(figures)


def _evidence(data: PosteriorData) -> str:
    words = "log evidence"
    if data.eta != 1:
        words += " at this η"
    if abs(data.log_evidence) > 1:
        words += f" {data.log_evidence:.2f}"
    else:
        words += f" {number(data.log_evidence)}"
    error = tables.evidence_error(data)
    if error > 0:
        words += f" ± {error:.2g}"
    return words


def _heaviest_note(data: PosteriorData) -> list[str]:
    """For labelled experts with parameter values, since the table then shows the parameters."""
    if not data.has_values or data.experts is None or isinstance(data.experts, pd.RangeIndex):
        return []
    heaviest = tables.experts(data)["weight"].nlargest(_EXPERTS_IN_A_NOTE)
    listed = ", ".join(f"{label} {weight:.3f}" for label, weight in heaviest.items())
    return [f"The heaviest experts: {listed}."]
