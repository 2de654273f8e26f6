"""The independent units of a hierarchy: its groups, each with its rows and its own effects.

They are found by changing one effect at a time, and seeing which terms of the model change. That
gives a graph in which each effect is linked to some rows and some terms of the prior. Each of its
connected components is a group. If that leaves one giant group, the effects cross each other, and
they are split into two sets that each have groups of their own.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gposterior._core.types import Array, Values, named
from gposterior._fits.fit import Groups
from gposterior._models.evaluator import Evaluator

_MOST_CELLS = 2**22
"""Terms times changed entries that are evaluated in one call."""
_FEWEST_ENTRIES = 8
_FEWEST_GROUPS = 1.5
"""In effect. Fewer are one giant group, with perhaps a few stray ones."""
_MOST_CROSSED_VARIABLES = 8


class _Links(NamedTuple):
    """What depends on each entry of one variable. Each matrix has a column for each entry."""

    rows: sparse.csr_array
    prior_terms: dict[str, sparse.csr_array]
    potentials: list[str]
    """The terms that are named for no variable."""


def effect_links(model: Evaluator, typical: Values) -> dict[str, _Links]:
    """For each variable of groups' effects. `typical` are a few draws of a posterior."""
    assert model.prior
    variables = named(typical)
    candidates = {name: _links(model, variables, name) for name in model.prior.group_level}
    effects = {name: x for name, x in candidates.items() if not _is_shared(name, x)}
    return effects if any(x.rows.nnz for x in effects.values()) else {}


def find_groups(effects: dict[str, _Links], clusters: Sequence[Array]) -> list[Groups]:
    """In one way or two, and in none if there are no effects.

    Groups and clusters that share a row become one unit, unless they cross.
    """
    if not effects:
        return []
    joined = _joined(effects, clusters)
    is_crossed = len(clusters) > 1 or _effective_count(joined) < _FEWEST_GROUPS
    if not is_crossed or len(effects) > _MOST_CROSSED_VARIABLES:
        return [joined]
    candidates = [[joined], *_splits(effects, clusters)]
    return max(candidates[::-1], key=lambda ways: min(map(_effective_count, ways)))


def _effective_count(groups: Groups) -> float:
    shares = np.bincount(groups.rows) / len(groups.rows)
    return float(1 / (shares @ shares))


def _splits(effects: dict[str, _Links], clusters: Sequence[Array]) -> Iterator[list[Groups]]:
    """Every way to deal the variables to two sides. The two sides get a column of clusters each."""
    for sides in itertools.product((0, 1), repeat=len(effects)):
        side_of = dict(zip(effects, sides, strict=True))
        parts = [{name: x for name, x in effects.items() if side_of[name] == k} for k in (0, 1)]
        is_parent_across = any(
            links.prior_terms[term].nnz and side != side_of[name]
            for name, links in effects.items()
            for term, side in side_of.items()
        )
        ways = [(parts[k], clusters[k : k + 1]) for k in (0, 1)]
        if not is_parent_across and all(part or own for part, own in ways):
            yield [_joined(part, own) for part, own in ways]


def _joined(effects: dict[str, _Links], clusters: Sequence[Array]) -> Groups:
    if not effects:
        return Groups(rows=clusters[0], effects={}, prior_terms={})
    rounds = next(iter(effects.values())).rows.shape[0]
    # The terms that can belong to a group are the effects' priors, and the potentials.
    first = next(iter(effects.values()))
    all_terms = first.prior_terms
    terms = [name for name in all_terms if name in effects or name in first.potentials]
    blocks = [[x.rows for x in effects.values()]]
    blocks += [[x.prior_terms[term] for x in effects.values()] for term in terms]
    numbers = _group_numbers(sparse.block_array(blocks), clusters, rounds)

    term_sizes = [all_terms[term].shape[0] for term in terms]
    effect_sizes = [x.rows.shape[1] for x in effects.values()]
    ends = np.cumsum([rounds, sum(term_sizes), sum(effect_sizes)])
    of_rows, of_terms, of_effects, _ = np.split(numbers, ends)
    return Groups(
        rows=of_rows,
        effects=_by_name(of_effects, list(effects), effect_sizes),
        prior_terms=_by_name(of_terms, terms, term_sizes),
    )


def _by_name(numbers: Array, names: list[str], sizes: list[int]) -> dict[str, Array]:
    parts = np.split(numbers, np.cumsum(sizes, dtype=int))[:-1]
    return dict(zip(names, parts, strict=True))


def _group_numbers(links: sparse.sparray, clusters: Sequence[Array], rounds: int) -> Array:
    """The group of each term, each effect and each cluster, in that order.

    `links` is terms by effects, and its first terms are the rows of the data. Groups are numbered
    in the order of their first rows, and one with no rows is -1.
    """
    for numbers in clusters:
        shape = (links.shape[0], numbers.max() + 1)
        membership = sparse.coo_array((np.ones(rounds), (np.arange(rounds), numbers)), shape)
        links = sparse.hstack([links, membership])
    graph = sparse.block_array([[None, links], [links.T, None]])
    _, components = connected_components(graph)
    with_rows = list(dict.fromkeys(components[:rounds].tolist()))
    numbers = np.full(components.max() + 1, -1)
    numbers[with_rows] = np.arange(len(with_rows))
    return numbers[components]


def _links(model: Evaluator, typical: dict[str, Array], name: str) -> _Links:
    assert model.prior
    draws = typical[name].reshape(len(typical[name]), -1)
    size = draws.shape[1]
    # Each entry moves from its first draw to its furthest, which is sure to be a valid value.
    furthest = draws[abs(draws - draws[0]).argmax(axis=0), np.arange(size)]
    step = max(_MOST_CELLS // (model.rounds + model.prior.dimensions), _FEWEST_ENTRIES)

    rows = []
    prior_terms: dict[str, list[sparse.csr_array]] = {}
    for start in range(0, size, step):
        entries = np.arange(start, min(start + step, size))
        # Node 0 is the first draw, and each later node differs from it in one entry.
        values = {key: np.repeat(x[:1], 1 + len(entries), axis=0) for key, x in typical.items()}
        values[name].reshape(-1, size)[1 + np.arange(len(entries)), entries] = furthest[entries]
        rows.append(_changes(model.at(values)(0, model.rounds)))
        for term, log_density in model.prior.log_densities(values).items():
            by_node = log_density.reshape(len(log_density), -1).T
            prior_terms.setdefault(term, []).append(_changes(by_node))
    return _Links(
        rows=_side_by_side(rows),
        prior_terms={term: _side_by_side(parts) for term, parts in prior_terms.items()},
        potentials=[term for term in prior_terms if term not in typical],
    )


def _changes(terms: Array) -> sparse.csr_array:
    """Where each later column differs from the first by more than rounding."""
    return sparse.csr_array(~np.isclose(terms[:, 1:], terms[:, :1], rtol=1e-11, atol=1e-13))


def _side_by_side(parts: Sequence[sparse.csr_array]) -> sparse.csr_array:
    return sparse.hstack(parts, format="csr", dtype=float)


def _is_shared(name: str, links: _Links) -> bool:
    """Coefficients with a shrinkage prior, or of a basis, bear on most rows and are no group's."""
    other_priors = [x for term, x in links.prior_terms.items() if term != name]
    for matrix in (links.rows, *other_priors):
        if matrix.nnz and matrix.shape[0] > 1:
            return matrix.nnz > np.prod(matrix.shape) / 2
    return False
