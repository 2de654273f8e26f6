"""Bayesian and generalized posteriors, with regret guarantees that hold when the model is wrong.

Start with `compare`, on a PyMC model, a `Problem` or a table of losses.
"""

from gposterior import environments
from gposterior._base.version import VERSION as __version__
from gposterior._base.warn import ReliabilityWarning
from gposterior._methods.regularizer import Regularizer
from gposterior._nodes.nodes import Nodes
from gposterior._problems.problem import Problem
from gposterior._results.calibration import Calibration
from gposterior._results.comparison import Comparison
from gposterior._results.posterior import Posterior
from gposterior._results.run import Run
from gposterior._results.selection import Selection
from gposterior._workflows.calibrate import calibrate
from gposterior._workflows.compare import compare
from gposterior._workflows.learner import Learner
from gposterior._workflows.load import load
from gposterior._workflows.posterior import posterior
from gposterior._workflows.run import run
from gposterior._workflows.select import select

__all__ = [
    "Calibration",
    "Comparison",
    "Learner",
    "Nodes",
    "Posterior",
    "Problem",
    "Regularizer",
    "ReliabilityWarning",
    "Run",
    "Selection",
    "__version__",
    "calibrate",
    "compare",
    "environments",
    "load",
    "posterior",
    "run",
    "select",
]
