"""What a user gave to `bmb.Model`: the data's columns, the priors, and how to make it again."""

import re

import bambi
import pandas as pd

from gposterior._models.pymc.bambi.adapter.objects import (
    BambiModel,
    Parameter,
    Term,
    name_of,
    parameters_of,
)
from gposterior._models.pymc.bambi.recipe import Recipe
from gposterior._models.regression import Columns


def side_by_side(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Of the same rows, whose labels may repeat. A column that two have is taken once."""
    by_name = {name: column.array for frame in frames for name, column in frame.items()}
    return pd.DataFrame(by_name, frames[0].index)


def columns_of(
    model: BambiModel, response: Term, modelled: list[Parameter], data: pd.DataFrame
) -> Columns:
    terms = [
        x.term for parameter in modelled for x in parameter.terms.values() if x is not response
    ]
    read = {name for term in terms for name in term.var_names}
    parts = [part for x in terms for part in (getattr(x, "expr", x), getattr(x, "factor", x))]
    components = [x for part in parts for x in getattr(part, "components", [])]
    factors = {name for x in components if x.kind == "categoric" for name in x.var_names}

    ignored = model.data[
        [name for name in model.data if name not in {*read, *response.term.var_names}]
    ]
    if not ignored.index.equals(data.index):  # Rows with gaps were dropped.
        has_every_row = ignored.index.is_unique and data.index.isin(ignored.index).all()
        ignored = ignored.loc[data.index] if has_every_row else data[[]]
    return Columns(
        predictors=data[[name for name in data if name in read]],
        others=ignored.copy(),
        factors=[name for name in data if name in factors],
    )


def default_priors_of(modelled: dict[str, Parameter], constant: dict[str, Parameter]) -> list[str]:
    """Bambi scales only the priors that it chose itself."""
    names = []
    for x in [*(x for own in modelled.values() for x in own.terms.values()), *constant.values()]:
        if getattr(getattr(x, "prior", None), "auto_scale", False):
            names += [name_of(x), f"{name_of(x)}_sigma"]
    return names


def recipe_of(
    model: BambiModel,
    modelled: dict[str, Parameter],
    constant: dict[str, Parameter],
    data: pd.DataFrame,
) -> Recipe:
    parent = model.family.likelihood.parent
    priors = {name: x.prior for name, x in constant.items()}
    for name, parameter in modelled.items():
        terms = {key: x.prior for key, x in parameter.terms.items() if getattr(x, "prior", None)}
        priors |= terms if name == parent else {name: terms}
    formulas = [model.formula.main, *model.formula.additionals]
    known = modelled[parent].design.env.namespace
    words = set(re.findall(r"\w+", " ".join(formulas)))
    options = ("potentials", "auto_scale", "noncentered", "center_predictors")
    return Recipe(
        formulas=formulas,
        family_name=model.family.name,
        family=model.family,
        link=model.family.link[parent].name,
        priors=priors,
        data=data,
        aliases={key: x.alias for key, x in _nameable(model).items() if x.alias},
        options={name: getattr(model, name) for name in options}
        | {"extra_namespace": {x: known[x] for x in words if x in known}},
        make_prior=bambi.Prior,
        make_model=_made,
    )


def _made(recipe: Recipe) -> BambiModel:
    is_new_family = isinstance(recipe.family, str)
    model = bambi.Model(
        bambi.Formula(*recipe.formulas),
        recipe.data,
        family=recipe.family,
        priors=dict(recipe.priors),
        link=recipe.link if is_new_family else None,
        **recipe.options,
    )
    for key, x in _nameable(model).items():
        if key in recipe.aliases:
            x.alias = recipe.aliases[key]
    return model


def _nameable(model: BambiModel) -> dict[tuple[str, str], Term]:
    """All that can have an alias."""
    modelled, constant = parameters_of(model)
    terms = {(name, key): x for name, own in modelled.items() for key, x in own.terms.items()}
    return terms | {(name, ""): x for name, x in constant.items()}
