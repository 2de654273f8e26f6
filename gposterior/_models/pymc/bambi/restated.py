"""A Bambi model's likelihood built again around `pm.Data`, on the same free variables."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from gposterior._models.pymc.bambi.design import Design, GroupTerm, LinearPredictor, Response
from gposterior._models.pymc.compiler.functions import PYTHON
from gposterior._models.pymc.symbolic import Model, Variable


def restated(design: Design, is_scored: bool) -> Model:
    """One that is not scored has each row as a single, uncensored observation."""
    original = design.pymc_model
    coords = {dim: x for dim, x in original.coords.items() if dim != design.row_dim}
    # Bambi's families evaluate some shapes as they go, which need no compiling.
    with pm.Model(coords=coords, model=None) as model, pytensor.config.change_flags(mode=PYTHON):
        _share_prior(design, model)
        data = {}
        for array in design.arrays(is_scored=True):
            data[array.name] = pytensor.shared(array.own(), array.name)
            model.data_vars.append(data[array.name])
        parameters = dict(design.constants)
        for predictor in design.predictors:
            eta = _linear(predictor, original, data, design.response.has_levels)
            parameters[predictor.parameter] = predictor.inverse_link(eta, parameters)
        _observe(design.response, parameters, data, is_scored)
    return model


def _share_prior(design: Design, model: Model) -> None:
    original = design.pymc_model
    dims = original.named_vars_to_dims
    for x in original.free_RVs:
        transform = original.rvs_to_transforms[x]
        model.register_rv(x, x.name, dims=dims.get(x.name), default_transform=transform)
    for x in original.deterministics:
        if design.row_dim not in dims.get(x.name, ()):
            pm.Deterministic(x.name, x, dims=dims.get(x.name))
    for x in original.potentials:
        pm.Potential(x.name, x.copy())


def _linear(
    predictor: LinearPredictor, variables: Model, data: dict[str, Variable], has_levels: bool
) -> Variable:
    """Rows first, and then the levels of the response if it has them."""

    def by_column(x: Variable) -> Variable:
        """Coefficients, with one row for each column of their term."""
        if x.ndim > 1 + has_levels:
            return x.reshape((-1, x.shape[-1])) if has_levels else x.flatten()
        return x if x.ndim > has_levels else x[None]

    def by_level(x: Variable) -> Variable:
        return x[..., None] if has_levels else x

    terms = [variables[predictor.intercept][None]] if predictor.intercept else []
    terms += [by_level(data[x.name]) for x in predictor.offsets]
    if predictor.common:
        slopes = pt.concatenate([by_column(variables[name]) for name in predictor.slopes])
        terms.append(pt.dot(data[predictor.common.name], slopes))
    for smooth in predictor.smooths:
        terms.append(pt.dot(data[smooth.basis.name], by_column(variables[smooth.weights])))
    for term in predictor.group_terms:
        terms += _group_effects(term, variables[term.effects], data, has_levels)
    return sum(terms[1:], terms[0]) if terms else pt.zeros(1)


def _group_effects(
    term: GroupTerm, effects: Variable, data: dict[str, Variable], has_levels: bool
) -> list[Variable]:
    """One product for each column of the term, which is a form that the loss compiler takes."""
    groups = data[term.groups.name]
    if term.predictor is None:
        return [effects[groups]]
    x = data[term.predictor.name]
    columns = [x] if x.ndim == 1 else [x[:, j] for j in range(term.predictor.own().shape[1])]
    has_columns = effects.ndim > 1 + has_levels
    return [
        (effects[:, j] if has_columns else effects)[groups] * (x[:, None] if has_levels else x)
        for j, x in enumerate(columns)
    ]


def _observe(
    response: Response, parameters: dict[str, Variable], data: dict[str, Variable], is_scored: bool
) -> None:
    name, observed = response.name, data["response"]
    keywords = response.keywords(parameters)
    if "trials" in data:
        keywords["n"] = data["trials"]
    elif observed.ndim == 2 and "n" in keywords:
        keywords["n"] = observed.sum(axis=1)

    if "lower" in data or "upper" in data:
        base = response.family.dist(**keywords)
        pm.Truncated(name, base, data.get("lower"), data.get("upper"), observed=observed)
    elif is_scored and "censoring" in data:
        lower = pt.switch(data["censoring"] < 0, observed, -np.inf)
        upper = pt.switch(data["censoring"] > 0, observed, np.inf)
        pm.Censored(name, response.family.dist(**keywords), lower, upper, observed=observed)
    elif is_scored and "weights" in data:
        pm.Potential(name, data["weights"] * pm.logp(response.family.dist(**keywords), observed))
    else:
        response.family(name, **keywords, observed=observed)
