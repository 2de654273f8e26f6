"""The models that a report's remedies make, as classes to select among."""

from dataclasses import replace
from typing import Any

import pandas as pd

from gposterior._core.display import as_text, with_error
from gposterior._files.result import data_of
from gposterior._models.remedy import HasFormula
from gposterior._posteriors import draws, tables
from gposterior._posteriors.quantities import Wanted
from gposterior._posteriors.record import PosteriorData
from gposterior._report.checks.verdict import listed
from gposterior._report.record import ReportData
from gposterior._selection.call import select
from gposterior._selection.result import Selection

_ORIGINAL = "original"
_AUTOCORRELATED = (
    "The rows are autocorrelated, which none of these models allows for. That inflates the "
    "evidence for any remedy that can follow the drift, such as a curve."
)


def mended(report: ReportData, wanted: Wanted, **options: Any) -> Selection:
    bayes = report.posteriors["bayes"]
    findings = report.findings
    source = bayes.require_model("mend").source
    advice = " ".join(dict.fromkeys(x.words for x in report.remedies.values()))
    if findings.empty:
        raise ValueError("The report found nothing, so there is no remedy to try.")
    if not isinstance(source, HasFormula):
        raise TypeError(f"mend rewrites a formula, so it needs a Bambi model. By hand: {advice}")

    kinds_by_code: dict[str, str] = {}
    for kind, remedy in report.remedies.items():
        if code := source.code_for(remedy):
            kinds_by_code.setdefault(code, kind)
    if not kinds_by_code:
        kinds = listed(findings["kind"].tolist())
        raise ValueError(f"There is no remedy to try in Bambi for {kinds}. {advice}")
    classes = {kind: source.remedied(report.remedies[kind]) for kind in kinds_by_code.values()}
    selection = data_of(select({_ORIGINAL: source, **classes}, class_prior="equal", **options))

    posteriors = dict(zip(selection.prior.index, selection.classes, strict=True))
    names = report.table.index.unique("parameter").tolist()
    columns = {
        label: _estimates(x, wanted) for label, x in (posteriors | {_ORIGINAL: bayes}).items() if x
    }
    table = pd.DataFrame(columns).reindex(names).fillna("—").rename_axis(columns="mean ± sd")
    notes = [*selection.notes, f"\n{as_text(table)}\n"]
    notes += [
        f"{kind} is {code}, with the original's priors." for code, kind in kinds_by_code.items()
    ]
    tried = {kind: report.remedies[kind] for kind in classes}
    notes += [f"On {kind}: {x.words}" for kind, x in tried.items() if x.are_words_needed]
    first = findings["kind"][0]
    if first in report.remedies and first not in classes:
        advice = report.remedies[first].words
        notes.append(f"The first finding, {first}, has no remedy among these. {advice}")
    if "autocorrelation" in findings["kind"].tolist():
        notes.append(_AUTOCORRELATED)
    return Selection(replace(selection, notes=notes))


def _estimates(posterior: PosteriorData, wanted: Wanted) -> pd.Series:
    """Of all its variables, and of those quantities that it has the parameters for."""
    names = draws.shown(posterior.nodes.values, posterior.layout)
    summaries = [tables.summary(posterior, names)]
    for name, quantity in wanted.quantities.items():
        try:
            summaries.append(tables.summary(posterior, {name: quantity}))
        except KeyError:
            continue
    summary = pd.concat(summaries)
    cells = pd.Series(map(with_error, summary["mean"], summary["sd"]), summary.index, object)
    return cells[~cells.index.duplicated(keep="last")]
