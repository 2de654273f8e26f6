"""A PyMC model whose terms can be pinned: as one source for all the choices, or one for each."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from gposterior._core.types import Array, Values
from gposterior._models.evaluator import Evaluator
from gposterior._models.pymc.model import ModelLosses
from gposterior._models.pymc.pinning.graph import is_transformed
from gposterior._models.pymc.pinning.prior import PinnedPrior, Pins
from gposterior._models.pymc.pinning.rules import require_pinnable


def _twin(source: ModelLosses, graph: Any, prior: Any) -> ModelLosses:
    twin = copy.copy(source)
    twin.graph = graph
    twin.prior = prior
    return twin


class PinnableModel:
    """`coordinates` says which coordinates of the model's points belong to terms."""

    def __init__(self, full: Evaluator, coordinates: Array) -> None:
        source = full.source
        assert isinstance(source, ModelLosses)
        prior = source.prior
        names = [name for name, columns in prior.columns.items() if coordinates[columns].any()]
        require_pinnable(prior, names, coordinates)
        self.full = full
        self.prior = prior
        self.variables: Sequence[str] = names
        """Those that hold the terms."""
        self._source = source
        self._pins = Pins(prior, names, coordinates)
        self.zero = self._pins.zero
        """The coordinates at which the terms are 0."""
        self.flagged = Evaluator.of(_twin(source, self._pins.graph, prior))
        """Its gradient takes a point, and then 1 for each coordinate that is pinned or else 0."""
        self.constants = self._pins.constants
        """For each coordinate that is pinned, that gradient's log density is too high by this."""

        self.is_constrained = np.zeros(prior.dimensions, bool)
        """The coordinates of scales and of other parameters with a transform, apart from terms."""
        for name, columns in prior.columns.items():
            self.is_constrained[columns] = is_transformed(source.graph, name)
        self.is_constrained &= ~coordinates

    def evaluate(self, points: Array, is_pinned: Array) -> tuple[Array, Values]:
        """The log prior and the values at full points, each with its own pinned coordinates."""
        return self._pins.evaluate(points, is_pinned)

    def pinned(self, is_pinned: Array) -> ModelLosses:
        """The model in which these coordinates are pinned."""
        return _twin(self._source, self._pins.graph, PinnedPrior(self._pins, is_pinned))
