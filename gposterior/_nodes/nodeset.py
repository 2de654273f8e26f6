"""Nodes as plain data, with where they came from, which decides how their errors are judged."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import pandas as pd

from gposterior._core.diagnostics import Diagnostic
from gposterior._core.loss import Loss
from gposterior._core.types import Array, Values

Kind: TypeAlias = Literal["experts", "points", "own", "sample", "grid", "adapted", "trace"]
"""Two kinds are the whole space: "experts", which are known by their position, and "points", of a
prior with no parameters. The rest stand in for a space. "own" nodes are a user's arrays,
and a "trace" is another program's draws of a posterior, whose replicates are its chains."""


@dataclass(frozen=True, eq=False)
class Adaptation:
    """What the sampler knows of the quality of adapted nodes."""

    mass_variance: Array
    """For each node, the variance of the log constant of its rung."""
    autocorrelation: Array
    """For each node, the correlation that its rung's moves failed to remove."""
    unmixed: float
    """That correlation and the conflicts between constants, summed over a replicate's rungs."""
    max_inverse_temperature: float
    """Of the sharpest posterior that was covered, as a rate on the raw loss."""
    losses: Array
    """A `loss_probe` of the problem that the nodes were adapted to."""
    poor_fits: float = 0.0
    """How many of a replicate's rungs were small, and fitted by no proposal."""
    log_prior_mass: float = 0.0
    """Of the part of the prior that floats can hold, if that is known."""
    no_floor: dict[str, int] = field(default_factory=dict)
    """For a `Strategy.key`, the most rows on which it was found to have no proper posterior."""


@dataclass(frozen=True, eq=False)
class Provenance:
    kind: Kind
    replicates: Array | None = None
    """Which independent replicate each node is from. Negative for a node with an exact mass."""
    prior: Array | None = None
    """A `prior_probe` of the prior that the masses stand for."""
    diagnostics: Sequence[Diagnostic] = ()
    adaptation: Adaptation | None = None
    axes: Sequence[int] = ()
    """The shape of a grid. An axis that lists every value of a discrete parameter is negative."""
    labels: pd.Index | None = None
    """Those that came with a user's nodes, to be matched to a table's columns."""
    flat: Sequence[str] = ()
    """The variables whose prior is improper. If there are any, the masses have no scale."""


@dataclass(frozen=True, eq=False)
class NodeSet:
    values: Values
    log_mass: Array
    """Normalised."""
    provenance: Provenance
    totals: dict[object, dict[Loss, Array]] = field(default_factory=dict)
    """The total losses that adapting left behind, under the `identity` of their model."""

    def __len__(self) -> int:
        return len(self.log_mass)

    @property
    def has_scale(self) -> bool:
        """Whether the masses stand for a proper prior. Without that there is no evidence or KL."""
        return not self.provenance.flat and self.provenance.kind != "trace"

    def no_floor(self, key: str) -> int:
        """The most rows on which the strategy with that key had no proper posterior."""
        adaptation = self.provenance.adaptation
        return adaptation.no_floor.get(key, 0) if adaptation else 0
