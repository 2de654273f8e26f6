"""Reading what a `Combiner` is given: its experts' names, one row of forecasts, and an outcome."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core import labelled
from gposterior._core.arguments import MAX_NODES, whole_number
from gposterior._core.types import Array
from gposterior._forecasts.tables.frames import numbers


def read_experts(experts: Any) -> pd.Index:
    if isinstance(experts, int | np.integer):
        return pd.RangeIndex(whole_number(experts, "The number of experts", most=MAX_NODES))
    is_table = isinstance(experts, pd.DataFrame | Mapping | set | frozenset)
    if is_table or not pd.api.types.is_list_like(experts) or getattr(experts, "ndim", 1) != 1:
        raise TypeError(
            "experts must be their number, or a list of names such as forecasts.columns, not "
            f"{type(experts).__name__}."
        )
    names = experts.copy() if isinstance(experts, pd.Index) else pd.Index(list(experts))
    if names.empty or names.has_duplicates:
        raise ValueError("The experts need names, one or more, that differ from each other.")
    return names


def read_outcome(outcome: Any) -> float:
    if np.ndim(outcome):
        raise ValueError(f"outcome must be one number, and has the shape {np.shape(outcome)}.")
    scalar = np.asarray(labelled.unmasked(outcome, "outcome"))[()]
    return float(_floats([scalar], "outcome")[0])


def read_forecasts(forecasts: Any, experts: pd.Index) -> tuple[pd.Index, Array]:
    """The experts, with any that join, and a forecast or NaN for each."""
    row = labelled.native(labelled.unmasked(forecasts, "forecasts"))
    if isinstance(row, pd.DataFrame) and len(row) == 1:
        row = row.iloc[0]
    if isinstance(row, Mapping):
        return _by_name(list(row), _floats(list(row.values()), "forecasts"), experts)
    if isinstance(row, pd.Series) and labelled.has_labels(row.index):
        return _by_name(row.index.tolist(), numbers(row, "forecasts"), experts)
    if np.shape(row) != (len(experts),):
        raise ValueError(
            f"forecasts must be one row, with an entry for each of the {len(experts):,} experts, "
            f"not of shape {np.shape(row)}. Give a dict to add or leave out an expert."
        )
    values = _floats(row, "forecasts")
    # The experts' own names may be 0, 1, 2, … in some other order.
    if isinstance(row, pd.Series) and set(experts) == set(row.index):
        return _by_name(row.index.tolist(), values, experts)
    return experts, values


def _by_name(names: list[Hashable], values: Array, experts: pd.Index) -> tuple[pd.Index, Array]:
    if len(set(names)) < len(names):
        raise ValueError("An expert appears twice in forecasts.")
    positions = {name: k for k, name in enumerate(experts.tolist())}
    if joining := [name for name in names if name not in positions]:
        if not labelled.has_labels(experts) and any(isinstance(name, str) for name in joining):
            raise ValueError(
                f"The experts have no names, so {joining[0]!r} cannot be matched. Make the "
                "Combiner with a list of names, or give an array."
            )
        positions |= {name: k for k, name in enumerate(joining, len(experts))}
        experts = pd.Index(list(positions))
    row = np.full(len(experts), math.nan)
    row[[positions[name] for name in names]] = values
    return experts, row


def _floats(values: Any, what: str) -> Array:
    # The usual cases, for which making a Series would take most of a call's time.
    if isinstance(values, list) and all(isinstance(x, float) for x in values):
        return np.array(values, float)
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        return values.astype(float)
    return numbers(pd.Series(values), what)
