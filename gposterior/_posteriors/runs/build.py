"""From strategies on nodes to the records of their runs.

A sum over nodes is always finite, even where the integral that it stands for is infinite or does
not exist. So the figures of such rounds are overwritten here, with a note or a diagnostic.
"""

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
from gposterior._posteriors.runs.history import Recorder, play_and_record
from gposterior._posteriors.runs.record import History, RunData

_SUSPECT_ROUNDS = 2
"""So many of the noisiest rounds are checked for an infinite mean, beside the first."""


def runs_of(
    on_nodes: NodeLosses, strategies: Sequence[Strategy], scoring: Strategy
) -> list[RunData]:
    """From one pass over the losses. All are scored on the range of `scoring`."""
    recorders, bayes = _record_with_bayes(on_nodes, strategies, scoring)
    is_density = _is_density(on_nodes)
    runs = []
    for recorder in recorders:
        strategy = recorder.strategy
        notes = _blank_first_rounds(on_nodes, recorder, bayes)
        diagnostics = list(on_nodes.diagnostics)
        diagnostics += _blank_improper_rounds(on_nodes, recorder)
        diagnostics += _mark_infinite(on_nodes, recorder, scoring)
        if strategy.opening >= len(recorder.losses) > 0:
            diagnostics.append(diagnostic("never_robust", method=strategy.title))
        elif strategy.opening:
            notes.append(
                f"Bayes played the first {strategy.opening:,} rounds of {strategy.title}, whose "
                "loss has no floor on so few rows."
            )
        run = _run(
            on_nodes,
            strategy,
            recorder.player,
            scoring=scoring,
            losses=recorder.losses,
            history=Lazy.of(recorder.history(bayes)),
            is_density=is_density,
        )
        runs.append(replace(run, diagnostics=diagnostics, notes=notes))
    return runs


def run_of(on_nodes: NodeLosses, strategy: Strategy) -> RunData:
    """A table's run does the least that it can, and reads the table again if asked for more."""
    if not (on_nodes.finite and errors.is_whole_space(on_nodes.nodes, on_nodes.finite)):
        return runs_of(on_nodes, [strategy], strategy)[0]
    player, paid = on_nodes.play(strategy, paying=True)
    return _run(
        on_nodes,
        strategy,
        player,
        scoring=strategy,
        losses=paid,
        history=Lazy(partial(_replayed, on_nodes, strategy, paid, player.spread)),
        is_density=Lazy.of(False),
    )


def _record_with_bayes(
    on_nodes: NodeLosses, strategies: Sequence[Strategy], scoring: Strategy
) -> tuple[list[Recorder], Recorder | None]:
    """The strategies' recorders, and that of Bayes if it has a posterior."""
    if not on_nodes.has_bayes:
        return play_and_record(on_nodes, strategies, scoring.loss), None
    *recorders, bayes = play_and_record(on_nodes, [*strategies, BAYES], scoring.loss)
    return recorders, bayes


def _replayed(on_nodes: NodeLosses, strategy: Strategy, paid: Array, spread: float) -> History:
    """The table is the user's and was not copied, so the second pass must agree with the first."""
    (recorder,), bayes = _record_with_bayes(on_nodes, [strategy], strategy)
    agree = partial(np.allclose, rtol=1e-9, atol=1e-8 * min(max(spread, 1), 1e6))
    totals = on_nodes.totals(strategy.loss_range)
    if not (agree(recorder.losses, paid) and agree(recorder.player.totals(), totals)):
        raise ValueError("The table of losses has been changed since this run. Run it again.")
    return recorder.history(bayes)


def _run(
    on_nodes: NodeLosses,
    strategy: Strategy,
    player: Player,
    *,
    scoring: Strategy,
    losses: Array,
    history: Lazy[History],
    is_density: Lazy[bool],
) -> RunData:
    return RunData(
        posterior=posterior_of(on_nodes, strategy, player),
        scoring=scoring,
        labels=on_nodes.model.rows.labels,
        losses=losses,
        totals=on_nodes.totals_of(scoring.loss),
        bayes=on_nodes.bayes if on_nodes.has_bayes else None,
        state=player.state(),
        history=history,
        is_density=is_density,
    )


def _is_density(on_nodes: NodeLosses) -> Lazy[bool]:
    if not on_nodes.has_bayes:
        return Lazy.of(False)
    typical = take(on_nodes.nodes.values, resample(np.exp(on_nodes.bayes), 2, 0.5))
    return Lazy(partial(on_nodes.model.is_density, typical))


def _blank(recorder: Recorder, start: int, stop: int) -> None:
    recorder.losses[start:stop] = math.nan
    recorder.log_scores[start:stop] = math.nan


def _blank_first_rounds(
    on_nodes: NodeLosses, recorder: Recorder, bayes: Recorder | None
) -> list[str]:
    """Under a flat prior, the posterior is proper only once there are enough rows."""
    nodes = on_nodes.nodes
    if nodes.has_scale:
        return []
    rounds = nodes.no_floor(recorder.strategy.key) + 1
    _blank(recorder, 0, rounds)
    if bayes:
        _blank(bayes, 0, nodes.no_floor(bayes.strategy.key) + 1)
    return [
        f"Under a flat prior the first {rounds:,} rounds have no prediction, so the totals are "
        "NaN. history has the later rounds."
    ]


def _blank_improper_rounds(on_nodes: NodeLosses, recorder: Recorder) -> list[Diagnostic]:
    """A loss with no floor on the first rows has no posterior, even under a proper prior."""
    if not on_nodes.nodes.has_scale:
        return []
    strategy = recorder.strategy
    rows = max(x.nodes.no_floor(strategy.key) for x in on_nodes.classes or [on_nodes])
    if not rows:
        return []
    _blank(recorder, 1, rows + 1)  # The first round is played by the prior.
    where = "on the first row" if rows == 1 else f"on the first {rows:,} rows"
    consequence = "So the log score, the loss and the regret cannot be computed, and are NaN."
    return [diagnostic("no_floor", where=where, method=strategy.name, consequence=consequence)]


def _mark_infinite(on_nodes: NodeLosses, recorder: Recorder, scoring: Strategy) -> list[Diagnostic]:
    """Find a round whose expected raw loss diverges in the tails, which no node reaches."""
    losses = recorder.losses
    strategy = recorder.strategy
    if scoring.loss != RAW or not len(losses) or not np.isfinite(losses).all():
        return []
    noise = abs(recorder.deviations).sum(axis=1)
    suspects = np.argsort(-noise)[:_SUSPECT_ROUNDS].tolist()
    for t in sorted({0, *suspects}):
        rate = 0.0  # In the first round, every method plays the prior.
        if t:
            rate = float(recorder.eta[t]) / strategy.width
            if strategy.loss != RAW or not math.isfinite(rate):
                continue
        if name := _divergent_variable(on_nodes, t, rate):
            losses[t] = math.inf
            return [diagnostic("infinite_regret", round=on_nodes.model.round_name(t), name=name)]
    return []


def _divergent_variable(on_nodes: NodeLosses, t: int, rate: float) -> str | None:
    for part in on_nodes.classes or [on_nodes]:
        if part.nodes.provenance.prior is None:  # These nodes stand for no prior with tails.
            continue
        if name := tails.divergent_variable(part.model, t, rate):
            return name
    return None
