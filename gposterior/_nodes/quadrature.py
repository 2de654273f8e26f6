"""Nodes that have not seen the data: prior draws, Sobol points and grids."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from gposterior._core import arguments, labelled
from gposterior._core.types import Array, Values, each, named
from gposterior._core.vectors.weights import normalised
from gposterior._models.bijectors import Bijector
from gposterior._models.evaluator import Evaluator
from gposterior._models.function import FunctionLoss
from gposterior._models.prior import Prior
from gposterior._models.scipy_prior import ScipyPrior
from gposterior._nodes.nodeset import Kind, NodeSet, Provenance
from gposterior._nodes.probes import prior_probe
from gposterior._nodes.targets import LossTargets
from gposterior._smc import schedule
from gposterior._smc.moves import MOVES
from gposterior._smc.sampler import Sampler
from gposterior._smc.settings import SETTINGS
from gposterior._smc.target import PRIOR

_GROUPS, _RUNG = 8, 1000


def _sampled(prior: Prior, values: Values, size: int) -> NodeSet:
    if not prior.dimensions:
        return NodeSet(values, np.zeros(1), Provenance("points"))
    groups = (np.arange(size) * _GROUPS // size).astype(np.int8)
    provenance = Provenance("sample", groups, prior_probe(prior), prior.diagnostics())
    return NodeSet(values, normalised(np.zeros(size)), provenance)


def sample(prior: Prior, size: int, rng: np.random.Generator) -> NodeSet:
    arguments.node_count(size, prior.dimensions, "The sample")
    if not prior.is_proper:
        raise ValueError(f"The prior of {prior.flat} is flat, so it has no draws.")
    if prior.has_exact_draws():
        log_prior, values = prior.evaluate(prior.draw(size, rng))
        if log_prior.min() > -np.inf:
            return _sampled(prior, values, size)
    # Forward draws ignore constraints and Potentials, so these are the last rung of a ladder.
    targets = LossTargets(
        Evaluator.of(FunctionLoss(prior, np.add, np.empty(0))), has_gradients=False
    )
    schedule.begin(sampler := Sampler(targets, MOVES, SETTINGS, rng), _RUNG)
    schedule.climb(sampler, PRIOR, _RUNG, last := max(size, _RUNG))
    points = sampler.pool.points[-last:][rng.permutation(last)[:size]]
    return _sampled(prior, prior.evaluate(points)[1], size)


def _with_quantiles(prior: Prior, what: str) -> ScipyPrior:
    if not isinstance(prior, ScipyPrior):
        raise TypeError(
            f"{what} needs the prior's quantiles, which a PyMC model does not give. Pass a dict of "
            "SciPy distributions under the names of the model's variables, or use Nodes.sample."
        )
    return prior


def sobol(prior: Prior, size: int, rng: np.random.Generator) -> NodeSet:
    from scipy.stats import qmc

    scipy_prior = _with_quantiles(prior, "Nodes.sobol")
    arguments.node_count(size, scipy_prior.dimensions, "The Sobol sample")
    engine = qmc.Sobol(scipy_prior.dimensions, bits=30, rng=rng)
    # The middle of each cell, since a point on the cube's edge would map to an infinite value.
    cube = np.vstack([engine.random(1), engine.random(size - 1)]) + 2.0**-31
    return _sampled(scipy_prior, _finite(scipy_prior.from_scores(special.ndtri(cube))), size)


def _hermite(points: int) -> tuple[Array, Array]:
    """Gauss–Hermite, with weights as logarithms: past 370 points the outer ones underflow."""
    x = special.roots_hermitenorm(points)[0]
    before, now, log_scale = np.zeros(points), np.ones(points), np.zeros(points)
    for k in range(1, points):
        before, now = now, (x * now - math.sqrt(k - 1) * before) / math.sqrt(k)
        if k % 32 == 0:
            size = np.hypot(before, now)
            before, now, log_scale = before / size, now / size, log_scale + np.log(size)
    return x, -2 * (np.log(abs(now)) + log_scale)


def _axis(bijector: Bijector, points: int, rule: str) -> tuple[Array, Array]:
    """Normal scores, and their log masses up to a constant."""
    if rule == "quantile":
        return special.ndtri((np.arange(points) + 0.5) / points), np.zeros(points)
    arguments.whole_number(points, "The number of Gauss points", most=arguments.MAX_GAUSS_POINTS)
    if bijector.is_normal:
        return _hermite(points)
    x, weights = special.roots_legendre(points)
    return special.ndtri((x + 1) / 2), np.log(weights)


def grid(prior: Prior, points: int, rule: str) -> NodeSet:
    scipy_prior = _with_quantiles(prior, "Nodes.grid")
    if rule not in ("gauss", "quantile"):
        raise ValueError(f"rule must be 'gauss' or 'quantile', not {rule!r}.")
    bijectors = [(bijector, bijector.atoms(points)) for bijector in scipy_prior.bijectors.values()]
    shape = [
        -len(atoms[0]) if atoms else points
        for bijector, atoms in bijectors
        for _ in range(bijector.size)
    ]
    arguments.node_count(size := abs(math.prod(shape)), scipy_prior.dimensions, "The grid")
    axes = [
        x
        for bijector, atoms in bijectors
        for x in [atoms or _axis(bijector, points, rule)] * bijector.size
    ]
    scores, log_mass = np.empty((size, len(axes))), np.zeros(size)
    for j, (axis, log_masses) in enumerate(axes):
        lines = (-1, len(axis), abs(math.prod(shape[j + 1 :])))
        scores.reshape(*lines, len(axes))[..., j] = axis[:, None]
        log_mass.reshape(lines)[...] += log_masses[:, None]
    provenance = Provenance("grid", prior=prior_probe(scipy_prior), axes=shape)
    return NodeSet(_finite(scipy_prior.from_scores(scores)), normalised(log_mass), provenance)


def _finite(values: Values) -> Values:
    for name, array in named(values).items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError(
                f"The values of {name!r} at the nodes must be finite, and some are not."
            )
    return values


def _labelled(values: Any) -> tuple[Any, pd.Index | None, Kind]:
    """Values that are text are the names of experts."""
    values = labelled.native(labelled.unmasked(values, "values"))
    if isinstance(values, Mapping | pd.DataFrame):
        columns, labels = labelled.aligned(dict(values.items()), "values")
        return {str(name): array for name, array in columns.items()}, labels, "own"
    if np.ndim(values) == 1 and len(values) and all(isinstance(x, str) for x in values):
        return np.arange(len(values)), pd.Index(values), "experts"
    return values, values.index if isinstance(values, pd.Series) else None, "own"


def own(values: Any, log_mass: Any) -> NodeSet:
    """Checked copies of a user's arrays."""
    values, labels, kind = _labelled(values)
    log_mass = labelled.as_series(labelled.unmasked(log_mass, "log_mass"))
    if isinstance(log_mass, pd.Series):
        labels = log_mass.index if labels is None else labels
        log_mass = labelled.vector(log_mass, labels, "log_mass")
    elif kind == "own":
        labels = None
    shapes = {name: np.shape(array) for name, array in named(values).items()}
    lengths = {shape[0] if shape else 0 for shape in shapes.values()} or {1}
    if len(lengths) > 1 or 0 in lengths:
        raise ValueError(
            f"Values need the same number of nodes, one or more, on their first axis: {shapes}."
        )
    size = lengths.pop()
    arguments.node_count(size, sum(math.prod(x[1:]) for x in shapes.values()), "Nodes")
    values = _finite(each(values, np.array))
    if odd := [name for name, array in named(values).items() if array.dtype.kind not in "fiub"]:
        raise TypeError(f"The values of {odd[0]!r} at the nodes must be real numbers.")
    log_mass = np.zeros(size) if log_mass is None else np.array(log_mass, float)
    if log_mass.shape != (size,):
        raise ValueError(f"log_mass must have shape ({size},), one a node, not {log_mass.shape}.")
    if not np.isfinite(log_mass.max()):
        raise ValueError("log_mass must have no NaN and no +inf, and one entry or more above -inf.")
    return NodeSet(
        values,
        normalised(log_mass),
        Provenance(kind, labels=labels if labelled.has_labels(labels) else None),
    )
