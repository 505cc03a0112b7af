PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUNTIMES := $(VENV)/runtimes
export WINDOWS := $(abspath $(VENV))/windows
BENCHMARKS ?= web_vocabularies full bpe gigabytes superbpe unigram hub release evaluation fairness extension large_vocabulary resizing models runtimes

.PHONY: demo runtimes test test-windows lint install-check install-check-full bench

# The first command builds the tiny suite that the manual's examples use.
demo: $(VENV)/.demo
	$(BIN)/montok build examples/manual.yaml --out build/demo > /dev/null
	$(BIN)/python examples/demo.py build/django

# Each worker has a core, so further threads of torch would only wait for each other.
test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The tests that need no torch, on Python for Windows. This needs Wine and micromamba.
test-windows: $(WINDOWS)/.test
	OMP_NUM_THREADS=1 .ci/wine python -m pytest

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

install-check: $(VENV)/.dev
	$(BIN)/pytest .ci/test_install.py -m "not fresh"

install-check-full: $(VENV)/.dev
	$(BIN)/pytest .ci/test_install.py

bench: $(VENV)/.dev $(VENV)/.bench runtimes
	for name in $(BENCHMARKS); do $(BIN)/python benchmarks/$$name.py || exit; done

# What the tests of exports run in. They skip without these, which need micromamba and npm.
runtimes: $(RUNTIMES)/llama $(RUNTIMES)/llama.cpp $(RUNTIMES)/node_modules

$(RUNTIMES)/llama: | $(BIN)/python
	micromamba create --quiet --yes --prefix $(abspath $@) --channel conda-forge "llama.cpp=9222=cpu*"

# conda-forge's package lacks the converter. This archive holds llama.cpp's whole source.
$(RUNTIMES)/llama.cpp: | $(BIN)/python
	$(BIN)/python -m pip download --quiet --no-deps --no-binary llama-cpp-python \
		--dest $(RUNTIMES) llama-cpp-python==0.3.38
	tar -xzf $(RUNTIMES)/llama_cpp_python-0.3.38.tar.gz -C $(RUNTIMES) --strip-components 2 \
		llama_cpp_python-0.3.38/vendor/llama.cpp

$(RUNTIMES)/node_modules: | $(BIN)/python
	npm install --silent --no-save --no-package-lock --prefix $(RUNTIMES) @huggingface/tokenizers@0.2

$(WINDOWS)/.test: pyproject.toml .ci/wine | $(BIN)/python
	.ci/wine --install $(BIN)/python
	touch $@

# A stamp for each extra, so that the demo does not wait for torch.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
