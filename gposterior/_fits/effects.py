"""A hierarchy's effects, integrated out.

A row's loss given its group's effect says almost nothing about the mean of the groups. So the unit
is the whole group, and its loss must be the one with the effects u integrated out. That is about

    loss given u - log p(u | parents) + log q(u | parents),

where q is a normal approximation of the effects' conditional posterior. Any q gives valid weights
for leaving the group out, and the exact one takes all of the effects' noise away. A regression of
the effects on the other parameters gives a first q. Where groups have few effects, one step of
Newton's method at each draw then improves it, and makes it exact in a linear mixed model.
"""

import itertools
from dataclasses import replace

import numpy as np

from gposterior._core.types import Array, named
from gposterior._core.units import adding
from gposterior._fits.fit import Fit, Groups, LogPrior, Sample
from gposterior._fits.losses import losses_by_unit
from gposterior._fits.precision import regression_residuals, standardised

_VARIED_DRAWS = 8
_MOST_NEWTON_EFFECTS = 3
"""In one group. Each pair of them costs a pass over the rows."""
_MOST_CELLS = 8_000_000
"""Of the Hessians. With so many groups the regression's noise cancels between them."""
_DIFFERENCE = 0.5
"""In the regression's residual sds."""


def marginal_corrections(fit: Fit, prior: LogPrior, sample: Sample, groups: Groups) -> Array:
    """Groups by draws: what turns a loss given the effects into about the loss without them."""
    effects = _Effects(fit, prior, sample, groups)
    return effects.log_conditionals() - effects.log_priors(named(sample.values))


class _Effects:
    def __init__(self, fit: Fit, prior: LogPrior, sample: Sample, groups: Groups) -> None:
        self.fit = fit
        self.prior = prior
        self.sample = sample
        self.groups = groups
        self.shape = (int(groups.rows.max()) + 1, len(sample.weights))
        values = named(sample.values)
        self.names = [name for name in groups.effects if values[name].dtype.kind == "f"]
        columns = [values[name].reshape(self.shape[1], -1) for name in self.names]
        self.entries = np.hstack([np.empty((self.shape[1], 0)), *columns])
        self.owners = np.concatenate([np.empty(0, int), *(groups.effects[x] for x in self.names)])
        predictors = standardised(fit.parameters(sample, groups), sample.weights)
        design = np.c_[np.ones(self.shape[1]), predictors]
        self.residuals = regression_residuals(self.entries, design, sample.weights)

    def log_priors(self, values: dict[str, Array]) -> Array:
        total = np.zeros(self.shape)
        for name, log_density in self.prior.log_densities(values).items():
            if name in self.groups.prior_terms:
                terms = log_density.reshape(len(log_density), -1).T
                total += adding(self.groups.prior_terms[name], len(total)) @ terms
        return total

    def log_conditionals(self) -> Array:
        """log q, up to a constant for each group."""
        weights = self.sample.weights
        log_densities = np.zeros(self.shape)
        members = _members(self.owners, self.shape[0])
        for group, entries in enumerate(members):
            own = self.residuals[:, entries[entries >= 0]]
            precision = np.linalg.pinv(own.T @ (weights[:, None] * own), hermitian=True)
            log_densities[group] = -np.sum(own @ precision * own, axis=1) / 2
        size = members.shape[1]
        is_small = size <= _MOST_NEWTON_EFFECTS and log_densities.size * size**2 <= _MOST_CELLS
        if self.fit.losses_at and size and is_small:
            with np.errstate(all="ignore"):
                improved = self._after_newton_step(members)
            is_valid = np.isfinite(improved).all(axis=1)
            log_densities[is_valid] = improved[is_valid]
        return log_densities

    def _after_newton_step(self, members: Array) -> Array:
        """From the regression's prediction. All groups take their steps in the same passes."""
        size = members.shape[1]
        is_present = members >= 0
        sds = np.sqrt(self.sample.weights @ self.residuals**2)
        predicted = self.entries - self.residuals
        steps = np.zeros((size, len(sds)))
        for k in range(size):
            entries = members[is_present[:, k], k]
            steps[k, entries] = _DIFFERENCE * sds[entries]

        centre = self._energies(predicted)
        forward = [self._energies(predicted + step) - centre for step in steps]
        backward = [self._energies(predicted - step) - centre for step in steps]
        gradient = (np.stack(forward, axis=2) - np.stack(backward, axis=2)) / 2
        hessian = np.zeros((*self.shape, size, size))
        for k in range(size):
            hessian[..., k, k] = np.where(is_present[:, k, None], forward[k] + backward[k], 1)
        for j, k in itertools.combinations(range(size), 2):
            both = self._energies(predicted + steps[j] + steps[k]) - centre
            hessian[..., j, k] = hessian[..., k, j] = both - forward[j] - forward[k]

        in_steps = (self.residuals / (_DIFFERENCE * sds)).T
        offsets = np.moveaxis(in_steps[members] * is_present[..., None], 1, 2)
        return _log_normal(offsets, gradient, hessian)

    def _energies(self, entries: Array) -> Array:
        """Minus each group's log density, with the effects at these values."""
        values = dict(named(self.sample.values))
        for name in self.names:
            own, entries = np.split(entries, [values[name][0].size], axis=1)
            values[name] = np.ascontiguousarray(own).reshape(values[name].shape)
        assert self.fit.losses_at
        moved = replace(self.sample, losses=self.fit.losses_at(values))
        losses = np.concatenate([x for _, x in losses_by_unit(moved, self.groups.rows)])
        return self.fit.rate * losses - self.log_priors(values)


def _members(owners: Array, groups: int) -> Array:
    """Groups by the positions of their effects, padded with -1."""
    entries = np.flatnonzero(owners >= 0)
    entries = entries[np.argsort(owners[entries], kind="stable")]
    ranks = np.arange(len(entries)) - np.searchsorted(owners[entries], owners[entries])
    members = np.full((groups, ranks.max(initial=-1) + 1), -1)
    members[owners[entries], ranks] = entries
    return members


def _log_normal(offsets: Array, gradient: Array, hessian: Array) -> Array:
    """The log density at the offsets, of the normal whose energy has those derivatives at 0.

    It is NaN where the energy is not convex. Elimination by hand is much faster than LAPACK on
    millions of tiny matrices.
    """
    scores = gradient + np.einsum("...jk,...k", hessian, offsets)
    log_density = np.zeros(scores.shape[:-1])
    while scores.shape[-1]:
        pivot = hessian[..., 0, 0]
        log_density += (np.log(pivot) - scores[..., 0] ** 2 / pivot) / 2
        multipliers = hessian[..., 1:, 0] / pivot[..., None]
        scores = scores[..., 1:] - multipliers * scores[..., :1]
        hessian = hessian[..., 1:, 1:] - multipliers[..., None] * hessian[..., :1, 1:]
    return log_density


def depends_on_effects(fit: Fit, groups: Groups) -> Array:
    """Whether each reported quantity changes when only the effects do."""
    sample = fit.sample
    some = np.linspace(0, len(sample.weights) - 1, _VARIED_DRAWS).astype(int)
    first = np.zeros_like(some)
    values = named(sample.values)
    varied = {name: x[some if name in groups.effects else first] for name, x in values.items()}
    columns = fit.quantities.at(varied).values()
    return np.array([not np.allclose(x, x[0], rtol=1e-10, atol=0) for x in columns])
