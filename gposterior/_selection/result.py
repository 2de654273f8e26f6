"""The public `Selection`: one posterior over a union of classes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gposterior._core.arguments import generator
from gposterior._core.diagnostics import warn
from gposterior._core.process import settings_kept
from gposterior._core.types import Seed, VarNames
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._posteriors import predict
from gposterior._posteriors.predict import Mixture
from gposterior._posteriors.reliability import of_posterior
from gposterior._posteriors.result import Posterior
from gposterior._posteriors.runs.reliability import of_run
from gposterior._posteriors.runs.result import Run
from gposterior._selection import averaging
from gposterior._selection.averaging import Component
from gposterior._selection.printing import selection_display
from gposterior._selection.record import SelectionData
from gposterior._selection.reliability import of_selection
from gposterior._selection.saving import restored_selection
from gposterior._selection.tables import class_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REGRET_COLUMNS = ["regret", "regret_error", "bound"]


class Selection(Result[SelectionData], display=selection_display):
    """What `select` returns.

    `probabilities`, `posterior` and `expect` are ready at once. `run`, and with it `table` and
    `plot`, plays the rounds when it is first asked for.

    Examples:
        >>> selection = gpo.select({"flat": [[0.0]], "pair": [[0.0, 9.0]]})
        >>> selection.probabilities.round(3).to_dict()
        {'flat': 0.889, 'pair': 0.111}
    """

    @property
    def probabilities(self) -> pd.Series:
        """The posterior mass of each class that was visited. Subsets come best first."""
        data = data_of(self)
        return pd.Series(data.shares, data.prior.index, name="probability")

    @property
    def inclusion(self) -> pd.Series:
        """For `nested` and `subsets`: each term's probability of being in the model."""
        raise ValueError(
            "inclusion needs a family from gpo.nested or gpo.subsets, whose classes are made of "
            "terms. These classes have only probabilities."
        )

    @property
    def unvisited(self) -> float:
        """The prior mass of the classes that were not visited.

        It is zero for a family that ended, and NaN for an endless one under your own weights.
        """
        return data_of(self).unvisited

    def posterior(self, label: Any) -> Posterior:
        """The posterior within one class. A subset's terms may be named in any order."""
        data = data_of(self)
        labels = data.prior.index.tolist()
        if label not in labels:
            raise KeyError(f"There is no class {label!r}. The classes are {labels}.")
        place = labels.index(label)
        posterior = data.classes[place]
        if not posterior:
            raise ValueError(
                f"{data.strategy.name} gives class {label!r} no weight, so it has no posterior."
            )
        warn(of_posterior(posterior), f"Class {label!r}")
        mass_in_family = data.prior.iloc[place] * (1 - data.unvisited)
        return Posterior(replace(posterior, class_log_prior=float(np.log(mass_in_family))))

    def expect(self, fn: Callable[[Any, Any], Any]) -> Any:
        """The model-averaged mean of `fn(label, theta)`. See `Posterior.expect` for `theta`."""
        classes = zip(self.probabilities.items(), data_of(self).classes, strict=True)
        return sum(
            share * Posterior(posterior).expect(partial(fn, label))
            for (label, share), posterior in classes
            if posterior and share
        )

    def summary(self, var_names: VarNames = None, *, prob: float = 0.95) -> pd.DataFrame:
        """As `Posterior.summary`, given the classes that have each parameter.

        `probability` is the posterior mass of those classes. Parameters are matched by name.

        In `nested` and `subsets` every class has every parameter, since a term that is left out
        is 0. The figures count those zeros, and a term's `probability` is its inclusion.
        """
        return averaging.summary(self._components, var_names, prob)

    @settings_kept()
    def log_predictive(self, rows: Any) -> pd.Series:
        """As `Posterior.log_predictive`, averaged over the classes."""
        return predict.log_predictive(self._mixture, rows)

    @settings_kept()
    def predict(
        self, rows: Any, *, prob: float = 0.9, calibrated: bool = False, random_seed: Seed = None
    ) -> pd.DataFrame:
        """As `Posterior.predict`, averaged over the classes."""
        return predict.predict(self._mixture, rows, prob, calibrated, generator(random_seed))

    @property
    def _components(self) -> list[Component]:
        data = data_of(self)
        classes = zip(data.log_shares, data.classes, strict=True)
        return [Component(log_share, posterior) for log_share, posterior in classes if posterior]

    @property
    def _mixture(self) -> Mixture:
        """The components that have any weight, each with its probability."""
        mixture = [(math.exp(log_share), posterior) for log_share, posterior in self._components]
        return [(share, posterior) for share, posterior in mixture if share]

    @cached_property
    def run(self) -> Run:
        """The online path over the whole union."""
        data = data_of(self)
        if not data.path:
            raise ValueError(f"There is no online path: {data.no_rounds}")
        run = data.path.get().run
        warn(of_run(run), data.strategy.name)
        return Run(run)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each class.

        | column | meaning |
        |---|---|
        | `prior` | its prior mass among those visited, or for `subsets` among all |
        | `probability`, `mcse` | its posterior mass, and the Monte Carlo error of that |
        | `log_evidence`, `log_evidence_error` | its own, for `bayes`, `hedge` and `adahedge` |
        | `regret`, `regret_error` | against its best expert, or else its Bayesian posterior |
        | `bound` | the guarantee on that regret, or NaN |

        For `nested` and `subsets` under `bayes` with no `loss_range`, the last three are NaN until
        `run` has been asked for, which takes seconds for each class.
        """
        data = data_of(self)
        table = class_table(data)
        if data.path:
            _ = self.run  # It gives the path's warnings, once.
            table[REGRET_COLUMNS] = data.path.get().regrets
        else:
            table[REGRET_COLUMNS] = np.nan
        return table

    @settings_kept()
    def plot(self, *, axes: Any = None) -> "Figure":
        """Two panels: the probabilities beside the prior, and how they moved as data came in.

        For `nested` and `subsets`: which terms the best classes hold, and each term's inclusion.
        """
        from gposterior._selection.plots import plot_selection

        return plot_selection(data_of(self), axes)


@opens("Selection")
def _opened(data: SelectionData, request: Request) -> Selection:
    warn(of_selection(data), request.name)
    return Selection(restored_selection(data, request))
