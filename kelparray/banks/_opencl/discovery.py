"""Which OpenCL devices there are, and in what order they are numbered."""

import atexit
import contextlib
import functools
import os
import tempfile
from typing import Any

import pyopencl as cl

from ..._core.errors import DeviceError
from ..._core.files import cache_dir
from .bank import OpenCLBank

ADVICE = """\
With a GPU, install its vendor's OpenCL driver (see docs/install.md).
Without one, install PoCL, which runs kernels on the CPU: `pip install ".[pocl]"` in a kelparray
checkout, or, for processors too new for that build, `apt install pocl-opencl-icd` or conda-forge's
`pocl`. Then check with `python -m kelparray devices`."""

# Why devices were left out by the last search.
skipped: list[str] = []


def discover() -> list[OpenCLBank]:
    """GPUs, discrete ones first. CPU runtimes count only if there is no GPU, or if asked for."""
    skipped.clear()
    _direct_pocl_cache()
    wanted = os.environ.get("KELPARRAY_PLATFORM", "")
    found = [devices for platform in _platforms(wanted) if (devices := _devices(platform))]
    gpus = [d for devices in found for d in devices if not _is_cpu_runtime(d)]
    gpus.sort(key=lambda device: (_is_integrated(device), _is_layered(device)))
    banks = _working(gpus)
    if wanted or not banks:
        # Every CPU runtime offers the same processor, so the first that works is enough.
        for devices in sorted(found, key=lambda devices: _is_layered(devices[0])):
            if runtimes := _working([device for device in devices if _is_cpu_runtime(device)]):
                banks += runtimes
                break
    if not banks:
        reasons = "".join(f"  {reason}\n" for reason in skipped)
        raise DeviceError(f"No usable OpenCL device was found.\n{reasons}{ADVICE}")
    return banks


def _direct_pocl_cache() -> None:
    """PoCL caches kernels itself, and offers no devices if it cannot. Give it a usable folder."""
    if "POCL_CACHE_DIR" in os.environ:
        return
    folder = cache_dir() / "pocl"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        with contextlib.suppress(OSError):
            os.environ["POCL_CACHE_DIR"] = str(_spare_folder().name)
    else:
        if os.environ.get("KELPARRAY_CACHE_DIR"):
            os.environ["POCL_CACHE_DIR"] = str(folder)


@functools.cache
def _spare_folder() -> "tempfile.TemporaryDirectory[str]":
    """A folder that lasts as long as the process."""
    folder = tempfile.TemporaryDirectory(prefix="kelparray-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


def _platforms(wanted: str) -> list[Any]:
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        skipped.append(f"No OpenCL driver is installed ({error}).")
        return []
    chosen = [p for p in platforms if wanted.lower() in f"{p.name} {p.version}".lower()]
    if platforms and not chosen:
        names = "; ".join(f"{p.name} ({p.version.split(',')[0]})" for p in platforms)
        skipped.append(f"KELPARRAY_PLATFORM={wanted!r} matches none of: {names}.")
    return chosen


def _devices(platform: Any) -> list[Any]:
    try:
        devices = platform.get_devices()
    except cl.Error:
        devices = []
    if not devices:
        skipped.append(f"{platform.name} has no devices.")
    return devices


def _working(devices: list[Any]) -> list[OpenCLBank]:
    """Banks for the devices that can build a kernel, each piece of hardware once."""
    banks = []
    seen: dict[Any, Any] = {}
    for device in devices:
        identity = _bus_address(device)
        if identity is not None and seen.get(identity, device.platform) != device.platform:
            continue
        bank = OpenCLBank(device)
        try:
            bank.probe()
        except DeviceError as error:
            lines = [line for line in str(error).splitlines() if "error:" in line] or [str(error)]
            skipped.append(f"{bank.description} cannot build a kernel: {lines[0].strip()}")
            continue
        seen[identity] = device.platform
        banks.append(bank)
    return banks


def _is_cpu_runtime(device: Any) -> bool:
    return bool(device.type & cl.device_type.CPU)


def _is_integrated(device: Any) -> bool:
    try:
        return bool(device.host_unified_memory)
    except cl.Error:
        return False


def _is_layered(device: Any) -> bool:
    """Whether the driver is built on a graphics stack, and so is second choice."""
    return any(word in device.platform.name.lower() for word in ("rusticl", "clover", "openclon12"))


def _bus_address(device: Any) -> tuple[int, int] | None:
    """Names cannot tell two drivers for one card from two equal cards; the PCI slot can."""
    try:
        if "cl_khr_pci_bus_info" in device.extensions:
            info = device.pci_bus_info_khr
            return info.pci_bus, info.pci_device
        if "cl_nv_device_attribute_query" in device.extensions:
            return device.pci_bus_id_nv, device.pci_slot_id_nv >> 3
        if "cl_amd_device_attribute_query" in device.extensions:
            return device.topology_amd.bus, device.topology_amd.device
    except (cl.Error, AttributeError):
        pass
    return None
