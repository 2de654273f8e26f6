"""The series of a table, which may be interleaved, such as one for each shop."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.types import Array


class Grouping(NamedTuple):
    """Series s is the rows `order[edges[s]:edges[s + 1]]`."""

    order: Array
    edges: Array

    @classmethod
    def of(cls, keys: list[Array], size: int) -> "Grouping":
        """Rows are of one series if they have the same integer code in every key."""
        if not keys:
            return cls(np.arange(size), np.array([0, size]))
        codes = keys[0]
        for key in keys[1:]:
            codes = pd.factorize(codes * size + key)[0]
        counts = np.bincount(codes)
        narrow = codes.astype(np.min_scalar_type(len(counts)))  # NumPy sorts these in linear time.
        return cls(np.argsort(narrow, kind="stable"), np.append(0, np.cumsum(counts)))

    @property
    def first_series(self) -> Array:
        return self.order[: self.edges[1]]

    def codes(self) -> Array:
        """The number of each row's series."""
        codes = np.empty(len(self.order), int)
        codes[self.order] = np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))
        return codes

    def places(self) -> Array:
        """Each row's place in its series."""
        starts = np.repeat(self.edges[:-1], np.diff(self.edges))
        places = np.empty(len(self.order), int)
        places[self.order] = np.arange(len(places)) - starts
        return places
