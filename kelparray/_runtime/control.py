"""The public switches and gauges: devices, counters, memory."""

import contextlib
import dataclasses
import operator
from collections.abc import Iterator
from typing import Any

from .._core import format_bytes, state
from ..banks import Device, MemoryStats, all_banks, find_bank, known_banks
from .live import refuse_replay


@contextlib.contextmanager
def switched(**modes: Any) -> Iterator[None]:
    """Set some of this thread's modes for the length of a block."""
    before = {name: getattr(state, name) for name in modes}
    try:
        for name, value in modes.items():
            setattr(state, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(state, name, value)


@dataclasses.dataclass
class Counts:
    """What this thread asked of devices inside a `track()` block. The host is not counted."""

    allocations: int = 0
    uploads: int = 0
    downloads: int = 0
    upload_bytes: int = 0
    download_bytes: int = 0
    launches: int = 0
    compiles: int = 0
    waits: int = 0
    host_decodes: int = 0  # Images that were meant for a device's decoder, and are not its kind.

    def __str__(self) -> str:
        return (
            f"{self.launches} launches, {self.allocations} allocations, "
            f"{self.uploads} uploads ({format_bytes(self.upload_bytes)}), "
            f"{self.downloads} downloads ({format_bytes(self.download_bytes)}), "
            f"{self.compiles} compiles, {self.waits} waits"
        ) + f", {self.host_decodes} host decodes" * bool(self.host_decodes)


@contextlib.contextmanager
def track() -> Iterator[Counts]:
    """Count this thread's driver allocations, transfers, launches, compiles and waits.

    The object that it gives has `allocations`, `uploads`, `downloads`, `upload_bytes`,
    `download_bytes`, `launches`, `compiles`, `waits` and `host_decodes`, and prints them.
    """
    counts = Counts()
    with switched(trackers=(*state.trackers, counts)):
        yield counts


@contextlib.contextmanager
def no_transfers() -> Iterator[None]:
    """Make any upload or download by this thread raise ResidencyError."""
    with switched(transfers_allowed=False):
        yield


@contextlib.contextmanager
def default_device(device: str | Device) -> Iterator[Device]:
    """Create this thread's new arrays on `device`, unless a call names another."""
    bank = find_bank(device)
    with switched(default_bank=bank):
        yield bank.device


def devices() -> list[Device]:
    """Every device, the host first."""
    return [bank.device for bank in all_banks()]


def memory_stats(device: str | Device = "gpu", *, reset_peak: bool = False) -> MemoryStats:
    """A device's bytes `in_use`, `cached` for reuse, at their `peak`, and its `limit`."""
    refuse_replay("reads a device's memory figures. Do that outside the function")
    return find_bank(device).pool.stats(reset_peak)


def set_memory_limit(nbytes: int | None, device: str | Device = "gpu") -> None:
    """Cap the bytes that arrays and caches hold on a device. None restores its own limit."""
    pool = find_bank(device).pool
    limit = pool.capacity if nbytes is None else operator.index(nbytes)
    if limit < 0:
        raise ValueError(f"A memory limit cannot be negative, but it is {limit}.")
    pool.set_limit(limit)


def empty_cache(device: str | Device | None = None) -> None:
    """Give all idle memory back to the driver, on one device or on all."""
    for bank in known_banks() if device is None else [find_bank(device)]:
        bank.pool.empty()


def synchronize(device: str | Device | None = None) -> None:
    """Sleep until all queued work is done, on one device or on all, and raise what it met."""
    for bank in known_banks() if device is None else [find_bank(device)]:
        bank.synchronize()
