"""The reasons to doubt a calibration."""

from gposterior._core.diagnostics import Diagnostic
from gposterior._posteriors.calibration.record import CalibrationData
from gposterior._posteriors.reliability import of_posterior


def of_calibration(data: CalibrationData) -> list[Diagnostic]:
    return [*data.diagnostics, *of_posterior(data.chosen)]
