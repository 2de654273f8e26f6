"""From a workflow's `nodes` argument to losses on nodes, and strategies that are ready to play."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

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
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.nodeset import NodeSet
from gposterior._nodes.probes import is_other_prior, loss_probe
from gposterior._nodes.union import experts

Prepared = tuple[NodeLosses, list[Strategy]]


def prepared(
    model: Evaluator,
    strategies: Sequence[Strategy],
    nodes: Any,
    random_seed: Seed,
    executor: Executor | None,
    *,
    online: bool,
    scoring: Strategy = BAYES,
) -> Prepared:
    """The strategies come back with numbers for an automatic range, and `scoring` after them."""
    rng = arguments.generator(random_seed)
    require_within_limits(model, nodes)
    for strategy in strategies:
        require_playable(model, strategy)
    if isinstance(nodes, NodeSet):
        return settled(on_given(model, nodes, executor), [*strategies, scoring])
    if model.prior:
        ladder = Ladder(rng, nodes, executor).add(model)
        return adapted(ladder, strategies, online=online, scoring=scoring)
    if nodes is not None:
        raise TypeError(
            "A table's nodes are its columns, so a budget or a trace does not apply. To give the "
            "experts prior masses, pass gpo.Nodes(values, log_mass)."
        )
    return settled(
        NodeLosses(model, experts(listed_nodes(model)[1]), executor), [*strategies, scoring]
    )


def require_within_limits(model: Evaluator, nodes: Any) -> None:
    """Before anything is computed whose size grows with the parameters."""
    if model.prior and not isinstance(nodes, NodeSet):
        dimensions = model.prior.dimensions
        arguments.whole_number(dimensions, "The number of parameters", 0, arguments.MAX_DIMENSIONS)


def require_playable(model: Evaluator, strategy: Strategy) -> None:
    model.under(strategy.loss)
    flat.require_allowed(model, strategy)
    if model.prior and strategy.needs_rows:
        where = "".join(f" on class {label!r}" for label in model.class_label)
        model.rows.require_order(f"{strategy.name} at this rate{where}")


def settled(on_nodes: NodeLosses, strategies: Sequence[Strategy]) -> Prepared:
    """On nodes that cannot be refined."""
    models = [x.model for x in on_nodes.classes or [on_nodes]]
    strategies = [
        robust.resolved(lambda *_: on_nodes, robust.vetted(models, x)) for x in strategies
    ]
    if not any(x.auto_range and not x.loss_range for x in strategies):
        return on_nodes, strategies
    auto = ranges.auto_range(on_nodes)
    return on_nodes, [x.given(auto) if x.loss.unclipped == RAW else x for x in strategies]


def adapted(
    ladder: Ladder,
    strategies: Sequence[Strategy],
    *,
    online: bool,
    scoring: Strategy = BAYES,
    with_bayes: bool = False,
) -> Prepared:
    """Extend the ladder until it covers the strategies."""
    everything = [robust.vetted(ladder.models, x) for x in (*strategies, scoring)]
    for strategy in everything[:-1]:
        strategy.require_any_prior()
        flat.require_allowed(ladder.models[0], strategy)
    ladder.plan(strategies, online)
    # Clipped and robust losses have plateaus, across which only the raw loss shows the way.
    if online or with_bayes or any(x.auto_range or x.loss != RAW for x in everything):
        ladder.cover([BAYES])

    def refine(wanted: Sequence[Strategy], share: float) -> NodeLosses:
        ladder.cover(wanted, share=share)
        return on_ladder(ladder)

    everything = [robust.resolved(refine, x) for x in everything]
    if any(x.auto_range and not x.loss_range for x in everything):
        tempered = [replace(BAYES, eta=rate) for rate in ranges.RATES]
        everything = settled(refine(tempered, 0.25), everything)[1]
    ladder.cover([BAYES] * online + everything[:-1], online)
    return on_ladder(ladder), everything


def on_ladder(ladder: Ladder) -> NodeLosses:
    classes = [
        NodeLosses(replace(x, workers=None) if x.workers else x, ladder.nodes(k), ladder.executor)
        for k, x in enumerate(ladder.models)
    ]
    is_union = bool(ladder.models[0].class_label)
    return NodeLosses.joint(classes, ladder.log_prior) if is_union else classes[0]


def on_given(model: Evaluator, nodes: NodeSet, executor: Executor | None = None) -> NodeLosses:
    """On a user's nodes, which may have been made for something else."""
    require_matching_nodes(model, nodes.values)
    if isinstance(model.source, Table) and (labels := nodes.provenance.labels) is not None:
        order = labelled.order(labels, model.experts, "The nodes and the table's experts")
        if not isinstance(order, slice):
            origin = replace(nodes.provenance, labels=labels[order])
            values = nodes.values if origin.kind == "experts" else take(nodes.values, order)
            nodes = NodeSet(values, nodes.log_mass[order], origin)
        if not labelled.has_labels(model.experts):
            model = replace(model, source=model.source.with_experts(labels[order]))
    on_nodes, adaptation = NodeLosses(model, nodes, executor), nodes.provenance.adaptation
    if is_other_prior(nodes.provenance.prior, model.prior):
        on_nodes.diagnostics.append(diagnostic("other_prior"))
    if model.prior and adaptation and not alike(adaptation.losses, loss_probe(model, nodes.values)):
        on_nodes.known.clear()
        on_nodes.diagnostics.append(diagnostic("other_data"))
    return on_nodes
