"""The public `nested` and `subsets`: families whose classes are one model with terms left out."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gposterior._core.process import settings_kept
from gposterior._core.types import Array
from gposterior._models.problem import Problem, as_evaluator, is_pymc_or_bambi
from gposterior._models.protocols import HasLikelihood, Losses
from gposterior._nodes.flat import require_proper
from gposterior._nodes.ladder import require_few_parameters
from gposterior._selection.terms.reading import entries_of, read_terms
from gposterior._selection.terms.space import Space


def class_labels(names: Sequence[str], masks: Array, is_nested: bool) -> list[Hashable]:
    if is_nested:
        return masks.sum(axis=1).tolist()
    terms = np.array(names, object)
    return [tuple(terms[mask]) for mask in masks]


def count_in_words(classes: float) -> str:
    return f"{classes:,.0f}" if classes < 1e12 else f"{classes:.2g}"


class TermFamily:
    """What `nested` and `subsets` return, to be given to `select`."""

    @settings_kept()
    def __init__(self, model: Any, terms: Any, *, is_nested: bool) -> None:
        is_model = is_pymc_or_bambi(model) or isinstance(model, Problem)
        full = as_evaluator(model) if is_model else None
        if full is None or not isinstance(full.source, HasLikelihood):
            raise TypeError(
                "model must be a PyMC or Bambi model, or what Problem.from_pymc made of one, not "
                f"{type(model).__name__}."
            )
        from gposterior._models.pymc.pinning.model import PinnableModel

        self.names, self.coordinates, needs = read_terms(full, terms)
        self.is_nested = is_nested
        if is_nested:
            _require_parts_first(self.names, needs)
            needs = np.tri(len(needs), k=-1, dtype=bool)
        require_few_parameters(full)
        self.model = PinnableModel(full, self.coordinates.any(axis=0))
        require_proper(full, "The evidence")
        self.space = Space(needs)
        self.entries = entries_of(full, self.coordinates)

    def __repr__(self) -> str:
        call = "nested" if self.is_nested else "subsets"
        return f"{call}(terms={len(self.names)}, classes={count_in_words(self.space.size)})"

    def labels(self, masks: Array) -> list[Hashable]:
        return class_labels(self.names, masks, self.is_nested)

    def pinned_coordinates(self, masks: Array) -> Array:
        """Which coordinates of the full model each class pins."""
        is_term = self.coordinates.any(axis=0)
        return is_term & ~masks[..., self.coordinates.argmax(axis=0)]

    def source(self, mask: Array) -> Losses:
        """One class, as a model of its own."""
        return self.model.pinned(self.pinned_coordinates(mask))


def _require_parts_first(names: list[str], needs: Array) -> None:
    for term, part in zip(*np.nonzero(np.triu(needs)), strict=True):
        raise ValueError(
            f"The interaction {names[term]!r} comes before its part {names[part]!r}, so a class "
            "would have it without that part. List the terms with the parts first."
        )


def nested(model: Any, terms: str | Sequence[str] | None = None) -> TermFamily:
    """The classes that keep the first k terms of a model, for k = 0, 1, …, for `select`.

    A term that a class leaves out is pinned at 0, and the others keep their priors. The classes
    are labelled k, and have prior mass ∝ 1/(k + 1)².

    Args:
        model: A PyMC or Bambi model. The values of its `pm.Data` are copied.
        terms: As in `subsets`. Their order is the order in which they enter.

    Examples:
        >>> x = np.random.default_rng(0).normal(size=(50, 3))
        >>> y = x[:, 0] - x[:, 1] + np.random.default_rng(1).normal(0, 0.1, 50)
        >>> with pm.Model() as model:
        ...     fit = pm.Normal("y", x @ pm.Normal("beta", shape=3), 0.1, observed=y)
        >>> selection = gpo.select(gpo.nested(model, "beta"), random_seed=1)
        >>> selection.probabilities.round(1).to_dict()
        {0: 0.0, 1: 0.0, 2: 1.0, 3: 0.0}
    """
    return TermFamily(model, terms, is_nested=True)


def subsets(model: Any, terms: str | Sequence[str] | None = None) -> TermFamily:
    """The classes that keep any subset of a model's terms, for `select`.

    A term that a class leaves out is pinned at 0, and the others keep their priors. The classes
    are labelled by tuples of names. Those of k terms share a prior mass ∝ 1/(k + 1)² evenly.

    Args:
        model: A PyMC or Bambi model. The values of its `pm.Data` are copied.
        terms: Up to 200. For PyMC, the name of a variable or of an entry, or a list of them. Each
            entry is a term, whose prior must be proper, hold 0, and be independent of the other
            terms given the rest. For Bambi, common terms, and by default all but the intercept. A
            factor's or a spline's columns are one term, and an interaction needs its parts.

    Examples:
        >>> x = np.random.default_rng(0).normal(size=(50, 3))
        >>> y = x[:, 0] - x[:, 2] + np.random.default_rng(1).normal(0, 0.1, 50)
        >>> with pm.Model() as model:
        ...     fit = pm.Normal("y", x @ pm.Normal("beta", shape=3), 0.1, observed=y)
        >>> selection = gpo.select(gpo.subsets(model, "beta"), random_seed=1)
        >>> selection.probabilities.idxmax()
        ('beta[0]', 'beta[2]')
    """
    return TermFamily(model, terms, is_nested=False)
