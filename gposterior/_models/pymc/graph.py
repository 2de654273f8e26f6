"""A PyMC model as graphs of our own variables, which leave the user's model as it was."""

import math
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from gposterior._core.types import Array
from gposterior._models.pymc.compiler.batched import LOCK, PYTHON, Batched
from gposterior._models.pymc.compiler.by_row import ByRow
from gposterior._models.pymc.compiler.gradient import Differentiated
from gposterior._models.pymc.draws import Forward
from gposterior._models.pymc.effects import find_effects, group_level, parents_of
from gposterior._models.pymc.new_rows.outcome import Outcome
from gposterior._models.pymc.new_rows.widening import real_containers, substituted
from gposterior._models.pymc.rewrite import localise_checks, with_inputs
from gposterior._models.pymc.robust.floor import PeakGraphs
from gposterior._models.pymc.robust.power import power_loss
from gposterior._models.pymc.rounds import Rounds, Term

Variable = Any
Shapes = dict[str, tuple[int, ...]]


def shared_data(model: Any) -> list[Variable]:
    """`pm.Data`, the lengths of dimensions, and any other shared array that the model reads."""
    roots = [*model.named_vars.values(), *model.rvs_to_values.values()]
    return [x for x in ancestors(roots) if isinstance(x, SharedVariable) and hasattr(x, "dtype")]


def _log_densities(
    model: Any, variables: Sequence[Variable], values: dict[Variable, Variable], transforms: Any
) -> list[Variable]:
    values = values | {x: model.rvs_to_values[x] for x in model.observed_RVs}
    keywords = {"rvs_to_values": values, "rvs_to_transforms": transforms}
    random = [x for x in variables if x in values]
    found = dict(zip(random, transformed_conditional_logp(random, **keywords), strict=True))
    return [
        found[x] if x in found else replace_rvs_by_values([x], **keywords)[0] for x in variables
    ]


def _observed_mask(model: Any, term: Variable) -> Array | None:
    """Where a variable with missing values was observed."""
    whole = model.named_vars.get(term.name.removesuffix("_observed"))
    missing = model.named_vars.get(term.name.removesuffix("observed") + "unobserved")
    if whole is None or whole is term or missing is None:
        return None
    marks = {x: np.full(x.shape.eval(mode=PYTHON), x is term, x.dtype) for x in (term, missing)}
    marked = graph_replace(whole, {x: pt.as_tensor(mark) for x, mark in marks.items()})
    return marked.eval(mode=PYTHON).astype(bool)


def _is_cast_of(variable: Variable, source: Variable) -> bool:
    is_cast = variable.owner and "Cast" in str(variable.owner.op)
    return (variable.owner.inputs[0] if is_cast else variable) is source


def _shapes(
    graphs: Sequence[Variable], inputs: Sequence[Variable], values: Sequence[Array]
) -> list[tuple[int, ...]]:
    if all(None not in x.type.shape for x in graphs):
        return [x.type.shape for x in graphs]
    shapes = [x.shape for x in localise_checks(graphs, lambda *_: False)]
    function = pytensor.function(inputs, shapes, mode=PYTHON, on_unused_input="ignore")
    with np.errstate(all="ignore"):
        return [tuple(x.tolist()) for x in function(*values)]


