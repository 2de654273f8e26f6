import math
from typing import Any, Literal

import pandas as pd

from gposterior._core import arguments
from gposterior._core.diagnostics import warn
from gposterior._core.parallel.workers import as_executor
from gposterior._core.process import settings_kept
from gposterior._core.progress import long_call
from gposterior._core.types import RangeArgument, Seed, VarNames, take
from gposterior._fits.clusters import read_clusters
from gposterior._methods.strategy import WITH_RATES, Method, Strategy
from gposterior._models.problem import as_model
from gposterior._nodes.nodes import Nodes, unwrapped
from gposterior._posteriors import build
from gposterior._posteriors.calibration import sandwich
from gposterior._posteriors.calibration.coverage import Coverage
from gposterior._posteriors.calibration.prequential import Prequential
from gposterior._posteriors.calibration.record import CalibrationData, of_calibration
from gposterior._posteriors.calibration.result import Calibration
from gposterior._posteriors.calibration.search import Search
from gposterior._posteriors.draws import scalars_at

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
        var_names: The parameters whose intervals must cover, and that the table shows.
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
    strategy, model = Strategy.of(method, None, loss_range), as_model(problem)
    arguments.probability(prob, "prob")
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

    if cluster is not None and by != "sandwich":
        raise ValueError(f"cluster applies to by='sandwich', not to by={by!r}.")
    if by == "sandwich" and strategy.method not in ("bayes", "hedge", "adahedge"):
        raise ValueError(
            f"by='sandwich' is for exponential weights. For {strategy.name}, use by='coverage'."
        )
    clusters = None if cluster is None else read_clusters(cluster, model.rows).numbers

    rng = arguments.generator(random_seed)
    with long_call(progressbar):
        search = Search(model, strategy, unwrapped(nodes), rng, as_executor(executor))
        if var_names and search.on_nodes.nodes.provenance.kind != "experts":
            # A wrong name fails before the long work.
            scalars_at(model, take(search.on_nodes.nodes.values, [0]), var_names)
        error = math.nan
        if by == "coverage":
            size = arguments.whole_number(resamples, "resamples", 20, _MOST_RESAMPLES)
            coverage = Coverage(search, var_names, prob, rng.integers(2**62, size=size).tolist())
            eta, scores = coverage.best()
            error = eta * coverage.relative_error()
        elif by == "sandwich":
            eta, scores = sandwich.best(search, clusters)
        else:
            eta, scores = Prequential(search, by).best()
        on_nodes = search.on_nodes
        posteriors = {
            x: (build.posterior_of if x == eta else build.weights_of)(
                on_nodes, search.at(x), on_nodes.terminal(search.at(x))
            )
            for x in scores
        }
    criterion = pd.Series(scores).sort_index().rename_axis("eta")
    found = search.diagnostics
    data = CalibrationData(by, criterion, posteriors, eta, var_names, prob, found, error)
    warn(of_calibration(data), f"{strategy.name} by {by}")
    return Calibration(data)
