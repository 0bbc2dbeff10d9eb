"""Fixtures that run one test body on every bank and kernel family."""

import os

import pytest
from hypothesis import HealthCheck, settings

import kelparray as ka
from kelparray.banks import Bank, Map, NumpyBank, Reduce, Scan, Scatter, Sort, register_bank
from kelparray.banks._registry import find_bank

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _family(name):
    def find():
        from kelparray.banks._opencl.bank import OpenCLBank

        return [OpenCLBank(find_bank("gpu").cl_device, family=name)]

    return find


# The default OpenCL device once for each kernel family.
FAMILIES = {"cl_cpu": "cpu", "cl_gpu": "gpu"}
for _kind, _name in FAMILIES.items():
    register_bank(_kind, _family(_name))


class PlainBank(NumpyBank):
    """It has only the required operations, and so runs every default decomposition."""

    def prepare(self, op, inputs, outputs):
        base = NumpyBank if type(op) in (Map, Reduce, Scatter, Scan, Sort) else Bank
        return base.prepare(self, op, inputs, outputs)


register_bank("plain", lambda: [PlainBank()])

# KELPARRAY_TEST_DEVICES=cl_gpu, say, narrows a run to those devices.
CHOSEN = os.environ.get("KELPARRAY_TEST_DEVICES", "cpu,cl_cpu,cl_gpu").split(",")
OPENCL = [name for name in CHOSEN if name != "cpu"]


def _available(name):
    try:
        return str(find_bank(name).device)
    except ka.DeviceError as error:
        if os.environ.get("KELPARRAY_REQUIRE_OPENCL"):
            raise
        pytest.skip(f"no OpenCL: {error}")


@pytest.fixture(params=CHOSEN, scope="session")
def device(request):
    """Each of the host, OpenCL with the cpu family, and OpenCL with the gpu family."""
    return _available(request.param)


@pytest.fixture(params=OPENCL, scope="session")
def family(request):
    """OpenCL with each kernel family."""
    return _available(request.param)


@pytest.fixture(scope="session")
def families():
    """OpenCL with all of the kernel families, for a test that chooses among them."""
    return [_available(name) for name in OPENCL] or pytest.skip("no OpenCL device was chosen")


@pytest.fixture(params=OPENCL[:1], scope="session")
def gpu(request):
    """One OpenCL device, for behaviour that does not depend on the kernel family."""
    return _available(request.param)


@pytest.fixture(params=["cpu", "plain", *OPENCL[:1]], scope="session")
def solver(request):
    """NumPy's routines, the default decompositions, and one family's kernels."""
    return _available(request.param)


@pytest.fixture(params=[name for name in CHOSEN if name == "cpu"] + OPENCL[:1], scope="session")
def bank(request):
    """The host and one OpenCL device, for code that sits above the kernels."""
    return _available(request.param)
