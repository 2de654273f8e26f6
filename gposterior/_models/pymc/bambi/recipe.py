"""The arguments from which a Bambi model was made, and the same with a remedy."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from gposterior._models.remedy import Remedy

_WITH_SIGMA = ("gaussian", "t")
_DEFAULT_LINKS = ("identity", "log", "logit")


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe:
    formulas: Sequence[str]
    """The first is that of the mean."""
    family_name: str
    family: Any
    """Bambi's object, or the name of a new family."""
    link: str
    """Of the mean."""
    priors: Mapping[str, Any]
    """As Bambi scaled them, so that a new term leaves them as they are."""
    data: pd.DataFrame
    aliases: Mapping[tuple[str, str], str]
    """By the parameter, and the term within it."""
    options: Mapping[str, Any]
    make_prior: Callable[..., Any]
    make_model: Callable[["Recipe"], Any]

    def description(self) -> str:
        return f"{'; '.join(self.formulas)} ({self.family_name})"

    def code(self) -> str:
        formula = ", ".join(json.dumps(x, ensure_ascii=False) for x in self.formulas)
        arguments = [f"bmb.Formula({formula})" if len(self.formulas) > 1 else formula, "data"]
        if self.family_name != "gaussian":
            arguments.append(f'family="{self.family_name}"')
        if self.link not in _DEFAULT_LINKS:
            arguments.append(f'link="{self.link}"')
        return f"bmb.Model({', '.join(arguments)})"

    def with_remedy(self, remedy: Remedy) -> "Recipe | None":
        if remedy.terms:
            return replace(
                self, formulas=[f"{self.formulas[0]} + {remedy.terms}", *self.formulas[1:]]
            )
        has_one_formula = len(self.formulas) == 1
        if remedy.scale_terms and has_one_formula and self.family_name in _WITH_SIGMA:
            of_scale = {
                "Intercept": self.make_prior("Normal", mu=math.log(remedy.scale), sigma=1),
                "common": self.make_prior("Normal", mu=0, sigma=1),
            }
            formulas = [*self.formulas, f"sigma ~ {remedy.scale_terms}"]
            return replace(self, formulas=formulas, priors={**self.priors, "sigma": of_scale})
        if remedy.family == "asymmetriclaplace":  # It has a rate, b, in place of sigma.
            priors = {name: x for name, x in self.priors.items() if name != "sigma"}
            priors["b"] = self.make_prior("HalfNormal", sigma=3 / remedy.scale)
            return (
                replace(self._with_family(remedy.family), priors=priors)
                if has_one_formula
                else None
            )
        return self._with_family(remedy.family) if remedy.family else None

    def _with_family(self, name: str) -> "Recipe":
        return replace(self, family=name, family_name=name)
