"""Whether a run can be trusted, beyond its final posterior."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.vectors.weights import effective_size
from gposterior._nodes.nodeset import NodeSet
from gposterior._posteriors import errors
from gposterior._posteriors.reliability import of_posterior, of_weights
from gposterior._posteriors.runs import regret
from gposterior._posteriors.runs.record import RunData


def least_round_ess(nodes: NodeSet, finite: bool) -> float:
    """Below this, a round's prediction is doubtful."""
    if errors.known_error(nodes, finite) == 0:
        return 0.0
    sampled = nodes.provenance.kind in ("adapted", "sample")
    return 40.0 if sampled else min(40.0, effective_size(nodes.log_mass) / 20)


def thin_rounds(run: RunData) -> Diagnostic | None:
    ess = np.where(np.isnan(run.losses), np.inf, run.history.get().sampled_ess)
    if not (thin := ess < least_round_ess(run.posterior.nodes, run.posterior.finite)).any():
        return None
    t = int(ess.argmin())
    where = f"round {t + 1} (row {run.labels[t]})"
    return diagnostic("thin_rounds", rounds=int(thin.sum()), ess=ess[t], round=where)


def poor_fit(run: RunData) -> Diagnostic | None:
    """The rungs of a path are small, and the replicates share the bias that this can bring."""
    adaptation = run.posterior.nodes.provenance.adaptation
    return diagnostic("poor_fit") if adaptation and adaptation.poor_fits >= 5 else None


def doubtful_comparator(run: RunData) -> Diagnostic | None:
    if run.bayes is None:
        return None
    for found in of_weights(replace(run.posterior, log_weights=run.bayes, inverse_temperature=0)):
        about = "The terminal Bayesian posterior, which regret is measured against, is doubtful."
        return replace(found, reason=f"{about} {found.reason}")
    return None


def erratic_regret(run: RunData) -> Diagnostic | None:
    if run.bayes is None:
        return None
    against = regret.comparator(run, "bayes")
    value, error = regret.regret(run, against), regret.error(run, against)
    typical = math.sqrt(np.median(run.history.get().variances) * len(run.losses))
    if error > 0.15 * abs(value) and error > 0.2 * typical:
        return diagnostic("erratic_regret", regret=value, error=error)
    return None


RUN_CHECKS: list[Callable[[RunData], Diagnostic | None]] = [
    thin_rounds,
    poor_fit,
    doubtful_comparator,
    erratic_regret,
]


def of_run(run: RunData) -> list[Diagnostic]:
    final, found = run.posterior, of_posterior(run.posterior)
    if not found and errors.known_error(final.nodes, final.finite) != 0 and len(run.losses):
        found = next(([x] for check in RUN_CHECKS if (x := check(run))), [])
    return [*run.diagnostics, *found]


def of_comparison(runs: dict[str, RunData]) -> list[Diagnostic]:
    return [replace(x, reason=f"{k}: {x.reason}") for k, run in runs.items() for x in of_run(run)]
