"""Whether the density power loss has a floor.

As a scale σ goes to 0, a row that is fitted exactly gains σ^-β p₀^β/β, and every row that shares
the scale pays σ^-β ∫p^(1+β)/(1+β), in the units of scale 1. So the loss falls without end once the
share of such rows passes the ratio of the two.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
import pytensor.tensor as pt

from gposterior._core.rows import Rows
from gposterior._core.types import Array, Values
from gposterior._models.prior import Prior
from gposterior._models.protocols import NoFloor
from gposterior._models.pymc.compiler.batched import Batched
from gposterior._models.pymc.robust.exact_fit import Entries, largest_share, numbered
from gposterior._models.pymc.robust.power import family_of
from gposterior._models.pymc.rounds import Rounds, Term

_OTHER_BETAS = (0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0)
"""Those that a refusal may suggest."""
_SAFETY_FACTOR = 1.1
"""A suggested β has a limit that is so much higher than the share."""
_FAR = 40.0
_VANISHED = 15.0
"""A scale can go to 0 if a step of `_FAR` along some axis lowers its logarithm by so much."""
_CHECKED_ENTRIES = 20_000
_MOST_CELLS = 2**22
_PRIOR_DRAWS = 31
_MANY_ROUNDS = 500
"""Above this, the search for the opening takes longer steps."""


class _ModelOnData(Protocol):
    """What is needed of a `GraphLosses`. Importing that would make a circle, through `graph`."""

    @property
    def prior(self) -> Prior: ...

    @property
    def arrays(self) -> Sequence[Array]: ...

    @property
    def rows(self) -> Rows: ...

    def free_arrays(self, values: Values) -> list[Array]: ...


class PeakGraphs:
    """For each entry of a term: its value, its location and its log scale, on the same scale."""

    def __init__(self, term: Term, rounds: Rounds, beta: float) -> None:
        family, parameters = family_of(term)
        assert family.peak and term.value is not None
        peak = family.peak(beta, *parameters)
        self.term = term
        self.beta = beta
        self.is_on_log_scale = peak.is_on_log_scale
        self.is_sliced = rounds.is_aligned and term.mask is None and term.value.ndim > 0
        value = pt.log(term.value) if peak.is_on_log_scale else term.value
        graphs = [x + pt.zeros_like(value) for x in (value, peak.location, pt.log(peak.scale))]
        if self.is_sliced:
            graphs = rounds.sliced(graphs)
        self.value, self.location, self.log_scale = (
            Batched(rounds.inputs, rounds.others, [x]) for x in graphs
        )
        self.betas = list(dict.fromkeys([beta, *_OTHER_BETAS]))
        peaks = {b: family.peak(b, *parameters) for b in self.betas}
        limits = [pt.exp(x.log_integral - b * x.log_height) * b / (1 + b) for b, x in peaks.items()]
        self.limits = Batched(rounds.inputs, rounds.others, [x.min() for x in limits])
        """For each of `betas`, the share of exact fits past which there is no floor."""


def opening_rounds(graphs: PeakGraphs, model: _ModelOnData, shape: Sequence[int]) -> int:
    """Twice the rounds after which the loss always has a floor. Raises if it ends with none."""
    rng = np.random.default_rng(0)
    centre = _typical_point(model.prior, rng)
    limits_at_centre = _evaluate(graphs.limits, model, centre[None], len(graphs.betas))[0]
    limits = dict(zip(graphs.betas, limits_at_centre, strict=True))
    limit = limits[graphs.beta]

    # There must be too many entries for the parameters alone to fit the limit's share of them.
    enough_entries = max(_CHECKED_ENTRIES, int(4 * len(centre) / limit))
    term = _ThinnedTerm(graphs, model, shape, enough_entries)
    entries = _entries_with_vanishing_scale(term, centre, rng)
    if entries is None:
        return 0
    share = largest_share(entries, rng)
    if share >= limit:
        raise NoFloor(_refusal(graphs, share, limits, entries))
    if model.rows.why_unordered:
        return 0
    return 2 * _rounds_until_floor(entries, len(model.rows), limit)


def _typical_point(prior: Prior, rng: np.random.Generator) -> Array:
    """Near the prior's median, but moved at random, so that nothing is equal there by accident."""
    median = np.median(prior.draw(_PRIOR_DRAWS, rng), axis=0)
    return np.clip(np.nan_to_num(median), -3, 3) + rng.uniform(-0.2, 0.2, len(median))


def _evaluate(graph: Batched, model: _ModelOnData, points: Array, width: int) -> Array:
    """On all the rows. The result is points by `width`."""
    _, values = model.prior.evaluate(points)
    data_and_span = [*model.arrays, np.array(0), np.array(len(model.rows))]
    return graph(model.free_arrays(values), data_and_span, width)


