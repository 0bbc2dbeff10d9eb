"""The `compare` fixture: our time beside the peers', taken in one run and printed as ratios."""

import ctypes
import json
import os
import platform
import statistics
import sys
import time
from pathlib import Path

import pytest

import kelparray as ka

sys.path.insert(0, str(Path(__file__).parent))

from timing import turn

ROUNDS = 5
# BLAS and OpenMP workers spin for a while after their work, and would slow whoever is next.
SETTLE_SECONDS = 0.15

# NumPy and PyTorch keep their freed pages, as our pool does, and do not fault them in on each call.
if platform.libc_ver()[0] == "glibc":
    M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)

_rows = []
_notes = []


@pytest.fixture(scope="session")
def gpu():
    """The name of the device under test."""
    return str(ka.empty(0, device="gpu").device)


@pytest.fixture(scope="session")
def note():
    """A function that adds a line to the final report."""
    return _notes.append


@pytest.fixture
def compare(benchmark):
    """`compare(label, ours, {peer: function}, target={peer: ratio})` gives the median seconds.

    The contenders take turns, so that a slow spell of the machine hits them all. The clock stops
    after every `calls` calls, once the device is idle. A ratio above 1 means that we are faster.
    """

    def run(label, ours, peers, target=None, calls=1, rounds=ROUNDS):
        contenders = {**peers, "kelparray": ours}
        turns = {name: [] for name in contenders}
        for function in contenders.values():
            turn(function, 2)  # To compile, record and page in.

        def one_round():
            for name, function in contenders.items():
                time.sleep(SETTLE_SECONDS)
                turns[name].append(turn(function, calls))

        def sample():
            for _ in range(calls):
                ours()
            ka.synchronize()

        for _ in range(rounds):
            one_round()
        if benchmark.stats is None:  # pytest-benchmark keeps one series for each test.
            benchmark.pedantic(sample, rounds=5)
        seconds = {name: statistics.median(times) for name, times in turns.items()}
        benchmark.extra_info[label] = seconds
        for peer in peers:
            wanted = (target or {}).get(peer)
            _rows.append((label, seconds["kelparray"], peer, seconds[peer], wanted))
        return seconds

    return run


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    if _rows:
        terminalreporter.section(f"ratios on {ka.empty(0, device='gpu').device.description}")
        write("| Work | kelparray | Peer | Peer's time | Speed ratio | Target |")
        write("|---|---|---|---|---|---|")
    for label, ours, peer, theirs, wanted in _rows:
        ratio = theirs / ours
        goal = "" if wanted is None else f"{wanted:.3g}x{'' if ratio >= wanted else ', missed'}"
        write(f"| {label} | {_time(ours)} | {peer} | {_time(theirs)} | {ratio:.2f}x | {goal} |")
    for line in _notes:
        write(line)
    if path := os.environ.get("KELPARRAY_BENCH_JSON"):
        Path(path).write_text(json.dumps(_rows, indent=1))


def _time(seconds):
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * scale >= 1 or unit == "µs":
            return f"{seconds * scale:.3g} {unit}"
