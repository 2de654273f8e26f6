"""The public `report`."""

from functools import partial
from typing import Any

from gposterior._core import arguments
from gposterior._core.diagnostics import warn
from gposterior._core.lazy import Lazy
from gposterior._core.parallel.workers import as_executor
from gposterior._core.process import one_blas_thread
from gposterior._core.progress import long_call
from gposterior._core.progress import report as show_progress
from gposterior._core.types import Seed, VarNames
from gposterior._fits.clusters import read_clusters, read_time
from gposterior._fits.fit import Fit, Missing
from gposterior._models.evaluator import Evaluator
from gposterior._models.problem import as_evaluator
from gposterior._models.regression import column_named
from gposterior._models.trace import is_trace
from gposterior._models.variables import example_values
from gposterior._nodes.adapt import require_within_limits
from gposterior._nodes.nodes import Nodes, unwrapped
from gposterior._posteriors import draws
from gposterior._posteriors.quantities import read_var_names
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import of_posterior
from gposterior._report import methods
from gposterior._report.build import record_of
from gposterior._report.checks import CHECKS
from gposterior._report.checks.verdict import Verdict
from gposterior._report.record import of_report
from gposterior._report.result import Report

_HARMLESS_DOUBTS = ("prior_underflow",)
"""They are about the evidence, which no check uses."""


def report(
    problem: Any,
    *,
    cluster: Any = None,
    time: Any = None,
    var_names: VarNames = None,
    nodes: Nodes | int | Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> Report:
    """What is wrong with a model, whether that changes what you would publish, and what to do.

    It checks the residuals, the rows' influence and the prior, and puts causes before symptoms.
    Its table sets Bayes beside the sandwich and the robust posterior.

    Args:
        problem: As in `posterior`, so it may be a trace.
        cluster: As in `Posterior.sandwich`. A hierarchy's own groups are found without it.
        time: As in `Posterior.sandwich`.
        var_names: The parameters or quantities that matter to you. By default, all the parameters
            but the effects of groups.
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
    rng = arguments.generator(random_seed)
    with long_call(progressbar):
        if is_trace(problem):
            posteriors = methods.of_trace(problem, nodes)
        else:
            model = as_evaluator(problem)
            require_within_limits(model, unwrapped(nodes))
            _require_valid(model, var_names, cluster, time)
            posteriors = methods.of_model(model, unwrapped(nodes), rng, as_executor(executor))
        # The executor may be shut down before the runs are asked for, so they do without it.
        options = {
            "nodes": nodes,
            "random_seed": int(rng.integers(2**32)),
            "progressbar": progressbar,
        }
        runs = Lazy(partial(methods.runs_of, posteriors, **options))
        with one_blas_thread():
            fit = posteriors.fit(var_names, cluster, time)
            data = record_of(posteriors, fit, _verdicts(fit, posteriors.bayes), runs)
    warn(of_report(data), "report")
    return Report(data, read_var_names(var_names), nodes if isinstance(nodes, int) else None)


def _require_valid(model: Evaluator, var_names: VarNames, cluster: Any, time: Any) -> None:
    """Wrong arguments fail before the long work."""
    column = partial(column_named, model)
    read_clusters(cluster, model.rows, column)
    read_time(time, model.rows, column)
    if var_names is not None and model.prior:
        draws.scalars_at(model, example_values(model), var_names)


def _verdicts(fit: Fit, bayes: PosteriorData) -> dict[str, Verdict]:
    """By each check's kind."""
    if doubts := [x for x in of_posterior(bayes) if x.code not in _HARMLESS_DOUBTS]:
        in_doubt = Missing(f"Bayes's posterior is in doubt. {doubts[0]}")
        return {check.__name__: in_doubt for check in CHECKS}
    verdicts = {}
    for done, check in enumerate(CHECKS):
        show_progress("Checking", done / len(CHECKS))
        verdicts[check.__name__] = check(fit)
    return verdicts
