# Each target makes the virtual environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check --quiet --constraint constraints.txt --editable

.PHONY: demo test lint benchmark

demo: .venv/installed-train
	$(BIN)/idum demo

test: .venv/installed-test
	$(BIN)/pytest

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmark DATA=folder; docs/benchmarks.md says what the folder holds.
benchmark: .venv/installed-test
	$(BIN)/python -m benchmarks.quality $(if $(DATA),--data $(DATA))

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed-train: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[cpu,train]"
	touch $@

.venv/installed-test: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[cpu,train,test,lint,peers]"
	touch $@
