"""Threads that read image files ahead of a loop, within `host_memory`.

Files have any size, so there is no ring of buffers. A quarter of the room is for samples that wait,
an eighth for those being read, and a half for the group that is being uploaded and its copy.
"""

import functools
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .._errors import DataError
from .ahead import Ahead
from .images import Draws, Failure, Images, Loaded
from .reader import Reading

_TASK_SAMPLES = 16
_Read = Callable[[int, Draws], Loaded]


class Supply:
    """Samples are taken in the order in which they were asked for."""

    def __init__(self, reading: Reading, images: Images) -> None:
        self._reading, self._images = reading, images
        self._ahead = Ahead(reading.threads, reading.room // 4)
        self._task_bytes = reading.room // (8 * max(reading.threads, 1))
        self._tasks: deque[Iterator[Loaded]] = deque()  # Each reads its samples as it is iterated.
        self._current: Iterator[Loaded] = iter(())
        self._largest = self._counted = 0

    def close(self) -> None:
        """Stop the threads and drop the samples."""
        self._ahead.close()
        self._tasks.clear()
        self._current = iter(())
        self._count(0)

    def order(self, read: _Read, indices: Sequence[int], draws: Sequence[Draws]) -> None:
        """Have `read` called for each of these samples."""
        reading, threads = self._reading, max(self._reading.threads, 1)
        if len(indices) and not self._largest:
            sizes = self._images.file_sizes(np.asarray(indices[:_TASK_SAMPLES]))
            self._largest = max(int(sizes.max()), reading.sample_bytes)
        each = min(self._task_bytes // max(self._largest, 1), len(indices) // threads)
        each = min(max(each, 1), _TASK_SAMPLES)
        tasks = [
            map(read, indices[at : at + each], draws[at : at + each])
            for at in range(0, len(indices), each)
        ]
        self._tasks.extend(tasks)
        decodes = read == self._images.on_host
        self._ahead.submit(functools.partial(self._run, task, decodes) for task in tasks)

    def _run(self, task: Iterator[Loaded], decodes: bool) -> list[Loaded]:
        """If a task's samples prove larger than all before, this leaves the rest to `_next`."""
        started, samples, nbytes = time.perf_counter(), [], 0
        for sample in task:
            samples.append(sample)
            if (nbytes := nbytes + sample.nbytes) > self._task_bytes:
                break
        if decodes:
            seconds = time.perf_counter() - started
            self._images.balance.note_host(seconds, len(samples), self._reading.threads)
        return samples

    def groups(self, count: int, most_bytes: int | None = None) -> Iterator[list[Loaded]]:
        """The next `count` samples, in lists that may each be copied once within the budget.

        A list is emptied when the next is asked for.
        """
        most = min(self._reading.room // 4, most_bytes or self._reading.room)
        group: list[Loaded] = []
        nbytes = 0
        for _ in range(count):
            sample = self._next()
            if group and nbytes + sample.nbytes > most:
                self._count(self._ahead.held + 2 * nbytes)
                yield group
                group.clear()
                nbytes = 0
            group.append(sample)
            nbytes += sample.nbytes
        if group:
            self._count(self._ahead.held + 2 * nbytes)
            yield group
            group.clear()
        self._count(self._ahead.held)

    def _next(self) -> Loaded:
        started = time.perf_counter()
        while (sample := next(self._current, None)) is None:
            self._current = itertools.chain(self._ahead.take(), self._tasks.popleft())
        self._reading.wait_seconds += time.perf_counter() - started
        self._largest = max(self._largest, sample.nbytes)
        return sample

    def _count(self, nbytes: int) -> None:
        reading = self._reading
        reading.host_bytes += nbytes - self._counted
        reading.peak_host_bytes = max(reading.peak_host_bytes, reading.host_bytes)
        self._counted = nbytes


def leave_out(reading: Reading, index: int, failure: Failure) -> None:
    """Note a bad sample, or raise if it may not be skipped."""
    if not (reading.skip and isinstance(failure, DataError)):
        raise failure
    reading.skipped.setdefault(index, failure)
