"""A combined forecast, with its weights and how it compares."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import warn
from gposterior._core.process import settings_kept
from gposterior._files import archive
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._forecasts import printing, saving
from gposterior._forecasts.record import CombinationData
from gposterior._forecasts.scoring import scores, summary
from gposterior._forecasts.scoring.comparators import COMBINED

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Combination(Result[CombinationData], display=printing.display):
    """What `combine` returns.

    Examples:
        >>> result = gpo.combine({"a": [1, 2, 3], "b": [3, 4, 5]}, [1.5, 2.5, np.nan])
        >>> result.forecast.round(2).tolist()
        [2.0, 2.41, 3.89]
        >>> result.regret("a") <= result.bound("a")
        True
    """

    @property
    def forecast(self) -> pd.Series:
        """The combined forecast of each row. It is NaN where no expert has one.

        If the table named its times, there is an entry for each series, issue, time and level.
        """
        data = data_of(self)
        return pd.Series(data.forecast, data.rows.copy(), name=COMBINED, copy=True)

    @property
    def weights(self) -> pd.DataFrame:
        """The weights that made each row's forecast, before any quantiles were sorted."""
        data = data_of(self)
        return pd.DataFrame(data.weights.copy(), data.rows.copy(), data.experts.copy(), copy=False)

    @property
    def wild(self) -> pd.DataFrame:
        """The forecasts that got no weight because they were far from the others.

        Each has its row's label, its `expert` and `value`, and the row's `median`.
        """
        data = data_of(self)
        rows, experts = np.divmod(data.wild, len(data.experts))
        columns = {
            "expert": data.experts.to_flat_index()[experts],
            "value": data.forecasts[rows, experts],
            "median": data.median[rows],
        }
        return pd.DataFrame(columns, data.rows[rows])

    @cached_property
    @settings_kept()
    def _summary(self) -> summary.Summary:
        return summary.summarise(data_of(self))

    @property
    @settings_kept()
    def table(self) -> pd.DataFrame:
        """The rows `combined`, `mean`, `best convex` and `median`, and then one for each expert.

        `best convex` is chosen in hindsight, for each series apart. If an expert has one of those
        four names, the other row's is put in brackets. The experts are ranked by `relative`, but
        those with forecasts at under ten issues or times, and under half of them, come last.

        | column | meaning |
        |---|---|
        | `rows` | how many rows have an outcome and a forecast of its own; it is scored on those |
        | `loss` | the mean loss |
        | `rmse` | its root, for the squared loss |
        | `wis` | the weighted interval score, if the levels are a median and central intervals |
        | `regret`, `bound` | as the methods of those names give them |
        | `guaranteed`, `realised` | the two parts of the bound |
        | `relative` | `loss`, or `rmse`, over the median's: a geometric mean over the series |
        | `p_value` | of a two-sided test that `relative` is 1, allowing for dependence in time |
        | `coverage_50`, … | the share of the outcomes that fell in each central interval |
        """
        return summary.table(data_of(self), self._summary)

    @property
    @settings_kept()
    def table_by_series(self) -> pd.DataFrame:
        """`table` for each series that has a scored row, without the test.

        The last level of its index is called `forecaster`.
        """
        return summary.table_by_series(data_of(self), self._summary)

    @settings_kept()
    def regret(self, against: Any) -> float:
        """The combination's total loss less that of `against`, on the rows where it has a forecast.

        Args:
            against: An expert's label; `"best"`, the expert that gives the most regret in each
                series; `"mean"`; `"median"`; `"convex"`, the best convex combination; or weights,
                which each row renormalises over the experts that have a forecast.
        """
        return float(scores.against(data_of(self), against).regret.sum())

    @settings_kept()
    def bound(self, against: Any) -> float:
        """What `regret` stays under, for any data. Where it is NaN, the print gives the reason.

        It is the guarantee of the member that forgets nothing, plus the realised difference
        between what was played and that member. `table` has both parts.
        """
        data = data_of(self)
        return math.nan if data.no_bound else float(scores.against(data, against).bound().sum())

    @settings_kept()
    def plot(self) -> "Figure":
        """The forecasts, the weights over time, and the loss saved on the experts' median."""
        from gposterior._forecasts.plots import plot_combination

        return plot_combination(data_of(self))

    @settings_kept()
    def save(self, path: archive.FilePath) -> None:
        """Write the result, with the experts' forecasts, to a file that `load` opens.

        An older file is replaced atomically.
        """
        archive.write(path, "Combination", saving.pack(data_of(self)))


@opens("Combination")
def _open(saved: saving.Content, request: Request) -> Combination:
    warn(saved["diagnostics"], request.name)
    return Combination(saving.unpack(saved))
