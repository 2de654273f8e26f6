"""Whether another method predicts each row from those before it better than Bayes does."""

from gposterior._fits.fit import Fit, Missing, Rival
from gposterior._report.checks.verdict import Finding, Pass, Verdict

_LEAST_GAIN = 5.0
"""On a right model, no method gains so many nats on Bayes with a chance above e⁻⁵."""


def prediction(fit: Fit) -> Verdict:
    if isinstance(fit.rivals, Missing):
        return fit.rivals
    if not fit.rivals:
        return Missing("No other method has a log score to set beside Bayes's.")

    better = [x for x in fit.rivals if x.gain > max(2 * x.gain_error, _LEAST_GAIN)]
    best = max(better or fit.rivals, key=lambda rival: rival.gain)
    if not better:
        side = "ahead" if best.gain > 0 else "behind"
        return Pass(
            f"No method clearly predicts better than Bayes. The best, {best.title}, is "
            f"{_nats(best)} {side}."
        )
    return Finding(
        f"{best.title} predicts each row from those before it better than Bayes does, by "
        f"{_nats(best)} in all. A right model would not allow that. Predict with {best.call}, and "
        "pass calibrated=True to predict."
    )


def _nats(rival: Rival) -> str:
    return f"{abs(rival.gain):.1f} ± {rival.gain_error:.1f} nats"
