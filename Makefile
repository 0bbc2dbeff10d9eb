# Each target makes .venv and installs what it needs there. With no OpenCL driver on the machine,
# the `pocl` extra supplies one that runs on the CPU.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# A command to run the demo under, such as qemu-x86_64 with another processor.
EMULATOR ?=

# These two groups need PyTorch and MPI; .ci/run installs those and runs them.
TORCH_TESTS := tests/nn/torch_parity tests/onnx/peers
MPI_TESTS := tests/parallel/mpi
# This one needs mypy.
TYPE_TESTS := tests/types
# Whole programs, and sweeps that build many kernels. They would take `make test` past ten minutes.
SLOW_TESTS := tests/training/test_training_examples.py tests/nn/test_steps.py \
	tests/runtime/test_host_work.py tests/parallel/test_pocl_devices.py \
	tests/capture/test_random_programs.py tests/capture/test_scale.py \
	tests/kernels/test_follow_ons.py tests/interop/test_scipy_sklearn.py \
	tests/training/test_musegan.py tests/random/test_distributions.py \
	tests/array/test_numerics_kernels.py tests/interop/test_array_examples.py \
	tests/numerical tests/autograd/test_rules.py tests/nn/test_more_layers_alone.py \
	tests/narrow tests/onnx/test_node_cases.py
# These have a few comparisons that `make test` skips without PyTorch.
PARTLY_TORCH := tests/array/test_methods.py tests/array/test_ordering.py tests/data/test_transforms.py

.PHONY: demo test test-slow test-torch test-mpi test-types test-layouts lint bench gpu-model

demo: $(VENV)/.with-demo
	$(EMULATOR) $(BIN)/python examples/digits.py

test: $(VENV)/.with-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 \
		$(addprefix --ignore=,$(SLOW_TESTS) $(TORCH_TESTS) $(MPI_TESTS) $(TYPE_TESTS))

test-slow: $(VENV)/.with-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(SLOW_TESTS)

test-torch: $(VENV)/.with-test $(VENV)/.with-text $(VENV)/.with-onnx-peers
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 $(TORCH_TESTS) $(PARTLY_TORCH)

test-mpi: $(VENV)/.with-test $(VENV)/.with-mpi
	$(BIN)/python -m pytest -q $(MPI_TESTS)

test-types: $(VENV)/.with-test $(VENV)/.with-lint
	$(BIN)/python -m pytest -q $(TYPE_TESTS)

test-layouts: $(VENV)/.with-test
	KELPARRAY_TEST_TURN=all $(BIN)/python -m pytest -q -n auto --maxprocesses 4 \
		tests/array/test_operation_table.py -k across_layouts

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.with-bench
	$(BIN)/python -m pytest -q bench --timeout 3600 --benchmark-quiet

gpu-model: $(VENV)/.with-test
	$(BIN)/python -m bench.gpu_model

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml setup.py | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install -q -e ".[pocl,$*]"
	touch $@
