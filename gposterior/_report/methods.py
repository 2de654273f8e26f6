"""The posteriors that a report sets beside Bayes's, all on one set of nodes."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

from gposterior._core.types import Seed, VarNames
from gposterior._fits.fit import Fit, Missing, Refit, Rival
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import NoFloor
from gposterior._nodes import flat, robust
from gposterior._nodes.adapt import prepare_nodes
from gposterior._posteriors.build import posterior_of
from gposterior._posteriors.fit import fit_of
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import of_posterior
from gposterior._posteriors.runs.build import runs_of
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.reliability import of_run
from gposterior._posteriors.runs.tables import comparison_table

_BETAS = (0.25, 0.5)
_GENERALIZED = [Strategy.of(name, None, "auto") for name in ("hedge", "abnormal")]


@dataclass(frozen=True, eq=False, kw_only=True)
class Methods:
    model: Evaluator
    posteriors: dict[str, PosteriorData]
    runs: dict[str, RunData]
    """Both by title. There are no runs where the rows cannot be played in order."""
    robust: Strategy | Missing


def play_methods(
    model: Evaluator, nodes: Any, random_seed: Seed, executor: Executor | None
) -> Methods:
    robust_strategy = _robust_strategy(model)
    is_online = not _why_offline(model)
    wanted = [BAYES]
    if isinstance(robust_strategy, Strategy):
        wanted.append(robust_strategy)
    scoring = BAYES
    if is_online:
        wanted += _GENERALIZED
        scoring = Strategy.of("bayes", None, "auto")
    on_nodes, (*strategies, scoring) = prepare_nodes(
        model, wanted, nodes, random_seed, executor, online=is_online, scoring=scoring
    )

    playing = [x for x in strategies if is_online and x.opening < max(model.rounds, 1)]
    played = runs_of(on_nodes, playing, scoring) if playing else []
    runs = {strategy.title: run for strategy, run in zip(playing, played, strict=True)}
    posteriors = {}
    for strategy in strategies:
        if strategy.title in runs:
            posteriors[strategy.title] = runs[strategy.title].posterior
        else:
            posteriors[strategy.title] = posterior_of(
                on_nodes, strategy, on_nodes.terminal(strategy)
            )
    on_nodes.release()

    if isinstance(robust_strategy, Strategy):
        doubts = of_posterior(posteriors[robust_strategy.title])
        if doubts:
            del posteriors[robust_strategy.title]
            runs.pop(robust_strategy.title, None)
            robust_strategy = Missing(f"The robust posterior is in doubt. {doubts[0]}")
    return Methods(model=model, posteriors=posteriors, runs=runs, robust=robust_strategy)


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


def _why_offline(model: Evaluator) -> str | None:
    if model.rows.why_unordered:
        return f"The model has no rounds: {model.rows.why_unordered}"
    if flat.is_flat(model):
        return f"The other methods need a proper prior. {flat.PROPER_PRIOR}"
    return None


def bayes_fit(methods: Methods, var_names: VarNames, cluster: Any) -> Fit:
    """With the other methods as its refit and its rivals."""
    fit = fit_of(methods.posteriors["bayes"], "report", var_names, cluster)
    return replace(fit, robust=_refit(methods), rivals=_rivals(methods))


def _option(strategy: Strategy) -> str:
    return f"robustness={strategy.robustness:g}" if strategy.robustness else "loss_range='auto'"


def _refit(methods: Methods) -> Refit | Missing:
    if isinstance(methods.robust, Missing):
        return methods.robust
    title = methods.robust.title
    call = f"gpo.posterior(model, {_option(methods.robust)})"
    return Refit(title=title, call=call, fit=fit_of(methods.posteriors[title], "report"))


def _rivals(methods: Methods) -> list[Rival] | Missing:
    if reason := _why_offline(methods.model):
        return Missing(reason)
    if methods.model.rows.weights is not None:
        return Missing("Rows with weights are no sequence of observations.")
    if not methods.runs["bayes"].is_density.get():
        return Missing("The loss is not a log density, so it has no log score.")
    trusted = {title: run for title, run in methods.runs.items() if not of_run(run)}
    if "bayes" not in trusted:
        return Missing("Bayes's predictions along the rows are in doubt.")

    rivals = []
    for title, row in comparison_table(trusted).drop("bayes").iterrows():
        strategy = trusted[title].posterior.strategy
        call = f"gpo.posterior(model, {strategy.name!r}, {_option(strategy)})"
        if not math.isnan(row["gain"] + row["gain_se"]):
            rivals.append(
                Rival(title=title, call=call, gain=row["gain"], gain_error=row["gain_se"])
            )
    return rivals
