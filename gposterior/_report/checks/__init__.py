"""The report's checks, one to a file.

A check is a function from a `Fit` to a `Finding`, a `Pass`, or `Missing` with the reason why it
does not apply. Its name is its `kind` in the report. docs/contributing.md shows how to add one.

Each test is at the 1% level over all the quantities, so a right model passes five of them about 19
times in 20. A difference must also be large enough to matter.
"""

from gposterior._report.checks.drift import drift
from gposterior._report.checks.intervals import intervals
from gposterior._report.checks.outliers import outliers
from gposterior._report.checks.prediction import prediction
from gposterior._report.checks.prior import prior
from gposterior._report.checks.verdict import Check

CHECKS: list[Check] = [outliers, intervals, prediction, prior, drift]
"""In the order that the report shows them."""
