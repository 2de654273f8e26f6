"""The replicates' pools for one class, joined into one set of nodes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gposterior._core.loss import Loss
from gposterior._core.types import Array, Values, join
from gposterior._models.evaluator import Evaluator
from gposterior._nodes import flat
from gposterior._nodes.covering.classes import SampledNodes
from gposterior._nodes.covering.replicate import Replicate
from gposterior._nodes.nodeset import Adaptation, Kind, NodeSet, Provenance
from gposterior._nodes.probes import loss_probe, prior_probe
from gposterior._nodes.targets import Prefix
from gposterior._smc.persistent import Pool, Rung


def joined(replicates: Sequence[Replicate], index: int, model: Evaluator) -> NodeSet:
    """The nodes of the class at `index`, whose model is `model`."""
    parts = [x.classes[index] for x in replicates]
    sampled = [x for x in parts if isinstance(x, SampledNodes)]
    if not sampled:  # Every replicate then has the same list.
        kind: Kind = "points" if model.prior else "experts"
        return NodeSet(parts[0].values, parts[0].log_mass(), Provenance(kind))
    prior = sampled[0].targets.prior
    pools = [x.sampler.pool for x in sampled]
    values = join([x.values for x in sampled])
    provenance = Provenance(
        kind="adapted",
        adaptation=_adaptation(replicates, pools, model, values),
        replicates=np.repeat(np.arange(len(pools), dtype=np.int8), [len(x) for x in pools]),
        prior=prior_probe(prior),
        diagnostics=prior.diagnostics(),
        flat=prior.flat,
    )
    if flat.is_flat(model):
        log_mass = flat.pooled_log_mass(pools)
    else:
        log_mass = np.concatenate([x.log_mass() for x in pools]) - math.log(len(pools))
    return NodeSet(
        values=values,
        log_mass=log_mass,
        provenance=provenance,
        totals={model.identity: _terminal_totals(pools, model.rounds)},
    )


def _adaptation(
    replicates: Sequence[Replicate], pools: Sequence[Pool], model: Evaluator, values: Values
) -> Adaptation:
    def by_node(figure: Callable[[Rung], float]) -> Array:
        parts = [pool.by_particle([figure(x) for x in pool.rungs]) for pool in pools]
        return np.concatenate(parts, dtype=np.float32)

    def per_replicate(figure: Callable[[Rung], float]) -> float:
        return float(np.mean([sum(map(figure, pool.rungs)) for pool in pools]))

    assert model.prior
    log_prior_mass = 0.0
    if model.prior.has_exact_draws():
        log_prior_mass = float(np.mean([x.rungs[0].log_z.value for x in pools]))
    # In order, so that each strategy is left with the most rounds that any replicate found.
    improper = sorted(item for x in replicates for item in x.improper.items())
    return Adaptation(
        mass_variance=by_node(lambda rung: rung.log_z.variance),
        autocorrelation=by_node(lambda rung: rung.autocorrelation),
        unmixed=per_replicate(lambda rung: rung.autocorrelation + rung.conflict),
        max_inverse_temperature=max(x.max_inverse_temperature for x in replicates),
        losses=loss_probe(model, values),
        poor_fits=per_replicate(lambda rung: rung.is_poorly_fitted),
        log_prior_mass=log_prior_mass,
        no_floor=dict(improper),
    )


def _terminal_totals(pools: Sequence[Pool], rounds: int) -> dict[Loss, Array]:
    """The totals over all the rows that every pool still has, which saves a pass over them."""
    totals = {}
    for term in pools[0].known:
        is_terminal = isinstance(term, Prefix) and term == Prefix(rounds, term.loss)
        if is_terminal and all(term in pool.known for pool in pools):
            totals[term.loss] = np.concatenate([pool.known[term] for pool in pools])
    return totals
