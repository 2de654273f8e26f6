"""The nodes of one class in one replicate, with their values and their losses."""

from typing import Any, NamedTuple, Self

import numpy as np

from gposterior._core.loss import Loss
from gposterior._core.types import Array, Spans, Values, count, extended, named, take
from gposterior._models.evaluator import Evaluator
from gposterior._models.variables import listed_nodes
from gposterior._nodes.targets import LossTargets, Prefix, prefix_losses
from gposterior._smc.hint import Hint
from gposterior._smc.sampler import Sampler

_KEPT_TOTALS = 12


class _Window(NamedTuple):
    first: int
    losses: Array
    spans: Spans | None


class ClassNodes:
    """Nodes that never change: the experts of a table, or a class with no parameters."""

    def __init__(self, model: Evaluator) -> None:
        self.model, self._windows = model, dict[Loss, _Window]()
        self._values: Values | None
        self._values, self._size = (
            (None, 0) if isinstance(self, SampledNodes) else listed_nodes(model)
        )
        self._known: dict[Prefix, Array] = {}

    def __getstate__(self) -> dict[str, Any]:
        """The model travels to workers apart from it, and only once."""
        return {**self.__dict__, "model": None, "_windows": {}}

    def attach(self, model: Evaluator) -> None:
        self.model = model

    def copy(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _known=dict(self._known), _windows={})
        return twin

    @property
    def size(self) -> int:
        return self._size

    @property
    def values(self) -> Values:
        assert self._values is not None
        return self._values

    def log_mass(self) -> Array:
        return np.full(self.size, -np.log(self.size))

    def totals(self, prefix: Prefix) -> Array:
        known = (
            self._known
            if prefix in self._known
            else prefix_losses(self.model, self.values, [prefix])
        )
        self.remember(prefix, totals := known[prefix])
        return totals

    def remember(self, prefix: Prefix, totals: Array) -> None:
        self._known.pop(prefix, None)
        self._known = dict([*self._known.items(), (prefix, totals)][-_KEPT_TOTALS:])

    def rows(self, start: int, stop: int, loss: Loss) -> Array:
        """Losses from a window of rows that moves forward, and widens as nodes are added."""
        first, window, spans = self._windows.get(loss, (0, np.empty((0, 0)), None))
        model, has_grown = self.model.under(loss), window.shape[1] < self.size
        if not first <= start < stop <= first + len(window):
            end = max(stop, min(start + model.block_rows(self.size * 4), model.rounds))
            spans = spans if spans and not has_grown else model.at(self.values)
            first, window = start, model.block(self.values, start, end, spans).losses
        elif has_grown:
            new = take(self.values, slice(window.shape[1], None))
            added = model.block(new, start, first + len(window)).losses
            first, window, spans = start, np.hstack([window[start - first :], added]), None
        self._windows[loss] = _Window(first, window, spans)
        return window[start - first : stop - first]


class SampledNodes(ClassNodes):
    """The particles of a sampler's pool, which grows."""

    def __init__(
        self, model: Evaluator, targets: LossTargets, sampler: Sampler, hint: Hint | None
    ) -> None:
        super().__init__(model)
        self.targets, self.sampler = targets, sampler
        self.hint = hint
        self.is_barren = False
        """A search for a node with a finite loss has failed."""
        self.was_searched = False

    def attach(self, model: Evaluator) -> None:
        self.model = self.targets.model = model

    def copy(self) -> Self:
        twin = super().copy()
        twin.sampler = object.__new__(Sampler)
        vars(twin.sampler).update(vars(self.sampler), pool=self.sampler.pool.copy())
        return twin

    @property
    def size(self) -> int:
        return len(self.sampler.pool)

    @property
    def values(self) -> Values:
        if self._size < self.size:
            new = self.targets.prior.evaluate(self.sampler.pool.points[self._size :])[1]
            old = named(take(new, slice(0)) if self._values is None else self._values)
            grown = {k: extended(x if len(x) else x.copy(), named(new)[k]) for k, x in old.items()}
            self._values = grown if isinstance(new, dict) else grown["theta"]
            self._size = count(self._values)
        return super().values

    def log_mass(self) -> Array:
        return self.sampler.pool.log_mass()

    def totals(self, prefix: Prefix) -> Array:
        return self.sampler.pool.term(prefix)

    def remember(self, prefix: Prefix, totals: Array) -> None:
        self.sampler.pool.remember(prefix, totals)

    def search_prior(self, prefix: Prefix) -> None:
        """A flat loss shows no way down, so look further, and keep the draws if they find one."""
        if self.was_searched or self.totals(prefix).min() < self.totals(prefix).max():
            return
        self.was_searched, sampler = True, self.sampler
        before, least = sampler.pool.copy(), self.totals(prefix).min()
        if not before.rungs[0].tuning.metric:
            sampler.add_draws(sampler.settings.prior_search, *before.rungs[0].energy)
        if not self.totals(prefix).min() < least:
            sampler.pool = before
