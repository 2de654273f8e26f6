# Each target makes its own virtual environment. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3
TAG := $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
bin = .venv-$(1)-$(TAG)/bin

# Packages are installed without bytecode, so Python must be free to cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test-environment test test-libraries lint docs outputs bench
.PRECIOUS: .venv-%-$(TAG)/ready

demo: .venv-demo-$(TAG)/ready
	$(call bin,demo)/gposterior --seed 1 --out demo-output

test-environment: .venv-test-$(TAG)/ready

test: test-environment
	$(call bin,test)/pytest -q -n 2 --dist loadfile

# What differs between the generations of PyMC, Bambi and ArviZ.
LIBRARY_TESTS = tests/models/pymc tests/files tests/smc/test_traces.py \
	tests/posteriors/test_export.py tests/posteriors/test_predict.py \
	tests/posteriors/test_trace.py tests/posteriors/test_quantities.py tests/report/test_mending.py

test-libraries: test-environment
	$(call bin,test)/pytest -q -n 2 --dist loadfile $(LIBRARY_TESTS)

lint: test-environment
	$(call bin,test)/ruff check .
	$(call bin,test)/ruff format --check .
	$(call bin,test)/mypy

docs: .venv-docs-$(TAG)/ready
	$(call bin,docs)/mkdocs build --strict

outputs: .venv-test-$(TAG)/ready
	$(call bin,test)/python tests/pages.py

bench: .venv-bench-$(TAG)/ready
	$(call bin,bench)/python -m benchmarks.speed

.venv-%-$(TAG)/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q --no-compile -e '.$(if $(filter demo,$*),,[$*])'
	touch $@
