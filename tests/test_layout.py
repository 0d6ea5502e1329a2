"""Promises about the code base itself."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import stokesbtd as sb

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "stokesbtd"
LAYERS = ["__main__", "cli", "pipeline", "plot io", "btd", "recovery", "measurement simulate metrics", "optics"]


def depth(name):
    return next((index for index, layer in enumerate(LAYERS) if name in layer.split()), len(LAYERS))


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "stokesbtd":
            yield from node.module.split(".")[1:2] or (alias.name for alias in node.names)


def test_imports_point_down():
    upward = [
        (str(path.relative_to(SOURCE)), part)
        for path in SOURCE.rglob("*.py")
        for part in imported_parts(path)
        if depth(part) < depth(path.relative_to(SOURCE).parts[0].removesuffix(".py"))
    ]
    assert not upward


@pytest.mark.parametrize("name", sb.__all__)
def test_public_names_are_documented(name):
    assert f"sb.{name}" in (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert getattr(sb, name).__doc__


@pytest.mark.parametrize("name", ["paper", "peers", "scaling", "automatic", "recovery", "demosaic", "features"])
def test_benchmarks_run(name, tmp_path):
    command = [sys.executable, ROOT / "benchmarks" / f"{name}.py", "--quick"]
    assert "|---|" in subprocess.run(command, check=True, capture_output=True, text=True, cwd=tmp_path).stdout
