"""A posterior as ArviZ's groups. ArviZ ignores weights, so the draws must not overstate them."""

import math
from dataclasses import replace
from typing import Any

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
_MOST_CELLS = 250_000_000


def export(data: PosteriorData, log_likelihood: bool, rng: np.random.Generator) -> Any:
    if data.model_with_rows:
        model = data.model_with_rows.get()
        data = replace(data, model=model, layout=layout_of(model))
    ess, exact = effective_size(data.log_weights), errors.known_error(data.nodes, data.finite) == 0
    size = _EXACT_DRAWS if exact else min(max(int(ess + 1e-6), 1), _MOST_DRAWS)
    if log_likelihood and size * data.rounds > _MOST_CELLS:
        raise ValueError(
            f"The log-likelihood would have {size:,} × {data.rounds:,} values, past the limit of "
            f"{_MOST_CELLS:,}. Pass log_likelihood=False."
        )
    if data.has_values:
        at_nodes = named(draws.reported(data))
        found = draws.variables(data, draws.shown(at_nodes, data.layout))
    else:
        at_nodes = {"expert": np.arange(len(data.nodes))}
        found = WeightedDraws(at_nodes["expert"], data.weights, at_nodes)
    distinct, place = np.unique(resample(found.weights, size, rng.random()), return_inverse=True)
    place = rng.permutation(place)

    chains = {"posterior": named(take(found.variables, distinct))}
    groups: dict[str, arviz.Group] = {}
    if log_likelihood:
        data.require_model("The log-likelihood, unless log_likelihood=False,")
    if data.model:
        chains |= _densities(data, data.model, found.nodes[distinct], log_likelihood)
        groups["observed_data"] = (), observed(data.model) if data.model.rounds else {}
        if isinstance(data.model.source, HasLikelihood):
            groups["constant_data"] = (), data.model.source.constants()
    for name, arrays in chains.items():
        groups[name] = ("chain", "draw"), {k: x[place][None] for k, x in arrays.items()}
    groups["weighted_nodes"] = _weighted_nodes(data, at_nodes)

    numbers = {"eta": data.eta, "ess": ess, "log_evidence": data.log_evidence}
    attributes: dict[str, Any] = {
        "inference_library": "gposterior",
        "inference_library_version": VERSION,
        "method": data.strategy.name,
        **({"robustness": data.strategy.robustness} if data.strategy.robustness else {}),
        **{name: x for name, x in numbers.items() if math.isfinite(x)},
        **dict(zip(("loss_low", "loss_high"), data.strategy.loss_range or (), strict=False)),
    }
    return arviz.container(groups, data.layout, attributes)


def _log_likelihood(model: Evaluator, values: Values, nodes: Array) -> dict[str, Array]:
    if isinstance(model.source, HasLikelihood):
        return model.source.log_likelihood(take(values, nodes))
    return {"loss": -model.at_nodes(values, nodes).T}


def _densities(
    data: PosteriorData, model: Evaluator, nodes: Array, log_likelihood: bool
) -> dict[str, dict[str, Array]]:
    values = data.nodes.values
    return {
        "log_likelihood": _log_likelihood(model, values, nodes)
        if log_likelihood and model.rounds
        else {},
        "log_prior": model.prior.log_densities(take(values, nodes)) if model.prior else {},
    }


def _weighted_nodes(data: PosteriorData, at_nodes: dict[str, Array]) -> arviz.Group:
    weighing = {"log_mass": data.nodes.log_mass, "log_weight": data.log_weights}
    if data.experts is not None:
        weighing["label"] = data.experts
    dim = "node" if "node" not in {*at_nodes, *data.layout.coords} else "node_"
    return (dim,), at_nodes | {name + "_" * (name in at_nodes): x for name, x in weighing.items()}
