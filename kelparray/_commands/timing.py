"""Timing work that is queued."""

import time
from collections.abc import Callable

_MOST_CALLS = 200


def seconds_per_call(work: Callable[[], object], wait: Callable[[], object], least: float) -> float:
    """The time of one call, from a run of calls that lasts at least `least` seconds if it can."""
    calls = 1
    wait()
    while True:
        started = time.perf_counter()
        for _ in range(calls):
            work()
        wait()
        elapsed = time.perf_counter() - started
        if elapsed >= least or calls == _MOST_CALLS:
            return elapsed / calls
        calls = min(int(1.5 * calls * least / max(elapsed, 1e-9)) + 1, _MOST_CALLS)
