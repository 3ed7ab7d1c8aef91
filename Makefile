PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint chaos bench bench-accuracy

demo: .venv/demo.installed
	$(BIN)/streamnb demo $(ARGS)

test: .venv/test.installed
	$(BIN)/pytest -q -n 2 $(ARGS)

lint: .venv/test.installed .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Faults, events, seed.
chaos: .venv/test.installed
	$(BIN)/python -m tests.service.chaos $(or $(ARGS),200 1000000 0)

bench: .venv/test.installed .venv/bench.installed
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-accuracy: .venv/test.installed .venv/bench.installed
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.tables
	$(BIN)/python -m benchmarks.order
	$(BIN)/python -m benchmarks.payments
	$(BIN)/python -m benchmarks.text

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("streamnb needs Python 3.11 or newer; try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.$(if $(filter demo,$*),,[$*])'
	@touch $@
