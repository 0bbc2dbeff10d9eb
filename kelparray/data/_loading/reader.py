"""Reading samples into a fixed ring of host buffers, ahead of the loop that takes them."""

import contextlib
import dataclasses
import functools
import operator
import os
import queue
import sys
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self, SupportsIndex, cast

import numpy as np

from ..._core import OVERWRITTEN, format_bytes, overwritten, warn
from .._errors import DataError, bad_file
from .._hints import Count
from .._sources import Failures, Field, Source, allocate
from .ahead import DecodedAhead
from .workers import Workers, next_result

if TYPE_CHECKING:
    from tqdm import tqdm

DEFAULT_HOST_MEMORY = 256 * 10**6
_STAGING_BYTES = 16 * 2**20  # The pinned memory that uploads to one device leave from.
_DECODER_COPIES = 4  # Roughly how many copies of a sample a thread holds while it decodes one.
_BLOCK_BYTES = 4 * 2**20
_TASK_SAMPLES = 8
_MOST_DEFAULT_THREADS = 8
_ERRORS_SHOWN = 3


def whole_number(value: Count, name: str, least: int) -> int:
    """An option that is an integer from `least` up. Byte counts such as 2e9 pass too."""
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    try:
        number = operator.index(cast(SupportsIndex, whole))
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}.") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {value!r}.")
    return number


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _statuses(paths: Iterable[str]) -> dict[str, os.stat_result]:
    found = {}
    for path in paths:
        with contextlib.suppress(OSError):  # A deleted file stays whole for those that have it.
            found[path] = os.stat(path)
    return found


