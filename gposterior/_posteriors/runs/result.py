"""A run: one method played round by round, with its regret and its guarantee."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from gposterior._core.arguments import positive_number
from gposterior._core.diagnostics import warn
from gposterior._core.loss import LossRange
from gposterior._core.process import settings_kept
from gposterior._core.types import Array, VarNames, frozen
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._posteriors.result import Posterior
from gposterior._posteriors.runs import regret
from gposterior._posteriors.runs.printing import run_display
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.regret import Comparator
from gposterior._posteriors.runs.reliability import of_run
from gposterior._posteriors.runs.saving import restored_run
from gposterior._posteriors.runs.tables import clipped_share, history_table
from gposterior._posteriors.saving import given_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run(Result[RunData], display=run_display):
    """A method's online path, as `run` and `compare` give it.

    Wherever it is taken, `against` is `"best"` (the best node in hindsight), `"bayes"` (the
    terminal Bayesian posterior), a `Posterior`, or one weight for each node. Labelled weights are
    matched to the experts by label.

    Examples:
        >>> run = gpo.run(np.tile([[0.0, 1.0], [0.6, 0.4]], (50, 1)), "abnormal")
        >>> round(run.regret(), 2), round(run.bound(), 2)
        (1.18, 54.44)
    """

    @property
    def losses(self) -> Array:
        """The expected loss that the method paid in each round."""
        return frozen(data_of(self).losses)

    @cached_property
    def posterior(self) -> Posterior:
        """The weights after the last round."""
        return Posterior(data_of(self).posterior)

    @property
    def loss_range(self) -> LossRange:
        """The range whose units the losses, regret and bound are in, if any."""
        return data_of(self).scoring.loss_range

    @property
    def log_score(self) -> float:
        """Σ log E exp(-raw loss), each round under the weights from before it. Higher is better."""
        return float(data_of(self).history.get().log_scores.sum())

    @property
    def clipped(self) -> float:
        """The share of losses that fell outside `loss_range`, under the method's weights."""
        return clipped_share(data_of(self))

    @property
    def history(self) -> pd.DataFrame:
        """One row for each round, under the data's own labels.

        `loss` and `log_score` are the round's; `gain` is that score less Bayes's, so that it is
        positive where the method predicted better; `regret` is cumulative, against the terminal
        Bayesian posterior; `eta`, `ess` and `clipped` describe the weights that were played.
        """
        return history_table(data_of(self))

    def regret(self, against: Any = "best") -> float:
        """The method's total loss, less the expected total loss under `against`."""
        return regret.regret(data_of(self), self._comparator(against))

    def regret_error(self, against: Any = "best") -> float:
        """The Monte Carlo error of `regret`: zero for a table, and NaN for a grid or own nodes."""
        return regret.error(data_of(self), self._comparator(against))

    def quantile_regret(self, eps: float) -> float:
        """Regret against the last expert of the best share `eps` of the prior."""
        if positive_number(eps, "eps") > 1:
            raise ValueError(f"eps is a share of the prior, at most 1, not {eps}.")
        return regret.regret(data_of(self), regret.quantile(data_of(self), eps))

    def bound(self, against: Any = "best") -> float:
        """What theory guarantees that `regret` stays under. NaN if an assumption failed."""
        return regret.bound(data_of(self), self._comparator(against)).value

    @property
    def bound_note(self) -> str:
        """Which theorem `bound` comes from, or which of its assumptions failed."""
        return regret.bound(data_of(self), regret.prior(data_of(self))).note

    @settings_kept()
    def plot(self, var_names: VarNames = None, *, axes: Any = None) -> "Figure":
        """Three panels: regret against its bound, the gain on Bayes, and the effective size.

        The gain is in log score where exp(-loss) is a density, and otherwise in loss. With
        `var_names`, those parameters' final marginals follow in further panels.
        """
        from gposterior._posteriors.runs.plots import plot_runs

        data = data_of(self)
        runs = {data.posterior.strategy.name: data}
        return plot_runs(runs, var_names, axes, marginals=var_names is not None)

    def _comparator(self, against: Any) -> Comparator:
        if isinstance(against, Posterior):
            against = data_of(against)
        return regret.comparator(data_of(self), against)


@opens("Run")
def _opened(data: RunData, request: Request) -> Run:
    warn(of_run(data), request.name)
    return Run(restored_run(data, given_model(request), request))
