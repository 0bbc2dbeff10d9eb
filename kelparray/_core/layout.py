"""How an array's elements lie in a buffer."""

import math
import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import SupportsIndex, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .caller import called_function
from .dtypes import DType
from .hints import AxisLike, ShapeLike

Shape = tuple[int, ...]

MAX_RANK = 32
ALIGNMENT = 16  # In elements: the widest vector that a kernel moves.


class Layout:
    """A dtype, a shape and strides in elements: all that a plan is prepared for.

    The offset is not part of it, so one plan serves every slice of the same form; only whether
    the offset is a multiple of 16 elements is kept, as `aligned`. Layouts are immutable and
    shared, and they hash by identity to keep dispatch fast.
    """

    __slots__ = (
        *("dtype", "shape", "strides", "aligned", "ndim", "size", "nbytes"),
        *("low", "high", "contiguous", "dense", "repeats", "_other"),
    )

    def __init__(self, dtype: DType, shape: Shape, strides: Shape, aligned: bool) -> None:
        self.dtype, self.shape, self.strides, self.aligned = dtype, shape, strides, aligned
        self.ndim = len(shape)
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        if self.ndim > MAX_RANK:
            raise ValueError(f"An array has at most {MAX_RANK} dimensions, not {self.ndim}.")
        if math.prod(filter(None, shape)) * dtype.itemsize >= 2**63:
            raise ValueError(f"An array of shape {shape} and dtype {dtype} is too big to address.")
        axes = [(s, n) for s, n in zip(strides, shape, strict=True) if n > 1 and self.size]
        # The elements lie in [offset + low, offset + high).
        self.low = sum(s * (n - 1) for s, n in axes if s < 0)
        self.high = sum(s * (n - 1) for s, n in axes if s > 0) + (self.size > 0)
        self.contiguous = _packed(reversed(axes))
        self.dense = _packed(sorted(axes))  # Contiguous in some order of the axes.
        self.repeats = any(s == 0 for s, _ in axes)
        self._other: Layout | None = None  # The same, but for `aligned`.

    @property
    def one_to_one(self) -> bool:
        """Whether each step along an axis clears all that the quicker axes cover."""
        covered = 0
        for step, length in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if length > 1 and step <= covered:
                return not self.size
            covered += step * (length - 1)
        return True

    def __repr__(self) -> str:
        return f"Layout({self.dtype}, shape={self.shape}, strides={self.strides})"

    def with_axes(self, shape: Iterable[int], strides: Iterable[int]) -> "Layout":
        """Another arrangement that starts at the same element."""
        return make_layout(self.dtype, tuple(shape), tuple(strides), self.aligned)

    def at(self, offset: int) -> "Layout":
        """The same arrangement, for a view that starts at `offset`."""
        aligned = offset % ALIGNMENT == 0
        if aligned == self.aligned:
            return self
        if self._other is None:
            self._other = make_layout(self.dtype, self.shape, self.strides, aligned)
        return self._other

    def permuted(self, axes: Sequence[int]) -> "Layout":
        """The layout with its axes in the given order."""
        return self.with_axes([self.shape[a] for a in axes], [self.strides[a] for a in axes])

    def with_new_axes(self, axes: Iterable[int]) -> "Layout":
        """The layout with length-one axes at the given positions of the result."""
        shape, strides = list(self.shape), list(self.strides)
        for axis in sorted(axes):
            shape.insert(axis, 1)
            strides.insert(axis, 0)
        return self.with_axes(shape, strides)

    def strides_in(self, shape: Shape) -> Shape:
        """The strides once broadcast to `shape`."""
        extra = len(shape) - self.ndim
        if extra < 0 or any(
            n not in (1, m) for n, m in zip(self.shape, shape[extra:], strict=True)
        ):
            raise ValueError(f"Cannot broadcast an array of shape {self.shape} to shape {shape}.")
        own = (s if n != 1 else 0 for s, n in zip(self.strides, self.shape, strict=True))
        return (0,) * extra + tuple(own)


def _packed(axes: Iterable[tuple[int, int]]) -> bool:
    expected = 1
    for stride, length in axes:
        if stride != expected:
            return False
        expected *= length
    return True


