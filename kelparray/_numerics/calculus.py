"""Derivatives, integrals and interpolation of sampled functions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from .. import _ops as xp
from .._array import (
    NUMBER_TYPES,
    ArrayLike,
    RealArray,
    accepts_dim,
    fused,
    fused_reduce,
    needs_grad,
)
from .._core import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    AxisLike,
    DType,
    Failure,
    RealNumber,
    Symbol,
    as_axes,
    as_axis,
    broadcast_shape,
    common_dtype,
    computed_as,
    functions as fn,
    is_bool,
    is_complex,
    is_inexact,
    is_whole,
)
from .._ops import along, dtype_on, halvings, last_not_above, operand, operands

__all__ = ["ediff1d", "gradient", "interp", "piecewise", "trapezoid", "unwrap"]

_NO_PERIOD = Failure(ValueError, "interp: the period must not be zero.")


def _beside(x: RealArray, value: Any) -> Any:
    """A number or None as it is, and anything else as an operand to go with `x`."""
    return value if value is None or type(value) in NUMBER_TYPES else operands(x, value)[1]


@fused
def _slope(before: Symbol, after: Symbol, run: Symbol, *, dtype: DType) -> Symbol:
    wide = computed_as(dtype)
    return ((after.astype(wide) - before.astype(wide)) / run).astype(dtype)


@fused
def _parabola_slope(
    a: Symbol, b: Symbol, c: Symbol, h: Symbol, k: Symbol, even: Symbol, *, at: int, dtype: DType
) -> Symbol:
    """The slope at point `at` of the parabola through three points, which are h and k apart."""
    a, b, c = (value.astype(computed_as(dtype)) for value in (a, b, c))
    if at == 1:  # On an even grid the middle value has no part, even if it is NaN.
        b = fn.where(even & ~fn.isfinite(b), a, b)
    first, second = (b - a) / h, (c - b) / k
    if at == 0:
        return (first - (second - first) * (h / (h + k))).astype(dtype)
    if at == 2:
        return (second + (second - first) * (k / (h + k))).astype(dtype)
    # This is zero on an even grid, but its gradient for the coordinates is not.
    skew = (first - second) * ((k - h) / (h + k))
    central = (c - a) / (h + k) + fn.where(fn.isfinite(skew), skew, 0)
    return fn.where(even, central, (first * k + second * h) / (h + k)).astype(dtype)


def _derivative(f: RealArray, spacing: Any, axis: int, order: int) -> RealArray:
    n = f.shape[axis]
    if n <= order:
        raise ValueError(
            f"gradient: edge_order={order} needs {order + 1} points, but axis {axis} has {n}."
        )
    dtype = f.dtype if is_inexact(f.dtype) else dtype_on(f._bank, None)
    result = xp.empty_like(f, dtype=dtype)
    steps = None
    if getattr(spacing, "ndim", 0):
        if spacing.shape != (n,):
            raise ValueError(
                f"gradient: axis {axis} has {n} points, but its coordinates have shape "
                f"{spacing.shape}."
            )
        if is_whole(spacing.dtype):
            spacing = spacing.astype(dtype_on(f._bank, None))
        steps = xp.diff(spacing).reshape((n - 1,) + (1,) * (f.ndim - 1 - axis))
    elif type(spacing) is int:
        spacing = float(spacing)
    even = steps is None or xp.all(steps == steps[:1])

    def points(start: int, count: int, length: int = 1) -> list[Any]:
        """`count` neighbours from `start` on, and then the steps between them."""
        starts = range(start, start + count)
        gaps = [spacing if steps is None else steps[i : i + length] for i in starts[:-1]]
        return [*(along(f, axis, i, i + length) for i in starts), *gaps]

    inner = along(result, axis, 1, n - 1)
    if steps is None:
        _slope(along(f, axis, 0, -2), along(f, axis, 2, n), 2.0 * spacing, dtype=dtype, out=inner)
    else:
        _parabola_slope(*points(0, 3, n - 2), even, at=1, dtype=dtype, out=inner)
    for place, start, at in ((0, 0, 0), (n - 1, n - 1 - order, 2)):
        end = along(result, axis, place, place + 1)
        if order == 1:
            _slope(*points(start, 2), dtype=dtype, out=end)
        else:
            _parabola_slope(*points(start, 3), True, at=at, dtype=dtype, out=end)
    return result


@accepts_dim
def gradient(
    f: ArrayLike,
    *varargs: ArrayLike,
    axis: AxisLike = None,
    edge_order: int = 1,
    dim: AxisLike = None,
) -> RealArray | tuple[RealArray, ...]:
    """The derivative of samples by central differences; a tuple of them for several axes.

    >>> ka.gradient([1, 4, 9, 16]).tolist()
    [3.0, 4.0, 6.0, 7.0]

    `varargs` is one spacing, or for each axis a spacing or a vector of coordinates. At the ends
    the differences are one-sided, of order `edge_order`.
    """
    f = operand(f)
    axes, spacings = as_axes(axis, f.ndim), [_beside(f, value) for value in varargs] or [1.0]
    if len(spacings) == 1 and not getattr(spacings[0], "ndim", 0):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient: there are {len(varargs)} spacings for {len(axes)} axes.")
    if edge_order not in (1, 2):
        raise ValueError(f"gradient: edge_order is 1 or 2, not {edge_order!r}.")
    if is_bool(f.dtype):
        raise TypeError("gradient: bool values cannot be subtracted. Convert with astype() first.")
    results = tuple(_derivative(f, *pair, edge_order) for pair in zip(spacings, axes, strict=True))
    return results[0] if len(results) == 1 else results


@fused_reduce
def _trapezoids(left: Symbol, right: Symbol, width: Symbol) -> Symbol:
    return fn.over("sum", width * (right + left) / 2.0)


@accepts_dim
def trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    dx: ArrayLike = 1.0,
    axis: SupportsIndex = -1,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The integral along an axis by the trapezoid rule, of samples at `x` or `dx` apart."""
    y, x = (operand(y), None) if x is None else operands(y, x)
    back = as_axis(axis, y.ndim) - y.ndim
    if x is None:
        widths = _beside(y, dx)
    elif x.ndim == 1:
        widths = xp.diff(x).reshape((max(x.size - 1, 0),) + (1,) * (-1 - back))
    else:
        widths = xp.diff(x, axis=axis)
    left, right = along(y, y.ndim + back, 0, -1), along(y, y.ndim + back, 1, None)
    shape = broadcast_shape([left.shape, getattr(widths, "shape", ())], "trapezoid")
    return _trapezoids(left, right, widths, axes=(as_axis(axis, len(shape)),))


