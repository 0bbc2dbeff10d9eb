"""Decoding files in threads for a `map` that runs in the caller's thread.

No lock could make a user's functions safe in threads: they may share a file with each other or
with the training loop, and may wait for another loader.
"""

import functools
import queue
import threading
from collections import deque

import numpy as np

from .._sources import Sample, Source
from .workers import Workers, next_result

_Result = Sample | BaseException


class DecodedAhead(Source):
    """Stands in for a source whose samples are read in just the order given to `expect`.

    Samples that wait take up to `room` bytes, and one more for each thread.
    """

    def __init__(self, source: Source, threads: int, room: int) -> None:
        self._source, self._threads, self._room = source, threads, room
        self._workers = Workers(threads)
        self._results: deque[queue.SimpleQueue[_Result]] = deque()
        self._lock = threading.RLock()
        self._freed = threading.Condition(self._lock)
        self._taken = self._held = 0
        self._closed = False

    def __len__(self) -> int:
        return len(self._source)

    def expect(self, indices: np.ndarray) -> None:
        """Start on the samples that will be read after those expected so far."""
        for number, index in enumerate(indices.tolist(), self._taken + len(self._results)):
            result: queue.SimpleQueue[_Result] = queue.SimpleQueue()
            self._results.append(result)
            self._workers.submit(functools.partial(self._decode, number, index, result))
        self._workers.start(len(self._results))

    def close(self) -> None:
        """Stop the threads and drop the samples."""
        with self._lock:
            self._closed = True
            self._freed.notify_all()
        self._results.clear()
        self._workers.close()

    def _place(self, index: int) -> str:
        return self._source._place(index)

    def _sample(self, index: int) -> Sample:
        result = next_result(self._results.popleft())
        with self._lock:
            self._taken += 1
            self._held -= _nbytes(result)
            self._freed.notify_all()
        if isinstance(result, BaseException):
            raise result
        return result

    def _decode(self, number: int, index: int, results: "queue.SimpleQueue[_Result]") -> None:
        with self._lock:
            while self._held >= self._room and number >= self._taken + self._threads:
                if self._closed:
                    return
                self._freed.wait()
        result: _Result
        try:
            result = self._source._sample(index)
        except BaseException as error:  # `_sample` raises it, in the caller's thread.
            result = error
        with self._lock:
            self._held += _nbytes(result)
        results.put(result)


def _nbytes(result: _Result) -> int:
    return 0 if isinstance(result, BaseException) else sum(value.nbytes for value in result)
