"""What a reader of a result should know, though the result is right."""

import math

import numpy as np

from gposterior._core.display import number
from gposterior._core.loss import RAW
from gposterior._core.types import Array, named
from gposterior._core.vectors.weights import total_variation
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._models.variables import layout_of
from gposterior._nodes.losses import NodeLosses
from gposterior._posteriors import draws
from gposterior._posteriors.printing import range_ends

_NOTICEABLE = 0.02
"""In total variation."""
_LEAST_SPREAD = 0.05
_MOST_SPREAD = 5.0
"""Of a round's losses, for a rate that is made for losses in [0, 1]."""


def on_range(on_nodes: NodeLosses, strategy: Strategy) -> list[str]:
    """How far a user's own range moves Bayes's posterior."""
    if not strategy.loss_range or strategy.auto_range:
        return []
    if strategy.loss.unclipped != RAW or not on_nodes.has_bayes:
        return []
    clipped = on_nodes.tempered(on_nodes.totals(strategy.loss_range), strategy.width)
    distance = total_variation(clipped, on_nodes.bayes)
    if distance < _NOTICEABLE:
        return []
    shift = _largest_shift(on_nodes, np.exp(clipped))
    return [
        f"Clipping to {range_ends(strategy)} changes what is estimated: it moves Bayes's posterior "
        f"by {distance:.2f} in total variation{shift}. loss_range='auto' would not."
    ]


def _largest_shift(on_nodes: NodeLosses, clipped_weights: Array) -> str:
    """A clause on the mean that clipping moves by the most sds, or no text."""
    model = on_nodes.model
    values = on_nodes.nodes.values
    if not model.prior or not named(values):
        return ""
    raw_weights = np.exp(on_nodes.bayes)
    columns = draws.scalars_at(model, values, draws.plotted(values, layout_of(model)))
    shifts = []
    for name, column in columns.items():
        with np.errstate(all="ignore"):
            before = float(raw_weights @ column)
            after = float(clipped_weights @ column)
            sds = abs(after - before) / np.sqrt(raw_weights @ (column - before) ** 2)
        if math.isfinite(sds):
            shifts.append((sds, name, before, after))
    if not shifts:
        return ""
    sds, name, before, after = max(shifts)
    resolution = abs(after - before) / 10
    return (
        f", and the mean of {name} from {number(before, resolution)} to about "
        f"{number(after, resolution)} ({sds:.1f} sd)"
    )


def on_rate(strategy: Strategy) -> list[str]:
    if strategy.rate_origin != "sandwich":
        return []
    return [
        f"The rate of {strategy.title} was chosen in hindsight, so that its spread matches the "
        "sandwich's on average."
    ]


def on_method(on_nodes: NodeLosses, strategy: Strategy, player: Player) -> list[str]:
    """Why the method does not suit this problem, if it does not."""
    scale_note = _on_scale(strategy, player) if on_nodes.finite else []
    if scale_note:
        return scale_note
    dimensions = max(x.model.dimensions for x in on_nodes.classes or [on_nodes])
    if strategy.method == "chi2" and dimensions > 2:
        return [
            "Beyond two parameters chi2 stays almost as wide as the prior, since its divergence "
            "grows exponentially with their number. Do not read it as an estimate."
        ]
    return []


def _on_scale(strategy: Strategy, player: Player) -> list[str]:
    if not (player.rate_assumes_unit_losses and strategy.has_default_rate):
        return []
    if 0 < player.spread < _LEAST_SPREAD:
        fault = "small for it, so it hardly learns"
    elif player.spread > _MOST_SPREAD:
        fault = "large for it, so it overreacts"
    else:
        return []
    advice = "Set loss_range"
    if player.adapts_to_auto_range:
        advice += ", or eta='adaptive'"
    return [
        f"The rate of {strategy.name} is made for losses in [0, 1], and those of a round differ by "
        f"up to {number(player.spread)}. That scale is far too {fault}. {advice}."
    ]
