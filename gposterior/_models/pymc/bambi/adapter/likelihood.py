"""A Bambi model's terms and response, as a `Design`.

Bambi's public interface gives the parameters, their terms and the family. It has none for a term's
values on new rows, so those come from formulae's terms.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from formulae.terms.call_utils import CallVarsExtractor
from formulae.utils import flatten_list
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array
from gposterior._models.pymc.bambi.adapter.arguments import (
    columns_of,
    default_priors_of,
    recipe_of,
    side_by_side,
)
from gposterior._models.pymc.bambi.adapter.objects import (
    BambiModel,
    Component,
    Parameter,
    Term,
    name_of,
    parameters_of,
)
from gposterior._models.pymc.bambi.design import (
    CommonTerm,
    Design,
    GroupTerm,
    LinearPredictor,
    Response,
    ResponsePart,
    RowArray,
    Smooth,
)
from gposterior._models.pymc.bambi.expressions import Expression, known_level_codes, level_codes
from gposterior._models.pymc.compiler.functions import PYTHON
from gposterior._models.pymc.symbolic import Model, Variable

_ROW_DIM = "__obs__"
_COUNTED = ("response", "trials")
_TRUNCATED: dict[str, ResponsePart] = {"x": "response", "lb": "lower", "ub": "upper"}
_PROPORTION: dict[str, ResponsePart] = {"successes": "response", "trials": "trials"}
_WEIGHTED: dict[str, ResponsePart] = {"x": "response", "weights": "weights"}
"""The arguments of the functions that a response may be."""


def read_design(model: BambiModel) -> Design:
    if not model.built:
        model.build()
    modelled, constant = parameters_of(model)
    response = getattr(model, "response_term", None) or model.response_component.term
    pymc_model = model.backend.model
    _require_sound(response, pymc_model)

    # Not `model.data`, which is the user's own frame, and may have been edited since.
    data = side_by_side([x.design.data for x in modelled.values()])
    columns = columns_of(model, response, list(modelled.values()), data)
    constants = {
        name: x.prior if isinstance(x.prior, int | float) else pymc_model[name_of(x)]
        for name, x in constant.items()
    }
    return Design(
        pymc_model=pymc_model,
        labels=data.index.copy(),
        row_dim=_ROW_DIM,
        group_dims=[dim for dim in pymc_model.coords if dim.endswith("__factor_dim")],
        constants=constants,
        predictors=[
            _linear_predictor(model, response, x, k) for k, x in enumerate(modelled.values())
        ],
        response=_response(model, response, data),
        data=data,
        columns=columns,
        recipe=recipe_of(model, modelled, constant, side_by_side([data, columns.others])),
        default_priors=default_priors_of(modelled, constant),
    )


def _require_sound(response: Term, pymc_model: Model) -> None:
    """Bambi builds these models without a word, and its own fit of them is wrong or fails."""
    if response.is_censored and (response.data.shape[1] > 2 or (response.data[:, 1] == 2).any()):
        raise ValueError(
            "Bambi reads interval censoring in a formula, but its likelihood leaves it out, so "
            "any fit of this model is wrong. Write the model in PyMC."
        )
    constants = [x for x in ancestors(pymc_model.free_RVs) if isinstance(x, pt.TensorConstant)]
    has_bounds = response.is_truncated or response.is_constrained
    if has_bounds and any(np.isnan(x.data).any() for x in constants):
        raise ValueError(
            "Bambi scales its default priors by the response together with its bounds. One bound "
            "is infinite, so those priors are NaN. Give bmb.Model priors of your own."
        )


def _linear_predictor(
    model: BambiModel, response: Term, parameter: Parameter, number: int
) -> LinearPredictor:
    data = parameter.design.data
    terms = list(parameter.common_terms.values())
    common = None
    if terms:
        means = np.column_stack([x.data for x in terms]).astype(float).mean(axis=0)
        is_centred = parameter.intercept_term is not None and model.center_predictors
        common = RowArray(
            name=f"common terms {number}",
            parts=[_term_values(x.term, data) for x in terms],
            centre=means if is_centred else np.zeros_like(means),
        )
    return LinearPredictor(
        parameter=parameter.name,
        intercept=parameter.intercept_term and name_of(parameter.intercept_term),
        common_terms=[_common_term(x) for x in terms],
        common=common,
        offsets=[
            RowArray(f"{name} {number}", [_term_values(x.term, data)])
            for name, x in parameter.offset_terms.items()
        ],
        smooths=[
            Smooth(f"{name_of(x)}_weights", RowArray(f"{name} {number}", [_basis(x, data)]))
            for name, x in parameter.hsgp_terms.items()
        ],
        group_terms=[
            _group_term(x, data, number, model.backend.model)
            for x in parameter.group_specific_terms.values()
        ],
        inverse_link=_inverse_link(model, response, parameter),
    )


def _common_term(term: Term) -> CommonTerm:
    components = term.term.components
    is_factor = all(x.kind == "categoric" for x in components)
    row_sums = np.reshape(term.data, (len(term.data), -1)).sum(axis=1)
    return CommonTerm(
        slopes=name_of(term),
        components=frozenset(x.name for x in components),
        spans_intercept=is_factor and bool(np.all(row_sums == 1)),
    )


def _expression(
    source: Any, data: pd.DataFrame, compute: Callable[[pd.DataFrame], Any]
) -> Expression:
    """`source` is a term of formulae's."""
    return Expression(
        title=repr(source.name),
        data=data[[name for name in data if name in source.var_names]],
        compute=compute,
        is_plain=not any(hasattr(x, "call") for x in source.components),
    )


