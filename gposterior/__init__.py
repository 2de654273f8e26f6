"""Bayesian and generalized posteriors, with regret guarantees that hold when the model is wrong.

Start with `report` or `compare`, on a PyMC or Bambi model, a `Problem` or a table of losses, or
with `combine`, on a table of forecasts.
"""

from gposterior import environments
from gposterior._core.diagnostics import ReliabilityWarning
from gposterior._core.effect import effect
from gposterior._core.version import VERSION as __version__
from gposterior._files.load import load
from gposterior._forecasts.combination import Combination
from gposterior._forecasts.combine import combine
from gposterior._forecasts.live.combiner import Combiner
from gposterior._methods.regularizer import Regularizer
from gposterior._models.problem import Problem
from gposterior._nodes.nodes import Nodes
from gposterior._posteriors.calibration.call import calibrate
from gposterior._posteriors.calibration.result import Calibration
from gposterior._posteriors.call import posterior
from gposterior._posteriors.learner.learner import Learner
from gposterior._posteriors.result import Posterior
from gposterior._posteriors.runs.compare import compare
from gposterior._posteriors.runs.comparison import Comparison
from gposterior._posteriors.runs.result import Run
from gposterior._posteriors.runs.run import run
from gposterior._report.call import report
from gposterior._report.result import Report
from gposterior._selection.call import select
from gposterior._selection.result import Selection
from gposterior._selection.terms.family import nested, subsets

__all__ = [
    "Calibration",
    "Combination",
    "Combiner",
    "Comparison",
    "Learner",
    "Nodes",
    "Posterior",
    "Problem",
    "Regularizer",
    "ReliabilityWarning",
    "Report",
    "Run",
    "Selection",
    "__version__",
    "calibrate",
    "combine",
    "compare",
    "effect",
    "environments",
    "load",
    "nested",
    "posterior",
    "report",
    "run",
    "select",
    "subsets",
]