@lru_cache(maxsize=16384)
def make_layout(dtype: DType, shape: Shape, strides: Shape, aligned: bool = True) -> Layout:
    """The shared Layout for these values."""
    return Layout(dtype, shape, strides, aligned)


@lru_cache(maxsize=4096)
def dense_layout(dtype: DType, shape: Shape, order: Shape | None = None) -> Layout:
    """A layout without gaps. `order` lists axes from slowest to fastest; the default is C."""
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return make_layout(dtype, shape, tuple(strides), True)


def axis_order(shape: Shape, operands: Sequence[Shape]) -> Shape:
    """Axes from slowest to fastest as the operands' strides have them; C order on a conflict."""
    order: list[int] = []
    for axis in range(len(shape)):
        position = len(order)
        for earlier in reversed(range(len(order))):
            other = order[earlier]
            votes = [abs(s[axis]) > abs(s[other]) for s in operands if s[axis] and s[other]]
            if votes and not all(votes):
                break
            if votes:
                position = earlier
        order.insert(position, axis)
    return tuple(order)


@lru_cache(maxsize=4096)
def layout_like(layout: Layout, dtype: DType) -> Layout:
    """A dense layout with the same shape and order of axes in memory."""
    return dense_layout(
        dtype, layout.shape, axis_order(layout.shape, [layout.strides_in(layout.shape)])
    )


@lru_cache(maxsize=4096)
def reshaped(layout: Layout, shape: Shape) -> Layout | None:
    """The same elements, in C order, under another shape; None if that takes a copy."""
    if layout.contiguous:
        return layout.with_axes(shape, dense_layout(layout.dtype, shape).strides)
    lengths, (run_strides,) = collapse(layout.shape, [layout.strides])
    runs = list(zip(lengths, run_strides, strict=True))
    strides, left, step = [], 1, 1
    for length in reversed(shape):
        if left == 1 and length != 1:
            left, step = runs.pop()
        if left % length:
            return None
        strides.append(step)
        left, step = left // length, step * length
    return layout.with_axes(shape, reversed(strides))


def collapse(shape: Sequence[int], operands: Sequence[Sequence[int]]) -> tuple[Shape, list[Shape]]:
    """Drop length-one axes, and merge neighbours that every operand walks as one run."""
    lengths: list[int] = []
    axes: list[int] = []
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        if axes and all(s[axes[-1]] == s[axis] * length for s in operands):
            lengths[-1] *= length
            axes[-1] = axis
        else:
            lengths.append(length)
            axes.append(axis)
    return tuple(lengths), [tuple(s[axis] for axis in axes) for s in operands]


def broadcast_shape(shapes: Sequence[Shape], name: str) -> Shape:
    """The shape that all of `shapes` broadcast to."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, length in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = length
            elif length not in (1, result[axis]):
                raise ValueError(
                    f"{called_function(name)}: shapes {' and '.join(map(str, shapes))} could not "
                    "be broadcast together. From the last axis back, lengths must be equal or 1."
                )
    return tuple(result)


def as_ints(values: ShapeLike) -> Shape:
    """One integer or several, as a tuple of Python integers."""
    if type(values) is int:
        return (values,)
    if isinstance(values, (tuple, list)) or np.ndim(cast(int, values)):
        return tuple(map(operator.index, cast(Sequence[int], values)))
    return (operator.index(cast(int, values)),)


def as_shape(shape: ShapeLike) -> Shape:
    """A user's shape argument, checked."""
    if type(shape) is int and shape >= 0:
        return (shape,)
    lengths = as_ints(shape)
    if lengths and min(lengths) < 0:
        raise ValueError(f"Negative dimensions are not allowed, but the shape is {lengths}.")
    return lengths


def as_axis(axis: SupportsIndex, ndim: int) -> int:
    """A user's axis argument, counted from the front."""
    return normalize_axis_index(operator.index(axis), ndim)


def as_axes(axes: AxisLike, ndim: int) -> Shape:
    """A user's axis or axes, counted from the front; None means all."""
    return tuple(range(ndim) if axes is None else normalize_axis_tuple(cast(Shape, axes), ndim))
