"""Device names, and the banks behind them."""

import atexit
import copyreg
import os
import sys
import threading
from collections.abc import Callable, Sequence

from .._core import DeviceError, state
from ._bank import Bank, Device
from ._numpy import NumpyBank

DeviceLike = str | Device | None  # None is the default device.

HOST = NumpyBank()
HOST.name, HOST.is_host = "cpu", True

_finders: dict[str, Callable[[], Sequence[Bank]]] = {}
_found: dict[str, list[Bank]] = {}
_selected: dict[str, Bank] = {"cpu": HOST}
_lock = threading.RLock()


def register_bank(kind: str, find: Callable[[], Sequence[Bank]]) -> None:
    """Add a kind of device. `find()` gives its banks, which are named "kind:0", "kind:1" and so on.

    It is called on first use. If there are none it raises DeviceError, saying what to install.
    """
    if not kind.isidentifier() or kind == "cpu" or kind in _finders:
        raise ValueError(
            f"Cannot register {kind!r}: a kind is one word, other than cpu, {', '.join(_finders)}."
        )
    _finders[kind] = find


def banks_of(kind: str) -> list[Bank]:
    """The banks of one registered kind."""
    with _lock:
        if kind not in _found:
            banks = list(_finders[kind]())
            for number, bank in enumerate(banks):
                bank.name = f"{kind}:{number}"
            _found[kind] = banks
        return _found[kind]


def all_banks() -> list[Bank]:
    """Every bank that can be had, the host first."""
    banks: list[Bank] = [HOST]
    for kind in list(_finders):
        try:
            banks += banks_of(kind)
        except DeviceError:
            continue
    return banks


def known_banks() -> list[Bank]:
    """The banks found so far. It loads no driver."""
    return [HOST, *(bank for banks in list(_found.values()) for bank in banks)]


def find_bank(device: DeviceLike) -> Bank:
    """The bank for a Device or a name; None means the default for new arrays."""
    if device is None:
        return state.default_bank or find_bank(os.environ.get("KELPARRAY_DEVICE") or "cpu")
    if isinstance(device, Device):
        device = str(device)
    if not isinstance(device, str):
        raise TypeError(f'A device is a name such as "cpu", "gpu" or "gpu:1", not {device!r}.')
    return _selected.get(device) or _select(device)


def find_device(device: DeviceLike) -> Device:
    """The Device for a name."""
    return find_bank(device).device


copyreg.pickle(Device, lambda device: (find_device, (str(device),)))


def _select(name: str) -> Bank:
    kind, colon, number = name.partition(":")
    if kind not in _finders or (colon and not number.isdecimal()):
        kinds = ", ".join(f'"{kind}", "{kind}:N"' for kind in _finders)
        raise ValueError(f'Unknown device {name!r}. The names are "cpu", {kinds}.')
    banks = banks_of(kind)
    if int(number or 0) >= len(banks):
        names = ", ".join(bank.name for bank in (HOST, *banks))
        raise ValueError(
            f"Unknown device {name!r}. This machine has {names}; see `python -m kelparray devices`."
        )
    bank = banks[int(number or 0)]
    bank.select()
    _selected[name] = bank
    return bank


def _find_opencl() -> Sequence[Bank]:
    try:  # Only now, so that `import kelparray` loads no driver.
        import pyopencl  # noqa: F401
    except ImportError as error:
        raise DeviceError(
            f"No OpenCL: pyopencl could not be imported ({error}). Run: pip install pyopencl"
        ) from error
    from ._opencl import discover

    return discover()


@atexit.register  # On import, so that it runs after the program's own handlers.
def _close_opencl() -> None:
    if driver := sys.modules.get(f"{__package__}._opencl.driver"):
        driver.close_all()


register_bank("gpu", _find_opencl)
