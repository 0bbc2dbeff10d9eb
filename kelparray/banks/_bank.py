"""The Bank protocol: what a place for arrays must be able to do."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import Layout, Operation, ResidencyError
from ._buffer import Buffer
from ._decompose import decompose
from ._plan import Plan, Replayer, Request
from ._pool import Pool


class Device:
    """A place where arrays live. It prints as, and equals, its name: "cpu", "gpu:0"."""

    __slots__ = ("_bank",)
    __module__ = "kelparray"

    def __init__(self, bank: "Bank") -> None:
        self._bank = bank

    @property
    def description(self) -> str:
        """The hardware and its driver, in words."""
        return self._bank.description

    @property
    def has_float64(self) -> bool:
        """Whether float64 and complex128 arrays can live here."""
        return self._bank.has_float64

    def __str__(self) -> str:
        return self._bank.name

    def __repr__(self) -> str:
        return f"Device({self._bank.name!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Device, str)) and str(self) in (str(other), f"{other}:0")

    def __hash__(self) -> int:
        return hash(self._bank.name)


class Bank(ABC):
    """One device's memory and arithmetic. Subclass it and pass it to `register_bank`.

    A bank runs work in the order it was given, now or later. It must implement `allocate`,
    `upload`, `download` and `prepare`; every other method has a default.
    """

    name = ""  # Set on registration.
    description = ""
    is_host = False
    has_float64 = True
    max_buffer_bytes = sys.maxsize
    last_work: Any = None  # The bank's own marker for the work queued last.

    def __init__(self, memory_limit: int = sys.maxsize, recycle: bool = True) -> None:
        """With `recycle` off, every array gets its memory straight from `allocate`."""
        self.pool = Pool(self, memory_limit, recycle)
        self.device = Device(self)
        self.plans: dict[Any, Plan] = {}

    @abstractmethod
    def allocate(self, nbytes: int) -> Any:
        """New memory, as any object. Raise MemoryError if there is no room."""

    def free(self, memory: Any) -> None:
        """Take back memory that queued work may still use. By default it is simply dropped."""
        return

    @abstractmethod
    def upload(self, buffer: Buffer, start: int, source: np.ndarray) -> None:
        """Write the uint8 vector `source` at byte `start`. The caller may change it on return."""

    @abstractmethod
    def download(self, buffer: Buffer, start: int, out: np.ndarray) -> None:
        """Wait for the buffer's last write, then fill the uint8 vector `out` from byte `start`."""

    @abstractmethod
    def prepare(self, op: Operation, inputs: Sequence[Layout], outputs: Sequence[Layout]) -> Plan:
        """A plan for `op` on operands with these layouts.

        A bank must handle Map, Reduce, Scatter, Scan and Sort. For any other operation it may
        return `super().prepare(...)`, which builds a plan from maps and reductions.
        """
        return decompose(self, op, inputs, outputs)

    def prepare_all(self, requests: Sequence[Request]) -> list[Plan]:
        """A plan for each `(op, inputs, outputs)`. A bank may be quicker with many at once."""
        return [self.prepare(*request) for request in requests]

    def download_scattered(self, buffer: Buffer, layout: Layout, offset: int) -> np.ndarray | None:
        """Read a view with gaps, or return None to have it packed by an ordinary map first."""
        return None

    def drain(self) -> None:
        """Wait for all queued work."""
        return

    def synchronize(self) -> None:
        """Wait for all queued work, and raise any error that it met."""
        self.drain()

    def select(self) -> None:
        """Called when a user names this device, before anything is put on it."""
        return

    def export(self, buffer: Buffer, layout: Layout, offset: int) -> Any:
        """The value of `gpu_data`: the driver's own kind of array over the same memory."""
        raise ResidencyError(f"Arrays on {self.name} have no gpu_data. Call .to_gpu() first.")

    def adopt(self, foreign: Any) -> tuple[Buffer, Layout, int] | None:
        """The inverse of `export`; None if `foreign` is not in this bank's memory."""
        return None

    def replayer(self, plans: Sequence[Plan]) -> Replayer:
        """What launches these plans, none of them composite, again and again for `capture`."""
        return Replayer(plans)

    def set_profiling(self, on: bool) -> None:
        """Start or stop reporting each kernel to this thread's profiler."""
        return
