"""The host's share of the work, as the calling thread's CPU time. A fast card waits for this."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import kelparray as ka

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from host_work import lstm_pass, tiny_step


def host_times(benchmark, contenders, calls, rounds):
    """Median seconds for a call of each. They take turns, and each starts on an idle device."""
    samples = {name: [] for name in contenders}

    def one_round():
        for name, function in contenders.items():
            ka.synchronize()
            started = time.thread_time()
            for _ in range(calls):
                function()
            samples[name].append((time.thread_time() - started) / calls)

    benchmark.pedantic(one_round, rounds=rounds, warmup_rounds=4)
    return {name: statistics.median(times[4:]) for name, times in samples.items()}


def launches(function):
    with ka.track() as counts:
        function()
    return counts.launches


def test_small_calls(benchmark, note, gpu):
    import pyopencl as cl

    a, b = (ka.ones(64, ka.float32, device=gpu) for _ in "ab")
    queues, part = a._bank.queues, b[32:]
    source = """kernel void add(global float *a, global float *b, global float *c) {
        c[get_global_id(0)] = a[get_global_id(0)] + b[get_global_id(0)]; }"""
    kernel = cl.Program(queues.context, source).build().add
    memory = [cl.Buffer(queues.context, cl.mem_flags.READ_WRITE, 256) for _ in "abc"]

    def bare():
        kernel.set_args(*memory)
        queues.last = cl.enqueue_nd_range_kernel(queues.compute, kernel, (64,), (64,))

    captured = ka.capture(lambda a: a + a)
    others = {
        "`concat` of two": (lambda: ka.concat([a, b]), 2),
        "`a[3]`": (lambda: a[3], 1.5),
        "`zeros`": (lambda: ka.zeros(64, ka.float32, device=gpu), 1.5),
        "`a[2:9] = 1`": (lambda: a.__setitem__(slice(2, 9), 1), 1.5),
        "`a[:32] = b`": (lambda: a.__setitem__(slice(32), part), 1.5),
        "captured `a + a`": (lambda: captured(a), None),
    }
    contenders = {"bare": bare, "add": lambda: a + b} | {k: f for k, (f, _) in others.items()}
    seconds = host_times(benchmark, contenders, 100, 60)
    add = seconds["add"]
    note(f"host: `a + b` {add * 1e6:.1f} µs, {add / seconds['bare']:.2f}x bare (target: 3.5)")
    for name, (_, target) in others.items():
        note(f"host: {name} {seconds[name] / add:.2f}x `a + b` (target: {target})")


def test_the_tiny_step(benchmark, note, gpu):
    torch = pytest.importorskip("torch", reason="the peer is PyTorch: pip install torch")

    def bound(xp, device, wrap=lambda step: step, **options):
        _, step, batch = tiny_step(xp, device, **options)
        step = wrap(step)
        return lambda: step(*batch)

    steps = {"eager": bound(ka, gpu), "captured": bound(ka, gpu, ka.capture)}
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        seconds = host_times(benchmark, steps | {"": bound(torch, "cpu", fused=True)}, 2, 150)
    finally:
        torch.set_num_threads(threads)
    for name, target in (("eager", 1.25), ("captured", 0.25)):
        note(
            f"host: tiny step, {name}, {seconds[name] * 1e3:.2f} ms in {launches(steps[name])} "
            f"launches, {seconds[name] / seconds['']:.2f}x PyTorch's time (target: {target})"
        )


def test_many_pieces_and_steps(benchmark, note, gpu):
    pieces = [ka.ones(16, ka.float32, device=gpu) for _ in range(1000)]
    work = {"`stack` of 1,000": lambda: ka.stack(pieces), "LSTM of 256": lstm_pass(ka, gpu, 256)}
    for name, seconds in host_times(benchmark, work, 1, 5).items():
        note(f"host: {name}, {seconds * 1e3:.1f} ms in {launches(work[name])} launches")


def recurrence(a):
    for j in range(1, len(a)):
        a[j] += a[j - 1]
        a[j] /= 9


@pytest.mark.parametrize("rows", [400, 5000])
def test_building_a_long_replay(benchmark, note, gpu, rows):
    a, seconds = ka.ones((rows, 4), ka.float32, device=gpu), []

    def first_two_calls():
        step, started = ka.capture(recurrence), time.thread_time()
        step(a), step(a)
        seconds.append(time.thread_time() - started)

    benchmark.pedantic(first_two_calls, rounds=3)
    each = statistics.median(seconds) / (2 * rows) * 1e3
    note(f"host: recording and building {2 * rows} operations, {each:.2f} ms each (target: 0.3)")


@pytest.mark.filterwarnings("ignore:.*runs without replay for some calls")
@pytest.mark.parametrize("lengths", [40, 400])
def test_many_shapes(benchmark, note, gpu, lengths):
    def stepper(wrap):
        model = ka.nn.Sequential(ka.nn.Linear(8, 8), ka.nn.GELU(), ka.nn.Linear(8, 8)).to_gpu(gpu)
        optimizer, rng = ka.optim.AdamW(model.parameters()), np.random.default_rng(0)

        @wrap
        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        return lambda: step(rows[: rng.integers(lengths) + 2])

    rows = ka.ones((lengths + 2, 8), ka.float32, device=gpu)
    steps = {"eager": stepper(lambda step: step), "captured": stepper(ka.capture)}
    seconds = host_times(benchmark, steps, 600, 5)
    ratio = seconds["captured"] / seconds["eager"]
    note(f"host: a captured step on {lengths} shapes takes {ratio:.2f}x eager (target: 1.3)")
