"""The layers, what modules may know of each other, and the public surface."""

import ast
import doctest
import graphlib
import inspect
import re
import subprocess
import sys
import tomllib
import warnings
from collections import defaultdict

import numpy as np
import pymc as pm
import pytest
from problems import ROOT
from scipy import stats

import gposterior as gpo

LAYERS = [
    "_core",
    "_files",
    "_methods",
    "_smc",
    "_fits",
    "_models",
    "_nodes",
    "_posteriors",
    "_selection",
    "_report",
    "_forecasts",
    "_command",
]
ONLY = {
    "_smc": {"_core"},
    "_fits": {"_core"},
    "_models": {"_core", "_files"},
    "_forecasts": {"_core", "_files", "_methods"},
}
"""The folders that may import less than all that lies below them."""
FEATURES = ["_report", "_selection", "_forecasts"]
HOMES = dict.fromkeys(["pymc", "pytensor"], "_models/pymc/")
HOMES |= dict.fromkeys(["bambi", "formulae"], "_models/pymc/bambi/adapter/")
HOMES |= dict.fromkeys(["arviz", "arviz_stats"], ("_core/arviz.py", "_posteriors/arviz.py"))
PUBLIC = {name: getattr(gpo, name) for name in gpo.__all__ if callable(getattr(gpo, name))}
PUBLIC |= {name: getattr(gpo.environments, name) for name in gpo.environments.__all__}
NAMED_TUPLE = {"_asdict", "_fields", "_make", "_replace"}
FOREIGN = {
    "_default_transform": "PyMC",
    "_filename": "dateutil",
    "_getframe": "sys",
    "_getvalue": "numba",
}
"""The underscored names of other libraries that are used, since they have no public form."""


def parsed(sources):
    return {path: ast.parse(text) for path, text in sources.items()}


SOURCE = parsed(
    {
        path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
        for path in (ROOT / "gposterior").rglob("*.py")
    }
)


def module_at(path):
    return tuple(path.removesuffix(".py").removesuffix("/__init__").split("/"))


def imports(path, tree):
    """Every dotted name that is imported anywhere in the file, as a tuple."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            origin = path.split("/")[: -node.level] if node.level else []
            origin += node.module.split(".") if node.module else []
            yield from ((*origin, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)


def circle(trees):
    """The modules of one circle of imports, if there is any."""
    modules, needs = set(map(module_at, trees)), defaultdict(set)
    for path, tree in trees.items():
        own = module_at(path)
        for name in imports(path, tree):
            run = [name[:n] for n in range(1, len(name) + 1) if name[:n] in modules]
            # Each package on the way is run too, but a module's own have already begun.
            needs[own] |= {x for x in run if x == run[-1] or x != own[: len(x)]} - {own}
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return sorted({".".join(x) for x in error.args[1]})
    return []


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in NAMED_TUPLE


def is_own(node):
    return isinstance(node, ast.Name) and node.id in ("self", "cls")


def definitions(tree):
    """Setting an attribute of some other object does not make it this module's."""
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield name
            case ast.Name(id=name, ctx=ast.Store()):
                yield name
            case ast.Attribute(value=owner, attr=name, ctx=ast.Store()) if is_own(owner):
                yield name


