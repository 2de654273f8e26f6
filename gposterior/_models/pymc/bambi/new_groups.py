"""Rows of groups that the data did not have. Their effects are drawn from the groups' distribution.

Given the scales, groups are exchangeable. So such a row is computed as if it were of a known group,
at parameter values in which all the effects of that factor have been drawn afresh.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.replace import vectorize_graph
from scipy import special

from gposterior._core.rows import Rows
from gposterior._core.types import Array, Values, named
from gposterior._models.protocols import Outcomes, Simulated
from gposterior._models.pymc.bambi.design import Design, GroupTerm
from gposterior._models.pymc.draws import Drawing
from gposterior._models.pymc.effects import parents_of
from gposterior._models.pymc.losses import GraphLosses
from gposterior._models.pymc.rewrite import with_inputs
from gposterior._models.pymc.symbolic import Model

_DRAWN_GROUPS = 8
"""A row's density at a node is averaged over so many draws of its group's effects."""
_BLOCK_CELLS = 2**21


class FreshEffects:
    """Draws of a term's free variable from its prior, given its parents at each node."""

    def __init__(self, term: GroupTerm, model: Model) -> None:
        self.name = term.offset or term.effects
        variable = model[self.name]
        node = variable.owner
        parameters = list(node.op.dist_params(node)) if variable in model.free_RVs else []
        if not parameters or any(
            x.ndim == variable.ndim and not x.broadcastable[0] for x in parameters
        ):
            raise ValueError(
                f"The rows have a group of {term.factor!r} that the data did not have, and the "
                f"prior of {term.effects!r} is not one distribution that all groups share."
            )
        self.parents = parents_of(parameters, model.free_RVs)
        at_nodes = {x: pt.tensor(dtype=x.dtype, shape=(None, *x.type.shape)) for x in self.parents}
        aligned = [pt.atleast_Nd(x, n=variable.ndim).copy() for x in parameters]
        batched = dict(zip(parameters, vectorize_graph(aligned, at_nodes), strict=True))
        shape = pt.tensor(dtype="int64", shape=(1 + variable.ndim,))
        rebuilt = with_inputs(variable, [batched.get(x, x) for x in node.inputs])
        self.draw = Drawing([shape, *at_nodes.values()], [change_dist_size(rebuilt, shape)])

    def __call__(self, values: Mapping[str, Array], rng: np.random.Generator) -> Array:
        parents = [values[x.name] for x in self.parents]
        return self.draw(rng, np.array(values[self.name].shape), *parents)[0]


@dataclass(frozen=True, eq=False)
class Pattern:
    """The rows whose groups are new in the same factors."""

    positions: Array
    terms: Sequence[GroupTerm]
    effects: Sequence[FreshEffects]

    def arrays(self, arrays: Mapping[str, Array], copies: int) -> dict[str, Array]:
        """Its rows, each so many times, with a group of the data in place of each new one."""
        repeated = {
            name: np.repeat(x[self.positions], copies, axis=0) for name, x in arrays.items()
        }
        for term in self.terms:
            repeated[term.groups.name] = np.tile(np.arange(copies), len(self.positions))
        return repeated

    def values(self, values: Values, rng: np.random.Generator) -> Values:
        return named(values) | {x.name: x(named(values), rng) for x in self.effects}

    def span(self, rows: range) -> range:
        """Those of its own rows that lie in a span of all the rows."""
        return range(*np.searchsorted(self.positions, [rows.start, rows.stop]).tolist())

    def copies(self) -> int:
        sizes = [int(x.groups.own().max()) + 1 for x in self.terms]
        return min(_DRAWN_GROUPS, *sizes) if sizes else 1


def unseen_terms(design: Design, arrays: Mapping[str, Array]) -> list[GroupTerm]:
    return [x for x in design.group_terms if (arrays[x.groups.name] < 0).any()]


