"""How a calibration from a file gets back the model and regularizer that are not stored."""

from dataclasses import replace

from gposterior._files.registry import Request
from gposterior._posteriors.calibration.record import CalibrationData
from gposterior._posteriors.saving import given_model, restored


def restored_calibration(data: CalibrationData, request: Request) -> CalibrationData:
    model = given_model(request)
    posteriors = {eta: restored(x, model, request) for eta, x in data.posteriors.items()}
    return replace(data, posteriors=posteriors)
