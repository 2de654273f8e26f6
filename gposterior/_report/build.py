"""From a fit and its checks' verdicts to the record of a report."""

import numpy as np
import pandas as pd

from gposterior._core.lazy import Lazy
from gposterior._fits.fit import Fit, Missing
from gposterior._fits.residuals import Residuals
from gposterior._fits.sandwich.table import Sandwich
from gposterior._models.evaluator import Evaluator
from gposterior._models.remedy import HasFormula
from gposterior._models.variables import observed
from gposterior._posteriors.runs.record import RunData
from gposterior._report import ordering
from gposterior._report.checks import reported
from gposterior._report.checks.verdict import Finding, Inapplicable, Pass, Verdict, listed
from gposterior._report.methods import Posteriors
from gposterior._report.record import BY_CLUSTER, ReportData

_MOST_PLOTTED = 12
_INTERVAL = ["mean", "sd", "lower", "upper"]
_LARGE_RATIO = 1.5
"""Of the sandwich's sd to Bayes's."""


def record_of(
    posteriors: Posteriors, fit: Fit, verdicts: dict[str, Verdict], runs: Lazy[dict[str, RunData]]
) -> ReportData:
    model = posteriors.bayes.require_model("report")
    findings = {kind: x for kind, x in verdicts.items() if isinstance(x, Finding)}
    findings = {kind: findings[kind] for kind in ordering.in_order(findings)}
    symptoms = ordering.symptoms(findings)
    rows = [
        (kind, "symptom" if kind in symptoms else "found", _with_advice(x, model))
        for kind, x in findings.items()
    ]
    rows += [(kind, *_outcome(x)) for kind, x in verdicts.items() if not isinstance(x, Finding)]
    affected = [name for x in findings.values() for name in x.quantities]
    sandwich = reported.reported_sandwich(fit)
    return ReportData(
        subject=_subject(model, fit),
        checks=pd.DataFrame(rows, columns=["kind", "outcome", "text"]),
        plots={k: x.plot for k, x in verdicts.items() if isinstance(x, Finding | Pass) and x.plot},
        remedies={kind: x.remedy for kind, x in findings.items() if x.remedy},
        shifts=[] if findings else _large_shifts(fit),
        notes=_notes(fit, sandwich) if isinstance(sandwich, Sandwich) else [],
        table=_estimates(fit, sandwich),
        posteriors=posteriors.by_title(),
        runs=runs,
        influence=_influence(sandwich, affected) if isinstance(sandwich, Sandwich) else None,
        unit_name=sandwich.moves.units.name if isinstance(sandwich, Sandwich) else "rows",
    )


def _outcome(verdict: Pass | Missing | Inapplicable) -> tuple[str, str]:
    if isinstance(verdict, Inapplicable):
        return "inapplicable", verdict.reason
    if isinstance(verdict, Missing):
        return "left out", verdict.reason
    if verdict.is_notable:
        return "notable", verdict.text
    return "weak" if verdict.is_weak else "clear", verdict.text


def _with_advice(finding: Finding, model: Evaluator) -> str:
    remedy = finding.remedy
    if remedy is None:
        return finding.text
    code = model.source.code_for(remedy) if isinstance(model.source, HasFormula) else None
    sentences = [finding.text]
    if remedy.are_words_needed or not code:
        sentences.append(remedy.words)
    if code:
        sentences.append(f"Try {code}.")
    return " ".join(sentences)


def _subject(model: Evaluator, fit: Fit) -> str:
    if isinstance(model.source, HasFormula):
        return model.source.description()
    names = list(observed(model))
    if fit.is_trace:
        return f"a trace of {len(fit.weights):,} draws" + (
            f", given {listed(names)}" if names else ""
        )
    if not model.prior:
        return f"a table of {len(fit.weights):,} experts"
    parameters = listed(list(model.prior.columns) or ["no parameters"], 6)
    if isinstance(fit.residuals, Residuals):
        return f"{fit.residuals.outcome} ~ {fit.residuals.family}, with {parameters}"
    return f"a model with {parameters}"


def _large_shifts(fit: Fit) -> list[str]:
    """What a reader must not miss, though no check could name its cause."""
    sentences = [x.text for x in [reported.robust_shifts(fit)] if x]
    sandwich = reported.valid_sandwich(fit)
    if isinstance(sandwich, Sandwich) and np.any(sandwich.robust_sd > _LARGE_RATIO * sandwich.sd):
        sentences.append(f"{reported.on_widths(fit).text} That may be chance.")
    return sentences


def _notes(fit: Fit, sandwich: Sandwich) -> list[str]:
    names_by_note: dict[str, list[str]] = {}
    for name, note in zip(sandwich.names, sandwich.notes, strict=True):
        if note:
            names_by_note.setdefault(note, []).append(name)
    notes = [f"Sandwich for {listed(names)}. {note}" for note, names in names_by_note.items()]
    if isinstance(fit.robust, Missing):
        notes.append(fit.robust.reason)
    return notes


def _estimates(fit: Fit, sandwich: Sandwich | Missing) -> pd.DataFrame:
    if isinstance(sandwich, Missing):
        index = pd.MultiIndex.from_tuples([], names=["parameter", "method"])
        return pd.DataFrame(index=index, columns=_INTERVAL, dtype=float)
    by_method = {
        "bayes": fit.quantities.summary(0.95),
        "sandwich": sandwich.table(0.95).assign(sd=sandwich.robust_sd),
    }
    if not isinstance(fit.robust, Missing):
        by_method[fit.robust.title] = fit.robust.fit.quantities.summary(0.95)
    tables = {title: table[_INTERVAL] for title, table in by_method.items()}
    return pd.concat(tables, names=["method", "parameter"]).swaplevel().loc[sandwich.names.tolist()]


def _influence(sandwich: Sandwich, affected: list[str]) -> pd.DataFrame:
    """In posterior sds, for the quantities to plot. Those that findings name come first."""
    moves = sandwich.moves
    influences = np.where(moves.is_unreached, np.nan, moves.left_out)
    labels = moves.units.labels
    if moves.units.name in ("clusters", "times"):
        labels = labels.rename(BY_CLUSTER)
    table = pd.DataFrame(influences / np.where(sandwich.sd > 0, sandwich.sd, 1), labels)
    table.columns = sandwich.names.tolist()
    plotted = [name for name in dict.fromkeys([*affected, *table]) if name in table]
    return table[plotted[:_MOST_PLOTTED]]
