"""Causes before symptoms.

One fault trips several tests. The finding whose remedy would gain the most likelihood is taken as
the cause, and the others that it could explain are folded under it.
"""

import math

from gposterior._report.checks.verdict import Finding


def in_order(findings: dict[str, Finding]) -> list[str]:
    """The kinds. Those that no other fault can cause come last, unless they are alone."""
    priorities = {kind: max(x.gain, 0.0) for kind, x in findings.items()}
    for kind, finding in findings.items():
        for other in findings.keys() & finding.precedes:
            priorities[kind] = max(priorities[kind], priorities[other] + 1e-6)
        for other in findings.keys() & finding.follows:
            priorities[kind] = min(priorities[kind], priorities[other] - 1e-6)
        if not finding.may_be_symptom:
            priorities[kind] = -math.inf
    return sorted(findings, key=lambda kind: -priorities[kind])


def symptoms(findings: dict[str, Finding]) -> list[str]:
    """The kinds that are folded under the first. A finding that has no gain names no cause."""
    ordered = in_order(findings)
    if not ordered or not findings[ordered[0]].gain:
        return []
    return [kind for kind in ordered[1:] if findings[kind].may_be_symptom]
