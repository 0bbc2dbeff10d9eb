"""Which OpenCL devices there are, and in what order they are numbered."""

import atexit
import contextlib
import functools
import os
import tempfile

import pyopencl as cl

from ..._core import DeviceError, cache_dir
from .bank import OpenCLBank
from .driver import pci, pocl_wheel

ADVICE = """\
With a GPU, install its vendor's OpenCL driver (see docs/install.md).
Without one, install PoCL, which runs kernels on the CPU: `pip install ".[pocl]"` in a kelparray
checkout (Linux on x86-64), `apt install pocl-opencl-icd`, or conda-forge's `pocl`.
Then check with `python -m kelparray devices`."""

# Why devices were left out by the last search.
skipped: list[str] = []
# What had to be changed to make a driver work.
repairs: list[str] = []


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
        for devices in sorted(found, key=lambda devices: _runtime_rank(devices[0])):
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


def _platforms(wanted: str) -> list[cl.Platform]:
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


def _devices(platform: cl.Platform) -> list[cl.Device]:
    try:
        devices = platform.get_devices()
    except cl.Error:
        devices = []
    if not devices:
        skipped.append(f"{platform.name} has no devices.")
    return devices


def _working(devices: list[cl.Device]) -> list[OpenCLBank]:
    """Banks for the devices that can build a kernel, each piece of hardware once."""
    banks = []
    kept: list[tuple[cl.Device, pci.Address | None]] = []
    for device in devices:
        address = pci.address_of(device)
        if twin := next((d for d, place in kept if _same_card(device, address, d, place)), None):
            skipped.append(
                f"{device.name.strip()} under {device.platform.name} is the card that "
                f"{twin.platform.name} already offers."
            )
            continue
        if target := pocl_wheel.give_a_target(device):
            repairs.append(
                f"The `pocl` extra does not know this processor, so it builds for {target}."
            )
        bank = OpenCLBank(device)
        try:
            bank.probe()
        except DeviceError as error:
            lines = [line for line in str(error).splitlines() if "error:" in line] or [str(error)]
            skipped.append(f"{bank.description} cannot build a kernel: {lines[0].strip()}")
            continue
        kept.append((device, address))
        banks.append(bank)
    return banks


def _same_card(
    a: cl.Device, a_address: pci.Address | None, b: cl.Device, b_address: pci.Address | None
) -> bool:
    if a.platform == b.platform:  # A driver lists a card once, but may be registered twice.
        return bool(a == b)
    return bool(a_address and b_address and a_address.matches(b_address))


def _runtime_rank(device: cl.Device) -> tuple[bool, bool]:
    """Lower is better. A runtime is repaired only if no other of its rank works as it is."""
    return _is_layered(device), pocl_wheel.needs_a_target(device)


def _is_cpu_runtime(device: cl.Device) -> bool:
    return bool(device.type & cl.device_type.CPU)


def _is_integrated(device: cl.Device) -> bool:
    try:
        return bool(device.host_unified_memory)
    except cl.Error:
        return False


def _is_layered(device: cl.Device) -> bool:
    """Whether the driver is built on a graphics stack, and so is second choice."""
    return any(word in device.platform.name.lower() for word in ("rusticl", "clover", "openclon12"))
