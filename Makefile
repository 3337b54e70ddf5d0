PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# Modules are compiled once, at their first import. Many tests start Python anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test extras bench

demo: $(VENV)/.base
	$(BIN)/armwright compare -o two_link.html
	$(BIN)/armwright compare panda -o panda.html

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto

extras: $(VENV)/.dev
	$(BIN)/python tools/resolve_extras.py

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
