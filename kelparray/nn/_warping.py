"""Sampling images at the points of a grid, as spatial transformers and optical flow do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce
from operator import add, mul
from typing import NamedTuple

from .. import _ops as xp
from .._array import (
    ArrayLike,
    RealArray,
    fused,
    fused_reduce,
    needs_grad,
    record,
    record_linear,
    rederived,
    still_needed,
)
from .._core import (
    INT64,
    ResidencyError,
    Scatter,
    Shape,
    Symbol,
    computed_as,
    functions as fn,
    gradients,
)
from .._ops import autocast_dtype
from .._runtime import dispatch
from ._resizing_rules import weights_at
from ._separable import image_order, short
from ._shared import Integer, count_of, float_input, wide, widened

_RADII = {"nearest": 0, "bilinear": 1, "bicubic": 2}
_PADDINGS = ("zeros", "border", "reflection")

Reads = list[tuple[Symbol, Symbol]]  # Indices along one axis, and their weights.


def _held(x: Symbol, low: Symbol | float, high: Symbol) -> Symbol:
    """Clipped, and with no slope at the bounds, as in PyTorch's sampler."""
    return fn.where(x <= low, low, fn.where(x >= high, high, x))


class _Sampler(NamedTuple):
    radius: int
    padding: str
    aligned: bool

    def _padded(self, x: Symbol, length: Symbol) -> Symbol:
        """The coordinate that stands for one that may be outside the image."""
        if self.padding == "reflection":
            low = 0.0 if self.aligned else -0.5
            span = fn.maximum(length - 1, 1) if self.aligned else length
            x = fn.where(x < low, low - x, x - low)
            x = x - 2 * span * fn.floor(x / (2 * span))
            x = fn.where(x < span, x, 2 * span - x) + low
        return x if self.padding == "zeros" else _held(x, 0, length - 1)

    def reads(self, point: Symbol, length: Symbol) -> Reads:
        """What a coordinate that runs from -1 to 1 reads along an axis."""
        point = wide(point)
        length = length.astype(point.dtype)
        x = (point + 1) / 2 * (length - 1) if self.aligned else ((point + 1) * length - 1) / 2
        if self.padding != "reflection":  # Farther out nothing changes, and an index overflows.
            x = _held(x, -3, length + 2)
        if self.radius < 2:
            x = self._padded(x, length)
        base = fn.floor(x) if self.radius else fn.rint(x)
        weights = weights_at(x - base, self.radius) if self.radius else [fn.symbol(x.dtype.type(1))]
        places = [base + k for k in range(1 - self.radius, 1 + self.radius)] or [base]
        if self.radius == 2:
            places = [self._padded(place, length) for place in places]
        indices = [short(fn.where(fn.isnan(place), -1, place)) for place in places]
        return list(zip(indices, weights, strict=True))

    def along_each(self, args: Sequence[Symbol]) -> list[Reads]:
        """`args` has a coordinate for each axis, and then the axes' lengths."""
        return list(map(self.reads, args[: len(args) // 2], args[len(args) // 2 :]))


def _value(x: Symbol, axes: Sequence[Reads], *indices: Symbol) -> Symbol:
    if not axes:
        return wide(x.at(fn.position(0), fn.position(1), *indices))
    return reduce(add, (weight * _value(x, axes[1:], *indices, i) for i, weight in axes[0]))


@fused
def _grid_sample(x: Symbol, *args: Symbol, how: _Sampler) -> Symbol:
    return _value(x, how.along_each(args)).astype(x.dtype)


@fused_reduce
def _grid_gradient(grad: Symbol, x: Symbol, *args: Symbol, how: _Sampler) -> tuple[Symbol, ...]:
    slopes = gradients([_value(x, how.along_each(args)).expr], [wide(grad).expr])
    points = args[: len(args) // 2]
    return tuple(fn.over("sum", fn.symbol(slopes[point.expr])) for point in points)


@fused
def _grid_taps(*args: Symbol, how: _Sampler) -> tuple[Symbol, Symbol]:
    """Each read's row in the images as `(pixels, channels)`, or -1, and its weight.

    The last axes, one for each of the image's, count the reads of one point.
    """
    axes = how.along_each(args)
    row, inside, weights = fn.position(0), fn.symbol(True), []
    for axis, reads in enumerate(axes, -len(axes)):
        index, weight = reads[0]
        for k, read in enumerate(reads[1:], 1):
            chosen = fn.position(axis) == k
            index, weight = fn.where(chosen, read[0], index), fn.where(chosen, read[1], weight)
        row = row * args[axis] + index.astype(INT64)
        inside = inside & (index >= 0) & (index < args[axis])
        weights.append(weight)
    return fn.where(inside, row, -1), reduce(mul, weights)


@fused
def _weighted(grad: Symbol, weight: Symbol) -> Symbol:
    return wide(grad) * weight


@fused
def _rows_at(table: Symbol, row: Symbol) -> Symbol:
    return table.at(row, fn.position(-1))


def _points(grid: RealArray) -> list[RealArray]:
    """The coordinates in the order of the image's axes. A grid lists the last axis first."""
    return [grid[..., k] for k in reversed(range(grid.shape[-1]))]


def _taps(grid: RealArray, lengths: Shape, how: _Sampler) -> tuple[RealArray, RealArray]:
    count = len(lengths)
    points = [point[(..., *[None] * count)] for point in _points(grid)]
    shape = (*grid.shape[:-1], *[max(2 * how.radius, 1)] * count)
    return _grid_taps(*points, *lengths, how=how, shape=shape, order=tuple(range(len(shape))))


def _picked(table: RealArray, rows: RealArray) -> RealArray:
    shape = (*rows.shape, table.shape[1])
    return _rows_at.raw(table, rows[..., None], shape=shape, order=tuple(range(len(shape))))


def _spread(values: RealArray, rows: RealArray, shape: Shape) -> RealArray:
    """The transpose of `_picked`. Any point may read any pixel, so this has to scatter."""
    total = xp.zeros(shape, values.dtype, device=values.device)
    if values.size:
        inputs = rows.reshape(-1), values.reshape(rows.size, shape[1])
        dispatch(Scatter("add", 1, False), inputs, (total,), (), "grid_sample backward")
    return total


def _table_shape(shape: Shape) -> Shape:
    return shape[0] * math.prod(shape[2:]), shape[1]


def _plainly(x: RealArray, grid: RealArray, how: _Sampler) -> RealArray:
    """`grid_sample` in steps that can each be differentiated again."""
    rows, weights = _taps(grid, x.shape[2:], how)
    shape = _table_shape(x.shape)
    table = xp.moveaxis(widened(x), 1, -1).reshape(shape)
    values = _picked(table, rows)
    if needs_grad(table):
        record_linear(
            "grid_sample", values, table, _picked, lambda g, at: _spread(g, at, shape), [rows]
        )
    total = (values * weights[..., None]).sum(tuple(range(x.ndim - 1, rows.ndim)))
    return xp.moveaxis(total, -1, 1).astype(x.dtype, copy=False)


def _input_gradient(grad: RealArray, grid: RealArray, shape: Shape, how: _Sampler) -> RealArray:
    rows, weights = _taps(grid, shape[2:], how)
    grad = xp.moveaxis(grad, 1, -1)[(..., *[None] * (len(shape) - 2), slice(None))]
    values = _weighted(grad, weights[..., None], order=tuple(range(grad.ndim)))
    total = _spread(values, rows, _table_shape(shape))
    return xp.moveaxis(total.reshape(shape[0], *shape[2:], shape[1]), -1, 1)


def _checked(input: ArrayLike, grid: ArrayLike, mode: str) -> tuple[RealArray, RealArray]:
    x, grid = float_input("grid_sample", input), xp.operand(grid)
    if x.ndim not in (4, 5) or 0 in x.shape[2:]:
        raise ValueError(
            "grid_sample: the input must have shape (batch, channels, [depth,] height, width), "
            f"with no spatial axis empty, not {x.shape}."
        )
    if grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], x.ndim - 2):
        raise ValueError(
            f"grid_sample: an input of shape {x.shape} needs a grid of shape ({x.shape[0]}, "
            f"{'depth, ' * (x.ndim - 4)}height, width, {x.ndim - 2}), not {grid.shape}."
        )
    if autocast_dtype(x, grid) is not None:  # 16 bits cannot tell a large image's pixels apart.
        x, grid = widened(x), widened(grid)
    if grid.dtype != x.dtype:
        raise TypeError(
            f"grid_sample: the input is {x.dtype} but the grid is {grid.dtype}. "
            f"Convert the grid with .astype(ka.{x.dtype})."
        )
    if grid._bank is not x._bank:
        raise ResidencyError(
            f"grid_sample: the input is on {x.device} but the grid is on {grid.device}. "
            "Move one with .to_gpu() or .to_cpu()."
        )
    if mode == "bicubic" and x.ndim == 5:
        raise ValueError('grid_sample: "bicubic" is for images. For volumes, use "bilinear".')
    return x, grid


def grid_sample(
    input: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> RealArray:
    """Read `(batch, channels, [depth,] height, width)` at the points `(batch, ..., 2 or 3)`.

    A point is `(x, y[, z])`, each from -1 to 1: the image's outer edges, or with `align_corners`
    the middles of its corner pixels. `mode` is "bilinear", "nearest" or "bicubic". What lies
    outside is "zeros", the "border" or a "reflection".

    >>> image = ka.asarray([[[[0.0, 2.0], [4.0, 6.0]]]])
    >>> F.grid_sample(image, ka.asarray([[[[0.0, 0.0], [0.5, -0.5]]]])).tolist()
    [[[[3.0, 2.0]]]]
    """
    for label, value, known in (("mode", mode, _RADII), ("padding_mode", padding_mode, _PADDINGS)):
        if value not in known:
            raise ValueError(f"grid_sample: {label} is one of {', '.join(known)}, not {value!r}.")
    x, grid = _checked(input, grid, mode)
    how, shape = _Sampler(_RADII[mode], padding_mode, bool(align_corners)), x.shape
    result = _grid_sample.raw(
        *(x, *_points(grid.detach()[:, None]), *shape[2:]),
        how=how,
        shape=(*shape[:2], *grid.shape[1:-1]),
        order=image_order(x._layout),
    )
    if not (needs := needs_grad(x, grid)):
        return result

    def backward(grad: RealArray, x: RealArray, grid: RealArray) -> list[RealArray | None]:
        wanted, found = still_needed(needs), list[RealArray | None]((None, None))
        if wanted[0]:
            found[0] = _input_gradient(grad, grid, shape, how)
        if wanted[1] and not how.radius:
            found[1] = xp.zeros_like(grid)
        elif wanted[1]:
            found[1] = slopes = xp.empty(grid.shape, grid.dtype, device=grid.device)
            points = _points(grid[:, None])
            _grid_gradient(grad, x, *points, *shape[2:], how=how, axes=(1,), out=_points(slopes))
        return found

    def second(grad: RealArray, x: RealArray, grid: RealArray) -> list[RealArray | None]:
        found = rederived(lambda x, grid: _plainly(x, grid, how), (x, grid), grad)
        return found if how.radius else [found[0], xp.zeros_like(grid)]

    record("grid_sample", result, (x, grid), backward, (x, grid), second)
    return result


@fused
def _affine_grid(shift: Symbol, *args: Symbol, aligned: bool) -> Symbol:
    """`args` has the matrix's column for each spatial axis, and then those axes' lengths."""
    total, real = wide(shift), computed_as(shift.dtype)
    pairs = zip(args[: len(args) // 2], args[len(args) // 2 :], strict=True)
    for axis, (column, length) in enumerate(pairs, 1):
        length = length.astype(real)
        span = fn.maximum(length - 1, 1) if aligned else length
        total = total + wide(column) * ((2 * fn.position(axis).astype(real) + 1 - length) / span)
    return total.astype(shift.dtype)


def affine_grid(
    theta: ArrayLike, size: Sequence[Integer], align_corners: bool | None = None
) -> RealArray:
    """The grid with which `grid_sample` gives images of shape `size`, through affine maps.

    `theta` is `(batch, 2, 3)` or `(batch, 3, 4)`, and takes an output's point to the input's.
    Give both functions the same `align_corners`.
    """
    theta = float_input("affine_grid", theta)
    shape = tuple(count_of("affine_grid", "each of size", n, 0) for n in size)
    count = len(shape) - 2
    if count not in (2, 3) or theta.shape != (shape[0], count, count + 1):
        raise ValueError(
            "affine_grid: theta of shape (batch, 2, 3) goes with size (batch, channels, height, "
            f"width), and (batch, 3, 4) with a depth too, but they are {theta.shape} and {shape}."
        )
    columns = _points(theta[(slice(None), *[None] * count)])
    space, order = (shape[0], *shape[2:], count), tuple(range(count + 2))
    return _affine_grid(*columns, *shape[2:], aligned=bool(align_corners), shape=space, order=order)
