from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import warn
from gposterior._core.parallel.workers import as_executor
from gposterior._core.progress import long_call
from gposterior._core.types import Seed, take
from gposterior._fits import influence
from gposterior._fits.influence import Influences
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.base import LossModel, NoFloor
from gposterior._models.problem import as_loss_model
from gposterior._nodes import flat, robust
from gposterior._nodes.adapt import prepared, require_within_limits
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.nodes import Nodes, unwrapped
from gposterior._nodes.units import read_clusters
from gposterior._posteriors import build, draws, reliability, tables
from gposterior._posteriors.draws import VarNames
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.runs.build import runs_of
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.reliability import of_run
from gposterior._report import findings
from gposterior._report.findings import Check
from gposterior._report.record import ReportData, of_report
from gposterior._report.result import Report

_KINDS = ("outliers", "intervals", "prediction", "prior", "drift")
_ROBUSTNESS = (0.25, 0.5)
_GENERALIZED = [Strategy.of(name, None, "auto") for name in ("hedge", "abnormal")]
_PLOTTED = 12
_INTERVAL = ["mean", "sd", "lower", "upper"]


def report(
    problem: Any,
    *,
    cluster: Any = None,
    var_names: VarNames = None,
    nodes: Nodes | int | Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> Report:
    """Whether a model's faults matter, and what to report.

    It sets Bayes beside the sandwich, the robust posterior, `hedge` and `abnormal`, and looks for
    outliers, wrong widths, better predictions, a prior that matters, and drift.

    Args:
        problem: As in `posterior`.
        cluster: One label for each row, where rows that share one may depend on each other. A
            hierarchy's own groups are found without it.
        var_names: The parameters that matter to you. By default, all but the effects of groups.
        nodes: A budget, `Nodes`, or a trace.
        random_seed: An integer or a `numpy.random.Generator`.
        progressbar: Show the progress of long work.
        executor: A `concurrent.futures.Executor` or a Dask `Client`.

    Examples:
        >>> y = np.random.default_rng(0).normal(0, 3, 200)  # three times as noisy as modelled
        >>> problem = gpo.Problem(stats.norm(0, 10), lambda x, y: (y[:, None] - x) ** 2 / 2, y)
        >>> gpo.report(problem, random_seed=1).findings["kind"].tolist()
        ['intervals']
    """
    with long_call(progressbar):
        model = as_loss_model(problem)
        require_within_limits(model, unwrapped(nodes))
        if cluster is not None:  # Wrong arguments fail before the long work.
            read_clusters(cluster, model)
        if var_names and model.prior:
            example = model.prior.evaluate(np.zeros((1, model.prior.dimensions)))[1]
            draws.scalars_at(model, take(example, [0]), var_names)
        sturdy, left_out = _robust_strategy(model)
        is_online = not model.no_rounds and not (model.prior and model.prior.flat)
        wanted = [BAYES, sturdy, *_GENERALIZED * is_online]
        on_nodes, (*strategies, scoring) = prepared(
            model, list(filter(None, wanted)), unwrapped(nodes), random_seed, as_executor(executor),
            online=is_online, scoring=Strategy.of("bayes", None, "auto") if is_online else BAYES,
        )  # fmt: skip
        playing = [x for x in strategies if is_online and x.opening < max(model.rounds, 1)]
        played = runs_of(on_nodes, playing, scoring) if playing else []
        runs = {x.title: run for x, run in zip(playing, played, strict=True)}
        posteriors = {
            x.title: runs[x.title].posterior
            if x in playing
            else build.posterior_of(on_nodes, x, on_nodes.terminal(x))
            for x in strategies
        }
        if sturdy and (doubts := reliability.of_posterior(posteriors[sturdy.title])):
            left_out["outliers"] = f"The robust posterior is in doubt. {doubts[0]}"
            del posteriors[sturdy.title]
            runs.pop(sturdy.title, None)
        if not is_online:
            left_out["prediction"] = (
                f"The model has no rounds: {model.no_rounds}"
                if model.no_rounds
                else f"The other methods need a proper prior. {flat.PROPER_PRIOR}"
            )
        data = _examined(on_nodes, posteriors, runs, left_out, var_names, cluster)
    on_nodes.release()
    warn(of_report(data), "report")
    return Report(data)


def _robust_strategy(model: LossModel) -> tuple[Strategy | None, dict[str, str]]:
    """With the least β that has a proper posterior, or else why there is none."""
    for beta in _ROBUSTNESS:
        strategy = Strategy.of("bayes", robustness=beta)
        try:
            flat.require_allowed(model, strategy)
            return robust.vetted([model], strategy), {}
        except (ValueError, TypeError) as error:
            reason = str(error)
            if not isinstance(error, NoFloor):
                break
    return None, {"outliers": f"There is no robust posterior. {reason}"}


def _examined(
    on_nodes: NodeLosses, posteriors: dict[str, PosteriorData], runs: dict[str, RunData],
    left_out: dict[str, str], var_names: VarNames, cluster: Any,
) -> ReportData:  # fmt: skip
    bayes, labels = posteriors["bayes"], on_nodes.model.labels
    found = _influences(bayes, var_names, cluster)
    names = found.names if found else []
    trusted = {label: x for label, x in runs.items() if not of_run(x)}
    if doubts := reliability.of_posterior(bayes):
        left_out = dict.fromkeys(_KINDS, f"Bayes's posterior is in doubt. {doubts[0]}")
    elif not found:
        left_out |= dict.fromkeys(set(_KINDS) - {"prediction"}, "The problem has no parameters.")
    elif all(found.notes):
        reason = f"The sandwich does not hold. For {names[0]}: {found.notes[0]}"
        left_out |= {"intervals": reason, "drift": reason}
    if not on_nodes.model.prior:
        left_out.setdefault("prior", "The experts' masses have no density to scale.")
    if on_nodes.model.no_rounds:
        left_out.setdefault("drift", "The rows have no order.")
    if on_nodes.model.row_weights is not None:
        left_out.setdefault("prediction", "Rows with weights are no sequence of observations.")
    if on_nodes.model.counts() is not None:
        left_out.setdefault("drift", "The rows are a table of counts, which has no order in time.")
    if "bayes" in runs and not runs["bayes"].is_density.get():
        left_out.setdefault("prediction", "The loss is not a log density, so it has no log score.")
    if "bayes" not in trusted:
        left_out.setdefault("prediction", "Bayes's predictions along the rows are in doubt.")
    call = f"gpo.posterior(model).sandwich({'' if cluster is None else 'cluster=...'})"
    sturdy = next((x for x in posteriors.values() if x.strategy.robustness), bayes)

    def check(kind: str) -> Check:
        if kind in left_out:
            return Check(kind, "left out", left_out[kind])
        if kind == "prediction":
            return findings.prediction(trusted)
        assert found
        if kind == "outliers":
            return findings.outliers(on_nodes, bayes, sturdy, names)
        if kind == "prior":
            return findings.prior(bayes, names)
        return (
            findings.intervals(found, call)
            if kind == "intervals"
            else findings.drift(found, labels)
        )

    made = list(map(check, _KINDS))
    table = pd.DataFrame([x[:3] for x in made], columns=["kind", "outcome", "text"])
    data = ReportData(table, _table(posteriors, found), posteriors, runs)
    return _with_plotted(data, found, made, labels) if found else data


def _influences(bayes: PosteriorData, var_names: VarNames, cluster: Any) -> Influences | None:
    if not bayes.has_values or not draws.shown(bayes.nodes.values, bayes.layout):
        return None
    found = influence.by_independent_units(bayes, var_names, cluster)
    return found if var_names or found.is_local.all() else found.of(np.flatnonzero(~found.is_local))


def _table(posteriors: dict[str, PosteriorData], found: Influences | None) -> pd.DataFrame:
    if not found:
        index = pd.MultiIndex.from_tuples([], names=["parameter", "method"])
        return pd.DataFrame(index=index, columns=_INTERVAL, dtype=float)
    parts = {label: tables.summary(x, found.names)[_INTERVAL] for label, x in posteriors.items()}
    sandwich = (
        influence.sandwich(found, 0.95).drop(columns="sd").rename(columns={"robust_sd": "sd"})
    )
    parts = {"bayes": parts["bayes"], "sandwich": sandwich[_INTERVAL], **parts}
    return pd.concat(parts, names=["method", "parameter"]).swaplevel().loc[found.names]


def _with_plotted(
    data: ReportData, found: Influences, made: list[Check], labels: pd.Index
) -> ReportData:
    """The parameters that findings name come first."""
    names = list(dict.fromkeys([*(x for check in made for x in check.parameters), *found.names]))
    shown = found.of(np.array([found.names.index(x) for x in names[:_PLOTTED]]))
    first_rows = np.unique(found.units, return_index=True)[1]
    moves = pd.DataFrame(
        shown.moves / np.where(shown.sd > 0, shown.sd, 1), labels[first_rows], shown.names
    )
    paths = pd.DataFrame(findings.drift_paths(shown), moves.index, shown.names)
    has_drift = made[_KINDS.index("drift")].outcome != "left out"
    return replace(
        data, influence=moves, unit_name=found.unit_name, drift_limit=findings.drift_limit(found),
        drift=paths.loc[:, np.isfinite(shown.robust_sd)] if has_drift else None,
    )  # fmt: skip
