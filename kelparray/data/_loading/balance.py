"""Sharing the decoding of each batch between the host's threads and a device."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator

from ...banks import Bank

_LEVELS = 16  # Shares are sixteenths, so that few plans are made, and each side always has one.
_FIRST_TIMED, _THEN_EVERY = 4, 32  # Parts. Timing one leaves the device idle for a moment.


class Stopwatch:
    """Adds up the time that a device takes over some work, if it is `running`."""

    def __init__(self, running: bool) -> None:
        self.running, self.seconds = running, 0.0

    @contextlib.contextmanager
    def timing(self, bank: Bank) -> Iterator[None]:
        """Time what is queued in the block, apart from all that was queued before."""
        if not self.running:
            yield
            return
        bank.drain()
        started = time.perf_counter()
        yield
        bank.drain()
        self.seconds += time.perf_counter() - started


class Balance:
    """Gives each side a share in proportion to its speed, as last measured."""

    def __init__(self, decode: str) -> None:
        self._fixed = {"host": 0.0, "device": 1.0}.get(decode)
        # Seconds for each sample: of all the threads together, and of all the devices.
        self._host: deque[float] = deque(maxlen=32)
        self._device: deque[float] = deque(maxlen=3)
        self._owed, self._parts = 0.0, 0

    @property
    def share(self) -> float:
        """The device's."""
        if self._fixed is not None:
            return self._fixed
        if not (self._host and self._device):
            return 0.5
        recent = self._host.copy()  # Threads add to it meanwhile.
        # Building a kernel or a plan can only have made the device seem slower than it is.
        host, device = sum(recent) / len(recent), min(self._device)
        return min(max(round(_LEVELS * host / (host + device)), 1), _LEVELS - 1) / _LEVELS

    def deal(self, size: int) -> tuple[int, Stopwatch]:
        """How many of a part's first samples the device takes, and what to time it with."""
        self._owed += size * self.share
        count = int(self._owed)
        self._owed -= count
        due = self._parts < _FIRST_TIMED or not self._parts % _THEN_EVERY
        self._parts += count > 0
        return count, Stopwatch(self._fixed is None and due and count > 0)

    def note_host(self, seconds: float, samples: int, threads: int) -> None:
        """One of `threads` threads took so long to decode so many."""
        self._host.append(seconds / samples / max(threads, 1))

    def note_device(self, watch: Stopwatch, samples: int, devices: int) -> None:
        """One of `devices` devices has decoded so many under this watch."""
        if watch.seconds and samples:
            self._device.append(watch.seconds / samples / devices)
