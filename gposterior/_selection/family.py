"""The classes that `select` is given, read one at a time and checked against each other."""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import polygamma

from gposterior._core import arguments
from gposterior._core.types import Array
from gposterior._models import variables
from gposterior._models.evaluator import Evaluator, naming_class
from gposterior._models.problem import as_model
from gposterior._models.protocols import HasLikelihood
from gposterior._nodes.flat import require_proper
from gposterior._nodes.union import class_log_prior, class_weight

_DEFAULT_CAP = 100
_MOST_EXPERTS, _MOST_CELLS = 2_000_000, 100_000_000


class Family:
    def __init__(self, classes: Any, class_prior: Any, max_classes: int | None) -> None:
        self._make: Callable[[int], Any]
        self._all_labels: list[Any] | None = None
        if callable(classes):
            self._make = classes
        elif isinstance(classes, Collection) and not isinstance(classes, str | pd.DataFrame):
            arguments.whole_number(len(classes), "The number of classes", 0, arguments.MAX_CLASSES)
            listed = dict(classes if isinstance(classes, Mapping) else enumerate(classes, 1))
            labels = self._all_labels = list(listed)
            self._make = lambda m: listed[labels[m - 1]]
        else:
            raise TypeError(
                f"classes must be a list, a dict or a function of m = 1, 2, …, "
                f"not {type(classes).__name__}."
            )
        if max_classes is not None:
            arguments.whole_number(max_classes, "max_classes", most=arguments.MAX_CLASSES)
        self._capped = max_classes is not None
        self._cap = max_classes or (
            _DEFAULT_CAP if self._all_labels is None else arguments.MAX_CLASSES
        )
        self._weight, self._own_weights = (
            class_weight(class_prior, self._all_labels),
            class_prior is not None,
        )
        self.models: list[Evaluator] = []
        self.ended, self._experts = False, 0

    @property
    def is_listed(self) -> bool:
        return self._all_labels is not None

    @property
    def labels(self) -> list[Any]:
        return [model.class_label[0] for model in self.models]

    def log_prior(self) -> Array:
        return class_log_prior(self._weight, len(self.models))

    def unvisited(self) -> float:
        visited = len(self.models)
        if self._all_labels is not None:
            return float(
                np.exp(class_log_prior(self._weight, len(self._all_labels))[visited:]).sum()
            )
        if self.ended or self._own_weights:
            return 0.0 if self.ended else math.nan
        return float(polygamma(1, visited + 1)) / (math.pi**2 / 6)

    def extend(self, until: float) -> bool:
        """Read classes until there are so many, or no more may be read. False if none was."""
        before = len(self.models)
        while len(self.models) < min(until, self._cap) and not self.ended and not self._too_large():
            self._read(len(self.models) + 1)
        if not self.models:
            raise ValueError("The family is empty: there is no class 1.")
        return len(self.models) > before

    def _too_large(self) -> bool:
        """Ever finer grids never lose their weight, so an endless family of them must be cut."""
        cells = self._experts * self.models[0].rounds if self._experts else 0
        return not (self.is_listed or self._capped) and (
            self._experts > _MOST_EXPERTS or cells > _MOST_CELLS
        )

    def _read(self, m: int) -> None:
        if self._all_labels is not None and m > len(self._all_labels):
            self.ended = True
            return
        label = self._all_labels[m - 1] if self._all_labels else m
        with naming_class(label):
            problem = self._make(m)
            if problem is None and not self.is_listed:
                self.ended = True
                return
            model = as_model(problem).as_class(label)
            require_proper(model, "The evidence")
            self._require_same_data(model)
        if not model.prior:
            self._experts += len(model.experts if model.experts is not None else ())
            arguments.node_count(self._experts, 1, "The union")
        self.models.append(model)
        self.ended = self._all_labels is not None and m == len(self._all_labels)

    def _require_same_data(self, model: Evaluator) -> None:
        if self.models and model.rounds != (first := self.models[0]).rounds:
            raise ValueError(
                f"it has {model.rounds:,} rounds, and class {first.class_label[0]!r} has "
                f"{first.rounds:,}. All classes must be judged on the same rows."
            )
        models = (x for x in self.models if _observations(x) is not None)
        if (ours := _observations(model)) is not None and (first_model := next(models, None)):
            theirs = _observations(first_model)
            assert theirs is not None
            if ours.shape != theirs.shape or not np.allclose(ours, theirs, 1e-6, 0, equal_nan=True):
                raise ValueError(
                    f"its observations differ from those of class {first_model.class_label[0]!r}. "
                    "All classes must predict the same data, in the same order and units."
                )


def _observations(model: Evaluator) -> Array | None:
    """Only a PyMC model says which of its data are observed."""
    observed = variables.observed(model) if isinstance(model.source, HasLikelihood) else {}
    if not observed:
        return None
    return np.concatenate([observed[name].ravel() for name in sorted(observed)], dtype=float)
