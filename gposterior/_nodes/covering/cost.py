"""Which way to use an executor. Both give the same result, so a timing may decide.

For a cheap loss, each replicate goes to a worker whole, and so four workers are used. For a costly
one the replicates stay here, and each evaluation is cut up for as many workers as there are.
"""

import time
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from gposterior._core.parallel.workers import Workers
from gposterior._core.types import count, take
from gposterior._models.evaluator import Evaluator

_COSTLY = 2e-7
"""Seconds for one row at one node: about what it takes to send the answer back."""
_TIMED_NODES = 256
_TIMED_ROWS = 256
_LONG_ENOUGH = 0.02
"""Seconds, for a timing to be trusted."""


def spread_if_costly(model: Evaluator, executor: Executor) -> Evaluator:
    """The model, with workers for its evaluations if those repay the sending."""
    if not (model.dimensions and model.rounds) or model.is_compiled:
        return model
    seconds = _seconds_per_loss(model)
    seconds_per_pass = seconds * model.rounds * _TIMED_NODES
    if seconds > _COSTLY and seconds_per_pass > _LONG_ENOUGH / 4:
        return replace(model, workers=Workers(executor, seconds))
    return model


def _seconds_per_loss(model: Evaluator) -> float:
    assert model.prior
    points = model.prior.draw(_TIMED_NODES, np.random.default_rng(0))
    log_prior, values = model.prior.evaluate(points[np.isfinite(points).all(axis=1)])
    values = take(values, log_prior > -np.inf)
    if not count(values):
        return 0.0
    rows = min(model.rounds, _TIMED_ROWS)
    model.block(take(values, slice(2)), 0, rows)  # The first call may compile something.
    for size in (16, _TIMED_NODES):
        timed_values = take(values, slice(size))
        start = time.perf_counter()
        model.block(timed_values, 0, rows)
        elapsed = time.perf_counter() - start
        if elapsed > _LONG_ENOUGH:
            break
    return elapsed / (rows * count(timed_values))
