"""Whether the density power loss has a floor.

As a scale σ goes to 0, a row that is fitted exactly gains σ^-β p₀^β/β, and every row that shares
the scale pays σ^-β ∫p^(1+β)/(1+β), in the units of scale 1. So the loss falls without end once the
share of such rows passes the ratio of the two.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from scipy import linalg

from gposterior._core.types import Array
from gposterior._models.protocols import NoFloor
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.robust.power import family_of
from gposterior._models.pymc.rounds import Rounds, Term
from gposterior._models.pymc.symbolic import Model

_OTHER_BETAS = (0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
_FAR, _VANISHED = 40.0, 15.0
"""A scale can go to 0 if so long a step along some axis lowers its logarithm by so much."""
_CHECKED_ENTRIES = 20_000
_CELLS = 2**22
_RANDOM_FITS, _FEW_PARAMETERS = 300, 6


class PeakGraphs:
    """For each entry of a term: its value, its location and its log scale, on the same scale."""

    def __init__(self, term: Term, rounds: Rounds, beta: float) -> None:
        family, parameters = family_of(term)
        assert family.peak and term.value is not None
        peak, self.term = family.peak(beta, *parameters), term
        self.is_on_log_scale = peak.is_on_log_scale
        self.is_sliced = rounds.is_aligned and term.mask is None and term.value.ndim > 0
        value = pt.log(term.value) if peak.is_on_log_scale else term.value
        graphs = [x + pt.zeros_like(value) for x in (value, peak.location, pt.log(peak.scale))]
        self.value, self.location, self.log_scale = (
            Batched(rounds.inputs, rounds.others, [x])
            for x in (rounds.sliced(graphs) if self.is_sliced else graphs)
        )
        peaks = {b: family.peak(b, *parameters) for b in dict.fromkeys([beta, *_OTHER_BETAS])}
        limits = [pt.exp(x.log_integral - b * x.log_height) * b / (1 + b) for b, x in peaks.items()]
        self.betas = list(peaks)
        self.limits = Batched(rounds.inputs, rounds.others, [x.min() for x in limits])


class _Entries(NamedTuple):
    rounds: Array
    values: Array
    residuals: Array
    jacobian: Array
    """How the locations move with the parameters."""
    weights: Array
    scales: Array
    """Entries that share a scale have the same number."""

    def at(self, index: Array) -> "_Entries":
        return _Entries(*(x[index] for x in self))


def opening_rounds(graphs: PeakGraphs, model: Model, shape: Sequence[int]) -> int:
    """Twice the rounds after which the loss always has a floor. Raises if it ends with none."""
    term, prior, others = (
        graphs.term,
        model.prior,
        [*model.arrays, np.array(0), np.array(len(model.rows))],
    )
    if graphs.is_sliced:
        rounds = np.repeat(np.arange(len(model.rows)), math.prod(shape[1:]))
    else:
        rounds = np.zeros(math.prod(shape), int) if term.mask is None else np.nonzero(term.mask)[0]
    rng = np.random.default_rng(0)
    centre = np.clip(np.nan_to_num(np.median(prior.draw(31, rng), axis=0)), -3, 3)
    centre += rng.uniform(-0.2, 0.2, len(centre))

    def at(graph: Batched, points: Array, width: int) -> Array:
        values = prior.evaluate(points)[1]
        return graph([values[name] for name in model.graph.shapes], others, width)

    limits = dict(
        zip(graphs.betas, at(graphs.limits, centre[None], len(graphs.betas))[0], strict=True)
    )
    beta, axes = graphs.betas[0], np.eye(len(centre))
    kept = slice(
        None,
        None,
        max(len(rounds) // max(_CHECKED_ENTRIES, int(4 * len(centre) / limits[beta])), 1),
    )

    def on(graph: Batched, points: Array) -> Iterator[Array]:
        for part in np.array_split(
            points, min(len(points) * len(rounds) // _CELLS + 1, len(points))
        ):
            yield at(graph, part, len(rounds))[:, kept]

    pair = np.array([centre, centre + rng.uniform(-0.5, 0.5, len(centre))])
    log_scales = np.vstack(list(on(graphs.log_scale, pair)))
    far = np.vstack([centre + _FAR * axes, centre - _FAR * axes, centre * (1 - axes)])
    lowest = np.fmin.reduce([np.fmin.reduce(x) for x in on(graphs.log_scale, far)])
    if not (can_vanish := lowest < log_scales[0] - _VANISHED).any():
        return 0
    locations = np.vstack(list(on(graphs.location, np.vstack([pair, centre + axes]))))
    values, jacobian = (
        next(on(graphs.value, centre[None]))[0],
        np.nan_to_num(locations[2:] - locations[0]).T,
    )
    changes = [log_scales[1] - log_scales[0]]
    changes += [changes[0] + locations[1] - locations[0]] * graphs.is_on_log_scale
    scales = min(map(_numbered, changes), key=np.max) * jacobian.any()
    log_weights = -beta * (values if graphs.is_on_log_scale else log_scales[0] * jacobian.any())
    weights = np.exp(log_weights - np.nanmax(log_weights[np.isfinite(log_weights)]))
    entries = _Entries(rounds[kept], values, values - locations[0], jacobian, weights, scales)
    entries = entries.at(can_vanish & np.isfinite(entries.residuals + weights))

    if (share := _largest_share(entries, rng)) >= limits[beta]:
        raise NoFloor(_refusal(term.name, share, limits, entries))
    needed = len(model.rows)
    while needed > 1 and not model.rows.why_unordered:
        fewer = min(int(needed / (1.1 if needed < 500 else 1.5)), needed - 1)
        if _largest_share(entries.at(entries.rounds < fewer)) >= limits[beta]:
            return 2 * needed
        needed = fewer
    return 0


def _numbered(x: Array) -> Array:
    """The same number for values that differ only by rounding."""
    order, numbers = np.argsort(x), np.empty(len(x), int)
    numbers[order] = np.cumsum(np.diff(x[order], prepend=x[order[0]]) > 1e-9 * (1 + abs(x[order])))
    return numbers


def _largest_share(entries: _Entries, rng: np.random.Generator | None = None) -> float:
    largest = 0.0
    numbers, sizes = np.unique(entries.scales, return_counts=True)
    for number in numbers[np.argsort(sizes)]:
        if (largest := max(largest, _fitted_share(entries.at(entries.scales == number), rng))) == 1:
            break
    return largest


def _fitted_share(entries: _Entries, rng: np.random.Generator | None) -> float:
    """The most weight that some parameter value fits exactly, as far as a search can tell.

    It tries the heaviest entries first, then those with the commonest values, then random ones.
    """
    jacobian = entries.jacobian[:, entries.jacobian.any(axis=0)]
    jacobian = jacobian / abs(jacobian).max(axis=0, initial=0)
    designs = _numbered(jacobian @ np.random.default_rng(0).random(jacobian.shape[1]))
    one_of_each = jacobian[np.unique(designs, return_index=True)[1]]
    basis = linalg.orth(one_of_each, 1e-9) if jacobian.size else np.zeros((1, 0))
    keys = np.column_stack([designs, entries.residuals])
    first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:]
    weights = np.bincount(inverse.ravel(), entries.weights) / entries.weights.sum()
    residuals, values, designs = entries.residuals[first], entries.values[first], designs[first]
    rank, tolerance = basis.shape[1], 1e-9 * (abs(residuals).max() + abs(values).max())

    def share(chosen: Array) -> float:
        step = linalg.lstsq(basis[designs[chosen]], residuals[chosen])[0] if rank else np.zeros(0)
        return float(weights[abs((basis @ step)[designs] - residuals) <= tolerance].sum())

    def greedily(priority: Array) -> Array:
        order = np.argsort(-priority, kind="stable")
        best = order[np.unique(designs[order], return_index=True)[1]]
        scaled = (
            basis / (np.linalg.norm(basis, axis=1, keepdims=True) + 1e-300) * priority[best, None]
        )
        return best[linalg.qr(scaled.T, mode="r", pivoting=True)[1][:rank]] if rank else best

    priority = np.maximum(weights / weights.max(), 0.03) ** 2
    distinct, place = np.unique(values, return_inverse=True)
    commonest = distinct[np.argsort(-np.bincount(place, weights))[:3]]
    tries = [greedily(priority), *(greedily(priority + 100 * (values == x)) for x in commonest)]
    if rng and 0 < rank <= _FEW_PARAMETERS:
        tries += list(rng.integers(len(weights), size=(_RANDOM_FITS, rank)))
    return min(round(max(map(share, tries)), 12), 1.0)


def _refusal(name: str, share: float, limits: dict[float, float], entries: _Entries) -> str:
    beta = next(iter(limits))
    start = f"With robustness={beta:g} the posterior is improper: "
    if share == 1 and entries.scales.max() >= max(len(entries.scales) // 4, 1):
        return (
            f"{start}the scale of {name!r} depends on the row, so it can go to 0 at one row that "
            "is fitted exactly. Give it a floor, as in sigma = 0.1 + pm.math.exp(...)."
        )
    would_do = [x for x, limit in sorted(limits.items()) if limit > 1.1 * share and x > beta]
    advice = f"robustness={would_do[0]:g} would do" if would_do else "No robustness would do"
    return (
        f"{start}{share:.0%} of the rows of {name!r} that share a scale can be fitted exactly, "
        f"through ties or many parameters, and past {limits[beta]:.0%} the loss falls without end "
        f"as that scale goes to 0. {advice}; a lower bound on the scale does."
    )
