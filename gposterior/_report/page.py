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
from gposterior._report.printing import SYMPTOMS, Point, points_of, title_of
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
.subject { font-family: ui-monospace, monospace; font-size: .9rem; margin-top: -.5rem }
.check { display: flex; flex-wrap: wrap; gap: 0 1.5rem; align-items: flex-start }
.check p { flex: 1 1 20rem } .check img { flex: 0 1 24rem; min-width: 0; margin: .8rem 0 }
.symptoms { margin-left: min(2rem, 3vw) }
.symptom { border-left: 4px solid #bbb; background: #f6f6f6; padding: .6rem .9rem }
"""
_METHODS = (
    "bayes is the usual posterior. sandwich has its mean, with the sd that the data's own scatter "
    "implies. A method with a β is the robust posterior, which discounts outlying rows. "
    "Intervals are 95%."
)
_SCORES = (
    "log_score says how well each row was predicted from those before it, and gain is that less "
    "Bayes's."
)


def page(data: ReportData) -> str:
    title = title_of(data)
    parts = [f"<h1>{escape(title)}</h1>"]
    if data.subject:
        parts.append(f'<p class="subject">{escape(data.subject)}</p>')
    parts += _findings(data)
    parts += [_point("Estimates differ", shift, "finding") for shift in data.shifts]
    parts += [_point("Warning", str(doubt), "finding") for doubt in of_report(data)]
    if len(data.table):
        parts += ["<h2>Estimates</h2>", _aside(_METHODS), _plots(plots.estimates(data))]
        parts.append(_table(_estimates(data.table)))
    parts += map(_aside, [*data.notes, *data.posteriors["bayes"].notes])
    if data.influence is not None:
        about = f"How far each of the {data.unit_name} moves Bayes's mean, in posterior sds."
        parts += ["<h2>Influence</h2>", _aside(about), _plots(plots.influences(data))]
    if data.shown_runs:
        parts += _along_rows(data)
    other_checks = points_of(data, "notable", "clear", "weak", "left out", "inapplicable")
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


def _findings(data: ReportData) -> list[str]:
    """The symptoms are folded under the first."""
    sections = [_check(point, data, "finding") for point in points_of(data, "found")]
    if symptoms := points_of(data, "symptom"):
        folded = [x for point in symptoms for x in _check(point, data, "symptom")]
        sections[0] += ['<div class="symptoms">', _aside(SYMPTOMS), *folded, "</div>"]
    return [x for section in sections for x in section]


def _along_rows(data: ReportData) -> list[str]:
    comparison = comparison_display(data.shown_runs)
    parts = ["<h2>Along the rows</h2>", *(f"<p>{escape(x)}</p>" for x in comparison.lead)]
    notes = list(comparison.notes)
    if next(iter(data.shown_runs.values())).is_density.get():
        parts.append(_plots([plots.gains(data)]))
        notes.insert(0, _SCORES)
    return [*parts, _table(comparison.table), _aside(" ".join(notes))]


def _check(point: Point, data: ReportData, style: str = "") -> list[str]:
    if point.kind not in data.plots:
        return [_point(point.heading, point.text, style)]
    picture = _images([plots.of_check(data.plots[point.kind])])
    return [f'<div class="check">{_point(point.heading, point.text, style)}{picture}</div>']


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
    return f'<div class="plots">{_images(figures)}</div>'


def _images(figures: Iterable[tuple[str, Figure]]) -> str:
    images = []
    for description, figure in figures:
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=170, metadata={"Software": None})
        source = base64.b64encode(picture.getvalue()).decode()
        images.append(f'<img alt="{escape(description)}" src="data:image/png;base64,{source}">')
    return "".join(images)
