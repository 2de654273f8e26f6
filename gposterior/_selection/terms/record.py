"""What a selection among a model's terms holds. Field names are keys of saved files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.lazy import Lazy
from gposterior._core.types import Array
from gposterior._core.vectors.weights import log_sum
from gposterior._files.registry import stored
from gposterior._methods.strategy import Strategy
from gposterior._posteriors.record import PosteriorData
from gposterior._selection.record import SelectionPath
from gposterior._selection.terms.family import class_labels

_WORTH_SAVING = 0.1
"""The probability of a class whose own posterior a file holds, as it does the best class's."""
NOT_PLAYED = "it had not been played when the selection was saved. Ask for run before save."


def is_plain_bayes(strategy: Strategy) -> bool:
    """Whether its weights are the prior times exp(-η × the total loss), for one η."""
    is_constant = strategy.has_default_rate or isinstance(strategy.eta, float)
    has_range = strategy.loss_range or strategy.auto_range
    return strategy.method == "bayes" and is_constant and not has_range


class Part(NamedTuple):
    """A posterior that is one component of the union's."""

    log_share: float
    posterior: PosteriorData
    classes: Array
    """The class of each of its nodes."""


def _for_a_file(data: "TermSelectionData") -> "TermSelectionData":
    """What needs the model is computed now, but for Bayes's path, which few want."""
    for place in np.flatnonzero(data.shares >= min(_WORTH_SAVING, data.shares.max())).tolist():
        if data.refit and place not in data.sampled and place not in data.refitted:
            data.refitted[place] = data.refit(data.masks[place])
    if data.path and not data.has_regrets:
        data = replace(data, path=None, no_rounds=NOT_PLAYED)
    return replace(data, refit=None)


@stored("term_selection", _for_a_file)
@dataclass(frozen=True, eq=False, kw_only=True)
class TermSelectionData:
    """The classes are those that were visited, by size and then by their first terms."""

    strategy: Strategy
    terms: Sequence[str]
    entries: dict[str, int]
    """For each label of a summary that belongs to a term, the place of that term."""
    is_nested: bool
    class_count: float
    """In the whole family."""
    masks: Array
    """Classes by terms."""
    log_prior: Array
    """Of each class, in the whole family."""
    log_shares: Array
    share_errors: Array
    log_evidences: Array
    log_evidence_errors: Array
    inclusion_errors: Array
    has_evidence: bool
    sampled: dict[int, PosteriorData]
    """The classes that have nodes from a ladder, by their places."""
    pool: PosteriorData | None
    """The posterior given that the class is one of the others. Its values have the pinned zeros."""
    pool_classes: Array
    refitted: dict[int, PosteriorData]
    """Posteriors of single classes of the pool, which are sampled when they are asked for."""
    refit: Callable[[Array], PosteriorData] | None
    """From a mask to such a posterior. A file holds none."""
    budget: int
    seed: int
    """What `refit` uses."""
    path: Lazy[SelectionPath] | None
    no_rounds: str | None
    diagnostics: Sequence[Diagnostic]
    notes: Sequence[str]

    @cached_property
    def shares(self) -> Array:
        return np.exp(self.log_shares)

    @cached_property
    def labels(self) -> pd.Index:
        labels = class_labels(self.terms, self.masks, self.is_nested)
        return pd.Index(labels, name="class", tupleize_cols=False)

    @property
    def best_first(self) -> Array:
        return np.argsort(-self.log_shares, kind="stable")

    @property
    def inclusion(self) -> Array:
        return np.minimum(self.shares @ self.masks, 1.0)

    @property
    def unvisited(self) -> float:
        if len(self.masks) == self.class_count:
            return 0.0
        return max(1 - float(np.exp(self.log_prior).sum()), 0.0)

    @property
    def has_regrets(self) -> bool:
        """Whether the table shows them. Bayes's path would take far longer than all the rest."""
        return bool(self.path and (self.path.ready or not is_plain_bayes(self.strategy)))

    @property
    def parts(self) -> list[Part]:
        parts = [
            Part(self.log_shares[place], posterior, np.full(len(posterior.nodes), place))
            for place, posterior in self.sampled.items()
        ]
        if self.pool:
            log_share = log_sum(self.log_shares[np.unique(self.pool_classes)])
            parts.append(Part(log_share, self.pool, self.pool_classes))
        return parts
