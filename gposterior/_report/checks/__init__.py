"""The report's checks, one to a file.

A check is a function from a `Fit` to a `Finding`, a `Pass`, or `Missing` with the reason why it
could not be made. Its name is its `kind` in the report. docs/contributing.md shows how to add one.

Each check tests at the level `verdict.LEVEL` over all that it looks at, so that together they find
something in about one right model of twenty. A difference must also be large enough to matter.

The checks have some modules in common: `verdict` for what they say, `reported` for what a fault
does to the user's quantities, `regression` for tests on residuals, and `counts` for the likelihoods
of counts. `masking` is the search behind `outliers`, and `pivot` a part of the remedy of `groups`.
They write `scipy.stats` in full, which SciPy then imports when it is first used.
"""

from gposterior._report.checks.autocorrelation import autocorrelation
from gposterior._report.checks.curvature import curvature
from gposterior._report.checks.dispersion import dispersion
from gposterior._report.checks.drift import drift
from gposterior._report.checks.groups import groups
from gposterior._report.checks.intervals import intervals
from gposterior._report.checks.outliers import outliers
from gposterior._report.checks.prediction import prediction
from gposterior._report.checks.prior import prior
from gposterior._report.checks.shape import shape
from gposterior._report.checks.spread import spread
from gposterior._report.checks.verdict import Check
from gposterior._report.checks.zeros import zeros

CHECKS: list[Check] = [
    curvature,
    spread,
    dispersion,
    zeros,
    shape,
    autocorrelation,
    groups,
    outliers,
    drift,
    intervals,
    prediction,
    prior,
]
"""Findings that gain alike are shown in this order."""
