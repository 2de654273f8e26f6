"""The fixed convex combination with the least loss, in hindsight.

With no forecast missing it is a least-squares problem, a linear program or a smooth convex one.
Otherwise each row's weights are renormalised over those awake, the problem is not convex, and
what is found is a local minimum.
"""

import numpy as np

from gposterior._core.process import one_blas_thread
from gposterior._core.types import Array
from gposterior._forecasts.bound import Scored
from gposterior._forecasts.losses import Loss

_LARGEST_PROGRAM = 500_000
"""Cells. Past this, the smoothed loss is minimised much sooner than the linear program."""
_FLOOR = 1e-9
"""The least weight in a search, so that every row keeps a forecast."""


def best_convex(loss: Loss, forecasts: Array, outcomes: Array, scored: Scored) -> Array:
    """The weights, series by experts."""
    weights = np.zeros((len(scored.edges) - 1, forecasts.shape[1]))
    with one_blas_thread():
        for s, rows in enumerate(scored.parts()):
            table = forecasts[rows]
            seen = ~np.isnan(table).all(axis=0)
            found = _best(loss, table if seen.all() else table[:, seen], outcomes[rows])
            weights[s, seen] = found / found.sum()
    return weights


def _best(loss: Loss, forecasts: Array, outcomes: Array) -> Array:
    errors = forecasts - outcomes[:, None]
    if loss.name == "percentage":
        errors /= abs(outcomes[:, None])
    awake = ~np.isnan(errors)
    sizes = np.nanmean(abs(errors), axis=0)
    if errors.shape[1] == 1 or not sizes.any():
        return np.ones(errors.shape[1])
    errors /= sizes[sizes > 0].min()
    if loss.name == "log":
        return _search(loss, forecasts, outcomes, awake)
    if awake.all() and loss.name == "squared":
        return _least_squares(errors)
    if awake.all() and errors.size <= _LARGEST_PROGRAM:
        found = _linear_program(errors, loss.level or 0.5)
        if found is not None:
            return found
    return _search(loss, errors, outcomes, awake)


def _least_squares(errors: Array) -> Array:
    """The v ≥ 0 with the least |Ev|² + (Σv - 1)² is a multiple of the best convex weights."""
    from scipy.optimize import nnls

    rows, experts = errors.shape
    reduced = np.linalg.qr(errors, mode="r") if rows > experts else errors
    system = np.vstack([np.ones(experts), reduced / np.sqrt(rows)])
    return nnls(system, np.eye(1, len(system))[0], maxiter=100 * experts)[0]


def _linear_program(errors: Array, level: float) -> Array | None:
    """The dual has one constraint for each expert, whose multipliers are the weights."""
    from scipy.optimize import linprog

    rows, experts = errors.shape
    found = linprog(
        np.append(np.zeros(rows), -1.0),
        A_ub=np.column_stack([-errors.T, np.ones(experts)]),
        b_ub=np.zeros(experts),
        bounds=[(-level, 1 - level)] * rows + [(None, None)],
    )
    return np.maximum(-found.ineqlin.marginals, 0) if found.success else None


def _search(loss: Loss, values: Array, outcomes: Array, awake: Array) -> Array:
    """L-BFGS on errors, or on probabilities. A kink is rounded off, less and less."""
    from scipy.optimize import minimize

    values, present = np.nan_to_num(values), None if awake.all() else awake.astype(float)
    level, experts = loss.level or 0.5, values.shape[1]
    # An expert with wild errors moves the loss with little weight, so its steps are made small.
    units = np.sqrt((values * values).sum(axis=0) / awake.sum(axis=0))
    units = np.ones(experts) if loss.name == "log" else 1 / np.maximum(units, 1)

    def objective(scaled: Array, width: float) -> tuple[float, Array]:
        weights = scaled * units
        total = weights.sum() if present is None else present @ weights
        x = values @ weights / total
        if loss.name == "log":
            x = np.clip(x, 1e-300, 1 - 1e-16)
            losses, slopes = loss(x, outcomes), (x - outcomes) / (x * (1 - x))
        elif loss.name == "squared":
            losses, slopes = x * x, 2 * x
        else:
            root = np.sqrt(x * x + width * width)
            losses, slopes = root / 2 + (0.5 - level) * x, x / (2 * root) + 0.5 - level
        slopes /= total * len(x)
        common = slopes @ x if present is None else (slopes * x) @ present
        excess = scaled.sum() - 1  # The loss leaves the sum free, and this holds it.
        return losses.mean() + excess**2, (slopes @ values - common) * units + 2 * excess

    scaled = np.full(experts, 1 / experts)
    for width in (0.0,) if loss.name in ("log", "squared") else (1e-1, 1e-2, 1e-3, 1e-4):
        scaled = minimize(
            objective, scaled, (width,), "L-BFGS-B", jac=True, bounds=[(_FLOOR, None)] * experts,
            options={"maxiter": 500, "ftol": 1e-12, "gtol": 1e-9},
        ).x  # fmt: skip
    return scaled * units
