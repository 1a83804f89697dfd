PYTHON ?= python3
ENV := local
WORKERS := 2
BIN := .venv/bin
READY := .venv/.ready

.PHONY: setup demo lab-demo build push test test-lab drill lint docs bench relock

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
	$(BIN)/pytest -n $(WORKERS) --dist worksteal

test-lab: setup
	$(BIN)/pytest tests/lab --exitfirst --verbose --durations=0 --durations-min=5

drill: setup
	$(BIN)/python -m tests.drill $(if $(SEED),--seed '$(SEED)') $(if $(FAULTS),--faults '$(FAULTS)')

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
