"""A posterior's variables as named scalar columns, at the nodes that carry its weight."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gposterior._core.types import Array, Values, VarNames, named, take
from gposterior._core.vectors.weights import resample
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import Layout
from gposterior._models.variables import as_reported, derived_variables, layout_of
from gposterior._posteriors.record import PosteriorData, WeightedDraws

_MOST_CELLS = 2**25
_FEWEST_DRAWS = 2000
_WEIGHTLESS = 1e-18


def reported(data: PosteriorData) -> Values:
    """The free variables at every node."""
    if data.model:
        return as_reported(data.model, data.nodes.values)
    return data.nodes.values if data.reported is None else data.reported


def plotted(values: Values, layout: Layout) -> list[str]:
    """The variables that are shown where there is little room."""
    return [x for x in (*named(values), *layout.plotted) if x not in layout.hidden]


def shown(values: Values, layout: Layout) -> list[str]:
    return [x for x in (*named(values), *layout.derived) if x not in layout.hidden]


def variables(data: PosteriorData, names: Sequence[str]) -> WeightedDraws:
    free, nodes = named(reported(data)), np.flatnonzero(data.weights > _WEIGHTLESS)
    weights, derived = data.weights[nodes], [name for name in names if name not in free]
    found: dict[str, Array] = {}
    if derived and data.derived and not data.model and set(derived) <= set(data.derived.variables):
        nodes, weights, found = data.derived.nodes, data.derived.weights, data.derived.variables
    elif derived:
        model = data.require_model(f"The variable {derived[0]!r}")
        usual = [x for x in data.layout.derived if x in derived or x not in data.layout.hidden]
        width = sum(
            x.size for x in derived_variables(model, take(data.nodes.values, [0]), usual).values()
        )
        most = max(_MOST_CELLS // max(width, 1), _FEWEST_DRAWS)
        if len(nodes) > most and data.nodes.provenance.groups is not None:
            # Long Deterministics would not fit in memory. The mcse includes this resampling.
            nodes, weights = np.unique(resample(data.weights, most, 0.5), return_counts=True)
        found = derived_variables(model, take(data.nodes.values, nodes), derived)
    chosen = {name: free[name][nodes] if name in free else found[name] for name in names}
    return WeightedDraws(nodes, weights / weights.sum(), chosen)


def scalars(data: PosteriorData, var_names: VarNames) -> WeightedDraws:
    """Under ArviZ's labels. A name may be a variable's, or one of its entries'."""
    draws = variables(data, _variable_names(data.nodes.values, data.layout, var_names))
    return WeightedDraws(
        draws.nodes, draws.weights, _split(draws.variables, data.layout, var_names)
    )


def scalars_at(model: Evaluator, values: Values, var_names: VarNames) -> dict[str, Array]:
    names = _variable_names(values, layout := layout_of(model), var_names)
    free = named(as_reported(model, values))
    found = free | derived_variables(model, values, [name for name in names if name not in free])
    return _split({name: found[name] for name in names}, layout, var_names)


def _listed(var_names: VarNames) -> list[str]:
    return [var_names] if isinstance(var_names, str) else list(var_names or ())


def _variable_names(values: Values, layout: Layout, var_names: VarNames) -> list[str]:
    known, wanted = [*named(values), *layout.derived], _listed(var_names)
    owners = {
        name: [x for x in known if name == x or str(name).startswith(f"{x}[")] for name in wanted
    }
    if unknown := [name for name in wanted if not owners[name]]:
        raise ValueError(f"var_names has {unknown}, and the variables are {known}.")
    return list(dict.fromkeys(itertools.chain(*owners.values()))) or shown(values, layout)


def _split(arrays: Mapping[str, Array], layout: Layout, var_names: VarNames) -> dict[str, Array]:
    found = {name: dict(_entries(layout, name, array)) for name, array in arrays.items()}
    everything = {label: x for entries in found.values() for label, x in entries.items()}
    if not (wanted := _listed(var_names)):
        return everything
    if unknown := [name for name in wanted if name not in found and name not in everything]:
        entries = list(everything)[:8]
        raise ValueError(f"var_names has {unknown}, and the entries are named as in {entries}.")
    return {label: everything[label] for name in wanted for label in found.get(name, [name])}


def _entries(layout: Layout, name: str, array: Array) -> Iterator[tuple[str, Array]]:
    dims = [*layout.dims.get(name, []), *[""] * array.ndim]
    axes = [
        labels
        if len(labels := layout.coords.get(dim, ())) == size == len(set(map(str, labels)))
        else range(size)
        for dim, size in zip(dims, array.shape[1:], strict=False)
    ]
    for at, column in zip(itertools.product(*axes), array.reshape(len(array), -1).T, strict=True):
        yield (f"{name}[{', '.join(map(str, at))}]" if at else name), column


def quantiles(x: Array, weights: Array, levels: Sequence[float], smooth: bool) -> Array:
    """`smooth` spreads the weight of each value to its neighbours, as suits a grid."""
    values, place = np.unique(x, return_inverse=True)
    weights = np.bincount(place, weights)
    below = np.cumsum(weights)
    if smooth and x.dtype.kind == "f":
        return np.interp(levels, below - weights / 2, values)
    return values[np.minimum(np.searchsorted(below, levels), len(values) - 1)].astype(float)
