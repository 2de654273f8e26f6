"""From the posterior on a union to a selection's record, with its notes and diagnostics."""

import math
from functools import partial

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.types import Array
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.union import joint_log_mass
from gposterior._posteriors import build, notes
from gposterior._posteriors.record import PosteriorData
from gposterior._selection.family import Family
from gposterior._selection.path import play_path
from gposterior._selection.record import SelectionData
from gposterior._selection.search import NEGLIGIBLE_SHARE, UnionPosterior, class_log_shares

_TIE = 1e-9
"""Probabilities whose relative difference is less are equal."""


def selection_of(
    family: Family, posterior: UnionPosterior, ladder: Ladder, progressbar: bool
) -> SelectionData:
    """There is no path if the rows have no order."""
    path = Lazy(partial(play_path, posterior.union, ladder, posterior.strategy, progressbar))
    labels = pd.Index(family.labels, name="class", tupleize_cols=False)
    why_unordered = posterior.union.model.rows.why_unordered
    data = SelectionData(
        strategy=posterior.strategy,
        prior=pd.Series(np.exp(family.log_prior()), labels),
        log_shares=posterior.log_shares,
        classes=_class_posteriors(posterior),
        notes=_notes(family, posterior),
        diagnostics=_diagnostics(family, posterior),
        has_evidence=not math.isnan(posterior.player.log_evidence()),
        unvisited=family.unvisited(),
        path=None if why_unordered else path,
        no_rounds=why_unordered,
    )
    # The path keeps both of these, and may be played after the user's executor has shut down.
    posterior.union.release()
    ladder.executor = None
    return data


def _class_posteriors(posterior: UnionPosterior) -> list[PosteriorData | None]:
    union = posterior.union
    classes: list[PosteriorData | None] = []
    for on_nodes, part, log_share in zip(
        union.classes, union.parts, posterior.log_shares, strict=True
    ):
        if log_share > -math.inf:
            classes.append(build.record_of(on_nodes, posterior.strategy, posterior.player, part))
        else:
            classes.append(None)
    return classes


def _diagnostics(family: Family, posterior: UnionPosterior) -> list[Diagnostic]:
    diagnostics = posterior.player.diagnostics(not posterior.union.finite)
    last_two = posterior.shares[-2:].sum()
    if not family.ended and last_two > 2 * NEGLIGIBLE_SHARE:
        diagnostics.append(diagnostic("family_cut", label=family.labels[-1], share=last_two))
    return diagnostics


def _notes(family: Family, posterior: UnionPosterior) -> list[str]:
    union = posterior.union
    strategy = posterior.strategy
    all_notes = [
        *notes.on_range(union, strategy),
        *notes.on_method(union, strategy, posterior.player),
        *notes.on_rate(strategy),
    ]
    for on_nodes in union.classes:
        label = on_nodes.model.class_label[0]
        all_notes += [f"In class {label!r}: {note}" for note in on_nodes.notes]
    if family.failures:
        first_failure = family.failures[min(family.failures)]
        all_notes.append(f"The search could not look further ahead. {first_failure}")
    if family.has_default_prior and family.is_listed:
        all_notes += _on_order(family, posterior)
    return all_notes


def _on_order(family: Family, posterior: UnionPosterior) -> list[str]:
    """A note if the default prior, and so the order of the classes, decides the winner."""
    labels = family.labels
    winner = int(posterior.shares.argmax())
    equal_shares = _shares_under_equal_prior(posterior)
    others = [k for k in range(len(labels)) if k != winner]
    if not others:
        return []
    rival = max(others, key=equal_shares.__getitem__)
    if equal_shares[winner] > equal_shares[rival] * (1 + _TIE):
        return []
    return [
        f"The order of the classes decides the winner, since class m has prior mass ∝ 1/m². With "
        f"class_prior='equal', {labels[rival]!r} has {equal_shares[rival]:.2f} and "
        f"{labels[winner]!r} {equal_shares[winner]:.2f}."
    ]


def _shares_under_equal_prior(posterior: UnionPosterior) -> Array:
    """The same nodes and total losses, with other masses."""
    classes = posterior.union.classes
    log_prior = np.full(len(classes), -math.log(len(classes)))
    log_mass = joint_log_mass([on_nodes.nodes for on_nodes in classes], log_prior)
    player = posterior.player.copy()
    player.seat(log_mass, posterior.player.totals(), player.extras)
    return np.exp(class_log_shares(posterior.union, player))
