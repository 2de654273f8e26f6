"""Whether each row's result depends on that row alone, as it must if new rows are to have one."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from pytensor.graph.traversal import ancestors, toposort

from gposterior._core.types import Array
from gposterior._models.pymc.symbolic import Variable, operation_name

Results = Callable[[dict[str, Array], range], Array]
"""What a model computes at a few nodes, rows first, for a span of the rows of some data."""
_PROBED_ROWS = 8


def sliced_inputs(outputs: Sequence[Variable], start: Variable) -> set[Variable]:
    """The inputs from which the graphs take a span of rows."""
    return {
        node.inputs[0]
        for node in toposort(outputs)
        if operation_name(node) == "Subtensor" and start in ancestors(node.inputs[1:])
    }


def rows_stand_alone(results: Results, own: Mapping[str, Array], new: Mapping[str, Array]) -> bool:
    """The model's own rows must give the same in any company, and so must the new ones."""
    size = len(next(iter(own.values())))
    added = len(next(iter(new.values())))
    joined = {name: np.concatenate([own[name], new[name]]) for name in new}
    shown = range(min(added, _PROBED_ROWS))
    following = range(size, size + len(shown))
    try:
        pairs = [(results(dict(new), shown), results(joined, following))]
        span = range(max(size - _PROBED_ROWS, 0), size)
        expected = results(dict(own), span) if size else np.empty(0)
        for order in [span[::-1], span[-1:], span[:1]] if size else []:
            some = {name: x[list(order)] for name, x in own.items()}
            pairs.append((results(some, range(len(order))), expected[np.array(order) - span.start]))
    except (ValueError, AssertionError, IndexError):  # Some array has not grown with the rows.
        return False
    return all(_is_same(first, second) for first, second in pairs)


def _is_same(first: Array, second: Array) -> bool:
    finite = abs(second[np.isfinite(second)])
    rounding = 1e-9 * float(np.median(finite)) if finite.size else 0.0
    return first.shape == second.shape and np.allclose(first, second, 1e-6, rounding, True)


def is_conclusive(own: Mapping[str, Array], new: Mapping[str, Array]) -> bool:
    """A dependence on other rows cannot show in a column that is the same in all of them."""
    columns = (np.concatenate([own[name][-_PROBED_ROWS:], new[name]]) for name in new)
    return all((x != x[0]).any() for x in columns)
