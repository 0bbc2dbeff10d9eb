"""Pooling over NCHW and NCDHW arrays. Backward gathers, so it needs no atomics and repeats exactly.

A small window is unrolled into one map. A big one becomes a reduction over further axes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from operator import add, and_, mul
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._array import Fused, FusedReduce, RealArray, fused
from .._core import DType, Shape, Symbol, functions as fn
from ._shared import bare_permuted, wide

_MOST_UNROLLED = 36

Index: TypeAlias = Symbol | int
Place = TypeVar("Place", Symbol, int)
Taps: TypeAlias = Sequence[Shape] | None  # None where they are not unrolled.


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
    dilation: int = 1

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
        grid: Shape,
        shape: Shape,
        order: Shape,
        **options: object,
    ) -> Any:
        if math.prod(grid) <= _MOST_UNROLLED:
            taps = tuple(itertools.product(*map(range, grid)))
            return self._map.raw(
                *args, taps=taps, places=range(len(shape)), shape=shape, order=order, **options
            )
        # A reduction's result is in C order, so its axes are listed in the order wanted.
        places = tuple(map(order.index, range(len(shape))))
        space = (*(shape[axis] for axis in order), *grid)
        found = self._reduce.raw(
            *args,
            taps=None,
            places=places,
            shape=space,
            axes=tuple(range(len(shape), len(space))),
            **options,
        )
        if isinstance(found, RealArray):
            return bare_permuted(found, places)
        return tuple(bare_permuted(x, places) for x in found)


class _Axis(NamedTuple):
    """A spatial axis inside a kernel: how windows slide, its length, and how many there are."""

    sliding: AnyWindow
    length: Symbol
    windows: Symbol

    def element(self, window: Symbol, tap: Index) -> Symbol:
        """The element that a window's tap reads."""
        start = self.sliding.start(window, self.length, self.windows)
        return start + tap * self.sliding.dilation

    def holds(self, window: Symbol, offset: Index) -> Symbol:
        return self.sliding.holds(window, fn.symbol(offset), self.length, self.windows)

    def locate(self, element: Symbol, back: Index) -> tuple[Symbol, Symbol, Symbol]:
        """The window `back` before the last over an element, its tap there, and if it has one."""
        sliding, sizes = self.sliding, (self.length, self.windows)
        window = sliding.last_over(element, *sizes) - back
        offset = element - sliding.start(window, *sizes)
        if not isinstance(sliding, Window) or sliding.dilation == 1:
            return window, offset, self.holds(window, offset)
        hit = (offset % sliding.dilation == 0) & (offset < sliding.extent)
        return window, offset // sliding.dilation, hit


def _axes(windows: Sequence[AnyWindow], sizes: Sequence[Symbol]) -> list[_Axis]:
    return list(map(_Axis, windows, sizes[::2], sizes[1::2]))


def _sizes(images: Shape, pooled: Shape) -> list[int]:
    """The numbers that `_axes` takes."""
    return [n for pair in zip(images[2:], pooled[2:], strict=True) for n in pair]


def _any_tap(axes: Sequence[_Axis]) -> list[Symbol]:
    """The tap, in a kernel that is not unrolled."""
    return [fn.position(2 + len(axes) + axis) for axis in range(len(axes))]


def _sum_of(term: Callable[[Sequence[Index]], Symbol], taps: Taps, axes: Sequence[_Axis]) -> Symbol:
    return fn.over("sum", term(_any_tap(axes))) if taps is None else reduce(add, map(term, taps))


def _flat(place: Sequence[Symbol], lengths: Sequence[Index]) -> Symbol:
    """A position in C order."""
    flat = place[0]
    for at, length in zip(place[1:], lengths[1:], strict=True):
        flat = flat * length + at
    return flat


def _tap_dtype(windows: Sequence[AnyWindow]) -> DType:
    """The largest value of the dtype is no tap's number."""
    return np.dtype(np.uint8 if math.prod(w.size for w in windows) < 256 else np.int32)


def _are_even(windows: Sequence[AnyWindow]) -> bool:
    return all(isinstance(window, Window) for window in windows)


@_OverTaps
def _max_pool(
    x: Symbol,
    *sizes: Symbol,
    windows: Sequence[AnyWindow],
    numbered: bool,
    taps: Taps,
    places: Sequence[int],
) -> Symbol | tuple[Symbol, Symbol]:
    n, c, *window = map(fn.position, places)
    axes, number = _axes(windows, sizes), _tap_dtype(windows)

    def read(tap: Sequence[Index]) -> tuple[Symbol, Symbol | None]:
        place = list(map(_Axis.element, axes, window, tap))
        if not _are_even(windows):
            tests = list(map(_Axis.holds, axes, window, tap))
        elif any(isinstance(w, Window) and w.overhangs for w in windows):
            pairs = zip(place, axes, strict=True)
            tests = [test for at, axis in pairs for test in (at >= 0, at < axis.length)]
        else:
            return x.at(n, c, *place), None
        inside = reduce(and_, tests)
        return fn.where(inside, x.at(n, c, *place), -np.inf), inside

    if taps is None:
        value, _ = read(_any_tap(axes))
        best = fn.over("max", value)
        return (best, fn.over("argmax", value).astype(number)) if numbered else best
    if not numbered:
        return reduce(fn.maximum, (read(tap)[0] for tap in taps))
    # Going backwards lets the first of equal elements win, even if they are all -inf.
    best, winner = read(taps[-1])[0], number.type(len(taps) - 1)
    for index in reversed(range(len(taps) - 1)):
        value, inside = read(taps[index])
        wins = (value >= best) | fn.isnan(value)
        wins = wins if inside is None else wins & inside
        best, winner = fn.where(wins, value, best), fn.where(wins, number.type(index), winner)
    return best, fn.symbol(winner)


