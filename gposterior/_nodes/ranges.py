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
"""The total variation by which clipping may move a posterior."""
_PADDINGS = np.array([0, *2.0 ** np.arange(-3, 60)])
"""What is tried on each side of the losses that the posterior meets, as a share of their span."""
_PADDINGS_PER_PASS = 8
_MOST_CELLS = 2**22
_FEWEST_DRAWS = 16
_MOST_DRAWS = 2000


def auto_range(on_nodes: NodeLosses, eta: float = 1.0) -> AutoRange:
    """With `eta`, the posterior to leave alone is Bayes's rule at that rate."""
    if not on_nodes.model.rounds or (on_nodes.finite and _lies_in_unit_range(on_nodes)):
        return AutoRange((0.0, 1.0), is_natural=True)
    log_weights = on_nodes.bayes if eta == 1 else _raw_posterior(on_nodes, eta)
    low, high = _extremes_under(on_nodes, np.exp(log_weights))
    width = high - low
    if not width:
        width = max(abs(low), 1.0)
    high = low + width
    raw_posteriors = [_raw_posterior(on_nodes, eta * rate) for rate in RATES]
    for paddings in np.split(width * _PADDINGS, len(_PADDINGS) // _PADDINGS_PER_PASS):
        clips = [Clip(low - x, high + x) for x in paddings.tolist()]
        clipped_totals = on_nodes.clipped_totals(clips, "Choosing a range")
        for clip, totals in zip(clips, clipped_totals, strict=True):
            distance = max(
                total_variation(on_nodes.tempered(totals, eta * rate), raw_posterior)
                for rate, raw_posterior in zip(RATES, raw_posteriors, strict=True)
            )
            if distance < _TOLERANCE:
                return AutoRange((clip.low, clip.high), _parameters(on_nodes, eta))
    raise ValueError("No range leaves Bayes's posterior alone. Give loss_range=(low, high).")


def _raw_posterior(on_nodes: NodeLosses, eta: float) -> Array:
    """The log weights of Bayes's rule at that rate, with no clipping."""
    return on_nodes.tempered(on_nodes.totals(None), eta)


def _lies_in_unit_range(on_nodes: NodeLosses) -> bool:
    extremes = (pair for block in on_nodes.blocks() for pair in block.extremes)
    return all(low >= 0 and high <= 1 for low, high in extremes)


def _extremes_under(on_nodes: NodeLosses, weights: Array) -> tuple[float, float]:
    """The least and the greatest loss of any row, at draws from the weights."""
    size = min(max(_MOST_CELLS // on_nodes.model.rounds, _FEWEST_DRAWS), _MOST_DRAWS)
    draws: Array = np.unique(resample(weights, size, 0.5))
    losses = on_nodes.model.at_nodes(on_nodes.nodes.values, draws)
    return float(losses.min()), float(losses.max())


def _parameters(on_nodes: NodeLosses, eta: float) -> int:
    """How many the data determine: d for a regular model, and fewer in a hierarchy."""
    _, on_class = on_nodes.heaviest_class(_raw_posterior(on_nodes, eta))
    if not on_class.model.dimensions:
        return 1
    log_weights = _raw_posterior(on_class, eta)
    parameters = determined_parameters(on_class, log_weights, on_class.model.loss, eta)
    return max(round(parameters), 1)
