PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV := .venv
BIN := $(VENV)/bin
STAND_INS := .stand-ins
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint peers constraints docs site

demo: $(VENV)/.installed
	$(BIN)/churncast demo

test: $(VENV)/.tools $(STAND_INS)/.installed
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: $(VENV)/.tools site
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python docs/config_page.py
	$(BIN)/python docs/notebook.py

site: $(VENV)/.tools
	$(BIN)/mkdocs build --strict

peers: $(VENV)/.tools
	$(INSTALL) --requirement benchmarks/requirements.txt

# Needs uv, which can pin versions for every operating system at once.
constraints:
	uv pip compile --quiet --universal --upgrade --python-version $(PYTHON_VERSION) --no-header --no-annotate \
		--extra all setup.py tests/requirements.txt --output-file constraints.txt

$(VENV)/.installed: .python-version setup.py serving/requirements.txt constraints.txt
	$(PYTHON) -m venv $(VENV)
	@echo "Installing churncast and its dependencies. The first time takes a few minutes."
	$(INSTALL) --editable .
	@# An editable install compiles nothing, and many containers keep Python from caching bytecode.
	$(BIN)/python -m compileall -q churncast churncore preprocessor serving trainer
	@touch $@

$(VENV)/.tools: $(VENV)/.installed tests/requirements.txt
	$(INSTALL) --editable ".[all]" --requirement tests/requirements.txt
	@touch $@

# The BigQuery and Cloud Storage stand-ins need other versions of our dependencies.
$(STAND_INS)/.installed: tests/cloud/requirements.txt
	$(PYTHON) -m venv $(STAND_INS)
	$(STAND_INS)/bin/python -m pip install --quiet --requirement $<
	@touch $@
