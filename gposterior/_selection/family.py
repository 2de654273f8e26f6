"""The classes that `select` is given, read one at a time and checked against each other.

A family is either *listed*, in a list or a dict, or given by a function of m = 1, 2, …. Such a
function may be endless, so a class is read only when it is asked for.
"""

import math
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import polygamma

from gposterior._core import arguments
from gposterior._core.types import Array, take
from gposterior._models import variables
from gposterior._models.evaluator import Evaluator, naming_class
from gposterior._models.problem import as_evaluator
from gposterior._models.protocols import HasLikelihood
from gposterior._nodes.flat import require_proper
from gposterior._nodes.union import class_log_prior, class_weight

# Limits on a family that a function gives, unless the user sets max_classes.
_MOST_CLASSES = 100
_MOST_EXPERTS = 2_000_000
_MOST_CELLS = 100_000_000

_MOST_GROWTH = 32
"""How many times the size of the last visited class a class far ahead may be expected to have."""
_TRIAL_DRAWS = 4


class Family:
    def __init__(self, classes: Any, class_prior: Any, max_classes: int | None) -> None:
        self._problem_at: Callable[[int], object]
        """What the user gave as class m."""
        self._listed_labels: list[Hashable] | None = None
        if callable(classes):
            self._problem_at = classes
        else:
            by_label = _by_label(classes)
            problems = list(by_label.values())
            self._problem_at = lambda m: problems[m - 1]
            self._listed_labels = list(by_label)
        if max_classes is not None:
            arguments.whole_number(max_classes, "max_classes", most=arguments.MAX_CLASSES)
        self._max_classes = max_classes
        self._weight = class_weight(class_prior, self._listed_labels)
        self.has_default_prior = class_prior is None
        self.models: list[Evaluator] = []
        """The classes that have been visited."""
        self.ended = False
        """Whether those are known to be all."""
        self._experts = 0
        """In all the tables among them."""
        self.ahead: dict[int, Evaluator] = {}
        """Later classes that have been read and not visited, by m."""
        self._unreadable = math.inf
        """The least m ahead for which the function gave no class."""
        self.failures: dict[int, str] = {}
        """Why, where that was an error."""
        self.is_speculative = False
        """The search has gone on because of a probe, so a class that fails only stops it."""

    @property
    def is_listed(self) -> bool:
        return self._listed_labels is not None

    @property
    def labels(self) -> list[Hashable]:
        return [model.class_label[0] for model in self.models]

    def log_prior(self) -> Array:
        """Normalised over the classes that have been visited."""
        return class_log_prior(self._weight, len(self.models))

    def log_weight(self, m: int) -> float:
        return math.log(self._weight(m))

    def unvisited(self) -> float:
        """The prior mass of the other classes, or NaN if it cannot be known."""
        visited = len(self.models)
        if self._listed_labels is not None:
            prior = np.exp(class_log_prior(self._weight, len(self._listed_labels)))
            return float(prior[visited:].sum())
        if self.ended:
            return 0.0
        if not self.has_default_prior:
            return math.nan
        # The tail of Σ 1/m² is the trigamma function, and the whole sum is π²/6.
        return float(polygamma(1, visited + 1)) / (math.pi**2 / 6)

    def extend(self, until: float) -> bool:
        """Read classes until there are so many, or no more may be read. False if none was."""
        before = len(self.models)
        while len(self.models) < until and not self.ended and not self._is_at_limit():
            self._read_next()
        if not self.models:
            raise ValueError("The family is empty: there is no class 1.")
        return len(self.models) > before

    def furthest(self, after: int, wanted: int) -> int:
        """The last class up to `wanted` that can be read, or else `after`. It is put in `ahead`."""
        low = after
        high = int(min(wanted, self._affordable(), self._unreadable - 1))
        m = high
        while low < high:
            if self._read_ahead(m):
                low = m
            else:
                high = m - 1
            m = (low + high + 1) // 2
        return low

    def _affordable(self) -> float:
        """The last class that may be read ahead, if sizes go on growing at their latest rate."""
        most = self._max_classes or _MOST_CLASSES
        if self._is_full() or len(self.models) < 3:
            return len(self.models)
        # Over two classes, since a size may grow only in every other one.
        before, _, last = (max(_size(model), 1) for model in self.models[-3:])
        if last <= before:
            return most
        room = float(_MOST_GROWTH)
        if not self.models[-1].prior:
            most_experts = min(_MOST_EXPERTS, _MOST_CELLS / max(self.models[0].rounds, 1))
            room = min(room, most_experts / last)
        return min(most, len(self.models) + 2 * math.log(room) / math.log(last / before))

    def _read_ahead(self, m: int) -> bool:
        """Whether there is such a class. The function need not have been written for it."""
        if m not in self.ahead and m < self._unreadable:
            try:
                with warnings.catch_warnings(action="ignore"):
                    model = self._read(m)
                    if model:
                        self._weight(m)
                        _try_losses(model)
                        self.ahead[m] = model
            except (ValueError, TypeError) as error:
                self.note_failure(m, error)
            if m not in self.ahead:
                self._unreadable = m
        return m in self.ahead

    def note_failure(self, m: int, error: Exception) -> None:
        self.failures[m] = str(error).partition("\n")[0]

    def _is_at_limit(self) -> bool:
        if self._is_full():
            return True
        m = len(self.models) + 1
        return self.is_speculative and not self._read_ahead(m) and m in self.failures

    def _is_full(self) -> bool:
        if self._max_classes is not None:
            return len(self.models) >= self._max_classes
        if self.is_listed or not self.models:
            return False
        # Ever finer grids never lose their weight, so an endless family of them must be cut.
        cells = self._experts * self.models[0].rounds
        is_too_large = self._experts > _MOST_EXPERTS or cells > _MOST_CELLS
        return is_too_large or len(self.models) >= _MOST_CLASSES

    def _read_next(self) -> None:
        m = len(self.models) + 1
        labels = self._listed_labels
        if labels is not None and m > len(labels):
            self.ended = True
            return
        model = self.ahead.pop(m, None) or self._read(m)
        if model is None:
            self.ended = True
            return
        if not model.prior and model.experts is not None:
            self._experts += len(model.experts)
            arguments.node_count(self._experts, 1, "The union")
        self.models.append(model)
        self.ended = labels is not None and m == len(labels)

    def _read(self, m: int) -> Evaluator | None:
        """None if the function ends the family there."""
        label = m if self._listed_labels is None else self._listed_labels[m - 1]
        with naming_class(label):
            problem = self._problem_at(m)
            if problem is None and not self.is_listed:
                return None
            model = as_evaluator(problem).as_class(label)
            require_proper(model, "The evidence")
            _require_same_rounds(model, self.models)
            _require_same_observations(model, self.models)
        return model


