"""The independent units of a hierarchy: its groups, each with its rows and its own effects.

They are found by changing one effect at a time, and seeing which terms of the model change.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gposterior._core.types import Array, Values, named
from gposterior._fits.fit import Groups
from gposterior._models.evaluator import Evaluator

_CELLS = 2**22


def find_groups(model: Evaluator, typical: Values, clusters: Array | None) -> Groups | None:
    """None if the model has no effects of groups. `typical` are a few draws of a posterior.

    Groups and clusters that share a row become one unit.
    """
    assert model.prior
    links = {name: _links(model, named(typical), name) for name in model.prior.group_level}
    links = {name: x for name, x in links.items() if not _is_shared(name, x)}
    if not any(x[None].nnz for x in links.values()):
        return None
    kinds = [
        None,
        *(x for x in next(iter(links.values())) if x in links or x and x not in named(typical)),
    ]
    touched = sparse.block_array([[x[kind] for x in links.values()] for kind in kinds])
    if clusters is not None:
        shape = touched.shape[0], clusters.max() + 1
        own = sparse.coo_array(
            (np.ones(len(clusters)), (np.arange(len(clusters)), clusters)), shape
        )
        touched = sparse.hstack([touched, own])
    parts = connected_components(sparse.block_array([[None, touched], [touched.T, None]]))[1]
    with_rows = list(dict.fromkeys(parts[: model.rounds].tolist()))
    numbers = np.full(parts.max() + 1, -1)
    numbers[with_rows] = np.arange(len(with_rows))
    first = next(iter(links.values()))
    sizes = [*(first[x].shape[0] for x in kinds), *(x[None].shape[1] for x in links.values())]
    rows, *rest = np.split(numbers[parts], np.cumsum(sizes))
    terms = dict(zip(filter(None, kinds), rest, strict=False))
    return Groups(rows, dict(zip(links, rest[len(terms) :], strict=False)), terms)


def _links(
    model: Evaluator, typical: dict[str, Array], name: str
) -> dict[str | None, sparse.csr_array]:
    """Terms by entries of the variable: the rows under None, and each term of the prior."""
    assert model.prior
    draws = typical[name].reshape(len(typical[name]), -1)
    size = draws.shape[1]
    others = draws[abs(draws - draws[0]).argmax(axis=0), np.arange(size)]
    step, parts = max(_CELLS // (model.rounds + model.prior.dimensions), 8), []
    for first in range(0, size, step):
        entries = np.arange(first, min(first + step, size))
        values = {k: np.repeat(x[:1], 1 + len(entries), axis=0) for k, x in typical.items()}
        values[name].reshape(-1, size)[1 + np.arange(len(entries)), entries] = others[entries]
        terms: dict[str | None, Array] = {None: model.at(values)(0, model.rounds)}
        terms |= {k: x.reshape(len(x), -1).T for k, x in model.prior.log_densities(values).items()}
        parts.append(
            {
                k: sparse.csr_array(~np.isclose(x[:, 1:], x[:, :1], 1e-11, 1e-13))
                for k, x in terms.items()
            }
        )
    return {k: sparse.hstack([x[k] for x in parts], "csr", float) for k in parts[0]}


def _is_shared(name: str, links: dict[str | None, sparse.csr_array]) -> bool:
    """Coefficients with a shrinkage prior, or of a basis, bear on most rows and are no group's."""
    reached = [x for kind, x in links.items() if kind != name and x.nnz and x.shape[0] > 1]
    return bool(reached) and reached[0].nnz > np.prod(reached[0].shape) / 2