def _uncoded(component: Component, rows: pd.DataFrame) -> Any:
    """A variable's or a call's values, before categories become columns."""
    if not hasattr(component, "call"):
        return rows[component.name]
    value = component.call.eval(rows, component.env)
    return value.data if hasattr(value, "contrast") else value


def _term_values(term: Term, data: pd.DataFrame) -> Expression:
    def compute(rows: pd.DataFrame) -> Array:
        for x in term.components:
            if x.kind == "categoric":  # formulae may be set to give unknown levels zeros.
                known_level_codes(_uncoded(x, rows), x.levels, repr(x.name))
        return term.eval_new_data(rows)

    return _expression(term, data, compute)


def _group_term(term: Term, data: pd.DataFrame, number: int, pymc_model: Model) -> GroupTerm:
    factor, name = term.term.factor, term.term.name

    def groups(rows: pd.DataFrame) -> Array:
        codes = np.array([level_codes(_uncoded(x, rows), x.levels) for x in factor.components])
        sizes = [len(x.levels) for x in factor.components]
        cells = np.ravel_multi_index(tuple(codes), sizes, mode="clip")
        return np.where((codes < 0).any(axis=0), -1, cells)

    predictor = None
    if term.kind != "intercept":
        predictor = RowArray(f"{name} predictor {number}", [_term_values(term.term.expr, data)])
    offset = f"{name_of(term)}_offset"
    return GroupTerm(
        effects=name_of(term),
        factor=factor.name,
        groups=RowArray(
            f"{name} group {number}", [_expression(factor, data, groups)], dtype="int64"
        ),
        predictor=predictor,
        offset=offset if offset in pymc_model.named_vars else None,
        scale=f"{name_of(term)}_{term.hyperprior_alias.get('sigma', 'sigma')}",
    )


def _basis(term: Term, data: pd.DataFrame) -> Expression:
    """With `by`, each level has columns of its own, which are zero in the other levels' rows."""
    is_split = term.by_levels is not None
    processes = list(term.hsgp.values()) if is_split else [term.hsgp]
    means = np.atleast_2d(term.mean)
    scale = term.maximum_distance if term.scale_predictors else 1.0

    def compute(rows: pd.DataFrame) -> Array:
        x = term.term.eval_new_data(rows)
        levels = x[:, -1] if is_split else np.zeros(len(x))
        if (levels < 0).any():
            raise ValueError(f"The rows have a level that {term.term.name!r} has no curve for.")
        bases = []
        for level, (process, mean) in enumerate(zip(processes, means, strict=True)):
            basis, _ = process.prior_linearized((x[:, : len(mean)] - mean) / scale)
            bases.append(basis.eval(mode=PYTHON) * (levels == level)[:, None])
        return np.stack(bases, axis=2).reshape(len(x), -1)

    return _expression(term.term, data, compute)


