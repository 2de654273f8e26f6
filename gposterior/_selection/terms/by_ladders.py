"""Every class on the ladder, as if the user had listed them. Any method can play on those nodes."""

import numpy as np

from gposterior._core.arguments import MAX_CLASSES
from gposterior._core.progress import long_call
from gposterior._core.types import Array
from gposterior._methods.strategy import Strategy
from gposterior._nodes.ladder import Ladder
from gposterior._selection import errors, tables
from gposterior._selection.build import selection_of
from gposterior._selection.family import Family
from gposterior._selection.path import play_path
from gposterior._selection.record import SelectionPath
from gposterior._selection.reliability import log_weight_error
from gposterior._selection.search import search
from gposterior._selection.terms.family import TermFamily, count_in_words
from gposterior._selection.terms.record import TermSelectionData


def require_listable(family: TermFamily, reason: str, advice: str) -> None:
    if family.space.size > MAX_CLASSES:
        raise ValueError(
            f"{reason}, so each class must be sampled on its own. The family has "
            f"{count_in_words(family.space.size)} classes, past the limit of {MAX_CLASSES:,} for "
            f"that. {advice}"
        )


def _listed(family: TermFamily, log_prior: Array) -> Family:
    masks = family.space.listing
    classes = dict(zip(family.labels(masks), map(family.source, masks), strict=True))
    return Family(classes, np.exp(log_prior[masks.sum(axis=1)]).tolist(), max_classes=None)


def select_by_ladders(
    family: TermFamily,
    log_prior: Array,
    strategy: Strategy,
    ladder: Ladder,
    rng: np.random.Generator,
    progressbar: bool,
) -> TermSelectionData:
    """`log_prior` is that of a class of each size."""
    masks = family.space.listing
    classes = _listed(family, log_prior)
    listed = selection_of(classes, search(classes, ladder, strategy, rng), ladder, progressbar)
    table = tables.class_table(listed)
    log_errors = np.array([log_weight_error(x) for x in listed.classes])
    return TermSelectionData(
        strategy=listed.strategy,
        terms=family.names,
        entries=family.entries,
        is_nested=family.is_nested,
        class_count=family.space.size,
        masks=masks,
        log_prior=log_prior[masks.sum(axis=1)],
        log_shares=listed.log_shares,
        share_errors=table["mcse"].to_numpy(),
        log_evidences=table["log_evidence"].to_numpy(),
        log_evidence_errors=table["log_evidence_error"].to_numpy(),
        inclusion_errors=errors.inclusion_errors(masks, listed.shares, None, log_errors),
        has_evidence=listed.has_evidence,
        sampled={place: x for place, x in enumerate(listed.classes) if x},
        pool=None,
        pool_classes=np.empty(0, np.int64),
        refitted={},
        refit=None,
        budget=ladder.settings.budget,
        seed=0,
        path=listed.path,
        no_rounds=listed.no_rounds,
        diagnostics=listed.diagnostics,
        notes=listed.notes,
    )


def path_by_ladders(
    family: TermFamily,
    log_prior: Array,
    strategy: Strategy,
    budget: int,
    seed: int,
    progressbar: bool,
) -> SelectionPath:
    """For a selection whose own nodes cover only the last round."""
    rng = np.random.default_rng(seed)
    ladder = Ladder(rng, budget)
    with long_call(progressbar):
        posterior = search(_listed(family, log_prior), ladder, strategy, rng)
    return play_path(posterior.union, ladder, strategy, progressbar)
