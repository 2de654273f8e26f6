"""The reasons to doubt a selection, and the Monte Carlo error of a class's weight."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from gposterior._core.diagnostics import Diagnostic
from gposterior._posteriors import errors
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.reliability import is_unmixed, of_posterior
from gposterior._selection.record import SelectionData

_WORTH_CHECKING = 0.01
"""The probability of a class."""


def of_selection(data: SelectionData) -> list[Diagnostic]:
    classes = zip(data.prior.index, data.shares, data.classes, strict=True)
    return of_classes(classes, data.diagnostics)


def of_classes(
    classes: Iterable[tuple[Hashable, float, PosteriorData | None]], shared: Sequence[Diagnostic]
) -> list[Diagnostic]:
    """The union's `shared` diagnostics, and then those of each label, share and posterior."""
    diagnostics = list(shared)
    for label, share, posterior in classes:
        if posterior and _is_worth_checking(posterior, share):
            diagnostics += [
                replace(diagnostic, reason=f"In class {label!r}: {diagnostic.reason}")
                for diagnostic in of_posterior(posterior)
                if diagnostic not in shared
            ]
    return diagnostics


def _is_worth_checking(posterior: PosteriorData, share: float) -> bool:
    """A small share may itself be wrong, if the class's sampler did not mix."""
    if share > _WORTH_CHECKING:
        return True
    return share > 0 and bool(is_unmixed(posterior.nodes))


def log_weight_error(posterior: PosteriorData | None) -> float:
    """Of the logarithm of a class's total weight. It is zero unless its nodes were sampled."""
    if posterior and posterior.nodes.provenance.adaptation:
        return errors.mass_error(posterior.nodes, posterior.weights)
    return 0.0
