"""The tables of a run and of a comparison."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from gposterior._core.vectors.weights import effective_size
from gposterior._posteriors import reliability
from gposterior._posteriors.runs import regret
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.tables import kl


def history_table(run: RunData) -> pd.DataFrame:
    history = run.history.get()
    with np.errstate(invalid="ignore"):
        table = {
            "loss": run.losses,
            "log_score": history.log_scores,
            "gain": history.log_scores - history.bayes_log_scores,
            "regret": np.cumsum(run.losses - history.comparator),
            "eta": history.eta,
            "ess": history.ess,
            "clipped": history.clipped,
        }
    return pd.DataFrame(table, run.labels)


def clipped_share(run: RunData) -> float:
    if not run.scoring.loss_range or not len(run.losses):
        return 0.0
    return float(run.history.get().clipped.mean())


def regrets(run: RunData, against: str) -> dict[str, float]:
    if against == "bayes" and run.bayes is None:
        return dict.fromkeys(["regret", "regret_error", "bound"], math.nan)
    comparator = regret.comparator(run, against)
    return {
        "regret": regret.regret(run, comparator),
        "regret_error": regret.error(run, comparator),
        "bound": regret.bound(run, comparator).value,
    }


def comparison_table(runs: Mapping[str, RunData]) -> pd.DataFrame:
    rows = {label: _comparison_row(run) for label, run in runs.items()}
    return pd.DataFrame.from_dict(rows, "index").rename_axis("method")


def _comparison_row(run: RunData) -> dict[str, float]:
    gains = history_table(run)["gain"].to_numpy()
    final = run.posterior
    with np.errstate(invalid="ignore"):
        return {
            "loss": run.losses.sum(),
            "log_score": run.history.get().log_scores.sum(),
            "gain": gains.sum(),
            "gain_se": math.sqrt(len(gains) * gains.var(ddof=1)) if len(gains) > 1 else math.nan,
            **regrets(run, "bayes"),
            "eta": final.eta,
            "kl": kl(final),
            "ess": effective_size(final.log_weights),
            "pareto_k": reliability.pareto_k(final.log_weights),
            "clipped": clipped_share(run),
        }
