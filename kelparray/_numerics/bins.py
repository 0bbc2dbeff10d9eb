"""A histogram's bins: their edges, and counting what falls between them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .. import _ops as xp
from .._array import NUMBER_TYPES, ArrayLike, RealArray, fused, fused_reduce, needs_grad
from .._core import (
    COMPLEX128,
    FLOAT64,
    INT32,
    INT64,
    DType,
    Failure,
    RealNumber,
    Symbol,
    common_dtype,
    computed_as,
    functions as fn,
    is_complex,
    is_float,
    is_integer,
    is_whole,
    is_widened,
)
from .._ops import Picking, dtype_on, halvings, last_not_above, operands, scatter, size_from

Range: TypeAlias = Sequence[ArrayLike] | RealArray | np.ndarray | None
_MOST_EVEN_BINS = 2**19  # Beyond, float32's rounding nears half a bin.
NOT_FINITE = Failure(
    ValueError, "histogram: the range is not finite. Leave NaN and infinity out, or give range=."
)
_BACKWARDS = Failure(ValueError, "histogram: the range must not end below its start.")
_TOO_NARROW = Failure(
    ValueError, "histogram: the range cannot be cut into that many bins in this dtype. Use fewer."
)
_UNORDERED = Failure(ValueError, "histogram: the edges in bins must not decrease.")


class Bins(NamedTuple):
    """The edges along one axis; and what they were spaced between, if arithmetic finds a bin."""

    edges: RealArray
    ends: Sequence[RealArray | RealNumber | None] = (None, None)


@fused_reduce
def _extremes(x: Symbol) -> tuple[Symbol, Symbol]:
    return fn.over("min", x), fn.over("max", x)


def outer_edges(name: str, x: RealArray, limits: Range) -> list[Any]:
    """The first and last edge, each a number or a 0-d array."""
    if limits is None:
        if not x.size:
            return [0, 1]
        return [xp.min(x), xp.max(x)] if needs_grad(x) else list(_extremes(x, axes=(0,)))
    if len(limits) != 2:
        raise ValueError(f"{name}: a range has two ends, not {len(limits)}.")
    ends: list[Any] = [
        end if type(end) in NUMBER_TYPES else operands(x, end)[1].reshape(()) for end in limits
    ]
    known = not any(isinstance(end, RealArray) for end in ends)
    if known and not (ends[0] <= ends[1] and all(map(math.isfinite, ends))):
        raise ValueError(f"{name}: the range must be finite and ascending, not {tuple(ends)}.")
    return ends


def _inexact(dtype: DType) -> DType:
    return dtype if is_float(dtype) else FLOAT64


def _rounded(value: Symbol) -> Symbol:
    """Kernels hold float16 in more precision, and NumPy rounds it after every step."""
    return value.astype(computed_as(value.dtype)).astype(value.dtype)


def _apart(first: Symbol, last: Symbol) -> tuple[Symbol, Symbol]:
    """A range's ends as floats, moved apart if they are equal."""
    dtype = _inexact(common_dtype(first, last))
    first, last = first.astype(dtype), last.astype(dtype)
    margin = fn.where(first == last, 0.5, 0.0)
    return _rounded(first - margin), _rounded(last + margin)


def _inner_edge(i: Symbol, first: Symbol, last: Symbol, count: Symbol) -> Symbol:
    """It rounds exactly as NumPy's `linspace` does, which decides the bins of values on edges."""
    step = _rounded(_rounded(last - first) / count.astype(first.dtype))
    return _rounded(_rounded(i.astype(first.dtype) * step) + first)


@fused
def _even_edges(first: Symbol, last: Symbol, count: Symbol, *, data: DType | None) -> Symbol:
    """Given the dtype of the `data`, they have that too, and must all differ."""
    kinds = [end.weak(0) if end.weak else end.dtype for end in (first, last)]
    first, last = _apart(first, last)
    dtype = first.dtype if data is None else _inexact(np.result_type(*kinds, data))

    def edge(i: Symbol) -> Symbol:
        return fn.where(i >= count, last, _inner_edge(i, first, last, count)).astype(dtype)

    i, finite = fn.position(0), fn.isfinite(first) & fn.isfinite(last)
    value = fn.checked(fn.checked(edge(i), finite, NOT_FINITE), ~(first > last), _BACKWARDS)
    if data is None:
        return value
    return fn.checked(value, (i == count) | (edge(i) < edge(i + 1)) | ~finite, _TOO_NARROW)


@fused
def _given_edges(edges: Symbol) -> Symbol:
    i = fn.position(0)
    return fn.checked(edges, (i == 0) | ~(edges.at(i - 1) > edges), _UNORDERED)


