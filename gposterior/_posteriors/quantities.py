"""The quantities in `var_names`: functions of the parameters, and average effects."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gposterior._core.effect import Effect
from gposterior._core.types import Array, Quantity, Values, VarNames, count, each, named
from gposterior._models.effects import AverageEffect, average_effect
from gposterior._models.evaluator import Evaluator
from gposterior._models.variables import as_reported


class Wanted(NamedTuple):
    """What a `var_names` asks for."""

    names: list[str]
    """All of them, in its order."""
    quantities: dict[str, Quantity]
    """Those that are not variables of the model."""

    @property
    def variables(self) -> list[str]:
        return [name for name in self.names if name not in self.quantities]

    @property
    def has_effects(self) -> bool:
        return any(isinstance(x, Effect) for x in self.quantities.values())


def read_var_names(var_names: VarNames | Wanted) -> Wanted:
    if isinstance(var_names, Wanted):
        return var_names
    wanted = Wanted(names=[], quantities={})
    if var_names is None:
        return wanted
    is_list = pd.api.types.is_list_like(var_names) and not isinstance(var_names, Mapping)
    entries: list[object] = list(var_names) if is_list else [var_names]  # type: ignore[arg-type]
    taken = {x for x in entries if isinstance(x, str)}
    for entry in entries:
        if isinstance(entry, str):
            wanted.names.append(entry)
            continue
        by_name = entry if isinstance(entry, Mapping) else {_name_of(entry, taken): entry}
        for name, quantity in by_name.items():
            if not (isinstance(quantity, Effect) or callable(quantity)):
                raise TypeError(
                    "var_names takes names, functions of the parameters, effects, or a dict of "
                    f"functions and effects by name. It has {quantity!r}."
                )
            if name in taken:
                raise ValueError(f"var_names has two entries that are named {name!r}.")
            taken.add(name)
            wanted.names.append(str(name))
            wanted.quantities[str(name)] = quantity
    return wanted


def _name_of(quantity: object, taken: set[str]) -> str:
    name = quantity.name if isinstance(quantity, Effect) else getattr(quantity, "__name__", "")
    if name in ("", "<lambda>"):
        name = "quantity"
    candidates = [name, *(f"{name} {k}" for k in range(2, len(taken) + 2))]
    return next(x for x in candidates if x not in taken)


def bound_effect(effect: Effect, model: Evaluator) -> AverageEffect:
    """The model keeps it, since its rows are costly to set up, and refits evaluate it often."""
    if effect not in model.known:
        model.known[effect] = average_effect(effect, model)
    bound: AverageEffect = model.known[effect]
    return bound


def at_values(quantity: Quantity, model: Evaluator, values: Values) -> Array:
    """`values` are as the nodes hold them."""
    if isinstance(quantity, Effect):
        with np.errstate(all="ignore"):
            return bound_effect(quantity, model).at(values)
    return at_reported(quantity, as_reported(model, values))


def at_reported(function: Quantity, theta: Values) -> Array:
    """`theta` are the free variables as the user knows them."""
    assert callable(function)
    try:
        with np.errstate(all="ignore"):
            result = np.asarray(function(each(theta, np.array)), float)  # It may change its copy.
    except KeyError as error:
        error.add_note(
            f"A function gets the free variables, {list(named(theta))}. "
            "Deterministics are in summary() and to_arviz()."
        )
        raise
    if result.shape[:1] != (count(theta),):
        raise ValueError(
            f"A function of the parameters must return an array with the {count(theta):,} nodes "
            f"first, not shape {result.shape}."
        )
    return result


def require_finite(name: str, array: Array, weights: Array) -> None:
    is_finite = np.isfinite(array).reshape(len(array), -1).all(axis=1)
    if not is_finite.all():
        share = weights[~is_finite].sum() / weights.sum()
        raise ValueError(
            f"The quantity {name!r} is NaN or infinite where the posterior has {share:.2g} of its "
            "weight, so it has no mean. Define it for all values of the parameters."
        )
