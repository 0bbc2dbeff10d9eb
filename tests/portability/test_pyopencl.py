"""What the source and the tests take pyopencl to have, against the installed library."""

import ast
import functools
from pathlib import Path

import pyopencl as cl
import pytest
from driver_helpers import device, driver_error, platform

from kelparray.banks import _opencl

# What a variable or attribute of each name holds, wherever the OpenCL bank uses it.
HOLDERS = {"cl": cl, "device": cl.Device, "cl_device": cl.Device, "platform": cl.Platform}


def missing_attributes(source):
    """Attributes that the source reads and pyopencl lacks, even in code that never runs here."""
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Attribute):
            continue
        *_, owner = names = ast.unparse(node.value).split(".")
        if names[0] == "cl" and all(map(str.isidentifier, names)):
            holder = functools.reduce(lambda at, name: getattr(at, name, None), names[1:], cl)
        elif owner in HOLDERS and names[0] != "sys":
            holder = HOLDERS[owner]
        else:
            continue
        if not hasattr(holder, node.attr):
            yield ast.unparse(node)


def test_the_bank_reads_only_attributes_that_pyopencl_has():
    invented = "device.pci_bus_info_khr, cl.device_info.PCI_BUS_INFO_KHR, device.platform.name"
    assert len(list(missing_attributes(invented))) == 2
    files = Path(_opencl.__file__).parent.rglob("*.py")
    assert [name for file in files for name in missing_attributes(file.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    "status",
    ["MEM_OBJECT_ALLOCATION_FAILURE", "OUT_OF_RESOURCES", "OUT_OF_HOST_MEMORY", "INVALID_VALUE"],
)
def test_made_up_errors_are_those_that_pyopencl_raises(status):
    answers = device("card") | {cl.device_info.NAME: getattr(cl.status_code, status)}
    (card,) = platform("failing", answers).get_devices()
    with pytest.raises(cl.Error) as raised:
        card.get_info(cl.device_info.NAME)
    real, ours = raised.value, driver_error(status, "clGetDeviceInfo")
    assert (type(ours), ours.code, str(ours)) == (type(real), real.code, str(real))
