PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

ONE_THREAD := PJRT_NPROC=1 OPENBLAS_NUM_THREADS=1
BASE ?= main
COMMITS ?= HEAD~5..HEAD
PART ?= standard

.PHONY: demo test lint learning package-check gate baseline publish ladders pictures options
.PHONY: bench bench-check bench-compare bench-history bench-publish peers rates gpu-check

demo: $(VENV)/.installed ## Train both papers' agents, deploy them and show the leaderboard
	$(BIN)/shiftbench run demo --out results/demo

test: $(VENV)/.dev ## The quick tests
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: $(VENV)/.dev ## Style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

learning: $(VENV)/.dev $(VENV)/.envpool ## The slow checks that agents reach their stated scores
	$(BIN)/pytest -m slow

package-check: $(VENV)/.dev ## Build a wheel, and run the smoke scenario from it
	.ci/check-wheel $(abspath $(BIN))/python

gate: $(VENV)/.installed ## Train a few agents, and check them against the committed baseline
	$(BIN)/shiftbench run tests/gate/scenario.toml --out results/gate
	$(BIN)/shiftbench check results/gate --baseline tests/gate/baseline.csv

baseline: $(VENV)/.installed ## Write that baseline again, after a change that is meant
	$(BIN)/shiftbench run tests/gate/scenario.toml --out results/gate
	$(BIN)/shiftbench export results/gate --out tests/gate/baseline.csv

publish: $(VENV)/.dev ## Run PART of the leaderboard, and put it in reports/
	$(BIN)/shiftbench run $(PART) --out results/$(PART) $(RUN_FLAGS) || test $$? = 1
	$(BIN)/python -m shiftbench.suite.standard reports results/$(PART)

ladders: $(VENV)/.installed ## Calibrate the ladders of TASK on its learners, and freeze them
	$(BIN)/shiftbench run calibration --task $(TASK) --out results/calibration-$(TASK) $(RUN_FLAGS)
	$(BIN)/python -m shiftbench.suite.runs.freezing results/calibration-$(TASK)

pictures: $(VENV)/.installed ## Draw the README's GIF, and its picture of the page with Chromium
	$(BIN)/shiftbench run standard-swarm-16 --task target --agent skarl --set 'seeds=[120]' --out results/pictures
	$(BIN)/shiftbench render results/pictures --set n_agents=256 --out docs/images/swarm.gif
	chromium --headless --no-sandbox --hide-scrollbars --window-size=1200,1235 --screenshot=docs/images/leaderboard.png reports/index.html

options: $(VENV)/.dev ## Write the reference of options again
	$(BIN)/python docs/options.py > docs/options.md

bench: asv-machine ## Time the working tree
	$(ONE_THREAD) $(BIN)/asv run --python=same --show-stderr $(ASV_FLAGS)

bench-check: asv-machine ## Check that asv finds the workloads and can run one
	$(BIN)/asv check --python=same
	$(BIN)/asv run --python=same --show-stderr --quick --dry-run --bench Command

bench-compare: asv-machine ## Fail if HEAD is over 1.25 times as slow as BASE at anything
	$(BIN)/asv continuous --factor 1.25 --interleave-rounds --show-stderr $(ASV_FLAGS) $(BASE) HEAD

bench-history: asv-machine ## Time each of COMMITS that has no results yet
	$(BIN)/asv run --skip-existing-successful --show-stderr $(ASV_FLAGS) $(COMMITS)

bench-publish: $(VENV)/.dev ## Make a site of that history, in .asv/html
	$(BIN)/asv publish

peers: $(VENV)/.peers ## Race against JaxMARL, Stable-Baselines3, rejax and shap
	$(BIN)/python -m tests.benchmarks.peers $(RACES)

rates: $(VENV)/.dev ## Each hot path's share of the rate of a matrix product
	$(ONE_THREAD) $(BIN)/python -m tests.benchmarks.rates

gpu-check: $(VENV)/.dev ## Tests, scores and speed on a GPU
	$(BIN)/python -m tests.benchmarks.gpu

.PHONY: asv-machine
asv-machine: $(VENV)/.dev
	@$(BIN)/asv machine --yes >/dev/null

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@touch $@ $(VENV)/.installed

$(VENV)/.envpool: $(VENV)/.dev
	$(INSTALL) '.[envpool]'
	@touch $@

$(VENV)/.peers: $(VENV)/.dev
	$(INSTALL) '.[peers]'
	@touch $@
