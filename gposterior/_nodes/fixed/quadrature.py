"""Rules for integrating over a prior: its draws, Sobol points and grids."""

import math

import numpy as np
from scipy import special

from gposterior._core import arguments
from gposterior._core.types import Array, Values
from gposterior._core.vectors.weights import normalised
from gposterior._models.bijectors import Bijector
from gposterior._models.evaluator import Evaluator
from gposterior._models.function import FunctionLoss
from gposterior._models.prior import Prior
from gposterior._models.scipy_prior import ScipyPrior
from gposterior._nodes import flat
from gposterior._nodes.fixed.arrays import require_finite
from gposterior._nodes.nodeset import NodeSet, Provenance
from gposterior._nodes.probes import prior_probe
from gposterior._nodes.targets import LossTargets
from gposterior._smc import schedule
from gposterior._smc.moves import MOVES
from gposterior._smc.sampler import Sampler
from gposterior._smc.settings import SETTINGS
from gposterior._smc.target import PRIOR

_REPLICATES = 8
"""A sample is cut into so many parts, whose differences give its errors."""
_RUNG_SIZE = 1000
_SOBOL_BITS = 30
_STEPS_BETWEEN_RESCALING = 32


def _equally_weighted(prior: Prior, values: Values, size: int) -> NodeSet:
    if not prior.dimensions:
        return NodeSet(values, np.zeros(1), Provenance("points"))
    provenance = Provenance(
        kind="sample",
        replicates=(np.arange(size) * _REPLICATES // size).astype(np.int8),
        prior=prior_probe(prior),
        diagnostics=prior.diagnostics(),
    )
    return NodeSet(values, normalised(np.zeros(size)), provenance)


def sample(prior: Prior, size: int, rng: np.random.Generator) -> NodeSet:
    arguments.node_count(size, prior.dimensions, "The sample")
    flat.require_draws(prior)
    if prior.has_exact_draws():
        log_prior, values = prior.evaluate(prior.draw(size, rng))
        if log_prior.min() > -np.inf:
            return _equally_weighted(prior, values, size)
    _, values = prior.evaluate(_draws_by_sampler(prior, size, rng))
    return _equally_weighted(prior, values, size)


def _draws_by_sampler(prior: Prior, size: int, rng: np.random.Generator) -> Array:
    """Forward draws ignore constraints and Potentials, so these are the last rung of a ladder."""
    without_rows = Evaluator.of(FunctionLoss(prior, np.add, np.empty(0)))
    sampler = Sampler(LossTargets(without_rows, has_gradients=False), MOVES, SETTINGS, rng)
    last_size = max(size, _RUNG_SIZE)
    schedule.begin(sampler, _RUNG_SIZE)
    schedule.climb(sampler, PRIOR, _RUNG_SIZE, last_size)
    last_rung = sampler.pool.points[-last_size:]
    return last_rung[rng.permutation(last_size)[:size]]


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
    engine = qmc.Sobol(scipy_prior.dimensions, bits=_SOBOL_BITS, rng=rng)
    # Points go to the middles of their cells, since the cube's edge maps to an infinite value.
    half_cell = 2.0 ** -(_SOBOL_BITS + 1)
    # In two calls, since SciPy warns if the first is not for a power of two.
    cube = np.vstack([engine.random(1), engine.random(size - 1)]) + half_cell
    values = scipy_prior.from_scores(special.ndtri(cube))
    require_finite(values)
    return _equally_weighted(scipy_prior, values, size)


def _hermite(points: int) -> tuple[Array, Array]:
    """Gauss–Hermite, with weights as logarithms: past 370 points the outer ones underflow.

    A weight is 1/p(x)², where p is the orthonormal polynomial of degree `points` - 1.
    """
    x = special.roots_hermitenorm(points)[0]
    previous = np.zeros(points)
    current = np.ones(points)
    log_scale = np.zeros(points)
    for k in range(1, points):
        following = (x * current - math.sqrt(k - 1) * previous) / math.sqrt(k)
        previous = current
        current = following
        if k % _STEPS_BETWEEN_RESCALING == 0:
            scale = np.hypot(previous, current)
            previous = previous / scale
            current = current / scale
            log_scale = log_scale + np.log(scale)
    return x, -2 * (np.log(abs(current)) + log_scale)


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
    bijectors = list(scipy_prior.bijectors.values())
    all_atoms = [x.atoms(points) for x in bijectors]
    shape: list[int] = []  # As in `Provenance.axes`, an axis of atoms has a negative length.
    for bijector, atoms in zip(bijectors, all_atoms, strict=True):
        length = -len(atoms[0]) if atoms else points
        shape += [length] * bijector.size
    size = abs(math.prod(shape))
    arguments.node_count(size, scipy_prior.dimensions, "The grid")

    axes: list[tuple[Array, Array]] = []
    for bijector, atoms in zip(bijectors, all_atoms, strict=True):
        axis = atoms or _axis(bijector, points, rule)
        axes += [axis] * bijector.size
    scores, log_mass = _product(axes)
    provenance = Provenance("grid", prior=prior_probe(scipy_prior), axes=shape)
    values = scipy_prior.from_scores(scores)
    require_finite(values)
    return NodeSet(values, normalised(log_mass), provenance)


def _product(axes: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The scores and log masses of every combination. The last axis changes fastest."""
    lengths = [len(axis_scores) for axis_scores, _ in axes]
    scores = np.empty((math.prod(lengths), len(axes)))
    log_mass = np.zeros(len(scores))
    for j, (axis_scores, axis_log_mass) in enumerate(axes):
        around_axis = (-1, lengths[j], math.prod(lengths[j + 1 :]))
        scores.reshape(*around_axis, len(axes))[..., j] = axis_scores[:, None]
        log_mass.reshape(around_axis)[...] += axis_log_mass[:, None]
    return scores, log_mass
