"""What each result prints. A figure that means nothing for the problem is left out."""

import math

import pandas as pd

from gposterior._core.display import Display, column, intervals, number
from gposterior._core.loss import RAW
from gposterior._core.types import VarNames
from gposterior._core.vectors.weights import effective_size
from gposterior._methods.strategy import Strategy
from gposterior._posteriors import tables
from gposterior._posteriors.record import PosteriorData


def range_note(strategy: Strategy) -> list[str]:
    if not strategy.loss_range:
        return []
    low, high = (number(end, strategy.width / 100) for end in strategy.loss_range)
    if strategy.auto_range:
        return [
            f"Losses are rescaled to [0, 1] from ({low}, {high}), a range chosen in hindsight so "
            "that clipping to it leaves Bayes's posterior as it is."
        ]
    return [f"Losses are clipped to ({low}, {high}), and rescaled to [0, 1]."]


def shown_summary(
    data: PosteriorData, var_names: VarNames = None, prob: float = 0.95
) -> pd.DataFrame:
    if data.has_values:
        return intervals(tables.summary(data, var_names, prob))
    heaviest = tables.experts(data).nlargest(10, "weight")
    return heaviest.assign(loss=column(heaviest["loss"]).array)


def _heaviest(data: PosteriorData) -> list[str]:
    if not data.has_values or data.experts is None or isinstance(data.experts, pd.RangeIndex):
        return []
    top = tables.experts(data)["weight"].nlargest(5).items()
    return ["The heaviest experts: " + ", ".join(f"{label} {w:.3f}" for label, w in top) + "."]


def posterior(data: PosteriorData) -> Display:
    facts = [f"η {number(data.eta)}"] * (not math.isnan(data.eta))
    facts += [f"KL {number(kl)}"] if not math.isnan(kl := tables.kl(data)) else []
    facts.append(f"ESS {number(effective_size(data.log_weights))} of {len(data.nodes):,} nodes")
    if not (math.isnan(data.log_evidence) or data.strategy.loss.unclipped != RAW):
        error = tables.evidence_error(data)
        value = (
            f"{data.log_evidence:.2f}" if abs(data.log_evidence) > 1 else number(data.log_evidence)
        )
        tempered = " at this η" * (data.eta != 1)
        facts.append(f"log evidence{tempered} {value}" + f" ± {error:.2g}" * (error > 0))
    title = f"{data.strategy.title} posterior after {data.rounds:,} rounds"
    notes = [", ".join(facts), *_heaviest(data), *range_note(data.strategy), *data.notes]
    return Display(title, shown_summary(data), notes)
