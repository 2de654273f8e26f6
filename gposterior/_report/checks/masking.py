"""Two searches for a few rows that do not belong, even where they hide each other.

Both work on quantile residuals, on whose scale any regression is about a linear one with normal
errors. So data sets can be simulated from the fit, and rows removed, with no refit.
"""

from typing import NamedTuple

import numpy as np
import scipy

from gposterior._core.types import Array, named
from gposterior._fits.residuals import ScoresByDraw
from gposterior._report.checks.verdict import LEVEL

_MOST_GROSS_SHARE = 0.12
_MOST_CARRYING = 5
_ROWS_PER_CARRYING = 10
_MOST_QUANTITIES = 8
_SIMULATIONS = (100, 300, 1600)
"""Most fits are cleared by the first few."""
_CELLS = 2**20
_LEAST_SINGULAR_VALUE = 0.3
"""As a share of the largest. Each coefficient has about the same, and all else far less."""
_LEAST_SCALE_COSINE = 0.6
"""Between the residuals and the way in which a parameter moves them."""
_FARTHEST_SCORE = 4
_LEAST_EXPLAINED = 0.5
_LEAST_SPARE = 0.02
"""Of 1 - leverage. A row with less is fitted exactly, and has no residual to judge it by."""


class Suspects(NamedTuple):
    rows: Array
    explained: float
    """How far the residuals' sum of squares falls without them."""


def gross_rows(scores: Array) -> Suspects | None:
    """Those far from their fit, by Rosner's (1983) generalized extreme studentised deviate."""
    size = len(scores)
    order = np.argsort(-abs(scores - np.median(scores)))
    most = max(int(_MOST_GROSS_SHARE * size), 1)
    # The moments of the rows that are left, as each of the furthest goes.
    left = size - np.arange(most + 1)
    means = np.cumsum(scores[order][::-1])[::-1][: most + 1] / left
    squares = np.cumsum(scores[order][::-1] ** 2)[::-1][: most + 1] - left * means**2
    deviates = abs(scores[order[: most + 1]] - means) / np.sqrt(squares / (left - 1) + 1e-300)
    t = scipy.stats.t.isf(LEVEL / (2 * left), left - 2)
    limits = (left - 1) * t / np.sqrt((left - 2 + t**2) * left)
    beyond = np.flatnonzero((deviates > limits)[:most])
    if not len(beyond):
        return None
    count = beyond[-1] + 1
    return Suspects(rows=order[:count], explained=float(squares[0] - squares[count]))


