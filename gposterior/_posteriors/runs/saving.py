"""A run in a file. Its final posterior is stored and restored like any other."""

from dataclasses import replace

from gposterior._files.registry import Request, stored
from gposterior._models.evaluator import Evaluator
from gposterior._posteriors.runs import regret
from gposterior._posteriors.runs.record import RunData
from gposterior._posteriors.saving import restored


def _with_bounds(data: RunData) -> RunData:
    """Bounds are computed now, as they may need the user's regularizer, which is not stored."""
    return replace(data, bounds=data.bounds or regret.usual_bounds(data))


stored("run", _with_bounds)(RunData)


def restored_run(data: RunData, model: Evaluator | None, request: Request) -> RunData:
    return replace(data, posterior=restored(data.posterior, model, request))
