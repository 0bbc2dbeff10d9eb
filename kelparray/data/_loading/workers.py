"""Decode threads. They never touch a device."""

import contextlib
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

_EXIT_SECONDS = 1.0
_T = TypeVar("_T")


class Workers:
    """Up to `most` threads that start tasks in the order given. A task must not raise."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._closed = False

    def submit(self, task: Callable[[], None]) -> None:
        self._tasks.put(task)

    def start(self, tasks: int) -> None:
        """Have enough threads for this many tasks."""
        while len(self._threads) < min(self._most, tasks):
            thread = threading.Thread(target=self._work, name="kelparray-decode", daemon=True)
            self._threads.append(thread)
            thread.start()

    def close(self) -> None:
        """Drop the tasks that have not begun, and stop the threads."""
        self._closed = True
        for _ in self._threads:
            self._tasks.put(None)
        # The garbage collector may close an abandoned epoch at exit, or from any thread.
        if sys.is_finalizing():
            return
        # A thread that is stuck in the user's code must not hold up Ctrl-C, and one whose start
        # was interrupted cannot be joined. Both end by themselves.
        deadline = time.monotonic() + _EXIT_SECONDS
        for thread in self._threads:
            if thread.is_alive() and thread.ident != threading.get_ident():
                thread.join(max(0.0, deadline - time.monotonic()))

    def _work(self) -> None:
        while (task := self._tasks.get()) is not None:
            if not self._closed:
                task()


def next_result(results: "queue.SimpleQueue[_T]") -> _T:
    """Sleep until a task gives one."""
    while True:
        # An endless wait would miss a Ctrl-C that came just before it, or to another thread.
        with contextlib.suppress(queue.Empty):
            return results.get(timeout=0.1)
