"""The report's checks. Each says what it found, that it found nothing, or why it does not apply.

Each test is at the 1% level over all the parameters, so a right model passes all five about 19
times in 20. A difference must also be large enough to matter.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from gposterior._core.display import with_error
from gposterior._core.loss import RAW
from gposterior._core.types import Array, Values, take
from gposterior._core.vectors.weights import effective_size, normalised, thinned
from gposterior._fits.influence import Influences, centred_by_copy
from gposterior._models.base import LossModel
from gposterior._nodes.losses import NodeLosses
from gposterior._nodes.units import unit_moments
from gposterior._posteriors import draws, tables
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.tables import comparison_table

_LEVEL = 0.01
_DRAWS = 2000
_NAMED = 4
_CHANCE_SHIFT = 0.4
"""On a right model, the sd of the robust mean less Bayes's is below this many of its own sds."""
_FEW_ROWS, _MOST_EXCESS = 0.12, 2.0
_WIDTH_RATIO = 1.25
_LEAST_GAIN = 5.0
"""On a right model, no method gains so many nats on Bayes with a chance above e⁻⁵."""
_PRIOR_SHIFT = 0.5
_FEWEST_FOR_DRIFT = 20


class Check(NamedTuple):
    kind: str
    outcome: Literal["found", "clear", "left out"]
    text: str
    parameters: Sequence[str] = ()
    rows: Sequence[int] = ()
    """The places of the rows that it names."""


def _listed(items: Sequence[Any], most: int = _NAMED) -> str:
    words = [*map(str, items[:most]), *[f"{len(items) - most:,} more"] * (len(items) > most)]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _critical(tests: int) -> float:
    return float(-special.ndtri(_LEVEL / 2 / max(tests, 1)))


def outliers(
    on_nodes: NodeLosses, bayes: PosteriorData, robust: PosteriorData, names: list[str]
) -> Check:
    plain, other = (tables.summary(x, names) for x in (bayes, robust))
    gaps = ((plain["mean"] - other["mean"]) / other["sd"]).fillna(0)
    differing = gaps[gaps.abs() > max(1, _CHANCE_SHIFT * _critical(len(names)))]
    title, call = robust.strategy.title, f"robustness={robust.strategy.robustness:g}"
    if differing.empty:
        return Check("outliers", "clear", f"The robust posterior ({title}) agrees with Bayes's.")
    moved = differing.abs().sort_values(ascending=False).index.tolist()
    before, after = ([with_error(*x.loc[k, ["mean", "sd"]]) for k in moved] for x in (plain, other))
    shifts = list(map("{} from {} to {}".format, moved, before, after))
    slack = np.maximum(differing.abs()[moved] / 3, 1) * other["sd"][moved]
    rows = _accountable(
        on_nodes, bayes, robust, moved, other["mean"][moved].to_numpy(), slack.to_numpy()
    )
    if not len(rows):
        return Check(
            "outliers", "clear",
            f"The robust posterior moves {_listed(shifts, 2)}, but no few rows account for that. "
            "The likelihood's shape may be wrong throughout.",
        )  # fmt: skip
    labels, lone = on_nodes.model.labels[rows].tolist(), len(rows) == 1
    return Check(
        "outliers", "found",
        f"{'Row' if lone else 'Rows'} {_listed(labels, 10)} {'pulls' if lone else 'pull'} the fit "
        f"away from the rest. The robust posterior, which discounts such rows, moves "
        f"{_listed(shifts)}. Look at {'that row' if lone else 'those rows'}, and report "
        f"gpo.posterior(model, {call}) beside Bayes.",
        moved, rows.tolist(),
    )  # fmt: skip


