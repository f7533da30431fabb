PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: run test lint docs reference tutorials bench

run: $(VENV)/installed
	$(BIN)/concelier run --demo --tenant demo
	@echo
	@echo "Next:"
	@echo "  $(BIN)/concelier show CVE-2099-0001 --tenant demo    who says what, and where they disagree"
	@echo "  $(BIN)/concelier ui                                  the Dagster UI"
	@echo "  $(BIN)/concelier run --feed osv:PyPI --feed kev      real data"

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Runs the tutorials, and writes their outputs and their chart into the manual.
tutorials: $(VENV)/installed-dev
	REWRITE_TUTORIALS=1 $(BIN)/pytest concelier_pipeline_tests/test_tutorials.py

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the manual as a site. Any warning, such as a broken link, fails the build.
docs: $(VENV)/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --write-all --conf-dir docs . site
	@echo "Open site/index.html in a browser."

# Writes the reference of commands and settings from the code.
reference: $(VENV)/installed
	$(BIN)/python docs/write_reference.py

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
