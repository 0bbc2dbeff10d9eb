"""`python -m kelparray bench`: a speed report for one device, in Markdown."""

from __future__ import annotations

import importlib
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from .._core import OutOfMemoryError, format_bytes
from .._interop import RawKernel
from .._ops import asarray
from .._runtime import default_device, track
from ..banks._opencl import OpenCLBank, default_tuning
from .peers import Peer, find_peers
from .timing import seconds_per_call
from .workloads import WORKLOADS, Arrays, Workload

_ROUNDS = 3
_CHAINS = 12
_CHAIN_STEPS = 1024
# Independent chains of multiply-adds that never leave the registers.
_ARITHMETIC = """
kernel void arithmetic(global float *out, float factor) {{
    float{width} x[{chains}], total = 0;
    #pragma unroll
    for (int j = 0; j < {chains}; j++) x[j] = vload{width}(j, out + get_global_id(0));
    for (int step = 0; step < {steps}; step += 4) {{
        #pragma unroll
        for (int j = 0; j < 4 * {chains}; j++) x[j % {chains}] = x[j % {chains}] * factor + factor;
    }}
    #pragma unroll
    for (int j = 0; j < {chains}; j++) total += x[j];
    if (any(total < 0)) out[0] = 0;  // Never, but the compiler cannot know.
}}
"""


class Work(NamedTuple):
    """`call(functions, a, b)` on two arrays of `shape`, and the bytes or operations it needs."""

    label: str
    shape: tuple[int, int]
    call: Callable[[Any, Any, Any], Any]
    nbytes: int = 0
    operations: int = 0


def _products(*sizes: int) -> list[Work]:
    return [Work(f"matmul {n}", (n, n), lambda _, a, b: a @ b, 0, 2 * n**3) for n in sizes]


def _memory_work(side: int) -> list[Work]:
    shape, each = (side, side), 4 * side * side
    return [
        Work(f"a + b, {side}x{side}", shape, lambda _, a, b: a + b, 3 * each),
        Work("a + b.T", shape, lambda _, a, b: a + b.T, 3 * each),
        Work("exp(a)", shape, lambda functions, a, _: functions.exp(a), 2 * each),
        Work("a.sum()", shape, lambda _, a, b: a.sum(), each),
        Work("a.sum(0)", shape, lambda _, a, b: a.sum(0), each),
        Work("a.sum(1)", shape, lambda _, a, b: a.sum(1), each),
        Work("a + b, 8x8", (8, 8), lambda _, a, b: a + b),
    ]


def _best(work: Callable[[], object], bank: OpenCLBank, turn: float) -> float:
    work()
    return min(seconds_per_call(work, bank.drain, turn) for _ in range(_ROUNDS))


def _bandwidth(bank: OpenCLBank, side: int, turn: float) -> float:
    """Bytes read and written per second, by the faster of the driver's copy and a kernel's."""
    a, b = (asarray(np.ones((side, side), np.float32), device=bank.device) for _ in "ab")
    source, target = a.gpu_data, b.gpu_data

    def by_driver() -> None:
        with bank.driver_errors():
            cl.enqueue_copy(source.queue, target.base_data, source.base_data, byte_count=a.nbytes)

    by_kernel = partial(b.__setitem__, ..., a)
    return 2 * a.nbytes / min(_best(by_driver, bank, turn), _best(by_kernel, bank, turn))


def _arithmetic(bank: OpenCLBank) -> tuple[Callable[[], object], int]:
    """A launch of pure arithmetic, and its floating-point operations."""
    width, items = 2, 8192 * bank.units
    if bank.family == "cpu":
        width, items = max(bank.cl_device.native_vector_width_float, 4), 1024 * bank.units
    source = _ARITHMETIC.format(width=width, chains=_CHAINS, steps=_CHAIN_STEPS)
    out = asarray(np.ones(items + width * _CHAINS, np.float32), device=bank.device)
    group = 1 if bank.family == "cpu" else 1 << min(bank.group_limit, 128).bit_length() - 1
    launch = partial(RawKernel(source, "arithmetic", "out"), (items,), (group,), out, 0.5)
    return launch, 2 * items * width * _CHAINS * _CHAIN_STEPS


def _waiting_share(bank: OpenCLBank, mode: str, work: Callable[[], object], calls: int) -> str:
    before = os.environ.get("KELPARRAY_WAIT", "")
    os.environ["KELPARRAY_WAIT"] = mode
    try:
        for _ in range(calls):
            work()
        clocks = time.perf_counter, time.thread_time, time.process_time
        started = [clock() for clock in clocks]
        bank.drain()
        wall, thread, process = (c() - s for c, s in zip(clocks, started, strict=True))
    finally:
        os.environ["KELPARRAY_WAIT"] = before
    return f"{thread / wall:.1%} of a core in the waiting thread, {process / wall:.0%} in all"


def _times(work: Work, contenders: list[Peer], turn: float) -> dict[str, float]:
    """The median seconds of each contender that offers this work. They take turns."""
    rng = np.random.default_rng(0)
    values = [rng.random(work.shape, np.float32) for _ in "ab"]
    calls: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {}
    for peer in contenders:
        if peer.product is None or work.operations:
            try:
                a, b = map(peer.array, values)
                call = (
                    peer.product(a, b) if peer.product else partial(work.call, peer.functions, a, b)
                )
                call()
                peer.wait()
            except Exception as error:
                if peer is contenders[0]:
                    raise
                print(f"| {work.label}: {peer.name} failed with {type(error).__name__} |")
                continue
            calls[peer.name] = call, peer.wait
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(_ROUNDS):
        for name, (call, wait) in calls.items():
            time.sleep(turn / 2)  # Other libraries' threads spin for a while after their work.
            samples[name].append(seconds_per_call(call, wait, turn / 2))
    return {name: statistics.median(times) for name, times in samples.items()}


