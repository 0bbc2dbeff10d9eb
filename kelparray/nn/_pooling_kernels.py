"""Pooling over NCHW arrays. Backward gathers, so it needs no atomics and repeats bit for bit.

A small window is unrolled into one map. A big one becomes a reduction over two further axes.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import add
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._array import Fused, FusedReduce, RealArray, fused
from .._core import DType, Shape, Symbol, functions as fn
from ._shared import bare_permuted, wide

_MOST_UNROLLED = 36

Index: TypeAlias = Symbol | int
Place = TypeVar("Place", Symbol, int)
Taps: TypeAlias = Sequence[tuple[int, int]] | None  # None where they are not unrolled.


class Window(NamedTuple):
    """How windows slide along one axis. It is part of the kernel; the axis's length is not."""

    size: int
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    overhangs: bool = False  # Whether any window reaches outside the input.
    counts_padding: bool = True

    @property
    def extent(self) -> int:
        return self.dilation * (self.size - 1) + 1

    @property
    def overlap(self) -> int:
        """The most windows that lie over one element."""
        return -(-self.extent // self.stride)

    def start(self, window: Place, length: Index = 0, windows: Index = 0) -> Place:
        return window * self.stride - self.padding

    def last_over(self, element: Symbol, length: Index = 0, windows: Index = 0) -> Symbol:
        """The last window that starts at or before an element."""
        return (element + self.padding) // self.stride

    def holds(self, window: Symbol, offset: Symbol, length: Index, windows: Index) -> Symbol:
        return offset < self.size

    def elements(self, window: Symbol, length: Index, windows: Index) -> Index:
        """The number of elements that an average divides by."""
        if not self.overhangs:
            return self.size
        start, margin = self.start(window), self.padding if self.counts_padding else 0
        return fn.minimum(start + self.size, length + margin) - fn.maximum(start, -margin)


class _AdaptiveWindow(NamedTuple):
    """Windows that split an axis as evenly as can be. `size` and `overlap` are upper bounds."""

    size: int
    overlap: int

    def start(self, window: Symbol, length: Index, windows: Index) -> Symbol:
        return window * length // windows

    def last_over(self, element: Symbol, length: Index, windows: Index) -> Symbol:
        return ((element + 1) * windows - 1) // length

    def holds(self, window: Symbol, offset: Symbol, length: Index, windows: Index) -> Symbol:
        return offset < self.elements(window, length, windows)

    def elements(self, window: Symbol, length: Index, windows: Index) -> Symbol:
        return ((window + 1) * length + windows - 1) // windows - self.start(
            window, length, windows
        )


AnyWindow: TypeAlias = Window | _AdaptiveWindow