class Graph:
    """It holds no data: every function takes the values of `shared_data` as its other arguments."""

    def __init__(self, model: Any, terms: list[Variable]) -> None:
        theta = {x: x.type() for x in model.free_RVs}
        as_values = {**theta, **{x: model.rvs_to_values[x] for x in model.observed_RVs}}
        in_prior = [x for x in (*model.observed_RVs, *model.potentials) if x not in terms]
        densities = _log_densities(model, [*terms, *in_prior], theta, {})
        self._read_data(model, densities, in_prior)
        read = set(ancestors([*densities, *(x for v in theta for x in v.owner.inputs)]))
        # A missing observation on which nothing depends integrates out.
        free = [x for x in theta if not x.name.endswith("_unobserved") or {x, theta[x]} & read]
        dropped = {theta[x] for x in theta if x not in free}

        self.forward = Forward(model, free, self._swap, self._data, exact=not in_prior)
        self.shapes: Shapes = {x.name: draw.shape for x, draw in self.forward.example.items()}
        self.dtypes = {x.name: x.dtype for x in free}
        self._example = {theta[x]: draw for x, draw in self.forward.example.items()}
        self._inputs = {theta[x]: self.shapes[x.name] for x in free}

        derived = (
            replace_rvs_by_values(model.deterministics, rvs_to_values=as_values)
            if model.deterministics
            else []
        )
        self.derived, self.derived_shapes = self._batched(
            {
                x.name: graph
                for x, graph in zip(model.deterministics, derived, strict=True)
                if not dropped.intersection(ancestors([graph]))
            }
        )
        self.derived_reads = {
            name: {x.name for x in self._swap if self._swap[x] in ancestors([output])}
            for name, output in zip(self.derived_shapes, self.derived.outputs, strict=True)
        }
        self._read_prior(model, free, in_prior, [x for x in theta if x not in free], as_values)
        own = _log_densities(model, free, theta, {}) if free else []
        own = localise_checks([*own, *densities[len(terms) :]], lambda *_: False)
        names = [x.name for x in (*free, *in_prior)]
        self.prior_terms, self.prior_shapes = self._batched(dict(zip(names, own, strict=True)))
        self._read_loss(model, terms, self._detach(densities[: len(terms)]), as_values)
        self.example = list(self._example.values())
        del self._swap, self._data, self._example

    def _read_data(self, model: Any, densities: list[Variable], in_prior: list[Variable]) -> None:
        shared = shared_data(model)
        observed_in_prior = [model.rvs_to_values[x] for x in in_prior if x in model.observed_RVs]
        of_prior = set(ancestors([*model.free_RVs, *in_prior, *observed_in_prior]))
        containers = [x for x in shared if x.name and x not in model.dim_lengths.values()]
        real = real_containers([x for x in containers if x not in of_prior], model, densities)
        counts = [model.rvs_to_values[x] for x in model.observed_RVs if "int" in x.dtype]
        generative = set(ancestors([*model.basic_RVs, *model.deterministics, *model.potentials]))

        self.data_names = [x.name for x in shared]
        self.holders = [x.type.clone(dtype="float64")() if x in real else x.type() for x in shared]
        self.container_names = [x.name for x in containers]
        self.constant_dtypes = {x.name: x.dtype for x in model.data_vars if x in generative}
        self.read_by_prior = [x.name for x in shared if x in of_prior]
        self.counts = [x.name for x in shared if any(_is_cast_of(y, x) for y in counts)]
        """The containers that are the observations of a discrete variable."""
        self._swap = dict(zip(shared, self.holders, strict=True))
        self._data = self.typed([x.get_value() for x in shared])

    def typed(self, data: Sequence[Array]) -> list[Array]:
        """The values of `shared_data`, as the graphs take them."""
        return [np.array(x, y.dtype, order="C") for x, y in zip(data, self.holders, strict=True)]

    def facts(self) -> Any:
        """All that was read off the data's values, and built into the graphs."""
        integers = {
            k: np.array(np.broadcast_arrays(*x)).tolist() for k, x in self.forward.integers.items()
        }
        shapes = self.shapes, self.derived_shapes, self.term_shapes, self.observed_shapes
        return integers, shapes, self.forward.shapes, self.prior_shapes, self.masks

    def _detach(self, graphs: Sequence[Variable]) -> list[Variable]:
        return substituted(graphs, self._swap)

    def _shapes(self, graphs: Sequence[Variable]) -> list[tuple[int, ...]]:
        return _shapes(
            graphs, [*self._example, *self.holders], [*self._example.values(), *self._data]
        )

    def _batched(self, graphs: dict[str, Variable]) -> tuple[Batched, Shapes]:
        outputs = self._detach(list(graphs.values()))
        shapes = dict(zip(graphs, self._shapes(outputs), strict=True))
        return Batched(self._inputs, self.holders, outputs), shapes

    def _read_prior(
        self,
        model: Any,
        free: list[Variable],
        in_prior: list[Variable],
        dropped: list[Variable],
        as_values: Any,
    ) -> None:
        points = {x: model.rvs_to_values[x].type() for x in (*free, *dropped)}
        transforms = {x: model.rvs_to_transforms[x] for x in points}
        outputs = [pt.zeros(())]
        if free:
            densities = _log_densities(model, [*free, *in_prior], points, transforms)
            values = replace_rvs_by_values(free, rvs_to_values=points, rvs_to_transforms=transforms)
            outputs = self._detach([pt.add(*(x.sum() for x in densities)), *values])
        inputs = {points[x]: shape for x, shape in zip(free, self.forward.shapes, strict=True)}
        self.prior = Batched(inputs, self.holders, localise_checks(outputs, lambda *_: False))
        forward = [t.forward(x, *x.owner.inputs) if (t := transforms[x]) else x for x in free]
        forward = replace_rvs_by_values(forward, rvs_to_values=as_values) if free else []
        self.unconstrained = Batched(self._inputs, self.holders, self._detach(forward))

        def shape_of(graph: Variable) -> tuple[int, ...]:
            return self._shapes(
                self._detach(replace_rvs_by_values([graph], rvs_to_values=as_values))
            )[0]

        effects = find_effects(model, [x for x in free if self.forward.usual[x.name]], shape_of)
        self.effects = {x.variable.name: x.is_centred for x in effects}
        self.group_level = list({x.name: 0 for x in group_level(model, free)} | self.effects)
        pairs = [
            pt.broadcast_to(x[part], inputs[points[x.variable]]) for part in (1, 2) for x in effects
        ]
        self.effect_parents = [x.name for x in parents_of(pairs, free)]
        pairs = (
            replace_rvs_by_values(
                pairs, rvs_to_values=as_values | points, rvs_to_transforms=transforms
            )
            if pairs
            else []
        )
        self.locations_and_scales = Batched(inputs, self.holders, self._detach(pairs))

    def _read_loss(
        self,
        model: Any,
        terms: list[Variable],
        densities: list[Variable],
        as_values: Any,
    ) -> None:
        def is_by_row(condition: Variable, term: Variable) -> bool:
            if condition.broadcastable[0]:
                return False
            first, second = self._shapes([condition, term])
            return first[0] == second[0]

        names = [x.name for x in terms]
        densities = localise_checks(densities, is_by_row)
        self.terms, self.term_shapes = self._batched(dict(zip(names, densities, strict=True)))
        observed = {x.name: model.rvs_to_values[x] for x in terms if x in model.observed_RVs}
        self.observed = Batched({}, self.holders, self._detach(list(observed.values())))
        self.observed_shapes = dict(zip(observed, self._shapes(self.observed.outputs), strict=True))
        self.observed_dtypes = {name: x.dtype for name, x in observed.items()}

        read, lengths, axes, self.masks = [], {}, {}, []
        for term, density in zip(terms, densities, strict=True):
            name, shape = term.name, self.term_shapes[term.name]
            if (mask := _observed_mask(model, term)) is not None:
                name, shape = name.removesuffix("_observed"), mask.shape
                self.masks.append(mask.tobytes())
            lengths[name] = shape[0] if shape else 1
            if shape and (dims := model.named_vars_to_dims.get(name)) and dims[0]:
                axes[name] = dims[0]
            distribution = value = None
            if term.name in observed:
                inputs = replace_rvs_by_values(term.owner.inputs, rvs_to_values=as_values)
                value, *inputs = self._detach([observed[term.name], *inputs])
                distribution = with_inputs(term, inputs)
            read.append(Term(name, density, mask, distribution, value))

        aligned = len(set(lengths.values())) == 1 and len(set(axes.values())) <= 1
        self.no_rounds = self._why_no_rounds(aligned, lengths, axes)
        self.rounds = next(iter(lengths.values())) if aligned else sum(lengths.values())
        self.row_dim = next(iter(axes.values()), None) if aligned else None
        self.by_round = Rounds(read, aligned, self._inputs, self.holders)
        self.plain_gradient = Differentiated(self.prior, self.by_round.log_loss, None)
        self._peaks: dict[tuple[str, float], PeakGraphs] = {}
        self._outcome: Outcome | None = None
        self._losses: dict[float | None, tuple[ByRow, Differentiated]] = {}

    def loss(self, robustness: float | None) -> tuple[ByRow, Differentiated]:
        """The log loss or the density power loss, and the gradient that goes with it."""
        with LOCK:
            if robustness not in self._losses:
                rounds = self.by_round
                own = rounds.log_loss
                if robustness:
                    own = rounds.loss([power_loss(x, robustness) for x in rounds.terms])
                self._losses[robustness] = own, Differentiated(self.prior, rounds.log_loss, own)
        return self._losses[robustness]

    def peaks(self, term: Term, beta: float) -> PeakGraphs:
        with LOCK:
            if (term.name, beta) not in self._peaks:
                self._peaks[term.name, beta] = PeakGraphs(term, self.by_round, beta)
        return self._peaks[term.name, beta]

    def outcome(self, data: Sequence[Array]) -> Outcome:
        """`data` are any values of the data that have as many rows as the model's own."""

        @cache
        def shape_of(graph: Variable) -> tuple[int, ...]:
            return _shapes([graph], [*self._inputs, *self.holders], [*self.example, *data])[0]

        with LOCK, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # PyTensor's notes on its own rewrites
            self._outcome = self._outcome or Outcome(self.by_round, self.rounds, shape_of)
        return self._outcome

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_outcome": None}

    def _why_no_rounds(self, aligned: bool, lengths: dict[str, int], axes: Any) -> str | None:
        if not aligned:
            unlike = axes if len(set(lengths.values())) == 1 else lengths
            return (
                f"its terms do not share a first dimension ({unlike}), so they have no common "
                "order. Use gpo.posterior, or make one of them part of the prior with "
                "Problem.from_pymc(model, loss=[...])."
            )
        for name, shape in self.observed_shapes.items():
            if not self.term_shapes[name] and math.prod(shape) > 1:
                return (
                    f"PyMC gives {name!r} one joint log-likelihood for all its values. Use "
                    "gpo.posterior, or write it as one term an observation, such as a regression "
                    "on its lags."
                )
        return None
