"""`load`, which opens whatever was saved."""

from typing import Any

from gposterior._base import archive
from gposterior._base.diagnostics import warn
from gposterior._base.process import settings_kept
from gposterior._base.types import Eta
from gposterior._inference import combine, combiner, learner_files, result_files, version1, version2
from gposterior._inference.learner import resumed
from gposterior._models.problem import as_loss_model
from gposterior._nodes import storage
from gposterior._nodes.nodes import Nodes, public
from gposterior._nodes.probes import require_same_problem
from gposterior._online.regularizer import Regularizer
from gposterior._results import checks
from gposterior._results.calibration import Calibration
from gposterior._results.combination import Combination
from gposterior._results.comparison import Comparison
from gposterior._results.posterior import Posterior
from gposterior._results.report import Report
from gposterior._results.run import Run
from gposterior._results.selection import Selection
from gposterior._results.storage import CODECS

_RESULTS: dict[str, Any] = {
    "Posterior": (Posterior, checks.of_posterior),
    "Run": (Run, checks.of_run),
    "Comparison": (Comparison, checks.of_comparison),
    "Calibration": (Calibration, checks.of_calibration),
    "Report": (Report, checks.of_report),
    "Selection": (Selection, checks.of_selection),
}
"""For each kind of result: its class, and what raises its warnings again."""


@settings_kept()
def load(
    path: archive.FilePath,
    problem: Any = None,
    *,
    method: Regularizer | None = None,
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
    kind, saved, version = archive.read(path, CODECS, version2.migrated_records)
    name = repr(str(path))
    try:
        if kind in _RESULTS:
            result, check = _RESULTS[kind]
            warn(check(saved), name)
            return result(result_files.restored(saved, problem, method))
        if kind == "Combination":
            warn(saved["diagnostics"], name)
            return Combination(combine.restored(saved))
        if kind == "Combiner":
            return combiner.resumed(saved, method)
        if kind == "Nodes":
            return _nodes(saved, problem)
        if kind == "Learner":
            model = None if problem is None else as_loss_model(problem)
            saved = version1.migrated(saved) if version == 1 else saved
            saved = version2.migrated_learner(saved, model) if version <= 2 else saved
            return resumed(learner_files.unpack(saved, model, method, eta))
        raise ValueError(f"It holds a {kind}, which this gposterior does not know: upgrade it.")
    except ValueError as error:
        raise ValueError(f"{name} cannot be loaded. {error}") from error
    except KeyError as error:
        raise ValueError(
            f"{name} is damaged, or the problem reads other data: {error} is missing."
        ) from error


def _nodes(saved: dict[str, Any], problem: Any) -> Nodes:
    nodes = storage.unpack(saved)
    if problem is not None:
        model, adaptation = as_loss_model(problem), nodes.provenance.adaptation
        require_same_problem(
            model, nodes, adaptation.losses if adaptation and model.prior else None
        )
    return public(nodes)
