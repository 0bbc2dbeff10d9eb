"""What the tuner tries: workloads with known answers, and candidate settings for each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._array import RealArray, new_array
from .._core import (
    FLOAT32,
    Convolution,
    Map,
    Matmul,
    Operation,
    Reduce,
    Sort,
    Term,
    dense_layout,
    input_of,
    result_of,
    symbol,
)
from .._ops import asarray
from .._runtime import dispatch
from ..banks import HOST
from ..banks._opencl import OpenCLBank, Tile, clblast

Settings = dict[str, Any]

# (M, K, N). The commonest come first, in case time runs out.
_PRODUCTS = [
    (1024, 1024, 1024), (256, 256, 256), (128, 1024, 512), (512, 512, 512), (1024, 128, 512),
    (2048, 512, 512), (512, 2048, 512), (32, 512, 1024), (2048, 2048, 2048),
]  # fmt: skip
_TILES = [
    Tile(*sizes)
    for sizes in [
        (128, 128, 8, 8, 8), (64, 64, 16, 8, 8), (64, 64, 16, 4, 4), (128, 64, 16, 8, 4),
        (128, 128, 16, 8, 8), (128, 64, 8, 8, 8), (64, 64, 8, 8, 4), (128, 32, 8, 4, 4),
        (64, 32, 16, 8, 4), (32, 64, 16, 4, 4), (32, 32, 16, 4, 4), (32, 32, 8, 4, 8),
    ]
]  # fmt: skip
_DIRECT_BLOCKS = [(8, 4), (4, 4), (4, 8), (8, 8)]
_CHANNELS_LAST = (0, 2, 3, 1)
_PLAIN = (result_of(0, FLOAT32),)


class Case:
    """One operation on small integers, whose sums are exact in any order."""

    def __init__(
        self,
        bank: OpenCLBank,
        op: Operation,
        inputs: Sequence[np.ndarray],
        shape: tuple[int, ...],
        order: tuple[int, ...] | None = None,
    ) -> None:
        self._op, layout = op, dense_layout(FLOAT32, shape, order)
        self._inputs = [asarray(x, device=bank.device) for x in inputs]
        self._output: RealArray = new_array(bank, layout)
        expected = new_array(HOST, layout)
        dispatch(op, [asarray(x, device="cpu") for x in inputs], [expected])
        self._expected = expected.data

    def run(self) -> None:
        """Queue the operation."""
        dispatch(self._op, self._inputs, [self._output])

    def is_right(self) -> bool:
        """Whether a run writes the host's answer into every element."""
        self._output[...] = np.nan
        self.run()
        return np.array_equal(self._output.numpy(), self._expected)


class Trial(NamedTuple):
    """Candidates, and the cases that judge them.

    A product has its kind and counts as `product`; other winners hold for every shape.
    """

    label: str
    cases: Callable[[], list[Case]]
    candidates: list[Settings]
    product: tuple[str, tuple[int, ...]] | None = None


