"""One posterior over a union of classes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gposterior._core.arguments import generator
from gposterior._core.diagnostics import warn
from gposterior._core.lazy import Lazy
from gposterior._core.process import settings_kept
from gposterior._core.types import Seed, VarNames
from gposterior._files.registry import Request, opens
from gposterior._files.result import Result, data_of
from gposterior._models.evaluator import Evaluator
from gposterior._posteriors import predict, reliability
from gposterior._posteriors.predict import Mixture
from gposterior._posteriors.result import Posterior
from gposterior._posteriors.runs.reliability import of_run
from gposterior._posteriors.runs.result import Run
from gposterior._posteriors.runs.saving import restored_run
from gposterior._posteriors.saving import restored
from gposterior._selection import averaging
from gposterior._selection.family import Family
from gposterior._selection.printing import class_table, selection_display
from gposterior._selection.record import SelectionData, of_selection

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
        """The posterior mass of each class."""
        return pd.Series(
            np.exp(data_of(self).log_shares), data_of(self).prior.index, name="probability"
        )

    @property
    def unvisited(self) -> float:
        """The prior mass of the classes that an endless family was not asked for.

        It is zero for a family that ended, and NaN for an endless one under your own weights.
        """
        return data_of(self).unvisited

    def posterior(self, label: Any) -> Posterior:
        """The posterior within one class."""
        data = data_of(self)
        if label not in (labels := data.prior.index.tolist()):
            raise KeyError(f"There is no class {label!r}. The classes are {labels}.")
        if not (within := data.classes[labels.index(label)]):
            raise ValueError(
                f"{data.strategy.name} gives class {label!r} no weight, so it has no posterior."
            )
        warn(reliability.of_posterior(within), f"Class {label!r}")
        mass = data.prior.iloc[labels.index(label)] * (1 - data.unvisited)
        return Posterior(replace(within, class_log_prior=float(np.log(mass))))

    def expect(self, fn: Callable[[Any, Any], Any]) -> Any:
        """The model-averaged mean of `fn(label, theta)`. See `Posterior.expect` for `theta`."""
        shares = zip(self.probabilities.items(), data_of(self).classes, strict=True)
        return sum(
            p * Posterior(x).expect(partial(fn, label)) for (label, p), x in shares if x and p
        )

    def summary(self, var_names: VarNames = None, *, prob: float = 0.95) -> pd.DataFrame:
        """As `Posterior.summary`, given the classes that have each parameter.

        `probability` is the posterior mass of those classes. Parameters are matched by name.
        """
        return averaging.summary(data_of(self), var_names, prob)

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
    def _mixture(self) -> Mixture:
        shares = zip(self.probabilities, data_of(self).classes, strict=True)
        return [(p, x) for p, x in shares if x and p]

    @cached_property
    def run(self) -> Run:
        """The online path over the whole union."""
        data = data_of(self)
        if not data.path:
            raise ValueError(f"The online path needs rounds, and there are none: {data.no_rounds}")
        run = data.path.get().run
        warn(of_run(run), data.strategy.name)
        return Run(run)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each class.

        | column | meaning |
        |---|---|
        | `prior` | its prior mass, among the classes that were visited |
        | `probability`, `mcse` | its posterior mass, and the Monte Carlo error of that |
        | `log_evidence`, `log_evidence_error` | its own, for `bayes`, `hedge` and `adahedge` |
        | `regret`, `regret_error` | against its best expert, or else its Bayesian posterior |
        | `bound` | the guarantee on that regret, or NaN |
        """
        data = data_of(self)
        table = class_table(data)
        has_path = data.path and self.run is not None  # The run gives its warnings, once.
        regrets = data.path.get().regrets if data.path and has_path else np.nan
        table[["regret", "regret_error", "bound"]] = regrets
        return table

    @settings_kept()
    def plot(self, *, axes: Any = None) -> "Figure":
        """Two panels: the probabilities beside the prior, and how they moved as data came in."""
        from gposterior._selection.plots import plot_selection

        return plot_selection(data_of(self), axes)


@opens("Selection")
def _opened(data: SelectionData, request: Request) -> Selection:
    warn(of_selection(data), request.name)
    models = _given_classes(request.problem, data.prior.index.tolist())
    classes = [x and restored(x, own, request) for x, own in zip(data.classes, models, strict=True)]
    data = replace(data, classes=classes)
    if data.path:
        path = data.path.get()
        data = replace(data, path=Lazy.of(replace(path, run=restored_run(path.run, None, request))))
    return Selection(data)


def _given_classes(classes: Any, labels: list[Any]) -> Sequence[Evaluator | None]:
    if classes is None:
        return [None] * len(labels)
    family = Family(classes, None, len(labels))
    family.extend(len(labels))
    if family.labels != labels:
        raise ValueError(f"Its classes are {labels}, not {family.labels}.")
    return family.models
