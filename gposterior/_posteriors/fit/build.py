"""From a posterior's record to its `Fit`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.lazy import Lazy
from gposterior._core.types import Array, Values, VarNames, named, take
from gposterior._core.vectors.weights import resample
from gposterior._fits.clusters import read_clusters, read_time
from gposterior._fits.fit import BATCHES, Fit, Groups, Missing, Outcome
from gposterior._fits.sandwich.traces import FEWEST_GROUPS
from gposterior._methods.ftrl import Ftrl
from gposterior._models.evaluator import Evaluator
from gposterior._models.regression import HasDefaultPriors, column_named, columns_of, frame_of
from gposterior._models.trace import TraceLosses
from gposterior._models.variables import derived_variables, layout_of, observed
from gposterior._posteriors import draws, errors, tables
from gposterior._posteriors.fit import refit
from gposterior._posteriors.fit.groups import effect_links, find_groups
from gposterior._posteriors.fit.residuals import residuals_of
from gposterior._posteriors.fit.transport import positive_entries
from gposterior._posteriors.quantities import Wanted, read_var_names
from gposterior._posteriors.record import PosteriorData

_TYPICAL_DRAWS = 32
_LOG_PRIOR = "log prior of "
_NO_LOG_PRIOR = Missing(
    "The trace has no log_prior group. In PyMC, pm.stats.compute_log_prior(trace) adds it."
)


class _Quantities:
    """The `Quantities` of a posterior whose model is at hand."""

    def __init__(self, data: PosteriorData, model: Evaluator, var_names: VarNames) -> None:
        self._data = data
        self._model = model
        self._wanted = read_var_names(var_names)
        self.are_chosen = bool(self._wanted.names)
        if not self.are_chosen:
            self._wanted = Wanted(names=_usual_names(data, model), quantities={})
        self._summaries: dict[float, pd.DataFrame] = {}

    def at(self, values: Values) -> dict[str, Array]:
        return draws.scalars_at(self._model, values, self._wanted) if self._wanted.names else {}

    def summary(self, prob: float) -> pd.DataFrame:
        if prob not in self._summaries:
            self._summaries[prob] = tables.summary(self._data, self._wanted, prob)
        return self._summaries[prob]


def _usual_names(data: PosteriorData, model: Evaluator) -> list[str]:
    """All that a summary shows, but for what the model computes for each row."""
    if not data.has_values:
        return []
    one_node = take(data.nodes.values, [0])
    shown = draws.shown(one_node, data.layout)
    derived_names = [name for name in shown if name in layout_of(model).derived]
    derived = derived_variables(model, one_node, derived_names)
    not_by_row = [name for name, x in derived.items() if x.shape[1:2] != (model.rounds,)]
    return [name for name in shown if name in named(one_node) or name in not_by_row]


def fit_of(
    data: PosteriorData,
    what: str,
    var_names: VarNames = None,
    cluster: Any = None,
    time: Any = None,
) -> Fit:
    """`what` is the call that needs it, for the message if that cannot be had."""
    model = data.require_rows(what)
    _require_influence(data)
    source = model.source
    typical = take(data.nodes.values, resample(data.weights, _TYPICAL_DRAWS, 0.5))
    column = partial(column_named, model)
    fit = Fit(
        values=data.nodes.values,
        log_weights=data.log_weights,
        quantities=_Quantities(data, model, var_names),
        rows=model.rows,
        losses=model.row_losses(data.nodes.values, data.strategy.loss),
        rate=data.eta,
        batches=_batches(data),
        is_exact=not errors.is_sampled(data.nodes, data.finite),
        is_density=isinstance(source, TraceLosses) or model.is_density(typical),
        clusters=read_clusters(cluster, model.rows, column),
        time=read_time(time, model.rows, column),
        log_prior=model.prior or Missing("The experts' masses have no density to scale."),
        default_priors=source.default_priors() if isinstance(source, HasDefaultPriors) else (),
        find_outcome=partial(_outcome, model),
        find_residuals=Lazy(partial(residuals_of, data, model)).get,
    )
    if isinstance(source, TraceLosses):
        return _of_trace(fit, source, data.layout.hidden)
    if model.prior:
        fit = _with_prior(fit, model, typical)
    return refit.with_refits(fit, data, model)


def _with_prior(fit: Fit, model: Evaluator, typical: Values) -> Fit:
    links = cache(partial(effect_links, model, typical))

    def groups(clusters: Sequence[Array]) -> list[Groups]:
        return find_groups(links(), clusters)

    def positive() -> list[str]:
        assert model.prior
        return [name for name, x in positive_entries(model.prior, typical).items() if x.all()]

    return replace(fit, find_groups=groups, find_positive=cache(positive))


def _of_trace(fit: Fit, source: TraceLosses, hidden: Sequence[str]) -> Fit:
    fit = replace(fit, is_trace=True, derived=hidden, log_prior=_NO_LOG_PRIOR)
    if not source.log_priors:
        return fit
    # It is known only at the trace's own draws, so it goes along with them.
    terms = {_LOG_PRIOR + name: x for name, x in source.log_priors.items()}
    values = named(fit.values) | terms
    return replace(fit, values=values, derived=[*hidden, *terms], log_prior=_StoredLogPrior())


class _StoredLogPrior:
    def log_densities(self, values: Values) -> dict[str, Array]:
        terms = {name: x for name, x in named(values).items() if name.startswith(_LOG_PRIOR)}
        return {name.removeprefix(_LOG_PRIOR): x for name, x in terms.items()}

    def top_level(self, values: Values) -> dict[str, Array]:
        """A long vector may be the effects of groups, so its prior is left out."""
        terms = {name: x.reshape(len(x), -1) for name, x in self.log_densities(values).items()}
        return {name: x.sum(axis=1) for name, x in terms.items() if x.shape[1] < FEWEST_GROUPS}


def _outcome(model: Evaluator) -> Outcome | None:
    arrays = frame_of(observed(model), model.rows.labels)
    if isinstance(model.source, TraceLosses):
        arrays = arrays.filter(items=[model.source.outcome_name()])
    if arrays.shape[1] != 1 or not pd.api.types.is_numeric_dtype(arrays.iloc[:, 0]):
        return None
    return Outcome(arrays.iloc[:, 0].to_numpy(float), lambda: columns_of(model).predictors)


def _batches(data: PosteriorData) -> Array | None:
    replicates = data.nodes.provenance.replicates
    if replicates is None:
        return None
    positions = np.arange(len(replicates))
    if data.nodes.provenance.kind == "trace":  # Neighbours in a chain depend on each other.
        return positions * BATCHES // len(positions)
    per_replicate = max(BATCHES // (replicates.max() + 1 or 1), 1)
    return replicates * per_replicate + positions % per_replicate


def _require_influence(data: PosteriorData) -> None:
    if not (issubclass(data.strategy.kind, Ftrl) and math.isfinite(data.eta)):
        raise ValueError(
            f"The weights of {data.strategy.name} are not a function of the total loss at a finite "
            "rate, so a row has no influence of its own. Use bayes, hedge, chi2 or abnormal."
        )
