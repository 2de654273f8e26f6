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
_NODES, _ROWS = 256, 256
_LONG_ENOUGH = 0.02


def spread_if_costly(model: Evaluator, executor: Executor) -> Evaluator:
    if not (model.prior and model.prior.dimensions and model.rounds) or model.is_compiled:
        return model
    points = model.prior.draw(_NODES, np.random.default_rng(0))
    log_prior, values = model.prior.evaluate(points[np.isfinite(points).all(axis=1)])
    values, rows, seconds = take(values, log_prior > -np.inf), min(model.rounds, _ROWS), 0.0
    for size in (2, 16, _NODES) if count(values) else ():
        some, start = take(values, slice(size)), time.perf_counter()
        model.block(some, 0, rows)
        seconds = (elapsed := time.perf_counter() - start) / (rows * count(some))
        if size > 2 and elapsed > _LONG_ENOUGH:  # The first call may have compiled something.
            break
    is_costly = seconds > _COSTLY and seconds * model.rounds * _NODES > _LONG_ENOUGH / 4
    return replace(model, workers=Workers(executor, seconds)) if is_costly else model
