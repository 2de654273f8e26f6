"""The report's checks, one to a file.

A check is a function from a `Fit` to a `Finding`, a `Pass`, or `Missing` with the reason why it
does not apply. Its name is its `kind` in the report. docs/contributing.md shows how to add one.

Each test is at the 1% level over all the quantities, so each check adds about 1% to the chance
that a right model has a finding. `verdict.critical_value` gives the threshold. A difference
must also be large enough to matter.
"""

from gposterior._report.checks.drift import drift
from gposterior._report.checks.intervals import intervals
from gposterior._report.checks.outliers import outliers
from gposterior._report.checks.prediction import prediction
from gposterior._report.checks.prior import prior
from gposterior._report.checks.verdict import Check

CHECKS: list[Check] = [outliers, intervals, prediction, prior, drift]
"""In the order that the report shows them."""
