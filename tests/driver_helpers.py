"""Imitation drivers that sit below pyopencl, so that a test can see only what pyopencl shows.

An OpenCL handle points to a table of the driver's functions, and the loader calls through it.
These handles have a table of Python functions, which answer queries with the bytes of a driver.
"""

import ctypes
import struct
import sys
from ctypes import POINTER, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

import pyopencl as cl
import pytest

PCI_BUS_INFO_KHR = 0x410F
_answers = {}  # By handle, then by query: bytes, or the status that the query fails with.
_members = {}  # A platform's devices.
_handles = []


@ctypes.CFUNCTYPE(c_int32, c_void_p, c_uint32, c_size_t, c_void_p, POINTER(c_size_t))
def _get_info(handle, query, room, value, size):
    answer = _answers[handle].get(query)
    if isinstance(answer, int):
        return answer
    if answer is None or (value and room < len(answer)):
        return cl.status_code.INVALID_VALUE
    if value:
        ctypes.memmove(value, answer, len(answer))
    if size:
        size[0] = len(answer)
    return 0


@ctypes.CFUNCTYPE(c_int32, c_void_p, c_uint64, c_uint32, POINTER(c_void_p), POINTER(c_uint32))
def _get_devices(handle, kind, room, devices, count):
    for index, device in enumerate(_members[handle][:room]):
        devices[index] = device
    if count:
        count[0] = len(_members[handle])
    return 0 if _members[handle] else cl.status_code.DEVICE_NOT_FOUND


@ctypes.CFUNCTYPE(c_int32)
def _refuse():
    return cl.status_code.INVALID_OPERATION


_FUNCTIONS = [_refuse, _get_info, _get_devices, _get_info, *[_refuse] * 200]
_TABLE = (c_void_p * len(_FUNCTIONS))(*(ctypes.cast(f, c_void_p) for f in _FUNCTIONS))


def _handle(answers):
    _handles.append(c_void_p(ctypes.addressof(_TABLE)))
    address = ctypes.addressof(_handles[-1])
    _answers[address] = {
        query: answer.encode() + b"\0" if isinstance(answer, str) else answer
        for query, answer in answers.items()
    }
    return address


def device(name, kind="GPU", vendor="", integrated=False, version="OpenCL 1.2", **addresses):
    """A device's answers. `khr`, `nv` and `amd` are (domain, bus, device, function), as reported.

    An address of None stands for an extension that is advertised, but whose query fails.
    """
    info = cl.device_info
    extensions = {
        "khr": "cl_khr_pci_bus_info",
        "nv": "cl_nv_device_attribute_query",
        "amd": "cl_amd_device_attribute_query",
    }
    answers = {
        info.NAME: name,
        info.VENDOR: vendor,
        info.VERSION: version,
        info.TYPE: struct.pack("Q", getattr(cl.device_type, kind)),
        info.HOST_UNIFIED_MEMORY: struct.pack("I", integrated),
        info.EXTENSIONS: " ".join(extensions[key] for key in addresses),
    }
    if addresses.get("khr"):
        answers[PCI_BUS_INFO_KHR] = struct.pack("4I", *addresses["khr"])
    if addresses.get("nv"):
        domain, bus, slot, function = addresses["nv"]
        answers[info.PCI_BUS_ID_NV] = struct.pack("I", bus)
        answers[info.PCI_SLOT_ID_NV] = struct.pack("I", slot * 8 + function)
        if domain is not None:
            answers[info.PCI_DOMAIN_ID_NV] = struct.pack("I", domain)
    if addresses.get("amd"):
        answers[info.TOPOLOGY_AMD] = struct.pack("I17x3B", 1, *addresses["amd"][1:])
    return answers


def platform(name, *devices, version="OpenCL 1.2 imitation"):
    """A real `pyopencl.Platform` whose driver has these devices."""
    if sys.platform == "darwin":
        pytest.skip("Apple's OpenCL has no loader for other drivers")
    handle = _handle({cl.platform_info.NAME: name, cl.platform_info.VERSION: version})
    owner = {cl.device_info.PLATFORM: struct.pack("P", handle)}
    _members[handle] = [_handle(answers | owner) for answers in devices]
    return cl.Platform.from_int_ptr(handle)


def driver_error(status, routine):
    """The exception that pyopencl raises when `routine` returns the status of this name."""
    code = getattr(cl.status_code, status)
    kind = cl.LogicError if code <= cl.status_code.INVALID_VALUE else cl.RuntimeError
    kind = cl.MemoryError if status == "MEM_OBJECT_ALLOCATION_FAILURE" else kind
    return kind(cl._cl._ErrorRecord(msg="", code=code, routine=routine))
