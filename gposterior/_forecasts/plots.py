"""The plot of a combination of forecasts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gposterior._core import plotting
from gposterior._core.types import Array
from gposterior._forecasts.record import CombinationData

_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b5ea7", "#a6b81e")
_GREYS = ("#c4c4c4", "#e2e2e2")
_PALE = "#d4d4d4"
_DARK = "#555555"
_BLACK = "#222222"
_RED = "#b2182b"
_MOST_POINTS = 1000
_MOST_BANDS = 70


class _TimeAxis(NamedTuple):
    """Several rows may share a point: those of different series, or neighbours in a long one."""

    x: Array
    point_of_row: Array

    def sums(self, values: Array, rows: Array) -> Array:
        """At each point, the sum of the `values` of these rows."""
        return np.bincount(self.point_of_row[rows], values, len(self.x))

    def means(self, values: Array) -> Array:
        """At each point, the mean over its rows that have a value."""
        is_known = ~np.isnan(values)
        counts = np.bincount(self.point_of_row[is_known], minlength=len(self.x))
        with np.errstate(invalid="ignore"):
            return self.sums(values[is_known], is_known) / counts


def plot_combination(data: CombinationData) -> Figure:
    """With several series, each point is their mean at one time."""
    figure, axes = plt.subplots(
        3, figsize=(10, 7.6), sharex=True, layout="constrained", height_ratios=(1, 1.25, 0.9)
    )
    top, middle, bottom = axes
    labels, times = data.time_axis
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    step = math.ceil(len(labels) / _MOST_POINTS)
    time = _TimeAxis(x=plotting.round_axis(bottom, labels)[::step], point_of_row=times // step)
    if bottom.get_xlabel() == "round":
        bottom.set_xlabel("row")
    if time.x.dtype.kind in "iu":
        bottom.xaxis.set_major_locator(MaxNLocator(integer=True))
    averaged = _averaging_note(data.series, step)

    _draw_forecasts(top, data, time)
    plotting.title(top, f"{_which_forecasts(data)}{averaged}")
    colours = _draw_weights(middle, data, time)
    plotting.title(middle, f"Weights{averaged}")
    _draw_savings(bottom, data, time, colours)
    plotting.title(bottom, f"Total {data.loss} saved on the experts' median: higher is better")
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8.5)
        ax.margins(x=0)
    return figure


def _averaging_note(series: int, rows_per_point: int) -> str:
    parts = []
    if series > 1:
        parts.append(f"{series:,} series")
    if rows_per_point > 1:
        parts.append(f"{rows_per_point:,} rows")
    return f", as means over {' and '.join(parts)}" if parts else ""


def _legend(ax: Axes, handles: Sequence[Artist], labels: list[str]) -> None:
    blanks = [" "] * len(labels)  # Matplotlib drops a label that starts with an underscore.
    legend = ax.legend(
        handles, blanks, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8.5
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(plotting.text(label))


def _which_forecasts(data: CombinationData) -> str:
    has_horizons = not _are_latest(data).all()
    return "The latest forecast of each time" if has_horizons else "Forecasts"


def _are_latest(data: CombinationData) -> Array:
    """Whether each row is of the last issue that forecast its time, in its series."""
    if data.dating is None:
        return np.ones(len(data.rows), bool)
    issues = pd.Series(data.dating.issues)
    latest = issues.groupby([data.dating.series, data.dating.times]).transform("max")
    return (issues == latest).to_numpy()


def _draw_forecasts(ax: Axes, data: CombinationData, time: _TimeAxis) -> None:
    """Quantiles are drawn as the level nearest the median, with a band between the outermost."""
    is_latest = _are_latest(data)

    def means(values: Array, level: float | None = None) -> Array:
        is_shown = is_latest if level is None else is_latest & (data.levels == level)
        return time.means(np.where(is_shown, values, np.nan))

    if data.levels is None:
        middle = means(data.forecast)
        low = means(np.fmin.reduce(data.sound, 1))
        high = means(np.fmax.reduce(data.sound, 1))
        labels = ["combined", "range of the experts"]
    else:
        levels = np.unique(data.levels)
        central = levels[abs(levels - 0.5).argmin()]
        middle = means(data.forecast, central)
        low = means(data.forecast, levels[0])
        high = means(data.forecast, levels[-1])
        labels = [f"combined at {central:g}", f"combined, {levels[0]:g} to {levels[-1]:g}"]

    dot_size = 3 if len(time.x) < 500 else 2
    (outcomes,) = ax.plot(
        time.x, means(data.outcomes), ".", color=_BLACK, markersize=dot_size, zorder=3
    )
    (combined,) = ax.plot(time.x, middle, color=_RED, linewidth=1)
    band = ax.fill_between(time.x, low, high, color=_PALE, linewidth=0)
    _legend(ax, [outcomes, combined, band], ["outcome", *labels])


def _draw_weights(ax: Axes, data: CombinationData, time: _TimeAxis) -> dict[int, str]:
    """The heaviest experts get a colour each, which is returned, and the rest are grey."""
    ranked = np.argsort(-data.weights.sum(axis=0), kind="stable")[:_MOST_BANDS].tolist()
    is_unplayed = np.isnan(data.forecast)
    bands = [time.means(np.where(is_unplayed, np.nan, data.weights[:, k])) for k in ranked]
    if len(data.experts) > len(ranked):
        bands.append(1 - np.sum(bands, axis=0))
    colours = dict(zip(ranked, _COLOURS, strict=False))
    greys = [_GREYS[j % 2] for j in range(len(bands) - len(colours))]
    handles = ax.stackplot(
        time.x, np.nan_to_num(bands), colors=[*colours.values(), *greys], linewidth=0, step="mid"
    )
    labels = [str(data.experts[k]) for k in colours]
    if others := len(data.experts) - len(colours):
        labels.append(f"{others:,} others" if others > 1 else "1 other")
    ax.set_ylim(0, 1)
    _legend(ax, handles[: len(labels)][::-1], labels[::-1])  # From the top, as they are stacked
    return colours


def _draw_savings(
    ax: Axes, data: CombinationData, time: _TimeAxis, colours: dict[int, str]
) -> None:
    """The loss that the combination and the best expert have saved so far on the median."""
    rows = data.scored.rows
    baseline = data.losses(data.median[rows, None])

    def gains(forecast: Array) -> Array:
        with np.errstate(invalid="ignore"):  # Log losses may be infinite.
            return (baseline - data.losses(forecast[rows, None]))[:, 0]

    def saved_so_far(forecast: Array) -> Array:
        by_row = gains(forecast)
        total = time.sums(np.where(np.isnan(by_row), 0, by_row), rows).cumsum()
        return np.where(np.isfinite(total), total, np.nan)

    ax.axhline(0, color=plotting.GREY, linewidth=0.8)
    (combined,) = ax.plot(time.x, saved_so_far(data.forecast), color=_RED, zorder=3)
    with np.errstate(invalid="ignore"):
        best = int(np.argmax([np.nansum(gains(expert)) for expert in data.forecasts.T]))
    colour = colours.get(best, _DARK)
    (expert,) = ax.plot(time.x, saved_so_far(data.forecasts[:, best]), color=colour, linewidth=1.2)
    _legend(ax, [combined, expert], ["combined", f"best in total: {data.experts[best]}"])
