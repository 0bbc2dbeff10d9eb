import pytest

from kelparray.banks._registry import find_bank


@pytest.fixture
def gpu_family(family):
    """The OpenCL device with the kernels that GPUs run."""
    assert find_bank(family).family == "gpu"
    return family


def pytest_collection_modifyitems(items):
    """Tests of the gpu family have no case for the other."""
    items[:] = [
        item
        for item in items
        if "gpu_family" not in getattr(item, "fixturenames", ())
        or getattr(item, "callspec", None) is None
        or item.callspec.params["family"] != "cl_cpu"
    ]
