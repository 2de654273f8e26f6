"""Several methods, played on the same nodes and scored on the same loss."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from gposterior._core.diagnostics import warn
from gposterior._core.loss import LossRange
from gposterior._core.process import settings_kept
from gposterior._core.types import VarNames
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._posteriors.runs.printing import comparison_display
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.reliability import of_comparison
from gposterior._posteriors.runs.result import Run
from gposterior._posteriors.runs.saving import restored_run
from gposterior._posteriors.runs.tables import comparison_table
from gposterior._posteriors.saving import given_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison(Result[dict[str, RunData]], Mapping[str, Run], display=comparison_display):
    """What `compare` returns: a mapping from each method's label to its `Run`.

    Examples:
        >>> losses = np.tile([[0.0, 1.0], [0.6, 0.4]], (50, 1))
        >>> result = gpo.compare(losses, ["hedge", "abnormal"], loss_range=None)
        >>> result.table[["loss", "regret", "bound"]].round(1)
                  loss  regret  bound
        method
        hedge     31.2     1.2    8.8
        abnormal  31.2     1.2   54.4
    """

    @cached_property
    def _runs(self) -> dict[str, Run]:
        return {label: Run(run) for label, run in data_of(self).items()}

    @cached_property
    def _table(self) -> pd.DataFrame:
        return comparison_table(data_of(self))

    def __getitem__(self, label: str) -> Run:
        # A method's name may be in any letter case, and a `Regularizer` stands for its name.
        for key in (label, str(label).lower(), getattr(label, "name", None)):
            if key in self._runs:
                return self._runs[key]
        raise KeyError(f"{label!r} was not compared. These were: {list(self._runs)}.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    @property
    def loss_range(self) -> LossRange:
        """The range that every row is scored on."""
        return next(iter(self.values())).loss_range

    @property
    def table(self) -> pd.DataFrame:
        """One row for each method.

        | column | meaning |
        |---|---|
        | `loss` | total loss, on `loss_range` |
        | `log_score` | one-step-ahead log score, if exp(-raw loss) is a density |
        | `gain`, `gain_se` | log score less Bayes's, and its standard error over the rounds |
        | `regret`, `regret_error` | against the terminal Bayesian posterior; Monte Carlo error |
        | `bound` | the guarantee on that regret, or NaN |
        | `eta`, `kl`, `ess`, `pareto_k` | of the final posterior |
        | `clipped` | the share of losses outside the range |
        """
        return self._table.copy()

    def summary(self, var_names: VarNames = None, *, prob: float = 0.95) -> pd.DataFrame:
        """Every method's `Posterior.summary`, indexed by method and parameter."""
        parts = {label: run.posterior.summary(var_names, prob=prob) for label, run in self.items()}
        return pd.concat(parts, names=["method"])

    @settings_kept()
    def plot(self, var_names: VarNames = None, *, axes: Any = None) -> "Figure":
        """Regret against its bound, the gain on Bayes, the effective size, and the marginals."""
        from gposterior._posteriors.runs.plots import plot_runs

        return plot_runs(data_of(self), var_names, axes, marginals=True)


@opens("Comparison")
def _opened(runs: dict[str, RunData], request: Request) -> Comparison:
    warn(of_comparison(runs), request.name)
    model = given_model(request)
    return Comparison({label: restored_run(run, model, request) for label, run in runs.items()})
