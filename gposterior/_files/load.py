"""`load`, which opens whatever was saved."""

from typing import Any

from gposterior._core.process import settings_kept
from gposterior._core.types import Eta
from gposterior._files import archive
from gposterior._files.registry import OPENERS, Request


@settings_kept()
def load(
    path: archive.FilePath,
    problem: Any = None,
    *,
    method: Any = None,
    eta: Eta = None,
) -> Any:
    """Open a saved result, `Learner`, `Combiner` or `Nodes`.

    Files hold no code: give your functions again. A result has its tables, summaries and plots as
    it is, and raises its warnings again.

    Args:
        path: The file.
        problem: The problem, or a selection's classes. A learner that had one needs it, and so do
            a result's `log_predictive` and exported log-likelihood. It is refused unless it gives
            the losses that were stored.
        method: The `Regularizer`, for a learner or combiner that had one, or for a run's bounds.
        eta: The rate, for a learner whose rate was a function.

    Examples:
        >>> learner = gpo.Learner("abnormal", 3)
        >>> paid = learner.update([0.0, 0.5, 1.0])
        >>> learner.save("learner.npz")
        >>> gpo.load("learner.npz")
        Learner('abnormal', nodes=3, rounds=1)
    """
    kind, saved, version = archive.read(path)
    name = repr(str(path))
    request = Request(name=name, version=version, problem=problem, method=method, eta=eta)
    try:
        if kind not in OPENERS:
            raise ValueError(f"It holds a {kind}, which this gposterior does not know: upgrade it.")
        return OPENERS[kind](saved, request)
    except ValueError as error:
        raise ValueError(f"{name} cannot be loaded. {error}") from error
    except KeyError as error:
        raise ValueError(
            f"{name} is damaged, or the problem reads other data: {error} is missing."
        ) from error