def _size(model: Evaluator) -> int:
    return model.dimensions if model.experts is None else len(model.experts)


def _try_losses(model: Evaluator) -> None:
    """A loss that reads more columns than its data have fails only when it is evaluated."""
    if model.dimensions and model.prior and model.rounds:
        points = model.prior.draw(_TRIAL_DRAWS, np.random.default_rng(0))
        log_prior, values = model.prior.evaluate(points)
        if np.isfinite(log_prior).any():
            model.block(take(values, np.isfinite(log_prior)), 0, 1)


def _by_label(classes: object) -> dict[Hashable, object]:
    """Those of a list are labelled 1, 2, …."""
    if not isinstance(classes, Collection) or isinstance(classes, str | pd.DataFrame):
        raise TypeError(
            f"classes must be a list, a dict or a function of m = 1, 2, …, "
            f"not {type(classes).__name__}."
        )
    arguments.whole_number(len(classes), "The number of classes", 0, arguments.MAX_CLASSES)
    if isinstance(classes, Mapping):
        return dict(classes)
    return dict(enumerate(classes, 1))


def _require_same_rounds(model: Evaluator, earlier: list[Evaluator]) -> None:
    if earlier and model.rounds != earlier[0].rounds:
        first = earlier[0]
        raise ValueError(
            f"it has {model.rounds:,} rounds, and class {first.class_label[0]!r} has "
            f"{first.rounds:,}. All classes must be judged on the same rows."
        )


def _require_same_observations(model: Evaluator, earlier: list[Evaluator]) -> None:
    """As the first of the earlier classes that tells its observations."""
    ours = _observations(model)
    if ours is None:
        return
    for other in earlier:
        theirs = _observations(other)
        if theirs is None:
            continue
        if not _are_close(ours, theirs):
            raise ValueError(
                f"its observations differ from those of class {other.class_label[0]!r}. "
                "All classes must predict the same data, in the same order and units."
            )
        return


def _are_close(ours: Array, theirs: Array) -> bool:
    if ours.shape != theirs.shape:
        return False
    return np.allclose(ours, theirs, rtol=1e-6, atol=0, equal_nan=True)


def _observations(model: Evaluator) -> Array | None:
    """Only a PyMC model says which of its data are observed."""
    if not isinstance(model.source, HasLikelihood):
        return None
    observed = variables.observed(model)
    if not observed:
        return None
    return np.concatenate([observed[name].ravel() for name in sorted(observed)], dtype=float)