def carrying_rows(by_draw: ScoresByDraw, quantities: Array, is_normal: bool) -> list[Suspects]:
    """Sets that move a mean by over an sd, and by more than the worst few do in all but `LEVEL`
    of the data sets that are simulated at the same predictors. `quantities` is draws by those."""
    scores = by_draw.scores.mean(axis=1)
    design, directions = _linearised(by_draw, quantities, is_normal)
    steps = min(_MOST_CARRYING, (len(scores) - design.shape[1]) // _ROWS_PER_CARRYING)
    if not len(directions) or steps < 1:
        return []
    searches = [
        _Search(design, x, sign * scores[None], steps) for x in directions for sign in (1, -1)
    ]
    observed = np.max([x.moves[0] for x in searches], axis=0)
    is_rare = np.max([x.raw_moves[0] for x in searches], axis=0) > 1

    rng = np.random.default_rng(0)
    as_large = np.zeros(steps)
    for count in _SIMULATIONS:
        for chunk in np.array_split(np.arange(count), -(-count * len(scores) // _CELLS)):
            if not is_rare.any():
                return []
            errors = rng.standard_normal((len(chunk), len(scores)))
            moves = [
                _Search(design, x, sign * errors, steps).moves
                for x in directions
                for sign in (1, -1)
            ]
            as_large += np.sum(np.max(moves, axis=0) >= observed, axis=0)
            is_rare &= as_large <= LEVEL * sum(_SIMULATIONS)
    best = [max(searches, key=lambda x: x.moves[0, step]) for step in range(steps)]  # noqa: B023
    return [
        Suspects(rows=x.rows[0, : step + 1], explained=float(x.explained[0, step]))
        for step, x in enumerate(best)
        if is_rare[step]
    ]


def _linearised(by_draw: ScoresByDraw, quantities: Array, is_normal: bool) -> tuple[Array, Array]:
    """An orthonormal design, and how each row's residual moves each quantity, in its sds."""
    scores = by_draw.scores.mean(axis=1)
    deviations = by_draw.scores - scores[:, None]
    centred = quantities - quantities.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    # A scale moves the largest residuals most, so in the design it would give those leverage.
    scales = _scales(by_draw, deviations)
    deviations -= deviations @ scales @ scales.T
    if not is_normal:
        deviations /= _sensitivities(scores, deviations)[:, None]
    deviations -= np.outer(scores, scores @ deviations) / (scores @ scores)
    design, sizes, by_column = np.linalg.svd(deviations, full_matrices=False)
    kept = sizes > _LEAST_SINGULAR_VALUE * sizes[0]
    slopes = by_column[kept] @ centred
    lengths = np.linalg.norm(slopes, axis=0)
    is_linear = lengths**2 > _LEAST_EXPLAINED
    directions = (design[:, kept] @ (slopes[:, is_linear] / lengths[is_linear])).T
    # The choice looks only at the predictors, so the simulations need not repeat it.
    most_leveraged = np.argsort(-abs(directions).max(axis=1, initial=0))[:_MOST_QUANTITIES]
    return design[:, kept], directions[most_leveraged]


def _scales(by_draw: ScoresByDraw, deviations: Array) -> Array:
    """An orthonormal basis, across draws, of the parameters that stretch the residuals."""
    scores = by_draw.scores.mean(axis=1)
    parameters = np.hstack([x.reshape(len(x), -1) for x in named(by_draw.values).values()])
    ranks = scipy.stats.rankdata(parameters, axis=0)
    normal = scipy.special.ndtri(ranks / (len(ranks) + 1))
    normal -= normal.mean(axis=0)
    effects = deviations @ normal
    sizes = np.linalg.norm(effects, axis=0) * np.linalg.norm(scores)
    is_scale = abs(scores @ effects) > _LEAST_SCALE_COSINE * sizes
    return scipy.linalg.orth(normal[:, is_scale]) if is_scale.any() else normal[:, :0]


def _sensitivities(scores: Array, deviations: Array) -> Array:
    """How much more each residual follows its fit for being high, or low, as under a skewed family.

    That is no part of the design either. Only the clear part of the trend counts.
    """
    sizes = np.linalg.norm(deviations, axis=1)
    trend = scipy.stats.linregress(scores, np.log(sizes + 1e-3 * sizes.mean() + 1e-300))
    slope = np.sign(trend.slope) * max(abs(trend.slope) - 2 * trend.stderr, 0)
    return np.exp(slope * scores.clip(-_FARTHEST_SCORE, _FARTHEST_SCORE))


class _Search:
    """Removes the row that moves a quantity furthest, again and again, in many data sets at once.

    Each removal updates the hat matrix by one rank. The results are data sets by steps.
    """

    def __init__(self, design: Array, direction: Array, errors: Array, steps: int) -> None:
        count, size = errors.shape
        each = np.arange(count)
        residuals = errors - errors @ design @ design.T
        directions = np.tile(direction, (count, 1))
        spare = np.tile(1 - np.sum(design**2, axis=1), (count, 1))
        total = np.sum(residuals**2, axis=1)
        self.rows = np.zeros((count, steps), int)
        moves, explained = np.zeros((2, count, steps))
        updates: list[Array] = []
        for step in range(steps):
            gains = np.where(
                spare > _LEAST_SPARE, directions * residuals / spare.clip(_LEAST_SPARE), 0
            )
            rows = self.rows[:, step] = gains.argmax(axis=1)
            root = np.sqrt(spare[each, rows].clip(_LEAST_SPARE))
            moves[:, step] = gains[each, rows]
            explained[:, step] = (residuals[each, rows] / root) ** 2

            hat = design[rows] @ design.T + sum(x[each, rows, None] * x for x in updates)
            updates.append(hat / root[:, None])
            residuals += updates[-1] * (residuals[each, rows] / root)[:, None]
            directions += updates[-1] * (directions[each, rows] / root)[:, None]
            spare -= updates[-1] ** 2
            spare[each, rows] = 0
        self.explained = explained.cumsum(axis=1)
        self.raw_moves = moves.cumsum(axis=1)
        free = size - design.shape[1] - 1 - np.arange(steps)
        self.moves = self.raw_moves / np.sqrt((total[:, None] - self.explained).clip(1e-12) / free)
        """In the sds of the fit without those rows."""