def attributes(tree):
    """Those of objects other than self and cls."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=owner, attr=name) if not is_own(owner):
                yield name
            case ast.Call(
                func=ast.Name(id="getattr" | "hasattr" | "setattr" | "delattr"),
                args=[owner, ast.Constant(value=str(name)), *_],
            ) if not is_own(owner):
                yield name


def trespasses(trees):
    """Each file, with each underscored name of another module that it uses."""
    folders = {module_at(path) for path in trees if path.endswith("/__init__.py")}
    found = set()
    for path, tree in trees.items():
        used = set(attributes(tree)) - set(definitions(tree))
        for name in imports(path, tree):
            used |= {part for n, part in enumerate(name, 1) if name[:n] not in folders}
        found |= {(path, name) for name in used if is_private(name)}
    return found


def test_imports_point_downward():
    for path, tree in SOURCE.items():
        where = path.removeprefix("gposterior/")
        for library, *inner in imports(path, tree):
            if library == "gposterior" and (layer := where.split("/")[0]) in LAYERS:
                assert inner[0] in LAYERS[: LAYERS.index(layer) + 1], where
            assert where.startswith(HOMES.get(library, "")), where


def test_every_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = project["optional-dependencies"]
    required = [*project["dependencies"], *extras["bambi"], *extras["dask"]]
    declared = {
        re.match(r"[\w-]+", x)[0].removeprefix("python-").replace("-", "_") for x in required
    }
    imported = {name[0] for item in SOURCE.items() for name in imports(*item)}
    assert imported - declared - sys.stdlib_module_names == {"gposterior"}


def test_every_folder_is_a_layer():
    assert {path.split("/")[1] for path in SOURCE if path.count("/") > 1} == set(LAYERS)


def folders_used_by(folder):
    own = {path: tree for path, tree in SOURCE.items() if path.split("/")[1] == folder}
    return {x[1] for item in own.items() for x in imports(*item) if x[0] == "gposterior"} - {folder}


@pytest.mark.parametrize("folder", ONLY)
def test_a_folder_knows_no_more_than_it_needs(folder):
    assert folders_used_by(folder) <= ONLY[folder]


def test_only_the_command_imports_a_feature():
    for folder in set(LAYERS) - {"_command"}:
        # A report's remedies are weighed by a selection.
        allowed = {"_selection"} if folder == "_report" else set()
        assert (folders_used_by(folder) - allowed).isdisjoint(FEATURES), folder


def test_imports_make_no_circle():
    assert circle(SOURCE) == []


@pytest.mark.parametrize(
    "way_back",
    [
        "import p.a",
        "from p import a",
        "from p.a import name",
        "from . import a",
        "def late():\n    from .a import name",
        "if TYPE_CHECKING:\n    from p.a import Name",
        "from p.inner.leaf import name",
    ],
)
def test_a_circle_is_found(way_back):
    files = {"p/__init__.py": "from p import a", "p/a.py": "from p import b", "p/b.py": ""}
    files |= {"p/inner/__init__.py": "import p.a", "p/inner/leaf.py": ""}
    assert circle(parsed(files)) == []
    assert {"p.a", "p.b"} <= set(circle(parsed(files | {"p/b.py": way_back})))


def test_no_module_uses_the_underscored_names_of_another():
    assert [x for x in trespasses(SOURCE) if x[1] not in FOREIGN] == []


@pytest.mark.parametrize(
    ("code", "is_allowed"),
    [
        ("from p._layer.a import _x", False),
        ("from p._layer.a import _x as x", False),
        ("import library._x", False),
        ("a._x()", False),
        ("self.other._x", False),
        ("other._x = 1", False),
        ("getattr(other, '_x', None)", False),
        ("from p._layer.a import x as _x", True),
        ("self._x, cls._x, other.__dict__, other._replace()", True),
        ("self._x = other._x", True),
        ("def _x(): other._x()", True),
    ],
)
def test_a_use_of_an_underscored_name_is_found(code, is_allowed):
    found = trespasses(parsed({"p/_layer/__init__.py": "", "p/b.py": code}))
    assert found == (set() if is_allowed else {("p/b.py", "_x")})


def test_importing_leaves_the_heavy_libraries_out():
    code = "import sys, gposterior; gposterior.run([[0, 1]]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pymc", "arviz", "matplotlib", "scipy.stats"} & set(loaded)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_documented_with_examples_that_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    item = PUBLIC[name]
    assert ">>>" in item.__doc__
    members = vars(item) if inspect.isclass(item) else {}
    assert all(getattr(item, x).__doc__ for x in members if not x.startswith("_"))
    names = {"gpo": gpo, "np": np, "pm": pm, "stats": stats, "warnings": warnings}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(item, name, globs=names):
        assert runner.run(example).failed == 0


def test_every_path_that_the_contributors_page_names_exists():
    page = (ROOT / "docs/contributing.md").read_text(encoding="utf-8")
    files = [
        x.as_posix() for folder in ("gposterior", "tests") for x in (ROOT / folder).rglob("*.py")
    ]
    named = re.findall(r"[\w/]+\.py\b", page)
    assert [name for name in named if not any(x.endswith(f"/{name}") for x in files)] == []
