"""Whether new data index within range. Compiled code would read other memory, unchecked."""

from collections.abc import Iterator, Sequence

import numpy as np
import pytensor
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors, toposort

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.functions import LOCK, PYTHON
from gposterior._models.pymc.symbolic import Apply, Variable, operation_name

_KNOWN = "The model has parameters only for the groups that it was built with."
_UNREWRITTEN = PYTHON.excluding("fast_compile")
"""A rewrite may take it for granted that an index is in range."""


def _indexing(outputs: Sequence[Variable]) -> Iterator[tuple[Apply, Variable]]:
    """Each operation that indexes, with each of its integer indices."""
    for node in toposort(outputs):
        kind = operation_name(node, inner=True)
        if "Subtensor" in kind:
            indices = node.inputs[2 if "IncSubtensor" in kind else 1 :]
            for index in indices:
                if "int" in getattr(index.type, "dtype", ""):
                    yield node, index


def _reads(graphs: Sequence[Variable], inputs: Sequence[Variable]) -> bool:
    return not set(inputs).isdisjoint(ancestors(graphs))


def has_varying_index(outputs: Sequence[Variable], parameters: Sequence[Variable]) -> bool:
    """If so, a check at one value of the parameters does not hold for the others."""
    inner = any(isinstance(node.op, HasInnerGraph) for node in toposort(outputs))
    return inner or _reads([index for _, index in _indexing(outputs)], parameters)


class IndexCheck:
    """It runs, in NumPy, every operation of some graphs that indexes by the data or into them."""

    def __init__(
        self, outputs: Sequence[Variable], inputs: Sequence[Variable], data: dict[Variable, str]
    ) -> None:
        """`data` are the containers among the `inputs`, with their names."""
        by_data = [x for x in _indexing(outputs) if _reads(x[0].inputs, list(data))]
        self.sources = [[data[x] for x in data if _reads([index], [x])] for _, index in by_data]
        indices = [pytensor.tensor.as_tensor(index) for _, index in by_data]
        results = [node.outputs[0] for node, _ in by_data]
        for node in toposort(outputs):
            if isinstance(node.op, HasInnerGraph) and _reads(node.inputs, list(data)):
                results += node.outputs
        self.function = None
        if results:
            with LOCK:
                self.function = pytensor.function(
                    inputs, [*indices, *results], mode=_UNREWRITTEN, on_unused_input="ignore"
                )

    def least(self, arguments: Sequence[Array]) -> list[int]:
        """The least value of each index, or 0. Raises `IndexError` if one is past an end."""
        if not self.function:
            return []
        with LOCK, np.errstate(all="ignore"):
            indices = self.function(*arguments)[: len(self.sources)]
        return [int(x.min(initial=0)) for x in indices]

    def fault(self, arguments: Sequence[Array], own_least: Sequence[int]) -> str | None:
        """An index may count from the end only where the model's own data have it do so."""
        try:
            least = self.least(arguments)
        except IndexError as error:
            suspects = dict.fromkeys(name for names in self.sources for name in names)
            where = f" in {' or '.join(map(repr, suspects))}" if suspects else ""
            cause = str(error).splitlines()[0]
            return f"The rows have an index{where} that the model cannot take: {cause}. {_KNOWN}"
        for names, new, own in zip(self.sources, least, own_least, strict=True):
            if new < own:
                return (
                    f"The rows have the index {new} from {' and '.join(map(repr, names))}, which "
                    f"would count from the end. pandas gives -1 to an unknown label. {_KNOWN}"
                )
        return None
