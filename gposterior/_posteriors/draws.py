"""A posterior's variables as named scalar columns, at the nodes that carry its weight.

The free variables are the nodes' values. The derived ones, such as PyMC's Deterministics, are
computed by the model when they are asked for, and so are the user's quantities. Each entry of a
variable is labelled as in ArviZ.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gposterior._core.effect import Effect
from gposterior._core.types import Array, Values, VarNames, named, take
from gposterior._core.vectors.weights import resample, thinned
from gposterior._models.evaluator import Evaluator
from gposterior._models.protocols import Layout
from gposterior._models.variables import as_reported, derived_variables, layout_of
from gposterior._posteriors import quantities
from gposterior._posteriors.quantities import Wanted, read_var_names
from gposterior._posteriors.record import PosteriorData, WeightedDraws

_MOST_CELLS = 2**25
"""Nodes times entries of the derived variables. Past this, the nodes are resampled."""
_FEWEST_DRAWS = 2000
_FEWEST_FOR_AN_EFFECT = 4000
_NEGLIGIBLE_WEIGHT = 1e-18
_ENTRIES_IN_A_MESSAGE = 8


def reported(data: PosteriorData) -> Values:
    """The free variables at every node."""
    if data.model:
        return as_reported(data.model, data.nodes.values)
    return data.nodes.values if data.reported is None else data.reported


def plotted(values: Values, layout: Layout) -> list[str]:
    """The variables that are shown where there is little room."""
    return [x for x in (*named(values), *layout.plotted) if x not in layout.hidden]


def shown(values: Values, layout: Layout) -> list[str]:
    """The variables that are shown if none are asked for."""
    return [x for x in (*named(values), *layout.derived) if x not in layout.hidden]


def variables(data: PosteriorData, names: Sequence[str]) -> WeightedDraws:
    """Whole variables, free or derived, with the nodes first."""
    free = named(reported(data))
    derived = _derived(data, [name for name in names if name not in free])
    arrays = {
        name: free[name][derived.nodes] if name in free else derived.variables[name]
        for name in names
    }
    weights = derived.weights / derived.weights.sum()
    return WeightedDraws(nodes=derived.nodes, weights=weights, variables=arrays)


def _derived(data: PosteriorData, names: list[str]) -> WeightedDraws:
    """Some derived variables, at nodes whose weights need not sum to one."""
    nodes = np.flatnonzero(data.weights > _NEGLIGIBLE_WEIGHT)
    weights = data.weights[nodes]
    if not names:
        return WeightedDraws(nodes=nodes, weights=weights, variables={})
    if data.derived and set(names) <= set(data.derived.variables):
        return data.derived
    model = data.require_model(f"The variable {names[0]!r}")
    most_nodes = _most_nodes(data, model, names)
    if len(nodes) > most_nodes and data.nodes.provenance.replicates is not None:
        # Long Deterministics would not fit in memory. The mcse includes this resampling.
        nodes, weights = np.unique(resample(data.weights, most_nodes, 0.5), return_counts=True)
    arrays = derived_variables(model, take(data.nodes.values, nodes), names)
    return WeightedDraws(nodes=nodes, weights=weights, variables=arrays)


def _most_nodes(data: PosteriorData, model: Evaluator, names: Sequence[str]) -> int:
    """All the shown variables count, so that a figure does not depend on what else is asked for."""
    counted = [x for x in data.layout.derived if x in names or x not in data.layout.hidden]
    at_one_node = derived_variables(model, take(data.nodes.values, [0]), counted)
    entries = sum(x.size for x in at_one_node.values())
    return max(_MOST_CELLS // max(entries, 1), _FEWEST_DRAWS)


def scalars(data: PosteriorData, var_names: VarNames | Wanted) -> WeightedDraws:
    """Under ArviZ's labels. A name may be a variable's, or one of its entries'."""
    wanted = read_var_names(var_names)
    draws, layout = _arrays(data, wanted)
    return replace(draws, variables=_columns(draws.variables, layout, wanted.names))


