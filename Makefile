PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
CUDA ?= cuda13
BIN = $(VENV)/bin
GPU = .venv-gpu
PYTEST = $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal
SPEED = -m benchmarks speed $(if $(DATA),--data $(DATA))

# Installing compiles no module, so the few that are imported must keep their bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint format docs bench gpu

demo: $(VENV)/.demo
	$(BIN)/wsal demo

test: $(VENV)/.test
	$(PYTEST) -m "not slow"

test-all: $(VENV)/.test
	$(PYTEST)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.test
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: $(VENV)/.test
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

bench: $(VENV)/.bench
	$(BIN)/python $(SPEED)

# Both commands stop with an error unless JAX and torch each see the card.
gpu: $(GPU)/.installed
	XLA_FLAGS= $(GPU)/bin/pytest -q --device gpu -k "jax:gpu or test_contracts or transfers"
	$(GPU)/bin/python $(SPEED) --device gpu -o benchmark-results/gpu

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[plot]"
	touch $@

# Torch is pinned for development only.
$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile torch==2.16.0 -e ".[$*]"
	touch $@

$(GPU)/.installed: pyproject.toml
	$(PYTHON) -m venv $(GPU)
	$(GPU)/bin/pip install -q "jax[$(CUDA)]" -e ".[test,bench]"
	touch $@
