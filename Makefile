PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint learning package-check gate baseline bench

demo: $(VENV)/.installed ## Train both papers' agents, deploy them and show the leaderboard
	$(BIN)/shiftbench run demo --out results/demo

test: $(VENV)/.dev ## The quick tests
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: $(VENV)/.dev ## Style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

learning: $(VENV)/.dev ## The slow checks that agents reach their stated scores
	$(BIN)/pytest -m slow

package-check: $(VENV)/.dev ## Build a wheel, and run the smoke scenario from it
	.ci/check-wheel $(abspath $(BIN))/python

gate: $(VENV)/.installed ## Train a few agents, and check them against the committed baseline
	$(BIN)/shiftbench run tests/gate/scenario.toml --out results/gate
	$(BIN)/shiftbench check results/gate --baseline tests/gate/baseline.csv

baseline: $(VENV)/.installed ## Write that baseline again, after a change that is meant
	$(BIN)/shiftbench run tests/gate/scenario.toml --out results/gate
	$(BIN)/shiftbench export results/gate --out tests/gate/baseline.csv

bench: $(VENV)/.dev ## Time the working tree with asv
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=same --show-stderr $(ASV_FLAGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.installed
