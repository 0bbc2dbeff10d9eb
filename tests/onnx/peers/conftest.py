"""These compare with onnxruntime, and some need PyTorch and published models: `make test-torch`."""

import os

import pytest

pytest.importorskip("onnxruntime")


@pytest.fixture(scope="session")
def operator_device():
    """The host, since these would build hundreds of kernels. KELPARRAY_TEST_ONNX names another."""
    return os.environ.get("KELPARRAY_TEST_ONNX", "cpu")
