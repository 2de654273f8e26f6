"""Runs the Python in a Markdown page. As a script, it writes the output and pictures back.

A `text` block straight after a `python` block is that block's output. A page is one program, run
in a folder that holds only `examples`.
"""

import contextlib
import io
import os
import re
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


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
