"""How each unit moves a posterior's means, and the sandwich variance that follows.

Giving unit i the weight 1 + ε moves the mean of h by ε Cov(h, -η lossᵢ). The sum of the squares of
these is the infinitesimal jackknife (Giordano and Broderick 2023).
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy import special

from gposterior._core.arguments import probability
from gposterior._core.types import Array, Values, named, take
from gposterior._core.vectors.weights import resample, thinned
from gposterior._methods.ftrl import Ftrl
from gposterior._models.base import LossModel
from gposterior._nodes.units import adding, read_clusters, unit_losses
from gposterior._posteriors import draws, errors
from gposterior._posteriors.draws import VarNames
from gposterior._posteriors.groups import Groups, find_groups
from gposterior._posteriors.record import PosteriorData

_DRAWS = 8000
_MOST_CELLS = 50_000_000
_FEWEST_UNITS = 6
"""The effective number that a parameter must rest on."""
_LEAST_SHARE = 0.5
_DRAWS_A_TERM = 100
_MOST_NOISE = 4.0
"""Of the sum of squares, over what is left of it without the Monte Carlo noise."""
_CROSSED = (
    "The effects cross each other or the clusters, or are dependent, so no groups are independent."
)
_NOISY = "Monte Carlo noise swamps it. Raise the budget, as in nodes=20_000."
_AS_COUNTS = (
    "The weights are read as counts of independent observations, as Bayes reads them. If they are "
    "a survey's, pass cluster=data.index."
)
_AS_UNITS = "The weights are not whole numbers, so each row is read as one observation."


class Influences(NamedTuple):
    """Each array has the parameters last."""

    names: list[str]
    units: Array
    """The unit of each row."""
    unit_name: str
    counts: Array
    """How many observations each unit stands for, which is 1 unless rows have weights."""
    remark: str
    """How weights were read, if there are any."""
    moves: Array
    """Units by parameters."""
    mean: Array
    sd: Array
    robust_sd: Array
    share: Array
    """Of the posterior's precision, that the data supply."""
    effective_units: Array
    notes: list[str]
    """Why the sandwich does not hold, where it does not."""
    is_local: Array
    """Whether it depends on the effects of groups."""

    def of(self, chosen: Array) -> "Influences":
        def cut(x: Any) -> Any:
            return [x[j] for j in chosen] if isinstance(x, list) else x[..., chosen]

        kept = ("units", "unit_name", "counts", "remark")
        return Influences(*(x if k in kept else cut(x) for k, x in self._asdict().items()))


def influence(data: PosteriorData, var_names: VarNames, cluster: Any) -> pd.DataFrame:
    model = with_rows(data, "influence")
    if cluster is None:
        found, labels = _by_row(data, model, var_names), model.labels
    else:
        clusters, labels = read_clusters(cluster, model)
        groups = _groups(data, model, clusters)
        is_nested = groups is not None and groups.rows.max() == clusters.max()
        found = _influences(data, model, var_names, clusters, groups if is_nested else None)
    return pd.DataFrame(found.moves, labels, found.names, copy=True)


def by_independent_units(data: PosteriorData, var_names: VarNames, cluster: Any) -> Influences:
    model = with_rows(data, "sandwich")
    clusters = None if cluster is None else read_clusters(cluster, model)[0]
    groups = _groups(data, model, clusters)
    if not groups and clusters is None:
        return _by_row(data, model, var_names)
    return _influences(data, model, var_names, groups.rows if groups else clusters, groups)


_usual_by_row = WeakKeyDictionary[PosteriorData, Influences]()
"""`influence` and `sandwich` of one posterior share their pass over the rows."""


def _by_row(data: PosteriorData, model: LossModel, var_names: VarNames) -> Influences:
    if var_names:
        return _influences(data, model, var_names, None, None)
    if data not in _usual_by_row:
        _usual_by_row[data] = _influences(data, model, None, None, None)
    return _usual_by_row[data]


