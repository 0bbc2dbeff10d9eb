"""Where a card is plugged in. Names cannot tell two drivers for one card from two equal cards."""

import contextlib
import ctypes
import sys
from typing import NamedTuple

import pyopencl as cl

_PCI_BUS_INFO_KHR = 0x410F


class Address(NamedTuple):
    """A place on the PCI bus. Some drivers do not give the domain."""

    domain: int | None
    bus: int
    device: int
    function: int

    def matches(self, other: "Address") -> bool:
        """Whether the two agree in all that both know."""
        domains = {self.domain, other.domain} - {None}
        return self[1:] == other[1:] and len(domains) <= 1


def address_of(device: cl.Device) -> Address | None:
    """The device's address, if its driver has a way to say."""
    extensions = device.extensions.split()
    for extension, ask in (
        ("cl_khr_pci_bus_info", _by_khronos),
        ("cl_nv_device_attribute_query", _by_nvidia),
        ("cl_amd_device_attribute_query", _by_amd),
    ):
        # A pyopencl that was built against other headers may lack a vendor's attributes.
        with contextlib.suppress(cl.Error, AttributeError, OSError):
            if extension in extensions and (address := ask(device)):
                return address
    return None


def _by_khronos(device: cl.Device) -> Address | None:
    """pyopencl refuses this query, so it goes straight to the loader that pyopencl is linked to."""
    # Elsewhere than on Windows, a library's symbols include those of its dependencies.
    loader = ctypes.CDLL("OpenCL.dll" if sys.platform == "win32" else cl._cl.__file__)
    fields = (ctypes.c_uint32 * 4)()
    handle, size = ctypes.c_void_p(device.int_ptr), ctypes.c_size_t(ctypes.sizeof(fields))
    failed = loader.clGetDeviceInfo(handle, _PCI_BUS_INFO_KHR, size, fields, None)
    return None if failed else Address(*fields)


def _by_nvidia(device: cl.Device) -> Address:
    domain = None
    with contextlib.suppress(cl.Error):
        domain = device.pci_domain_id_nv
    return Address(domain, device.pci_bus_id_nv, *divmod(device.pci_slot_id_nv, 8))


def _by_amd(device: cl.Device) -> Address | None:
    place = device.topology_amd
    if place.type != cl.device_topology_type_amd.PCIE:
        return None
    return Address(None, place.bus % 256, place.device, place.function)  # The bus comes signed.
