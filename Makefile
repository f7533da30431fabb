PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: run test lint bench

run: .venv/installed
	$(BIN)/concelier run --demo --tenant demo
	@echo
	@echo "Next:"
	@echo "  $(BIN)/concelier show CVE-2099-0001 --tenant demo    who says what, and where they disagree"
	@echo "  $(BIN)/concelier ui                                  the Dagster UI"
	@echo "  $(BIN)/concelier run --feed osv:PyPI --feed kev      real data"

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev .venv/peer
	$(BIN)/python benchmarks/pipeline.py ../shared --peer-python .venv/peer/bin/python --large --huge --world

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	$(BIN)/python -m compileall -q concelier_pipeline
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev]"
	$(BIN)/python -m compileall -q concelier_pipeline
	touch $@ .venv/installed

# The peer has an environment of its own, so that its dependencies do not move ours.
.venv/peer: | $(BIN)/pip
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet appthreat-vulnerability-db==7.0.3 orjson zstandard