@fused
def _unwrapping(before: Symbol, after: Symbol, period: Symbol, limit: Symbol) -> Symbol:
    """What to add to a step, to bring it within half a period."""
    step = after - before
    whole = is_whole(common_dtype(step, period))
    half = period // 2 if whole else period / 2
    wrapped = (step + half) % period - half
    tied = (wrapped == -half) & (step > 0)
    wrapped = fn.where(tied & (period % 2 == 0) if whole else tied, half, wrapped)
    return fn.where(abs(step) < limit, 0, wrapped - step)


@accepts_dim
def unwrap(
    p: ArrayLike,
    discont: RealNumber | None = None,
    axis: SupportsIndex = -1,
    *,
    period: RealNumber | RealArray = 2 * math.pi,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """Phases with whole periods added, so that no step exceeds `discont` or half a period."""
    p = operand(p)
    axis, limit = as_axis(axis, p.ndim), period / 2 if discont is None else discont
    before, after = along(p, axis, 0, -1), along(p, axis, 1, None)
    corrections = _unwrapping(before.detach(), after.detach(), period, limit)
    result = p.astype(corrections.dtype)
    along(result, axis, 1, None)[...] = after + xp.cumsum(corrections, axis)
    return result


def ediff1d(
    ary: ArrayLike, to_end: ArrayLike | None = None, to_begin: ArrayLike | None = None
) -> RealArray:
    """The differences between neighbours of the flattened array, with values put at either end."""
    x = operand(ary).reshape(-1)

    def extra(name: str, given: ArrayLike | None) -> list[RealArray]:
        if given is None:
            return []
        values = operands(x, given)[1]
        if not np.can_cast(values.dtype, x.dtype, "same_kind"):
            raise TypeError(f"ediff1d: {name} is {values.dtype}, which {x.dtype} cannot hold.")
        return [values.astype(x.dtype, copy=False).reshape(-1)]

    parts = [*extra("to_begin", to_begin), x[1:] - x[:-1], *extra("to_end", to_end)]
    return xp.concat(parts) if len(parts) > 1 else parts[0]


def _on_line(x: Symbol, x0: Symbol, x1: Symbol, f0: Symbol, f1: Symbol) -> Symbol:
    if is_complex(f0.dtype):
        parts = (_on_line(x, x0, x1, part(f0), part(f1)) for part in (fn.real, fn.imag))
        return fn.make_complex(*parts)
    slope = (f1 - f0) / fn.where(x1 == x0, 1, x1 - x0)
    value, from_end = slope * (x - x0) + f0, slope * (x - x1) + f1
    # An infinite value at one end makes NaN of the sum that starts there.
    rescued = fn.where((x == x0) | (fn.isnan(from_end) & (f0 == f1)), f0, from_end)
    return fn.where(fn.isnan(value) & ~fn.isnan(x), rescued, value)


@fused
def _neighbours(x: Symbol, knots: Symbol, length: Symbol, *, steps: int) -> tuple[Symbol, Symbol]:
    below = last_not_above(knots, length, x, steps)
    return below, fn.where(x < knots.at(0), 0, fn.minimum(below + 1, length - 1))


@fused
def _interpolated(
    x: Symbol, x0: Symbol, x1: Symbol, f0: Symbol, f1: Symbol, *ends: Symbol | None, lone: bool
) -> Symbol:
    """Beyond an end, both neighbours are the point at that end."""
    x = x.astype(x0.dtype)
    left, right = (f0 if end is None else end.astype(f0.dtype) for end in ends)
    below, above = x < x0, x > x1
    inside = f0 if lone else _on_line(fn.where(below | above, x0, x), x0, x1, f0, f1)
    return fn.where(below, left, fn.where(above, right, inside))


@fused
def _interp(
    x: Symbol, knots: Symbol, values: Symbol, n: Symbol, *ends: Symbol, steps: int, lone: bool
) -> Symbol:
    i, j = _neighbours(x, knots, n, steps=steps)
    return _interpolated(x, knots.at(i), knots.at(j), values.at(i), values.at(j), *ends, lone=lone)


def interp(
    x: ArrayLike,
    xp: ArrayLike,
    fp: ArrayLike,
    left: ArrayLike | None = None,
    right: ArrayLike | None = None,
    period: RealNumber | RealArray | None = None,
) -> RealArray:
    """The values at `x` of the straight lines between the points (xp, fp), where `xp` ascends.

    >>> ka.interp([0.5, 9], [0, 1], [10, 20]).tolist()
    [15.0, 20.0]

    Beyond the ends it gives `left` and `right`, by default the end values. With a `period`, all
    positions are taken modulo that, and `xp` may be in any order.
    """
    x, xp, fp = operands(x, xp, fp)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, and not empty, but their shapes are "
            f"{xp.shape} and {fp.shape}."
        )
    if is_complex(x.dtype) or is_complex(xp.dtype):
        raise TypeError(f"interp: x and xp must be real, not {x.dtype} and {xp.dtype}.")
    dtype = dtype_on(x._bank, None, COMPLEX128 if is_complex(fp.dtype) else FLOAT64)
    knots, values = xp.astype(dtype_on(x._bank, None), copy=False), fp.astype(dtype, copy=False)
    if period is not None:
        return _between_knots(*_one_period(x, knots, values, _length_of(period, knots)), None, None)
    return _between_knots(x, knots, values, _beside(x, left), _beside(x, right))


