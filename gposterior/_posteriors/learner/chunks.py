"""The rows that a learner has seen, kept in a few chunks so that adding a row is cheap."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array
from gposterior._models import new_data, rows
from gposterior._models.evaluator import Evaluator


class Chunk(NamedTuple):
    """Some consecutive rounds."""

    data: Any
    """In the form of the user's data: an array, a frame or a dict of arrays."""
    labels: pd.Index
    paid: Array
    """The learner's loss in each."""


def joined(chunks: list[Chunk]) -> Chunk:
    first, *rest = chunks
    return Chunk(
        data=rows.concatenate([chunk.data for chunk in chunks]),
        labels=first.labels.append([chunk.labels for chunk in rest]),
        paid=np.concatenate([chunk.paid for chunk in chunks]),
    )


def append_chunk(chunks: list[Chunk], chunk: Chunk) -> None:
    """Chunks merge like the digits of a binary counter, so each row is copied log T times."""
    chunks.append(chunk)
    while len(chunks) > 1 and len(chunks[-2].paid) < 2 * len(chunks[-1].paid):
        chunks[-2:] = [joined(chunks[-2:])]


def relabelled(model: Evaluator, labels: pd.Index) -> Evaluator:
    return replace(model, rows=replace(model.rows, labels=labels))


def model_on(template: Evaluator, chunks: list[Chunk]) -> Evaluator:
    """The problem on the rows of these chunks, in place of its own."""
    if not chunks:
        return new_data.blank(template)
    whole = joined(chunks)
    return relabelled(new_data.with_data(template, whole.data), whole.labels)