@lru_cache(maxsize=256)
def adaptive_window(length: int, windows: int) -> AnyWindow:
    """The way to split `length` elements into `windows` windows."""
    if length % windows == 0:
        return Window(length // windows, length // windows)
    return _AdaptiveWindow(-(-length // windows) + 1, -(-windows // length) + 1)


class _OverTaps:
    """A kernel whose body visits a grid of taps: Python integers if unrolled, else positions."""

    def __init__(self, body: Callable[..., Symbol | tuple[Symbol, ...]]) -> None:
        self._map, self._reduce = Fused(body), FusedReduce(body)

    def __call__(
        self,
        *args: RealArray | float | None,
        grid: tuple[int, int],
        shape: Shape,
        order: Shape,
        **options: object,
    ) -> Any:
        if grid[0] * grid[1] <= _MOST_UNROLLED:
            taps = tuple(itertools.product(*map(range, grid)))
            return self._map.raw(*args, taps=taps, shape=shape, order=order, **options)
        # A reduction's result is in C order, so its axes are listed in the order wanted.
        places = tuple(map(order.index, range(4)))
        space = (*(shape[axis] for axis in order), *grid)
        found = self._reduce.raw(
            *args, taps=None, places=places, shape=space, axes=(4, 5), **options
        )
        if isinstance(found, RealArray):
            return bare_permuted(found, places)
        return tuple(bare_permuted(x, places) for x in found)


def _sum_of(term: Callable[[Index, Index], Symbol], taps: Taps) -> Symbol:
    if taps is None:
        return fn.over("sum", term(fn.position(4), fn.position(5)))
    return reduce(add, (term(*tap) for tap in taps))


def _tap_dtype(rows: Window, columns: Window) -> DType:
    """The largest value of the dtype is no tap's number."""
    return np.dtype(np.uint8 if rows.size * columns.size < 256 else np.int32)


@_OverTaps
def _max_pool(
    x: Symbol,
    height: Symbol,
    width: Symbol,
    *,
    windows: Sequence[Window],
    numbered: bool,
    taps: Taps,
    places: Sequence[int] = range(4),
) -> Symbol | tuple[Symbol, Symbol]:
    n, c, row, column = map(fn.position, places)
    rows, columns = windows
    number = _tap_dtype(rows, columns)

    def read(i: Index, j: Index) -> tuple[Symbol, Symbol | None]:
        down = rows.start(row) + i * rows.dilation
        across = columns.start(column) + j * columns.dilation
        if not (rows.overhangs or columns.overhangs):
            return x.at(n, c, down, across), None
        inside = (down >= 0) & (down < height) & (across >= 0) & (across < width)
        return fn.where(inside, x.at(n, c, down, across), -np.inf), inside

    if taps is None:
        value, _ = read(fn.position(4), fn.position(5))
        best = fn.over("max", value)
        return (best, fn.over("argmax", value).astype(number)) if numbered else best
    if not numbered:
        return reduce(fn.maximum, (read(*tap)[0] for tap in taps))
    # Going backwards lets the first of equal elements win, even if they are all -inf.
    best, winner = read(*taps[-1])[0], number.type(len(taps) - 1)
    for index in reversed(range(len(taps) - 1)):
        value, inside = read(*taps[index])
        wins = (value >= best) | fn.isnan(value)
        wins = wins if inside is None else wins & inside
        best, winner = fn.where(wins, value, best), fn.where(wins, number.type(index), winner)
    return best, fn.symbol(winner)


@_OverTaps
def _max_pool_backward(
    grad: Symbol,
    winners: Symbol,
    *,
    windows: Sequence[Window],
    taps: Taps,
    places: Sequence[int] = range(4),
) -> Symbol:
    n, c, *element = map(fn.position, places)

    def locate(axis: int, back: Index) -> tuple[Symbol, Symbol, Symbol]:
        sliding = windows[axis]
        window = sliding.last_over(element[axis]) - back
        offset = element[axis] - sliding.start(window)
        if sliding.dilation == 1:
            return window, offset, offset < sliding.size
        hit = (offset % sliding.dilation == 0) & (offset < sliding.extent)
        return window, offset // sliding.dilation, hit

    def term(up: Index, left: Index) -> Symbol:
        (row, i, in_row), (column, j, in_column) = locate(0, up), locate(1, left)
        tap = fn.where(in_row & in_column, i * windows[1].size + j, -1).astype(winners.dtype)
        return fn.where(winners.at(n, c, row, column) == tap, wide(grad.at(n, c, row, column)), 0)

    return _sum_of(term, taps).astype(grad.dtype)


@fused
def winner_positions(winners: Symbol, width: Symbol, *, windows: Sequence[Window]) -> Symbol:
    """Each maximum's flat position in its input plane, from its number in its window."""
    (rows, columns), tap = windows, winners.astype(np.int64)
    down = rows.start(fn.position(2)) + tap // columns.size * rows.dilation
    return down * width + columns.start(fn.position(3)) + tap % columns.size * columns.dilation


def _divisor(
    windows: Sequence[AnyWindow],
    row: Symbol,
    column: Symbol,
    sizes: Sequence[Symbol],
    override: Symbol | None,
    dtype: DType,
) -> Symbol:
    if override is not None:
        return override
    count = windows[0].elements(row, *sizes[:2]) * windows[1].elements(column, *sizes[2:])
    return fn.symbol(count).astype(dtype)


@_OverTaps
def _avg_pool(
    x: Symbol,
    override: Symbol | None,
    *sizes: Symbol,
    windows: Sequence[AnyWindow],
    taps: Taps,
    places: Sequence[int] = range(4),
) -> Symbol:
    n, c, row, column = map(fn.position, places)
    rows, columns = windows
    divisor = _divisor(windows, row, column, sizes, override, wide(x).dtype)

    def term(i: Index, j: Index) -> Symbol:
        down, across = rows.start(row, *sizes[:2]) + i, columns.start(column, *sizes[2:]) + j
        value = wide(x.at(n, c, down, across))
        if not all(isinstance(window, Window) for window in windows):
            inside = rows.holds(row, fn.symbol(i), *sizes[:2])
            value = fn.where(inside & columns.holds(column, fn.symbol(j), *sizes[2:]), value, 0)
        # The part after a reduction cannot use positions.
        return value / divisor if taps is None else value

    total = _sum_of(term, taps)
    return (total if taps is None else total / divisor).astype(x.dtype)


@_OverTaps
def _avg_pool_backward(
    grad: Symbol,
    override: Symbol | None,
    *sizes: Symbol,
    windows: Sequence[AnyWindow],
    taps: Taps,
    places: Sequence[int] = range(4),
) -> Symbol:
    n, c, *element = map(fn.position, places)

    def locate(axis: int, back: Index) -> tuple[Symbol, Symbol]:
        sliding, lengths = windows[axis], sizes[2 * axis : 2 * axis + 2]
        window = sliding.last_over(element[axis], *lengths) - back
        offset = element[axis] - sliding.start(window, *lengths)
        return window, sliding.holds(window, offset, *lengths)

    def term(up: Index, left: Index) -> Symbol:
        (row, in_row), (column, in_column) = locate(0, up), locate(1, left)
        divisor = _divisor(windows, row, column, sizes, override, wide(grad).dtype)
        return fn.where(in_row & in_column, wide(grad.at(n, c, row, column)) * (1 / divisor), 0)

    return _sum_of(term, taps).astype(grad.dtype)


def maxima(
    x: RealArray, windows: Sequence[Window], shape: Shape, order: Shape, numbered: bool
) -> Any:
    """Each window's maximum; if `numbered`, also the number of the tap that holds it."""
    grid = windows[0].size, windows[1].size
    return _max_pool(
        x, *x.shape[2:], windows=windows, numbered=numbered, grid=grid, shape=shape, order=order
    )


def maxima_backward(
    grad: RealArray, winners: RealArray, windows: Sequence[Window], shape: Shape, order: Shape
) -> RealArray:
    """The gradient of the input, of `shape`, of `maxima`."""
    grid = windows[0].overlap, windows[1].overlap
    return _max_pool_backward(grad, winners, windows=windows, grid=grid, shape=shape, order=order)


def averages(
    x: RealArray, windows: Sequence[AnyWindow], divisor: float | None, shape: Shape, order: Shape
) -> RealArray:
    """Each window's sum, over `divisor` or else over its own count."""
    sizes = x.shape[2], shape[2], x.shape[3], shape[3]
    grid = windows[0].size, windows[1].size
    return _avg_pool(x, divisor, *sizes, windows=windows, grid=grid, shape=shape, order=order)


def averages_backward(
    grad: RealArray, windows: Sequence[AnyWindow], divisor: float | None, shape: Shape, order: Shape
) -> RealArray:
    """The gradient of the input, of `shape`, of `averages`."""
    sizes = shape[2], grad.shape[2], shape[3], grad.shape[3]
    grid = windows[0].overlap, windows[1].overlap
    return _avg_pool_backward(
        grad, divisor, *sizes, windows=windows, grid=grid, shape=shape, order=order
    )
