"""Copies that repeat, shift or surround an array's elements."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping
from typing import Any, Literal, SupportsIndex, TypeAlias, get_args

import numpy as np

from .._array import ArrayLike, RealArray, accepts_dim, needs_grad, new_array, no_grad, record
from .._core import (
    INT64,
    AxisLike,
    Shape,
    ShapeLike,
    as_axis,
    as_ints,
    as_shape,
    axis_order,
    dense_layout,
    is_whole,
)
from .._runtime import copy as copy_into, transfer
from .creation import arange, asarray, operand
from .cumulative import cumulative_sum
from .indexing import take
from .joining import stack
from .manipulation import along, broadcast_to, expand_dims, flip, ravel
from .searching import searchsorted

__all__ = ["pad", "repeat", "roll", "tile"]

PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
PadWidth: TypeAlias = ArrayLike | Mapping[int, ShapeLike]
_PAD_MODES = get_args(PadMode)


def tile(x: ArrayLike, repetitions: ShapeLike, /) -> RealArray:
    """The whole of `x`, repeated the given number of times along each axis."""
    x, counts = operand(x), as_shape(repetitions)
    rank = max(x.ndim, len(counts))
    lengths = (1,) * (rank - x.ndim) + x.shape
    counts = (1,) * (rank - len(counts)) + counts
    pairs = list(zip(counts, lengths, strict=True))
    # Only an axis that repeats is split in two, to stay below the limit on axes.
    source = [n for count, length in pairs for n in ((length,) if count == 1 else (1, length))]
    spread = [n for count, length in pairs for n in ((length,) if count == 1 else (count, length))]
    tiled = broadcast_to(x.reshape(source), spread).copy("C")
    return tiled.reshape([count * length for count, length in pairs])


@accepts_dim
def repeat(
    x: ArrayLike,
    repeats: ArrayLike,
    /,
    axis: SupportsIndex | None = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """Each element, repeated the given number of times. With no axis, `x` is flattened.

    Counts that are on a device are waited for, because they decide the result's shape.
    """
    x = operand(x)
    x, axis = (ravel(x), 0) if axis is None else (x, axis)
    x = x if x.ndim else ravel(x)
    axis = as_axis(axis, x.ndim)
    length = x.shape[axis]
    # Numbers stay with NumPy, so that `capture` sees no array's values being read.
    counts = repeats if isinstance(repeats, RealArray) else np.asarray(repeats)
    if not is_whole(counts.dtype) and counts.size:
        raise TypeError(f"repeat: the counts must be integers, not {counts.dtype}.")
    if counts.ndim > 1 or counts.size not in (1, length):
        raise ValueError(
            f"repeat: counts of shape {counts.shape} do not fit axis {axis} of shape {x.shape}."
        )
    total = _total(counts)
    if counts.size == 1:
        return _repeat_evenly(x, total, axis)
    if isinstance(counts, RealArray):
        ends = cumulative_sum(counts.astype(INT64, copy=False))
        ends = ends if counts.is_gpu else ends.to_device(x.device)
    else:  # Like an index, counts on the host are uploaded.
        ends = asarray(np.cumsum(counts, dtype=INT64), device=x.device)
    source = searchsorted(ends, arange(total, device=ends.device), side="right")
    return take(x, source, axis=axis)


def _total(counts: RealArray | np.ndarray) -> int:
    if not counts.size:
        return 0
    counts = counts.astype(INT64, copy=False)
    if isinstance(counts, RealArray):
        least, total = transfer.read(stack([counts.min(), counts.sum()]), size_word=True)
    else:
        least, total = counts.min(), counts.sum()
    if least < 0:
        raise ValueError(f"repeat: a count cannot be negative, but one is {least}.")
    return int(total)


def _repeat_evenly(x: RealArray, count: int, axis: int) -> RealArray:
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    spread = broadcast_to(expand_dims(x, axis + 1), (*before, length, count, *after))
    return spread.copy("C").reshape((*before, length * count, *after))


def _like(x: RealArray, shape: Shape) -> RealArray:
    """An uninitialised array of `shape` whose axes lie in memory as those of `x` do."""
    order = axis_order(x.shape, [x._layout.strides_in(x.shape)])
    return new_array(x._bank, dense_layout(x.dtype, shape, order))


@accepts_dim
def roll(
    x: ArrayLike, /, shift: ShapeLike, axis: AxisLike = None, *, dim: AxisLike = None
) -> RealArray:
    """The elements moved along the axes; those that leave at one end return at the other."""
    x = operand(x)
    if axis is None:
        return roll(ravel(x), shift, 0).reshape(x.shape)
    shifts, axes = as_ints(shift), as_ints(axis)
    if 1 not in (len(shifts), len(axes)) and len(shifts) != len(axes):
        raise ValueError(f"roll: shift {shift} and axis {axis} have different lengths.")
    totals = [0] * x.ndim
    for i in range(len(axes) if len(shifts) == 1 else len(shifts)):
        totals[as_axis(axes[i % len(axes)], x.ndim)] += shifts[i % len(shifts)]
    result = _rolled(x, totals)
    if needs_grad(x):
        record("roll", result, (x,), lambda grad: (_rolled(grad, [-n for n in totals]),))
    return result


def _rolled(x: RealArray, shifts: list[int]) -> RealArray:
    result = _like(x, x.shape)
    blocks = [(x, result)]
    with no_grad():
        for axis, (shift, length) in enumerate(zip(shifts, x.shape, strict=True)):
            if length and (shift := shift % length):
                moves = (((0, -shift), (shift, None)), ((-shift, None), (0, shift)))
                blocks = [
                    (along(source, axis, *old), along(target, axis, *new))
                    for (source, target), (old, new) in itertools.product(blocks, moves)
                ]
    for source, target in blocks:
        copy_into(source, target)
    return result


def pad(
    x: ArrayLike,
    /,
    pad_width: PadWidth,
    mode: PadMode = "constant",
    *,
    constant_values: ArrayLike = 0,
) -> RealArray:
    """`x` with a border. `pad_width` is one width, (before, after), or such a pair for each axis.

    The modes are NumPy's "constant", "edge", "reflect", "symmetric" and "wrap".
    """
    x = operand(x)
    if mode not in _PAD_MODES:
        raise ValueError(f"pad: the mode is one of {', '.join(_PAD_MODES)}, not {mode!r}.")
    widths = _widths(pad_width, x)
    result = _like(x, tuple(n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)))
    inner = tuple(slice(a, a + n) for n, (a, _) in zip(x.shape, widths, strict=True))
    if mode == "constant":
        _fill_border(result, widths, constant_values)
    result[inner] = x.detach()
    if needs_grad(x):
        record("pad", result, (x,), lambda grad: (grad[inner],))
    if mode != "constant":
        for axis, (before, after) in enumerate(widths):
            if not x.shape[axis] and before + after:
                raise ValueError(f"pad: mode {mode!r} cannot extend the empty axis of {x.shape}.")
            # The borders of earlier axes are complete by now, so corners come from them.
            band = result[(slice(None),) * (axis + 1) + inner[axis + 1 :]]
            _extend(along(band, axis, before, None), axis, x.shape[axis], mode)
            _extend(flip(along(band, axis, 0, inner[axis].stop), axis), axis, x.shape[axis], mode)
    return result


def _pairs(value: object, x: RealArray, name: str) -> list[Any]:
    try:
        return np.broadcast_to(np.asarray(value), (x.ndim, 2)).tolist()
    except ValueError:
        raise ValueError(
            f"pad: {name} is a number, a (before, after) pair, or a pair for each axis of shape "
            f"{x.shape}, not {value!r}."
        ) from None


def _widths(pad_width: PadWidth, x: RealArray) -> list[Shape]:
    if isinstance(pad_width, dict):
        chosen = {as_axis(axis, x.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(chosen.get(axis, 0), 2) for axis in range(x.ndim)]
    widths = [tuple(map(operator.index, pair)) for pair in _pairs(pad_width, x, "pad_width")]
    if any(min(pair) < 0 for pair in widths):
        raise ValueError(f"pad: a width cannot be negative, but pad_width is {pad_width}.")
    return widths


_FILLED_WHOLE = 2**23  # Bytes that take less time to fill than a launch for each border does.


def _fill_border(result: RealArray, widths: list[Shape], values: ArrayLike) -> None:
    single = isinstance(values, RealArray) and not values.ndim
    if single and needs_grad(values):
        raise NotImplementedError("pad: constant_values has no gradient. Use detach().")
    if not (single or isinstance(values, (int, float, complex, np.generic))):
        pairs = _pairs(values, result, "constant_values")
    elif result.nbytes > _FILLED_WHOLE:
        pairs = [(values, values)] * result.ndim
    else:
        result[...] = values
        return
    for axis, (first, last) in enumerate(pairs):
        before, after = widths[axis]
        along(result, axis, 0, before)[...] = first
        along(result, axis, result.shape[axis] - after, None)[...] = last


def _extend(x: RealArray, axis: int, length: int, mode: str) -> None:
    """Continue the first `length` elements along `axis` to its end."""
    done, end = length, x.shape[axis]
    if done == end:
        return
    if mode == "edge" or length == 1:
        along(x, axis, done, None)[...] = along(x, axis, done - 1, done)
        return
    if mode != "wrap":
        mirror = flip(along(x, axis, 0, length - (mode == "reflect")), axis)
        count = min(end - done, mirror.shape[axis])
        along(x, axis, done, done + count)[...] = along(mirror, axis, 0, count)
        done += count
    # From here the pattern repeats, so each copy can be twice as long as the one before.
    period = {"wrap": length, "symmetric": 2 * length, "reflect": 2 * length - 2}[mode]
    while done < end:
        count = min(end - done, period)
        start = done - period
        along(x, axis, done, done + count)[...] = along(x, axis, start, start + count)
        done, period = done + count, 2 * period
