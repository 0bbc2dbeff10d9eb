"""Medians and quantiles, with NaN or without it, and with weights."""

from __future__ import annotations

import math

import numpy as np

from .._array import ArrayLike, Out, RealArray, accepts_dim, flat_as_vector, fused, fused_reduce
from .._core import (
    FLOAT64,
    INT64,
    AxisLike,
    Failure,
    Symbol,
    as_axes,
    functions as fn,
    is_float,
    is_inexact,
)
from .creation import dtype_on, full, operand, operands
from .cumulative import cumsum
from .indexing import beside, take_along_axis
from .manipulation import broadcast_to
from .ranks import (
    PICKING_METHODS,
    QuantileMethod,
    between,
    lanes_over,
    middle,
    plain_quantile,
    quantile_dtype,
    quantile_place,
    ranked,
)
from .reducing import mean_dtype_for_out
from .searching import bisection_steps
from .sorting import argsort, sort
from .statistical import deliver

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

_BAD_Q = Failure(ValueError, "q must lie between 0 and 1 for a quantile, or 100 for a percentile.")
_BAD_WEIGHTS = Failure(
    ValueError, "A quantile's weights must be finite and not negative, and not all zero."
)


@accepts_dim
def median(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The middle value, or the mean of the middle two; NaN if there is one. `a` never changes."""
    x = operand(a)
    lanes, shape = lanes_over(x, axis, keepdims)
    own = x.dtype if is_inexact(x.dtype) else FLOAT64
    dtype = dtype_on(x._bank, mean_dtype_for_out(x, None, out), own)
    if not (n := lanes.shape[-1]):
        return deliver(full(shape, math.nan, dtype, device=x.device), out, "median")
    parts = ranked(lanes, (n - 1) // 2, n // 2)
    return deliver(middle(*parts, odd=n % 2 == 1, dtype=dtype).reshape(shape), out, "median")


@fused_reduce
def _count_numbers(x: Symbol) -> Symbol:
    return fn.over("sum", (~fn.isnan(x)).astype(INT64))


@fused
def _middle_places(count: Symbol) -> Symbol:
    return fn.maximum(count - 1 + fn.position(-1), 0) // 2


@fused
def _mean_of_middle(low: Symbol, high: Symbol, count: Symbol) -> Symbol:
    return fn.where(count % 2 == 1, low, middle(low, high, low, odd=False, dtype=low.dtype))


@accepts_dim
def nanmedian(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The median of the elements that are not NaN, or NaN if there are none."""
    x = operand(a)
    if not (is_inexact(x.dtype) and x.size):
        return median(x, axis, out, keepdims=keepdims)
    lanes, shape = lanes_over(x, axis, keepdims)
    count = _count_numbers(lanes, axes=(lanes.ndim - 1,))
    pair = take_along_axis(
        sort(lanes), _middle_places(count[..., None], shape=(*count.shape, 2)), -1
    )
    result = _mean_of_middle(pair[..., 0], pair[..., 1], count)
    return deliver(result.reshape(shape), out, "nanmedian")


def _fraction(q: Symbol, whole: int) -> Symbol:
    return fn.checked(q.astype(FLOAT64), (q >= 0) & (q <= whole), _BAD_Q) / whole


@fused
def _places(q: Symbol, count: Symbol, *, whole: int, method: str) -> tuple[Symbol, ...]:
    """The ranks on either side of a quantile of `count` values, and the upper one's weight."""
    n = count.astype(FLOAT64)
    place = fn.maximum(fn.minimum(quantile_place(_fraction(q, whole), n, method, fn), n - 1), 0)
    last = fn.maximum(count - 1, 0)
    below = fn.maximum(fn.minimum(fn.floor(place).astype(INT64), last), 0)
    return below, fn.minimum(below + 1, last), place - fn.floor(place)


def _without_nan(
    name: str, lanes: RealArray, q: ArrayLike, levels: RealArray, whole: int, method: str
) -> RealArray:
    """Each lane's quantiles along a last axis. A sort puts NaN after the numbers."""
    count = _count_numbers(lanes, axes=(lanes.ndim - 1,), keepdims=True)
    below, above, weight = _places(levels, count, whole=whole, method=method)
    ordered = sort(lanes)
    low = take_along_axis(ordered, below, -1)
    if method in PICKING_METHODS:
        return low
    dtype = quantile_dtype(name, lanes, q, method)
    return between(low, take_along_axis(ordered, above, -1), weight, low, dtype=dtype)


@fused
def _counted_weights(weights: Symbol, x: Symbol, *, skips_nan: bool) -> Symbol:
    weights = fn.checked(weights.astype(FLOAT64), ~(weights < 0), _BAD_WEIGHTS)
    return fn.where(fn.isnan(x), 0, weights) if skips_nan else weights


@fused
def _weighted_place(
    q: Symbol, running: Symbol, x: Symbol, n: Symbol, *, whole: int, steps: int, skips_nan: bool
) -> Symbol:
    """The first place in each row where the weight so far is some, and a share of at least `q`."""
    row, found = fn.position(0), fn.symbol(np.int64(0))
    total, rounding = running.at(row, n - 1), q.dtype if is_float(q.dtype) else FLOAT64
    level = _fraction(q, whole).astype(rounding)
    for step in reversed(range(steps)):
        last = found + (2**step - 1)
        share = (running.at(row, last) / total).astype(rounding)
        found = fn.where(((share < level) | (share == 0)) & (last < n - 1), last + 1, found)
    lost = fn.isnan(x.at(row, 0 if skips_nan else n - 1))
    valid = (total > 0) & fn.isfinite(total)
    return fn.checked(
        fn.where(lost, n - 1, found), valid | lost if skips_nan else valid, _BAD_WEIGHTS
    )


def _weighted(
    lanes: RealArray, weights: RealArray, levels: RealArray, whole: int, skips_nan: bool
) -> RealArray:
    n, count = lanes.shape[-1], math.prod(lanes.shape[:-1])
    rows = lanes.reshape(count, n)
    order = argsort(rows)
    ordered = take_along_axis(rows, order, 1)
    weights = take_along_axis(weights.detach().reshape(count, n), order, 1)
    running = cumsum(_counted_weights.raw(weights, ordered, skips_nan=skips_nan), 1)
    steps, shape = bisection_steps(n), (count, levels.size)
    places = _weighted_place(
        levels, running, ordered, n, whole=whole, steps=steps, skips_nan=skips_nan, shape=shape
    )
    return take_along_axis(ordered, places, 1).reshape(*lanes.shape[:-1], levels.size)


def _spread_weights(name: str, weights: RealArray, x: RealArray, axis: AxisLike) -> RealArray:
    if weights.shape == x.shape:
        return weights
    axes = as_axes(axis, x.ndim)
    if axis is None or weights.shape != tuple(x.shape[a] for a in axes):
        raise (TypeError if axis is None else ValueError)(
            f"{name}: weights of shape {weights.shape} fit neither shape {x.shape} nor its axis "
            f"{axis}."
        )
    weights = weights.transpose(np.argsort(axes).tolist())
    lengths = [n if a in axes else 1 for a, n in enumerate(x.shape)]
    return broadcast_to(weights.reshape(lengths), x.shape)


def _quantile(
    name: str,
    a: ArrayLike,
    q: ArrayLike,
    axis: AxisLike,
    method: str,
    keepdims: bool,
    weights: ArrayLike | None,
) -> RealArray:
    q = flat_as_vector(q)
    x, weights = (operand(a), None) if weights is None else operands(a, weights)
    whole, skips_nan = 100 if "percentile" in name else 1, name.startswith("nan")
    x = operand(a, q) if isinstance(q, RealArray) and weights is None else x
    if weights is None and not (skips_nan and (is_float(x.dtype) or not x.size)):
        return plain_quantile(name, x, q, whole, axis, method, keepdims)
    dtype = quantile_dtype(name, x, q, method)
    if weights is not None and method != "inverted_cdf":
        raise ValueError(f'{name}: weights need method="inverted_cdf", not {method!r}.')
    given = q if isinstance(q, RealArray) else np.asarray(q)
    if isinstance(given, np.ndarray):
        if not np.all((given >= 0) & (given <= whole)):
            raise ValueError(f"{name}: q must lie between 0 and {whole}.")
        given = given.astype(dtype_on(x._bank, None, given.dtype))
    levels = beside(x, given, name).reshape(-1)
    lanes, shape = lanes_over(x, axis, keepdims)
    if not lanes.shape[-1]:
        if not skips_nan:
            raise IndexError(f"{name}: shape {x.shape} has no elements along axis {axis}.")
        return full(given.shape + shape, math.nan, dtype, device=x.device)
    if weights is None:
        found = _without_nan(name, lanes, q, levels, whole, method)
    else:
        spread = lanes_over(_spread_weights(name, weights, x, axis), axis, keepdims)[0]
        found = _weighted(lanes, spread, levels, whole, skips_nan)
    return found.transpose([-1, *range(found.ndim - 1)]).reshape(given.shape + shape)


@accepts_dim
def quantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The values below which the fractions `q` of `a` lie, by any of NumPy's methods.

    The axes of `q` come first in the result. A list for `q` is uploaded, as an index is.
    `weights` need the method "inverted_cdf".
    """
    return deliver(_quantile("quantile", a, q, axis, method, keepdims, weights), out, "quantile")


@accepts_dim
def percentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """`quantile`, with `q` from 0 to 100."""
    return deliver(
        _quantile("percentile", a, q, axis, method, keepdims, weights), out, "percentile"
    )


@accepts_dim
def nanquantile(
    a: ArrayLike,
    q: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """`quantile` of the elements that are not NaN, or NaN if there are none."""
    return deliver(
        _quantile("nanquantile", a, q, axis, method, keepdims, weights), out, "nanquantile"
    )


@accepts_dim
def nanpercentile(
    a: ArrayLike,
    q: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    overwrite_input: bool = False,
    method: QuantileMethod = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """`nanquantile`, with `q` from 0 to 100."""
    return deliver(
        _quantile("nanpercentile", a, q, axis, method, keepdims, weights), out, "nanpercentile"
    )
