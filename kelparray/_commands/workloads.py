"""The workloads that `bench` times on a device, and that the GPU model prices without one."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _ops as xp, fft, linalg, nn, optim, sparse, special
from .._array import RealArray
from .._capture import capture
from .._numerics import histogram
from ..nn import functional as F
from .photographs import jpeg_epoch

Call = Callable[[], object]


class Workload(NamedTuple):
    """`make(arrays)` sets up on the default device, and gives the call to measure."""

    make: Callable[[Arrays], Call]
    nbytes: int = 0  # What it must read and write, if memory is what bounds it.
    by_data: bool = False  # Its speed depends on the values.


class Arrays:
    """Makes a workload's arrays. Without `filled` they hold anything, which takes no time."""

    def __init__(self, filled: bool) -> None:
        self._filled, self._random = filled, np.random.default_rng(0)

    def __call__(self, *shape: int, dtype: str = "f4") -> RealArray:
        """Numbers from 0.5 to 1.5, or small integers."""
        x = xp.empty(shape, dtype)
        if self._filled:
            x[...] = xp.asarray(self._random.random(shape, np.float32) + 0.5, device=x.device)
        return x

    def indices(self, count: int, below: int) -> RealArray:
        """Evenly spread int64 values."""
        return xp.asarray(self._random.integers(0, below, count), device=xp.empty(0).device)

    def images(self, batch: int, channels: int, size: int) -> RealArray:
        """A batch with its channels innermost, as convolutions leave it."""
        return self(batch, size, size, channels).transpose(0, 3, 1, 2)


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        self.body = nn.Sequential(
            *_normalised(inputs, outputs, 3, stride), nn.ReLU(), *_normalised(outputs, outputs, 3)
        )
        self.skip = nn.Sequential(*_normalised(inputs, outputs, 1, stride) * (stride > 1))

    def forward(self, x: RealArray) -> RealArray:
        return F.relu(self.body(x) + self.skip(x))


def _normalised(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs)]


def _training_step(model: nn.Module, optimizer: optim.Optimizer, *batch: RealArray) -> Call:
    @capture
    def step() -> RealArray:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(batch[0]), batch[1])
        loss.backward()
        optimizer.step()
        return loss

    step()
    step()
    return step


