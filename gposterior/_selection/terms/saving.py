"""How a selection among terms from a file gets back its model, and its regularizer."""

from dataclasses import replace
from functools import partial

from gposterior._core.lazy import Lazy
from gposterior._files.registry import Request
from gposterior._models.evaluator import Evaluator
from gposterior._posteriors.record import PosteriorData
from gposterior._posteriors.runs.saving import restored_run
from gposterior._posteriors.saving import restored
from gposterior._selection.terms.alone import posterior_alone
from gposterior._selection.terms.family import TermFamily
from gposterior._selection.terms.record import TermSelectionData


def restored_terms(data: TermSelectionData, request: Request) -> TermSelectionData:
    family = _given_family(data, request)

    def model_of(place: int) -> Evaluator | None:
        return Evaluator.of(family.source(data.masks[place])) if family else None

    def with_models(posteriors: dict[int, PosteriorData]) -> dict[int, PosteriorData]:
        return {place: restored(x, model_of(place), request) for place, x in posteriors.items()}

    data = replace(data, sampled=with_models(data.sampled), refitted=with_models(data.refitted))
    if family and data.pool:
        refit = partial(
            posterior_alone, family, strategy=data.strategy, budget=data.budget, seed=data.seed
        )
        data = replace(data, pool=restored(data.pool, family.model.full, request), refit=refit)
    if not data.path:
        return data
    path = data.path.get()
    return replace(data, path=Lazy.of(replace(path, run=restored_run(path.run, None, request))))


def _given_family(data: TermSelectionData, request: Request) -> TermFamily | None:
    """`load` may be given the family again, or only its model."""
    family = request.problem
    if family is None:
        return None
    if not isinstance(family, TermFamily):
        return TermFamily(family, data.terms, is_nested=data.is_nested)
    if family.names != list(data.terms):
        raise ValueError(f"Its terms are {list(data.terms)}, not {family.names}.")
    return family
