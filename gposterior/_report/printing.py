"""What a report prints."""

import pandas as pd

from gposterior._core.display import Display, with_error
from gposterior._report.record import ReportData


def points(checks: pd.DataFrame) -> list[tuple[str, str]]:
    """A heading and a text for each of a report's checks."""
    endings = {"found": "", "clear": ", nothing found", "left out": ", not checked"}
    return [
        (kind.capitalize() + endings[outcome], text) for kind, outcome, text in checks.to_numpy()
    ]


def report_display(data: ReportData) -> Display:
    is_found = data.checks["outcome"] == "found"
    found, rest = ([f"{a}. {b}" for a, b in points(data.checks[x])] for x in (is_found, ~is_found))
    cells = pd.Series(
        map(with_error, data.table["mean"], data.table["sd"]), data.table.index, object
    )
    table = (
        cells.unstack(sort=False).rename_axis(index=None, columns="mean ± sd")
        if len(cells)
        else pd.DataFrame()
    )
    made, rows = int((data.checks["outcome"] != "left out").sum()), data.posteriors["bayes"].rounds
    verdict = f"{len(found)} finding{'s' * (len(found) > 1)}" if found else "nothing found"
    title = f"Report on {rows:,} rows: {verdict} in {made} check{'s' * (made != 1)}"
    if left_out := len(data.checks) - made:
        title += f", with {left_out} left out"
    return Display(title, table, [*rest, *data.posteriors["bayes"].notes], found)
