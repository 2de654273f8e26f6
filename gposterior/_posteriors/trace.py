"""The posterior that another program's draws stand for, with no model."""

import math
from collections.abc import Iterator

import numpy as np

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.types import Array
from gposterior._methods.strategy import BAYES, Strategy
from gposterior._models.evaluator import Evaluator
from gposterior._models.trace import TraceLosses
from gposterior._nodes.nodeset import NodeSet, Provenance
from gposterior._posteriors import draws
from gposterior._posteriors.record import PosteriorData

_MOST_R_HAT = 1.05
"""Sound chains of the usual length pass 1.01 by chance, once a model has many parameters."""
_LEAST_ESS = 100
_MOST_DIVERGENT_SHARE = 0.01
_MOST_CHECKED = 200
_NOTE = "These are a trace's draws, which say nothing of the evidence or KL."


def posterior_of_trace(trace: object, strategy: Strategy, nodes: object) -> PosteriorData:
    if strategy != BAYES or nodes is not None:
        raise ValueError(
            "A trace alone gives only Bayes's posterior, since its draws say nothing of the "
            "prior's mass. For another method, rate, loss or nodes, pass the PyMC or Bambi model, "
            "as in gpo.posterior(model, method, nodes=trace)."
        )
    source = TraceLosses(trace)
    model = Evaluator.of(source)
    size = len(source.experts)
    equal = np.full(size, -math.log(size))
    chains = np.repeat(np.arange(source.chains), source.length)
    return PosteriorData(
        nodes=NodeSet(source.values, equal, Provenance(kind="trace", replicates=chains)),
        strategy=BAYES,
        rounds=model.rounds,
        log_weights=equal,
        totals=source.totals(),
        eta=1.0,
        log_evidence=math.nan,
        inverse_temperature=0.0,
        finite=False,
        experts=None,
        has_values=True,
        layout=source.layout(),
        diagnostics=list(_doubts(source, draws.scalars_at(model, source.values, None))),
        notes=[_NOTE],
        model=model,
    )


def _doubts(source: TraceLosses, columns: dict[str, Array]) -> Iterator[Diagnostic]:
    from gposterior._core import arviz

    by_chain = {
        name: x.reshape(source.chains, -1).astype(float) for name, x in columns.items() if np.ptp(x)
    }
    # Of very many, those whose halves of chains differ most are the ones to look at.
    suspects = sorted(by_chain, key=lambda name: -_disagreement(by_chain[name]))[:_MOST_CHECKED]
    if suspects:
        r_hat, worst = max((arviz.r_hat(by_chain[name]), name) for name in suspects)
        ess, slowest = min((arviz.bulk_ess(by_chain[name]), name) for name in suspects)
        if r_hat > _MOST_R_HAT:
            yield diagnostic("unconverged", name=worst, r_hat=r_hat)
        elif ess < _LEAST_ESS:
            yield diagnostic("short_chains", name=slowest, ess=ess)
    if source.divergences > _MOST_DIVERGENT_SHARE * len(source.experts):
        yield diagnostic("divergences", count=source.divergences, draws=len(source.experts))


def _disagreement(chains: Array) -> float:
    means = [half.mean(axis=1) for half in np.array_split(chains, 2, axis=1)]
    return float(np.std(means) / chains.std())
