"""The public `report`."""

from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import warn
from gposterior._core.parallel.workers import as_executor
from gposterior._core.progress import long_call
from gposterior._core.types import Seed, VarNames
from gposterior._fits.clusters import read_clusters
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.sandwich import Sandwich, reported_sandwich
from gposterior._models.problem import as_evaluator
from gposterior._models.variables import example_values
from gposterior._nodes.adapt import require_within_limits
from gposterior._nodes.nodes import Nodes, unwrapped
from gposterior._posteriors import draws, tables
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import of_posterior
from gposterior._report.checks import CHECKS
from gposterior._report.checks.verdict import Finding, Verdict
from gposterior._report.methods import Methods, bayes_fit, play_methods
from gposterior._report.record import BY_CLUSTER, ReportData, of_report
from gposterior._report.result import Report

_MOST_PLOTTED = 12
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
        model = as_evaluator(problem)
        # Wrong arguments fail before the long work.
        require_within_limits(model, unwrapped(nodes))
        if cluster is not None:
            read_clusters(cluster, model.rows)
        if var_names and model.prior:
            draws.scalars_at(model, example_values(model), var_names)

        methods = play_methods(model, unwrapped(nodes), random_seed, as_executor(executor))
        fit = bayes_fit(methods, var_names, cluster)
        data = _record(methods, fit, _verdicts(fit, methods.posteriors["bayes"]))
    warn(of_report(data), "report")
    return Report(data)


def _verdicts(fit: Fit, bayes: PosteriorData) -> dict[str, Verdict]:
    """By each check's kind."""
    if doubts := of_posterior(bayes):
        in_doubt = Missing(f"Bayes's posterior is in doubt. {doubts[0]}")
        return {check.__name__: in_doubt for check in CHECKS}
    return {check.__name__: check(fit) for check in CHECKS}


def _record(methods: Methods, fit: Fit, verdicts: dict[str, Verdict]) -> ReportData:
    rows = []
    plots = {}
    affected: list[str] = []
    for kind, verdict in verdicts.items():
        if isinstance(verdict, Missing):
            rows.append((kind, "left out", verdict.reason))
            continue
        rows.append((kind, "found" if isinstance(verdict, Finding) else "clear", verdict.text))
        if verdict.plot:
            plots[kind] = verdict.plot
        if isinstance(verdict, Finding):
            affected += verdict.quantities

    sandwich = reported_sandwich(fit)
    return ReportData(
        checks=pd.DataFrame(rows, columns=["kind", "outcome", "text"]),
        plots=plots,
        table=_estimates(methods.posteriors, sandwich),
        posteriors=methods.posteriors,
        runs=methods.runs,
        influence=None if isinstance(sandwich, Missing) else _influence(fit, sandwich, affected),
        unit_name="rows" if isinstance(sandwich, Missing) else sandwich.units.name,
    )


def _estimates(posteriors: dict[str, PosteriorData], sandwich: Sandwich | Missing) -> pd.DataFrame:
    if isinstance(sandwich, Missing):
        index = pd.MultiIndex.from_tuples([], names=["parameter", "method"])
        return pd.DataFrame(index=index, columns=_INTERVAL, dtype=float)
    names = sandwich.names.tolist()
    summaries = {title: tables.summary(x, names)[_INTERVAL] for title, x in posteriors.items()}
    robust = sandwich.table(0.95).assign(sd=sandwich.robust_sd)[_INTERVAL]
    by_method = {"bayes": summaries["bayes"], "sandwich": robust, **summaries}
    return pd.concat(by_method, names=["method", "parameter"]).swaplevel().loc[names]


def _influence(fit: Fit, sandwich: Sandwich, affected: list[str]) -> pd.DataFrame:
    """In posterior sds, for the quantities to plot. Those that findings name come first."""
    influences = sandwich.influences / np.where(sandwich.sd > 0, sandwich.sd, 1)
    if fit.clusters and not sandwich.units.groups:
        labels = fit.clusters.labels.rename(BY_CLUSTER)
    else:
        labels = sandwich.units.first_labels(fit.rows)
    table = pd.DataFrame(influences, labels, sandwich.names.tolist())
    plotted = [name for name in dict.fromkeys([*affected, *table]) if name in table]
    return table[plotted[:_MOST_PLOTTED]]
