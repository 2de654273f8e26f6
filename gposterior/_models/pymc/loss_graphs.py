"""The graphs of the terms that make up a model's loss, and whether they have rows in common.

PyMC splits a variable "y" with missing values into an observed "y_observed" and a free
"y_unobserved". The first is a flat vector, so a mask is needed to put its entries back in rows.
"""

import math
from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.functions import PYTHON
from gposterior._models.pymc.model_copy import ModelCopy
from gposterior._models.pymc.rewrite import localise_checks, with_inputs
from gposterior._models.pymc.rounds import Term
from gposterior._models.pymc.symbolic import Model, Shapes, Variable


def log_densities_by_row(copy: ModelCopy) -> dict[str, Variable]:
    """Each term's log density, in which an invalid parameter costs only its own rows."""

    def is_by_row(condition: Variable, density: Variable) -> bool:
        if condition.broadcastable[0]:
            return False
        condition_shape, density_shape = copy.shapes([condition, density])
        return condition_shape[0] == density_shape[0]

    densities = copy.with_holders([copy.log_density_of[x] for x in copy.terms])
    densities = localise_checks(densities, is_by_row)
    return {x.name: density for x, density in zip(copy.terms, densities, strict=True)}


def observed_values(copy: ModelCopy) -> dict[str, Variable]:
    """Of the terms that are not Potentials."""
    return {x.name: copy.values[x] for x in copy.terms if x in copy.model.observed_RVs}


def _observed_mask(model: Model, term: Variable) -> Array | None:
    """Where a variable with missing values was observed."""
    whole = model.named_vars.get(term.name.removesuffix("_observed"))
    missing = model.named_vars.get(term.name.removesuffix("observed") + "unobserved")
    if whole is None or whole is term or missing is None:
        return None

    def filled(part: Variable, value: int) -> Variable:
        return pt.as_tensor(np.full(part.shape.eval(mode=PYTHON), value, part.dtype))

    marked = graph_replace(whole, {term: filled(term, 1), missing: filled(missing, 0)})
    return marked.eval(mode=PYTHON).astype(bool)


def read_term(copy: ModelCopy, variable: Variable, log_density: Variable) -> Term:
    name = variable.name
    mask = _observed_mask(copy.model, variable)
    if mask is not None:
        name = name.removesuffix("_observed")
    distribution = None
    value = None
    if variable in copy.model.observed_RVs:
        inputs = copy.with_values(variable.owner.inputs)
        value, *inputs = copy.with_holders([copy.values[variable], *inputs])
        distribution = with_inputs(variable, inputs)
    return Term(
        name=name, log_density=log_density, mask=mask, distribution=distribution, value=value
    )


class RowAxes:
    """The first axis of each term. If they are aligned, a round is one row of every term."""

    def __init__(self, model: Model, terms: Sequence[Term], term_shapes: Shapes) -> None:
        self.term_shapes = term_shapes
        self.lengths: dict[str, int] = {}
        self.dims: dict[str, str] = {}
        for term, shape in zip(terms, term_shapes.values(), strict=True):
            if term.mask is not None:
                shape = term.mask.shape
            self.lengths[term.name] = shape[0] if shape else 1
            dims = model.named_vars_to_dims.get(term.name)
            if shape and dims and dims[0]:
                self.dims[term.name] = dims[0]
        self.have_one_length = len(set(self.lengths.values())) == 1
        self.is_aligned = self.have_one_length and len(set(self.dims.values())) <= 1

    @property
    def rounds(self) -> int:
        """Terms that are not aligned are laid end to end."""
        if self.is_aligned:
            return next(iter(self.lengths.values()))
        return sum(self.lengths.values())

    @property
    def dim(self) -> str | None:
        """The model's name for the axis of rounds."""
        if self.is_aligned:
            return next(iter(self.dims.values()), None)
        return None

    def why_no_rounds(self, observed_shapes: Shapes) -> str | None:
        """Why the loss cannot be taken one observation at a time, if it cannot."""
        if not self.is_aligned:
            unlike = self.dims if self.have_one_length else self.lengths
            return (
                f"its terms do not share a first dimension ({unlike}), so they have no common "
                "order. Use gpo.posterior, or make one of them part of the prior with "
                "Problem.from_pymc(model, loss=[...])."
            )
        for name, shape in observed_shapes.items():
            if not self.term_shapes[name] and math.prod(shape) > 1:
                return (
                    f"PyMC gives {name!r} one joint log-likelihood for all its values. Use "
                    "gpo.posterior, or write it as one term an observation, such as a regression "
                    "on its lags."
                )
        return None
