"""A hierarchy's effects, integrated out.

A row's loss given its group's effect says almost nothing about the mean of the groups. So the unit
is the whole group, and its loss must be the one with the effect integrated out.
"""

import numpy as np

from gposterior._core.types import Array, named
from gposterior._core.units import adding
from gposterior._fits.fit import Fit, Groups, LogPrior
from gposterior._fits.influence import Sample
from gposterior._fits.precision import regression_residuals

_VARIED_DRAWS = 8


def marginal_corrections(prior: LogPrior, sample: Sample, groups: Groups) -> Array:
    """Groups by draws: what turns a loss given the effects into about the loss without them.

    That is -log p(effects | parents) + log q(effects | parents, data), for a fitted normal q. The
    second part cancels most of the noise of the first, and its bias for parameters of scale.
    """
    corrections = _log_conditionals(sample, groups)
    for name, log_density in prior.log_densities(sample.values).items():
        if name in groups.prior_terms:
            terms = log_density.reshape(len(log_density), -1).T
            corrections -= adding(groups.prior_terms[name], len(corrections)) @ terms
    return corrections


def _log_conditionals(sample: Sample, groups: Groups) -> Array:
    """log q up to a constant, from a regression of the effects on the other parameters."""
    weights = sample.weights
    draws = len(weights)
    columns = {name: x.reshape(draws, -1) for name, x in named(sample.values).items()}
    continuous = [name for name in groups.effects if columns[name].dtype.kind == "f"]
    effects = np.hstack([np.empty((draws, 0)), *(columns[name] for name in continuous)])
    owners = np.concatenate([np.empty(0, int), *(groups.effects[name] for name in continuous)])

    others = [x for name, x in columns.items() if name not in groups.effects]
    design = np.hstack([np.ones((draws, 1)), *others])
    predictors = design[:, 1:]
    design[:, 1:] = (predictors - weights @ predictors) / (predictors.std(axis=0) + 1e-300)
    residuals = regression_residuals(effects, design, weights)

    log_densities = np.zeros((groups.rows.max() + 1, draws))
    for group in np.unique(owners[owners >= 0]):
        own = residuals[:, np.flatnonzero(owners == group)]
        precision = np.linalg.pinv(own.T @ (weights[:, None] * own), hermitian=True)
        log_densities[group] = -np.sum(own @ precision * own, axis=1) / 2
    return log_densities


def depends_on_effects(fit: Fit, sample: Sample, groups: Groups) -> Array:
    """Whether each reported quantity changes when only the effects do."""
    some = np.linspace(0, len(sample.draws) - 1, _VARIED_DRAWS).astype(int)
    first = np.zeros_like(some)
    values = named(sample.values)
    varied = {name: x[some if name in groups.effects else first] for name, x in values.items()}
    columns = fit.quantities.at(varied, fit.reported).values()
    return np.array([not np.allclose(x, x[0], rtol=1e-10, atol=0) for x in columns])
