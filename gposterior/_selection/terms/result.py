"""The `Selection` that `select` returns for `nested` and `subsets`."""

from collections.abc import Callable, Collection
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gposterior._core.diagnostics import Diagnostic, warn
from gposterior._core.process import settings_kept
from gposterior._core.types import Array, VarNames, take
from gposterior._files.registry import Request, opens
from gposterior._posteriors import draws
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import few_nodes, first_finding, of_posterior
from gposterior._posteriors.result import Posterior
from gposterior._selection.averaging import Component
from gposterior._selection.reliability import of_classes
from gposterior._selection.result import REGRET_COLUMNS, Selection
from gposterior._selection.terms.printing import terms_display
from gposterior._selection.terms.record import TermSelectionData
from gposterior._selection.terms.saving import restored_terms

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POOL_WORTH_CHECKING = 0.5


def of_term_selection(data: TermSelectionData) -> list[Diagnostic]:
    """All the reasons to doubt it."""
    classes = [(data.labels[k], data.shares[k], x) for k, x in data.sampled.items()]
    diagnostics = of_classes(classes, data.diagnostics)
    if data.pool and np.exp(data.parts[-1].log_share) > _POOL_WORTH_CHECKING:
        diagnostics += first_finding([few_nodes], data.pool)
    return diagnostics


class TermSelection(Selection, display=terms_display):
    """`Selection` documents its methods."""

    def __init__(self, data: TermSelectionData) -> None:
        self._data: TermSelectionData = data  # type: ignore[assignment]

    @property
    def _order(self) -> Array:
        """In which the classes are shown."""
        data = self._data
        return np.arange(len(data.masks)) if data.is_nested else data.best_first

    @property
    def probabilities(self) -> pd.Series:
        data = self._data
        return pd.Series(data.shares, data.labels, name="probability").iloc[self._order]

    @property
    def inclusion(self) -> pd.Series:
        data = self._data
        return pd.Series(data.inclusion, pd.Index(data.terms, name="term"), name="inclusion")

    def posterior(self, label: Any) -> Posterior:
        data = self._data
        place = _place(data, label)
        posterior = data.sampled.get(place) or _refitted(data, place)
        warn(of_posterior(posterior), f"Class {label!r}")
        return Posterior(replace(posterior, class_log_prior=float(data.log_prior[place])))

    def expect(self, fn: Callable[[Any, Any], Any]) -> Any:
        labels = self._data.labels.tolist()
        total = np.zeros(())
        for log_share, posterior, classes in self._data.parts:
            values = draws.reported(posterior)
            weights = posterior.weights * np.exp(log_share)
            places, starts = np.unique(classes, return_index=True)
            for place, start, stop in zip(places, starts, [*starts[1:], len(classes)], strict=True):
                own = start + np.flatnonzero(weights[start:stop])
                if len(own):
                    theta = take(values, own)
                    total = total + _weighted_sum(fn(labels[place], theta), weights[own])
        return total if np.ndim(total) else float(total)

    def summary(self, var_names: VarNames = None, *, prob: float = 0.95) -> pd.DataFrame:
        table = super().summary(var_names, prob=prob)
        data = self._data
        labels = [label for label in table.index if label in data.entries]
        table.loc[labels, "probability"] = data.inclusion[[data.entries[x] for x in labels]]
        return table

    @property
    def _components(self) -> list[Component]:
        return [Component(part.log_share, part.posterior) for part in self._data.parts]

    @property
    def table(self) -> pd.DataFrame:
        data = self._data
        columns = {
            "prior": np.exp(data.log_prior),
            "probability": data.shares,
            "mcse": data.share_errors,
            "log_evidence": data.log_evidences,
            "log_evidence_error": data.log_evidence_errors,
        }
        table = pd.DataFrame(columns, data.labels)
        table[REGRET_COLUMNS] = np.nan
        if data.path and data.has_regrets:
            _ = self.run  # It gives the path's warnings, once.
            table[REGRET_COLUMNS] = data.path.get().regrets
        return table.iloc[self._order]

    @settings_kept()
    def plot(self, *, axes: Any = None) -> "Figure":
        from gposterior._selection.terms.plots import plot_terms

        return plot_terms(self._data, axes)


def _weighted_sum(result: Any, weights: Array) -> Array:
    array = np.asarray(result, float)
    if array.shape[:1] != weights.shape:
        raise ValueError(
            f"fn must return an array with the class's {len(weights):,} nodes first, not shape "
            f"{array.shape}."
        )
    return np.tensordot(weights, array, axes=1)


def _place(data: TermSelectionData, label: Any) -> int:
    terms = list(data.terms)
    if data.is_nested:
        if not (isinstance(label, Integral) and 0 <= int(label) <= len(terms)):
            raise KeyError(f"There is no class {label!r}. The classes are 0 to {len(terms)}.")
        return int(label)
    names = [label] if isinstance(label, str) else label
    if not (isinstance(names, Collection) and all(name in terms for name in names)):
        raise KeyError(f"There is no class {label!r}. A class is a tuple of some of {terms}.")
    mask = np.array([name in list(names) for name in terms])
    places = np.flatnonzero((data.masks == mask).all(axis=1))
    if not len(places):
        raise KeyError(
            f"The class {label!r} was not visited. It has little weight, or has an interaction "
            "without its parts. probabilities lists the classes that were."
        )
    return int(places[0])


def _refitted(data: TermSelectionData, place: int) -> PosteriorData:
    label = data.labels[place]
    if place not in data.refitted:
        if not data.pool:
            raise ValueError(
                f"{data.strategy.name} gives class {label!r} no weight, so it has no posterior."
            )
        if not data.refit:
            raise ValueError(
                f"The posterior of class {label!r} needs the model, which a saved result does not "
                "hold. Give it again: gpo.load(path, problem=...)."
            )
        data.refitted[place] = data.refit(data.masks[place])
    return data.refitted[place]


@opens("TermSelection")
def _opened(data: TermSelectionData, request: Request) -> TermSelection:
    warn(of_term_selection(data), request.name)
    return TermSelection(restored_terms(data, request))
