# Each target makes the virtual environment that it needs.
PYTHON ?= python$(shell cat .python-version)
# MLServer, a peer in the speed benchmark, runs on no later one.
MLSERVER_PYTHON ?= python3.12
BIN := .venv/bin
INSTALL := $(BIN)/pip install --disable-pip-version-check --quiet --constraint constraints.txt --editable

.PHONY: demo test lint benchmark speed season

demo: .venv/installed-train
	$(BIN)/idum demo --out demo.html

# Files run in their folders' order. Otherwise those with few tests, the longest, would start last.
test: .venv/installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make benchmark DATA=folder; docs/benchmarks.md says what the folder holds.
benchmark: .venv/installed-peers
	$(BIN)/python -m benchmarks.quality $(if $(DATA),--data $(DATA))

season: .venv/installed-peers
	$(BIN)/python -m benchmarks.season

speed: .venv/installed-test .venv-mlserver/installed
	$(BIN)/python -m benchmarks.speed

.venv-mlserver/installed: benchmarks/speed/peers/mlserver.txt
	$(MLSERVER_PYTHON) -m venv .venv-mlserver
	.venv-mlserver/bin/pip install --disable-pip-version-check --quiet --requirement $<
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed-train: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[cpu,train]"
	touch $@

.venv/installed-test: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[cpu,train,ray,test,lint,peers]"
	touch $@

.venv/installed-peers: .venv/installed-test
	$(INSTALL) ".[more-peers]"
	touch $@
