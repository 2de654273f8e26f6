"""What the steps of one selection among terms share."""

from concurrent.futures import Executor
from dataclasses import dataclass

from gposterior._core.types import Array
from gposterior._methods.strategy import Strategy
from gposterior._selection.terms.family import TermFamily


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    family: TermFamily
    log_prior: Array
    """Of a class of each size."""
    strategy: Strategy
    budget: int
    seed: int
    """For the classes that are sampled alone."""
    executor: Executor | None
    progressbar: bool

    @property
    def eta(self) -> float:
        return self.strategy.eta if isinstance(self.strategy.eta, float) else 1.0
