"""The terms of a PyMC or Bambi model: their names, their coordinates, and which needs which."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gposterior._core import arguments
from gposterior._core.types import Array
from gposterior._models.evaluator import Evaluator
from gposterior._models.variables import example_values, layout_of
from gposterior._posteriors.draws import scalars_at

if TYPE_CHECKING:
    from gposterior._models.pymc.bambi.design import Design

MAX_TERMS = 200
_NAMES_IN_A_MESSAGE = 12


class Terms(NamedTuple):
    names: list[str]
    coordinates: Array
    """Terms by the coordinates of the model's points, with True for a term's own."""
    needs: Array
    """Terms by terms, with True for the parts of an interaction."""


def read_terms(model: Evaluator, terms: Any) -> Terms:
    from gposterior._models.pymc.bambi.model import BambiLosses

    wanted = _as_names(terms)
    if isinstance(model.source, BambiLosses):
        return _of_bambi(model, model.source.restatement.design, wanted)
    return _of_pymc(model, wanted)


def entries_of(model: Evaluator, coordinates: Array) -> dict[str, int]:
    """For each label of a summary that belongs to a term, the place of that term."""
    assert model.prior
    is_term = coordinates.any(axis=0)
    names = [name for name, columns in model.prior.columns.items() if is_term[columns].any()]
    entries = [entry for name in names for entry in _entries(model, name).items()]
    return {label: int(coordinates[:, j].argmax()) for label, j in entries if is_term[j]}


def _as_names(terms: Any) -> list[str] | None:
    if terms is None:
        return None
    if isinstance(terms, str):
        return [terms]
    is_list = isinstance(terms, Sequence) or getattr(terms, "ndim", None) == 1
    if not (is_list and not hasattr(terms, "owner") and all(isinstance(x, str) for x in terms)):
        raise TypeError(f"terms must be a name or a list of names, not {terms!r}.")
    return [str(x) for x in terms]


def _require_distinct_and_few(names: list[str]) -> None:
    arguments.whole_number(len(names), "The number of terms", most=MAX_TERMS)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"terms names {repeated[0]!r} twice.")


def _of_pymc(model: Evaluator, wanted: list[str] | None) -> Terms:
    assert model.prior
    variables = list(model.prior.columns)
    if wanted is None:
        raise ValueError(
            "For a PyMC model, terms must name the variable that holds the coefficients, or list "
            f"several. The free variables are {variables}."
        )
    entries = [entry for name in wanted for entry in _entries(model, name).items()]
    names = [label for label, _ in entries]
    _require_distinct_and_few(names)
    coordinates = np.array([x for _, x in entries])[:, None] == np.arange(model.dimensions)
    return Terms(names=names, coordinates=coordinates, needs=np.zeros((len(names),) * 2, bool))


def _entries(model: Evaluator, name: str) -> dict[str, int]:
    """The label and the coordinate of each entry of a variable, or of the one that is named."""
    assert model.prior
    columns = model.prior.columns
    variable = name
    if name not in columns:
        variable = next((x for x in columns if name.startswith(f"{x}[")), name)
    if variable not in columns:
        is_derived = name in layout_of(model).derived
        kind = "a Deterministic" if is_derived else "not a free variable of the model"
        raise ValueError(f"terms names {name!r}, which is {kind}. Choose from {list(columns)}.")

    labels = scalars_at(model, example_values(model), [variable])
    # A variable with fewer coordinates than entries has a joint prior, and is refused later.
    own = range(columns[variable].start, columns[variable].stop)
    entries = dict(zip(labels, own, strict=False))
    if name == variable:
        return entries
    if name not in entries:
        examples = list(entries)[:_NAMES_IN_A_MESSAGE]
        raise ValueError(f"terms names {name!r}, and the entries are named as in {examples}.")
    return {name: entries[name]}


def _of_bambi(model: Evaluator, design: "Design", wanted: list[str] | None) -> Terms:
    assert model.prior
    parts: dict[str, list[str]] = {}
    intercepts = []
    for predictor in design.predictors:
        terms = predictor.common_terms
        for term in terms:
            parts[term.slopes] = [x.slopes for x in terms if x.components < term.components]
        if not predictor.intercept:
            intercepts += [x.slopes for x in terms if x.spans_intercept][:1]
    always_kept = {*intercepts, *(part for name in intercepts for part in parts[name])}
    available = [name for name in parts if name not in always_kept]
    if not available:
        raise ValueError("The formula has no common term that a class could leave out.")

    names = available if wanted is None else wanted
    _require_distinct_and_few(names)
    for name in names:
        if name in always_kept:
            raise ValueError(f"{name!r} stands in for the intercept, so every class must keep it.")
        if name not in available:
            raise ValueError(f"terms names {name!r}, and the common terms are {available}.")
        if kept := [x for x in parts if name in parts[x] and x not in names]:
            raise ValueError(
                f"Every class keeps the interaction {kept[0]!r}, which needs {name!r}. Name both "
                "in terms, or neither."
            )
    coordinates = np.zeros((len(names), model.dimensions), bool)
    for row, name in zip(coordinates, names, strict=True):
        row[model.prior.columns[name]] = True
    needs = np.array([[other in parts[name] for other in names] for name in names])
    return Terms(names=names, coordinates=coordinates, needs=needs)