class _ThinnedTerm:
    """A term's graphs on the data, at evenly spaced entries if there are more than enough."""

    def __init__(
        self, graphs: PeakGraphs, model: _ModelOnData, shape: Sequence[int], enough: int
    ) -> None:
        self.graphs = graphs
        self._model = model
        if graphs.is_sliced:
            rounds = np.repeat(np.arange(len(model.rows)), math.prod(shape[1:]))
        elif graphs.term.mask is None:
            rounds = np.zeros(math.prod(shape), int)
        else:
            rounds = np.nonzero(graphs.term.mask)[0]
        self._width = len(rounds)
        self._stride = max(len(rounds) // enough, 1)
        self.rounds = rounds[:: self._stride]
        """Of each entry."""

    def blocks(self, graph: Batched, points: Array) -> Iterator[Array]:
        """Each is some of the points by the entries."""
        parts = min(len(points) * self._width // _MOST_CELLS + 1, len(points))
        for part in np.array_split(points, parts):
            yield _evaluate(graph, self._model, part, self._width)[:, :: self._stride]

    def at(self, graph: Batched, points: Array) -> Array:
        return np.vstack(list(self.blocks(graph, points)))


def _entries_with_vanishing_scale(
    term: _ThinnedTerm, centre: Array, rng: np.random.Generator
) -> Entries | None:
    """None if no entry's scale can go to 0."""
    graphs = term.graphs
    nearby = centre + rng.uniform(-0.5, 0.5, len(centre))
    log_scale, log_scale_nearby = term.at(graphs.log_scale, np.array([centre, nearby]))
    can_vanish = _lowest_log_scale(term, centre) < log_scale - _VANISHED
    if not can_vanish.any():
        return None

    unit_steps = centre + np.eye(len(centre))
    locations = term.at(graphs.location, np.vstack([centre, nearby, unit_steps]))
    location, location_nearby = locations[:2]
    jacobian = np.nan_to_num(locations[2:] - location).T
    values = term.at(graphs.value, centre[None])[0]

    if jacobian.any():
        # Entries share a scale if theirs change by the same factor between the two points.
        change = log_scale_nearby - log_scale
        groupings = [numbered(change)]
        if graphs.is_on_log_scale:
            groupings.append(numbered(change + location_nearby - location))
        scales = min(groupings, key=np.max)
        log_widths = log_scale
    else:  # No location moves, so only ties are fitted, and all entries count as one scale's.
        scales = np.zeros(len(values), int)
        log_widths = np.where(np.isfinite(log_scale), 0.0, np.nan)
    if graphs.is_on_log_scale:  # A peak's width is then in proportion to the observation.
        log_widths = values
    log_weights = -graphs.beta * log_widths
    entries = Entries(
        rounds=term.rounds,
        values=values,
        residuals=values - location,
        jacobian=jacobian,
        weights=np.exp(log_weights - np.nanmax(log_weights[np.isfinite(log_weights)])),
        scales=scales,
    )
    return entries.at(can_vanish & np.isfinite(entries.residuals + entries.weights))


def _lowest_log_scale(term: _ThinnedTerm, centre: Array) -> Array:
    """For each entry, as one coordinate at a time goes far up, far down, or to 0."""
    axes = np.eye(len(centre))
    points = np.vstack([centre + _FAR * axes, centre - _FAR * axes, centre * (1 - axes)])
    return np.fmin.reduce([np.fmin.reduce(x) for x in term.blocks(term.graphs.log_scale, points)])


def _rounds_until_floor(entries: Entries, rounds: int, limit: float) -> int:
    """Go back from all the rounds, in geometric steps, until fewer would have no floor."""
    while rounds > 1:
        factor = 1.1 if rounds < _MANY_ROUNDS else 1.5
        fewer = min(int(rounds / factor), rounds - 1)
        if largest_share(entries.at(entries.rounds < fewer)) >= limit:
            return rounds
        rounds = fewer
    return 0


def _refusal(graphs: PeakGraphs, share: float, limits: dict[float, float], entries: Entries) -> str:
    name = graphs.term.name
    beta = graphs.beta
    start = f"With robustness={beta:g} the posterior is improper: "
    has_many_scales = entries.scales.max() >= max(len(entries.scales) // 4, 1)
    if share == 1 and has_many_scales:
        return (
            f"{start}the scale of {name!r} depends on the row, so it can go to 0 at one row that "
            "is fitted exactly. Give it a floor, as in sigma = 0.1 + pm.math.exp(...)."
        )
    would_do = [x for x, limit in limits.items() if limit > _SAFETY_FACTOR * share and x > beta]
    advice = f"robustness={min(would_do):g} would do" if would_do else "No robustness would do"
    return (
        f"{start}{share:.0%} of the rows of {name!r} that share a scale can be fitted exactly, "
        f"through ties or many parameters, and past {limits[beta]:.0%} the loss falls without end "
        f"as that scale goes to 0. {advice}; a lower bound on the scale does."
    )