def patterns(design: Design, arrays: Mapping[str, Array]) -> list[Pattern]:
    terms = unseen_terms(design, arrays)
    effects = [FreshEffects(x, design.pymc_model) for x in terms]
    is_new = np.column_stack([arrays[x.groups.name] < 0 for x in terms])
    kinds, kind_of_row = np.unique(is_new, axis=0, return_inverse=True)
    return [
        Pattern(
            positions=np.flatnonzero(kind_of_row.ravel() == k),
            terms=[terms[j] for j in np.flatnonzero(kind)],
            effects=[effects[j] for j in np.flatnonzero(kind)],
        )
        for k, kind in enumerate(kinds)
    ]


def _in_order(parts: Sequence[tuple[Array, Array]]) -> Array:
    """Each part is some rows' positions and their results."""
    positions, results = zip(*parts, strict=True)
    return np.concatenate(results)[np.argsort(np.concatenate(positions))]


class IntegratedLoss:
    """The loss of each row, with the effects of its new groups integrated out."""

    def __init__(
        self,
        row_patterns: Sequence[Pattern],
        arrays: Mapping[str, Array],
        labels: pd.Index,
        loss_of: Callable[[dict[str, Array]], GraphLosses],
    ) -> None:
        self.parts = [(x, x.copies(), loss_of(x.arrays(arrays, x.copies()))) for x in row_patterns]
        self.rows = Rows(labels)

    def losses(self, values: Values, start: int, stop: int) -> Array:
        rng = np.random.default_rng(0)  # A score has no seed, and is the same each time.
        parts = []
        for pattern, copies, source in self.parts:
            redrawn = pattern.values(values, rng)
            if rows := pattern.span(range(start, stop)):
                each = source.losses(redrawn, rows.start * copies, rows.stop * copies)
                total = special.logsumexp(-each.reshape(len(rows), copies, -1), axis=1)
                parts.append((pattern.positions[rows], math.log(copies) - total))
        return _in_order(parts)

    def block_rows(self, nodes: int) -> int:
        """Each block draws the effects again, so blocks are large."""
        return max(_BLOCK_CELLS // nodes, 1)


class NewGroupOutcomes:
    """`Outcomes` in which each draw has its own effects for the new groups."""

    def __init__(
        self,
        row_patterns: Sequence[Pattern],
        arrays: Mapping[str, Array],
        labels: pd.Index,
        outcomes_of: Callable[[dict[str, Array]], Outcomes],
    ) -> None:
        self.parts = [(x, outcomes_of(x.arrays(arrays, 1))) for x in row_patterns]
        self.labels = labels
        self.categories = self.parts[0][1].categories
        self.is_integer = self.parts[0][1].is_integer

    def _within(self, rows: range) -> Iterator[tuple[Pattern, Outcomes, range]]:
        for pattern, outcomes in self.parts:
            if span := pattern.span(rows):
                yield pattern, outcomes, span

    def simulate(
        self, values: Values, rows: range, size: int, rng: np.random.Generator
    ) -> Simulated:
        parts = [
            (pattern.positions[span], own.simulate(pattern.values(values, rng), span, size, rng))
            for pattern, own, span in self._within(rows)
        ]
        return Simulated(
            draws=_in_order([(positions, x.draws) for positions, x in parts]),
            means=_in_order([(positions, x.means) for positions, x in parts]),
            tail_index=min(x.tail_index for _, x in parts),
        )

    def probabilities(
        self, values: Values, rows: range, size: int, rng: np.random.Generator
    ) -> Array:
        parts = []
        for pattern, own, span in self._within(rows):
            probabilities = own.probabilities(pattern.values(values, rng), span, size, rng)
            parts.append((pattern.positions[span], probabilities))
        return _in_order(parts)

    def allows(self, values: Values, outcomes: Array) -> Array:
        parts = [(x.positions, own.allows(values, outcomes[x.positions])) for x, own in self.parts]
        return _in_order(parts)
