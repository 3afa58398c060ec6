PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
NATIVE := $(shell find csrc/shim csrc/kernels csrc/toolkit csrc/ascendc -type f ! -name '*.pyc')
SAMPLES := $(sort $(wildcard samples/*.c samples/*.cpp))

.PHONY: sample test test-all test-torch lint bench docs snapshots mutants clean

sample: $(VENV)/.installed
	@for sample in $(SAMPLES); do \
		echo "$$ aclnn-emu run $$sample"; \
		$(BIN)/aclnn-emu run --fail-on warning "$$sample" || exit; \
	done

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --ignore tests/oracles

test-all: test $(VENV)/.bench
	$(BIN)/python -m pytest -q -n auto tests/oracles

test-torch: $(VENV)/.torch
	$(VENV)/torch/bin/python -m pytest -q -n auto tests/torch_npu

lint: $(VENV)/.lint $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks

docs: $(VENV)/.test $(VENV)/.bench
	$(BIN)/python docs/generate.py

snapshots: $(VENV)/.test
	cd tests && ../$(BIN)/python -m support.snapshots

mutants: $(VENV)/.test $(VENV)/.mutants
	$(BIN)/python tests/support/mutants.py $(MUTANTS)

clean:
	rm -rf $(VENV) build *.egg-info
	find aclnn_emu -name '*.so' -delete

$(VENV)/.installed: pyproject.toml setup.py $(NATIVE)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench $(VENV)/.mutants: $(VENV)/.%: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@

# An environment apart, because torch loads torch_npu wherever it finds it.
$(VENV)/.torch: $(VENV)/.installed
	$(BIN)/python -m venv $(VENV)/torch
	$(VENV)/torch/bin/python -m pip install --quiet --editable '.[torch,test]'
	touch $@
