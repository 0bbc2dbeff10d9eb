"""Sorting, and the statistics that need it."""

from __future__ import annotations

import math
from types import ModuleType
from typing import Any, Literal, SupportsIndex, get_args

import numpy as np

from .._array import ArrayLike, Out, RealArray, accepts_dim, fused, needs_grad, new_array, ops
from .._core import (
    FLOAT64,
    INT64,
    AxisLike,
    DType,
    Select,
    Sort,
    Symbol,
    as_axes,
    as_axis,
    computed_as,
    dense_layout,
    functions as fn,
    is_bool,
    is_complex,
    is_float,
    is_inexact,
)
from .._runtime import dispatch
from .creation import dtype_on, full, operand
from .indexing import beside, record_along, size_from, take
from .statistical import deliver

__all__ = ["argsort", "median", "percentile", "quantile", "sort"]

_SHORTEST_SELECTED = 2**14  # A shorter lane is sorted in fewer launches than a search takes.

SortKind = Literal["quicksort", "mergesort", "heapsort", "stable"]
QuantileMethod = Literal[
    "linear", "midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf", "hazen", "weibull",
    "median_unbiased", "normal_unbiased", "lower", "higher", "nearest", "inverted_cdf",
    "closest_observation",
]  # fmt: skip


def run_sort(x: RealArray, axis: int, op: Sort) -> list[RealArray]:
    """The outputs of `op` along `axis`. The sorted values have no gradient."""
    order = (*(a for a in range(x.ndim) if a != axis), axis)
    dtypes = [x.dtype] * op.values + [INT64] * op.positions
    results = [new_array(x._bank, dense_layout(dtype, x.shape, order)) for dtype in dtypes]
    source, *outputs = (
        RealArray(a._storage, a._layout.permuted(order), a._offset) for a in (x, *results)
    )
    dispatch(op, (source,), outputs, (), "sort" if op.values else "argsort")
    return results


def _lanes(
    x: ArrayLike, axis: SupportsIndex | None, kind: SortKind | None, name: str
) -> tuple[RealArray, int]:
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"{name}: {kind!r} is not one of NumPy's kinds of sort. Leave it out.")
    x = operand(x)
    return (x.reshape(-1), 0) if axis is None else (x, as_axis(axis, x.ndim))