def sandwich(found: Influences, prob: float) -> pd.DataFrame:
    units = int(found.counts.sum())
    reach = (
        special.stdtrit(max(units - 1, 1), (1 + probability(prob, "prob")) / 2) * found.robust_sd
    )
    table = {"mean": found.mean, "sd": found.sd, "robust_sd": found.robust_sd}
    ends = {"lower": found.mean - reach, "upper": found.mean + reach}
    notes = [note or found.remark for note in found.notes]
    return pd.DataFrame(table | ends | {"note": notes}, found.names)


def with_rows(data: PosteriorData, what: str) -> LossModel:
    model = data.model_with_rows.get() if data.model_with_rows else data.require_model(what)
    if not model.rounds:
        raise ValueError(f"{what} needs the rows that the posterior came from, and there are none.")
    return model


def _groups(data: PosteriorData, model: LossModel, clusters: Array | None) -> Groups | None:
    typical = take(data.nodes.values, resample(data.weights, 32, 0.5))
    return find_groups(model, typical, clusters) if model.prior else None


def _slopes(data: PosteriorData) -> Array:
    strategy = data.strategy
    if not data.has_values:
        raise ValueError("Influence needs parameters, and these experts have only labels.")
    if not (issubclass(strategy.kind, Ftrl) and math.isfinite(data.eta)):
        raise ValueError(
            f"The weights of {strategy.name} are not a function of the total loss at a finite "
            "rate, so a row has no influence of its own. Use bayes, hedge, chi2 or abnormal."
        )
    player = replace(strategy, eta=float(data.eta)).player(data.nodes.log_mass, data.finite)
    assert isinstance(player, Ftrl)
    player.retotal(data.totals)
    return player.slopes()


def _usual_names(data: PosteriorData, model: LossModel) -> list[str]:
    """All that a summary shows, but for what the model computes for each row."""
    names, one = draws.shown(data.nodes.values, data.layout), take(data.nodes.values, [0])
    derived = model.derived(one, [x for x in names if x in model.layout().derived])
    return [
        x
        for x in names
        if x in named(one) or x in derived and derived[x].shape[1:2] != (model.rounds,)
    ]


def _independent_parts(data: PosteriorData, nodes: Array) -> list[Array]:
    groups = data.nodes.provenance.groups
    if errors.known_error(data.nodes, data.finite) is not None or len(nodes) < 40:
        return [np.arange(len(nodes))]
    numbers = np.arange(len(nodes)) % 4 if groups is None else groups[nodes]
    return [np.flatnonzero(numbers == k) for k in np.unique(numbers)]


class _Sums(NamedTuple):
    mean: Array
    """Of the independent estimates of each unit's covariance with each column."""
    squares: Array
    noisy_squares: Array
    """About their mean over the units, without and with the Monte Carlo noise."""
    error: Array
    """Of the sum of `mean` over the units."""


def centred_by_copy(moves: Array, counts: Array) -> Array:
    """The move of one of each unit's copies, less the mean over all copies."""
    return moves / np.maximum(counts, 1)[:, None] - moves.sum(axis=0) / counts.sum()


def _counts(model: LossModel, units: Array | None) -> tuple[Array, str]:
    if units is not None:
        return np.ones(units.max() + 1), ""
    if (counts := model.counts()) is not None:
        return counts, _AS_COUNTS
    return np.ones(model.rounds), "" if model.row_weights is None else _AS_UNITS


def _combined(estimates: Iterator[Array], counts: Array) -> _Sums:
    """Products of independent estimates are free of the noise that squares have."""

    def squares(x: Array) -> Array:
        return counts @ centred_by_copy(x, counts) ** 2

    total, own, sums = np.zeros(()), np.zeros(()), []
    for x in estimates:
        total, own = total + x, own + squares(x)
        sums.append(x.sum(axis=0))
    k, noisy = len(sums), squares(total / len(sums))
    clean = (k * k * noisy - own) / (k * k - k) if k > 1 else noisy
    return _Sums(total / k, clean, noisy, np.std(sums, axis=0) / math.sqrt(max(k - 1, 1)))


