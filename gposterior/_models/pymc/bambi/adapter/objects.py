"""The kinds of Bambi's objects, and the versions that they are known in."""

import re
from typing import Any, TypeAlias

import bambi

# Bambi and formulae ship no type information, and their classes move between versions.
BambiModel: TypeAlias = Any
Term: TypeAlias = Any
"""Bambi's wrapper of a term. Its attribute `term` is the term as formulae parsed it."""
Component: TypeAlias = Any
"""A variable or a call in one of formulae's terms."""
Parameter: TypeAlias = Any
"""A parameter of the family that has a formula. Bambi calls it a distributional component."""

TESTED = (0, 17), (0, 21)
"""The first and the last version that the tests pass on. pyproject.toml has the same."""


def untested_version() -> str | None:
    version = tuple(map(int, re.findall(r"\d+", bambi.__version__)[:2]))
    return None if TESTED[0] <= version <= TESTED[1] else bambi.__version__


def parameters_of(model: BambiModel) -> tuple[dict[str, Parameter], dict[str, Parameter]]:
    """Those that have a formula, and those that are the same for all rows."""
    if hasattr(model, "conditional_parameters"):
        return model.conditional_parameters, model.marginal_parameters
    return model.distributional_components, model.constant_components


def name_of(term: Term) -> str:
    return term.alias or term.name
