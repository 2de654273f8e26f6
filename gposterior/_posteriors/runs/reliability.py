"""Whether a run can be trusted, beyond its final posterior.

To add a check, write it, list it in `RUN_DIAGNOSTICS`, and give its words an entry in
`_core/diagnostics.py`.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.vectors.weights import effective_size
from gposterior._nodes.nodeset import NodeSet
from gposterior._posteriors import errors
from gposterior._posteriors.reliability import first_finding, of_posterior, of_weights
from gposterior._posteriors.runs import regret
from gposterior._posteriors.runs.record import RunData

_LEAST_ROUND_ESS = 40.0
_POOR_FITS = 5
"""So many poorly fitted rungs in a replicate bring a warning."""
_MOST_RELATIVE_ERROR = 0.15
_MOST_ERROR_IN_SDS = 0.2
"""A regret's error is reported past both: as a share of it, and in sds of the total loss."""


def least_round_ess(nodes: NodeSet, finite: bool) -> float:
    """Below this, a round's prediction is doubtful."""
    if errors.is_whole_space(nodes, finite):
        return 0.0
    if nodes.provenance.kind in ("adapted", "sample"):
        return _LEAST_ROUND_ESS
    return min(_LEAST_ROUND_ESS, effective_size(nodes.log_mass) / 20)


def thin_rounds(run: RunData) -> Diagnostic | None:
    """In some rounds, too few nodes carried the weight."""
    ess = np.where(np.isnan(run.losses), np.inf, run.history.get().sampled_ess)
    is_thin = ess < least_round_ess(run.posterior.nodes, run.posterior.finite)
    if not is_thin.any():
        return None
    worst = int(ess.argmin())
    where = f"round {worst + 1} (row {run.labels[worst]})"
    return diagnostic("thin_rounds", rounds=int(is_thin.sum()), ess=ess[worst], round=where)


def poor_fit(run: RunData) -> Diagnostic | None:
    """The rungs of a path are small, and the replicates share the bias that this can bring."""
    adaptation = run.posterior.nodes.provenance.adaptation
    if adaptation and adaptation.poor_fits >= _POOR_FITS:
        return diagnostic("poor_fit")
    return None


def doubtful_comparator(run: RunData) -> Diagnostic | None:
    """The terminal Bayesian posterior fails one of the checks on weights."""
    if run.bayes is None:
        return None
    findings = of_weights(replace(run.posterior, log_weights=run.bayes, inverse_temperature=0))
    if not findings:
        return None
    about = "The terminal Bayesian posterior, which regret is measured against, is doubtful."
    return replace(findings[0], reason=f"{about} {findings[0].reason}")


def erratic_regret(run: RunData) -> Diagnostic | None:
    """The replicates disagree on the regret."""
    if run.bayes is None:
        return None
    against = regret.comparator(run, "bayes")
    value = regret.regret(run, against)
    error = regret.error(run, against)
    typical_sd = math.sqrt(np.median(run.history.get().variances) * len(run.losses))
    if error > _MOST_RELATIVE_ERROR * abs(value) and error > _MOST_ERROR_IN_SDS * typical_sd:
        return diagnostic("erratic_regret", regret=value, error=error)
    return None


RUN_DIAGNOSTICS: list[Callable[[RunData], Diagnostic | None]] = [
    thin_rounds,
    poor_fit,
    doubtful_comparator,
    erratic_regret,
]


def of_run(run: RunData) -> list[Diagnostic]:
    """The rounds are checked only if the final posterior gives no reason for doubt."""
    final = run.posterior
    findings = of_posterior(final)
    if not findings and not errors.is_whole_space(final.nodes, final.finite) and len(run.losses):
        findings = first_finding(RUN_DIAGNOSTICS, run)
    return [*run.diagnostics, *findings]


def of_comparison(runs: dict[str, RunData]) -> list[Diagnostic]:
    return [
        replace(finding, reason=f"{label}: {finding.reason}")
        for label, run in runs.items()
        for finding in of_run(run)
    ]
