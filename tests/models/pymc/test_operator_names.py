"""The names by which the library recognises PyTensor's and PyMC's operations must exist.

A renamed class would raise no error. It would only switch off a fast route, or a refusal.
"""

import ast
import re

import pymc.distributions.transforms
import pytensor
import pytensor.sparse
import pytest
from problems import ROOT
from pytensor.graph import Op

FOLDER = ROOT / "gposterior" / "_models" / "pymc"
FILES = [
    *sorted(x.relative_to(FOLDER).as_posix() for x in FOLDER.glob("compiler/**/*.py")),
    "data_inputs.py",
    "draws.py",
    "effects.py",
    "new_rows/indices.py",
    "new_rows/separate.py",
    "new_rows/widening.py",
    "rewrite.py",
    "vetting.py",
]
ONLY_IN_PYTENSOR = {"AdvancedSubtensor1": 2, "AdvancedIncSubtensor1": 2} | dict.fromkeys(
    ["LogAddExp", "LogSumExp", "XLogY", "XLog1PY"], 3
)
"""The names that only one of the supported major versions has."""
PARTS_OF_NAMES = {"Advanced", "Custom", "ICAR", "Minibatch", "Simulator", "View"}
"""The code looks for these inside a name."""
NOT_OPERATIONS = {"NUMBA", "Adjoint", "AtNodes", "BoundTranslation", "Step", "XTensor"}


def class_names(base):
    if base.__module__.startswith("pytensor.xtensor"):  # Its classes reuse the names of others.
        return set()
    return {base.__name__}.union(*map(class_names, type.__subclasses__(base)))


def names_in(file):
    """Every string of the file that looks like the name of a class."""
    tree = ast.parse((FOLDER / file).read_text(encoding="utf-8"))
    strings = {x.value for x in ast.walk(tree) if isinstance(x, ast.Constant)}
    return {x for x in strings if isinstance(x, str) and re.fullmatch(r"_?[A-Z]\w+", x)}


@pytest.mark.parametrize("file", FILES)
def test_every_name_of_an_operation_exists(file):
    installed = class_names(Op) | class_names(pymc.distributions.transforms.Transform)
    major = int(pytensor.__version__.partition(".")[0])
    of_other_version = {name for name, version in ONLY_IN_PYTENSOR.items() if version != major}
    matched_parts = {part for part in PARTS_OF_NAMES if any(part in x for x in installed)}
    unknown = names_in(file) - installed - matched_parts - of_other_version - NOT_OPERATIONS
    assert unknown == set()


def test_the_names_are_found_in_the_source():
    assert {"DimShuffle", "Dot22", "Join"} <= names_in("compiler/program/rules.py")
