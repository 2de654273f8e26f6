"""The public `Problem`, and the reading of whatever a user passes as one."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from gposterior._core.types import Array
from gposterior._models.base import LossModel, Prior
from gposterior._models.function import FunctionLoss
from gposterior._models.scipy_prior import ScipyPrior
from gposterior._models.table import Table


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
        self._model: LossModel = FunctionLoss(ScipyPrior(prior), loss, data)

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
        if not is_model(model):
            raise TypeError(f"model must be a pm.Model, not {type(model).__name__}.")
        problem = cls.__new__(cls)
        problem._model = _read(model, [loss] if isinstance(loss, str) else loss)
        return problem

    def __repr__(self) -> str:
        dimensions = self._model.prior.dimensions if self._model.prior else 0
        return f"Problem(parameters={dimensions}, rounds={self._model.rounds})"


def _read(model: Any, loss: Sequence[str] | None) -> LossModel:
    if isinstance(model, sys.modules["pymc"].Model):
        from gposterior._models.pymc.reading import read_model

        return read_model(model, loss)
    from gposterior._models.pymc.bambi.reading import read_bambi

    return read_bambi(model, loss)


def is_model(candidate: Any) -> bool:
    libraries = (sys.modules.get("pymc"), sys.modules.get("bambi"))
    return any(library and isinstance(candidate, library.Model) for library in libraries)


def as_loss_model(problem: Any) -> LossModel:
    if isinstance(problem, LossModel):
        return problem
    if is_model(problem):
        problem = Problem.from_pymc(problem)
    if isinstance(problem, Problem):
        return problem._model.for_call()
    if hasattr(problem, "posterior") and not (
        hasattr(problem, "shape") or hasattr(problem, "columns")
    ):
        raise TypeError(
            f"This {type(problem).__name__} is a result. Pass the model or Problem that it came "
            "from. A PyMC model's trace can go with it, as nodes=trace."
        )
    members = problem.values() if isinstance(problem, dict) else problem
    if isinstance(problem, dict | list | tuple) and is_continuous(next(iter(members), None)):
        raise TypeError("This takes one model. To weigh several against each other, use select.")
    return Table(problem)


def is_continuous(candidate: Any) -> bool:
    return isinstance(candidate, Problem) or is_model(candidate)


def as_prior(prior: Any) -> Prior:
    if is_continuous(prior):
        prior = as_loss_model(prior).prior
        assert prior
        return prior
    return ScipyPrior(prior)


def is_trace(candidate: Any) -> bool:
    return hasattr(getattr(candidate, "posterior", None), "data_vars")


def trace_points(trace: Any, model: LossModel) -> Array:
    """The draws of what `pm.sample`, nutpie or Bambi's `fit` returned, as unconstrained points."""
    if "pymc" in sys.modules:
        from gposterior._models.pymc.model import ModelLoss
        from gposterior._models.pymc.trace import points_of

        if isinstance(model, ModelLoss):
            return points_of(trace, model)
    raise TypeError("nodes= takes a trace only for a PyMC or Bambi model.")
