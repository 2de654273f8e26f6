"""The normal approximations of a family's classes under one loss and rate, and draws from them.

Every fit starts from the same anchor. So a class's approximation depends on nothing but the class,
and is the same on any worker and in any order.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from gposterior._core.lanes.gradient import Gradient
from gposterior._core.loss import Loss
from gposterior._core.types import Array, Values, take
from gposterior._nodes.targets import LossTargets, Prefix, prefix_losses
from gposterior._selection.terms import kernels
from gposterior._selection.terms.density import Density
from gposterior._selection.terms.family import TermFamily
from gposterior._selection.terms.kernels import Anchor, Tolerance
from gposterior._smc.proposals.centring import Centring

_FOR_SEARCHING = Tolerance(log_sd=0.35, squared_shift=2.0)
_FOR_DRAWING = Tolerance(log_sd=0.15, squared_shift=0.3)
_DEGREES_OF_FREEDOM = 4
_WIDTH_STEPS = 8
_MOST_WIDTH_FACTOR = 30.0


class Normal(NamedTuple):
    """One class's approximation, in all the coordinates. Pinned ones have no variance."""

    mask: Array
    log_evidence: float
    centre: Array
    root: Array


class Draws(NamedTuple):
    values: Values
    log_ratios: Array
    """The log of the class's prior density over that of the draws."""
    totals: Array
    """Of the loss."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Approximation:
    family: TermFamily
    loss: Loss
    eta: float
    centring: Centring
    anchor: Anchor
    _bound: list[Gradient] = field(default_factory=list)
    """The gradient, once it has been bound to the data. Other anchors share it."""

    def __getstate__(self) -> dict[str, object]:
        """An address means nothing in another process."""
        state = {name: x for name, x in vars(self).items() if name != "_density"}
        return state | {"_bound": []}

    @property
    def _prefix(self) -> Prefix:
        return Prefix(self.family.model.full.rounds, self.loss)

    @property
    def _gradient(self) -> Gradient:
        if not self._bound:
            gradient = flagged_gradient(self.family, self.loss, self.eta)
            assert gradient
            self._bound.append(gradient)
        return self._bound[0]

    @cached_property
    def _density(self) -> Density:
        model = self.family.model
        hierarchy, pulls = self.centring
        return Density(
            code=self._gradient.code,
            zero=model.zero,
            constants=model.constants,
            order=np.argsort(model.is_constrained, kind="stable"),
            hierarchy=type(hierarchy)(*map(np.ascontiguousarray, hierarchy)),
            pulls=pulls,
        )

    def _pinned(self, masks: Array) -> Array:
        return np.ascontiguousarray(self.family.pinned_coordinates(masks))

    def _fit(self, masks: Array, tolerance: Tolerance) -> tuple[Array, kernels.Normal]:
        """The log evidences, and the last class's normal."""
        pinned = self._pinned(masks)
        no_draws = (np.zeros(len(masks), np.int64), np.empty((0, 0)))
        fits = kernels.fit_and_transport(self._density, self.anchor, tolerance, pinned, *no_draws)
        return fits[0], fits[2]

    def log_evidences(self, masks: Array) -> Array:
        return self._fit(masks, _FOR_SEARCHING)[0]

    def normal(self, mask: Array) -> Normal:
        is_pinned = self._pinned(mask)
        _, (log_evidence, free_centre, free_root) = self._fit(mask[None], _FOR_DRAWING)
        order = self._density.order
        free = order[~is_pinned[order]]
        centre = self.anchor.zero.copy()
        centre[free] = free_centre
        root = np.zeros((len(centre), len(centre)))
        root[np.ix_(free, free)] = free_root
        return Normal(mask=mask, log_evidence=log_evidence, centre=centre, root=root)

    def starting_at(self, point: Array, widths: Array) -> "Approximation":
        """With an anchor that knows no more than a point and its scale, before any centring."""
        anchor = Anchor(
            point=self.centring.standardise(point[None])[0][0],
            slope=np.zeros(len(point)),
            curvature=np.diag(widths**-2.0),
            zero=self._centred_zero(point),
        )
        return replace(self, anchor=anchor)

    def _centred_zero(self, point: Array) -> Array:
        is_term = self.family.coordinates.any(axis=0)
        at_zero = np.where(is_term, self.family.model.zero, point)
        return self.centring.standardise(at_zero[None])[0][0]

    @np.errstate(all="ignore")
    def anchored_at(self, normal: Normal) -> "Approximation":
        """With the full model's expansion about that class's centre."""
        is_pinned = self._pinned(normal.mask)
        point = self.centring.restore(normal.centre[None])[0]
        zero = self._centred_zero(point)
        centre = np.where(is_pinned, zero, normal.centre)

        # Differences are taken over one conditional sd, which they themselves reveal.
        widths = abs(self.anchor.curvature.diagonal()) ** -0.5
        for _ in range(_WIDTH_STEPS):
            steps = np.diag(widths)
            differences = self._slopes(centre - steps) - self._slopes(centre + steps)
            curvature = differences / (2 * widths[:, None])
            factors = np.nan_to_num(abs(curvature.diagonal()) ** -0.5 / widths)
            widths = widths * np.clip(factors, 1 / _MOST_WIDTH_FACTOR, _MOST_WIDTH_FACTOR)
            if (abs(np.log(factors)) < math.log(2)).all():
                break
        curvature = np.nan_to_num(curvature + curvature.T) / 2
        np.fill_diagonal(curvature, widths**-2.0)
        slope = np.where(is_pinned, np.nan_to_num(self._slopes(centre[None])[0]), 0.0)
        anchor = Anchor(point=centre, slope=slope, curvature=curvature, zero=zero)
        return replace(self, anchor=anchor)

    def _slopes(self, centred: Array) -> Array:
        """Of the full model, and NaN where its density vanishes."""
        points = self.centring.restore(centred)
        heights, slopes = self._gradient(np.hstack([points, np.zeros(points.shape)]))
        slopes = self.centring.standard_gradients(centred, slopes[:, : points.shape[1]])
        return np.where(heights[:, None] > -np.inf, slopes, np.nan)

    def draw(self, masks: Array, counts: Array, rng: np.random.Generator) -> Draws:
        """So many from each class in turn, from a t around its normal."""
        model = self.family.model
        pinned = self._pinned(masks)
        by_node = np.repeat(pinned, counts, axis=0)
        # A scale's posterior is skewed however many other parameters there are, so scales have a
        # heavy tail of their own. The same tail on many coordinates would waste most of the draws.
        is_scale = np.broadcast_to(model.is_constrained, by_node.shape)
        is_other = ~by_node & ~is_scale
        scales, log_scales = _student(is_scale, np.full(len(by_node), _DEGREES_OF_FREEDOM), rng)
        others, log_others = _student(is_other, _DEGREES_OF_FREEDOM + is_other.sum(axis=1), rng)
        points = np.ascontiguousarray(scales + others)
        _, log_jacobians, _ = kernels.fit_and_transport(
            self._density, self.anchor, _FOR_DRAWING, pinned, counts, points
        )

        log_prior, values = model.evaluate(points, by_node)
        inside = log_prior > -np.inf
        totals = np.full(len(points), np.inf)
        if inside.any():
            prefix = self._prefix
            totals[inside] = prefix_losses(model.full, take(values, inside), [prefix])[prefix]
        log_ratios = np.where(inside, log_prior + log_jacobians - log_scales - log_others, -np.inf)
        return Draws(values=values, log_ratios=log_ratios, totals=totals)


def flagged_gradient(family: TermFamily, loss: Loss, eta: float) -> Gradient | None:
    """None if the model has no gradient, or it cannot be compiled."""
    model = family.model.flagged
    return LossTargets(model, has_gradients=True).gradient({Prefix(model.rounds, loss): eta})


def unanchored(family: TermFamily, loss: Loss, eta: float, centring: Centring) -> Approximation:
    zero = family.model.zero
    anchor = Anchor(point=zero, slope=0 * zero, curvature=np.eye(len(zero)), zero=zero)
    return Approximation(family=family, loss=loss, eta=eta, centring=centring, anchor=anchor)


def _student(is_drawn: Array, df: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """For each row, a standard multivariate t on some of its entries, and the log density of it."""
    size = is_drawn.sum(axis=1)
    draws = np.zeros(is_drawn.shape)
    draws[is_drawn] = rng.standard_normal(size.sum())
    draws *= np.sqrt(df / rng.chisquare(df))[:, None]
    log_constant = gammaln((df + size) / 2) - gammaln(df / 2) - size * np.log(df * math.pi) / 2
    return draws, log_constant - (df + size) / 2 * np.log1p((draws**2).sum(axis=1) / df)