def _numbers(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(-2, 3, shape, np.int8).astype(np.float32)


def _spread(length: int) -> np.ndarray:
    return np.random.default_rng(length).standard_normal(length, np.float32)


def _product_candidates(bank: OpenCLBank) -> list[Settings]:
    if bank.family == "gpu":
        tiles: list[Settings] = [
            {"tile": tile}
            for tile in _TILES
            if tile.group <= bank.group_limit and tile.local_bytes(4) <= bank.local_bytes
        ]
        direct: list[Settings] = [{"direct_block": block} for block in _DIRECT_BLOCKS]
        return [*tiles[:2], *direct, *tiles[2:]]
    blocks = [(6, 4), (8, 3), (12, 2), (6, 2), (6, 1), (4, 1)]
    depths = [{"block_depth": depth} for depth in (256, 512)]
    return [*depths, *({"register_blocks": (block,)} for block in blocks)]


def matmul_trial(bank: OpenCLBank, m: int, k: int, n: int) -> Trial:
    """One shape, with its factors laid out as a layer's three products have them."""

    def cases() -> list[Case]:
        a, b = _numbers(m, k), -_numbers(k, n)
        pairs = [(a, b), (a, np.asfortranarray(b)), (np.asfortranarray(a), b)]
        return [Case(bank, Matmul(_PLAIN), pair, (m, n)) for pair in pairs]

    blas: list[Settings] = [{"clblast": True}] if clblast.library() else []
    candidates = blas + _product_candidates(bank)
    return Trial(f"matmul {m}x{k} @ {k}x{n}", cases, candidates, ("matmul", (1, m, n, k)))


def _convolution_trials(bank: OpenCLBank, channels: int, size: int) -> Iterator[Trial]:
    batch, taps = 32, (channels, channels, 3, 3)

    def cases(*directions: str) -> list[Case]:
        x = _numbers(batch, size, size, channels).transpose(0, 3, 1, 2)
        forms = dict.fromkeys(("forward", "input"), ([x, _numbers(*taps)], x.shape, _CHANNELS_LAST))
        weight: Any = [x, -x], taps, None
        return [
            Case(bank, Convolution(way, (1, 1), (1, 1), (1, 1), 1, _PLAIN), *forms.get(way, weight))
            for way in directions
        ]

    label, pixels = f"3x3 convolution, {channels} channels", batch * size * size
    for suffix, directions, counts in [
        ("", ("forward", "input"), (1, pixels, channels, 9 * channels)),
        (", weight gradient", ("weight",), (1, 9 * channels, channels, pixels)),
    ]:
        work = partial(cases, *directions)
        candidates: list[Settings] = [{"winograd": True}, {"winograd": False}]
        candidates += [{"winograd": False, **sizes} for sizes in _product_candidates(bank)]
        yield Trial(label + suffix, work, candidates, ("convolution", counts))


def _memory_trials(bank: OpenCLBank) -> Iterator[Trial]:
    x, y = (symbol(input_of(i, FLOAT32)) for i in range(2))
    shapes = [(4096, 2048), (512, 512)]

    def maps() -> list[Case]:
        add = Map(((x + y).expr,))
        return [
            Case(bank, add, [_numbers(*shape), -2 * _numbers(*shape)], shape) for shape in shapes
        ]

    def sums() -> list[Case]:
        term = (Term("sum", x.expr),)
        return [
            Case(bank, Reduce(shape, axes, term, _PLAIN), [_numbers(*shape)], kept)
            for shape in shapes
            for axes, kept in (((0,), shape[1:]), ((1,), shape[:1]), ((0, 1), ()))
        ]

    if bank.family == "cpu":
        tasks: list[Settings] = [{"tasks_per_unit": count} for count in (1, 2, 32)]
        yield Trial("map", maps, [*tasks, {"streaming_bytes": 2**61}])
        yield Trial("reduction", sums, [{"task_vectors": count} for count in (32, 64, 128)])
        return
    sizes = [
        (g, n) for g in (256, 128, 64, 512) if g <= bank.group_limit for n in (4, 16, 64, 1024)
    ]
    yield Trial("map", maps, [{"map_group": g, "groups_per_unit": n} for g, n in sizes])
    yield Trial(
        "reduction", sums, [{"reduce_group": g, "reduce_groups_per_unit": n} for g, n in sizes]
    )

    def sorts() -> list[Case]:
        lengths = 2**19, 2**17, 2**21
        return [Case(bank, Sort(False, True, False), [_spread(n)], (n,)) for n in lengths]

    yield Trial("sort", sorts, [{"radix_elements": count} for count in (2**20, 2**16, 2**62)])


def standard_trials(bank: OpenCLBank) -> list[Trial]:
    """The trials that suit most users."""
    products = [matmul_trial(bank, *sizes) for sizes in _PRODUCTS]
    layers = [(64, 16), (32, 32), (128, 16), (256, 8)]
    convolutions = [trial for layer in layers for trial in _convolution_trials(bank, *layer)]
    return [*_memory_trials(bank), *products[:3], *convolutions, *products[3:]]
