PYTHON ?= python3
ENV := local
WORKERS := 2
BIN := .venv/bin
READY := .venv/.ready
LAB_SUITES := $(filter-out core,$(sort $(notdir $(patsubst %/,%,$(dir $(wildcard tests/lab/*/test_*.py))))))
SUITE := slow $(LAB_SUITES) kernel
ON_THE_LAB = $(filter-out slow kernel,$(SUITE))
# Prints the tests that took a second or more, and saves every duration in reports/TARGET.xml.
PYTEST = $(BIN)/pytest --durations=0 --durations-min=1 --junitxml=reports/$@.xml

.PHONY: setup demo lab-demo build push test test-lab test-full test-slow test-suites test-kernel drill lint docs bench relock

setup: $(READY)

$(READY): requirements.lock pyproject.toml scripts/make_venv.py
	$(PYTHON) scripts/make_venv.py
	@touch $@

demo: setup
	$(BIN)/invoke deploy --quiet

lab-demo: setup
	$(BIN)/invoke lab.up deploy --env lab

build push: setup
	$(BIN)/invoke $@ --env '$(ENV)' $(if $(JOB),--job '$(JOB)')

test: setup
	$(PYTEST) -n $(WORKERS) --dist worksteal -m 'not slow'

test-lab: setup
	$(PYTEST) --verbose tests/lab/core

test-full:
	$(MAKE) --keep-going -j1 $(if $(filter slow,$(SUITE)),test-slow) $(if $(ON_THE_LAB),test-suites) \
		$(if $(filter kernel,$(SUITE)),test-kernel)

test-slow: setup
	$(PYTEST) -n $(WORKERS) --dist worksteal -m slow

test-suites: setup
	$(PYTEST) --verbose $(addprefix tests/lab/,$(ON_THE_LAB))

test-kernel: setup
	$(PYTEST) --verbose tests/kernel

drill: setup
	$(BIN)/python -m tests.histories $(if $(SEED),--seed '$(SEED)') $(if $(HISTORIES),--count '$(HISTORIES)')
	$(BIN)/python -m tests.drill $(if $(SEED),--seed '$(SEED)') $(if $(FAULTS),--faults '$(FAULTS)') \
		$(if $(RUNNER),--runner '$(RUNNER)')

lint: setup
	$(BIN)/ruff check . && $(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	PATH="$(CURDIR)/$(BIN):$$PATH" ansible-lint --offline

docs: setup
	$(BIN)/python scripts/make_docs.py

bench: setup
	$(BIN)/python -m benchmarks $(ONLY)

relock: setup
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--generate-hashes --no-header --no-annotate --quiet -o requirements.lock
	$(MAKE) setup
