"""Finding the model in a user's Python file, or the trace in a NetCDF file."""

import runpy
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gposterior._models.problem import has_prior
from gposterior._models.trace import is_trace
from gposterior._selection.terms.family import TermFamily


class Subject(NamedTuple):
    """What the command works on: one problem or model, or classes to select among."""

    value: Any
    is_classes: bool = False


def read(path: Path) -> Subject:
    variables = _run(path)
    if _are_classes(variables.get("classes")):
        return Subject(variables["classes"], is_classes=True)
    models = {name: x for name, x in variables.items() if has_prior(x)}
    if not models:
        raise ValueError(f"{path} defines no pm.Model, no gposterior.Problem and no `classes`.")
    for name in ("problem", "model"):
        if name in models:
            return Subject(models[name])
    first, *others = models.values()
    if any(x is not first for x in others):  # One model may have several names.
        raise ValueError(
            f"{path} defines several models, {list(models)}. Name the one to use `model`."
        )
    return Subject(first)


def read_trace(path: Path) -> Any:
    from gposterior._posteriors.arviz import read_netcdf

    if not path.is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    try:
        trace = read_netcdf(path)
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is not a NetCDF file that ArviZ can read: {error}") from None
    if not is_trace(trace):
        raise ValueError(f"{path} has no posterior group. Save a trace with to_netcdf.")
    return trace


def _run(path: Path) -> dict[str, Any]:
    """Run the file, and return its global variables."""
    if not path.is_file():
        raise ValueError(f"There is no file {str(path)!r}.")
    sys.path.insert(0, str(path.resolve().parent))  # As Python does for a script.
    try:
        return runpy.run_path(str(path), run_name="gposterior_model")
    except SyntaxError as error:
        raise ValueError(f"{path}, line {error.lineno}: {error.msg}.") from None
    except Exception as error:
        raise ValueError(one_line(error, path)) from None


def _are_classes(candidate: object) -> bool:
    """A script may also call `classes` the names of a classifier's labels, or their number."""
    if callable(candidate) or isinstance(candidate, TermFamily):
        return True
    if not isinstance(candidate, Mapping | list | tuple):
        return False
    members = candidate.values() if isinstance(candidate, Mapping) else candidate
    return any(has_prior(x) or _is_table(x) for x in members)


def _is_table(candidate: Any) -> bool:
    shape = getattr(candidate, "shape", None) or np.shape(candidate)
    return len(shape) == 2


def one_line(error: BaseException, path: Path | None) -> str:
    """The error on one line, with its place in the user's file if it has one."""
    message = " ".join(str(error).split())
    frames = traceback.extract_tb(error.__traceback__)
    if lines := [x.lineno for x in frames if x.filename == str(path)]:
        return f"{path}, line {lines[-1]}: {type(error).__name__}: {message}"
    if isinstance(error, ValueError | TypeError | OSError):  # These are written for the user.
        return message
    return f"{type(error).__name__}: {message}"
