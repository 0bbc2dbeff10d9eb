"""One contender's turn on the clock."""

import os
import statistics
import time

import kelparray as ka

SECONDS_PER_TURN = float(os.environ.get("KELPARRAY_BENCH_SECONDS", 0.15))


def turn(function, calls):
    """Seconds per call: the median of samples of `calls` calls, each waiting for the device."""
    if hasattr(function, "turn"):  # It runs in another process.
        return function.turn(calls)
    samples, deadline = [], time.perf_counter() + SECONDS_PER_TURN
    while len(samples) < 2 or time.perf_counter() < deadline:
        started = time.perf_counter()
        for _ in range(calls):
            function()
        ka.synchronize()
        samples.append((time.perf_counter() - started) / calls)
    return statistics.median(samples[len(samples) > 2 :])
