PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint wheel-check bench

demo: $(VENV)/.train
	$(BIN)/python examples/demo.py build/demo

test: $(VENV)/.dev
	$(BIN)/pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

wheel-check: demo
	PYTHON=$(PYTHON) bash .ci/check-wheel build/demo

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/bpe.py

# A stamp for each extra, so that the demo does not wait for torch.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
