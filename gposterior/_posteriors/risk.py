"""The PAC-Bayes bound on the risk (Maurer 2004).

For a loss in [0, 1] on n independent rows, with probability 1 - δ every posterior has
kl(mean loss ‖ risk) ≤ (KL(posterior ‖ prior) + log(2√n / δ)) / n, where kl is the divergence
between two coins. The bound is the largest risk that this allows.
"""

import math

from scipy import optimize, special

from gposterior._core.arguments import probability
from gposterior._core.vectors.weights import expectation
from gposterior._posteriors import tables
from gposterior._posteriors.record import PosteriorData


def risk_bound(data: PosteriorData, delta: float) -> float:
    probability(delta, "delta")
    _require_assumptions(data)
    rounds = data.rounds
    mean_loss = expectation(data.weights, data.totals) / rounds
    mean_loss = min(max(mean_loss, 0.0), 1.0)
    divergence = tables.kl(data) - data.class_log_prior  # The data may have chosen the class.
    allowed = (divergence + math.log(2 * math.sqrt(rounds) / delta)) / rounds
    return _inverse_kl(mean_loss, allowed)


def _inverse_kl(mean: float, allowed: float) -> float:
    """The largest risk with kl(mean ‖ risk) ≤ allowed."""

    def excess(risk: float) -> float:
        return float(special.rel_entr(mean, risk) + special.rel_entr(1 - mean, 1 - risk)) - allowed

    almost_one = 1 - 1e-15
    if mean < almost_one and excess(almost_one) > 0:
        return optimize.brentq(excess, mean, almost_one, xtol=1e-14)
    return 1.0


def _require_assumptions(data: PosteriorData) -> None:
    strategy = data.strategy
    if strategy.auto_range:
        raise ValueError(
            "risk_bound needs a loss that was fixed before the data were seen, and "
            "loss_range='auto' chose this range in hindsight. Give loss_range=(low, high)."
        )
    if not data.nodes.has_scale or not data.rounds:
        raise ValueError("risk_bound needs a proper prior, and at least one row.")
    if math.isnan(data.class_log_prior):
        raise ValueError(
            "risk_bound counts the prior mass of this class, which is unknown in an endless family "
            "under your own class_prior. End the family, or leave out class_prior."
        )
    if not strategy.loss_range:
        model = data.require_rows("risk_bound with no loss_range").under(strategy.loss)
        for block in model.blocks(data.nodes.values):
            if not all(low >= 0 and high <= 1 for low, high in block.extremes):
                raise ValueError(
                    "risk_bound needs a bounded loss, and this one leaves [0, 1]. Give "
                    "loss_range=(low, high), chosen before the data are seen."
                )
