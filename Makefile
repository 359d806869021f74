PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint peers constraints

demo: $(VENV)/.installed
	$(BIN)/churncast demo

test: $(VENV)/.tools
	$(BIN)/pytest

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

peers: $(VENV)/.tools
	$(INSTALL) --requirement benchmarks/requirements.txt

# Needs uv, which can pin versions for every supported Python at once.
constraints:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra all setup.py tests/requirements.txt --output-file constraints.txt

$(VENV)/.installed: setup.py constraints.txt
	$(PYTHON) -m venv $(VENV)
	@echo "Installing churncast and its dependencies. The first time takes a few minutes."
	$(INSTALL) --editable ".[all]"
	@touch $@

$(VENV)/.tools: $(VENV)/.installed tests/requirements.txt
	$(INSTALL) --requirement tests/requirements.txt
	@touch $@
