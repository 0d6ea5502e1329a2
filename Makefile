PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install -q --reinstall-package stokesbtd

.PHONY: demo test test-lowest test-peers test-napari lint

demo: .venv/run-installed
	$(BIN)/stokesbtd demo -o demo-output --overwrite

test: .venv/dev-installed
	$(BIN)/pytest -q -n 2

# The oldest Python and the oldest version of each dependency that pyproject.toml allows.
test-lowest: .venv/dev-installed
	$(BIN)/uv venv -q --clear --python 3.11 .venv/lowest
	$(INSTALL) --python .venv/lowest --resolution lowest-direct ".[test]"
	.venv/lowest/bin/stokesbtd demo -o .venv/lowest/demo-output
	.venv/lowest/bin/pytest -q -m lowest

# Apart, so that what the peers pin does not hold back the other tests.
test-peers: .venv/dev-installed
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv/peers
	$(INSTALL) --python .venv/peers --group peers ".[test]"
	.venv/peers/bin/pytest -q -m peers

# Apart, so that the other tests show that the core runs without Qt. The viewer draws on a virtual screen.
test-napari: .venv/dev-installed
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv/napari
	$(INSTALL) --python .venv/napari --group qt ".[test,napari]"
	xvfb-run -a -s "-screen 0 1600x1100x24" .venv/napari/bin/pytest -q -m napari tests/napari

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/run-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@
