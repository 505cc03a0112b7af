PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCHMARKS ?= bpe superbpe unigram hub evaluation extension resizing

.PHONY: demo test lint wheel-check bench

demo: $(VENV)/.train
	$(BIN)/python examples/demo.py build/demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

wheel-check: demo
	PYTHON=$(PYTHON) bash .ci/check-wheel build/demo

bench: $(VENV)/.dev $(VENV)/.bench
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

# A stamp for each extra, so that the demo does not wait for torch.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
