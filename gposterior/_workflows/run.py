from typing import Any

from gposterior._base.progress import showing_progress
from gposterior._base.types import Eta, RangeArgument, Seed
from gposterior._base.warn import warn
from gposterior._base.workers import as_executor
from gposterior._methods.strategy import Method, Strategy
from gposterior._nodes.arena import prepared
from gposterior._nodes.nodes import Nodes
from gposterior._problems.problem import as_source
from gposterior._results.run import Run, played


def run(
    problem: Any,
    method: Method = "abnormal",
    *,
    eta: Eta = None,
    loss_range: RangeArgument = None,
    nodes: Nodes | int | None = None,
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
    strategy, source = Strategy.of(method, eta, loss_range), as_source(problem)
    source.require_rounds("run")
    with showing_progress(progressbar):
        arena = prepared(source, [strategy], nodes, random_seed, as_executor(executor), online=True)
        result = played(arena, arena.settle(strategy))
    arena.release()
    warn(result._doubts(), strategy.name)
    return result
