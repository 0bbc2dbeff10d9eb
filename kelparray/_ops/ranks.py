"""What medians and quantiles share: finding elements by rank, and the values between them."""

from __future__ import annotations

import math
from types import ModuleType
from typing import Any, Literal, TypeVar, get_args

import numpy as np

from .._array import ArrayLike, RealArray, fused, needs_grad, new_array, ops
from .._core import (
    FLOAT64,
    INT64,
    AxisLike,
    DType,
    Select,
    Symbol,
    as_axes,
    computed_as,
    dense_layout,
    functions as fn,
    is_bool,
    is_complex,
    is_float,
)
from .._runtime import dispatch
from .creation import dtype_on
from .indexing import beside, size_from, take
from .sorting import sort

_SHORTEST_SELECTED = 2**14  # A shorter lane is sorted in fewer launches than a search takes.

_Values = TypeVar("_Values", RealArray, np.ndarray, Symbol)
QuantileMethod = Literal[
    "linear", "midpoint", "averaged_inverted_cdf", "interpolated_inverted_cdf", "hazen", "weibull",
    "median_unbiased", "normal_unbiased", "lower", "higher", "nearest", "inverted_cdf",
    "closest_observation",
]  # fmt: skip


def lanes_over(x: RealArray, axis: AxisLike, keepdims: bool) -> tuple[RealArray, tuple[int, ...]]:
    """`x` with the reduced axes made into one last axis, and a reduction's shape."""
    axes = as_axes(axis, x.ndim)
    kept = [a for a in range(x.ndim) if a not in axes]
    length = math.prod(x.shape[a] for a in axes)
    lanes = x.transpose([*kept, *axes]).reshape((*(x.shape[a] for a in kept), length))
    shape = tuple(1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a in kept)
    return lanes, shape


def ranked(lanes: RealArray, low: int, high: int) -> list[RealArray]:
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
def middle(low: Symbol, high: Symbol, largest: Symbol, *, odd: bool, dtype: DType) -> Symbol:
    low, high, largest = (x.astype(computed_as(dtype)) for x in (low, high, largest))
    return fn.where(fn.isnan(largest), largest, low if odd else (low + high) / 2).astype(dtype)


# Hyndman and Fan's plotting positions for the methods that interpolate.
_PLOTTING_POSITIONS = {
    "interpolated_inverted_cdf": (0, 1),
    "hazen": (0.5, 0.5),
    "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}
PICKING_METHODS = ("lower", "higher", "nearest", "inverted_cdf", "closest_observation")
_METHODS = get_args(QuantileMethod)


def quantile_place(q: _Values, n: _Values | int, method: str, on: ModuleType) -> _Values:
    """Where the quantiles lie among `n` sorted values. `on` has the functions for their type."""
    if method in _PLOTTING_POSITIONS:
        alpha, beta = _PLOTTING_POSITIONS[method]
        return n * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "inverted_cdf":
        return on.ceil(n * q - 1)
    if method == "averaged_inverted_cdf":
        return (on.ceil(n * q - 1) + on.floor(n * q)) / 2
    if method == "closest_observation":
        return on.rint(n * q) - 1
    place = (n - 1) * q
    if method == "midpoint":
        return (on.floor(place) + on.ceil(place)) / 2
    rounding = {"lower": "floor", "higher": "ceil", "nearest": "rint"}.get(method)
    return getattr(on, rounding)(place) if rounding else place


@fused
def between(low: Symbol, high: Symbol, weight: Symbol, largest: Symbol, *, dtype: DType) -> Symbol:
    low, high, weight = (x.astype(computed_as(dtype)) for x in (low, high, weight))
    # From the nearer end, so that the result is exact at both.
    value = fn.where(weight < 0.5, low + (high - low) * weight, high - (high - low) * (1 - weight))
    return fn.where(fn.isnan(largest), largest.astype(dtype), value.astype(dtype))


@fused
def _unless_nan(value: Symbol, largest: Symbol) -> Symbol:
    return fn.where(fn.isnan(largest), largest, value)


def quantile_dtype(name: str, x: RealArray, q: ArrayLike, method: str) -> DType:
    """The dtype of interpolated quantiles, once it is known that `method` suits `x`."""
    if method not in _METHODS:
        raise ValueError(f"{name}: the method is one of {', '.join(_METHODS)}, not {method!r}.")
    if is_complex(x.dtype) or (is_bool(x.dtype) and method not in PICKING_METHODS):
        raise TypeError(f"{name} needs real numbers, not {x.dtype}.")
    own = q.dtype if isinstance(q, RealArray) else np.asarray(q).dtype
    other = 1.0 if type(q) in (int, float) else own if is_float(own) else FLOAT64
    return dtype_on(x._bank, None, np.result_type(x.dtype, other))


def plain_quantile(
    name: str, x: RealArray, q: ArrayLike, whole: int, axis: AxisLike, method: str, keepdims: bool
) -> RealArray:
    """Quantiles of lanes that all count their every element. `whole` is the largest `q`."""
    dtype, wide = quantile_dtype(name, x, q, method), dtype_on(x._bank, None)
    on: Any = ops if isinstance(q, RealArray) else np
    q = on.asarray(q)
    inside = on.all((q >= 0) & (q <= whole))
    if not (inside if on is np else size_from(inside)):
        raise ValueError(f"{name}: q must lie between 0 and {whole}.")
    lanes, shape = lanes_over(x, axis, keepdims)
    if not (n := lanes.shape[-1]):
        raise IndexError(f"{name}: shape {x.shape} has no elements along axis {axis}.")
    place = on.clip(
        quantile_place(q.astype(FLOAT64 if on is np else wide) / whole, n, method, on), 0, n - 1
    )
    below = on.asarray(on.minimum(on.floor(place).astype(INT64), n - 1))
    picks = method in PICKING_METHODS
    above = below if picks else on.asarray(on.minimum(below + 1, n - 1))
    if on is np and not q.ndim:
        low, high, largest = ranked(lanes, int(below), int(above))
    else:
        ordered = sort(lanes).transpose([-1, *range(lanes.ndim - 1)])
        low, largest = take(ordered, below, 0), ordered[-1, ...]
        high = low if picks else take(ordered, above, 0)
    if picks:
        return _unless_nan(low, largest).reshape(q.shape + shape)
    weight = beside(x, on.asarray(place - on.floor(place)).astype(wide), name)
    weight = weight.reshape(q.shape + (1,) * largest.ndim)
    return between(low, high, weight, largest, dtype=dtype).reshape(q.shape + shape)
