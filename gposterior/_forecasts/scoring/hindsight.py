"""The fixed convex combination with the least loss, in hindsight.

With no forecast missing it is a least-squares problem, a linear program or a smooth convex one.
Otherwise each row's weights are renormalised over those awake, the problem is not convex, and
what is found is a local minimum.
"""

import numpy as np

from gposterior._core.process import one_blas_thread
from gposterior._core.types import Array
from gposterior._forecasts.losses import ForecastLoss
from gposterior._forecasts.scoring.bound import ScoredRows

_LARGEST_PROGRAM = 500_000
"""Cells. Past this, the smoothed loss is minimised much sooner than the linear program."""
_FLOOR = 1e-9
"""The least weight in a search, so that every row keeps a forecast."""
_WIDTHS = (1e-1, 1e-2, 1e-3, 1e-4)
"""Over which the kink of a loss is rounded off, in one search after another."""
_SEARCH_OPTIONS = {"maxiter": 500, "ftol": 1e-12, "gtol": 1e-9}


def best_convex(
    loss: ForecastLoss, forecasts: Array, outcomes: Array, levels: Array | None, scored: ScoredRows
) -> Array:
    """The weights, series by experts."""
    weights = np.zeros((len(scored.edges) - 1, forecasts.shape[1]))
    if levels is None:
        levels = np.full(len(outcomes), loss.level or 0.5)
    with one_blas_thread():
        for s, rows in enumerate(scored.split()):
            table = forecasts[rows]
            seen = ~np.isnan(table).all(axis=0)
            if not seen.all():
                table = table[:, seen]
            unnormalised = _best(loss, table, outcomes[rows], levels[rows])
            weights[s, seen] = unnormalised / unnormalised.sum()
    return weights


def _best(loss: ForecastLoss, forecasts: Array, outcomes: Array, levels: Array) -> Array:
    """A multiple of the best weights for one series."""
    errors = forecasts - outcomes[:, None]
    if loss.name == "percentage":
        errors /= abs(outcomes[:, None])
    awake = ~np.isnan(errors)
    sizes = np.nanmean(abs(errors), axis=0)
    if errors.shape[1] == 1 or not sizes.any():
        return np.ones(errors.shape[1])
    errors /= sizes[sizes > 0].min()  # The solvers' tolerances are absolute.
    if loss.name == "log":
        return _search(loss, forecasts, outcomes, levels, awake)
    if awake.all() and loss.name == "squared":
        return _least_squares(errors)
    if awake.all() and errors.size <= _LARGEST_PROGRAM:
        weights = _linear_program(errors, levels)
        if weights is not None:
            return weights
    return _search(loss, errors, outcomes, levels, awake)


def _least_squares(errors: Array) -> Array:
    """The v ≥ 0 with the least |Ev|² + (Σv - 1)² is a multiple of the best convex weights."""
    from scipy.optimize import nnls

    rows, experts = errors.shape
    reduced = np.linalg.qr(errors, mode="r") if rows > experts else errors
    system = np.vstack([np.ones(experts), reduced / np.sqrt(rows)])
    return nnls(system, np.eye(1, len(system))[0], maxiter=100 * experts)[0]


def _linear_program(errors: Array, levels: Array) -> Array | None:
    """The dual has one constraint for each expert, whose multipliers are the weights."""
    from scipy.optimize import linprog

    rows, experts = errors.shape
    solution = linprog(
        np.append(np.zeros(rows), -1.0),
        A_ub=np.column_stack([-errors.T, np.ones(experts)]),
        b_ub=np.zeros(experts),
        bounds=np.column_stack([np.append(-levels, -np.inf), np.append(1 - levels, np.inf)]),
    )
    if not solution.success:
        return None
    return np.maximum(-solution.ineqlin.marginals, 0)


def _smooth_loss(
    loss: ForecastLoss, x: Array, outcomes: Array, levels: Array, width: float
) -> tuple[Array, Array]:
    """The losses at errors x, and their slopes. A kink is rounded off over `width`.

    Under the log loss, x are probabilities strictly between 0 and 1.
    """
    if loss.name == "log":
        return loss(x, outcomes), (x - outcomes) / (x * (1 - x))
    if loss.name == "squared":
        return x * x, 2 * x
    smooth_abs = np.sqrt(x * x + width * width)
    return smooth_abs / 2 + (0.5 - levels) * x, x / (2 * smooth_abs) + 0.5 - levels


def _search(
    loss: ForecastLoss, values: Array, outcomes: Array, levels: Array, awake: Array
) -> Array:
    """L-BFGS on the experts' errors, or under the log loss on their probabilities."""
    from scipy.optimize import minimize

    values = np.nan_to_num(values)
    experts = values.shape[1]
    present = None if awake.all() else awake.astype(float)
    if loss.name == "log":
        units = np.ones(experts)
    else:
        # An expert with wild errors moves the loss with little weight, so its steps are made small.
        rmse = np.sqrt((values * values).sum(axis=0) / awake.sum(axis=0))
        units = 1 / np.maximum(rmse, 1)

    def objective(scaled: Array, width: float) -> tuple[float, Array]:
        weights = scaled * units
        weight_awake = weights.sum() if present is None else present @ weights
        x = values @ weights / weight_awake
        if loss.name == "log":
            x = np.clip(x, 1e-300, 1 - 1e-16)
        losses, slopes = _smooth_loss(loss, x, outcomes, levels, width)
        slopes /= weight_awake * len(x)
        through_normaliser = slopes @ x if present is None else (slopes * x) @ present
        gradient = (slopes @ values - through_normaliser) * units
        excess = scaled.sum() - 1  # The loss leaves the sum free, and a penalty holds it.
        return losses.mean() + excess**2, gradient + 2 * excess

    is_smooth = loss.name in ("log", "squared")
    widths = (0.0,) if is_smooth else _WIDTHS
    scaled = np.full(experts, 1 / experts)
    for width in widths:
        scaled = minimize(
            objective,
            scaled,
            args=(width,),
            method="L-BFGS-B",
            jac=True,
            bounds=[(_FLOOR, None)] * experts,
            options=_SEARCH_OPTIONS,
        ).x
    return scaled * units