def _accountable(
    on_nodes: NodeLosses, bayes: PosteriorData, robust: PosteriorData, names: list[str],
    goal: Array, slack: Array,
) -> Array:  # fmt: skip
    """The few rows without which Bayes's means come near the goal, if there are such."""
    model, values = on_nodes.model, on_nodes.nodes.values
    near, far = (
        unit_moments(model, RAW, values, *thinned(x.weights, _DRAWS))[0] for x in (bayes, robust)
    )
    order = np.argsort(-(bend := far - near))[: math.ceil(_FEW_ROWS * model.rounds)]
    nodes = np.flatnonzero(np.maximum(bayes.log_weights, robust.log_weights) > -40)
    at_nodes = take(values, nodes)
    columns = np.array(list(draws.scalars_at(model, at_nodes, names).values()), float)
    log_weights, spans = bayes.log_weights[nodes], model.at(at_nodes)
    for k, row in enumerate(order.tolist()):
        with np.errstate(invalid="ignore"):
            log_weights = np.fmax(log_weights + spans(row, row + 1)[0], -np.inf)
        weights = np.exp(normalised(log_weights))
        if effective_size(log_weights) > 20 and np.all(abs(columns @ weights - goal) < slack):
            rows = order[(np.arange(len(order)) <= k) | (bend[order] > max(3, bend[row] / 3))]
            return rows if _fits_without(model, at_nodes, weights, rows) else order[:0]
    return order[:0]


def _fits_without(model: LossModel, values: Values, weights: Array, rows: Array) -> bool:
    """If the model is right for the other rows, the sum of their losses' variances is about twice
    the variance of their sum."""
    nodes, weights = thinned(weights, _DRAWS)
    is_kept = ~np.isin(np.arange(model.rounds), rows)
    each, whole = (
        unit_moments(model, RAW, values, nodes, weights, np.where(is_kept, units, -1))[1].sum()
        for units in (np.arange(model.rounds), 0)
    )
    return bool(each < 2 * _MOST_EXCESS * whole)


def intervals(found: Influences, call: str) -> Check:
    valid = np.flatnonzero(np.isfinite(found.robust_sd))
    squares = centred_by_copy(found.moves, found.counts)[:, valid] ** 2
    squares[found.counts == 0] = 0
    size = int(found.counts.sum())
    ratios = (found.robust_sd / found.sd)[valid]
    # The largest term is left out of the noise, or one gross row would excuse itself.
    others = np.tile(found.counts[:, None], len(valid))
    others[squares.argmax(axis=0), np.arange(len(valid))] -= 1
    seen = (others * squares**2).sum(axis=0) / (others * squares).sum(axis=0) ** 2 - 1 / size
    noise = np.sqrt(np.maximum(seen, 2 / found.effective_units[valid])) / 2
    expected = np.where(ratios > 1, 1, np.sqrt(np.clip(found.share[valid], 0.25, 1)))
    excess = abs(np.log(ratios / expected)) * ((ratios > 1) | (ratios < expected))
    noise *= np.where(
        ratios > 1, 1, 1.5
    )  # A sum of squares more often falls short than overshoots.
    differs = (excess > _critical(len(valid)) * noise) & (excess > math.log(_WIDTH_RATIO))
    if not differs.any():
        return Check(
            "intervals", "clear",
            f"Over {size:,} {found.unit_name}, the sandwich's sds are {ratios.min():.2f} to "
            f"{ratios.max():.2f} times Bayes's, which is within chance or too little to matter. "
            f"{found.remark}".strip(),
        )  # fmt: skip
    chosen = valid[differs][np.argsort(-excess[differs])]
    parts = [
        f"too {'narrow' if found.robust_sd[j] > found.sd[j] else 'wide'} for {found.names[j]} "
        f"(sd {found.sd[j]:.3g}, where the data show {found.robust_sd[j]:.3g})"
        for j in chosen
    ]
    unsure = [
        f"{found.names[j]} ({found.robust_sd[j] / found.sd[j]:.1f} times Bayes's)"
        for j in valid[~differs & (ratios > _WIDTH_RATIO)]
    ]
    also = (
        f" The sandwich's sd is also larger, though within chance, for {_listed(unsure)}."
        if unsure
        else ""
    )
    return Check(
        "intervals", "found",
        f"Bayes's intervals are {_listed(parts)}.{also} The {found.unit_name} do not "
        f"scatter as the model says. Report the intervals of {call}. {found.remark}".strip(),
        [found.names[j] for j in chosen],
    )  # fmt: skip


