PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 10

.PHONY: demo setup opengl slurm test test-all lint benchmarks-setup

demo: .venv/core
	$(BIN)/stitchrl train auto pointmaze-medium-navigate-v0 --source generate --preset quick --plan

setup: .venv/dev opengl

# Pictures need a system library. Root on Debian or Ubuntu gets it; for anyone else the tests that draw are skipped.
opengl: .venv/dev
	@$(BIN)/python -c "from stitchrl.envs.rendering.backend import context_class as c; c()" 2>/dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq libosmesa6; } \
		|| echo "OpenGL does not start here, so the tests that draw will be skipped. Install libosmesa6."

# For the test on a real Slurm, which is skipped without it. It needs root, on Debian or Ubuntu.
slurm:
	apt-get update -qq && apt-get install -y -qq --no-install-recommends munge slurm-client slurmctld slurmd

test: lint opengl
	$(PYTEST) -m "not thorough"

test-all: lint opengl
	$(PYTEST)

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
	$(PIP) --editable ".[arrow,atari,cluster,control,export,manipulation,rlds,robotics,tables,tensorboard,traffic,video,wandb]" --group dev
	touch $@ .venv/core
