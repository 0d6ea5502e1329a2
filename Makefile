PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/run-installed
	$(BIN)/stokesbtd demo -o demo-output --overwrite

test: .venv/dev-installed
	$(BIN)/pytest -q -n 2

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
