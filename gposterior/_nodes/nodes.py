"""The public `Nodes`, around the `NodeSet` that the rest of the library works with."""

import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from gposterior._core import arguments
from gposterior._core.parallel.workers import as_executor
from gposterior._core.progress import long_call
from gposterior._core.types import Array, Eta, RangeArgument, Seed, Values, each, frozen
from gposterior._files import archive
from gposterior._files.registry import Request, opens
from gposterior._methods.strategy import Method, Strategy
from gposterior._models.problem import as_evaluator, as_prior
from gposterior._nodes import saving
from gposterior._nodes.adapt import adapt_nodes
from gposterior._nodes.fixed import quadrature
from gposterior._nodes.fixed.arrays import from_arrays
from gposterior._nodes.ladder import Ladder
from gposterior._nodes.nodeset import NodeSet
from gposterior._nodes.probes import require_same_problem
from gposterior._nodes.union import listed_union


class Nodes:
    """Parameter values with prior masses. Every posterior is a reweighting of them.

    Given as `nodes=`, their masses *are* the prior.

    Args:
        values: An array with the nodes on its first axis, or a dict of such arrays.
        log_mass: The logarithm of each node's prior mass, up to a constant. Equal by default.
            A Series or a dict is matched to a table's columns by label, as are values that are
            text.

    Examples:
        >>> nodes = gpo.Nodes([0.1, 0.5, 0.9], np.log([1, 2, 1]))
        >>> np.exp(nodes.log_mass)
        array([0.25, 0.5 , 0.25])
    """

    def __init__(self, values: Any, log_mass: Any = None) -> None:
        self._set = from_arrays(values, log_mass)
        _public[self._set] = weakref.ref(self)

    @property
    def values(self) -> Values:
        """The parameter values, read-only, with the nodes on the first axis."""
        return each(self._set.values, frozen)

    @property
    def log_mass(self) -> Array:
        """The logarithms of the prior masses, which sum to one."""
        return frozen(self._set.log_mass)

    def __len__(self) -> int:
        return len(self._set.log_mass)

    def __repr__(self) -> str:
        return f"Nodes({len(self):,}, {self._set.provenance.kind})"

    @classmethod
    def sample(cls, prior: Any, n: int, *, random_seed: Seed = None) -> "Nodes":
        """`n` draws from a prior, or from that of a `Problem` or a PyMC model.

        Examples:
            >>> gpo.Nodes.sample(stats.norm(0, 1), 1000, random_seed=1)
            Nodes(1,000, sample)
        """
        size = arguments.whole_number(n, "n")
        rng = arguments.generator(random_seed)
        return public(quadrature.sample(as_prior(prior), size, rng))

    @classmethod
    def sobol(cls, prior: Any, n: int, *, random_seed: Seed = None) -> "Nodes":
        """`n` scrambled Sobol points of a SciPy prior. Powers of two are the most even.

        Examples:
            >>> nodes = gpo.Nodes.sobol(stats.norm(3, 1), 1024, random_seed=1)
            >>> print(nodes.values.mean().round(2))
            3.0
        """
        size = arguments.whole_number(n, "n")
        rng = arguments.generator(random_seed)
        return public(quadrature.sobol(as_prior(prior), size, rng))

    @classmethod
    def grid(
        cls, prior: Any, points: int, *, rule: Literal["gauss", "quantile"] = "gauss"
    ) -> "Nodes":
        """A product grid on a SciPy prior, with `points` along each coordinate.

        Args:
            prior: A SciPy prior, or a `Problem` that has one.
            points: How many on each axis. A discrete prior with fewer values is listed exactly.
            rule: `"gauss"` is Gauss–Hermite for a normal prior, and Gauss–Legendre on the quantiles
                of any other. `"quantile"` takes the middles of cells of equal mass.

        Examples:
            >>> gpo.Nodes.grid(stats.uniform(0, 1), 4, rule="quantile").values
            array([0.125, 0.375, 0.625, 0.875])
        """
        checked_prior = as_prior(prior)
        points = arguments.whole_number(points, "points")
        return public(quadrature.grid(checked_prior, points, rule))

    @classmethod
    def adapt(
        cls,
        problem: Any,
        method: Method = "bayes",
        *,
        eta: Eta = None,
        loss_range: RangeArgument = None,
        online: bool = False,
        budget: int | None = None,
        max_moves: int = 200,
        random_seed: Seed = None,
        progressbar: bool = True,
        executor: Any = None,
    ) -> "Nodes":
        """Nodes that are dense from the prior to a posterior. They are the default everywhere.

        Build them yourself to share them between calls. They cover the Bayesian posterior, that
        of `method`, and wider ones, so adapt to the largest rate that you will use.

        Args:
            problem: A `Problem` or a PyMC model.
            method: The method to cover, with its `eta` and `loss_range` as in `posterior`.
            eta: Its learning rate.
            loss_range: Its range.
            online: Also cover the posterior of every round, as `run` and `compare` need.
            budget: The effective sample size to reach, 4000 by default.
            max_moves: The most Metropolis moves on one rung. Raise it if a warning says so.
            random_seed: An integer or a `numpy.random.Generator`.
            progressbar: Show progress on a terminal or in a notebook.
            executor: A `concurrent.futures.Executor` or a Dask `Client`.

        Examples:
            >>> problem = gpo.Problem(stats.norm(0, 1), lambda x, _: (x - 2) ** 2 / 2)
            >>> nodes = gpo.Nodes.adapt(problem, eta=4, random_seed=1)
            >>> [round(gpo.posterior(problem, eta=eta, nodes=nodes).expect(lambda x: x), 1)
            ...  for eta in (1, 4)]
            [1.0, 1.6]
        """
        strategy = Strategy.of(method, eta, loss_range)
        model = as_evaluator(problem)
        if not model.prior:
            raise TypeError(
                "Nodes.adapt needs a Problem or a PyMC model. A table's nodes are its columns."
            )
        ladder = Ladder(
            arguments.generator(random_seed),
            budget,
            as_executor(executor),
            max_moves=max_moves,
            direct=False,
        )
        with long_call(progressbar):
            on_nodes, _ = adapt_nodes(ladder.add(model), [strategy], online=online, with_bayes=True)
        return public(on_nodes.nodes)

    @classmethod
    def union(cls, classes: Sequence["int | Nodes"], *, class_prior: Any = None) -> "Nodes":
        """Classes side by side, with mass ∝ 1/m² for class m.

        Args:
            classes: For each class, a count of equally weighted experts, or its `Nodes`. Where all
                have the same parameters their values are kept; otherwise nodes are numbered.
            class_prior: `"equal"`, one weight for each class, or a function of m = 1, 2, ….

        Examples:
            >>> np.exp(gpo.Nodes.union([1, 2]).log_mass)
            array([0.8, 0.1, 0.1])
        """
        if not isinstance(classes, Iterable) or isinstance(classes, Mapping):
            raise TypeError(
                f"classes must be a list of counts or Nodes, not {type(classes).__name__}."
            )
        return public(listed_union([unwrapped(x) for x in classes], class_prior))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the nodes to a file that `load` opens. An older file is replaced atomically.

        Examples:
            >>> gpo.Nodes([1.0, 2.0]).save("nodes.npz")
            >>> gpo.load("nodes.npz").values
            array([1., 2.])
        """
        archive.write(path, "Nodes", saving.pack(self._set))


_public: "weakref.WeakKeyDictionary[NodeSet, weakref.ref[Nodes]]" = weakref.WeakKeyDictionary()


def public(node_set: NodeSet) -> Nodes:
    """The same `Nodes` every time, so that results on shared nodes say so."""
    reference = _public.get(node_set)
    nodes = reference() if reference else None
    if nodes is None:
        nodes = Nodes.__new__(Nodes)
        nodes._set = node_set
        _public[node_set] = weakref.ref(nodes)
    return nodes


def unwrapped(argument: Any) -> Any:
    """The `NodeSet` of `Nodes`, and anything else as it is."""
    return argument._set if isinstance(argument, Nodes) else argument


@opens("Nodes")
def _opened(saved: dict[str, Any], request: Request) -> Nodes:
    nodes = saving.unpack(saved)
    if request.problem is not None:
        model = as_evaluator(request.problem)
        adaptation = nodes.provenance.adaptation
        losses = adaptation.losses if adaptation and model.prior else None
        require_same_problem(model, nodes, losses)
    return public(nodes)
