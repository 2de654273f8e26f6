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
from gposterior._report.checks.verdict import Curves, Plot, Scatter
from gposterior._report.record import BY_CLUSTER, ReportData

Described = Iterator[tuple[str, Figure]]
_SANDWICH = "#009e73"
_MOST_INFLUENCES = 6
_LABELLED = 3
_CURVES = ("#0072b2", "#e69f00", "#009e73")
_MARKED = "#d55e00"
_MOST_LABELS = 10
_MOST_LINES = 30
_FEW_POINTS = 45
_NEAR = (0.25, 0.06)
"""As shares of the width and the height."""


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
        sizes = np.nan_to_num(abs(y))
        ax.plot(x, y, ".", color="#222222", markersize=3)
        ax.axhline(0, color=GREY, linewidth=0.6)
        for k in np.argsort(-sizes)[:_LABELLED]:
            if sizes[k] > max(0.3, 5 * np.median(sizes)):
                label = influence.index[k]
                words = text(label if has_own_labels else f"from row {label}")
                ax.annotate(words, (x[k], y[k]), (4, -3), textcoords="offset points", fontsize=8)
        title(ax, text(name))
        yield f"The influence of the {data.unit_name} on {name}", figure


def gains(data: ReportData) -> tuple[str, Figure]:
    figure, ax = _one(2.6)
    x = round_axis(ax, next(iter(data.shown_runs.values())).labels)
    styles = {
        label: {"color": colour(run.posterior.strategy)} for label, run in data.shown_runs.items()
    }
    for label, run in data.shown_runs.items():
        ax.plot(x, history_table(run)["gain"].cumsum(), linewidth=1.2, color=styles[label]["color"])
    title(ax, "Log score less Bayes's")
    legend(figure, None, {label: style for label, style in styles.items() if label != "bayes"})
    return "Each method's running gain on Bayes", figure


def of_check(plot: Plot) -> tuple[str, Figure]:
    if isinstance(plot, Curves):
        return _curves(plot)
    is_numeric = pd.api.types.is_numeric_dtype(plot.points["x"])
    return plot.description, _scatter(plot) if is_numeric else _dots(plot)


def _scatter(plot: Scatter) -> Figure:
    figure, ax = _one(2.7)
    x, y = plot.points["x"].to_numpy(), plot.points["y"].to_numpy()
    opacity = float(np.clip(15 / np.sqrt(len(x)), 0.1, 1))
    ax.plot(
        x,
        y,
        ".",
        color="#222222",
        markersize=4 if len(x) > _FEW_POINTS else 8,
        alpha=opacity,
        markeredgewidth=0,
    )
    if plot.reference is not None:
        ax.axhline(plot.reference, color=GREY, linewidth=0.6)
    styles = {name: {"color": shade} for name, shade in zip(plot.curves, _CURVES, strict=False)}
    for name, curve in plot.curves.items():
        ax.plot(curve.index, curve.to_numpy(), linewidth=1.5, color=styles[name]["color"])
    marked = list(plot.marked)
    ax.plot(x[marked], y[marked], "o", color=_MARKED, markersize=4)
    ax.margins(0.06)
    _label_points(ax, x[marked], y[marked], plot.points.index[marked])
    ax.set_xlabel(text(plot.x_label))
    ax.set_ylabel(text(plot.y_label))
    ax.xaxis.set_major_locator(MaxNLocator(5))
    title(ax, text(plot.title))
    if styles:
        legend(figure, ax, styles)
    return figure


def _label_points(ax: Axes, x: np.ndarray, y: np.ndarray, labels: pd.Index) -> None:
    """Points that lie close together share one text, which leans towards the plot's middle."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    places = np.c_[(x - left) / (right - left), (y - bottom) / (top - bottom)]
    together: dict[int, list[int]] = {}
    for k in range(min(len(x), _MOST_LABELS)):
        near = (j for j in together if np.all(abs(places[j] - places[k]) < _NEAR))
        together.setdefault(next(near, k), []).append(k)
    for first, members in together.items():
        is_right = places[first, 0] > 0.6
        ax.annotate(
            text(", ".join(str(labels[k]) for k in members)),
            (x[first], y[first]),
            (-5 if is_right else 5, -3),
            textcoords="offset points",
            horizontalalignment="right" if is_right else "left",
            fontsize=8,
            color=_MARKED,
        )


def _dots(plot: Scatter) -> Figure:
    """Each label has a line of its own, and the values run across."""
    places, labels = pd.factorize(plot.points["x"])
    is_shown = places < _MOST_LINES
    labels = labels[:_MOST_LINES]
    figure, ax = _one(max(1.0 + 0.13 * len(labels), 1.7))
    ax.plot(plot.points["y"][is_shown], places[is_shown], "o", color="#222222", markersize=3)
    if plot.reference is not None:
        ax.axvline(plot.reference, color=GREY, linewidth=0.6)
    ax.set_yticks(range(len(labels)), map(text, labels), fontsize=7.5)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.set_xlabel(text(plot.y_label))
    ax.set_ylabel(text(plot.x_label))
    title(ax, text(plot.title))
    return figure


def _curves(plot: Curves) -> tuple[str, Figure]:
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