def _influences(
    data: PosteriorData, model: LossModel, var_names: VarNames, units: Array | None,
    groups: Groups | None,
) -> Influences:  # fmt: skip
    slopes, var_names = _slopes(data), var_names or _usual_names(data, model)
    is_exact = errors.known_error(data.nodes, data.finite) is not None
    nodes, weights = thinned(slopes, len(slopes) if is_exact else _DRAWS)
    values, size = (
        take(data.nodes.values, nodes),
        model.rounds if units is None else units.max() + 1,
    )
    if not (columns := draws.scalars_at(model, values, var_names) if var_names else {}):
        raise ValueError("Influence needs parameters, and this problem has none.")
    if size * len(columns) > _MOST_CELLS:
        raise ValueError(
            f"{size:,} rows by {len(columns):,} parameters are past the limit of {_MOST_CELLS:,} "
            "influences. Choose some with var_names."
        )
    h, first, second = (
        np.array(list(columns.values()), float).T,
        slice(len(columns)),
        slice(len(columns), None),
    )
    both = np.hstack([h, -_squared_scores(h, values, weights, groups)])
    own_terms = _own_terms(model, values, weights, groups) if groups else None

    def estimate(part: Array) -> Array:
        own = weights[part] / weights[part].sum()
        centred, found = (
            own[:, None] * (both[part] - own @ both[part]),
            np.zeros((size, both.shape[1])),
        )
        for at, losses in unit_losses(
            model, data.strategy.loss, data.nodes.values, nodes[part], units
        ):
            found -= data.eta * (losses @ centred[at])
        if own_terms is not None:
            found -= own_terms[:, part] @ centred
        return slopes.sum() * found

    counts, remark = _counts(model, units)
    sums = _combined(map(estimate, _independent_parts(data, nodes)), counts)
    variance, share = sums.squares[first], sums.mean[:, second].sum(axis=0)
    share_error = sums.error[second]
    if groups and model.prior:  # The groups' terms have an error in common, which a sum keeps.
        log_prior = sum(model.prior.top_level(values).values(), np.zeros(len(nodes)))
        share, share_error = (
            1 - (weights * (log_prior - weights @ log_prior)) @ both[:, second],
            0 * share,
        )
    with np.errstate(all="ignore"):
        effective = 1 / (np.maximum(sums.squares[second], 0) / share**2 + 1 / counts.sum())
    unit_name = "groups" if groups else "rows" if units is None else "clusters"
    is_local = (
        _is_local(model, values, var_names, groups) if groups else np.zeros(len(columns), bool)
    )
    faults = {
        _CROSSED: np.full(len(columns), bool(groups) and size == 1),
        "It is an effect of one group, or depends on such effects.": is_local,
        f"It rests on a few {unit_name}.": np.full(len(columns), counts.sum() < _FEWEST_UNITS),
        "The prior supplies most of what is known of it.": ~(
            share + 2 * share_error >= _LEAST_SHARE
        ),
        f"It rests on a few of the {unit_name}.": effective < _FEWEST_UNITS,
        _NOISY: sums.noisy_squares[first] > _MOST_NOISE * variance,
    }
    notes = [next((x for x, at in faults.items() if at[j]), "") for j in range(len(columns))]
    robust_sd = np.where([not x for x in notes], np.sqrt(abs(variance)), math.nan)
    mean, sd = _moments(data, var_names)
    return Influences(
        names=list(columns),
        units=np.arange(size) if units is None else units,
        unit_name=unit_name,
        counts=counts,
        remark=remark,
        moves=sums.mean[:, first],
        mean=mean,
        sd=sd,
        robust_sd=robust_sd,
        share=share,
        effective_units=effective,
        notes=notes,
        is_local=is_local,
    )


