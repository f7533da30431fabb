PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: run test lint bench

run: $(VENV)/installed
	$(BIN)/concelier run --demo --tenant demo
	@echo
	@echo "Next:"
	@echo "  $(BIN)/concelier show CVE-2099-0001 --tenant demo    who says what, and where they disagree"
	@echo "  $(BIN)/concelier ui                                  the Dagster UI"
	@echo "  $(BIN)/concelier run --feed osv:PyPI --feed kev      real data"

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-dev $(VENV)/peer
	$(BIN)/python benchmarks/pipeline.py ../shared --peer-python $(VENV)/peer/bin/python --large --huge --world

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	$(BIN)/python -m compileall -q concelier_pipeline
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[dev]"
	$(BIN)/python -m compileall -q concelier_pipeline
	touch $@ $(VENV)/installed

# The peer has an environment of its own, so that its dependencies do not move ours.
$(VENV)/peer: | $(BIN)/pip
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet appthreat-vulnerability-db==7.0.3 orjson zstandard
