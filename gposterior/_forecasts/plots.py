"""The plot of a combination of forecasts."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gposterior._core import plotting
from gposterior._core.types import Array
from gposterior._forecasts import scores
from gposterior._forecasts.record import CombinationData

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b5ea7", "#a6b81e")
_PALE, _RED = "#d4d4d4", "#b2182b"
_MOST_POINTS, _MOST_BANDS = 1000, 70


def plot_combination(data: CombinationData) -> Figure:
    """With several series, each point is their mean at one time."""
    figure, axes = plt.subplots(
        3, figsize=(10, 7.6), sharex=True, layout="constrained", height_ratios=(1, 1.25, 0.9)
    )
    labels, times = _times(data)
    step = -(-len(labels) // _MOST_POINTS)
    x, points = plotting.round_axis(axes[-1], labels)[::step], times // step
    if axes[-1].get_xlabel() == "round":
        axes[-1].set_xlabel("row")
    if x.dtype.kind in "iu":
        axes[-1].xaxis.set_major_locator(MaxNLocator(integer=True))
    means = [f"{data.series:,} series"] * (data.series > 1) + [f"{step:,} rows"] * (step > 1)
    averaged = f", as means over {' and '.join(means)}" if means else ""

    _forecasts(axes[0], data, x, points)
    plotting.title(axes[0], f"Forecasts{averaged}")
    colours = _weights(axes[1], data, x, points)
    plotting.title(axes[1], f"Weights{averaged}")
    _savings(axes[2], data, x, points, colours)
    plotting.title(axes[2], f"Total {data.loss} saved on the mean of the experts: higher is better")
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8.5)
        ax.margins(x=0)
    return figure


def _times(data: CombinationData) -> tuple[pd.Index, Array]:
    """The labels of the time axis, and each row's place on it."""
    places = np.empty(len(data.rows), int)
    places[data.order] = np.arange(len(places)) - np.repeat(data.edges[:-1], np.diff(data.edges))
    within = np.diff(places[data.order]) > 0
    levels = [data.rows.get_level_values(j) for j in range(data.rows.nlevels)]
    for level in levels:
        if isinstance(level, pd.PeriodIndex):
            level = level.to_timestamp()
        elif level.inferred_type in ("date", "string"):
            level = pd.to_datetime(level, errors="coerce", format="ISO8601", utc=True)
        if level.dtype.kind not in "iufM" or level.hasnans:
            continue
        codes, labels = level.factorize(sort=True)
        is_row_number = data.series > 1 and level.dtype.kind != "M" and level.is_unique
        if (np.diff(codes[data.order])[within] > 0).all() and not is_row_number:
            return labels.rename(level.name), codes
    return pd.RangeIndex(places.max() + 1), places


def _means(values: Array, points: Array, size: int) -> Array:
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(points[known], values[known], size) / np.bincount(
            points[known], minlength=size
        )


def _legend(ax: Axes, handles: list, labels: list[str]) -> None:
    blanks = [" "] * len(labels)  # Matplotlib drops a label that starts with an underscore.
    made = ax.legend(
        handles, blanks, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8.5
    )
    for slot, label in zip(made.get_texts(), labels, strict=True):
        slot.set_text(plotting.text(label))


def _forecasts(ax: Axes, data: CombinationData, x: Array, points: Array) -> None:
    low, high, outcome, combined = (
        _means(values, points, len(x))
        for values in (
            np.fmin.reduce(data.forecasts, 1),
            np.fmax.reduce(data.forecasts, 1),
            data.outcomes,
            data.forecast,
        )
    )
    handles = [
        *ax.plot(x, outcome, ".", color="#222222", markersize=3 if len(x) < 500 else 2, zorder=3),
        *ax.plot(x, combined, color=_RED, linewidth=1),
        ax.fill_between(x, low, high, color=_PALE, linewidth=0),
    ]
    _legend(ax, handles, ["outcome", "combined", "range of the experts"])


def _weights(ax: Axes, data: CombinationData, x: Array, points: Array) -> dict[int, str]:
    """The heaviest experts get a colour each, which is returned, and the rest are grey."""
    ranked = np.argsort(-data.weights.sum(axis=0), kind="stable")[:_MOST_BANDS].tolist()
    played = np.where(np.isnan(data.forecast), np.nan, 1.0)
    bands = [_means(data.weights[:, k] * played, points, len(x)) for k in ranked]
    if len(data.experts) > len(ranked):
        bands.append(1 - np.sum(bands, axis=0))
    colours = dict(zip(ranked, _COLOURS, strict=False))
    greys = [("#c4c4c4", "#e2e2e2")[j % 2] for j in range(len(bands) - len(colours))]
    handles = ax.stackplot(
        x, np.nan_to_num(bands), colors=[*colours.values(), *greys], linewidth=0, step="mid"
    )
    labels = [str(data.experts[k]) for k in colours]
    if rest := len(data.experts) - len(colours):
        labels.append(f"{rest:,} other{'s' * (rest > 1)}")
    ax.set_ylim(0, 1)
    _legend(ax, handles[: len(labels)][::-1], labels[::-1])
    return colours


def _savings(
    ax: Axes, data: CombinationData, x: Array, points: Array, colours: dict[int, str]
) -> None:
    rows = data.scored.rows
    outcomes = data.outcomes[rows]
    even = np.ones((len(data.scored.edges) - 1, len(data.experts)))
    baseline = data.loss(scores.mixed(data, even)[0], outcomes)

    def saved(forecast: Array) -> Array:
        gains = baseline - data.loss(forecast[rows], outcomes)
        total = np.bincount(points[rows], np.where(np.isnan(gains), 0, gains), len(x)).cumsum()
        return np.where(np.isfinite(total), total, np.nan)

    ax.axhline(0, color=plotting.GREY, linewidth=0.8)
    handles, labels = ax.plot(x, saved(data.forecast), color=_RED, zorder=3), ["combined"]
    with np.errstate(invalid="ignore"):
        gains = [np.nansum(baseline - data.loss(x[rows], outcomes)) for x in data.forecasts.T]
    best = int(np.argmax(gains))
    colour = colours.get(best, "#555555")
    handles += ax.plot(x, saved(data.forecasts[:, best]), color=colour, linewidth=1.2)
    _legend(ax, handles, [*labels, f"best: {data.experts[best]}"])
