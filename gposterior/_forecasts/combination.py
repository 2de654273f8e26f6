"""A combined forecast, with its weights and how it compares."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from gposterior._core.diagnostics import warn
from gposterior._core.process import settings_kept
from gposterior._files import archive
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._forecasts import printing, saving, scores
from gposterior._forecasts.record import CombinationData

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
        """The combined forecast of each row. It is NaN where no expert has one."""
        data = data_of(self)
        return pd.Series(data.forecast, data.rows.copy(), name=scores.COMBINED, copy=True)

    @property
    def weights(self) -> pd.DataFrame:
        """The weights that made each row's forecast, rows by experts."""
        data = data_of(self)
        return pd.DataFrame(data.weights.copy(), data.rows.copy(), data.experts.copy(), copy=False)

    @cached_property
    @settings_kept()
    def _table(self) -> pd.DataFrame:
        return scores.table(data_of(self))

    @property
    def table(self) -> pd.DataFrame:
        """The rows `combined`, `mean` and `best convex`, and then one for each expert.

        `best convex` is chosen in hindsight, for each series apart. If an expert has one of those
        three names, the other row's is put in brackets.

        | column | meaning |
        |---|---|
        | `rows` | how many rows have an outcome and a forecast of its own; it is scored on those |
        | `loss` | the mean loss |
        | `rmse` | its root, for the squared loss |
        | `regret`, `bound` | as the methods of those names give them |
        | `guaranteed`, `realised` | the two parts of the bound |
        """
        return self._table.copy()

    @settings_kept()
    def regret(self, against: Any) -> float:
        """The combination's total loss less that of `against`, on the rows where it has a forecast.

        Args:
            against: An expert's label; `"best"`, the expert that gives the most regret in each
                series; `"mean"`; `"convex"`, the best convex combination; or weights, which each
                row renormalises over the experts that have a forecast.
        """
        return float(scores.against(data_of(self), against).regret.sum())

    @settings_kept()
    def bound(self, against: Any) -> float:
        """What `regret` stays under, for any data. Where it is NaN, the print gives the reason.

        It is the guarantee of the member that forgets nothing, plus the realised difference
        between what was played and that member. `table` has both parts.
        """
        data = data_of(self)
        return scores.bound(data, scores.against(data, against))

    @settings_kept()
    def plot(self) -> "Figure":
        """The forecasts, the weights over time, and the loss saved on the experts' mean."""
        from gposterior._forecasts.plots import plot_combination

        return plot_combination(data_of(self))

    @settings_kept()
    def save(self, path: archive.FilePath) -> None:
        """Write the result, with the experts' forecasts, to a file that `load` opens.

        An older file is replaced atomically.
        """
        archive.write(path, "Combination", saving.pack_combination(data_of(self)))


@opens("Combination")
def _open(saved: saving.Content, request: Request) -> Combination:
    warn(saved["diagnostics"], request.name)
    return Combination(saving.unpack_combination(saved))
