"""The nodes of one class in one replicate, with their values and their losses."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from gposterior._core.loss import Loss
from gposterior._core.types import Array, Spans, Values, count, extended, named, take
from gposterior._models.evaluator import Evaluator
from gposterior._models.variables import listed_nodes
from gposterior._nodes.targets import LossTargets, Prefix, prefix_losses
from gposterior._smc.hint import Hint
from gposterior._smc.sampler import Sampler

_KEPT_TOTALS = 12
_ROOM_TO_GROW = 4
"""A window is short enough to be one block when it has so many times the nodes."""


class _Window(NamedTuple):
    """The losses of some rows, from `first` on, at the nodes that there were."""

    first: int
    losses: Array
    spans: Spans | None
    """What evaluates further rows at those nodes, if it is at hand."""


_NO_WINDOW = _Window(first=0, losses=np.empty((0, 0)), spans=None)


class ClassNodes(ABC):
    def __init__(self, model: Evaluator) -> None:
        self.model = model
        self._windows: dict[Loss, _Window] = {}

    def __getstate__(self) -> dict[str, object]:
        """The model travels to workers apart from it, and only once."""
        return {**self.__dict__, "model": None, "_windows": {}}

    def attach(self, model: Evaluator) -> None:
        self.model = model

    def copy(self) -> Self:
        """One that nodes added later do not reach. `copy.copy` would drop the model."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _windows={})
        return twin

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def values(self) -> Values: ...

    @abstractmethod
    def log_mass(self) -> Array: ...

    @abstractmethod
    def totals(self, prefix: Prefix) -> Array:
        """Each node's total loss, which is computed unless it is remembered."""

    @abstractmethod
    def remember(self, prefix: Prefix, totals: Array) -> None: ...

    def rows(self, start: int, stop: int, loss: Loss) -> Array:
        """Losses from a window of rows that moves forward, and widens as nodes are added."""
        first, losses, spans = self._windows.get(loss, _NO_WINDOW)
        model = self.model.under(loss)
        has_grown = losses.shape[1] < self.size
        if not first <= start < stop <= first + len(losses):
            length = model.block_rows(self.size * _ROOM_TO_GROW)
            end = max(stop, min(start + length, model.rounds))
            if has_grown or not spans:
                spans = model.at(self.values)
            losses = model.block(self.values, start, end, spans).losses
            first = start
        elif has_grown:
            new_values = take(self.values, slice(losses.shape[1], None))
            new_columns = model.block(new_values, start, first + len(losses)).losses
            losses = np.hstack([losses[start - first :], new_columns])
            first = start
            spans = None
        self._windows[loss] = _Window(first, losses, spans)
        return losses[start - first : stop - first]


class ListedNodes(ClassNodes):
    """Nodes that never change: the experts of a table, or a class with no parameters."""

    def __init__(self, model: Evaluator) -> None:
        super().__init__(model)
        self._values, self._size = listed_nodes(model)
        self._totals: dict[Prefix, Array] = {}
        """The most recently used come last."""

    def copy(self) -> Self:
        twin = super().copy()
        twin._totals = dict(self._totals)
        return twin

    @property
    def size(self) -> int:
        return self._size

    @property
    def values(self) -> Values:
        return self._values

    def log_mass(self) -> Array:
        return np.full(self.size, -np.log(self.size))

    def totals(self, prefix: Prefix) -> Array:
        totals = self._totals.get(prefix)
        if totals is None:
            totals = prefix_losses(self.model, self.values, [prefix])[prefix]
        self.remember(prefix, totals)
        return totals

    def remember(self, prefix: Prefix, totals: Array) -> None:
        self._totals.pop(prefix, None)
        self._totals[prefix] = totals
        if len(self._totals) > _KEPT_TOTALS:
            oldest = next(iter(self._totals))
            del self._totals[oldest]


class SampledNodes(ClassNodes):
    """The particles of a sampler's pool, which grows."""

    def __init__(
        self, model: Evaluator, targets: LossTargets, sampler: Sampler, hint: Hint | None
    ) -> None:
        super().__init__(model)
        self.targets = targets
        self.sampler = sampler
        self.hint = hint
        self.is_played = False
        """Whether every round will pass over these nodes."""
        self.lacks_support = False
        """A search for a node with a finite loss has failed."""
        self._was_searched = False
        self._values: Values | None = None
        self._valued = 0
        """How many of the pool's points `_values` has caught up with."""

    def attach(self, model: Evaluator) -> None:
        self.model = model
        self.targets.model = model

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
        if self._valued < self.size:
            new_points = self.sampler.pool.points[self._valued :]
            _, new_values = self.targets.prior.evaluate(new_points)
            self._values = _appended(self._values, new_values)
            self._valued = count(self._values)
        assert self._values is not None
        return self._values

    def log_mass(self) -> Array:
        return self.sampler.pool.log_mass()

    def totals(self, prefix: Prefix) -> Array:
        return self.sampler.pool.term(prefix)

    def remember(self, prefix: Prefix, totals: Array) -> None:
        self.sampler.pool.remember(prefix, totals)

    def search_prior(self, prefix: Prefix) -> None:
        """Tied losses show no way down, so look further, and keep the draws if they find one."""
        if self._was_searched or self.totals(prefix).min() < self.totals(prefix).max():
            return
        self._was_searched = True
        sampler = self.sampler
        pool_before = sampler.pool.copy()
        tied_loss = self.totals(prefix).min()
        first_rung = pool_before.rungs[0]
        if not first_rung.tuning.metric:
            sampler.add_draws(sampler.settings.prior_search, *first_rung.energy)
        if not self.totals(prefix).min() < tied_loss:
            sampler.pool = pool_before


def _appended(old: Values | None, new: Values) -> Values:
    if old is None:
        # Copies, since `extended` would write into whatever an empty view is a view of.
        old = {name: array[:0].copy() for name, array in named(new).items()}
    arrays = {name: extended(array, named(new)[name]) for name, array in named(old).items()}
    return arrays if isinstance(new, dict) else arrays["theta"]
