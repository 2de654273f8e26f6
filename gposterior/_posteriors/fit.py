"""The `Fit` of a posterior, which is how the sandwich and the report's checks see it."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gposterior._core.types import Array, Values, VarNames, named, take
from gposterior._core.vectors.weights import resample
from gposterior._fits.clusters import read_clusters
from gposterior._fits.fit import Fit, Groups, Missing
from gposterior._methods.ftrl import Ftrl
from gposterior._models.evaluator import Evaluator
from gposterior._models.variables import derived_variables, layout_of
from gposterior._posteriors import draws, errors
from gposterior._posteriors.groups import find_groups
from gposterior._posteriors.record import PosteriorData

_TYPICAL_DRAWS = 32


class _Quantities:
    """The `Quantities` of a posterior whose model is at hand."""

    def __init__(self, data: PosteriorData, model: Evaluator) -> None:
        self.data = data
        self.model = model

    def usual(self) -> list[str]:
        """All that a summary shows, but for what the model computes for each row."""
        if not self.data.has_values:
            return []
        one_node = take(self.data.nodes.values, [0])
        shown = draws.shown(one_node, self.data.layout)
        derived_names = [name for name in shown if name in layout_of(self.model).derived]
        derived = derived_variables(self.model, one_node, derived_names)
        not_by_row = [name for name, x in derived.items() if x.shape[1:2] != (self.model.rounds,)]
        return [name for name in shown if name in named(one_node) or name in not_by_row]

    def at(self, values: Values, var_names: VarNames) -> dict[str, Array]:
        return draws.scalars_at(self.model, values, var_names)

    def moments(self, var_names: VarNames) -> tuple[Array, Array]:
        scalars = draws.scalars(self.data, var_names)
        columns = scalars.variables.values()
        means = np.array([scalars.weights @ x for x in columns])
        variances = [scalars.weights @ (x - m) ** 2 for x, m in zip(columns, means, strict=True)]
        return means, np.sqrt(variances)


def fit_of(data: PosteriorData, what: str, var_names: VarNames = None, cluster: Any = None) -> Fit:
    """`what` is the call that needs it, for the message if that cannot be had."""
    model = data.require_rows(what)
    return Fit(
        values=data.nodes.values,
        log_weights=data.log_weights,
        quantities=_Quantities(data, model),
        rows=model.rows,
        losses=model.row_losses(data.nodes.values, data.strategy.loss),
        rate=data.eta,
        slopes=_slopes(data),
        replicates=data.nodes.provenance.replicates,
        is_exact=not errors.is_sampled(data.nodes, data.finite),
        var_names=var_names,
        clusters=None if cluster is None else read_clusters(cluster, model.rows),
        log_prior=model.prior or Missing("The experts' masses have no density to scale."),
        find_groups=partial(_groups, data, model),
    )


def _slopes(data: PosteriorData) -> Array:
    """How fast each node's weight grows as its -η × loss does."""
    strategy = data.strategy
    if not (issubclass(strategy.kind, Ftrl) and math.isfinite(data.eta)):
        raise ValueError(
            f"The weights of {strategy.name} are not a function of the total loss at a finite "
            "rate, so a row has no influence of its own. Use bayes, hedge, chi2 or abnormal."
        )
    player = replace(strategy, eta=float(data.eta)).player(data.nodes.log_mass, data.finite)
    assert isinstance(player, Ftrl)
    player.retotal(data.totals)
    return player.slopes()


def _groups(data: PosteriorData, model: Evaluator, clusters: Array | None) -> Groups | None:
    if not model.prior:
        return None
    typical = take(data.nodes.values, resample(data.weights, _TYPICAL_DRAWS, 0.5))
    return find_groups(model, typical, clusters)
