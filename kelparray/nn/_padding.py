"""Padding with PyTorch's order of widths, last axis first. A result lies as its input does."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray, fused, needs_grad, record_linear
from .._core import Number, Shape, Symbol, functions as fn, is_inexact, is_integer
from ._module import Module
from ._separable import Read, Tap, Taps, resampled
from ._shared import Integer, Sizes, memory_order

Widths = tuple[tuple[int, int], ...]  # Before and after, for every axis from the first.

_MODES = ("constant", "reflect", "replicate", "circular")
_WIDEST_GATHERED_EDGE = 8  # Every element of a gradient looks at this many more.


@fused
def _shifted(x: Symbol, value: Symbol | None, *numbers: Symbol, moved: Shape, ndim: int) -> Symbol:
    """`numbers` has the shift and the old length of each axis in `moved`."""
    here, inside = [fn.position(axis) for axis in range(ndim)], fn.symbol(True)
    for axis, shift, length in zip(moved, numbers[::2], numbers[1::2], strict=True):
        here[axis] = place = here[axis] - shift
        inside = inside & (place >= 0) & (place < length)
    return x.at(*here) if value is None else fn.where(inside, x.at(*here), value)


def _framed(x: RealArray, widths: Widths, value: np.generic | None, order: Shape) -> RealArray:
    moved = tuple(axis for axis, pair in enumerate(widths) if any(pair))
    shape = tuple(n + sum(pair) for n, pair in zip(x.shape, widths, strict=True))
    given = [n for axis in moved for n in (widths[axis][0], x.shape[axis])]
    return _shifted.raw(x, value, *given, moved=moved, ndim=x.ndim, shape=shape, order=order)


def _constant(x: RealArray, widths: Widths, value: Number | None) -> RealArray:
    if not isinstance(value, (numbers.Number, np.bool_, type(None))):
        raise TypeError(f"pad: value must be a number, not {type(value).__name__}.")
    if value and is_integer(x.dtype):
        limits = np.iinfo(x.dtype)
        if not limits.min <= value <= limits.max:
            raise ValueError(f"pad: the value {value} does not fit in {x.dtype}.")
    order = memory_order(x._layout)
    result = _framed(x, widths, x.dtype.type(value) if value else None, order)
    if is_inexact(x.dtype) and needs_grad(x):
        undone = tuple((-before, -after) for before, after in widths)
        record_linear(
            "pad",
            result,
            x,
            lambda v: _framed(v, widths, None, order),
            lambda grad: _framed(grad, undone, None, order),
        )
    return result


def _source(mode: str, place: Symbol, tap: Tap, before: Symbol, low: Symbol, high: Symbol) -> Read:
    """The borders are made from the elements `low` to `high`, both included."""
    i = place - before
    if mode == "replicate":
        return fn.minimum(fn.maximum(i, low), high), None
    if mode == "reflect":
        return fn.where(i < low, 2 * low - i, fn.where(i > high, 2 * high - i, i)), None
    period = high - low + 1
    return fn.where(i < low, i + period, fn.where(i > high, i - period, i)), None


def _copies(mode: str, place: Symbol, tap: Tap, before: Symbol, low: Symbol, high: Symbol) -> Read:
    if mode == "replicate":
        # The first element's copies count up from the start, and the last's from itself.
        copy = fn.where(place == low, 0, place + before) + tap
        valid = (place == high) | (copy <= place + before)
    elif tap == 0:
        copy, valid = place + before, (place >= low) & (place <= high)
    elif mode == "reflect":
        edge = low if tap == 1 else high
        copy, valid = 2 * edge - place + before, place != edge
    else:
        period = high - low + 1
        copy = place + before + (period if tap == 1 else -period)
        valid = (place >= low) & (place <= high)
    return fn.where(valid, copy, -1), None


@lru_cache(maxsize=1024)
def _maps(shape: Shape, widths: Widths, mode: str) -> tuple[tuple[Taps, ...], tuple[Taps, ...]]:
    forward, backward = [], []
    for axis, (n, (before, after)) in enumerate(zip(shape, widths, strict=True)):
        if not (before or after):
            continue
        low, high = 0, n - 1
        if mode == "circular":  # This mode alone crops first.
            low, high = max(-before, 0), high + min(after, 0)
        most = {"reflect": n - 1, "circular": high - low + 1}.get(mode, max(before, after))
        if high < low or max(before, after) > most or n + before + after < 1:
            raise ValueError(
                f"pad: mode {mode!r} cannot pad axis {axis} of shape {shape} by {before} and "
                f"{after}. Some of the axis must be left"
                + ("." if mode == "replicate" else f", and a width is at most {max(most, 0)}.")
            )
        copies = 3
        if mode == "replicate":
            copies = n + before + after if n == 1 else 1 + max(before, after, 0)
        forward.append(Taps(axis, n + before + after, 1, _source, mode, (before, low, high)))
        backward.append(Taps(axis, n, copies, _copies, mode, (before, low, high)))
    return tuple(forward), tuple(backward)


def _pairs(name: str, given: object) -> list[tuple[int, int]]:
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if not isinstance(given, (tuple, list)) or not all(
        isinstance(width, numbers.Integral) for width in given
    ):
        raise TypeError(
            f"{name}: the widths are a flat sequence of integers, such as (left, right, top, "
            f"bottom), not {given!r}. For NumPy's pairs, use ka.pad."
        )
    if len(given) % 2:
        raise ValueError(f"{name}: each axis needs two widths, but they are {given}.")
    return [(int(a), int(b)) for a, b in zip(given[::2], given[1::2], strict=True)]


def pad(
    input: ArrayLike, pad: Sequence[Integer], mode: str = "constant", value: Number | None = None
) -> RealArray:
    """Add borders. `pad` has the widths before and after the last axis, then the one before it...

    A negative width crops. `mode` is "constant" (`value`, or zero), "reflect", "replicate" or
    "circular". `ka.pad` is NumPy's function, which lists the first axis first.

    >>> F.pad(ka.asarray([[1, 2, 3]]), (2, -1), mode="reflect").tolist()
    [[3, 2, 1, 2]]
    """
    x, pairs = xp.operand(input), _pairs("pad", pad)
    if mode not in _MODES:
        raise ValueError(f"pad: mode is one of {', '.join(_MODES)}, not {mode!r}.")
    if len(pairs) > x.ndim:
        raise ValueError(
            f"pad: {pad} has widths for {len(pairs)} axes, but the shape is {x.shape}."
        )
    widths = ((0, 0),) * (x.ndim - len(pairs)) + tuple(reversed(pairs))
    if mode == "constant":
        if any(n + min(a, 0) + min(b, 0) < 0 for n, (a, b) in zip(x.shape, widths, strict=True)):
            raise ValueError(f"pad: {pad} crops more than there is of shape {x.shape}.")
        return _constant(x, widths, value)
    if value:
        raise ValueError(f'pad: a value, here {value}, is for mode "constant", not {mode!r}.')
    maps = _maps(x.shape, widths, mode)
    flat = [width for pair in widths for width in pair]
    wide_edge = mode == "replicate" and max(flat, default=0) > _WIDEST_GATHERED_EDGE
    if wide_edge and min(flat) >= 0 and needs_grad(x):
        return xp.pad(x, widths, "edge")  # Its gradient sums each border once.
    return resampled("pad", x, *maps, memory_order(x._layout))


class _Pad(Module):
    _shown: tuple[str, ...] = ("padding",)
    _axes: int
    _mode: str

    def __init__(self, padding: Sizes) -> None:
        name, count = type(self).__name__, 2 * self._axes
        given = (padding,) * count if isinstance(padding, numbers.Integral) else padding
        self.padding = tuple(width for pair in _pairs(name, given) for width in pair)
        if self._mode != "constant" and len(self.padding) != count:
            raise ValueError(f"{name}: padding is one integer or {count}, not {padding!r}.")

    def forward(self, input: RealArray) -> RealArray:
        return pad(input, self.padding, self._mode)


class _ConstantPad(_Pad):
    _shown: tuple[str, ...] = ("padding", "value")
    _mode = "constant"

    def __init__(self, padding: Sizes, value: Number) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: RealArray) -> RealArray:
        return pad(input, self.padding, "constant", self.value)


class ConstantPad1d(_ConstantPad):
    """A border of `value`, of one width or `(left, right)`."""

    _axes = 1


class ConstantPad2d(_ConstantPad):
    """A border of `value`, of one width or `(left, right, top, bottom)`."""

    _axes = 2


class ConstantPad3d(_ConstantPad):
    """A border of `value`, of one width or `(left, right, top, bottom, front, back)`."""

    _axes = 3


class ZeroPad1d(ConstantPad1d):
    """A border of zeros, of one width or `(left, right)`."""

    _shown = ("padding",)

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)


class ZeroPad2d(ConstantPad2d):
    """A border of zeros, of one width or `(left, right, top, bottom)`."""

    _shown = ("padding",)

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)


class ZeroPad3d(ConstantPad3d):
    """A border of zeros, of one width or `(left, right, top, bottom, front, back)`."""

    _shown = ("padding",)

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)


class ReflectionPad1d(_Pad):
    """A mirrored border, of one width or `(left, right)`."""

    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """A mirrored border, of one width or `(left, right, top, bottom)`."""

    _axes, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """A mirrored border, of one width or `(left, right, top, bottom, front, back)`."""

    _axes, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Copies of the edge, of one width or `(left, right)`."""

    _axes, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Copies of the edge, of one width or `(left, right, top, bottom)`."""

    _axes, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Copies of the edge, of one width or `(left, right, top, bottom, front, back)`."""

    _axes, _mode = 3, "replicate"


class CircularPad1d(_Pad):
    """A border from the far side, of one width or `(left, right)`."""

    _axes, _mode = 1, "circular"


class CircularPad2d(_Pad):
    """A border from the far side, of one width or `(left, right, top, bottom)`."""

    _axes, _mode = 2, "circular"


class CircularPad3d(_Pad):
    """A border from the far side, of one width or `(left, right, top, bottom, front, back)`."""

    _axes, _mode = 3, "circular"
