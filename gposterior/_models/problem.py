"""The public `Problem`, and the reading of whatever a user passes as one."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from gposterior._core.rows import Rows
from gposterior._core.types import Array
from gposterior._models.evaluator import Evaluator
from gposterior._models.function import FunctionLoss
from gposterior._models.prior import Prior
from gposterior._models.protocols import HasPrior, Losses
from gposterior._models.scipy_prior import ScipyPrior
from gposterior._models.table import Table
from gposterior._models.trace import is_trace


class Problem:
    """A prior, a loss and data.

    Args:
        prior: A frozen SciPy distribution, or a dict of independent ones. `{}` has no parameters.
        loss: `loss(theta, rows)` gets N parameter values (an array with N first, or a dict of such
            arrays) and B rows of `data`, and returns shape (B, N). +inf rules a value out.
            Both come in blocks of any size, so each entry depends on its own row and value alone.
        data: An array, a DataFrame or a dict of arrays. Each row is a round. It is copied.
            Without it there is one round, and `rows` is None.

    Examples:
        >>> def loss(theta, rows):
        ...     return (rows[:, None] - theta) ** 2 / 2
        >>> problem = gpo.Problem(stats.norm(0, 1), loss, np.array([1.0, 2.0, 3.0]))
        >>> gpo.posterior(problem, random_seed=1).summary()[["mean", "sd"]].round(1)
               mean   sd
        theta   1.5  0.5
    """

    def __init__(self, prior: Any, loss: Callable[[Any, Any], Any], data: Any = None) -> None:
        if not callable(loss):
            raise TypeError(f"loss must be a function loss(theta, rows), not {loss!r}.")
        self._model = Evaluator.of(FunctionLoss(ScipyPrior(prior), loss, data))

    @classmethod
    def from_pymc(cls, model: Any, loss: str | Sequence[str] | None = None) -> "Problem":
        """A PyMC model, with word on which of its terms are the loss.

        Args:
            model: A `pm.Model`, or a Bambi model. The values of its `pm.Data` are copied.
            loss: The names of the observed variables and Potentials whose negative sum is the
                loss. The others become part of the prior.

        Examples:
            >>> with pm.Model() as model:
            ...     median = pm.Normal("median", 0, 10)
            ...     fit = pm.Potential("fit", -abs(np.array([1.0, 2.0, 3.0]) - median))
            >>> gpo.Problem.from_pymc(model, loss=["fit"])
            Problem(parameters=1, rounds=3)
        """
        if not is_pymc_or_bambi(model):
            raise TypeError(f"model must be a pm.Model, not {type(model).__name__}.")
        problem = cls.__new__(cls)
        problem._model = Evaluator.of(_read(model, [loss] if isinstance(loss, str) else loss))
        return problem

    def __repr__(self) -> str:
        return f"Problem(parameters={self._model.dimensions}, rounds={self._model.rounds})"


def _read(model: Any, loss: Sequence[str] | None) -> Losses:
    if isinstance(model, sys.modules["pymc"].Model):
        from gposterior._models.pymc.reading import read_model

        return read_model(model, loss)
    from gposterior._models.pymc.bambi.reading import read_bambi

    return read_bambi(model, loss)


def is_pymc_or_bambi(candidate: Any) -> bool:
    libraries = (sys.modules.get("pymc"), sys.modules.get("bambi"))
    return any(library and isinstance(candidate, library.Model) for library in libraries)


def as_evaluator(problem: Any) -> Evaluator:
    """Whatever a user may pass as a problem."""
    if is_pymc_or_bambi(problem):
        problem = Problem.from_pymc(problem)
    if isinstance(problem, Problem):
        model = problem._model
        # A function's closure may have changed, so it must travel to workers anew.
        return replace(model) if isinstance(model.source, FunctionLoss) else model
    if _is_source(problem):
        return Evaluator.of(problem)
    _refuse_mistaken(problem)
    return Evaluator.of(Table(problem))


def _is_source(candidate: object) -> bool:
    return isinstance(candidate, Losses) and isinstance(candidate.rows, Rows)


def _refuse_mistaken(problem: Any) -> None:
    if is_trace(problem):
        raise TypeError(
            "This is a trace, whose draws say nothing of the prior's mass, so only posterior and "
            "report take it alone. Pass the PyMC or Bambi model, with nodes=trace."
        )
    if isinstance(problem, str):
        raise TypeError("This is text. For a formula, pass bmb.Model(formula, data).")
    if hasattr(problem, "get_samples") or hasattr(problem, "stan_variables"):
        raise TypeError(
            f"Convert this {type(problem).__name__} to a trace with its log-likelihood first, by "
            "az.from_numpyro(mcmc, log_likelihood=True) or az.from_cmdstanpy."
        )
    is_table = hasattr(problem, "shape") or hasattr(problem, "columns")
    if hasattr(problem, "posterior") and not is_table:
        raise TypeError(
            f"This {type(problem).__name__} is a result. Pass the model or Problem that it came "
            "from."
        )
    members = problem.values() if isinstance(problem, dict) else problem
    if isinstance(problem, dict | list | tuple) and has_prior(next(iter(members), None)):
        raise TypeError("This takes one model. To weigh several against each other, use select.")


def has_prior(candidate: object) -> bool:
    if isinstance(candidate, Problem) or is_pymc_or_bambi(candidate):
        return True
    return _is_source(candidate) and isinstance(candidate, HasPrior)


def as_prior(prior: Any) -> Prior:
    if has_prior(prior):
        prior = as_evaluator(prior).prior
        assert prior
        return prior
    return ScipyPrior(prior)


def trace_points(trace: Any, model: Evaluator) -> Array:
    """The draws of what `pm.sample`, nutpie or Bambi's `fit` returned, as unconstrained points."""
    if "pymc" in sys.modules:
        from gposterior._models.pymc.model import ModelLosses
        from gposterior._models.pymc.trace import points_of

        if isinstance(model.source, ModelLosses):
            return points_of(trace, model.source)
    raise TypeError("nodes= takes a trace only for a PyMC or Bambi model.")
