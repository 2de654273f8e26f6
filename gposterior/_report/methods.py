"""The posteriors that a report sets side by side, and the comparison that it can add."""

import warnings
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

from gposterior._core.diagnostics import ReliabilityWarning
from gposterior._core.types import Seed, VarNames
from gposterior._files.result import data_of
from gposterior._fits.fit import Fit, Missing, Rival
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import NoFloor
from gposterior._nodes import flat, robust
from gposterior._nodes.adapt import prepare_nodes
from gposterior._posteriors.build import posterior_of
from gposterior._posteriors.fit.build import fit_of
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import of_posterior
from gposterior._posteriors.runs.compare import compare
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.trace import posterior_of_trace
from gposterior._smc.settings import SETTINGS

_BETAS = (0.25, 0.5)
_ROBUST_SHARE = 0.25
_LEAST_ROBUST_ESS = 1000
"""The robust posterior is there to be compared with Bayes's, for which 0.03 sd is close enough."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Posteriors:
    bayes: PosteriorData
    robust: PosteriorData | Missing

    def by_title(self) -> dict[str, PosteriorData]:
        present = [x for x in (self.bayes, self.robust) if isinstance(x, PosteriorData)]
        return {x.strategy.title: x for x in present}

    def fit(self, var_names: VarNames, cluster: Any, time: Any) -> Fit:
        """Bayes's, with the robust posterior as its rival."""
        fit = fit_of(self.bayes, "report", var_names, cluster, time)
        if isinstance(self.robust, Missing):
            return replace(fit, robust=self.robust)
        strategy = self.robust.strategy
        rival = Rival(
            title=strategy.title,
            call=f"gpo.posterior(model, robustness={strategy.robustness:g})",
            fit=fit_of(self.robust, "report", var_names),
        )
        return replace(fit, robust=rival)


def of_trace(trace: object, nodes: object) -> Posteriors:
    return Posteriors(
        bayes=posterior_of_trace(trace, BAYES, nodes),
        robust=Missing("The robust posterior needs the model."),
    )


def of_model(
    model: Evaluator, nodes: Any, random_seed: Seed, executor: Executor | None
) -> Posteriors:
    """Both are on one set of nodes."""
    strategy = _robust_strategy(model)
    wanted = [BAYES] if isinstance(strategy, Missing) else [BAYES, strategy]
    budget = nodes if isinstance(nodes, int) and nodes > 0 else SETTINGS.budget
    share = min(max(_LEAST_ROBUST_ESS / budget, _ROBUST_SHARE), 1.0)
    on_nodes, strategies = prepare_nodes(
        model, wanted, nodes, random_seed, executor, online=False, share=share
    )
    bayes, *others = (posterior_of(on_nodes, x, on_nodes.terminal(x)) for x in strategies[:-1])
    on_nodes.release()
    if isinstance(strategy, Missing):
        return Posteriors(bayes=bayes, robust=strategy)
    if doubts := of_posterior(others[0]):
        return Posteriors(
            bayes=bayes, robust=Missing(f"The robust posterior is in doubt. {doubts[0]}")
        )
    return Posteriors(bayes=bayes, robust=others[0])


def _robust_strategy(model: Evaluator) -> Strategy | Missing:
    """With the least β that has a proper posterior."""
    for beta in _BETAS:
        strategy = Strategy.of("bayes", robustness=beta)
        try:
            flat.require_allowed(model, strategy)
            return robust.vetted([model], strategy)
        except NoFloor as error:
            reason = str(error)
        except (ValueError, TypeError) as error:
            reason = str(error)
            break
    return Missing(f"There is no robust posterior. {reason}")


def runs_of(posteriors: Posteriors, **options: Any) -> dict[str, RunData]:
    """With Hedge and abNormal, if the model has rounds and a proper prior."""
    model = posteriors.bayes.require_model("The comparison")
    if model.rows.why_unordered or not posteriors.bayes.nodes.has_scale:
        return {}
    strategies = [x.strategy for x in posteriors.by_title().values()]
    own = [
        {"method": "bayes", "robustness": x.robustness}
        for x in strategies
        if x.opening < model.rounds
    ]
    with warnings.catch_warnings():  # The runs keep their doubts, for whoever asks to see them.
        warnings.simplefilter("ignore", ReliabilityWarning)
        return data_of(compare(model.source, [*own, "hedge", "abnormal"], **options))
