"""Runs the Python in a Markdown page. As a script, it writes the output and pictures back.

A `text` block straight after a `python` block is that block's output. A page is one program, run
in a folder that holds only `examples`.

A last digit that differs between two CPUs sends a seeded sampler another way, so a page's output
and a fresh one are like two independent runs. `differences` compares them as such.
"""

import contextlib
import io
import itertools
import math
import os
import re
import shutil
import sys
import tempfile
import warnings
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]

TOKEN = re.compile(
    r"(?P<number>-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+|\.(?=[ \]]))?(?:e[-+]?\d+)?)|-?inf\b|\w+|±"
)
STANDARD_ERRORS = 4.5
IN_MCSE = {"mean": 1, "probability": 1, "sd": 1.5, "lower": 3, "upper": 3}
"""The error of a column, over that of its row's mean."""
USUAL_ESS = 3000
"""It gives the error of a mean whose row has an sd, but no mcse."""
ERROR_FACTOR = 4
"""Errors come from the scatter of four replicates, so they are rough themselves."""
TOLERANCES = {
    "": (0.03, 0),
    "ess": (0.35, 0),
    "nodes": (0.25, 0),
    "max_weight": (0.6, 0),
    "pareto_k": (0, 0.9),
    "robust_sd": (0.17, 0),  # In a hierarchy its Monte Carlo error is 2.7%.
    "log_score": (0, 0.5),
    "log_evidence": (0, 0.3),
    "gain": (0, 0.6),
    "nats": (0.03, 1),
    "df": (0.15, 0),
    "kl": (0.01, 0.15),
    "regret": (0.05, 0),
    "bound": (0.05, 0),
}
"""Relative and absolute, for figures that are printed with no error, by their column or label."""
AUTO_RANGE = {
    "": (0.15, 0),
    **dict.fromkeys(["loss", "regret", "bound"], (0.4, 0)),
    **dict.fromkeys(["log_score", "gain"], (0, 5)),
    "kl": (0, 0.3),
    "range": (0.7, 0),
}
"""Its ends come from a sample's extreme losses, and move all that is played or scored on it."""
SANDWICH = {"": (0.12, 0)}
"""Figures that follow from a robust sd, whose Monte Carlo error is about 2%."""
WIDER = {
    **dict.fromkeys(["bambi", "report", "intervals", "trial", "traces"], SANDWICH),
    "README": AUTO_RANGE,
    "gibbs": AUTO_RANGE,
    "regression": AUTO_RANGE,
    "live": {"ess": (0.9, 0), "nodes": (0.4, 0)},  # A learner's ESS falls until it is rebuilt.
    "selection": {"": (0.03, 0.01)},  # With the automatic range, a minor class has 0 to 0.008.
}


class Token(NamedTuple):
    text: str
    value: float | None = None
    """None for a word."""
    unit: float = 0.0
    """Of its last digit."""
    name: str = ""
    error: float | None = None
    is_count: bool = False


def tokens(text):
    """Words and numbers. A table's columns are known by the right edges of their headings."""
    found, headings = [], {}
    for line in text.splitlines():
        matches = list(TOKEN.finditer(line))
        if not any(x["number"] for x in matches):
            headings |= {x.end(): x[0].lower() for x in matches}
        is_row = matches and len(line) in headings and "  " in line
        cells = [read(x, headings.get(x.end(), "") if is_row else "") for x in matches]
        found += with_row_errors(cells)
    padded = [Token("")] * 2 + found + [Token("")] * 2
    return [in_context(*padded[at : at + 5]) for at in range(len(found))]


def read(match, column):
    if not match["number"]:
        return Token(match[0])
    number = Decimal(match[0].replace(",", ""))
    return Token(match[0], float(number), 10.0 ** number.as_tuple().exponent, column)


def with_row_errors(cells):
    row = {x.name: x for x in cells}
    if mcse := row.get("mcse"):
        error = mcse.value or (mcse.unit / 2 if mcse.unit < 1 else 0)
    elif "sd" in row:
        error = row["sd"].value / math.sqrt(USUAL_ESS)
    else:
        return cells
    return [x._replace(error=IN_MCSE[x.name] * error) if x.name in IN_MCSE else x for x in cells]


def in_context(earlier, before, own, after, then):
    """Outside a table, a number is known by the words beside it."""
    if own.value is None or own.name:
        return own
    if before.text == "±":
        return own._replace(name="mcse")
    if after.text == "±":
        return own._replace(error=then.value)
    if (before.text == "from" and after.value is not None) or (
        earlier.text == "from" and before.value is not None
    ):
        return own._replace(name="range")
    names = [before.text.lower(), *(x for x in ("nodes", "nats") if x == after.text)]
    name = next((x for x in names if x in TOLERANCES), "")
    return own._replace(name=name, is_count=not name and own.text.replace(",", "").isdecimal())


def agree(old, new, tolerances):
    if old.value is None or new.value is None:
        return old.text == new.text
    if old.is_count and new.is_count:
        return old.value == new.value
    # Trailing zeros are often dropped, so the finer of the two shows how they were rounded.
    rounding = 1.001 * min(old.unit, new.unit)
    rounding *= rounding < 1 or old.name == "ess"
    gap, larger = abs(old.value - new.value) - rounding, max(abs(old.value), abs(new.value))
    if old.name == "mcse":
        return gap <= larger * (1 - 1 / ERROR_FACTOR)
    if old.error and new.error:
        return gap <= STANDARD_ERRORS * math.hypot(old.error, new.error)
    relative, absolute = tolerances.get(old.name, tolerances[""])
    return gap <= relative * larger + absolute


def differences(shown, printed, page=""):
    """Where a fresh output departs from a page's, by more than Monte Carlo error."""
    found, tolerances = [], TOLERANCES | WIDER.get(page, {})
    for old, new in itertools.zip_longest(tokens(shown), tokens(printed), fillvalue=Token("")):
        if not agree(old, new, tolerances):
            found.append(f"{old.name} {old.text!r} is now {new.text!r}".strip())
            if old.value is None or new.value is None:  # What follows may be out of step.
                break
    return found


def outputs(page, folder):
    """What each block prints. A ReliabilityWarning is an error, unless the page catches it."""
    import gposterior

    shutil.copytree(ROOT / "examples", Path(folder, "examples"))
    names = {"__name__": "__main__"}
    with contextlib.chdir(folder), warnings.catch_warnings():
        warnings.simplefilter("error", gposterior.ReliabilityWarning)
        for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(compile(block[1], page.name, "exec"), names)
            yield re.sub(r" +\n", "\n", printed.getvalue())


def refresh(page):
    with tempfile.TemporaryDirectory() as folder:
        printed = iter(list(outputs(page, folder)))
        for picture in Path(folder).glob("*.png"):
            shutil.copy(picture, ROOT / "docs/images")

    def rewritten(block):
        text = next(printed)
        return f"```python\n{block[1]}```\n" + f"\n```text\n{text}```\n" * bool(text)

    page.write_text(BLOCK.sub(rewritten, page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    os.environ["MPLBACKEND"] = "agg"
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        refresh(page)