@fused
def _valid_period(period: Symbol, *, dtype: DType) -> Symbol:
    return fn.checked(abs(period.astype(dtype)), period != 0, _NO_PERIOD)


def _length_of(period: RealNumber | RealArray, knots: RealArray) -> float | RealArray:
    if isinstance(period, RealArray) and (period.is_gpu or not knots.is_gpu or needs_grad(period)):
        return _valid_period(period.reshape(()), dtype=knots.dtype)
    if period == 0:
        raise ValueError(str(_NO_PERIOD))
    return abs(float(period))


def _one_period(
    x: RealArray, knots: RealArray, values: RealArray, period: float | RealArray
) -> tuple[RealArray, RealArray, RealArray]:
    """Everything moved into the first period, with one more point on either side of it."""
    knots = knots % period
    order = xp.argsort(knots)
    knots, values = knots[order], values[order]
    return (
        x.astype(knots.dtype, copy=False) % period,
        xp.concat([knots[-1:] - period, knots, knots[:1] + period]),
        xp.concat([values[-1:], values, values[:1]]),
    )


def _between_knots(x: RealArray, knots: RealArray, values: RealArray, *ends: Any) -> RealArray:
    n, steps = knots.size, halvings(knots.size)
    if not needs_grad(knots, values):
        return _interp(x, knots, values, n, *ends, steps=steps, lone=n == 1)
    places = _neighbours(x, knots, n, steps=steps)
    points = [xp.take(source, place) for source in (knots, values) for place in places]
    return _interpolated(x, *points, *ends, lone=n == 1)


def piecewise(
    x: ArrayLike,
    condlist: ArrayLike,
    funclist: Sequence[ArrayLike | Callable[..., ArrayLike]],
    *args: object,
    **kw: object,
) -> RealArray:
    """Each of `funclist`, a value or a function, where its condition holds; later ones win.

    One more entry serves where none holds, and otherwise that is zero. A function gets just its
    own elements, and then `args` and `kw`, so the call waits to learn how many those are.
    """
    x = operand(x)
    masks = operands(x, condlist)[1].astype(BOOL, copy=False)
    conditions = [masks] if masks.ndim <= min(x.ndim, 1) else list(xp.unstack(masks))
    if len(funclist) == len(conditions) + 1:
        conditions.append(~xp.any(xp.stack(conditions), axis=0))
    if len(funclist) != len(conditions):
        raise ValueError(
            f"piecewise: {len(conditions)} conditions need as many functions or one more, not "
            f"{len(funclist)}."
        )
    result = xp.zeros_like(x)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not callable(piece):
            result[condition] = piece
        elif (chosen := x[condition]).size:
            result[condition] = piece(chosen, *args, **kw)
    return result
