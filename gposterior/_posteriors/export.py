"""A posterior as ArviZ's groups. ArviZ ignores weights, so the draws must not overstate them."""

import math
from dataclasses import replace

import numpy as np

from gposterior._core.types import Array, Values, named, take
from gposterior._core.vectors.weights import effective_size, resample
from gposterior._core.version import VERSION
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import HasLikelihood
from gposterior._models.variables import layout_of, observed
from gposterior._posteriors import arviz, draws, errors
from gposterior._posteriors.record import PosteriorData, WeightedDraws

_MOST_DRAWS = 4000
_EXACT_DRAWS = 1000
"""From weights with no Monte Carlo error, which are worth any number of draws."""
_MOST_CELLS = 250_000_000


def export(data: PosteriorData, log_likelihood: bool, rng: np.random.Generator) -> arviz.Container:
    if data.model_with_rows:
        model = data.model_with_rows.get()
        data = replace(data, model=model, layout=layout_of(model))
    size = _number_of_draws(data)
    if log_likelihood and size * data.rounds > _MOST_CELLS:
        raise ValueError(
            f"The log-likelihood would have {size:,} × {data.rounds:,} values, past the limit of "
            f"{_MOST_CELLS:,}. Pass log_likelihood=False."
        )
    if data.has_values:
        at_nodes = named(draws.reported(data))
        weighted = draws.variables(data, draws.shown(at_nodes, data.layout))
    else:
        positions = np.arange(len(data.nodes))
        at_nodes = {"expert": positions}
        weighted = WeightedDraws(nodes=positions, weights=data.weights, variables=at_nodes)

    # A node that is drawn several times is evaluated once, and `chain` then repeats it.
    resampled = resample(weighted.weights, size, rng.random())
    distinct, chain = np.unique(resampled, return_inverse=True)
    chain = rng.permutation(chain)

    at_distinct = {"posterior": named(take(weighted.variables, distinct))}
    groups: dict[str, arviz.Group] = {}
    if log_likelihood:
        data.require_model("The log-likelihood, unless log_likelihood=False,")
    if data.model:
        nodes = weighted.nodes[distinct]
        at_distinct |= _log_densities(data.model, data.nodes.values, nodes, log_likelihood)
        groups |= _data_groups(data.model)
    for group, arrays in at_distinct.items():
        one_chain = {name: x[chain][None] for name, x in arrays.items()}
        groups[group] = arviz.Group(("chain", "draw"), one_chain)
    groups["weighted_nodes"] = _weighted_nodes(data, at_nodes)
    return arviz.container(groups, data.layout, _attributes(data))


def _number_of_draws(data: PosteriorData) -> int:
    if errors.is_whole_space(data.nodes, data.finite):
        return _EXACT_DRAWS
    worth = int(effective_size(data.log_weights) + 1e-6)  # Rounding must not cost a draw.
    return min(max(worth, 1), _MOST_DRAWS)


def _log_densities(
    model: Evaluator, values: Values, nodes: Array, log_likelihood: bool
) -> dict[str, dict[str, Array]]:
    groups = {}
    if log_likelihood and model.rounds:
        groups["log_likelihood"] = _log_likelihood(model, values, nodes)
    if model.prior:
        groups["log_prior"] = model.prior.log_densities(take(values, nodes))
    return groups


def _log_likelihood(model: Evaluator, values: Values, nodes: Array) -> dict[str, Array]:
    if isinstance(model.source, HasLikelihood):
        return model.source.log_likelihood(take(values, nodes))
    return {"loss": -model.at_nodes(values, nodes).T}


def _data_groups(model: Evaluator) -> dict[str, arviz.Group]:
    groups = {}
    if model.rounds:
        groups["observed_data"] = arviz.Group((), observed(model))
    if isinstance(model.source, HasLikelihood):
        groups["constant_data"] = arviz.Group((), model.source.constants())
    return groups


def _weighted_nodes(data: PosteriorData, at_nodes: dict[str, Array]) -> arviz.Group:
    """A name of ours that the model uses too gets an underscore."""
    extras = {"log_mass": data.nodes.log_mass, "log_weight": data.log_weights}
    if data.experts is not None:
        extras["label"] = data.experts
    arrays = dict(at_nodes)
    for name, array in extras.items():
        arrays[f"{name}_" if name in at_nodes else name] = array
    dim = "node_" if "node" in {*at_nodes, *data.layout.coords} else "node"
    return arviz.Group((dim,), arrays)


def _attributes(data: PosteriorData) -> arviz.Attributes:
    strategy = data.strategy
    attributes: arviz.Attributes = {
        "inference_library": "gposterior",
        "inference_library_version": VERSION,
        "method": strategy.name,
    }
    if strategy.robustness:
        attributes["robustness"] = strategy.robustness
    ess = effective_size(data.log_weights)
    figures = {"eta": data.eta, "ess": ess, "log_evidence": data.log_evidence}
    attributes |= {name: x for name, x in figures.items() if math.isfinite(x)}
    if strategy.loss_range:
        attributes["loss_low"], attributes["loss_high"] = strategy.loss_range
    return attributes
