"""The online path over the whole union, and the regret against each class.

It needs nodes that cover the posterior of every round, which costs more than the last posterior
alone. So it is played only when it is first asked for.
"""

import math
from dataclasses import replace

import numpy as np

from gposterior._core.progress import long_call
from gposterior._methods.strategy import Strategy
from gposterior._nodes.adapt import adapt_nodes
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.losses import NodeLosses
from gposterior._posteriors.runs import regret
from gposterior._posteriors.runs.build import run_of
from gposterior._posteriors.runs.record import RunData
from gposterior._selection.record import SelectionPath


def play_path(
    union: NodeLosses, ladder: Ladder, strategy: Strategy, progressbar: bool
) -> SelectionPath:
    with long_call(progressbar):
        if ladder.models:
            # An automatic range keeps the numbers that the last posterior had.
            union, _ = adapt_nodes(ladder, [replace(strategy, auto_range=False)], online=True)
        run = run_of(union, strategy)
        regrets = [
            _regret_against(run, on_nodes, part)
            for on_nodes, part in zip(union.classes, union.parts, strict=True)
        ]
    return SelectionPath(run=run, regrets=np.array(regrets))


def _regret_against(run: RunData, on_nodes: NodeLosses, part: slice) -> tuple[float, float, float]:
    """One row of `SelectionPath.regrets`, for the class that is this `part` of the union.

    The comparator is the class's best expert, or else its Bayesian posterior.
    """
    log_q = np.full(len(run.totals), -math.inf)
    if on_nodes.finite:
        log_q[part] = regret.best_of(run.totals[part], on_nodes.nodes.log_mass)
    elif on_nodes.has_bayes:
        log_q[part] = on_nodes.bayes
    else:
        return math.nan, math.nan, math.nan
    comparator = regret.on_own_nodes(run, log_q)
    return (
        regret.regret(run, comparator),
        regret.error(run, comparator),
        regret.bound(run, comparator).value,
    )