def is_count(bins: object) -> bool:
    """Whether `bins` is one number, and not a sequence."""
    return getattr(bins, "ndim", None) == 0 or not hasattr(bins, "__len__")


def bins_for(name: str, x: RealArray, bins: Any, limits: Range, alone: bool) -> Bins:
    """The bins for a vector. If it is `alone`, and no axis of a grid, edges take its dtype."""
    if is_complex(x.dtype):
        raise TypeError(f"{name} needs real numbers, not {x.dtype}.")
    if not is_count(bins):
        edges = operands(x, bins)[1]
        if edges.ndim != 1 or not edges.size or is_complex(edges.dtype):
            raise ValueError(
                f"{name}: edges must be a vector of one or more real numbers, not {edges.dtype} "
                f"of shape {edges.shape}."
            )
        return Bins(_given_edges(edges))
    try:
        is_word = isinstance(bins, RealArray) and is_integer(bins.dtype)
        count = size_from(bins) if is_word else operator.index(bins)
    except TypeError:
        raise TypeError(f"{name}: a number of bins must be an integer, not {bins!r}.") from None
    if count < 1:
        raise ValueError(f"{name}: there must be at least one bin, not {count}.")
    ends = outer_edges(name, x, limits)
    data = x.dtype if alone else None
    edges = _even_edges(*ends, count, data=data, shape=(count + 1,), bank=x._bank)
    coarse = any(is_widened(getattr(v, "dtype", FLOAT64)) for v in (edges, *ends))
    return Bins(edges, ends) if alone and not coarse and count <= _MOST_EVEN_BINS else Bins(edges)


def _even_bin(x: Symbol, edges: Symbol, count: Symbol, *ends: Symbol) -> Symbol:
    """Arithmetic finds the nearest edge, and a comparison with it settles the side."""
    first, last, x = edges.at(0), edges.at(count), x.astype(edges.dtype)
    span, inside = last - first, (x >= first) & (x <= last)
    boost = fn.where(span < 2.0**-64, 2.0**64, 1.0)  # Or a tiny span's reciprocal would overflow.
    scaled = (x - first) * boost * (count / (span * boost))
    nearest = fn.where(inside, scaled + 0.5, 0).astype(INT32)
    # Reading the edge instead would cost the cpu family its vectors, and six times the time.
    edge = _inner_edge(nearest, *_apart(*ends), count).astype(x.dtype)
    found = nearest - ((x < edge) | (nearest >= count)).astype(INT32)
    return fn.where(inside, found, -1).astype(INT64)


def _searched_bin(x: Symbol, edges: Symbol, count: Symbol, steps: int) -> Symbol:
    inside = (x >= edges.at(0)) & (x <= edges.at(count)) & (count > 0)
    return fn.where(inside, last_not_above(edges, count, x, steps), -1)


@fused
def _places(total: Symbol, *axes: Symbol, steps: tuple[int, ...]) -> Symbol:
    """Each point's flat bin, or else `total`. An axis is (values, edges, count, *ends)."""
    each = [axes[i : i + 5] for i in range(0, len(axes), 5)]
    found = [
        _searched_bin(x, edges, count, n) if ends[0] is None else _even_bin(x, edges, count, *ends)
        for (x, edges, count, *ends), n in zip(each, steps, strict=True)
    ]
    flat, outside = found[0], found[0] < 0
    for place, (_, _, count, *_) in zip(found[1:], each[1:], strict=True):
        flat, outside = flat * count + place, outside | (place < 0)
    return fn.where(outside, total, flat)


def tally(
    columns: Sequence[RealArray], grid: Sequence[Bins], weights: RealArray | None
) -> RealArray:
    """How many points, or how much weight, each cell of the grid holds, in the widest dtype."""
    x, shape = columns[0], tuple(bins.edges.size - 1 for bins in grid)
    if weights is None:
        weights = xp.full((), 1, INT64, device=x.device)
    else:
        wide = INT64 if is_whole(weights.dtype) else FLOAT64
        wide = COMPLEX128 if is_complex(weights.dtype) else wide
        weights = weights.astype(dtype_on(x._bank, None, wide), copy=False)
    total = math.prod(shape)
    sums = xp.zeros(total + 1, weights.dtype, device=x.device)
    axes = zip(columns, grid, shape, strict=True)
    args = (arg for column, bins, n in axes for arg in (column, bins.edges, n, *bins.ends))
    places = _places.raw(total, *args, steps=tuple(map(halvings, shape)))
    scatter(sums, [places], weights, Picking(x.shape), "add", "histogram")
    return sums[:total].reshape(shape)
