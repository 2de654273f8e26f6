"""From strategies on nodes to the records of their runs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.loss import RAW
from gposterior._core.types import Array, take
from gposterior._core.vectors.weights import resample
from gposterior._methods.player import Player
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._nodes import tails
from gposterior._nodes.losses import NodeLosses
from gposterior._posteriors import errors
from gposterior._posteriors.build import posterior_of
from gposterior._posteriors.runs.history import Record, record
from gposterior._posteriors.runs.record import History, RunData

_SUSPECT_ROUNDS = 2
"""So many of the noisiest rounds are checked for an infinite mean, beside the first."""


def runs_of(
    on_nodes: NodeLosses, strategies: Sequence[Strategy], scoring: Strategy
) -> list[RunData]:
    """From one pass over the losses. All are scored on the range of `scoring`."""
    records, bayes = _recorded(on_nodes, strategies, scoring)
    is_density, runs = _is_density(on_nodes), []
    for kept in records:
        said = _blank_first_rounds(on_nodes, [kept, bayes])
        found = [*on_nodes.diagnostics, *_blank_improper_rounds(on_nodes, kept)]
        found += _mark_infinite(on_nodes, kept, scoring)
        if (opening := kept.strategy.opening) >= len(kept.losses) > 0:
            found.append(diagnostic("never_robust", method=kept.strategy.title))
        elif opening:
            said.append(
                f"Bayes played the first {opening:,} rounds of {kept.strategy.title}, whose loss "
                "has no floor on so few rows."
            )
        history = Lazy.of(kept.history(bayes))
        run = _run(on_nodes, kept.strategy, scoring, kept.player, kept.losses, history, is_density)
        runs.append(replace(run, diagnostics=found, notes=said))
    return runs


def run_of(on_nodes: NodeLosses, strategy: Strategy) -> RunData:
    """A table's run does the least that it can, and reads the table again if asked for more."""
    if errors.known_error(on_nodes.nodes, on_nodes.finite) != 0 or not on_nodes.finite:
        return runs_of(on_nodes, [strategy], strategy)[0]
    player, paid = on_nodes.play(strategy, paying=True)
    history = Lazy(partial(_replayed, on_nodes, strategy, paid, player.spread))
    return _run(on_nodes, strategy, strategy, player, paid, history, Lazy.of(False))


def _recorded(
    on_nodes: NodeLosses, strategies: Sequence[Strategy], scoring: Strategy
) -> tuple[list[Record], Record | None]:
    """The strategies' records, and that of Bayes beside them."""
    if not on_nodes.has_bayes:
        return record(on_nodes, strategies, scoring.loss), None
    *records, bayes = record(on_nodes, [*strategies, BAYES], scoring.loss)
    return records, bayes


def _replayed(on_nodes: NodeLosses, strategy: Strategy, paid: Array, spread: float) -> History:
    (again,), bayes = _recorded(on_nodes, [strategy], strategy)
    pairs = (again.losses, paid), (again.player.totals(), on_nodes.totals(strategy.loss_range))
    slack = 1e-8 * min(max(spread, 1), 1e6)
    if not all(np.allclose(now, then, 1e-9, slack) for now, then in pairs):
        raise ValueError("The table of losses has been changed since this run. Run it again.")
    return again.history(bayes)


def _run(
    on_nodes: NodeLosses, strategy: Strategy, scoring: Strategy, player: Player, losses: Array,
    history: Lazy[History], is_density: Lazy[bool],
) -> RunData:  # fmt: skip
    return RunData(
        posterior_of(on_nodes, strategy, player),
        scoring,
        on_nodes.model.rows.labels,
        losses,
        on_nodes.totals_of(scoring.loss),
        on_nodes.bayes if on_nodes.has_bayes else None,
        player.state(),
        history,
        is_density,
    )


def _is_density(on_nodes: NodeLosses) -> Lazy[bool]:
    if not on_nodes.has_bayes:
        return Lazy.of(False)
    typical = take(on_nodes.nodes.values, resample(np.exp(on_nodes.bayes), 2, 0.5))
    return Lazy(partial(on_nodes.model.is_density, typical))


def _blank_first_rounds(on_nodes: NodeLosses, records: Sequence[Record | None]) -> list[str]:
    """Under a flat prior, the posterior is proper only once there are enough rows."""
    if on_nodes.nodes.has_scale:
        return []
    rounds = [on_nodes.nodes.no_floor(x.strategy.key) + 1 if x else 0 for x in records]
    for kept, blank in zip(records, rounds, strict=True):
        if kept:
            kept.losses[:blank] = kept.log_scores[:blank] = math.nan
    return [
        f"Under a flat prior the first {rounds[0]:,} rounds have no prediction, so the totals are "
        "NaN. history has the later rounds."
    ]


def _blank_improper_rounds(on_nodes: NodeLosses, kept: Record) -> list[Diagnostic]:
    parts = on_nodes.classes or [on_nodes]
    if not on_nodes.nodes.has_scale or not (
        rows := max(x.nodes.no_floor(kept.strategy.key) for x in parts)
    ):
        return []
    kept.losses[1 : rows + 1] = kept.log_scores[1 : rows + 1] = math.nan
    where = "on the first row" if rows == 1 else f"on the first {rows:,} rows"
    result = "So the log score, the loss and the regret cannot be computed, and are NaN."
    return [diagnostic("no_floor", where=where, method=kept.strategy.name, consequence=result)]


def _mark_infinite(on_nodes: NodeLosses, kept: Record, scoring: Strategy) -> list[Diagnostic]:
    if scoring.loss != RAW or not len(kept.losses) or not np.isfinite(kept.losses).all():
        return []
    suspects = np.argsort(-abs(kept.deviations).sum(axis=1))[:_SUSPECT_ROUNDS].tolist()
    for t in sorted({0, *suspects}):
        rate = float(kept.eta[t]) / kept.strategy.width if t else 0.0
        if t and (kept.strategy.loss != RAW or not math.isfinite(rate)):
            continue
        for part in on_nodes.classes or [on_nodes]:
            stands_for_prior = part.nodes.provenance.prior is not None
            if stands_for_prior and (name := tails.divergent_variable(part.model, t, rate)):
                kept.losses[t] = math.inf
                where = on_nodes.model.round_name(t)
                return [diagnostic("infinite_regret", round=where, name=name)]
    return []
