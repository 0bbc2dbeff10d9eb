"""Copies that repeat, shift or surround an array's elements."""

from __future__ import annotations

import itertools
from typing import SupportsIndex

import numpy as np

from .._array import (
    ArrayLike,
    RealArray,
    accepts_dim,
    flat_as_vector,
    needs_grad,
    no_grad,
    record_linear,
)
from .._core import INT64, AxisLike, ShapeLike, as_axis, as_ints, as_shape, is_whole
from .._runtime import copy as copy_into, transfer
from .creation import arange, asarray, empty_like, operand
from .cumulative import cumulative_sum
from .indexing import take
from .joining import stack
from .manipulation import along, broadcast_to, expand_dims, ravel
from .padding import pad
from .searching import searchsorted

__all__ = ["pad", "repeat", "roll", "tile"]


def tile(A: ArrayLike, reps: ShapeLike) -> RealArray:
    """The whole of `A`, repeated the given number of times along each axis."""
    x, counts = operand(A), as_shape(reps)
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
    a: ArrayLike,
    repeats: ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """Each element, repeated the given number of times. With no axis, `a` is flattened.

    Counts that are on a device are waited for, because they decide the result's shape.
    """
    x = operand(a)
    x, axis = (ravel(x), 0) if axis is None else (x, axis)
    x = x if x.ndim else ravel(x)
    axis = as_axis(axis, x.ndim)
    length = x.shape[axis]
    # Numbers stay with NumPy, so that `capture` sees no array's values being read.
    repeats = flat_as_vector(repeats)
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


@accepts_dim
def roll(
    a: ArrayLike, shift: ShapeLike, axis: AxisLike = None, *, dim: AxisLike = None
) -> RealArray:
    """The elements moved along the axes; those that leave at one end return at the other."""
    x = operand(a)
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
        back = [-n for n in totals]
        record_linear("roll", result, x, lambda v: _rolled(v, totals), lambda v: _rolled(v, back))
    return result


def _rolled(x: RealArray, shifts: list[int]) -> RealArray:
    result = empty_like(x)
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
