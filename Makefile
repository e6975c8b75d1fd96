PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint wheel-check

demo: .venv/installed
	$(BIN)/bench run --grid demo

test: .venv/installed-for-tests
	$(BIN)/pytest

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The wheel, outside the checkout, with the newest transformers and without TextAttack.
wheel-check: .venv/installed-for-tests
	PYTHON=$(PYTHON) bash .ci/check-wheel

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[textattack,dev]'
	touch $@ .venv/installed
