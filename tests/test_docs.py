"""Every example in the README and the docs runs: Python blocks, and the stokesbtd lines of shell blocks.

The examples of a page run in order, in one namespace and in one folder that holds the files of stand_ins.py.
"""

import re
import shlex
from pathlib import Path

import pytest
import stand_ins

from stokesbtd.cli.main import build_parser, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("stokesbtd "):
            words = shlex.split(line, comments=True)[1:]
            yield [name for word in words for name in (sorted(map(str, Path().glob(word))) if "*" in word else [word])]


def status(words):
    try:
        return main(words)
    except SystemExit as stop:  # --help
        return stop.code


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_ins.write_all(tmp_path)
    namespace = {"__name__": "example"}
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        assert "tcp://" not in block and "--scheduler" not in block, "examples that need a cluster go in text blocks"
        if language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        else:
            for words in commands(block):
                assert status(words) == 0, shlex.join(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("command", ["run", "recover", "inspect", "calibrate", "demo"])
def test_every_option_is_documented(command, capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args([command, "--help"])
    options = set(re.findall(r"  (--[a-z][a-z-]+[a-z])\b(?!-)", capsys.readouterr().out))
    assert options <= set(re.findall(r"--[a-z][a-z-]+", (ROOT / "docs/command-line.md").read_text("utf-8")))
