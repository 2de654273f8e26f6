"""The public `calibrate`."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from gposterior._core import arguments
from gposterior._core.diagnostics import warn
from gposterior._core.parallel.workers import as_executor
from gposterior._core.process import settings_kept
from gposterior._core.progress import long_call
from gposterior._core.types import Array, RangeArgument, Seed, VarNames, take
from gposterior._fits.clusters import read_clusters
from gposterior._methods.strategy import WITH_RATES, Method, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.problem import as_evaluator
from gposterior._models.regression import column_named
from gposterior._nodes.nodes import Nodes, unwrapped
from gposterior._posteriors import build
from gposterior._posteriors.calibration import sandwich
from gposterior._posteriors.calibration.coverage import Coverage
from gposterior._posteriors.calibration.prequential import Prequential
from gposterior._posteriors.calibration.record import CalibrationData
from gposterior._posteriors.calibration.reliability import of_calibration
from gposterior._posteriors.calibration.result import Calibration
from gposterior._posteriors.calibration.search import ChosenRate, Search
from gposterior._posteriors.draws import keeping, scalars_at
from gposterior._posteriors.quantities import read_var_names
from gposterior._posteriors.record import PosteriorData

_FEWEST_RESAMPLES = 20
_MOST_RESAMPLES = 100_000


@settings_kept()
def calibrate(
    problem: Any,
    method: Method = "bayes",
    *,
    by: Literal["safebayes", "log_score", "coverage", "sandwich"] = "safebayes",
    loss_range: RangeArgument = None,
    var_names: VarNames = None,
    prob: float = 0.95,
    resamples: int = 500,
    cluster: Any = None,
    nodes: Nodes | int | Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> Calibration:
    """Choose a constant learning rate from the data.

    Args:
        problem: As in `posterior`.
        method: Any method that has a rate.
        by: `"safebayes"` takes the least total expected loss, one step ahead (Grünwald).
            `"log_score"` takes the best one-step-ahead predictive score. `"coverage"` takes the
            largest rate whose intervals reach their coverage under the bootstrap (Syring and
            Martin), which needs rows that are independent. `"sandwich"` takes the rate at which
            the posterior's spread matches the sandwich's on average, from a single fit.
        loss_range: The range that losses are clipped to.
        var_names: The quantities whose intervals must cover, and that the table shows.
        prob: The mass of the intervals.
        resamples: The number of bootstrap samples, for `"coverage"`.
        cluster: One label for each row, for `"sandwich"` on rows that depend on each other.
        nodes: A budget, `Nodes`, or a trace.
        random_seed: An integer or a `numpy.random.Generator`.
        progressbar: Show the progress of long work.
        executor: A `concurrent.futures.Executor` or a Dask `Client`.

    Examples:
        >>> losses = np.random.default_rng(1).random((300, 4)) + [0, 0.05, 0.1, 0.1]
        >>> calibration = gpo.calibrate(losses, "hedge", by="log_score")
        >>> print(calibration.eta == calibration.table["criterion"].idxmax())
        True
    """
    strategy = Strategy.of(method, None, loss_range)
    model = as_evaluator(problem)
    arguments.probability(prob, "prob")
    _require_suitable(by, strategy, model, has_clusters=cluster is not None)
    clusters = _cluster_numbers(cluster, model)
    wanted = read_var_names(var_names)
    rng = arguments.generator(random_seed)

    with long_call(progressbar):
        search = Search(model, strategy, unwrapped(nodes), rng, as_executor(executor))
        first_nodes = search.on_nodes.nodes
        if var_names and first_nodes.provenance.kind != "experts":
            # A wrong name fails before the long work.
            scalars_at(model, take(first_nodes.values, [0]), var_names)
        if by == "coverage":
            chosen = Coverage(search, var_names, prob, _seeds(resamples, rng)).best()
        elif by == "sandwich":
            chosen = sandwich.best(search, clusters)
        else:
            chosen = Prequential(search, by).best()
        posteriors = _posteriors(search, chosen)

    data = CalibrationData(
        by=by,
        criterion=pd.Series(chosen.criterion).sort_index().rename_axis("eta"),
        posteriors={eta: keeping(x, wanted) for eta, x in posteriors.items()},
        eta=chosen.eta,
        var_names=wanted.names or None,
        prob=prob,
        diagnostics=search.diagnostics,
        eta_error=chosen.eta_error,
    )
    warn(of_calibration(data), f"{strategy.name} by {by}")
    return Calibration(data)


def _cluster_numbers(cluster: Any, model: Evaluator) -> Array | None:
    ways = read_clusters(cluster, model.rows, partial(column_named, model))
    if len(ways) > 1:
        raise ValueError("calibrate takes one column of clusters, not two.")
    return ways[0].numbers if ways else None


def _require_suitable(by: str, strategy: Strategy, model: Evaluator, *, has_clusters: bool) -> None:
    """Refuse a criterion that does not apply to this method and problem."""
    if by not in ("safebayes", "log_score", "coverage", "sandwich"):
        raise ValueError(
            f"by must be 'safebayes', 'log_score', 'coverage' or 'sandwich', not {by!r}."
        )
    if not strategy.takes_rate:
        raise ValueError(f"{strategy.name} has no learning rate to calibrate. {WITH_RATES}")
    if by in ("coverage", "sandwich") and not model.dimensions:
        raise ValueError(
            f"by={by!r} needs parameters with intervals, which a table of experts does not "
            "have. Use by='safebayes' or by='log_score'."
        )
    model.rows.require_order("calibrate")
    if model.rounds < 2:
        raise ValueError(f"calibrate needs two rounds or more, and there are {model.rounds}.")

    if has_clusters and by != "sandwich":
        raise ValueError(f"cluster applies to by='sandwich', not to by={by!r}.")
    if by == "sandwich" and strategy.method not in ("bayes", "hedge", "adahedge"):
        raise ValueError(
            f"by='sandwich' is for exponential weights. For {strategy.name}, use by='coverage'."
        )


def _seeds(resamples: int, rng: np.random.Generator) -> list[int]:
    """One for each bootstrap sample."""
    size = arguments.whole_number(resamples, "resamples", _FEWEST_RESAMPLES, _MOST_RESAMPLES)
    return rng.integers(2**62, size=size).tolist()


def _posteriors(search: Search, chosen: ChosenRate) -> dict[float, PosteriorData]:
    """The whole posterior at the chosen rate. The others are only for tables and plots."""
    posteriors = {}
    for eta in chosen.criterion:
        strategy = search.at(eta)
        player = search.on_nodes.terminal(strategy)
        if eta == chosen.eta:
            posteriors[eta] = build.posterior_of(search.on_nodes, strategy, player)
        else:
            posteriors[eta] = build.record_of(search.on_nodes, strategy, player)
    return posteriors
