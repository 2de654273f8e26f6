"""A calibration's plot."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gposterior._core.plotting import GREY, panels, text, title
from gposterior._core.types import VarNames
from gposterior._posteriors.calibration.record import CalibrationData, intervals_by_rate
from gposterior._posteriors.draws import plotted
from gposterior._posteriors.plots.colours import colour
from gposterior._posteriors.plots.marginals import panels_for

_CRITERIA = {
    "sandwich": "Summed variances (over the number of parameters)",
    "safebayes": "Expected loss, one step ahead (lower is better)",
    "log_score": "Log score, one step ahead (higher is better)",
    "coverage": "Bootstrap coverage of the worst parameter",
}


def plot_calibration(calibration: CalibrationData, var_names: VarNames, axes: Any) -> Figure:
    posterior, criterion = calibration.posteriors[calibration.eta], calibration.criterion
    wanted = var_names or plotted(posterior.nodes.values, posterior.layout)
    intervals = intervals_by_rate(calibration, wanted) if posterior.has_values else None
    names = [] if intervals is None else list(intervals.columns.unique(0))
    panels_for(len(names))
    apart = len(names) <= 11
    figure, (first, *rest) = panels(axes, 0, 1 + (len(names) if apart else 1), 2.7)
    shade, rates = colour(posterior.strategy), criterion.index
    first.plot(rates, criterion, "o-", color=shade, markersize=3)
    title(first, _CRITERIA[calibration.by].replace(" (", "\n(").replace(" of", "\nof"))
    if calibration.by == "coverage":
        first.axhline(calibration.prob, color=GREY, linewidth=0.8)
    for k, name in enumerate(names):
        assert intervals is not None
        mean, lower, upper = (intervals[name][part] for part in ("mean", "lower", "upper"))
        if apart:
            rest[k].plot(rates, mean, color=shade)
            rest[k].fill_between(rates, lower, upper, color=shade, alpha=0.18, linewidth=0)
            rest[k].yaxis.set_major_locator(MaxNLocator(5))
            title(rest[k], f"{text(name)}: {calibration.prob:.0%} interval")
        else:
            rest[0].semilogy(rates, upper - lower, color=shade, alpha=0.4, linewidth=0.8)
            title(rest[0], f"Widths of the {len(names)} intervals")
    for ax in (first, *rest):
        ax.axvline(calibration.eta, color="#d55e00", linestyle=":")
        ax.set_xscale("log", base=2)
        if rates.max() < 8 * rates.min():
            ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.xaxis.set_major_formatter("{x:.3g}")
        ax.set_xlabel(f"η (chosen: {calibration.eta:.3g})" if ax is first else "η")
    return figure
