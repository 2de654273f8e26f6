"""The same model on other rows, with a clear refusal from a source that cannot do that."""

from dataclasses import replace
from typing import Any

from gposterior._core.rows import NO_ROWS
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import KeepsData, Losses, Predicts, TakesRows
from gposterior._models.union import Union


def _like(model: Evaluator, source: Losses) -> Evaluator:
    return Evaluator(source, source.rows, class_label=model.class_label)


def with_rows(model: Evaluator, rows: Any) -> Evaluator:
    if isinstance(model, Union):
        raise TypeError("New rows belong to one class: use selection.posterior(label).")
    if not isinstance(model.source, TakesRows):
        raise TypeError(f"A {type(model.source).__name__} cannot take new rows.")
    return _like(model, model.source.with_rows(rows))


def for_scoring(model: Evaluator, rows: Any) -> Evaluator:
    if isinstance(model.source, Predicts):
        return _like(model, model.source.for_scoring(rows))
    return with_rows(model, rows)


def predictor(model: Evaluator) -> Predicts:
    if not isinstance(model.source, Predicts):
        raise TypeError(
            "predict needs a PyMC or Bambi model, since a loss alone does not say how outcomes "
            "are distributed. Use expect, or log_predictive for rows that have their outcome."
        )
    return model.source


def data_keeper(model: Evaluator) -> KeepsData:
    if not isinstance(model.source, KeepsData):
        raise TypeError(f"A Learner cannot gather the rows of a {type(model.source).__name__}.")
    return model.source


def with_data(model: Evaluator, data: Any) -> Evaluator:
    return _like(model, data_keeper(model).with_data(data))


def blank(model: Evaluator) -> Evaluator:
    """The same parameters, before any rows."""
    source = model.source.blank() if isinstance(model.source, KeepsData) else model.source
    return replace(_like(model, source), rows=NO_ROWS)
