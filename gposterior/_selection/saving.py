"""How a selection from a file gets back the models and regularizer that are not stored."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from gposterior._core.lazy import Lazy
from gposterior._files.registry import Request
from gposterior._models.evaluator import Evaluator
from gposterior._posteriors.runs.saving import restored_run
from gposterior._posteriors.saving import restored
from gposterior._selection.family import Family
from gposterior._selection.record import SelectionData


def restored_selection(data: SelectionData, request: Request) -> SelectionData:
    models = _given_models(request, data.prior.index.tolist())
    classes = [
        restored(posterior, model, request) if posterior else None
        for posterior, model in zip(data.classes, models, strict=True)
    ]
    data = replace(data, classes=classes)
    if not data.path:
        return data
    path = data.path.get()
    path = replace(path, run=restored_run(path.run, None, request))
    return replace(data, path=Lazy.of(path))


def _given_models(request: Request, labels: list[Hashable]) -> Sequence[Evaluator | None]:
    """One for each class, if `load` was given the family again."""
    if request.problem is None:
        return [None] * len(labels)
    family = Family(request.problem, class_prior=None, max_classes=len(labels))
    family.extend(len(labels))
    if family.labels != labels:
        raise ValueError(f"Its classes are {labels}, not {family.labels}.")
    return family.models
