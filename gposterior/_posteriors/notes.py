"""What a reader of a result should know, though the result is right."""

import math

import numpy as np

from gposterior._core.display import number
from gposterior._core.loss import RAW
from gposterior._core.types import named
from gposterior._core.vectors.weights import total_variation
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._models.variables import layout_of
from gposterior._nodes.losses import NodeLosses
from gposterior._posteriors import draws

_NOTICEABLE = 0.02
"""In total variation."""
_USUAL_SPREADS = 0.05, 5.0


def on_range(on_nodes: NodeLosses, strategy: Strategy) -> list[str]:
    """How far a user's own range moves Bayes's posterior."""
    if (
        not strategy.loss_range
        or strategy.auto_range
        or strategy.loss.unclipped != RAW
        or not on_nodes.has_bayes
    ):
        return []
    clipped = on_nodes.tempered(on_nodes.totals(strategy.loss_range), strategy.width)
    if (distance := total_variation(clipped, on_nodes.bayes)) < _NOTICEABLE:
        return []
    ends = ", ".join(number(end, strategy.width / 100) for end in strategy.loss_range)
    return [
        f"Clipping to ({ends}) changes what is estimated: it moves Bayes's posterior by "
        f"{distance:.2f} in total variation{_largest_shift(on_nodes, np.exp(clipped))}. "
        "loss_range='auto' would not."
    ]


def _largest_shift(on_nodes: NodeLosses, clipped: np.ndarray) -> str:
    model, raw = on_nodes.model, np.exp(on_nodes.bayes)
    if not model.prior or not named(values := on_nodes.nodes.values):
        return ""
    shifts = []
    for name, x in draws.scalars_at(model, values, draws.plotted(values, layout_of(model))).items():
        with np.errstate(all="ignore"):
            before, after = float(raw @ x), float(clipped @ x)
            sds = abs(after - before) / np.sqrt(raw @ (x - before) ** 2)
        shifts += [(sds, name, before, after)] * math.isfinite(sds)
    if not shifts:
        return ""
    sds, name, before, after = max(shifts)
    means = [number(x, abs(after - before) / 10) for x in (before, after)]
    return f", and the mean of {name} from {means[0]} to about {means[1]} ({sds:.1f} sd)"


def on_rate(strategy: Strategy) -> list[str]:
    if strategy.rate_origin != "sandwich":
        return []
    return [
        f"The rate of {strategy.title} was chosen in hindsight, so that its spread matches the "
        "sandwich's on average."
    ]


def on_method(on_nodes: NodeLosses, strategy: Strategy, player: Player) -> list[str]:
    name, parts = strategy.name, on_nodes.classes or [on_nodes]
    if on_nodes.finite and player.rate_assumes_unit_losses and strategy.has_default_rate:
        small, large = 0 < player.spread < _USUAL_SPREADS[0], player.spread > _USUAL_SPREADS[1]
        if small or large:
            fault = (
                "small for it, so it hardly learns" if small else "large for it, so it overreacts"
            )
            mend = "Set loss_range" + ", or eta='adaptive'" * player.adapts_to_auto_range
            return [
                f"The rate of {name} is made for losses in [0, 1], and those of a round differ by "
                f"up to {number(player.spread)}. That scale is far too {fault}. {mend}."
            ]
    most = max(x.model.dimensions for x in parts)
    if strategy.method == "chi2" and most > 2:
        return [
            "Beyond two parameters chi2 stays almost as wide as the prior, since its divergence "
            "grows exponentially with their number. Do not read it as an estimate."
        ]
    return []