def _arrays(data: PosteriorData, wanted: Wanted) -> tuple[WeightedDraws, Layout]:
    """Whole variables and quantities, and the names of their axes."""
    draws = variables(data, _variable_names(data.nodes.values, data.layout, wanted))
    layout = data.layout
    if wanted.has_effects:
        model = data.require_rows("An effect")
        layout = _with_categories(layout, model, wanted)
        if data.nodes.provenance.replicates is not None:
            draws = _thinned(draws, max(_MOST_CELLS // model.rounds, _FEWEST_FOR_AN_EFFECT))
    arrays = dict(draws.variables)
    for name, quantity in wanted.quantities.items():
        if isinstance(quantity, Effect):
            values = take(data.nodes.values, draws.nodes)
            arrays[name] = quantities.at_values(quantity, model, values)
        else:
            arrays[name] = quantities.at_reported(quantity, take(reported(data), draws.nodes))
        quantities.require_finite(name, arrays[name], draws.weights)
    return replace(draws, variables=arrays), layout


def _thinned(draws: WeightedDraws, size: int) -> WeightedDraws:
    if len(draws.nodes) <= size:
        return draws
    kept, weights = thinned(draws.weights, size)
    arrays = named(take(draws.variables, kept))
    return WeightedDraws(nodes=draws.nodes[kept], weights=weights, variables=arrays)


def _with_categories(layout: Layout, model: Evaluator, wanted: Wanted) -> Layout:
    """The effect on an outcome that is a category has an entry for each."""
    for name, quantity in wanted.quantities.items():
        if isinstance(quantity, Effect):
            categories = quantities.bound_effect(quantity, model).categories
            if categories is not None:
                dims = layout.dims | {name: [name]}
                layout = replace(layout, dims=dims, coords=layout.coords | {name: categories})
    return layout


def keeping(data: PosteriorData, wanted: Wanted) -> PosteriorData:
    """With the quantities' draws among its derived variables, so that a file can hold them."""
    if not (wanted.quantities and data.has_values):
        return data
    others = [x for x in data.layout.derived if x not in data.layout.hidden]
    draws, layout = _arrays(data, wanted._replace(names=[*wanted.names, *others]))
    layout = replace(
        layout,
        derived=[*layout.derived, *wanted.quantities],
        hidden=[*layout.hidden, *wanted.quantities],
    )
    return replace(data, layout=layout, derived=draws)


def scalars_at(model: Evaluator, values: Values, var_names: VarNames | Wanted) -> dict[str, Array]:
    """The same columns at any parameter values."""
    wanted = read_var_names(var_names)
    layout = _with_categories(layout_of(model), model, wanted)
    names = _variable_names(values, layout, wanted)
    free = named(as_reported(model, values))
    known = free | derived_variables(model, values, [name for name in names if name not in free])
    arrays = {name: known[name] for name in names}
    arrays |= {
        name: quantities.at_values(x, model, values) for name, x in wanted.quantities.items()
    }
    return _columns(arrays, layout, wanted.names)


def _variable_names(values: Values, layout: Layout, asked: Wanted) -> list[str]:
    """The variables that are named, or whose entries are."""
    if not asked.names:
        return shown(values, layout)
    wanted = asked.variables
    known = [*named(values), *layout.derived]
    owners = {
        name: [x for x in known if name == x or str(name).startswith(f"{x}[")] for name in wanted
    }
    if unknown := [name for name in wanted if not owners[name]]:
        raise ValueError(f"var_names has {unknown}, and the variables are {known}.")
    return list(dict.fromkeys(itertools.chain(*owners.values())))


def _columns(arrays: Mapping[str, Array], layout: Layout, wanted: list[str]) -> dict[str, Array]:
    """The entries that are wanted, in that order. All of them if none are named."""
    by_variable = {name: dict(_entries(layout, name, array)) for name, array in arrays.items()}
    columns = {label: x for entries in by_variable.values() for label, x in entries.items()}
    if not wanted:
        return columns
    if unknown := [name for name in wanted if name not in by_variable and name not in columns]:
        examples = list(columns)[:_ENTRIES_IN_A_MESSAGE]
        raise ValueError(f"var_names has {unknown}, and the entries are named as in {examples}.")
    return {label: columns[label] for name in wanted for label in by_variable.get(name, [name])}


def _entries(layout: Layout, name: str, array: Array) -> Iterator[tuple[str, Array]]:
    """Each entry's label, such as "beta[age]", and its value at each node."""
    if array.ndim == 1:
        yield name, array
        return
    dims = itertools.chain(layout.dims.get(name, []), itertools.repeat(""))
    axes = [_axis_labels(layout, dim, n) for dim, n in zip(dims, array.shape[1:], strict=False)]
    columns = array.reshape(len(array), -1).T
    for labels, column in zip(itertools.product(*axes), columns, strict=True):
        yield f"{name}[{', '.join(labels)}]", column


def _axis_labels(layout: Layout, dim: str, size: int) -> list[str]:
    """The model's coords if they tell the entries apart, and otherwise the positions."""
    labels = list(map(str, layout.coords.get(dim, ())))
    if len(labels) == size == len(set(labels)):
        return labels
    return list(map(str, range(size)))
