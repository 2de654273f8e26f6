"""The names of a model's variables and data, with defaults for a source that gives none."""

from dataclasses import replace

import numpy as np

from gposterior._core.types import Array, Values, count, named
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import HasObservations, Layout, NamesVariables

ROUND = "round"
"""The axis of the rows, where the source has no name of its own for it."""


def observed(model: Evaluator) -> dict[str, Array]:
    return model.source.observed() if isinstance(model.source, HasObservations) else {}


def layout_of(model: Evaluator) -> Layout:
    if not isinstance(model.source, NamesVariables):
        dims = {name: [ROUND] for name in ("loss", *observed(model))}
        return Layout(dims, {ROUND: model.rows.labels})
    layout = model.source.layout()
    if layout.coords.get(ROUND) is model.source.rows.labels:
        return replace(layout, coords=layout.coords | {ROUND: model.rows.labels})
    return layout


def as_reported(model: Evaluator, values: Values) -> Values:
    return model.source.reported(values) if isinstance(model.source, NamesVariables) else values


def derived_variables(model: Evaluator, values: Values, names: list[str]) -> dict[str, Array]:
    return model.source.derived(values, names) if isinstance(model.source, NamesVariables) else {}


def listed_nodes(model: Evaluator) -> tuple[Values, int]:
    """All the nodes and their number, for a list of experts or a model with no parameters."""
    if model.experts is not None:
        return np.arange(len(model.experts)), len(model.experts)
    return example_values(model), 1


def example_values(model: Evaluator) -> Values:
    """One node, which shows the parameters' names and shapes."""
    assert model.prior
    return model.prior.evaluate(np.zeros((1, model.dimensions)))[1]


def require_matching_nodes(model: Evaluator, values: Values) -> None:
    """Refuse nodes that are not of this problem's experts or parameters."""
    if model.experts is not None:
        if count(values) != len(model.experts):
            raise ValueError(
                f"The table has {len(model.experts)} experts, and nodes has {count(values)}."
            )
        return
    example = example_values(model)
    wanted = {name: x.shape[1:] for name, x in named(example).items()}
    given = {name: x.shape[1:] for name, x in named(values).items()}
    if wanted != given or isinstance(example, dict) != isinstance(values, dict):
        raise ValueError(
            f"The nodes do not fit the problem. Its parameters and their shapes are {wanted}, "
            f"and the nodes have {given}."
        )
