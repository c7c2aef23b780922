# The first of these that is Python 3.11 or later, unless PYTHON is given.
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# An editable install leaves the source uncompiled, which each start pays for where Python may not write bytecode.
COMPILE := $(BIN)/python -m compileall -q berth services shared

.PHONY: demo test bench lint format constraints

demo: .venv/.berth
	$(BIN)/berth simulate -f examples/finetune

test: .venv/.dev
	$(COMPILE)
	$(BIN)/python -m tests.support.programs
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

# For example: make bench BENCH="pods simulate --scale 0.05"
bench: .venv/.dev
	$(COMPILE)
	$(BIN)/python -m ops.bench $(BENCH)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Pins the newest versions that pyproject.toml allows.
constraints:
	scratch=$$(mktemp -d) && trap 'rm -r "$$scratch"' EXIT && $(PYTHON) -m venv "$$scratch" \
	&& "$$scratch/bin/pip" install --quiet --editable '.[dev]' \
	&& "$$scratch/bin/pip" list --format=freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt

$(BIN)/python:
	$(or $(PYTHON),$(error Berth needs Python 3.11 or later: install it, or run make with PYTHON=/path/to/python)) -m venv .venv

.venv/.berth: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable .
	$(COMPILE)
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/.berth