@_OverTaps
def _max_pool_backward(
    grad: Symbol,
    winners: Symbol,
    *sizes: Symbol,
    windows: Sequence[AnyWindow],
    taps: Taps,
    places: Sequence[int],
) -> Symbol:
    n, c, *element = map(fn.position, places)
    axes = _axes(windows, sizes)

    def term(back: Sequence[Index]) -> Symbol:
        window, tap, hits = zip(*map(_Axis.locate, axes, element, back), strict=True)
        number = fn.where(reduce(and_, hits), _flat(tap, [w.size for w in windows]), -1)
        won = winners.at(n, c, *window) == number.astype(winners.dtype)
        return fn.where(won, wide(grad.at(n, c, *window)), 0)

    return _sum_of(term, taps, axes).astype(grad.dtype)


@fused
def _winner_positions(winners: Symbol, *sizes: Symbol, windows: Sequence[AnyWindow]) -> Symbol:
    axes, number = _axes(windows, sizes), winners.astype(np.int64)
    place: list[Symbol] = []
    for a in reversed(range(len(axes))):
        place.insert(
            0, axes[a].element(fn.position(2 + a), number % windows[a].size if a else number)
        )
        number = number // windows[a].size
    return _flat(place, [axis.length for axis in axes])


def _divisor(
    axes: Sequence[_Axis], window: Sequence[Symbol], override: Symbol | None, dtype: DType
) -> Symbol:
    if override is not None:
        return override
    counts = (
        a.sliding.elements(at, a.length, a.windows) for a, at in zip(axes, window, strict=True)
    )
    return fn.symbol(reduce(mul, counts)).astype(dtype)


@_OverTaps
def _avg_pool(
    x: Symbol,
    override: Symbol | None,
    *sizes: Symbol,
    windows: Sequence[AnyWindow],
    taps: Taps,
    places: Sequence[int],
) -> Symbol:
    n, c, *window = map(fn.position, places)
    axes = _axes(windows, sizes)
    divisor = _divisor(axes, window, override, wide(x).dtype)

    def term(tap: Sequence[Index]) -> Symbol:
        value = wide(x.at(n, c, *map(_Axis.element, axes, window, tap)))
        if not _are_even(windows):
            value = fn.where(reduce(and_, map(_Axis.holds, axes, window, tap)), value, 0)
        # The part after a reduction cannot use positions.
        return value / divisor if taps is None else value

    total = _sum_of(term, taps, axes)
    return (total if taps is None else total / divisor).astype(x.dtype)


@_OverTaps
def _avg_pool_backward(
    grad: Symbol,
    override: Symbol | None,
    *sizes: Symbol,
    windows: Sequence[AnyWindow],
    taps: Taps,
    places: Sequence[int],
) -> Symbol:
    n, c, *element = map(fn.position, places)
    axes = _axes(windows, sizes)

    def term(back: Sequence[Index]) -> Symbol:
        window, _, hits = zip(*map(_Axis.locate, axes, element, back), strict=True)
        divisor = _divisor(axes, window, override, wide(grad).dtype)
        return fn.where(reduce(and_, hits), wide(grad.at(n, c, *window)) * (1 / divisor), 0)

    return _sum_of(term, taps, axes).astype(grad.dtype)


def maxima(
    x: RealArray, windows: Sequence[AnyWindow], shape: Shape, order: Shape, numbered: bool
) -> Any:
    """Each window's maximum; if `numbered`, also the number of the tap that holds it."""
    sizes, grid = _sizes(x.shape, shape), tuple(w.size for w in windows)
    return _max_pool(
        x, *sizes, windows=windows, numbered=numbered, grid=grid, shape=shape, order=order
    )


def maxima_backward(
    grad: RealArray, winners: RealArray, windows: Sequence[AnyWindow], shape: Shape, order: Shape
) -> RealArray:
    """The gradient of the input, of `shape`, of `maxima`."""
    sizes, grid = _sizes(shape, grad.shape), tuple(w.overlap for w in windows)
    return _max_pool_backward(
        grad, winners, *sizes, windows=windows, grid=grid, shape=shape, order=order
    )


def winner_positions(winners: RealArray, windows: Sequence[AnyWindow], shape: Shape) -> RealArray:
    """Each maximum's flat position in its channel of an input of `shape`, from its tap's number."""
    return _winner_positions(winners, *_sizes(shape, winners.shape), windows=windows)


def averages(
    x: RealArray, windows: Sequence[AnyWindow], divisor: float | None, shape: Shape, order: Shape
) -> RealArray:
    """Each window's sum, over `divisor` or else over its own count."""
    sizes, grid = _sizes(x.shape, shape), tuple(w.size for w in windows)
    return _avg_pool(x, divisor, *sizes, windows=windows, grid=grid, shape=shape, order=order)


def averages_backward(
    grad: RealArray, windows: Sequence[AnyWindow], divisor: float | None, shape: Shape, order: Shape
) -> RealArray:
    """The gradient of the input, of `shape`, of `averages`."""
    sizes, grid = _sizes(shape, grad.shape), tuple(w.overlap for w in windows)
    return _avg_pool_backward(
        grad, divisor, *sizes, windows=windows, grid=grid, shape=shape, order=order
    )
