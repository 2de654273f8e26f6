"""A report's plots: small ones, which a page can lay out at any width."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gposterior._core.plotting import GREY, legend, panels, round_axis, text, title
from gposterior._posteriors.plots.colours import colour
from gposterior._posteriors.runs.tables import history_table
from gposterior._report.checks.verdict import Curves
from gposterior._report.record import BY_CLUSTER, ReportData

Described = Iterator[tuple[str, Figure]]
_SANDWICH = "#009e73"
_MOST_INFLUENCES = 6
_LABELLED = 3


def _one(height: float = 2.3) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(3.7, height), layout="constrained")
    return figure, panels([figure.add_subplot()], 1)[1][0]


def estimates(data: ReportData) -> Described:
    shades = {label: colour(x.strategy) for label, x in data.posteriors.items()}
    assert data.influence is not None
    for name in data.influence.columns:
        figure, ax = _one(1.9)
        rows = data.table.loc[name].dropna()
        for place, (label, row) in enumerate(rows.iterrows()):
            shade = shades.get(label, _SANDWICH)
            ax.hlines(place, row["lower"], row["upper"], shade, linewidth=2)
            ax.plot(row["mean"], place, "o", color=shade, markersize=5)
        ax.axvline(rows["mean"].iloc[0], color=GREY, linewidth=0.6, zorder=0)
        ax.set_yticks(range(len(rows)), map(text, rows.index))
        ax.set_ylim(len(rows) - 0.4, -0.6)
        ax.xaxis.set_major_locator(MaxNLocator(4))
        title(ax, text(name))
        yield f"Each method's mean and interval for {name}", figure


def _unit_axis(ax: Axes, labels: pd.Index, unit_name: str) -> np.ndarray:
    if unit_name != "rows":
        ax.set_xlabel(f"{unit_name}, in the order that they appear")
        return np.arange(1, len(labels) + 1)
    x = round_axis(ax, labels)
    if ax.get_xlabel() == "round":
        ax.set_xlabel("row")
        return x - 1
    return x


def influences(data: ReportData) -> Described:
    assert data.influence is not None
    has_own_labels = data.unit_name == "rows" or data.influence.index.name == BY_CLUSTER
    for name, influence in data.influence.iloc[:, :_MOST_INFLUENCES].items():
        figure, ax = _one()
        x = _unit_axis(ax, influence.index, data.unit_name)
        y = influence.to_numpy()
        ax.plot(x, y, ".", color="#222222", markersize=3)
        ax.axhline(0, color=GREY, linewidth=0.6)
        for k in np.argsort(-abs(y))[:_LABELLED]:
            if abs(y[k]) > max(0.3, 5 * np.median(abs(y))):
                label = influence.index[k]
                words = text(label if has_own_labels else f"from row {label}")
                ax.annotate(words, (x[k], y[k]), (4, -3), textcoords="offset points", fontsize=8)
        title(ax, text(name))
        yield f"The influence of the {data.unit_name} on {name}", figure


def gains(data: ReportData) -> tuple[str, Figure]:
    figure, ax = _one(2.6)
    x = round_axis(ax, data.runs["bayes"].labels)
    styles = {label: {"color": colour(run.posterior.strategy)} for label, run in data.runs.items()}
    for label, run in data.runs.items():
        ax.plot(x, history_table(run)["gain"].cumsum(), linewidth=1.2, color=styles[label]["color"])
    title(ax, "Log score less Bayes's")
    legend(figure, None, {label: style for label, style in styles.items() if label != "bayes"})
    return "Each method's running gain on Bayes", figure


def curves(plot: Curves) -> tuple[str, Figure]:
    figure, ax = _one(2.6)
    x = _unit_axis(ax, plot.values.index, plot.unit_name)
    styles = {name: {"color": f"C{k}"} for k, name in enumerate(plot.values)}
    for name, y in plot.values.items():
        ax.plot(x, y, linewidth=1.1, color=styles[name]["color"])
    if plot.limit is not None:
        for height in (-plot.limit, plot.limit):
            ax.axhline(height, color=GREY, linestyle=":")
    title(ax, text(plot.title))
    legend(figure, ax, styles)
    return plot.description, figure
