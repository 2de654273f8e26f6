"""What a run and a comparison print."""

from collections.abc import Mapping

import pandas as pd

from gposterior._core.display import NATS, Display, column, number
from gposterior._posteriors import errors
from gposterior._posteriors.printing import range_note
from gposterior._posteriors.runs import regret
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.tables import clipped_share, comparison_table, regrets


def run_display(data: RunData) -> Display:
    final = data.posterior
    names = ["best"] * final.finite + ["bayes"] * (data.bayes is not None)
    table = pd.DataFrame.from_dict(
        {name: list(regrets(data, name).values()) for name in names},
        "index",
        columns=["regret", "error", "bound"],
    ).rename_axis(columns="against")
    title = f"{final.strategy.title} over {len(data.losses):,} rounds: "
    title += f"total loss {number(data.losses.sum(), abs(data.losses.sum()) / 1e5)}"
    if data.is_density.get():
        title += f", log score {number(data.history.get().log_scores.sum(), NATS)}"
    notes = [regret.bound(data, regret.prior(data)).note, *range_note(data.scoring)]
    if data.history.ready and data.scoring.loss_range:
        notes.append(f"{clipped_share(data):.1%} of the losses were clipped.")
    shown = table.drop(columns="error") if final.finite else table
    return Display(title, shown.apply(column), [*notes, *data.notes, *final.notes])


def comparison_display(runs: Mapping[str, RunData]) -> Display:
    first, table = next(iter(runs.values())), comparison_table(runs).rename_axis(None)
    scores = ["log_score", "gain", "gain_se"] if first.is_density.get() else []
    shown = pd.DataFrame({name: column(table[name], NATS) for name in scores}, table.index)
    for name in ("loss", "regret", "bound", "kl"):
        shown[name] = column(table[name])
    shown["ess"] = table["ess"].map("{:.1f}".format if first.posterior.finite else "{:.0f}".format)
    if errors.known_error(first.posterior.nodes, first.posterior.finite) is None:
        shown["pareto_k"] = table["pareto_k"].round(2)
    about = ["Regret is against the terminal Bayesian posterior.", *range_note(first.scoring)]
    if first.scoring.loss_range and (most := table["clipped"].max()) > 0:
        about.append(f"Up to {most:.1%} of a method's losses were clipped.")
    notes = dict.fromkeys(x for run in runs.values() for x in (*run.notes, *run.posterior.notes))
    title = f"{len(runs)} methods over {len(first.losses):,} rounds"
    return Display(title, shown, [" ".join(about), *notes])
