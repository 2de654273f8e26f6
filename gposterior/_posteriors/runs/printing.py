"""What a run and a comparison print."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gposterior._core.display import NATS, Display, column, number, with_error
from gposterior._posteriors import errors
from gposterior._posteriors.printing import range_note
from gposterior._posteriors.runs import regret
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.runs.tables import clipped_share, comparison_table, regrets

_LEAST_GAIN = 5.0
"""On a right model, no method gains so many nats on Bayes with a chance above e⁻⁵."""


def run_display(data: RunData) -> Display:
    final = data.posterior
    total = data.losses.sum()
    title = f"{final.strategy.title} over {len(data.losses):,} rounds: "
    title += f"total loss {number(total, abs(total) / 1e5)}"
    table = _regret_table(data)
    if data.is_density.get():
        title += f", log score {number(data.history.get().log_scores.sum(), NATS)}"
    notes = [regret.bound(data, regret.prior(data)).note, *range_note(data.scoring)]
    if data.history.ready and data.scoring.loss_range:  # A print is not worth a second pass.
        notes.append(f"{clipped_share(data):.1%} of the losses were clipped.")
    return Display(title, table, [*notes, *data.notes, *final.notes])


def _regret_table(data: RunData) -> pd.DataFrame:
    comparators = []
    if data.posterior.finite:
        comparators.append("best")
    if data.bayes is not None:
        comparators.append("bayes")
    rows = {name: list(regrets(data, name).values()) for name in comparators}
    table = pd.DataFrame.from_dict(rows, "index", columns=["regret", "error", "bound"])
    if data.posterior.finite:
        table = table.drop(columns="error")
    return table.rename_axis(columns="against").apply(column)


def comparison_display(runs: Mapping[str, RunData]) -> Display:
    first = next(iter(runs.values()))
    table = comparison_table(runs).rename_axis(None)
    title = f"{len(runs)} methods over {len(first.losses):,} rounds"
    sentences = ["Regret is against the terminal Bayesian posterior.", *range_note(first.scoring)]
    most_clipped = table["clipped"].max()
    if first.scoring.loss_range and most_clipped > 0:
        sentences.append(f"Up to {most_clipped:.1%} of a method's losses were clipped.")
    notes = dict.fromkeys(x for run in runs.values() for x in (*run.notes, *run.posterior.notes))
    return Display(
        title, _shown_columns(table, first), [" ".join(sentences), *notes], _reading(runs, table)
    )


def _reading(runs: Mapping[str, RunData], table: pd.DataFrame) -> list[str]:
    """What the table shows, in a sentence, and where its regrets would mislead."""
    first = next(iter(runs.values()))
    others = table[[not run.posterior.strategy.is_true_bayes for run in runs.values()]]
    scored = others.dropna(subset=["gain", "gain_se"])
    if not first.is_density.get() or scored.empty:
        best = table["loss"].idxmin() if table["loss"].notna().any() else table.index[0]
        return [f"{best} has the least loss, {number(table.loc[best, 'loss'])}."]

    margins = np.maximum(2 * scored["gain_se"], _LEAST_GAIN)
    winners = scored[scored["gain"] > margins]
    best = (scored if winners.empty else winners)["gain"].idxmax()
    nats = f"{with_error(abs(table.loc[best, 'gain']), table.loc[best, 'gain_se'])} nats"
    if winners.empty:
        side = "ahead" if table.loc[best, "gain"] > 0 else "behind"
        sentences = [
            f"No method clearly predicts better than Bayes: the best, {best}, is {nats} {side}."
        ]
    else:
        sentences = [
            f"{best} predicts each row from the earlier ones better than Bayes does, by {nats}, so "
            "the model leaves at least that much unexplained."
        ]
        if table["regret"].notna().any() and table["regret"].idxmin() not in others.index:
            sentences.append(
                "Bayes still has the least regret, since regret scores single draws against "
                "Bayes's own final posterior, and does not ask whether the model is right."
            )
    slow = [
        x
        for x in scored.index[scored["gain"] < -margins]
        if runs[x].posterior.strategy.name == "chi2"
    ]
    if slow:
        sentences.append(
            f"{slow[0]} is {-table.loc[slow[0], 'gain']:,.0f} nats behind, which says nothing "
            "against the model: χ² stays close to the prior, which is also why its bound is large."
        )
    return [" ".join(sentences)]


def _shown_columns(table: pd.DataFrame, run: RunData) -> pd.DataFrame:
    """Those that mean something for the problem of this run, formatted."""
    final = run.posterior
    scores = ["log_score", "gain", "gain_se"] if run.is_density.get() else []
    shown = pd.DataFrame({name: column(table[name], NATS) for name in scores}, table.index)
    for name in ("loss", "regret", "bound", "kl"):
        shown[name] = column(table[name])
    ess_format = "{:.1f}" if final.finite else "{:.0f}"
    shown["ess"] = table["ess"].map(ess_format.format)
    if errors.is_sampled(final.nodes, final.finite):
        shown["pareto_k"] = table["pareto_k"].round(2)
    return shown
