PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCHMARKS ?= full bpe superbpe unigram hub evaluation extension resizing

.PHONY: demo test lint install-check install-check-full bench

demo: $(VENV)/.train
	$(BIN)/python examples/demo.py build/demo

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

install-check: $(VENV)/.dev
	$(BIN)/pytest .ci/test_install.py -m "not fresh"

install-check-full: $(VENV)/.dev
	$(BIN)/pytest .ci/test_install.py

bench: $(VENV)/.dev $(VENV)/.bench
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

# A stamp for each extra, so that the demo does not wait for torch.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