def _moments(data: PosteriorData, var_names: VarNames) -> tuple[Array, Array]:
    found = draws.scalars(data, var_names)
    means = np.array([found.weights @ x for x in found.variables.values()])
    pairs = zip(found.variables.values(), means, strict=True)
    return means, np.sqrt([found.weights @ (x - mean) ** 2 for x, mean in pairs])


def _squared_scores(h: Array, values: Values, weights: Array, groups: Groups | None) -> Array:
    """The covariance of a unit's loss with these is its share of each parameter's precision.

    What is linear in the parameters is taken out, or an outlier's pull on a scale would count.
    The effects of groups have been integrated out.
    """
    squares, root = _normal_scores(h, weights) ** 2, np.sqrt(weights)[:, None]
    shared = [x for name, x in named(values).items() if not (groups and name in groups.effects)]
    free = np.hstack([np.empty((len(h), 0)), *(x.reshape(len(h), -1) for x in shared)])
    if _DRAWS_A_TERM * free.shape[1] > len(h):
        return squares
    linear = _normal_scores(free, weights)
    linear -= weights @ linear
    return squares - linear @ np.linalg.lstsq(root * linear, root * squares)[0]


def _normal_scores(h: Array, weights: Array) -> Array:
    order, scores = np.argsort(h, axis=0), np.empty(h.shape)
    below = np.cumsum(weights[order], axis=0) - weights[order] / 2
    np.put_along_axis(scores, order, special.ndtri(np.clip(below, 1e-12, 1 - 1e-12)), axis=0)
    return scores


def _own_terms(model: LossModel, values: Values, weights: Array, groups: Groups) -> Array:
    """What turns a group's loss given its effects into about its loss with them integrated out.

    That is -log p(effects | parents) + log q(effects | parents, data), for a fitted normal q. The
    second part cancels most of the noise of the first, and its bias for parameters of scale.
    """
    assert model.prior
    flat = {k: x.reshape(len(x), -1) for k, x in named(values).items()}
    real = [k for k in groups.effects if flat[k].dtype.kind == "f"]
    effects = np.hstack([np.empty((len(weights), 0)), *(flat[k] for k in real)])
    owners = np.concatenate([np.empty(0, int), *(groups.effects[k] for k in real)])
    shared = np.hstack(
        [np.ones((len(weights), 1)), *(x for k, x in flat.items() if k not in groups.effects)]
    )
    shared[:, 1:] = (shared[:, 1:] - weights @ shared[:, 1:]) / (shared[:, 1:].std(axis=0) + 1e-300)
    root = np.sqrt(weights)[:, None]
    residuals = effects - shared @ np.linalg.lstsq(root * shared, root * effects)[0]
    size = groups.rows.max() + 1
    terms = np.zeros((size, len(weights)))
    for unit, entries in _by_unit(owners):
        own = residuals[:, entries]
        precision = np.linalg.pinv(own.T @ (weights[:, None] * own), hermitian=True)
        terms[unit] = -np.sum(own @ precision * own, axis=1) / 2
    for name, x in model.prior.log_densities(values).items():
        if name in groups.prior_terms:
            terms -= adding(groups.prior_terms[name], size) @ x.reshape(len(x), -1).T
    return terms


def _by_unit(owners: Array) -> Iterator[tuple[int, Array]]:
    return ((unit, np.flatnonzero(owners == unit)) for unit in np.unique(owners[owners >= 0]))


def _is_local(model: LossModel, values: Values, var_names: VarNames, groups: Groups) -> Array:
    """Whether each parameter changes when only the effects do."""
    size = len(next(iter(named(values).values())))
    some = np.linspace(0, size - 1, 8).astype(int)
    varied = {k: x[some if k in groups.effects else some * 0] for k, x in named(values).items()}
    columns = draws.scalars_at(model, varied, var_names).values()
    return np.array([not np.allclose(x, x[0], 1e-10, 0) for x in columns])