def _describe(bank: OpenCLBank, version: str) -> None:
    device = bank.cl_device
    tuned = bank.tuning != default_tuning(device, bank.family)
    print(f"- kelparray {version}, pyopencl {cl.VERSION_TEXT}, Python {platform.python_version()}")
    print(f"- Host: {platform.platform()}, {os.cpu_count()} cores")
    print(f"- Device: {bank.description}{'; this is a CPU, not a GPU' if bank.on_cpu else ''}")
    print(f"- Driver: {device.driver_version.strip()}, {device.version.strip()}")
    print(
        f"- Limits: {bank.units} units, {format_bytes(device.global_mem_size)}, groups of "
        f"{bank.group_limit}, {format_bytes(bank.local_bytes)} of local memory"
    )
    print(f"- Kernels: the {bank.family} family, {'tuned' if tuned else 'untuned'}", flush=True)


def _workload_cells(bank: OpenCLBank, work: Workload, turn: float) -> list[object]:
    try:
        with default_device(bank.device):
            call = work.make(Arrays(filled=True))
            with track() as counts:
                call()
            each = _best(call, bank, turn)
    except OutOfMemoryError:
        return ["too large for the device", "-", "-"]
    except ImportError:
        return ["needs the images extra", "-", "-"]
    rate = f"{work.nbytes / each / 1e9:.1f}" if work.nbytes else "-"
    return [f"{each * 1e6:,.0f}", counts.launches, rate]


def _time_workloads(bank: OpenCLBank, names: Sequence[str], turn: float) -> None:
    print("\nThe GPU model's workloads, as measured on this device:\n")
    print("| Workload | µs | Launches | GB/s |\n|---|---|---|---|")
    for name in names:
        if bank.has_float64 or not name.endswith("f64"):
            cells = name, *_workload_cells(bank, WORKLOADS[name], turn)
            print("|", " | ".join(map(str, cells)), "|", flush=True)
            bank.pool.make_room()


def run(bank: OpenCLBank, seconds: float, workloads: Sequence[str] | None = None) -> int:
    """Print the report. Most of `seconds` goes to timing; building kernels comes on top."""
    if unknown := [name for name in workloads or () if name not in WORKLOADS]:
        known = ", ".join(WORKLOADS)
        print(f"bench: there is no workload {unknown[0]!r}. Choose from: {known}", file=sys.stderr)
        return 1
    ours: Any = importlib.import_module("kelparray")
    _describe(bank, ours.__version__)
    peers = list(find_peers(bank, lambda line: print(f"- {line}")))
    turn = min(seconds / (12 * _ROUNDS * (len(peers) + 1)), 0.3)
    room = min(bank.pool.capacity // 12, bank.max_buffer_bytes)
    # Larger than any cache, where the device has room.
    side = next((n for n in (8192, 4096) if 4 * n * n <= room and not bank.on_cpu), 0)
    side = side or (4096 if room >= 2**26 and seconds >= 10 else 1024)

    bandwidth = _bandwidth(bank, side, turn)
    launch, operations = _arithmetic(bank)
    each = _best(launch, bank, turn)
    flops = operations / each
    print(f"- Ceilings: {bandwidth / 1e9:.3g} GB/s copying, {flops / 1e9:.0f} GFLOP/s in float32")
    for mode in ("sleep", "native"):
        calls = min(max(int(3 * turn / each), 2), 400)
        print(f"- Waiting, {mode}: {_waiting_share(bank, mode, launch, calls)}", flush=True)

    mine = Peer("kelparray", partial(asarray, device=bank.device), ours, bank.drain)
    # A slow device, or a slow peer on the host, would spend the whole budget on one large product.
    sizes = [n for n in (512, 1024, 2048, 4096) if 2 * n**3 < flops * seconds / 4000 or n == 512]
    print("\nA ratio above 1 means that kelparray is faster.\n")
    print("| Work, float32 | Time | Rate | Of ceiling |", *(f"{peer.name} |" for peer in peers))
    print("|---" * (4 + len(peers)) + "|")
    for work in [*_memory_work(side), *_products(*sizes[-1:], 256)]:
        times = _times(work, [mine, *peers], turn)
        own, amount = times[mine.name], work.nbytes or work.operations
        unit, ceiling = ("GB/s", bandwidth) if work.nbytes else ("GFLOP/s", flops)
        rate = [f"{amount / own / 1e9:.1f} {unit}", f"{amount / own / ceiling:.0%}"]
        ratios = [f"{times[peer.name] / own:.2f}" if peer.name in times else "-" for peer in peers]
        cells = [work.label, f"{own * 1e3:.3g} ms", *(rate if amount else "--"), *ratios]
        print("|", " | ".join(cells), "|", flush=True)
    if workloads is None and bank.on_cpu:
        print("\nThe GPU model's workloads take minutes on a CPU; --workloads adds them.")
    else:
        _time_workloads(bank, workloads or list(WORKLOADS), turn / 8)
    return 0
