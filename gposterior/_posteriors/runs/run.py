"""The public call `run`."""

from typing import Any

from gposterior._core.diagnostics import warn
from gposterior._core.parallel.workers import as_executor
from gposterior._core.progress import long_call
from gposterior._core.types import Eta, RangeArgument, Seed
from gposterior._methods.strategy import Method, Strategy
from gposterior._models.problem import as_evaluator
from gposterior._nodes.adapt import prepare_nodes
from gposterior._nodes.nodes import Nodes, unwrapped
from gposterior._posteriors.runs.build import run_of
from gposterior._posteriors.runs.reliability import of_run
from gposterior._posteriors.runs.result import Run


def run(
    problem: Any,
    method: Method = "abnormal",
    *,
    eta: Eta = None,
    loss_range: RangeArgument = None,
    robustness: float | None = None,
    nodes: Nodes | int | Any = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> Run:
    """Play a method online: in each round it weighs the experts by the past alone, and then pays.

    The arguments are those of `posterior`.

    Examples:
        >>> losses = np.random.default_rng(0).random((1000, 50))
        >>> run = gpo.run(losses, "hedge")
        >>> run.regret() < run.bound()
        True
    """
    with long_call(progressbar):
        strategy = Strategy.of(method, eta, loss_range, robustness)
        model = as_evaluator(problem)
        model.rows.require_order("run")
        on_nodes, (strategy, _) = prepare_nodes(
            model, [strategy], unwrapped(nodes), random_seed, as_executor(executor), online=True
        )
        data = run_of(on_nodes, strategy)
    on_nodes.release()
    warn(of_run(data), strategy.name)
    return Run(data)
