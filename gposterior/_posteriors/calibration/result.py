"""The public `Calibration`: a learning rate that was chosen from the data."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from gposterior._core.diagnostics import warn
from gposterior._core.process import settings_kept
from gposterior._core.types import VarNames
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._posteriors.calibration.printing import calibration_display
from gposterior._posteriors.calibration.record import CalibrationData
from gposterior._posteriors.calibration.reliability import of_calibration
from gposterior._posteriors.calibration.saving import restored_calibration
from gposterior._posteriors.calibration.tables import rate_table
from gposterior._posteriors.result import Posterior

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Calibration(Result[CalibrationData], display=calibration_display):
    """What `calibrate` returns. It can be given to `compare` as a method.

    Examples:
        >>> y = np.random.default_rng(0).normal(0, 2, 100)  # twice as noisy as the model says
        >>> problem = gpo.Problem(stats.norm(0, 10), lambda x, y: (y[:, None] - x) ** 2 / 2, y)
        >>> round(gpo.calibrate(problem, by="coverage", random_seed=1).eta, 1)
        0.3
    """

    @property
    def eta(self) -> float:
        """The chosen rate."""
        return data_of(self).eta

    @property
    def eta_error(self) -> float:
        """Its error from the finite number of resamples, for `by="coverage"`. Otherwise NaN."""
        return data_of(self).eta_error

    @cached_property
    def posterior(self) -> Posterior:
        """The posterior at that rate."""
        return Posterior(data_of(self).chosen)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each rate that was tried, indexed by `eta`.

        It has the `criterion`, the `ess`, and each parameter's `mean`, `lower` and `upper`, in
        columns such as `"sigma lower"`.
        """
        return rate_table(data_of(self))

    @settings_kept()
    def plot(self, var_names: VarNames = None, *, axes: Any = None) -> "Figure":
        """The criterion against η, then each parameter's interval."""
        from gposterior._posteriors.calibration.plots import plot_calibration

        data = data_of(self)
        return plot_calibration(data, var_names or data.var_names, axes)


@opens("Calibration")
def _opened(data: CalibrationData, request: Request) -> Calibration:
    warn(of_calibration(data), request.name)
    return Calibration(restored_calibration(data, request))
