"""Limits on the size of a job, and checks of plain arguments."""

import math
from numbers import Integral, Real

import numpy as np

from gposterior._core.types import Seed

MAX_NODES = 50_000_000
MAX_NODE_VALUES = 500_000_000
MAX_BUDGET = 2_000_000
MAX_DIMENSIONS = 5000
MAX_PLAIN_DIMENSIONS = 500
MAX_CLASSES = 1_000
MAX_GAUSS_POINTS = 10_000


def whole_number(value: object, name: str, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    number = int(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}.")
    if number > most:
        raise ValueError(f"{name} is {number:,}, past the limit of {most:,}.")
    return number


def positive_number(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a positive number, not {value!r}.")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}.")
    return float(value)


def probability(value: object, name: str) -> float:
    number = positive_number(value, name)
    if number >= 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value}.")
    return number


def node_count(nodes: int, dimensions: int, what: str) -> None:
    """Refuse a set of nodes that would be too large, before it is made."""
    if nodes > MAX_NODES or nodes * dimensions > MAX_NODE_VALUES:
        size = f"{nodes:,}" if nodes < 10**30 else f"about 10^{math.log10(nodes):.0f}"
        raise ValueError(
            f"{what} would have {size} nodes in {dimensions} dimensions. The limits are "
            f"{MAX_NODES:,} nodes and {MAX_NODE_VALUES:,} values. Ask for fewer, or use the "
            "default adapted nodes."
        )


def generator(random_seed: Seed) -> np.random.Generator:
    if not (random_seed is None or isinstance(random_seed, np.random.Generator)):
        random_seed = whole_number(random_seed, "random_seed", least=0)
    return np.random.default_rng(random_seed)


def child(rng: np.random.Generator) -> np.random.Generator:
    """An independent stream that depends on the state of `rng` alone, so that it can be saved."""
    return np.random.default_rng(rng.integers(2**63, size=4))
