"""From a player that has played its rounds to the record of its posterior."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.labelled import has_labels
from gposterior._core.types import Array, Values, named, take
from gposterior._core.vectors.weights import log_sum, normalised, resample
from gposterior._methods.player import Player
from gposterior._methods.strategy import Strategy
from gposterior._models.protocols import HasGradient
from gposterior._models.variables import layout_of
from gposterior._nodes.losses import NodeLosses
from gposterior._posteriors import errors, notes
from gposterior._posteriors.record import PosteriorData

_MATCHED = "the rate at which the median row weighs as much as it does for Bayes"
_TYPICAL_DRAWS = 1000


def posterior_of(on_nodes: NodeLosses, strategy: Strategy, player: Player) -> PosteriorData:
    data = record_of(on_nodes, strategy, player)
    all_notes = [
        *data.notes,
        *notes.on_range(on_nodes, strategy),
        *notes.on_method(on_nodes, strategy, player),
        *notes.on_rate(strategy),
    ]
    return replace(data, notes=all_notes)


def live_posterior(on_nodes: NodeLosses, strategy: Strategy, player: Player) -> PosteriorData:
    """A learner's, whose model has none of the rows."""
    method_notes = notes.on_method(on_nodes, strategy, player)
    return replace(record_of(on_nodes, strategy, player), notes=method_notes, is_live=True)


def record_of(
    on_nodes: NodeLosses, strategy: Strategy, player: Player, part: slice | None = None
) -> PosteriorData:
    """The record, with no notes on the strategy.

    With `part`, the player is over a union of classes, and these are its nodes of one class.
    """
    nodes = on_nodes.nodes
    model = on_nodes.model
    adaptation = nodes.provenance.adaptation
    log_weights = player.log_weights()
    totals = player.totals()
    log_evidence = player.log_evidence()
    if part:
        log_weights = normalised(log_weights[part])
        totals = totals[part]
        if not math.isnan(log_evidence):
            log_evidence = log_sum(nodes.log_mass - player.rate() * totals)

    diagnostics = _diagnostics(on_nodes, strategy, player)
    if not nodes.has_scale:
        log_evidence = math.nan
    elif adaptation and adaptation.log_prior_mass and not part and not strategy.loss_range:
        # The nodes stand for only the part of the prior that floats can hold.
        log_evidence += adaptation.log_prior_mass
        if not math.isnan(log_evidence) and not _reaches_float_limits(nodes.values, log_weights):
            diagnostics = [x for x in diagnostics if x.code != "prior_underflow"]

    has_values = not _are_only_experts(on_nodes)
    experts = model.experts
    if experts is None and not has_values:
        experts = pd.RangeIndex(len(nodes))
    return PosteriorData(
        nodes=nodes,
        strategy=strategy,
        rounds=player.rounds,
        log_weights=log_weights,
        totals=totals,
        eta=player.rate(),
        log_evidence=log_evidence,
        inverse_temperature=player.inverse_temperature() / strategy.width if adaptation else 0.0,
        finite=on_nodes.finite,
        experts=experts,
        has_values=has_values,
        layout=layout_of(model),
        diagnostics=diagnostics,
        notes=_notes_on_nodes(on_nodes),
        model=model,
    )


def _diagnostics(on_nodes: NodeLosses, strategy: Strategy, player: Player) -> list[Diagnostic]:
    is_approximate = not errors.is_whole_space(on_nodes.nodes, on_nodes.finite)
    diagnostics = [*on_nodes.diagnostics, *player.diagnostics(is_approximate)]
    if on_nodes.nodes.no_floor(strategy.key) == player.rounds > 0:
        no_floor = diagnostic(
            "no_floor",
            where=f"on {player.rounds:,} rows",
            method=strategy.name,
            consequence="These weights stand for nothing.",
        )
        diagnostics.append(no_floor)
    if strategy.rate_origin == "matched":
        diagnostics.append(diagnostic("no_sandwich_rate", eta=player.rate(), fallback=_MATCHED))
    return diagnostics


def _notes_on_nodes(on_nodes: NodeLosses) -> list[str]:
    provenance = on_nodes.nodes.provenance
    source = on_nodes.model.source
    remarks = list(on_nodes.notes)
    if not on_nodes.nodes.has_scale:
        remarks.append(f"The prior of {provenance.flat} is flat, so there is no evidence or KL.")
    failure = source.why_no_gradient() if isinstance(source, HasGradient) else None
    if provenance.adaptation and failure:
        remarks.append(
            f"The model's gradient could not be compiled, so slower moves were used ({failure})."
        )
    return remarks


def _reaches_float_limits(values: Values, log_weights: Array) -> bool:
    """If not, the part of the prior that floats cannot hold has no likelihood to speak of."""
    typical = take(values, resample(np.exp(log_weights), _TYPICAL_DRAWS, 0.5))
    magnitudes = [abs(x) for x in named(typical).values() if x.dtype.kind == "f"]
    # Floats run out near zero, near infinity, and for a probability also near one.
    return any(np.any((x < 1e-100) | (x > 1e100) | (abs(x - 1) < 1e-12)) for x in magnitudes)


def _are_only_experts(on_nodes: NodeLosses) -> bool:
    """Whether the nodes have no values, or values that only number a table's labelled columns."""
    values = on_nodes.nodes.values
    if on_nodes.nodes.provenance.kind == "experts" or on_nodes.classes:
        return True
    if not has_labels(on_nodes.model.experts) or isinstance(values, dict) or values.ndim > 1:
        return False
    steps = set(np.diff(np.sort(values.astype(float))))
    return values.min() in (0, 1) and (steps <= {0} or steps == {1})
