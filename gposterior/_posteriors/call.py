"""The public call `posterior`."""

from typing import Any

from gposterior._core.diagnostics import warn
from gposterior._core.parallel.workers import as_executor
from gposterior._core.progress import long_call
from gposterior._core.types import Eta, RangeArgument, Seed
from gposterior._methods.strategy import Method, Strategy
from gposterior._models.problem import as_evaluator
from gposterior._models.trace import is_trace
from gposterior._nodes.adapt import prepare_nodes
from gposterior._nodes.nodes import Nodes, unwrapped
from gposterior._posteriors import build, reliability
from gposterior._posteriors.result import Posterior
from gposterior._posteriors.trace import posterior_of_trace


def posterior(
    problem: Any,
    method: Method = "bayes",
    *,
    eta: Eta = None,
    loss_range: RangeArgument = None,
    robustness: float | None = None,
    nodes: Nodes | int | Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> Posterior:
    """What a method believes after all the data: argmin of E L + D(π ‖ prior) / η.

    Args:
        problem: A PyMC model, a `Problem`, or a table of losses with a row for each round and a
            column for each expert. Or another program's trace, an `InferenceData` or a `DataTree`
            with `posterior` and `log_likelihood`, which gives Bayes's posterior with no evidence.
        method: A method's name, in any letter case, or a `Regularizer`.
        eta: The learning rate: a number, a function of the round t = 1, 2, …, `"adaptive"`, or
            `"theory"` for the schedule of the method's theorem. That schedule is the default,
            except that `loss_range="auto"` brings the adaptive rate.
        loss_range: `(low, high)` clips losses to that range and rescales them to [0, 1]. `"auto"`
            takes the narrowest range that leaves Bayes's posterior alone. By default losses are
            raw.
        robustness: β for the density power loss of a PyMC or Bambi model, in place of its log
            loss. 0.25 is usual. `bayes` then takes the rate that matches the sandwich, and other
            methods the adaptive rate.
        nodes: By default a table's experts have equal masses, and other problems get adapted
            nodes. An integer is the effective sample size that those aim for, 4000 by default.
            `Nodes` are used as they are. A trace of a PyMC or Bambi model is a hint for them.
        random_seed: An integer or a `numpy.random.Generator`.
        progressbar: Show the progress of long work on a terminal or in a notebook.
        executor: A `concurrent.futures.Executor` or a Dask `Client`. It does not change results.

    Warns:
        ReliabilityWarning: If the weights cannot be trusted.

    Examples:
        >>> gpo.posterior([[0, 1, 4]], "abnormal", eta=1).weights.round(4)
        array([0.9266, 0.0734, 0.    ])
    """
    with long_call(progressbar):
        strategy = Strategy.of(method, eta, loss_range, robustness)
        if is_trace(problem):
            data = posterior_of_trace(problem, strategy, nodes)
        else:
            model = as_evaluator(problem)
            on_nodes, (strategy, _) = prepare_nodes(
                model,
                [strategy],
                unwrapped(nodes),
                random_seed,
                as_executor(executor),
                online=False,
            )
            data = build.posterior_of(on_nodes, strategy, on_nodes.terminal(strategy))
    warn(reliability.of_posterior(data), strategy.name)
    return Posterior(data)
