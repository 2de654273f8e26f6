"""Which coordinates of a prior have a location and a scale that other coordinates set."""

from typing import NamedTuple

import numpy as np

from gposterior._core.types import Array


class Hierarchy(NamedTuple):
    """Each child stands for an effect θ = m + s z, with z standard.

    Both m and log s are linear in its parents, which are not children that come after it.
    """

    children: Array
    centred: Array
    """Whether the child's coordinate is θ. If not, it is z."""
    intercepts: Array
    """Children by (m, log s)."""
    starts: Array
    """Child j has the links starts[j] to starts[j + 1]."""
    parents: Array
    slopes: Array
    """Links by (m, log s)."""

    @classmethod
    def empty(cls) -> "Hierarchy":
        no_indices = np.zeros(0, np.int64)
        no_pairs = np.zeros((0, 2))
        return cls(
            children=no_indices,
            centred=np.zeros(0, bool),
            intercepts=no_pairs,
            starts=np.zeros(1, np.int64),
            parents=no_indices,
            slopes=no_pairs,
        )