def prediction(runs: Mapping[str, RunData]) -> Check:
    table = comparison_table(runs).drop("bayes").dropna(subset=["gain", "gain_se"])
    if table.empty:
        return Check(
            "prediction", "left out", "No other method has a log score to set beside Bayes's."
        )
    better = table[table["gain"] > np.maximum(2 * table["gain_se"], _LEAST_GAIN)]
    label = (table if better.empty else better)["gain"].idxmax()
    gain = f"{abs(table['gain'][label]):.1f} ± {table['gain_se'][label]:.1f} nats"
    if better.empty:
        side = "ahead" if table["gain"][label] > 0 else "behind"
        words = (
            f"No method clearly predicts better than Bayes. The best, {label}, is {gain} {side}."
        )
        return Check("prediction", "clear", words)
    strategy = runs[label].posterior.strategy
    option = f"robustness={strategy.robustness:g}" if strategy.robustness else "loss_range='auto'"
    return Check(
        "prediction", "found",
        f"{label} predicts each row from those before it better than Bayes does, by {gain} in all. "
        f"A right model would not allow that. Predict with gpo.posterior(model, {strategy.name!r}, "
        f"{option}), and pass calibrated=True to predict.",
    )  # fmt: skip


def prior(bayes: PosteriorData, names: list[str]) -> Check:
    """The derivative of each mean in the log of the priors' power (Kallioinen et al. 2023)."""
    model, (nodes, weights) = bayes.require_model("report"), thinned(bayes.weights, 4 * _DRAWS)
    assert model.prior
    values = take(bayes.nodes.values, nodes)
    if not (densities := model.prior.top_level(values)):
        return Check("prior", "left out", "Every prior is flat, or is set by other parameters.")
    columns = np.array(list(draws.scalars_at(model, values, names).values()), float)
    columns -= (columns @ weights)[:, None]
    columns /= np.sqrt(columns**2 @ weights)[:, None] + 1e-300
    parts = (columns * weights) @ np.array([x - weights @ x for x in densities.values()]).T
    shifts = parts.sum(axis=1)
    order = np.argsort(-abs(shifts))
    if abs(shifts[order[0]]) < _PRIOR_SHIFT:
        most = max(abs(shifts).max(), 0.01)
        words = f"Doubling the priors' weight would move no mean by over {most:.2f} sd."
        return Check("prior", "clear", words)
    moved = order[abs(shifts[order]) >= _PRIOR_SHIFT]
    blamed = list(dict.fromkeys(list(densities)[k] for k in abs(parts[moved]).argmax(axis=1)))
    return Check(
        "prior", "found",
        f"The prior of {_listed(blamed)} matters: doubling its weight would move "
        f"{_listed([f'{names[j]} by about {shifts[j]:+.1f} sd' for j in moved])}. Check that it "
        "says what you believe, and report gpo.posterior(model) under a wider one too.",
        [names[j] for j in moved],
    )  # fmt: skip


def drift_paths(found: Influences) -> Array:
    """The running sums of the influences, which are Brownian bridges if nothing drifts."""
    centred = found.moves - found.moves.mean(axis=0)
    with np.errstate(all="ignore"):
        return np.cumsum(centred, axis=0) / np.linalg.norm(centred, axis=0)


def drift_limit(found: Influences) -> float:
    return float(special.kolmogi(_LEVEL / max(np.isfinite(found.robust_sd).sum(), 1)))


def drift(found: Influences, labels: Any) -> Check:
    if len(found.moves) < _FEWEST_FOR_DRIFT:
        return Check(
            "drift", "left out", f"It needs {_FEWEST_FOR_DRIFT} {found.unit_name} or more."
        )
    paths = np.where(np.isfinite(found.robust_sd), drift_paths(found), 0)
    peaks, limit = abs(paths).max(axis=0), drift_limit(found)
    if peaks.max() <= limit:
        return Check("drift", "clear", f"No parameter changes along the {found.unit_name}.")
    order = np.argsort(-peaks)[: (peaks > limit).sum()]
    unit = int(abs(paths[:, order[0]]).argmax())
    row, names = int(np.flatnonzero(found.units == unit)[-1]), [found.names[j] for j in order]
    return Check(
        "drift", "found",
        f"The estimate of {_listed(names)} changes along the {found.unit_name}: {names[0]} is "
        f"{'higher' if paths[unit, order[0]] > 0 else 'lower'} up to row {labels[row]} than after "
        f"it (its running influence reaches {peaks.max():.1f}, where chance gives under "
        f"{limit:.1f}). Rows that are merely sorted look the same. If their order is time, let the "
        "model change with it, and see gpo.posterior(model).influence().cumsum().",
        names, [row],
    )  # fmt: skip
