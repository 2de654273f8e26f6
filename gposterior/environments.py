"""The paper's experiments as tables of losses, and the quantities that its theorems speak of."""

import math
from typing import Any, Literal

import numpy as np

from gposterior._core import arguments
from gposterior._core.types import Array, Seed

__all__ = [
    "effective_experts",
    "fair_coins",
    "hadamard",
    "quantile_lower_bound",
    "semi_adversarial",
]

_MOST_CELLS = 500_000_000


def _table_shape(rounds: int, experts: int, least: int) -> tuple[int, int]:
    shape = (
        arguments.whole_number(rounds, "rounds", 0),
        arguments.whole_number(experts, "experts", least),
    )
    arguments.whole_number(shape[0] * shape[1], "The size of the table", 0, _MOST_CELLS)
    return shape


class _Periodic:
    """A table that repeats its rows and its columns, and makes only the rows that are asked for."""

    def __init__(self, period: Array, rounds: int, repeats: int) -> None:
        self._period, self._repeats = period, repeats
        self.shape = (rounds, period.shape[1] * repeats)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice) -> Array:
        chosen = np.asarray(range(len(self))[rows], int)
        return np.tile(self._period[chosen % len(self._period)], self._repeats)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        _table_shape(*self.shape, least=1)
        return np.asarray(self[:], dtype)


def hadamard(good: int = 16, *, repeats: int = 1, rounds: int = 32768) -> Any:
    """126 experts whose losses are the rows of ± a Hadamard matrix, with an edge for a few.

    Args:
        good: How many of the 126 lose a little less in every round.
        repeats: How many copies there are of every expert.
        rounds: The number of rounds.

    Returns:
        A table that makes its rows when they are read, so that any size fits in memory. It has a
        `shape` and takes slices of rows, and `np.asarray` makes all of it.

    Examples:
        >>> gpo.environments.hadamard(16, repeats=1000).shape
        (32768, 126000)
    """
    from scipy.linalg import hadamard as sylvester

    signs = sylvester(64, float)[1:]
    losses = np.vstack([-signs, signs]).T
    losses[:, : arguments.whole_number(good, "good", 0, 126)] -= 0.025
    repeats = arguments.whole_number(repeats, "repeats", most=arguments.MAX_NODES // 126)
    return _Periodic((losses + 1.025) / 2.025, arguments.whole_number(rounds, "rounds", 0), repeats)


def semi_adversarial(
    setting: Literal["stochastic", "semi", "adversarial"],
    *,
    experts: int = 1000,
    rounds: int = 10_000,
) -> Array:
    """Losses under which one expert, two, or all of them can be the best.

    `"stochastic"`: one loses 0.4, and the rest 0.5. `"semi"`: two lose (1, 0) and (0, 1) by turns,
    and the rest 0.6. `"adversarial"`: the two halves take turns in that way.

    Examples:
        >>> gpo.environments.semi_adversarial("semi", experts=3, rounds=2)
        array([[1. , 0. , 0.6],
               [0. , 1. , 0.6]])
    """
    if setting not in ("stochastic", "semi", "adversarial"):
        raise ValueError(f"setting must be 'stochastic', 'semi' or 'adversarial', not {setting!r}.")
    losses = np.full(_table_shape(rounds, experts, 2), 0.5 if setting == "stochastic" else 0.6)
    if setting == "stochastic":
        losses[:, 0] = 0.4
        return losses
    first, last = (1, 2) if setting == "semi" else (experts // 2, experts)
    even = np.arange(rounds)[:, None] % 2
    losses[:, :first], losses[:, first:last] = 1 - even, even
    return losses


def fair_coins(*, experts: int = 1024, rounds: int = 10_000, random_seed: Seed = None) -> Array:
    """Independent losses of 0 or 1, on which no method can beat `quantile_lower_bound`.

    Examples:
        >>> gpo.environments.fair_coins(experts=4, rounds=100, random_seed=1).shape
        (100, 4)
    """
    return (
        arguments.generator(random_seed)
        .integers(2, size=_table_shape(rounds, experts, 1))
        .astype(float)
    )


def quantile_lower_bound(eps: float, *, experts: int = 1024, rounds: int = 10_000) -> float:
    """The expected quantile regret that every method suffers on `fair_coins`, for `eps` below ¼.

    Examples:
        >>> round(gpo.environments.quantile_lower_bound(1 / 64), 1)
        101.9
    """
    experts, rounds = (
        arguments.whole_number(experts, "experts"),
        arguments.whole_number(rounds, "rounds"),
    )
    if not 1 / experts <= arguments.positive_number(eps, "eps") < 0.25:
        raise ValueError(f"The bound holds for eps from 1/experts to below 1/4, not for {eps}.")
    return math.sqrt(rounds / 2 * math.log(1 / (4 * eps))) - 2 * math.log(experts) - 2


def effective_experts(means: Any) -> tuple[int, float]:
    """N₀ and Δ₀ of the convex set of distributions that these mean losses span.

    N₀ counts the experts that are best under some mixture. Δ₀ is the least gap, over mixtures,
    between the best expert and the best of those that never are; it is infinite if there are none.

    Args:
        means: One row for each distribution, with every expert's mean loss under it.

    Examples:
        The third expert is best only under a mixture, and the fourth never is.

        >>> count, gap = gpo.environments.effective_experts([[1, 0, 0.4, 0.6], [0, 1, 0.4, 0.6]])
        >>> count, round(gap, 6)
        (3, 0.2)
    """
    from scipy.optimize import linprog

    means = np.atleast_2d(np.asarray(means, float))
    if means.ndim != 2 or not means.size or not np.isfinite(means).all():
        raise ValueError(
            "means must be finite, with a row for each distribution and a column for each expert."
        )
    distinct, copies = np.unique(means, axis=1, return_counts=True)
    scale, size = np.ptp(distinct) or 1.0, len(means)

    def least_gap(own: Array) -> float:
        """The least s such that, under some mixture, no expert is more than s ahead of this one."""
        ahead = np.column_stack([(own - distinct.T) / scale, -np.ones(len(copies))])
        cost = np.eye(size + 1)[-1]
        return float(linprog(cost, ahead, np.zeros(len(copies)), [1 - cost], [1]).fun)

    gaps = np.array([least_gap(own) for own in distinct.T])
    effective = gaps < 1e-9
    return int(copies[effective].sum()), float(scale * gaps[~effective].min(initial=math.inf))
