"""From a player that has played its rounds to the records of `_results.data`."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import diagnostic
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


def weights_of(
    on_nodes: NodeLosses, strategy: Strategy, player: Player, part: slice | None = None
) -> PosteriorData:
    """With `part`, the player is over a union, and these are its nodes of the class."""
    nodes, model = on_nodes.nodes, on_nodes.model
    log_weights, totals, evidence = player.log_weights(), player.totals(), player.log_evidence()
    if part:
        log_weights, totals = normalised(log_weights[part]), totals[part]
        if not math.isnan(evidence):
            evidence = log_sum(nodes.log_mass - player.rate() * totals)
    sampled = errors.known_error(nodes, on_nodes.finite) != 0
    found = [*on_nodes.diagnostics, *player.diagnostics(sampled)]
    said, adaptation = list(on_nodes.notes), nodes.provenance.adaptation
    if not nodes.has_scale:
        evidence = math.nan
        said.append(f"The prior of {nodes.provenance.flat} is flat, so there is no evidence or KL.")
    elif adaptation and adaptation.log_prior_mass and not part and not strategy.loss_range:
        evidence += adaptation.log_prior_mass
        if not math.isnan(evidence) and not _reaches_float_limits(nodes.values, log_weights):
            found = [x for x in found if x.code != "prior_underflow"]
    if nodes.no_floor(strategy.key) == player.rounds > 0:
        where, result = f"on {player.rounds:,} rows", "These weights stand for nothing."
        found.append(diagnostic("no_floor", where=where, method=strategy.name, consequence=result))
    if strategy.rate_origin == "matched":
        found.append(diagnostic("no_sandwich_rate", eta=player.rate(), fallback=_MATCHED))
    failure = model.source.why_no_gradient() if isinstance(model.source, HasGradient) else None
    if nodes.provenance.adaptation and failure:
        said.append(
            f"The model's gradient could not be compiled, so slower moves were used ({failure})."
        )
    by_position = _are_only_experts(on_nodes)
    unlabelled = pd.RangeIndex(len(nodes)) if by_position else None
    return PosteriorData(
        nodes,
        strategy,
        player.rounds,
        log_weights,
        totals,
        player.rate(),
        evidence,
        player.inverse_temperature() / strategy.width if nodes.provenance.adaptation else 0.0,
        on_nodes.finite,
        unlabelled if model.experts is None else model.experts,
        not by_position,
        layout_of(model),
        found,
        said,
        model=model,
    )


def _reaches_float_limits(values: Values, log_weights: Array) -> bool:
    """If not, the part of the prior that floats cannot hold has no likelihood to speak of."""
    heavy = named(take(values, resample(np.exp(log_weights), 1000, 0.5))).values()
    sizes = [abs(x) for x in heavy if x.dtype.kind == "f"]
    return any(np.any((x < 1e-100) | (x > 1e100) | (abs(x - 1) < 1e-12)) for x in sizes)


def _are_only_experts(on_nodes: NodeLosses) -> bool:
    """Whether the nodes have no values, or values that only number a table's labelled columns."""
    values = on_nodes.nodes.values
    if on_nodes.nodes.provenance.kind == "experts" or on_nodes.classes:
        return True
    if not has_labels(on_nodes.model.experts) or isinstance(values, dict) or values.ndim > 1:
        return False
    return values.min() in (0, 1) and set(np.diff(np.sort(values.astype(float)))) in (
        {0},
        {1},
        set(),
    )


def posterior_of(on_nodes: NodeLosses, strategy: Strategy, player: Player) -> PosteriorData:
    data = weights_of(on_nodes, strategy, player)
    said = [*notes.on_range(on_nodes, strategy), *notes.on_method(on_nodes, strategy, player)]
    said += notes.on_rate(strategy)
    return replace(data, notes=[*data.notes, *said])


def live_posterior(on_nodes: NodeLosses, strategy: Strategy, player: Player) -> PosteriorData:
    """A learner's, whose model has none of the rows."""
    said = notes.on_method(on_nodes, strategy, player)
    return replace(weights_of(on_nodes, strategy, player), notes=said, is_live=True)
