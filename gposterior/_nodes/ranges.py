"""The range of loss_range="auto": the narrowest that leaves Bayes's posterior alone.

A clipped log score is not proper, so a range that matters changes what is estimated.
"""

import numpy as np

from gposterior._core.types import Array
from gposterior._core.vectors.totals import Clip
from gposterior._core.vectors.weights import resample, total_variation
from gposterior._methods.strategy import AutoRange
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.sandwich_rate import determined_parameters

RATES = (1.0, 0.25)
"""The methods' posteriors are wider than Bayes's, so a wider one must be left alone too."""
_TOLERANCE = 0.01
_PADDINGS = np.array([0, *2.0 ** np.arange(-3, 60)])
_AT_ONCE = 8
_CELLS = 2**22


def auto_range(on_nodes: NodeLosses, eta: float = 1.0) -> AutoRange:
    """With `eta`, the posterior to leave alone is Bayes's rule at that rate."""
    if not on_nodes.model.rounds or (on_nodes.finite and _lies_in_unit_range(on_nodes)):
        return AutoRange((0.0, 1.0), is_natural=True)
    weights = np.exp(on_nodes.bayes if eta == 1 else on_nodes.tempered(on_nodes.totals(None), eta))
    low, high = _ends_under(on_nodes, weights)
    width = (high - low) or max(abs(low), 1.0)
    high = low + width
    raw = [on_nodes.tempered(on_nodes.totals(None), eta * rate) for rate in RATES]
    for paddings in np.split(width * _PADDINGS, len(_PADDINGS) // _AT_ONCE):
        clips = [Clip(low - x, high + x) for x in paddings.tolist()]
        clipped = on_nodes.clipped_totals(clips, "Choosing a range")
        for clip, totals in zip(clips, clipped, strict=True):
            moved = (
                total_variation(on_nodes.tempered(totals, eta * rate), log_weights)
                for rate, log_weights in zip(RATES, raw, strict=True)
            )
            if max(moved) < _TOLERANCE:
                return AutoRange((clip.low, clip.high), _parameters(on_nodes, eta))
    raise ValueError("No range leaves Bayes's posterior alone. Give loss_range=(low, high).")


def _lies_in_unit_range(on_nodes: NodeLosses) -> bool:
    return all(a >= 0 and b <= 1 for block in on_nodes.blocks() for a, b in block.extremes)


def _ends_under(on_nodes: NodeLosses, weights: Array) -> tuple[float, float]:
    size = min(max(_CELLS // on_nodes.model.rounds, 16), 2000)
    chosen: Array = np.unique(resample(weights, size, 0.5))
    losses = on_nodes.model.at_nodes(on_nodes.nodes.values, chosen)
    return float(losses.min()), float(losses.max())


def _parameters(on_nodes: NodeLosses, eta: float) -> int:
    """How many the data determine: d for a regular model, and fewer in a hierarchy."""
    own = on_nodes.heaviest_class(on_nodes.tempered(on_nodes.totals(None), eta))[1]
    if not own.model.dimensions:
        return 1
    loss = own.model.loss
    return max(round(determined_parameters(own, own.tempered(own.totals(None), eta), loss, eta)), 1)
