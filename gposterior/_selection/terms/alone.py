"""One class on a ladder of its own, for what a normal approximation cannot tell."""

import numpy as np

from gposterior._core.progress import long_call
from gposterior._core.types import Array
from gposterior._core.vectors.weights import resample
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._nodes.adapt import adapt_nodes
from gposterior._nodes.ladder import Ladder
from gposterior._posteriors.build import record_of
from gposterior._posteriors.record import PosteriorData
from gposterior._selection.terms.family import TermFamily
from gposterior._smc.proposals.centring import Centring, fit_centring

_PILOT_BUDGET = 400
_PILOT_DRAWS = 200


def posterior_alone(
    family: TermFamily,
    mask: Array,
    strategy: Strategy,
    budget: int,
    seed: int,
    progressbar: bool = False,
) -> PosteriorData:
    """A robust strategy that has no rate yet gets this class's."""
    # The class's own stream, so that it does not matter which classes were fitted before.
    rng = np.random.default_rng([seed, *np.packbits(mask).tolist()])
    with long_call(progressbar):
        ladder = Ladder(rng, budget).add(Evaluator.of(family.source(mask)))
        on_nodes, (strategy, _) = adapt_nodes(ladder, [strategy], online=False)
        return record_of(on_nodes, strategy, on_nodes.terminal(strategy))


def centring_for(family: TermFamily, strategy: Strategy, rng: np.random.Generator) -> Centring:
    """Coordinates in which a hierarchy is near normal, from a rough sample of the full model."""
    prior = family.model.prior
    if not prior.has_hierarchy:
        return Centring.none()
    model = Evaluator.of(family.source(np.ones(family.space.terms, bool)))
    ladder = Ladder(rng, _PILOT_BUDGET).add(model)
    pilot = BAYES if strategy.robustness else strategy
    on_nodes, _ = adapt_nodes(ladder, [pilot], online=False)
    weights = np.exp(on_nodes.terminal(pilot).log_weights())
    points = ladder.points()[resample(weights, _PILOT_DRAWS, 0.5)]
    return fit_centring(points, prior.hierarchy(np.median(points, axis=0)))
