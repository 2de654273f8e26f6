"""A few numbers by which nodes know the prior and the losses that they were made for."""

import numpy as np

from gposterior._core.types import Array, Values, count, named, take
from gposterior._files.encoding import alike
from gposterior._models.evaluator import Evaluator
from gposterior._models.prior import Prior
from gposterior._models.variables import require_matching_nodes
from gposterior._nodes.nodeset import NodeSet

_PROBED_NODES = 48
_PROBED_COORDINATES = [0.3, -0.7, 1.9]
"""They are arbitrary, but saved files depend on them."""


def prior_probe(prior: Prior) -> Array:
    """A few numbers that tell priors apart. The first says which library's they are."""
    points = np.outer(_PROBED_COORDINATES, np.ones(prior.dimensions))
    log_prior, values = prior.evaluate(points)
    arrays = [array.ravel() for _, array in sorted(named(values).items())]
    is_scipy = hasattr(prior, "bijectors")
    return np.concatenate([[is_scipy], log_prior, *arrays], dtype=float)


def loss_probe(model: Evaluator, values: Values) -> Array:
    """The total loss at a few nodes, and a total that depends on the order of the rows."""
    nodes = np.unique(np.linspace(0, count(values) - 1, _PROBED_NODES).astype(int))
    probe = np.zeros((2, len(nodes)))
    start = 0
    with np.errstate(over="ignore"):
        for block in model.blocks(take(values, nodes)):
            stop = start + len(block.losses)
            rounds = np.arange(start, stop)
            probe[0] += block.losses.sum(axis=0)
            probe[1] += (block.losses / (1 + rounds[:, None])).sum(axis=0)
            start = stop
    return probe


def is_other_prior(probe: Array | None, prior: Prior | None) -> bool:
    if probe is None or prior is None:
        return False
    other = prior_probe(prior)
    is_same_library = bool(other[0] == probe[0])  # Two libraries' probes cannot be compared.
    return is_same_library and not alike(probe, other)


def require_same_problem(model: Evaluator, nodes: NodeSet, losses: Array | None) -> None:
    """For what was loaded from a file. `losses` is a `loss_probe`."""
    require_matching_nodes(model, nodes.values)
    if is_other_prior(nodes.provenance.prior, model.prior):
        raise ValueError("The problem's prior is not the one that it was saved with.")
    if losses is not None and not alike(losses, loss_probe(model, nodes.values)):
        raise ValueError(
            "The problem does not reproduce the stored losses. Give the one that it was saved with."
        )