@accepts_dim
def sort(
    x: ArrayLike,
    /,
    axis: SupportsIndex | None = -1,
    kind: SortKind | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """A copy sorted along `axis`, or flattened if that is None. NaN counts as the largest value.

    >>> ka.sort([3, 1, 2], descending=True).tolist()
    [3, 2, 1]

    Every sort is stable, whatever `kind` and `stable` say.
    """
    x, axis = _lanes(x, axis, kind, "sort")
    result, *positions = run_sort(x, axis, Sort(bool(descending), True, bool(needs_grad(x))))
    if positions:
        record_along("sort", result, x, positions[0], axis, unique=True)
    return result


@accepts_dim
def argsort(
    x: ArrayLike,
    /,
    axis: SupportsIndex | None = -1,
    kind: SortKind | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The positions that sort `x` along `axis`. Equal elements keep their order."""
    x = operand(x)
    x, axis = _lanes(x if x.ndim else x.reshape(1), axis, kind, "argsort")
    return run_sort(x, axis, Sort(bool(descending), False, True))[0]


def _lanes_over(x: RealArray, axis: AxisLike, keepdims: bool) -> tuple[RealArray, tuple[int, ...]]:
    """`x` with the reduced axes made into one last axis, and a reduction's shape."""
    axes = as_axes(axis, x.ndim)
    kept = [a for a in range(x.ndim) if a not in axes]
    length = math.prod(x.shape[a] for a in axes)
    lanes = x.transpose([*kept, *axes]).reshape((*(x.shape[a] for a in kept), length))
    shape = tuple(1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a in kept)
    return lanes, shape


def _ranked(lanes: RealArray, low: int, high: int) -> list[RealArray]:
    """Each lane's elements at two places of its sorted order, and one that is NaN if any is."""
    if lanes.shape[-1] < _SHORTEST_SELECTED or is_complex(lanes.dtype) or needs_grad(lanes):
        ordered = sort(lanes)
        return [ordered[..., place] for place in (low, high, -1)]
    ranks = tuple(dict.fromkeys((low, high)))
    found = new_array(lanes._bank, dense_layout(lanes.dtype, (*lanes.shape[:-1], len(ranks))))
    dispatch(Select(ranks), (lanes,), (found,), (), "median")
    first = found[..., 0]
    return [first, found[..., -1], lanes.max(axis=-1) if is_float(lanes.dtype) else first]


@fused
def _middle(low: Symbol, high: Symbol, largest: Symbol, *, odd: bool, dtype: DType) -> Symbol:
    low, high, largest = (x.astype(computed_as(dtype)) for x in (low, high, largest))
    return fn.where(fn.isnan(largest), largest, low if odd else (low + high) / 2).astype(dtype)


@accepts_dim
def median(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    out: Out = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The middle value, or the mean of the middle two; NaN if there is one. `x` never changes."""
    x = operand(x)
    lanes, shape = _lanes_over(x, axis, keepdims)
    dtype = dtype_on(x._bank, None, x.dtype if is_inexact(x.dtype) else FLOAT64)
    if not (n := lanes.shape[-1]):
        return deliver(full(shape, math.nan, dtype, device=x.device), out, "median")
    parts = _ranked(lanes, (n - 1) // 2, n // 2)
    return deliver(_middle(*parts, odd=n % 2 == 1, dtype=dtype).reshape(shape), out, "median")


# Hyndman and Fan's plotting positions for the methods that interpolate.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
_PICKING_METHODS = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
_METHODS = get_args(QuantileMethod)


def _place(
    q: RealArray | np.ndarray, n: int, method: str, on: ModuleType
) -> RealArray | np.ndarray:
    """Where the quantiles lie among `n` sorted values. `on` is NumPy or our own namespace."""
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        return n * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "inverted_cdf":
        return on.ceil(n * q - 1)
    if method == "averaged_inverted_cdf":
        return (on.ceil(n * q - 1) + on.floor(n * q)) / 2
    if method == "closest_observation":
        return on.round(n * q) - 1
    place = (n - 1) * q
    if method == "midpoint":
        return (on.floor(place) + on.ceil(place)) / 2
    rounding = {"lower": "floor", "higher": "ceil", "nearest": "round"}.get(method)
    return getattr(on, rounding)(place) if rounding else place


@fused
def _between(low: Symbol, high: Symbol, weight: Symbol, largest: Symbol, *, dtype: DType) -> Symbol:
    low, high, weight = (x.astype(computed_as(dtype)) for x in (low, high, weight))
    # From the nearer end, so that the result is exact at both.
    value = fn.where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))
    return fn.where(fn.isnan(largest), largest.astype(dtype), value.astype(dtype))


@fused
def _unless_nan(value: Symbol, largest: Symbol) -> Symbol:
    return fn.where(fn.isnan(largest), largest, value)


def _quantile(
    name: str, x: RealArray, q: ArrayLike, whole: int, axis: AxisLike, method: str, keepdims: bool
) -> RealArray:
    if method not in _METHODS:
        raise ValueError(f"{name}: the method is one of {', '.join(_METHODS)}, not {method!r}.")
    if is_complex(x.dtype) or (is_bool(x.dtype) and method not in _PICKING_METHODS):
        raise TypeError(f"{name} needs real numbers, not {x.dtype}.")
    on: Any = ops if isinstance(q, RealArray) else np
    weak = type(q) in (int, float)
    q = on.asarray(q)
    dtype = np.result_type(x.dtype, 1.0 if weak else (q.dtype if is_float(q.dtype) else FLOAT64))
    dtype, wide = dtype_on(x._bank, None, dtype), dtype_on(x._bank, None)
    inside = on.all((q >= 0) & (q <= whole))
    if not (inside if on is np else size_from(inside)):
        raise ValueError(f"{name}: q must lie between 0 and {whole}.")
    lanes, shape = _lanes_over(x, axis, keepdims)
    if not (n := lanes.shape[-1]):
        raise IndexError(f"{name}: shape {x.shape} has no elements along axis {axis}.")
    place = on.clip(
        _place(q.astype(FLOAT64 if on is np else wide) / whole, n, method, on), 0, n - 1
    )
    below = on.asarray(on.minimum(on.floor(place).astype(INT64), n - 1))
    picks = method in _PICKING_METHODS
    above = below if picks else on.asarray(on.minimum(below + 1, n - 1))
    if on is np and not q.ndim:
        low, high, largest = _ranked(lanes, int(below), int(above))
    else:
        ordered = sort(lanes).transpose([-1, *range(lanes.ndim - 1)])
        low, largest = take(ordered, below, 0), ordered[-1, ...]
        high = low if picks else take(ordered, above, 0)
    if picks:
        return _unless_nan(low, largest).reshape(q.shape + shape)
    weight = beside(x, on.asarray(place - on.floor(place)).astype(wide), name)
    weight = weight.reshape(q.shape + (1,) * largest.ndim)
    return _between(low, high, weight, largest, dtype=dtype).reshape(q.shape + shape)


@accepts_dim
def quantile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The values below which the fractions `q` of `x` lie, by any of NumPy's methods.

    The axes of `q` come first in the result. A list for `q` is uploaded, as an index is.
    """
    return deliver(_quantile("quantile", operand(x), q, 1, axis, method, keepdims), out, "quantile")


@accepts_dim
def percentile(
    x: ArrayLike,
    /,
    q: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """`quantile`, with `q` from 0 to 100."""
    result = _quantile("percentile", operand(x), q, 100, axis, method, keepdims)
    return deliver(result, out, "percentile")
