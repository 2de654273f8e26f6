"""A calibration's plot: the criterion against the rate, and then the intervals."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gposterior._core.plotting import GREY, panels, text, title
from gposterior._core.types import VarNames
from gposterior._posteriors.calibration.record import CalibrationData
from gposterior._posteriors.calibration.tables import intervals_by_rate
from gposterior._posteriors.draws import plotted
from gposterior._posteriors.plots.colours import colour
from gposterior._posteriors.plots.marginals import panels_for

_TITLES = {
    "sandwich": "Summed variances\n(over the number\nof parameters)",
    "safebayes": "Expected loss, one step ahead\n(lower is better)",
    "log_score": "Log score, one step ahead\n(higher is better)",
    "coverage": "Bootstrap coverage\nof the worst parameter",
}
_MOST_INTERVAL_PANELS = 11
"""More parameters share one panel, which shows only the widths of their intervals."""
_PANEL_HEIGHT = 2.7
_CHOSEN_COLOUR = "#d55e00"
_NARROW_SPAN = 8
"""Rates within this factor of each other have too few powers of two among them for ticks."""


def plot_calibration(data: CalibrationData, var_names: VarNames, axes: Any) -> Figure:
    intervals = _intervals(data, var_names)
    panels_for(len(intervals))  # It refuses too many parameters.
    share_a_panel = len(intervals) > _MOST_INTERVAL_PANELS
    interval_panels = 1 if share_a_panel else len(intervals)
    figure, (criterion_ax, *interval_axes) = panels(axes, 0, 1 + interval_panels, _PANEL_HEIGHT)

    _draw_criterion(criterion_ax, data)
    if share_a_panel:
        _draw_widths(interval_axes[0], data, list(intervals.values()))
    else:
        for ax, (name, interval) in zip(interval_axes, intervals.items(), strict=True):
            _draw_interval(ax, data, name, interval)

    _draw_rate_axis(criterion_ax, data, f"η (chosen: {data.eta:.3g})")
    for ax in interval_axes:
        _draw_rate_axis(ax, data, "η")
    return figure


def _intervals(data: CalibrationData, var_names: VarNames) -> dict[str, pd.DataFrame]:
    """For each parameter: its `mean`, `lower` and `upper` by rate."""
    posterior = data.chosen
    if not posterior.has_values:
        return {}
    var_names = var_names or plotted(posterior.nodes.values, posterior.layout)
    table = intervals_by_rate(data, var_names)
    return {name: table[name] for name in table.columns.unique(0)}


def _draw_criterion(ax: Axes, data: CalibrationData) -> None:
    shade = colour(data.chosen.strategy)
    ax.plot(data.criterion.index, data.criterion, "o-", color=shade, markersize=3)
    title(ax, _TITLES[data.by])
    if data.by == "coverage":
        ax.axhline(data.prob, color=GREY, linewidth=0.8)


def _draw_interval(ax: Axes, data: CalibrationData, name: str, interval: pd.DataFrame) -> None:
    shade = colour(data.chosen.strategy)
    rates = data.criterion.index
    ax.plot(rates, interval["mean"], color=shade)
    ax.fill_between(
        rates, interval["lower"], interval["upper"], color=shade, alpha=0.18, linewidth=0
    )
    ax.yaxis.set_major_locator(MaxNLocator(5))
    title(ax, f"{text(name)}: {data.prob:.0%} interval")


def _draw_widths(ax: Axes, data: CalibrationData, intervals: Sequence[pd.DataFrame]) -> None:
    shade = colour(data.chosen.strategy)
    for interval in intervals:
        width = interval["upper"] - interval["lower"]
        ax.semilogy(data.criterion.index, width, color=shade, alpha=0.4, linewidth=0.8)
    title(ax, f"Widths of the {len(intervals)} intervals")


def _draw_rate_axis(ax: Axes, data: CalibrationData, label: str) -> None:
    rates = data.criterion.index
    ax.axvline(data.eta, color=_CHOSEN_COLOUR, linestyle=":")
    ax.set_xscale("log", base=2)
    if rates.max() < _NARROW_SPAN * rates.min():
        ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.xaxis.set_major_formatter("{x:.3g}")
    ax.set_xlabel(label)
