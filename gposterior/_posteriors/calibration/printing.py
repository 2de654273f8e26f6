"""What a calibration prints."""

import math

from gposterior._core.display import Display, number
from gposterior._posteriors.calibration.record import CalibrationData
from gposterior._posteriors.printing import range_note, shown_summary


def calibration_display(data: CalibrationData) -> Display:
    posterior = data.chosen
    title = f"{posterior.strategy.name} calibrated by {data.by}: η = {number(data.eta)}"
    if not math.isnan(data.eta_error):
        title += f" ± {data.eta_error:.2g}"
    rates = data.criterion.index
    notes = [
        f"{len(rates)} rates were tried, from {number(rates.min())} to {number(rates.max())}.",
        *range_note(posterior.strategy),
        *posterior.notes,
    ]
    return Display(title, shown_summary(posterior, data.var_names, data.prob), notes)
