PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo setup test lint benchmarks-setup

demo: .venv/core
	$(BIN)/stitchrl train gcivl pointmaze-medium-navigate-v0 --source generate --preset quick --plan

setup: .venv/dev

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks-setup: .venv/dev
	$(PIP) --group benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

# Dependency groups need pip 25.1.
.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) "pip>=25.1"
	$(PIP) --editable ".[arrow,manipulation,robotics,video]" --group dev
	touch $@ .venv/core