def _resnet18(new: Arrays) -> Call:
    layers = [*_normalised(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for inputs, outputs in ((64, 64), (64, 128), (128, 256), (256, 512)):
        layers += [_Residual(inputs, outputs, outputs // inputs), _Residual(outputs, outputs, 1)]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))
    optimizer = optim.SGD(model.parameters(), 0.01, momentum=0.9)
    return _training_step(model, optimizer, new(32, 3, 224, 224), new.indices(32, 1000))


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        self.split = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.join = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: RealArray) -> RealArray:
        query, key, value = self.split(x).reshape(*x.shape[:2], 3, -1, 64).transpose(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.join(mixed.transpose(0, 2, 1, 3).reshape(x.shape))
        return x + self.mlp(x)


def _gpt(new: Arrays) -> Call:
    blocks = nn.Embedding(50257, 768), _Block(768), _Block(768), nn.LayerNorm(768)
    model = nn.Sequential(*blocks, nn.Linear(768, 50257), nn.Flatten(0, 1))
    text, following = new.indices(4096, 50257).reshape(8, 512), new.indices(4096, 50257)
    return _training_step(model, optim.AdamW(model.parameters()), text, following)


def _both_ways(function: Callable[..., RealArray], *arrays: RealArray) -> Call:
    grad = xp.ones_like(function(*arrays))

    def call() -> None:
        for x in arrays:
            x.requires_grad_().grad = None
        function(*arrays).backward(grad)

    return call


def _on(
    function: Callable[..., Any], *shapes: tuple[int, ...], dtype: str = "f4", moves: float = 0
) -> Workload:
    """A function of new arrays, which must move `moves` times the bytes of the largest."""
    nbytes = max(map(math.prod, shapes)) * np.dtype(dtype).itemsize
    return Workload(
        lambda new: partial(function, *(new(*shape, dtype=dtype) for shape in shapes)),
        int(moves * nbytes),
    )


def _by_data(work: Workload) -> Workload:
    return work._replace(by_data=True)


def _convolution(channels: int, groups: int, wrap: Callable[..., Call]) -> Workload:
    convolve = partial(F.conv2d, padding=1, groups=groups)
    shape = channels, channels // groups, 3, 3
    return Workload(lambda new: wrap(convolve, new.images(32, channels, 56), new(*shape)))


def _convolution_3d(new: Arrays) -> Call:
    volumes = new(4, 16, 28, 28, 64).transpose(0, 4, 1, 2, 3)
    return _both_ways(partial(F.conv3d, padding=1), volumes, new(64, 64, 3, 3, 3))


def _scatter(function: Callable[..., object], bins: int) -> Workload:
    return Workload(
        lambda new: partial(function, new(bins), new.indices(2**22, bins), new(2**22)), 0, True
    )


def _softmax(*shape: int, axis: int = -1) -> Workload:
    return _on(partial(F.softmax, dim=axis), shape, moves=2)


def _layer_norm(new: Arrays) -> Call:
    arrays = new(8192, 768), new(768), new(768)
    return _both_ways(lambda x, weight, bias: F.layer_norm(x, 768, weight, bias), *arrays)


def _batch_norm(new: Arrays) -> Call:
    arrays = new.images(32, 64, 56), new(64), new(64)
    return _both_ways(lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True), *arrays)


def _copied(*axes: int) -> Callable[[RealArray], RealArray]:
    return lambda x: x.transpose(*axes).copy()


def _quantized(bits: int, rows: int, outputs: int, inputs: int) -> Workload:
    def make(new: Arrays) -> Call:
        return partial(F.linear, new(rows, inputs), nn.QuantizedWeight(new(outputs, inputs), bits))

    return Workload(make, int(outputs * inputs * (bits + 4 / bits) / 8))


def _system(function: Callable[..., object], *shape: int, right: int = 0) -> Workload:
    """A function of positive definite matrices, and perhaps of a `right` side that wide."""

    def make(new: Arrays) -> Call:
        a = new(*shape, shape[-1])
        a = a + a.mT + xp.eye(shape[-1], dtype=a.dtype) * (3 * shape[-1])
        return partial(function, a, *[new(*shape, right)] * bool(right))

    return Workload(make, 0, True)


def _sparse_product(per_row: int, reach: int, columns: int = 1) -> Workload:
    """Five million entries, each within `reach` of the diagonal."""
    entries, rows = 5_000_000, 5_000_000 // per_row

    def make(new: Arrays) -> Call:
        indices = (xp.arange(entries) // per_row + new.indices(entries, reach)) % rows
        parts = new(entries), indices, xp.arange(0, entries + 1, per_row)
        return partial(sparse.csr_array(parts, (rows, rows)).dot, new(rows, columns))

    return Workload(make, 8 * entries + 4 * rows * (1 + 2 * columns), True)


_SQUARE, _LONG, _MATRIX, _CACHE = (4096, 4096), (2**24,), (1024, 1024), (1, 12, 1024, 64)

WORKLOADS = {
    "resnet18": Workload(_resnet18),
    "gpt": Workload(_gpt),
    # Products
    "matmul": _on(xp.matmul, _SQUARE, _SQUARE),
    "matmul_nt": _on(lambda a, b: a @ b.T, _SQUARE, _SQUARE),
    "matmul_1024": _on(xp.matmul, _MATRIX, _MATRIX),
    "matmul_f16": _on(xp.matmul, _MATRIX, _MATRIX, dtype="f2"),
    "matmul_f64": _on(xp.matmul, _MATRIX, _MATRIX, dtype="f8"),
    "matmul_c64": _on(xp.matmul, _MATRIX, _MATRIX, dtype="c8"),
    "matmul_i32": _on(xp.matmul, _MATRIX, _MATRIX, dtype="i4"),
    "bmm_4x4": _on(xp.matmul, (2**20, 4, 4), (2**20, 4, 4), moves=3),
    "points_3x3": _on(xp.matmul, (2**22, 3), (3, 3), moves=2),
    "gemv_4096": _on(F.linear, (1, 4096), _SQUARE, (4096,), moves=1),
    "gemv_768x3072": _on(F.linear, (1, 768), (3072, 768), (3072,), moves=1),
    "gemv_xW_3072x768": _on(xp.matmul, (1, 3072), (3072, 768), moves=1),
    "gemv_head": _on(F.linear, (1, 768), (50257, 768), moves=1),
    "gemv_f16": _on(F.linear, (1, 4096), _SQUARE, dtype="f2", moves=1),
    "gemm2_f16": _on(F.linear, (2, 4096), _SQUARE, dtype="f2", moves=1),
    "gemm2_f32": _on(F.linear, (2, 4096), _SQUARE, moves=1),
    "gemv_q8": _quantized(8, 1, *_SQUARE),
    "gemv_q4": _quantized(4, 1, *_SQUARE),
    "gemv_q8_head": _quantized(8, 1, 49152, 576),
    "gemv_q4_head": _quantized(4, 1, 49152, 576),
    "matmul_q4": _quantized(4, 1024, *_MATRIX)._replace(nbytes=0),
    "decode_attention": _on(
        F.scaled_dot_product_attention, (1, 12, 1, 64), _CACHE, _CACHE, moves=2
    ),
    # Convolutions and windows
    "conv64": _convolution(64, 1, partial),
    "depthwise": _convolution(144, 144, _both_ways),
    "grouped": _convolution(128, 32, partial),
    "conv3d": Workload(_convolution_3d),
    "maxpool": Workload(
        lambda new: _both_ways(lambda x: F.max_pool2d(x, 3, 2, 1), new.images(32, 64, 112))
    ),
    "pad": _on(lambda x: xp.pad(x, 1), _SQUARE, moves=2),
    # Maps
    "add": _on(xp.add, _SQUARE, _SQUARE, moves=3),
    "gelu": _on(F.gelu, _SQUARE, moves=2),
    "dropout": _on(partial(F.dropout, p=0.1), _SQUARE, moves=2),
    "expit": _on(special.expit, _SQUARE, moves=2),
    "ndtr": _on(special.ndtr, _SQUARE, moves=2),
    "gammaln": _on(special.gammaln, _SQUARE),
    "pow_f64": _on(lambda x: x**2.5, (2**22,), dtype="f8"),
    "transpose": _on(_copied(1, 0), _SQUARE, moves=2),
    "hwc_to_chw": _on(_copied(0, 3, 1, 2), (64, 224, 224, 3), moves=2),
    "transpose_8": _on(_copied(0, 2, 1), (2**18, 8, 8), moves=2),
    # Reductions and rows
    "sum_all": _on(xp.sum, _SQUARE, moves=1),
    "sum_axis0": _on(partial(xp.sum, axis=0), _SQUARE, moves=1),
    "sum_axis1": _on(partial(xp.sum, axis=1), _SQUARE, moves=1),
    "sum_mid": _on(partial(xp.sum, axis=1), (256, 256, 256), moves=1),
    "sum_Nx3_axis0": _on(partial(xp.sum, axis=0), (2**22, 3), moves=1),
    "sum_Nx3_axis1": _on(partial(xp.sum, axis=1), (2**22, 3), moves=4 / 3),
    "argmax": _on(xp.argmax, _LONG, moves=1),
    "softmax": _softmax(*_SQUARE),
    "softmax_197": _softmax(32 * 12 * 197, 197),
    "softmax_1x50257": _softmax(1, 50257),
    "softmax_8x65536": _softmax(8, 65536),
    "softmax_dim0": _softmax(*_SQUARE, axis=0),
    "layernorm": Workload(_layer_norm, 5 * 8192 * 768 * 4),
    "batchnorm": Workload(_batch_norm, 8 * 32 * 64 * 56 * 56 * 4),
    # Scans, sorts, gathers and scatters
    "cumsum": _on(xp.cumsum, _LONG, moves=2),
    "cumsum_axis0": _on(partial(xp.cumsum, axis=0), _SQUARE, moves=2),
    "cumsum_rows32": _on(partial(xp.cumsum, axis=1), (2**19, 32), moves=2),
    "cumprod": _by_data(_on(xp.cumprod, _LONG, moves=2)),
    "cumprod_rows": _by_data(_on(partial(xp.cumprod, axis=1), _SQUARE, moves=2)),
    "sort": _by_data(_on(xp.sort, _LONG)),
    "sort_rows": _by_data(_on(xp.sort, (4096, 1024))),
    "argsort": _by_data(_on(xp.argsort, (2**22,))),
    "median": _by_data(_on(xp.median, (2**22,))),
    "take": _scatter(lambda table, index, _: table[index], 2**16),
    "embedding": Workload(
        lambda new: _both_ways(partial(F.embedding, new.indices(4096, 50257)), new(50257, 768)),
        (50257 + 5 * 4096) * 768 * 4,
        True,
    ),
    "bincount": _scatter(lambda _, index, __: xp.bincount(index, minlength=256), 256),
    "bincount_one_bin": _scatter(lambda _, index, __: xp.bincount(index), 1),
    "add_at": _scatter(xp.add_at, 256),
    "add_at_65536": _scatter(xp.add_at, 2**16),
    "histogram": _by_data(_on(partial(histogram, bins=256), _LONG)),
    "set_at": _scatter(RealArray.__setitem__, 2**16),
    # Transforms, solvers and sparse matrices
    "fft2": _on(fft.fft2, _MATRIX, dtype="c8", moves=2),
    "rfft_1000": _on(fft.rfft, (4096, 1000), moves=2),
    "fft_long": _on(fft.fft, (2**20,), dtype="c8", moves=2),
    "solve_4x4": _system(linalg.solve, 100_000, 4, right=1),
    "solve_32x32": _system(linalg.solve, 4096, 32, right=1),
    "cholesky_4x4": _system(linalg.cholesky, 100_000, 4),
    "eigh_3x3": _system(linalg.eigh, 100_000, 3),
    "csr_banded": _sparse_product(5, 2000),
    "csr_random": _sparse_product(50, 100_000),
    "csr_32_columns": _sparse_product(50, 100_000, 32),
    # Images
    "jpeg": Workload(lambda _: jpeg_epoch(resident=True), 0, True),
    "jpeg_streamed": Workload(lambda _: jpeg_epoch(resident=False), 0, True),
    "jpeg_crop": Workload(lambda _: jpeg_epoch(resident=True, crop=224), 0, True),
}
