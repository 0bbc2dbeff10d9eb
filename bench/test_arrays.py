"""Element-wise work, reductions and matrix products, beside NumPy and pyopencl.array."""

import os
import subprocess
import sys

import numpy as np
import pyopencl.array
import pyopencl.tools
import pytest

import kelparray as ka


def random(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def both(compare, gpu, label, function, arrays, target, calls=1):
    """Time `function(namespace, *arrays)` on the device and in NumPy."""
    moved = [ka.asarray(array, device=gpu) for array in arrays]
    np.testing.assert_allclose(function(ka, *moved).numpy(), function(np, *arrays), rtol=1e-3)
    peers = {"NumPy": lambda: function(np, *arrays)}
    compare(label, lambda: function(ka, *moved), peers, {"NumPy": target}, calls)


@pytest.mark.parametrize("size", [512, 1000, 1024, 2048])
def test_square_matmul(compare, gpu, size):
    arrays = random(size, size), random(size, size, seed=1)
    calls = 4 if size < 1000 else 1
    both(compare, gpu, f"matmul {size}", lambda xp, a, b: a @ b, arrays, 0.85, calls)


@pytest.mark.parametrize("form", ["A B", "A B.T", "A.T B", "A.T B.T"])
def test_layer_matmul(compare, gpu, form):
    left, right = (name.endswith("T") for name in form.split())
    a = random(784, 128).T if left else random(128, 784)
    b = random(512, 784).T if right else random(784, 512)
    both(compare, gpu, f"matmul 128x784x512, {form}", lambda xp, a, b: a @ b, (a, b), 0.6, 8)


@pytest.mark.parametrize(
    "dtype, size, target", [("float64", 1024, 0.85), ("complex64", 512, 0.7), ("int32", 512, None)]
)
def test_matmul_of_other_dtypes(compare, gpu, dtype, size, target):
    arrays = [(9 * random(size, size, seed=seed)).astype(dtype) for seed in (0, 1)]
    both(compare, gpu, f"matmul {size}, {dtype}", lambda xp, a, b: a @ b, arrays, target)


@pytest.mark.parametrize("form", ["A v", "v A"])
def test_matrix_times_vector(compare, gpu, form):
    arrays = [random(4096, 4096), random(4096, seed=1)][:: 1 if form == "A v" else -1]
    both(compare, gpu, f"matrix times vector, 4096, {form}", lambda xp, a, b: a @ b, arrays, 0.9, 4)


SQUARE = (4096, 4096)
WORK = {
    "`a + b`, 2^24": (lambda xp, a, b: a + b, [(2**24,), (2**24,)], 1.5),
    "`exp`, 2^24": (lambda xp, a: xp.exp(a), [(2**24,)], 3),
    "`sum` of 4096x4096": (lambda xp, a: a.sum(), [SQUARE], 1.2),
    "`sum` of each row": (lambda xp, a: a.sum(axis=1), [SQUARE], 1.2),
    "`sum` of each column": (lambda xp, a: a.sum(axis=0), [SQUARE], 1.2),
    "`a + row`, 4096x4096": (lambda xp, a, b: a + b, [SQUARE, (4096,)], 1.5),
    "`a * column`": (lambda xp, a, b: a * b, [SQUARE, (4096, 1)], 1.5),
    "`a + a.T`": (lambda xp, a: a + a.T, [SQUARE], 2),
    "`a.T.copy()`": (lambda xp, a: a.T.copy(), [SQUARE], 2),
}


@pytest.mark.parametrize("label", WORK)
def test_bandwidth_bound(compare, gpu, label):
    function, shapes, target = WORK[label]
    arrays = [random(*shape, seed=i) for i, shape in enumerate(shapes)]
    both(compare, gpu, label, function, arrays, target)


COMPLEX = {
    "`abs`": (lambda xp, a, b: xp.abs(a), 1),
    "`exp`": (lambda xp, a, b: xp.exp(a), 3),
    "`conj`": (lambda xp, a, b: xp.conj(a), 0.8),
    "`a * b`": (lambda xp, a, b: a * b, 0.8),
    "`a / b`": (lambda xp, a, b: a / b, 3),
}


@pytest.mark.parametrize("label", COMPLEX)
def test_complex(compare, gpu, label):
    function, target = COMPLEX[label]
    arrays = [random(2**23, seed=seed).view(np.complex64) for seed in (0, 1)]
    both(compare, gpu, f"{label}, 2^22 complex64", function, arrays, target)


def test_call_overhead(compare, gpu):
    a, b = (ka.asarray(random(256), device=gpu) for _ in "ab")
    queue = a.gpu_data.queue
    pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
    x, y = (pyopencl.array.to_device(queue, random(256), pool) for _ in "xy")
    peers = {"pyopencl.array": lambda: x + y}
    compare("`a + b`, 256 elements", lambda: a + b, peers, {"pyopencl.array": 1}, calls=500)


HOST_WORK = {
    "`a + b`, 2^20": (lambda xp, a, b: a + b, 2**20, 1 / 1.1),
    "`exp`, 2^20": (lambda xp, a, b: xp.exp(a), 2**20, 1 / 1.1),
    "`sum`, 2^20": (lambda xp, a, b: a.sum(), 2**20, 1 / 1.1),
    "`a + b`, 16 elements": (lambda xp, a, b: a + b, 16, None),
    "`a[2:9]`": (lambda xp, a, b: a[2:9], 16, None),
    "`a[3]`": (lambda xp, a, b: a[3], 16, None),
}


@pytest.mark.parametrize("label", HOST_WORK)
def test_host_bank(compare, label):
    function, size, target = HOST_WORK[label]
    a, b = random(size), random(size, seed=1)
    x, y = ka.asarray(a, device="cpu"), ka.asarray(b, device="cpu")
    peers = {"NumPy": lambda: function(np, a, b)}
    calls = 10 if size > 16 else 1000
    compare(f"host bank: {label}", lambda: function(ka, x, y), peers, {"NumPy": target}, calls)


def test_import_time(benchmark, note, tmp_path):
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(tmp_path)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def seconds(module):
        code = f"from time import perf_counter as now; t = now(); import {module}; print(now() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code], env=environment))

    benchmark.pedantic(seconds, ("kelparray",), rounds=1)
    ours, theirs = np.median([(seconds("kelparray"), seconds("numpy")) for _ in range(9)], axis=0)
    note(
        f"import kelparray, NumPy included: {ours * 1e3:.0f} ms; import numpy: "
        f"{theirs * 1e3:.0f} ms; ratio {ours / theirs:.2f} (target: under 2)"
    )
