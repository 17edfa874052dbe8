PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
EVERYTHING := -e '.[postgres,mcp,langchain,openai-agents]' \
	--group test --group interop --group lint

.PHONY: run test lint faults everything

run: .venv/for-run
	$(BIN)/vigil demo

test: .venv/for-test
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/for-everything
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The long fault run: see docs/guarantees.md.
faults: .venv/for-test
	$(BIN)/python -m tests.faults

# Adds the linters and the frameworks whose tests otherwise skip.
everything: .venv/for-everything

.venv/made:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or \
		sys.exit("VIGIL needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	@touch $@

.venv/for-run: .venv/made pyproject.toml constraints.txt
	$(INSTALL) -e .
	@touch $@

.venv/for-test: .venv/made pyproject.toml constraints.txt
	$(INSTALL) -e '.[postgres]' --group test
	@touch $@

.venv/for-everything: .venv/made pyproject.toml constraints.txt
	$(INSTALL) $(EVERYTHING)
	@touch $@ .venv/for-test .venv/for-run
