import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.arguments import generator
from gposterior._core.diagnostics import diagnostic, warn
from gposterior._core.lazy import Lazy
from gposterior._core.parallel.workers import as_executor
from gposterior._core.progress import long_call
from gposterior._core.types import Array, Eta, RangeArgument, Seed
from gposterior._core.vectors.weights import log_sum
from gposterior._methods.player import Player
from gposterior._methods.strategy import Method, Strategy
from gposterior._models.problem import is_trace
from gposterior._models.variables import listed_nodes
from gposterior._nodes.adapt import Prepared, adapted, require_playable, settled
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.union import experts, joint_log_mass
from gposterior._posteriors import build, notes
from gposterior._posteriors.runs import regret
from gposterior._posteriors.runs.build import run_of
from gposterior._posteriors.runs.record import RunData
from gposterior._selection.family import Family
from gposterior._selection.record import SelectionData, SelectionPath, of_selection
from gposterior._selection.selection import Selection

_PATIENCE = 6
_HOLDS_WEIGHT = 1e-3


def select(
    classes: Sequence[Any] | Mapping[Any, Any] | Callable[[int], Any],
    method: Method = "bayes",
    *,
    eta: Eta = None,
    loss_range: RangeArgument = None,
    robustness: float | None = None,
    max_classes: int | None = None,
    class_prior: Any = None,
    nodes: int | None = None,
    random_seed: Seed = None,
    progressbar: bool = True,
    executor: Any = None,
) -> Selection:
    """One posterior over a union of classes, where class m has prior mass ∝ 1/m².

    An endless family is followed until six classes in a row, or a third as many as came before
    them, each hold under 0.1% of the weight. That is a heuristic.

    Args:
        classes: A list (labelled 1, 2, …), a dict, or a function of m = 1, 2, … that may return
            None to end the family. A class is a table, a `Problem` or a PyMC model.
        method: With `eta` and `loss_range`, as in `posterior`.
        eta: The learning rate.
        loss_range: The range that losses are clipped to.
        robustness: As in `posterior`. All the classes take the rate of the best.
        max_classes: Visit no more than this. For a function the default is 100.
        class_prior: `"equal"`, or other weights for the classes: a list, a dict by label, or a
            function of m.
        nodes: The effective sample size to reach in each class that matters, 4000 by default.
        random_seed: An integer or a `numpy.random.Generator`.
        progressbar: Show the progress of long work.
        executor: A `concurrent.futures.Executor` or a Dask `Client`.

    Examples:
        Is the mean zero?

        >>> null = gpo.Problem({}, lambda theta, y: y[:, None] ** 2 / 2, [1.0])
        >>> free = gpo.Problem(stats.norm(0, 1), lambda x, y: (y[:, None] - x) ** 2 / 2, [1.0])
        >>> classes = {"zero": null, "free": free}
        >>> selection = gpo.select(classes, class_prior="equal", random_seed=1)
        >>> selection.probabilities.round(2).to_dict()
        {'zero': 0.52, 'free': 0.48}
    """
    asked, family = (
        Strategy.of(method, eta, loss_range, robustness),
        Family(classes, class_prior, max_classes),
    )
    if is_trace(nodes):
        raise TypeError("select takes a budget as nodes=. A trace belongs to one model.")
    ladder = Ladder(generator(random_seed), nodes, as_executor(executor))
    wanted = math.inf if family.is_listed else 1 + _PATIENCE
    with long_call(progressbar):
        while family.extend(wanted):
            union, (strategy, *_) = _union(family, ladder, asked)
            player = union.terminal(strategy)
            log_shares = _log_shares(union, player)
            shares = np.exp(log_shares)
            last = 1 + int(np.flatnonzero(shares >= min(_HOLDS_WEIGHT, shares.max()))[-1])
            wanted = last + max(_PATIENCE, last // 3)
        within = [
            build.weights_of(own, strategy, player, part) if share > -math.inf else None
            for own, part, share in zip(union.classes, union.parts, log_shares, strict=True)
        ]
        said = [*notes.on_range(union, strategy), *notes.on_method(union, strategy, player)]
        said += notes.on_rate(strategy)
        said += [
            f"In class {x.model.class_label[0]!r}: {y}" for x in union.classes for y in x.notes
        ]
        if class_prior is None and family.is_listed:
            said += _on_order(union, player, family.labels, shares)
    union.release()
    ladder.executor, found = None, player.diagnostics(not union.finite)
    if not family.ended and (tail := shares[-2:].sum()) > 2 * _HOLDS_WEIGHT:
        found.append(diagnostic("family_cut", label=family.labels[-1], share=tail))
    labels = pd.Index(family.labels, name="class", tupleize_cols=False)
    data = SelectionData(
        strategy,
        pd.Series(np.exp(family.log_prior()), labels),
        log_shares,
        within,
        not math.isnan(player.log_evidence()),
        family.unvisited(),
        None
        if union.model.rows.why_unordered
        else Lazy(partial(_path, union, ladder, strategy, progressbar)),
        union.model.rows.why_unordered,
        found,
        said,
    )
    warn(of_selection(data), strategy.name)
    return Selection(data)


def _union(family: Family, ladder: Ladder, strategy: Strategy) -> Prepared:
    if not any(model.prior for model in family.models):
        tables = [NodeLosses(model, experts(listed_nodes(model)[1])) for model in family.models]
        return settled(NodeLosses.joint(tables, family.log_prior()), [strategy])
    for model in family.models[len(ladder.models) :]:
        require_playable(model, strategy)
        ladder.add(model, family.log_prior())
    return adapted(ladder, [strategy], online=False)


def _log_shares(union: NodeLosses, player: Player) -> Array:
    log_weights = player.log_weights()
    return np.array([log_sum(log_weights[part]) for part in union.parts])


def _on_order(union: NodeLosses, player: Player, labels: list[Any], shares: Array) -> list[str]:
    """Whether the default prior, and so the order of the classes, decides the winner."""
    equal, size = player.copy(), len(labels)
    log_mass = joint_log_mass([x.nodes for x in union.classes], np.full(size, -math.log(size)))
    equal.seat(log_mass, player.totals(), equal.extras)
    otherwise, winner = np.exp(_log_shares(union, equal)), int(shares.argmax())
    rival = max(set(range(size)) - {winner}, key=otherwise.__getitem__, default=winner)
    if rival == winner or otherwise[winner] > otherwise[rival] * (1 + 1e-9):
        return []
    return [
        f"The order of the classes decides the winner, since class m has prior mass ∝ 1/m². With "
        f"class_prior='equal', {labels[rival]!r} has {otherwise[rival]:.2f} and "
        f"{labels[winner]!r} {otherwise[winner]:.2f}."
    ]


def _path(
    union: NodeLosses, ladder: Ladder, strategy: Strategy, progressbar: bool
) -> SelectionPath:
    with long_call(progressbar):
        if ladder.models:
            union = adapted(ladder, [replace(strategy, auto_range=False)], online=True)[0]
        run = run_of(union, strategy)
        regrets = [_against(run, *own) for own in zip(union.classes, union.parts, strict=True)]
    return SelectionPath(run, np.array(regrets))


def _against(run: RunData, own: NodeLosses, part: slice) -> tuple[float, float, float]:
    """The regret against a class's best expert, or else its Bayesian posterior."""
    if not own.finite and not own.has_bayes:
        return math.nan, math.nan, math.nan
    log_q = np.full(len(run.totals), -math.inf)
    log_q[part] = regret.best_of(run.totals[part], own.nodes.log_mass) if own.finite else own.bayes
    q = regret.on_own_nodes(run, log_q)
    return regret.regret(run, q), regret.error(run, q), regret.bound(run, q).value
