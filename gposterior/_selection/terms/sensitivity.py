"""Whether the widths of the terms' priors decide the selection. Another prior is a reweighting."""

import math

import numpy as np
from scipy.special import expit, logit, softmax

from gposterior._core.types import Array, named, take
from gposterior._core.vectors.weights import effective_size, thinned
from gposterior._selection.terms.family import TermFamily
from gposterior._selection.terms.record import TermSelectionData

_FACTORS = {"doubling": 2.0, "halving": 0.5}
_DECISIVE_SHIFT = 0.25
_NODES = 20_000
_FEWEST_NODES = 50
_NEGLIGIBLE_SHARE = 1e-9
_LEAST_ESS = 200
_STEPS = (1, 2, 4, 8)
_PRIOR_DRAWS = 2000


def note_on_priors(family: TermFamily, data: TermSelectionData) -> list[str]:
    """Only exponential weights are proportional to the prior, and have an evidence."""
    if not data.has_evidence:
        return []
    values, log_weights, masks = _thinned_nodes(data)
    is_free = ~family.pinned_coordinates(masks) & family.coordinates.any(axis=0)
    medians = _prior_medians(family)
    log_prior = _log_densities(family, values, is_free)
    least_ess = min(_LEAST_ESS, effective_size(log_weights) / 4)

    def log_weights_under(factor: float) -> Array:
        shrunk = {name: x + (values[name] - x) / factor for name, x in medians.items()}
        log_scaled = _log_densities(family, values | shrunk, is_free)
        return log_weights + log_scaled - is_free.sum(axis=1) * math.log(factor) - log_prior

    def inclusion_under(factor: float) -> Array:
        """Where the nodes do not reach so far, a smaller change is extrapolated."""
        for steps in _STEPS:
            moved = log_weights_under(factor ** (1 / steps))
            if effective_size(moved) >= least_ess:
                break
        shift = _log_odds(moved, masks) - _log_odds(log_weights, masks)
        return expit(logit(data.inclusion) + steps * shift)

    changes = list(_FACTORS)
    after = np.array([inclusion_under(_FACTORS[change]) for change in changes])
    shifts = np.nan_to_num(abs(after - data.inclusion))  # A bounded prior may rule out every node.
    change, term = np.unravel_index(shifts.argmax(), shifts.shape)
    if shifts[change, term] <= _DECISIVE_SHIFT:
        return []
    return [
        f"The priors decide: {changes[change]} the scales of the terms' priors would move the "
        f"inclusion of {data.terms[term]} from {data.inclusion[term]:.2f} to about "
        f"{after[change, term]:.2f}. Choose those scales from the sizes of effect that you expect."
    ]


@np.errstate(invalid="ignore")
def _log_odds(log_weights: Array, masks: Array) -> Array:
    """Of each term, within bounds, since a term may be in every node or in none."""
    weights = softmax(log_weights)
    return np.log(weights @ masks + 1e-12) - np.log(weights @ ~masks + 1e-12)


def _thinned_nodes(data: TermSelectionData) -> tuple[dict[str, Array], Array, Array]:
    """The values, log weights and masks of enough of the union's nodes."""
    values = []
    log_weights = []
    classes = []
    for log_share, posterior, node_classes in data.parts:
        share = math.exp(log_share)
        if share > _NEGLIGIBLE_SHARE:
            nodes, weights = thinned(posterior.weights, max(int(_NODES * share), _FEWEST_NODES))
            values.append(named(take(posterior.nodes.values, nodes)))
            log_weights.append(np.log(weights) + log_share)
            classes.append(node_classes[nodes])
    joined = {name: np.concatenate([x[name] for x in values]) for name in values[0]}
    return joined, np.concatenate(log_weights), data.masks[np.concatenate(classes)]


def _prior_medians(family: TermFamily) -> dict[str, Array]:
    """The points about which the terms' priors are scaled."""
    prior = family.model.prior
    _, values = prior.evaluate(prior.draw(_PRIOR_DRAWS, np.random.default_rng(0)))
    return {name: np.nanmedian(named(values)[name], axis=0) for name in family.model.variables}


def _log_densities(family: TermFamily, values: dict[str, Array], is_free: Array) -> Array:
    """Of the terms that each node has."""
    prior = family.model.prior
    by_variable = prior.log_densities(values)
    total = np.zeros(len(is_free))
    for name in family.model.variables:
        entries = by_variable[name].reshape(len(total), -1)
        total += np.where(is_free[:, prior.columns[name]], entries, 0).sum(axis=1)
    return total
