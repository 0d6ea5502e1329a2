"""Promises about the code base itself."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import stokesbtd as sb

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "stokesbtd"
LAYERS = [
    "__main__",
    "napari",
    "cli",
    "pipeline",
    "plot io",
    "btd",
    "regions",
    "recovery",
    "prepare",
    "simulate metrics instruments display",
    "core",
    "runtime",
]


def depth(module):
    return next(index for index, layer in enumerate(LAYERS) if module.split(".")[1] in layer.split())


def module_name(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in SOURCE.rglob("*.py")}


def imports(text, package):
    """The modules that a source names: at any depth, for typing too, relatively, or in a call that imports."""
    named = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            named += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            named += [name if (name := f"{base}.{alias.name}") in MODULES else base for alias in node.names]
            if base == "stokesbtd":  # a public name stands for the module that holds it
                named += [getattr(getattr(sb, alias.name), "__module__", "") for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            named.append(resolve_name(ast.literal_eval(node.args[0]), package))
    return {name for name in named if name in MODULES} - {"stokesbtd"}


def import_graph():
    """Without the top of the package, which only lists the public names."""
    return {
        name: imports(path.read_text("utf-8"), module_name(path.parent / "__init__.py"))
        for name, path in MODULES.items()
        if name != "stokesbtd"
    }


@pytest.mark.parametrize(
    "text",
    [
        "import stokesbtd.btd.storage",
        "from stokesbtd.btd import storage",
        "from ..btd.storage import load",
        "from stokesbtd import load",
        "def later():\n    from stokesbtd.btd.storage import load",
        "if TYPE_CHECKING:\n    from stokesbtd.btd.storage import load",
        "importlib.import_module('stokesbtd.btd.storage')",
    ],
)
def test_every_kind_of_import_is_seen(text):
    assert imports(text, "stokesbtd.core") == {"stokesbtd.btd.storage"}


def test_imports_point_down_and_form_no_cycle():
    graph = import_graph()
    assert [(name, other) for name, others in graph.items() for other in others if depth(other) < depth(name)] == []
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_only_the_command_line_speaks_of_options():
    for name, path in MODULES.items():
        assert name.startswith(("stokesbtd.cli", "stokesbtd.napari")) or not re.search(
            r"[ \"']--[a-z]", path.read_text("utf-8")
        ), name


def test_mypy_knows_the_public_names(tmp_path):
    lines = [f"sb.{name}" for name in sb.__all__]
    lines += ["stokes: np.ndarray = sb.recover(frames, six, method='cone', mask=frames > 0)"]
    lines += ["sb.Pipeline(six, n_states=3, dark=10).fit(frames).apply(frames).save('out')"]
    lines += ["sb.decompose(frames, np.asarray(six), 3, rank=4, solver='admm').labels.sum()"]
    mistakes = [
        "sb.recovr(frames, six)",
        "sb.recover(frames, six, metod='cone')",
        "sb.analyze(frames, six, n_state=3)",
        "sb.decompose(frames, six, solver='newton')",
        "sb.run_series('a.tif', six, 'a.zarr', dak=3)",
        "sb.analyze(frames, six).stoke",
    ]
    start = ["import numpy as np", "import stokesbtd as sb", "frames, six = np.ones(3), sb.instruments.six_state()"]
    (tmp_path / "script.py").write_text("\n".join([*start, *lines, *mistakes]))
    options = ["--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache"]
    command = [sys.executable, "-m", "mypy", *options, "script.py"]
    printed = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stdout
    first = len(start) + len(lines) + 1
    found = set(map(int, re.findall(r"script.py:(\d+): error", printed)))
    assert found == set(range(first, first + len(mistakes))), printed


@pytest.mark.parametrize("name", sb.__all__)
def test_public_names_are_documented(name):
    assert f"sb.{name}" in (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert getattr(sb, name).__doc__


@pytest.mark.parametrize(
    "name",
    [
        "paper",
        "peers",
        "scaling",
        "automatic",
        "recovery",
        "demosaic",
        "features",
        "limits",
        "registration",
        "corrections",
        "live",
        "intervals",
    ],
)
def test_benchmarks_run(name, tmp_path):
    command = [sys.executable, ROOT / "benchmarks" / f"{name}.py", "--quick"]
    assert "|---|" in subprocess.run(command, check=True, capture_output=True, text=True, cwd=tmp_path).stdout