class Reading:
    """A source, the options for reading it, and the accounts of all that was read."""

    def __init__(
        self,
        source: Source,
        *,
        packed: bool,
        devices: int,
        host_memory: Count,
        num_threads: Count | None,
        on_error: str,
        progress: bool | None,
    ) -> None:
        if on_error not in ("raise", "skip"):
            raise ValueError(f'on_error must be "raise" or "skip", not {on_error!r}.')
        self.threads_beneath = 0  # Those that decode for a `map` in the caller's thread.
        if num_threads is None:
            num_threads = min(_usable_cores(), _MOST_DEFAULT_THREADS)
            if source._may_vary:
                # Even one thread would run the user's code beside the loop and other loaders.
                bottom = source._bottom()
                self.threads_beneath = 0 if bottom._may_vary or bottom._vectorised else num_threads
                num_threads = 0
        self.threads = whole_number(num_threads, "num_threads", 0)
        self.host_memory = whole_number(host_memory, "host_memory", 1)
        self.source, self.packed, self.skip = source, packed, on_error == "skip"
        self._devices = devices
        self.use_fields(())
        terminal = getattr(sys.stderr, "isatty", bool)()
        self.progress, self.visible = progress, terminal if progress is None else bool(progress)
        self.skipped: dict[int, DataError] = {}
        self._reported = 0
        self.wait_seconds = 0.0
        self.host_bytes = self.peak_host_bytes = 0

    def find_fields(self) -> tuple[Field, ...]:
        """The shapes and dtypes that the source's samples have at present."""
        return self.source._fields()

    def use_fields(self, fields: tuple[Field, ...]) -> None:
        """Size the buffers of later readers for such samples."""
        self.fields = fields
        self.sample_bytes = sum((f.packed() if self.packed else f).nbytes for f in fields)
        decoding = (self.threads + self.threads_beneath) * _DECODER_COPIES * self.sample_bytes
        elsewhere = self._devices * _STAGING_BYTES + decoding
        self.room = max(self.host_memory - elsewhere, self.host_memory // 4)

    @contextlib.contextmanager
    def one_version(self) -> Iterator[None]:
        """Raise after the block if one of the source's files was written during it."""
        before = _statuses(self.source._file_names)
        yield
        for path, status in _statuses(before).items():
            if overwritten(before[path], status):
                raise bad_file(path, OVERWRITTEN)

    def slots(self, rows: int, wanted: int) -> int:
        """How many buffers of `rows` samples to have, within the budget."""
        nbytes = rows * self.sample_bytes
        if nbytes > self.host_memory:
            what = "One sample" if rows == 1 else f"A batch of {rows} samples"
            raise ValueError(
                f"{what} takes {format_bytes(nbytes)}, but host_memory is "
                f"{format_bytes(self.host_memory)}. Raise host_memory"
                f"{'' if rows == 1 else ', lower batch_size or pass resident=True'}."
            )
        return max(1, min(wanted, self.room // max(nbytes, 1)))

    def block_size(self, count: int) -> tuple[int, int]:
        """The rows in a buffer, and the number of buffers, for reading `count` samples."""
        rows = min(_BLOCK_BYTES, self.room // 3) // max(self.sample_bytes, 1)
        rows = max(1, min(rows, count, 2**16 if self.source._vectorised else 2**10))
        return rows, self.slots(rows, max(3, -(-2 * self.threads // rows)))

    def bar(self, total: int) -> "tqdm":
        """A progress bar. Unless it was asked for, it appears only once a load proves long."""
        from tqdm import tqdm

        class Bar(tqdm):
            monitor_interval = 0  # Or tqdm would leave a thread running.

        delay = 0 if self.progress else 2
        return Bar(
            desc="Loading", total=total, unit=" samples", delay=delay, disable=not self.visible
        )

    def report(self) -> None:
        """Warn of the samples that were skipped for the first time since the last report."""
        new = list(self.skipped.values())[self._reported :]
        self._reported = len(self.skipped)
        if new:
            lines = [f"Skipped {len(new)} of {len(self.source)} samples, which cannot be read:"]
            lines += [f"  {error}" for error in new[:_ERRORS_SHOWN]]
            if len(new) > _ERRORS_SHOWN:
                lines.append(f"  and {len(new) - _ERRORS_SHOWN} more.")
            warn("\n".join(lines))


@dataclasses.dataclass
class Block:
    """Samples in a host buffer. The rows listed in `failures` hold nothing."""

    indices: np.ndarray
    arrays: list[np.ndarray]
    failures: Failures = dataclasses.field(default_factory=dict)
    tasks: int = 0
    finished: queue.SimpleQueue = dataclasses.field(default_factory=queue.SimpleQueue)

    def close_gaps(self) -> None:
        """Leave out the rows that failed."""
        if not self.failures:
            return
        kept = np.delete(np.arange(len(self.indices)), list(self.failures))
        for array in self.arrays:
            for row in range(min(self.failures), len(kept)):  # In place: no second buffer.
                array[row] = array[kept[row]]
        self.indices, self.failures = self.indices[kept], {}
        self.arrays = [array[: len(kept)] for array in self.arrays]


class Reader:
    """Reads each list of indices in `jobs`, in order and up to `slots` lists ahead.

    All threads work on the oldest job first, so a batch takes no longer than it must.
    """

    def __init__(
        self, reading: Reading, jobs: Iterable[np.ndarray], rows: int, slots: int, ahead: bool
    ) -> None:
        self._reading, self._jobs, self._ahead = reading, iter(jobs), ahead
        self._rows, self._slots = rows, slots
        # Its own: another epoch that runs at the same time may find other shapes.
        self._fields, self._buffer_bytes = reading.fields, rows * reading.sample_bytes
        self._idle: list[list[np.ndarray]] = []
        self._pending: deque[tuple[Block, list[np.ndarray]]] = deque()
        self._lent: list[np.ndarray] | None = None
        self._workers = Workers(reading.threads)
        self._source = reading.source
        self._beneath: DecodedAhead | None = None
        if reading.threads_beneath:
            room = reading.room - slots * self._buffer_bytes
            self._beneath = DecodedAhead(self._source._bottom(), reading.threads_beneath, room)
            self._source = self._source._with_bottom(self._beneath)
        self._nbytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop the threads and drop the buffers."""
        self._reading.host_bytes -= self._nbytes
        self._nbytes = 0
        self._idle, self._lent = [], None
        self._pending.clear()
        self._workers.close()
        if self._beneath is not None:
            self._beneath.close()

    def __iter__(self) -> Iterator[Block]:
        while (block := self.take()) is not None:
            yield block

    def take(self) -> Block | None:
        """Wait for the next job. Its arrays are valid until `release` or the next `take`."""
        self.release()
        self._submit()
        if not self._pending:
            return None
        block, self._lent = self._pending.popleft()
        started = time.perf_counter()
        if not self._reading.threads:
            self._run(block, 0, len(block.indices))
        results = sorted(next_result(block.finished) for _ in range(block.tasks))
        self._reading.wait_seconds += time.perf_counter() - started
        for start, result in results:
            if isinstance(result, StopIteration):  # A loop would take it for the end of the data.
                raise RuntimeError("Reading a sample raised StopIteration.") from result
            if isinstance(result, BaseException):
                raise result
            for row, error in result.items():
                block.failures[start + row] = error
                self._reading.skipped.setdefault(int(block.indices[start + row]), error)
        return block

    def release(self) -> None:
        """Give the last block's buffer to the threads again."""
        if self._lent is not None:
            self._idle.append(self._lent)
            self._lent = None
            if self._ahead:
                self._submit()

    def _submit(self) -> None:
        reading = self._reading
        while len(self._pending) < self._slots and (indices := next(self._jobs, None)) is not None:
            buffer = self._idle.pop() if self._idle else self._new_buffer()
            block = Block(indices, [array[: len(indices)] for array in buffer], tasks=1)
            self._pending.append((block, buffer))
            if reading.threads:
                starts = self._task_starts(len(indices))
                block.tasks = len(starts)
                for start in starts:
                    self._workers.submit(
                        functools.partial(self._run, block, start, start + starts.step)
                    )
                self._workers.start(sum(waiting.tasks for waiting, _ in self._pending))
            elif self._beneath is not None:
                self._beneath.expect(self._source._bottom_indices(indices))

    def _task_starts(self, rows: int) -> range:
        if self._reading.source._vectorised:
            return range(0, rows, max(rows, 1))
        return range(0, rows, max(1, min(_TASK_SAMPLES, rows // (2 * self._reading.threads))))

    def _new_buffer(self) -> list[np.ndarray]:
        reading = self._reading
        buffer = allocate(self._fields, self._rows, packed=reading.packed)
        self._nbytes += self._buffer_bytes
        reading.host_bytes += self._buffer_bytes
        reading.peak_host_bytes = max(reading.peak_host_bytes, reading.host_bytes)
        return buffer

    def _run(self, block: Block, start: int, stop: int) -> None:
        reading = self._reading
        out: Sequence[np.ndarray] = [array[start:stop] for array in block.arrays]
        try:
            failures = self._source._read_into(
                block.indices[start:stop], out, skip=reading.skip, packed=reading.packed,
                fields=self._fields,
            )  # fmt: skip
        except BaseException as error:  # `take` raises it, in the caller's thread.
            block.finished.put((start, error))
        else:
            block.finished.put((start, failures))
