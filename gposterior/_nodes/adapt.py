"""From a workflow's `nodes` argument to losses on nodes, and strategies that are ready to play."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TypeAlias

from gposterior._core import arguments, labelled
from gposterior._core.diagnostics import diagnostic
from gposterior._core.loss import RAW
from gposterior._core.types import Seed, take
from gposterior._files.encoding import alike
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.table import Table
from gposterior._models.variables import listed_nodes, require_matching_nodes
from gposterior._nodes import flat, ranges, robust
from gposterior._nodes.ladder import Ladder, require_few_parameters
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.nodeset import NodeSet
from gposterior._nodes.probes import is_other_prior, loss_probe
from gposterior._nodes.sandwich_rate import ROUGH_SHARE
from gposterior._nodes.union import experts

Prepared: TypeAlias = tuple[NodeLosses, list[Strategy]]


def prepare_nodes(
    model: Evaluator,
    strategies: Sequence[Strategy],
    nodes: object,
    random_seed: Seed,
    executor: Executor | None,
    *,
    online: bool,
    scoring: Strategy = BAYES,
    share: float = 1.0,
) -> Prepared:
    """`nodes` is a `NodeSet`, a budget, a trace or None. All but Bayes get a `share` of a budget.

    The strategies come back with numbers for an automatic range, and `scoring` after them.
    """
    rng = arguments.generator(random_seed)
    require_within_limits(model, nodes)
    for strategy in strategies:
        require_playable(model, strategy)
    if isinstance(nodes, NodeSet):
        return resolve_strategies(_on_given(model, nodes, executor), [*strategies, scoring])
    if model.prior:
        ladder = Ladder(rng, nodes, executor).add(model)
        return adapt_nodes(ladder, strategies, online=online, scoring=scoring, share=share)
    if nodes is not None:
        raise TypeError(
            "A table's nodes are its columns, so a budget or a trace does not apply. To give the "
            "experts prior masses, pass gpo.Nodes(values, log_mass)."
        )
    _, size = listed_nodes(model)
    return resolve_strategies(NodeLosses(model, experts(size), executor), [*strategies, scoring])


def require_within_limits(model: Evaluator, nodes: object) -> None:
    """Before anything is computed whose size grows with the parameters."""
    if model.prior and not isinstance(nodes, NodeSet):
        require_few_parameters(model)


def require_playable(model: Evaluator, strategy: Strategy) -> None:
    model.under(strategy.loss)  # It refuses a loss that the model does not have.
    flat.require_allowed(model, strategy)
    if model.prior and strategy.needs_rows:
        where = "".join(f" on class {label!r}" for label in model.class_label)
        model.rows.require_order(f"{strategy.name} at this rate{where}")


def resolve_strategies(on_nodes: NodeLosses, strategies: Sequence[Strategy]) -> Prepared:
    """Fill in what the strategies leave open, on nodes that cannot be refined."""
    models = [x.model for x in on_nodes.classes or [on_nodes]]

    def unrefined(wanted: Sequence[Strategy], share: float) -> NodeLosses:
        return on_nodes

    strategies = [robust.resolved(unrefined, robust.vetted(models, x)) for x in strategies]
    if not any(map(_awaits_range, strategies)):
        return on_nodes, strategies
    auto = ranges.auto_range(on_nodes)
    return on_nodes, [x.given(auto) if x.loss.unclipped == RAW else x for x in strategies]


def _awaits_range(strategy: Strategy) -> bool:
    return strategy.auto_range and not strategy.loss_range


def adapt_nodes(
    ladder: Ladder,
    strategies: Sequence[Strategy],
    *,
    online: bool,
    scoring: Strategy = BAYES,
    with_bayes: bool = False,
    share: float = 1.0,
) -> Prepared:
    """Extend the ladder until it covers the strategies. `scoring` is settled, but not covered."""
    everything = [robust.vetted(ladder.models, x) for x in (*strategies, scoring)]
    for strategy in everything[:-1]:
        strategy.require_any_prior()
        flat.require_allowed(ladder.models[0], strategy)
    ladder.plan(strategies, online)
    # Clipped and robust losses have plateaus, across which only the raw loss shows the way.
    if online or with_bayes or share < 1 or any(x.auto_range or x.loss != RAW for x in everything):
        ladder.cover([BAYES])

    def refine(wanted: Sequence[Strategy], own_share: float) -> NodeLosses:
        ladder.cover(wanted, share=own_share * share)
        return on_ladder(ladder)

    everything = [robust.resolved(refine, x) for x in everything]
    if any(map(_awaits_range, everything)):
        tempered = [replace(BAYES, eta=rate) for rate in ranges.RATES]
        _, everything = resolve_strategies(refine(tempered, ROUGH_SHARE), everything)
    played = everything[:-1]
    if online:  # A run is compared with Bayes's in every round.
        played.insert(0, BAYES)
    ladder.cover(played, online, share)
    return on_ladder(ladder), everything


def on_ladder(ladder: Ladder) -> NodeLosses:
    """The losses at the ladder's nodes, as they now are."""
    classes = []
    for index, model in enumerate(ladder.models):
        if model.workers:  # `NodeLosses` sends whole blocks to the executor instead.
            model = replace(model, workers=None)
        classes.append(NodeLosses(model, ladder.nodes(index), ladder.executor))
    if ladder.models[0].class_label:
        return NodeLosses.joint(classes, ladder.log_prior)
    return classes[0]


def _on_given(model: Evaluator, nodes: NodeSet, executor: Executor | None) -> NodeLosses:
    """On a user's nodes, which may have been made for something else."""
    if nodes.provenance.kind == "trace":
        raise TypeError("These nodes are a trace's draws. Pass the trace itself, as nodes=trace.")
    require_matching_nodes(model, nodes.values)
    model, nodes = _matched_by_label(model, nodes)
    on_nodes = NodeLosses(model, nodes, executor)
    if is_other_prior(nodes.provenance.prior, model.prior):
        on_nodes.diagnostics.append(diagnostic("other_prior"))
    adaptation = nodes.provenance.adaptation
    if model.prior and adaptation and not alike(adaptation.losses, loss_probe(model, nodes.values)):
        on_nodes.known.clear()
        on_nodes.diagnostics.append(diagnostic("other_data"))
    return on_nodes


def _matched_by_label(model: Evaluator, nodes: NodeSet) -> tuple[Evaluator, NodeSet]:
    """Labelled nodes take the order of a table's columns, and columns with no labels get theirs."""
    labels = nodes.provenance.labels
    if labels is None or not isinstance(model.source, Table):
        return model, nodes
    order = labelled.order(labels, model.experts, "The nodes and the table's experts")
    if not isinstance(order, slice):
        provenance = replace(nodes.provenance, labels=labels[order])
        values = nodes.values if provenance.kind == "experts" else take(nodes.values, order)
        nodes = NodeSet(values, nodes.log_mass[order], provenance)
    if not labelled.has_labels(model.experts):
        model = replace(model, source=model.source.with_experts(labels[order]))
    return model, nodes
