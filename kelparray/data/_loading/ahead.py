"""Threads that work ahead of a loop within a budget of bytes, and a source that uses them.

That source decodes files for a `map` that runs in the caller's thread. No lock could make a user's
functions safe in threads: they may share a file with each other or with the training loop, and may
wait for another loader.
"""

import functools
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._sources import Sample, Source
from .workers import Workers, next_result

_Task = Callable[[], Sequence[Any]]  # Each value that it gives has `nbytes`.
_Result = Sequence[Any] | BaseException


class Ahead:
    """Runs tasks whose results are taken in order. With no threads, `take` runs them.

    Results that wait take up to `room` bytes, and one more for each thread. `held` counts them.
    """

    def __init__(self, threads: int, room: int) -> None:
        self._threads, self._room = threads, room
        self._workers = Workers(threads)
        self._pending: deque[tuple[_Task, queue.SimpleQueue[_Result]]] = deque()
        self._lock = threading.RLock()
        self._freed = threading.Condition(self._lock)
        self._taken = self.held = 0
        self._closed = False

    def submit(self, tasks: Iterable[_Task]) -> None:
        """Start on these, after those given so far."""
        for number, task in enumerate(tasks, self._taken + len(self._pending)):
            results: queue.SimpleQueue[_Result] = queue.SimpleQueue()
            self._pending.append((task, results))
            if self._threads:
                self._workers.submit(functools.partial(self._run, number, task, results))
        self._workers.start(len(self._pending))

    def take(self) -> Sequence[Any]:
        """The oldest task's result. What it raised is raised here."""
        task, results = self._pending.popleft()
        if not self._threads:
            return task()
        result = next_result(results)
        with self._lock:
            self._taken += 1
            self.held -= _nbytes(result)
            self._freed.notify_all()
        if isinstance(result, BaseException):
            raise result
        return result

    def close(self) -> None:
        """Stop the threads and drop the results."""
        with self._lock:
            self._closed = True
            self._freed.notify_all()
        self._pending.clear()
        self._workers.close()

    def _run(self, number: int, task: _Task, results: "queue.SimpleQueue[_Result]") -> None:
        with self._lock:
            while self.held >= self._room and number >= self._taken + self._threads:
                if self._closed:
                    return
                self._freed.wait()
        result: _Result
        try:
            result = task()
        except BaseException as error:  # `take` raises it, in the caller's thread.
            result = error
        with self._lock:
            self.held += _nbytes(result)
        results.put(result)


def _nbytes(result: _Result) -> int:
    return 0 if isinstance(result, BaseException) else sum(value.nbytes for value in result)


class DecodedAhead(Source):
    """Stands in for a source whose samples are read in just the order given to `expect`."""

    def __init__(self, source: Source, threads: int, room: int) -> None:
        self._source, self._ahead = source, Ahead(threads, room)

    def __len__(self) -> int:
        return len(self._source)

    def expect(self, indices: np.ndarray) -> None:
        """Start on the samples that will be read after those expected so far."""
        self._ahead.submit(functools.partial(self._source._sample, i) for i in indices.tolist())

    def close(self) -> None:
        """Stop the threads and drop the samples."""
        self._ahead.close()

    def _place(self, index: int) -> str:
        return self._source._place(index)

    def _sample(self, index: int) -> Sample:
        return tuple(self._ahead.take())
