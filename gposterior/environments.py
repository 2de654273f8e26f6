"""The paper's experiments as tables of losses, and the quantities that its theorems speak of."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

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
_HADAMARD_ORDER = 64
_HADAMARD_EXPERTS = 2 * (_HADAMARD_ORDER - 1)
"""Each row of the matrix but the constant one, with either sign."""
_EDGE = 0.025
"""What a good expert gains in each round, on losses of ±1."""
_TIE = 1e-9
"""A gap so small, as a share of the range of the mean losses, is the solver's rounding."""


def _table_shape(rounds: int, experts: int, fewest_experts: int) -> tuple[int, int]:
    rounds = arguments.whole_number(rounds, "rounds", least=0)
    experts = arguments.whole_number(experts, "experts", least=fewest_experts)
    arguments.whole_number(rounds * experts, "The size of the table", least=0, most=_MOST_CELLS)
    return rounds, experts


class _Periodic:
    """A table that repeats its rows and its columns, and makes only the rows that are asked for."""

    def __init__(self, period: Array, rounds: int, repeats: int) -> None:
        self._period = period
        self._repeats = repeats
        self.shape = (rounds, period.shape[1] * repeats)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice) -> Array:
        chosen = np.asarray(range(len(self))[rows], int)
        return np.tile(self._period[chosen % len(self._period)], self._repeats)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        _table_shape(*self.shape, fewest_experts=1)  # The whole may be too large.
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

    good = arguments.whole_number(good, "good", least=0, most=_HADAMARD_EXPERTS)
    most_repeats = arguments.MAX_NODES // _HADAMARD_EXPERTS
    repeats = arguments.whole_number(repeats, "repeats", most=most_repeats)
    rounds = arguments.whole_number(rounds, "rounds", least=0)
    signs = sylvester(_HADAMARD_ORDER, float)[1:]
    losses = np.vstack([-signs, signs]).T
    losses[:, :good] -= _EDGE
    unit_losses = (losses + (1 + _EDGE)) / (2 + _EDGE)
    return _Periodic(unit_losses, rounds, repeats)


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
    shape = _table_shape(rounds, experts, fewest_experts=2)
    if setting == "stochastic":
        losses = np.full(shape, 0.5)
        losses[:, 0] = 0.4
        return losses
    taking_turns = 2 if setting == "semi" else experts
    half = taking_turns // 2
    parity = np.arange(rounds)[:, None] % 2
    losses = np.full(shape, 0.6)
    losses[:, :half] = 1 - parity
    losses[:, half:taking_turns] = parity
    return losses


def fair_coins(*, experts: int = 1024, rounds: int = 10_000, random_seed: Seed = None) -> Array:
    """Independent losses of 0 or 1, on which no method can beat `quantile_lower_bound`.

    Examples:
        >>> gpo.environments.fair_coins(experts=4, rounds=100, random_seed=1).shape
        (100, 4)
    """
    rng = arguments.generator(random_seed)
    shape = _table_shape(rounds, experts, fewest_experts=1)
    return rng.integers(2, size=shape).astype(float)


def quantile_lower_bound(eps: float, *, experts: int = 1024, rounds: int = 10_000) -> float:
    """The expected quantile regret that every method suffers on `fair_coins`, for `eps` below ¼.

    Examples:
        >>> round(gpo.environments.quantile_lower_bound(1 / 64), 1)
        101.9
    """
    experts = arguments.whole_number(experts, "experts")
    rounds = arguments.whole_number(rounds, "rounds")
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
    scale = np.ptp(distinct) or 1.0
    # The variables of each linear program are the weights of the mixture, and then s.
    only_s = np.eye(len(means) + 1)[-1]

    def least_gap(expert: Array) -> float:
        """The least s such that, under some mixture, no expert is more than s ahead of this one."""
        leads = (expert - distinct.T) / scale
        solution = linprog(
            only_s,
            A_ub=np.column_stack([leads, -np.ones(len(leads))]),
            b_ub=np.zeros(len(leads)),
            A_eq=[1 - only_s],
            b_eq=[1],
        )
        return float(solution.fun)

    gaps = np.array([least_gap(expert) for expert in distinct.T])
    is_effective = gaps < _TIE
    count = int(copies[is_effective].sum())
    return count, float(scale * gaps[~is_effective].min(initial=math.inf))