def _inverse_link(model: BambiModel, response: Term, parameter: Parameter) -> Callable[..., Any]:
    family, link = model.family, model.family.link[parameter.name]
    inverse = model.backend.INVLINKS.get(link.name) or link.linkinv_backend
    has_reference = any(dim.endswith("_reduced_dim") for dim in response.coords)
    shift = getattr(family, "transform_backend_eta", None) if parameter.is_parent else None

    def inverse_link(eta: Variable, others: dict[str, Variable]) -> Variable:
        if has_reference:  # Bambi's own way builds in the number of rows.
            eta = pt.concatenate([pt.zeros_like(eta[:, :1]), eta], axis=1)
        elif shift:
            eta = shift(eta, others | {"observed": response.data})
        return inverse(eta)

    return inverse_link


def _response(model: BambiModel, term: Term, data: pd.DataFrame) -> Response:
    likelihood = model.family.likelihood
    rename = getattr(model.family, "transform_backend_kwargs", dict)

    def keywords(parameters: dict[str, Variable]) -> dict[str, Variable]:
        renamed = rename(parameters | {"observed": np.asarray(term.data)})
        return {name: x for name, x in renamed.items() if name != "observed"}

    is_ordinal = likelihood.name in ("Cumulative", "StoppingRatio")
    is_whole = "int" in model.backend.model[name_of(term)].dtype
    parts = {
        part: RowArray(part, [x], dtype="int64" if is_whole and part in _COUNTED else "float64")
        for part, x in _response_parts(term, data).items()
    }
    has_categories = is_ordinal or bool(term.coords)
    levels = term.term.components[0].levels or term.levels
    return Response(
        name=name_of(term),
        parts=parts,
        categories=pd.Index(levels, name=term.name) if has_categories else None,
        has_levels=bool(term.coords),
        family=pm.Categorical if is_ordinal else likelihood.dist or getattr(pm, likelihood.name),
        keywords=keywords,
    )


def _response_parts(term: Term, data: pd.DataFrame) -> dict[ResponsePart, Expression]:
    (component,) = term.term.components

    def whole(compute: Callable[[Any], Any]) -> Expression:
        return _expression(term.term, data, lambda rows: compute(_uncoded(component, rows)))

    if term.categorical:
        return {"response": whole(lambda values: _coded(term, component, values))}
    if term.is_censored:
        return {"response": whole(lambda x: x[:, 0]), "censoring": whole(lambda x: x[:, 1])}
    if term.is_truncated or term.is_constrained:
        return _arguments(component, _TRUNCATED, data)
    if term.is_weighted:
        return _arguments(component, _WEIGHTED, data)
    if component.kind == "proportion":
        return _arguments(component, _PROPORTION, data)
    return {"response": whole(np.asarray)}


def _coded(term: Term, component: Component, values: Any) -> Array:
    codes = known_level_codes(values, component.levels, repr(component.name))
    if term.success is None:
        return codes
    return codes == list(map(str, component.levels)).index(str(term.success))


def _arguments(
    component: Component, names: dict[str, ResponsePart], data: pd.DataFrame
) -> dict[ResponsePart, Expression]:
    """Each on its own, so that a prediction needs no columns but those of the trials or bounds."""
    given = dict(zip(names, component.call.args, strict=False)) | component.call.kwargs
    expressions = {}
    for keyword, argument in given.items():
        reads = set(flatten_list([argument.accept(CallVarsExtractor(argument))]))
        if argument.eval(data, component.env) is not None:
            expressions[names[keyword]] = Expression(
                title=repr(str(argument)),
                data=data[[name for name in data if name in reads]],
                compute=partial(argument.eval, env=component.env),
                is_plain=str(argument) in data,
                may_be_infinite=names[keyword] in ("lower", "upper"),
            )
    return expressions
