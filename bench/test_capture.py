"""Captured functions and training steps, beside NumPy, PyTorch and tinygrad."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from models import our_step
from torch_peer import TorchPeer

import kelparray as ka


def chain(xp, a, b, c):
    return xp.maximum(a * b + c, 0) * 0.5 - a


def test_fused_chain(compare, gpu):
    arrays = np.random.default_rng(0).standard_normal((3, 2**24), np.float32)
    moved = [ka.asarray(array, device=gpu) for array in arrays]
    captured = ka.capture(lambda a, b, c: chain(ka, a, b, c))
    captured(*moved)
    with ka.track() as counts:
        captured(*moved)
    assert counts.launches == 1
    label, peers = (
        "`maximum(a*b+c, 0)*0.5-a`, 2^24, captured",
        {"NumPy": lambda: chain(np, *arrays)},
    )
    compare(label, lambda: captured(*moved), peers, {"NumPy": 5})


@pytest.mark.parametrize(
    "name, label, targets",
    [
        ("mlp", "MLP step, captured", {"PyTorch at its best": 1.1, "tinygrad": 4}),
        ("cnn", "reference CNN step, captured", {"PyTorch at its best": 1.4, "tinygrad": 8}),
        ("separable", "depthwise-separable network step, captured", {"PyTorch at its best": 1.1}),
        ("resnet18", "ResNet-18 inference, captured", {"PyTorch": None}),
        ("lstm", "LSTM step, captured", {"PyTorch": None}),
        ("transformer", "transformer block step, captured", {"PyTorch": None}),
    ],
)
def test_captured_step(compare, note, gpu, name, label, targets):
    pytest.importorskip("torch", reason="the peer is PyTorch: pip install torch")
    peers = {}
    if "tinygrad" in targets:
        from tinygrad_models import tinygrad_step

        peers["tinygrad"] = tinygrad_step(name)
    steps = {"eager": our_step(name, gpu), "captured": our_step(name, gpu, ka.capture)}
    first = abs(steps["captured"]().numpy()).mean()
    peaks = {kind: extra_peak(step, gpu) / 2**20 for kind, step in steps.items()}
    note(f"{name}: a step's peak adds {peaks['eager']:.1f} MiB, {peaks['captured']:.1f} captured")
    with TorchPeer(name, best=False) as plain, TorchPeer(name, best=True) as best:
        assert [plain.first_result, best.first_result] == pytest.approx([first] * 2, rel=1e-3)
        peers = {"PyTorch": plain, "PyTorch at its best": best, **peers}
        compare(label, steps["captured"], peers, targets, calls=4 if name == "mlp" else 2)


def extra_peak(step, device):
    for _ in range(4):
        step()
    resting = ka.memory_stats(device, reset_peak=True).in_use
    step()
    return ka.memory_stats(device).peak - resting


def test_host_time_per_replayed_launch(benchmark, note, gpu):
    import pyopencl as cl

    x, launches = ka.ones(256, ka.float32, device=gpu), 40

    @ka.capture
    def step(x):
        for _ in range(launches // 2):
            x = (x[::-1] * x)[1:] + x.sum()
        return x

    step(x), step(x)
    with ka.track() as counts:
        step(x)
    queue = x.gpu_data.queue
    source = "kernel void f(global float *a, long i, global float *b, long j) { b[j] = a[i]; }"
    kernel, memory = cl.Program(queue.context, source).build().f, x.copy().gpu_data
    kernel.set_args(memory.base_data, np.int64(0), memory.base_data, np.int64(1))

    def trivial():
        for _ in range(counts.launches):
            cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))

    # The driver's own cost grows with a kernel's arguments, so time the very same kernels too.
    kept = step(x)
    bound = step._recordings.latest[1].program._segments[0].replayer.plans

    def same():
        for launch in bound:
            cl.enqueue_nd_range_kernel(queue, launch.kernel, launch.grid, launch.group)

    def host_time(function):
        ka.synchronize()
        started = time.thread_time()
        function()
        return (time.thread_time() - started) / counts.launches

    samples = [[host_time(f) for f in (lambda: step(x), same, trivial)] for _ in range(300)]
    ours, bare, least = np.median(samples, axis=0) * 1e6
    np.testing.assert_array_equal(benchmark.pedantic(step, (x,), rounds=5).numpy(), kept.numpy())
    note(
        f"host time per replayed launch, {counts.launches} to a call: {ours:.1f} µs, which is "
        f"{ours / bare:.2f}x a bare enqueue of the same kernels (target: at most 2), and "
        f"{ours / least:.2f}x one of a kernel with four arguments"
    )


FIRST_STEP = """
import time
started = time.perf_counter()
import kelparray as ka, models
step = models.our_step("cnn", "gpu", ka.capture)
for _ in range(3):
    step().item()
    print(time.perf_counter() - started)
"""


def test_first_step_in_a_new_process(benchmark, note, tmp_path):
    caches = dict.fromkeys(
        ["KELPARRAY_CACHE_DIR", "POCL_CACHE_DIR", "XDG_CACHE_HOME"], str(tmp_path)
    )

    def run(state, target):
        output = subprocess.check_output(
            [sys.executable, "-W", "ignore", "-c", FIRST_STEP],
            cwd=Path(__file__).parent,
            env={**os.environ, **caches},
        )
        first, _, replayed = map(float, output.split())
        note(
            f"first CNN step, imports included, {state} caches: {first:.2f} s (target: under "
            f"{target} s); the first replay is done at {replayed:.2f} s"
        )

    run("cold", 10)
    benchmark.pedantic(run, ("warm", 1.5), rounds=1)
