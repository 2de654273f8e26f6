"""A learning rate that was chosen from the data."""

import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from gposterior._core.diagnostics import warn
from gposterior._core.display import Display, number
from gposterior._core.process import settings_kept
from gposterior._core.types import VarNames
from gposterior._core.vectors.weights import effective_size
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._posteriors.calibration.record import (
    CalibrationData,
    intervals_by_rate,
    of_calibration,
)
from gposterior._posteriors.printing import range_note, shown_summary
from gposterior._posteriors.result import Posterior
from gposterior._posteriors.saving import given_model, restored

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def calibration_display(data: CalibrationData) -> Display:
    chosen, tried = data.posteriors[data.eta], data.criterion.index
    title = f"{chosen.strategy.name} calibrated by {data.by}: η = {number(data.eta)}"
    title += f" ± {data.eta_error:.2g}" * (not math.isnan(data.eta_error))
    note = f"{len(tried)} rates were tried, from {number(tried.min())} to {number(tried.max())}."
    notes = [note, *range_note(chosen.strategy), *chosen.notes]
    return Display(title, shown_summary(chosen, data.var_names, data.prob), notes)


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
        return Posterior(data_of(self).posteriors[self.eta])

    @property
    def table(self) -> pd.DataFrame:
        """One row for each rate that was tried, indexed by `eta`.

        It has the `criterion`, the `ess`, and each parameter's `mean`, `lower` and `upper`, in
        columns such as `"sigma lower"`.
        """
        data = data_of(self)
        table = data.criterion.to_frame("criterion")
        table["ess"] = [effective_size(data.posteriors[eta].log_weights) for eta in table.index]
        if not data.posteriors[data.eta].has_values:
            return table
        intervals = intervals_by_rate(data, data.var_names)
        intervals.columns = [f"{name} {part}" for name, part in intervals.columns]
        return table.join(intervals)

    @settings_kept()
    def plot(self, var_names: VarNames = None, *, axes: Any = None) -> "Figure":
        """The criterion against η, then each parameter's interval."""
        from gposterior._posteriors.calibration.plots import plot_calibration

        return plot_calibration(data_of(self), var_names or data_of(self).var_names, axes)


@opens("Calibration")
def _opened(data: CalibrationData, request: Request) -> Calibration:
    warn(of_calibration(data), request.name)
    model = given_model(request)
    posteriors = {eta: restored(x, model, request) for eta, x in data.posteriors.items()}
    return Calibration(replace(data, posteriors=posteriors))
