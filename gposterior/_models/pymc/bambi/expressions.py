"""A formula's expressions on new rows, with the meaning that they had on the model's own data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gposterior._core.types import Array


@dataclass(frozen=True, eq=False)
class Expression:
    title: str
    """As the formula has it."""
    data: pd.DataFrame
    """The columns of the model's own data that it reads."""
    compute: Callable[[pd.DataFrame], Any]
    is_plain: bool = False
    """Whether it calls no function, so that it cannot depend on other rows."""
    may_be_infinite: bool = False

    @cached_property
    def own(self) -> Array:
        return self._at(_with_numpy_dtypes(self.data))

    def on(self, rows: pd.DataFrame) -> Array:
        if missing := [name for name in self.data if name not in rows]:
            reader = "the formula" if self.is_plain else self.title
            raise ValueError(f"The rows lack the columns {missing}, which {reader} needs.")
        own, new = _alike(self.data, rows[list(self.data)])
        values = self._at(new) if self.is_plain else self._beside(own, new)
        is_valid = ~np.isnan(values) if self.may_be_infinite else np.isfinite(values)
        if not is_valid.all():
            at = tuple(np.argwhere(~is_valid)[0])
            raise ValueError(f"{self.title} is {values[at]} in new row {rows.index[at[0]]}.")
        return values

    def _at(self, rows: pd.DataFrame) -> Array:
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(self.compute(rows), float)
        except AssertionError as error:  # Bambi's transformations check their input so.
            raise ValueError(f"{self.title} cannot take the new rows. {error}") from error
        if values.ndim and len(values) != len(rows):
            raise ValueError(
                f"{self.title} reads an array that is not a column of the data, so new rows have "
                "no value for it. Make it a column."
            )
        return values if values.ndim else np.full(len(rows), values)

    def _beside(self, own: pd.DataFrame, new: pd.DataFrame) -> Array:
        """After the model's own rows, which must keep their values, in either order."""
        both = pd.concat([own, new], ignore_index=True)
        forward = self._at(both)
        backward = self._at(both[::-1].reset_index(drop=True))[::-1]
        if not (_is_same(forward[: len(own)], self.own) and _is_same(backward, forward)):
            raise ValueError(
                f"{self.title} depends on a whole column, as a mean or a lag does, so it does not "
                "mean for new rows what it meant for the data. Use center() or scale(), which "
                "keep the data's figures, or compute it as a column before you build the model."
            )
        return forward[len(own) :]


def _is_same(first: Array, second: Array) -> bool:
    rounding = 1e-12 * abs(second[np.isfinite(second)]).max(initial=0)
    return first.shape == second.shape and np.allclose(first, second, 1e-12, rounding, True)


def level_codes(values: Any, levels: Sequence[Any]) -> Array:
    """Each value's position among the levels, or -1."""
    return pd.Index(levels, dtype=object).get_indexer(pd.Index(np.asarray(values, object)))


def known_level_codes(values: Any, levels: Sequence[Any], title: str) -> Array:
    codes = level_codes(values, levels)
    if (codes < 0).any():
        unknown = np.asarray(values, object)[codes.argmin()]
        raise ValueError(
            f"The rows have the level {unknown!r} of {title}, and the data had only "
            f"{list(levels)[:20]}. The model has no parameter for it."
        )
    return codes


def _with_numpy_dtypes(frame: pd.DataFrame) -> pd.DataFrame:
    """Nullable and Arrow columns of numbers, which have no gaps here, become NumPy's."""
    nullable = {k: x.numpy_dtype for k, x in frame.dtypes.items() if _is_nullable_number(x)}
    return frame.astype(nullable) if nullable else frame


def _is_nullable_number(dtype: Any) -> bool:
    return hasattr(dtype, "numpy_dtype") and dtype.kind in "fiub"


def _holds_text(column: pd.Series) -> bool:
    is_coded = isinstance(column.dtype, pd.CategoricalDtype)
    return pd.api.types.is_string_dtype(column.cat.categories if is_coded else column)


def _alike(own: pd.DataFrame, new: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both frames, with dtypes that can be joined."""
    if (gaps := np.argwhere(new.isna().to_numpy())).size:
        row, column = gaps[0]
        raise ValueError(
            f"{new.columns[column]!r} is NaN in new row {new.index[row]}. Fill it, or drop the row."
        )
    own = _with_numpy_dtypes(own)
    new = _with_numpy_dtypes(new.infer_objects())
    for name, column in own.items():
        if len(new) and _holds_text(column) != _holds_text(new[name]):
            raise TypeError(
                f"{name!r} has values such as {column.iloc[:1].tolist()[0]!r} in the data, and "
                f"{new[name].iloc[:1].tolist()[0]!r} in the new rows. Give them the same type."
            )
        if isinstance(column.dtype, pd.CategoricalDtype):
            values = new[name].astype(object)
            unseen = values[~values.isin(column.cat.categories)].unique()
            dtype = column.cat.add_categories(unseen).dtype
            own = own.astype({name: dtype})
            new = new.astype({name: object}).astype({name: dtype})
        elif not len(new) or (column.dtype == bool and new[name].isin([0, 1]).all()):
            new = new.astype({name: column.dtype})
        elif not _holds_text(column):
            new = new.astype({name: np.asarray(new[name]).dtype})
    return own, new
