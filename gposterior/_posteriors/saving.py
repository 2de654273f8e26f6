"""A posterior in a file, and how it gets back the model and regularizer that are not stored."""

import math
from dataclasses import replace

import numpy as np

from gposterior._core.vectors.block import Block
from gposterior._files.registry import Request, stored
from gposterior._models.evaluator import Evaluator
from gposterior._models.new_data import blank
from gposterior._models.problem import as_evaluator
from gposterior._models.trace import TraceLosses, is_trace
from gposterior._nodes.probes import require_same_problem
from gposterior._posteriors import draws
from gposterior._posteriors.record import PosteriorData

_PROBED_NODES = 16
"""The losses of so many of the heaviest nodes show whether a problem is the saved one."""


def _without_model(data: PosteriorData) -> PosteriorData:
    """The record to store: the variables that the model would compute take its place."""
    if not data.model:
        return data
    names = [x for x in data.layout.derived if x not in data.layout.hidden]
    if data.derived:  # They may include quantities, which the model cannot compute.
        names = list(data.derived.variables)
    return replace(
        data,
        model=None,
        model_with_rows=None,
        reported=draws.reported(data),
        derived=draws.variables(data, names) if names else None,
    )


stored("posterior", _without_model)(PosteriorData)


def given_model(request: Request) -> Evaluator | None:
    if is_trace(request.problem):
        return Evaluator.of(TraceLosses(request.problem))
    return None if request.problem is None else as_evaluator(request.problem)


def restored(data: PosteriorData, model: Evaluator | None, request: Request) -> PosteriorData:
    """A loaded record, with whatever the user gave to `load` put back."""
    data = replace(data, strategy=data.strategy.with_regularizer(request.method))
    if model is None:
        return data
    return replace(data, model=_checked(data, model))


def _checked(data: PosteriorData, model: Evaluator) -> Evaluator:
    require_same_problem(model, data.nodes, None)
    if data.is_live:
        return blank(model)
    if model.rounds != data.rounds or not _has_stored_totals(data, model):
        raise ValueError(
            "The problem does not reproduce the stored losses. Give the one that it was saved with."
        )
    return model


def _has_stored_totals(data: PosteriorData, model: Evaluator) -> bool:
    if not model.rounds:
        return True
    heaviest = np.argsort(data.log_weights)[-_PROBED_NODES:]
    nodes = np.unique(np.append(heaviest, 0))
    losses = model.under(data.strategy.loss).at_nodes(data.nodes.values, nodes)
    totals = Block.of(losses).losses_on(data.strategy.loss_range).sum(axis=0)
    return np.allclose(totals, data.totals[nodes], rtol=1e-7, atol=1e-9 * math.sqrt(model.rounds))
