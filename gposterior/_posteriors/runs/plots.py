"""The plot of a run, or of several side by side."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gposterior._core.display import number
from gposterior._core.plotting import GREY, legend, panels, round_axis, text, title
from gposterior._core.types import Array, VarNames
from gposterior._posteriors.plots.colours import Styles, line_styles
from gposterior._posteriors.plots.marginals import Marginals
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.reliability import least_round_ess
from gposterior._posteriors.runs.tables import history_table, regrets

_MOST_ON_A_LINEAR_AXIS = 50
"""Experts."""
_HIGHEST_BOUND_OF_ONE = 25
_HIGHEST_BOUND_OF_SEVERAL = 8
"""The highest bound that is drawn for one run or for several, in multiples of the regrets."""


def plot_runs(
    runs: Mapping[str, RunData], var_names: VarNames, axes: Any, *, marginals: bool
) -> Figure:
    """Regret, gain and effective size in a row, and with `marginals` the posteriors below."""
    below = None
    if marginals:
        below = Marginals({label: run.posterior for label, run in runs.items()}, var_names)
        figure, all_axes = panels(axes, 3, below.panels, below.height)
    else:
        figure, all_axes = panels(axes, 3)
    regret_ax, gain_ax, ess_ax, *marginal_axes = all_axes
    styles = line_styles({label: run.posterior.strategy for label, run in runs.items()})
    first = next(iter(runs.values()))
    is_density = first.is_density.get()

    for label, run in runs.items():
        history = history_table(run)
        for ax in (regret_ax, gain_ax, ess_ax):
            x = round_axis(ax, history.index)
        gains = history["gain"] if is_density else run.history.get().bayes_losses - history["loss"]
        regret_ax.plot(x, history["regret"], **styles[label])
        gain_ax.plot(x, gains.cumsum(skipna=False), **styles[label])
        (ess_line,) = ess_ax.plot(x, history["ess"], **styles[label])
        ess_line.set_linewidth(1.0)

    has_bound = _draw_bounds(regret_ax, x, runs, styles)
    title(regret_ax, "Regret against the terminal Bayes posterior")
    title(gain_ax, "Log score gained on Bayes" if is_density else "Loss saved on Bayes")
    _say_if_not_finite(regret_ax, len(runs))
    _say_if_not_finite(gain_ax, len(runs))
    gain_ax.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    _finish_ess_panel(ess_ax, first.posterior)
    if below:
        below.draw(marginal_axes, styles)
    keys = dict(styles)
    if has_bound:
        keys["bound"] = {"color": GREY, "linestyle": ":"}
    legend(figure, None if axes is None else gain_ax, keys)
    return figure


def _finish_ess_panel(ax: Axes, final: PosteriorData) -> None:
    nodes = len(final.nodes)
    title(ax, "Effective experts" if final.finite else "Effective sample size of the weights")
    ax.set(yscale="log", ylim=(0.9 if final.finite else 10, 1.3 * nodes))
    if final.finite and nodes <= _MOST_ON_A_LINEAR_AXIS:
        ax.set(yscale="linear", ylim=(0, 1.05 * nodes))
    if least := least_round_ess(final.nodes, final.finite):
        ax.set_ylim(bottom=min(10, 0.8 * ax.dataLim.y0))
        ax.axhspan(ax.get_ylim()[0], least, color="#d55e00", alpha=0.1, linewidth=0)
        ax.annotate(
            "too few to trust", (0.03, 0.03), xycoords="axes fraction", fontsize=8, color="#a04500"
        )


def _say_if_not_finite(ax: Axes, runs: int) -> None:
    """The panel's first lines are those of the runs."""
    last_points = [np.ravel(line.get_ydata())[-1:] for line in ax.lines[:runs]]
    if np.isfinite(last_points).all():
        return
    fault = "Not finite for some methods" if runs > 1 else "Not finite"
    words = f"{fault}: set loss_range"
    ax.text(0.5, 0.5, words, transform=ax.transAxes, ha="center", color=GREY, fontsize=9)


def _draw_bounds(ax: Axes, x: Array, runs: Mapping[str, RunData], styles: Styles) -> bool:
    """A bound that would flatten the regrets is given as a number. True if any was drawn."""
    multiple = _HIGHEST_BOUND_OF_SEVERAL if len(runs) > 1 else _HIGHEST_BOUND_OF_ONE
    highest = multiple * abs(np.array(ax.get_ylim())).max()
    is_any_drawn = False
    captions = []
    for label, run in runs.items():
        final_bound = regrets(run, "bayes")["bound"] if len(x) else math.nan
        if not math.isfinite(final_bound):
            continue
        colour = styles[label]["color"]
        if final_bound > highest:
            captions.append((f"↑ {text(label)}'s bound: {number(final_bound)}", colour))
            continue
        history = run.history.get()
        bounds = {t: y for t, y in zip(history.bound_rounds, history.bounds, strict=True) if t}
        bounds[len(x)] = final_bound
        ax.plot(x[np.array(list(bounds)) - 1], list(bounds.values()), ":", color=colour, lw=1.2)
        is_any_drawn = True

    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.07 * len(captions) * (high - low))
    for line, (words, colour) in enumerate(captions):
        ax.text(0.02, 0.95 - 0.065 * line, words, transform=ax.transAxes, color=colour, fontsize=8)
    return is_any_drawn
