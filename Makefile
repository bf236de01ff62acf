# Each target sets up .venv first. To add the benchmark's peers: make test EXTRAS=dev,peers
PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin

comma := ,
INSTALLED := .venv/installed-$(subst $(comma),-,$(EXTRAS))

.PHONY: demo fuzz test lint setup

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: setup
	$(BIN)/python -m pytest -n auto -ra -m "not slow"

# Random programs before and after compiling. It takes about an hour.
fuzz: setup
	$(BIN)/python -m tests.gen9.compiler.fuzz 10000

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(INSTALLED)

# The demo needs no development tools, so it does not wait for them.
.venv/installed: setup.cfg pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(INSTALLED): setup.cfg pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	@touch .venv/installed $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "gen9sim needs Python 3.11 or later: name one with make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
