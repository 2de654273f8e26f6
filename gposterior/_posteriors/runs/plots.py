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
from gposterior._posteriors.plots.colours import line_styles
from gposterior._posteriors.plots.marginals import Marginals, Styles
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.reliability import least_round_ess
from gposterior._posteriors.runs.tables import history_table, regrets


def plot_runs(
    runs: Mapping[str, RunData], var_names: VarNames, axes: Any, *, marginals: bool
) -> Figure:
    below = (
        Marginals({label: run.posterior for label, run in runs.items()}, var_names)
        if marginals
        else None
    )
    figure, (regret, gain, health, *rest) = panels(
        axes, 3, *((below.panels, below.height) if below else ())
    )
    styles = line_styles({label: run.posterior.strategy for label, run in runs.items()})
    is_density = next(iter(runs.values())).is_density.get()
    for label, run in runs.items():
        history, style = history_table(run), styles[label]
        x = [round_axis(ax, history.index) for ax in (regret, gain, health)][0]
        regret.plot(x, history["regret"], **style)
        saved = run.history.get().bayes_losses - history["loss"]
        gain.plot(x, (history["gain"] if is_density else saved).cumsum(skipna=False), **style)
        health.plot(x, history["ess"], **style)[0].set_linewidth(1.0)
    has_bound = _draw_bounds(regret, x, runs, styles)
    title(regret, "Regret against the terminal Bayes posterior")
    title(gain, "Log score gained on Bayes" if is_density else "Loss saved on Bayes")
    for ax in (regret, gain):
        _say_if_empty(ax, len(runs))
    title(
        health,
        "Effective experts" if run.posterior.finite else "Effective sample size of the weights",
    )
    gain.axhline(0, color=GREY, linewidth=0.6, zorder=0)
    health.set(
        yscale="log", ylim=(0.9 if run.posterior.finite else 10, 1.3 * len(run.posterior.nodes))
    )
    if run.posterior.finite and len(run.posterior.nodes) <= 50:
        health.set(yscale="linear", ylim=(0, 1.05 * len(run.posterior.nodes)))
    if least := least_round_ess(run.posterior.nodes, run.posterior.finite):
        health.set_ylim(bottom=min(10, 0.8 * health.dataLim.y0))
        health.axhspan(health.get_ylim()[0], least, color="#d55e00", alpha=0.1, linewidth=0)
        health.annotate(
            "too few to trust", (0.03, 0.03), xycoords="axes fraction", fontsize=8, color="#a04500"
        )
    if below:
        below.draw(rest, styles)
    key = {"bound": {"color": GREY, "linestyle": ":"}} if has_bound else {}
    legend(figure, None if axes is None else gain, styles | key)
    return figure


def _say_if_empty(ax: Axes, lines: int) -> None:
    if any(not np.isfinite(np.ravel(x.get_ydata())[-1:]).all() for x in ax.lines[:lines]):
        words = (
            "Not finite for some methods: set loss_range"
            if lines > 1
            else "Not finite: set loss_range"
        )
        ax.text(0.5, 0.5, words, transform=ax.transAxes, ha="center", color=GREY, fontsize=9)


def _draw_bounds(ax: Axes, x: Array, runs: Mapping[str, RunData], styles: Styles) -> bool:
    """A bound that would flatten the regrets is given as a number. True if any was drawn."""
    room = (8 if len(runs) > 1 else 25) * abs(np.array(ax.get_ylim())).max()
    drawn, loose = False, []
    for label, run in runs.items():
        if not (len(x) and math.isfinite(final := regrets(run, "bayes")["bound"])):
            continue
        shade = styles[label]["color"]
        if final > room:
            loose.append((f"↑ {text(label)}'s bound: {number(final)}", shade))
            continue
        noted = zip(run.history.get().bound_rounds, run.history.get().bounds, strict=True)
        bounds = {t: bound for t, bound in noted if t} | {len(x): final}
        ax.plot(x[np.array(list(bounds)) - 1], list(bounds.values()), ":", color=shade, lw=1.2)
        drawn = True
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.07 * len(loose) * (high - low))
    for line, (words, shade) in enumerate(loose):
        ax.text(0.02, 0.95 - 0.065 * line, words, transform=ax.transAxes, color=shade, fontsize=8)
    return drawn
