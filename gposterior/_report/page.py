"""A report as one web page. Whatever a user wrote is escaped, or is drawn into a picture."""

import base64
import io
from collections.abc import Iterable
from html import escape

import pandas as pd
from matplotlib.figure import Figure

from gposterior._core.display import number, rounded
from gposterior._core.version import VERSION
from gposterior._posteriors.runs.printing import comparison_display
from gposterior._report import plots
from gposterior._report.printing import Point, split_checks, title_of
from gposterior._report.record import ReportData, of_report

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
       margin: 0 auto; padding: 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem } h2 { font-size: 1.15rem; margin-top: 2rem }
p, li { max-width: 46rem } .aside { color: #555; font-size: .9rem }
.finding { border-left: 4px solid #d55e00; background: #fdf4ee; padding: .6rem .9rem }
.table { overflow-x: auto } table { border-collapse: collapse; font-size: .9rem; border: 0 }
th, td { padding: .2rem min(.7rem, 1.2vw); text-align: right; white-space: nowrap; border: 0;
         border-bottom: 1px solid #ddd; font-variant-numeric: tabular-nums }
tbody th { text-align: left }
.plots { display: grid; gap: .5rem; grid-template-columns: repeat(auto-fill, minmax(18rem, 1fr)) }
img { width: 100% }
"""
_METHODS = (
    "bayes is the usual posterior. sandwich has its mean, with the sd that the data's own scatter "
    "implies. A method with a β discounts outlying rows. hedge and abnormal have regret guarantees "
    "that hold under any data, and are wider. Intervals are 95%."
)
_SCORES = (
    "log_score says how well each row was predicted from those before it, and gain is that less "
    "Bayes's."
)


def page(data: ReportData) -> str:
    title = title_of(data)
    findings, other_checks = split_checks(data)
    parts = [f"<h1>{escape(title)}</h1>"]
    for point in findings:
        parts += _check(point, data, "finding")
    parts += [_point("Warning", str(doubt), "finding") for doubt in of_report(data)]
    if len(data.table):
        parts += ["<h2>Estimates</h2>", _aside(_METHODS), _plots(plots.estimates(data))]
        parts.append(_table(_estimates(data.table)))
    if data.influence is not None:
        about = f"How far each of the {data.unit_name} moves Bayes's mean, in posterior sds."
        parts += ["<h2>Influence</h2>", _aside(about), _plots(plots.influences(data))]
    if data.runs:
        parts += _along_rows(data)
    if other_checks:
        parts.append("<h2>Other checks</h2>")
    for point in other_checks:
        parts += _check(point, data)
    parts.append(_aside(f"Made by gposterior {VERSION}."))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n<body>\n"
        + "\n".join(parts)
        + "\n</body></html>\n"
    )


def _along_rows(data: ReportData) -> list[str]:
    comparison = comparison_display(data.runs)
    parts = ["<h2>Along the rows</h2>"]
    notes = list(comparison.notes)
    if data.runs["bayes"].is_density.get():
        parts.append(_plots([plots.gains(data)]))
        notes.insert(0, _SCORES)
    return [*parts, _table(comparison.table), _aside(" ".join(notes))]


def _check(point: Point, data: ReportData, style: str = "") -> list[str]:
    parts = [_point(point.heading, point.text, style)]
    if point.kind in data.plots:
        parts.append(_plots([plots.curves(data.plots[point.kind])]))
    return parts


def _point(heading: str, text: str, style: str = "") -> str:
    return f'<p class="{style}"><b>{escape(heading)}.</b> {escape(text)}</p>'


def _aside(text: str) -> str:
    return f'<p class="aside">{escape(text)}</p>'


def _estimates(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of one parameter have the same decimals."""
    least = table["sd"].groupby(level=0).transform("min")
    return table.apply(lambda values: pd.Series(map(rounded, values, least), table.index))


def _table(table: pd.DataFrame) -> str:
    shown = table.rename_axis([None] * table.index.nlevels).replace("NaN", "—")
    body = shown.to_html(float_format=number, na_rep="—", border=0)
    return f'<div class="table">{body}</div>'


def _plots(figures: Iterable[tuple[str, Figure]]) -> str:
    images = []
    for description, figure in figures:
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=170, metadata={"Software": None})
        source = base64.b64encode(picture.getvalue()).decode()
        images.append(f'<img alt="{escape(description)}" src="data:image/png;base64,{source}">')
    return f'<div class="plots">{"".join(images)}</div>'
