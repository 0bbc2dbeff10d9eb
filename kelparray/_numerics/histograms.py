"""Histograms. The range is found on the device, so only an estimator for `bins` waits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias

from .. import _ops as xp
from .._array import ArrayLike, RealArray, fused, fused_reduce
from .._core import UINT8, Failure, Symbol, functions as fn, is_bool, is_complex
from .._ops import bisect, bisection_steps, dtype_on, operand, operands
from .bin_widths import ESTIMATORS, estimated_count
from .bins import Bins, Range, bins_for, is_count, tally

__all__ = ["digitize", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]

BinsLike: TypeAlias = SupportsIndex | ArrayLike
Ranges: TypeAlias = Sequence[Range] | RealArray | None

_NOT_MONOTONIC = Failure(ValueError, "digitize: bins must be in ascending or descending order.")


def _prepared(
    name: str, a: ArrayLike, bins: BinsLike | str, limits: Range, weights: ArrayLike | None
) -> tuple[RealArray, Bins, RealArray | None]:
    if weights is None:
        x = operand(a, bins if isinstance(bins, RealArray) else None)
    else:
        x, weights = operands(a, weights)
        if weights.shape != x.shape:
            raise ValueError(f"{name}: the weights have shape {weights.shape}, not {x.shape}.")
        weights = weights.reshape(-1)
    x = (x.astype(UINT8) if is_bool(x.dtype) else x).reshape(-1)
    if isinstance(bins, str):
        if bins not in ESTIMATORS:
            raise ValueError(f"{name}: bins is one of {', '.join(ESTIMATORS)}, not {bins!r}.")
        if weights is not None or is_complex(x.dtype):
            raise TypeError(f"{name}: an estimator needs real numbers without weights.")
        bins = estimated_count(name, x, bins, limits)
    return x, bins_for(name, x, bins, limits, alone=True), weights


def histogram_bin_edges(
    a: ArrayLike, bins: BinsLike | str = 10, range: Range = None, weights: ArrayLike | None = None
) -> RealArray:
    """The edges that `histogram` would use."""
    return _prepared("histogram_bin_edges", a, bins, range, weights)[1].edges


def histogram(
    a: ArrayLike,
    bins: BinsLike | str = 10,
    range: Range = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[RealArray, RealArray]:
    """How many elements, or how much of `weights`, each bin holds; and the bins' edges.

    >>> counts, edges = ka.histogram([0, 1, 1, 4], bins=2)
    >>> counts.tolist(), edges.tolist()
    ([3, 1], [0.0, 2.0, 4.0])

    `bins` is a number of equal bins over `range`, their edges, or the name of one of NumPy's
    estimators. A bin includes its left edge, and the last one its right edge too. With `density`
    the result integrates to one. A range that is not finite raises ValueError by the next read.
    """
    x, found, weights = _prepared("histogram", a, bins, range, weights)
    counts = tally([x], [found], weights)
    if weights is not None:
        counts = counts.astype(weights.dtype, copy=False)
    if density:
        widths = xp.diff(found.edges).astype(dtype_on(x._bank, None), copy=False)
        counts = counts / widths / counts.sum()
    return counts, found.edges


def _on_grid(
    name: str,
    columns: Sequence[RealArray],
    bins: Any,
    limits: Ranges,
    density: bool | None,
    weights: ArrayLike | None,
) -> tuple[RealArray, list[RealArray]]:
    rank, x = len(columns), columns[0]
    each = [bins] * rank if is_count(bins) else bins
    ranges = [None] * rank if limits is None else limits
    if len(each) != rank or len(ranges) != rank:
        raise ValueError(
            f"{name}: points have {rank} coordinates, but bins has {len(each)} entries and range "
            f"has {len(ranges)}."
        )
    if weights is not None:
        weights = operands(x, weights)[1]
        if weights.shape != x.shape:
            raise ValueError(f"{name}: the weights have shape {weights.shape}, not {x.shape}.")
        if is_complex(weights.dtype):
            raise TypeError(f"{name}: the weights must be real, not {weights.dtype}.")
    grid = [bins_for(name, *axis, alone=False) for axis in zip(columns, each, ranges, strict=True)]
    result = tally(columns, grid, weights).astype(dtype_on(x._bank, None), copy=False)
    if density:
        total = result.sum()
        for axis, (edges, _) in enumerate(grid):
            result = result / xp.diff(edges).reshape((edges.size - 1,) + (1,) * (rank - 1 - axis))
        result = result / total
    return result, [edges for edges, _ in grid]


def histogramdd(
    sample: ArrayLike,
    bins: BinsLike | Sequence[BinsLike] = 10,
    range: Ranges = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[RealArray, list[RealArray]]:
    """The histogram of points, in floats, and a list of each axis's edges.

    `sample` is an array with a row for each point, or a list with a vector for each coordinate.
    `bins` and `range` have an entry for each coordinate; one number of bins serves for all.
    """
    table = operand(sample)
    if table.ndim > 2 or (table.ndim == 2 and not table.shape[hasattr(sample, "shape")]):
        raise ValueError(f"histogramdd: shape {table.shape} is not that of a table of points.")
    by_point = hasattr(sample, "shape") and table.ndim == 2
    columns = xp.unstack(table.T if by_point else xp.atleast_2d(table))
    return _on_grid("histogramdd", columns, bins, range, density, weights)


def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: BinsLike | Sequence[BinsLike] = 10,
    range: Ranges = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[RealArray, RealArray, RealArray]:
    """The histogram of points (x, y), with x along its first axis; then the edges for x and y."""
    x, y = operands(x, y)
    if x.ndim != 1 or x.shape != y.shape:
        raise ValueError(
            f"histogram2d takes two vectors of one length, not shapes {x.shape} and {y.shape}."
        )
    given: Any = bins
    if not is_count(given) and len(given) > 2:
        given = [operands(x, given)[1]] * 2
    dtype = dtype_on(x._bank, None, xp.result_type(x, y))
    columns = [column.astype(dtype, copy=False) for column in (x, y)]
    result, edges = _on_grid("histogram2d", columns, given, range, density, weights)
    return result, edges[0], edges[1]


@fused_reduce
def _directions(bins: Symbol) -> tuple[Symbol, Symbol]:
    """Whether some step goes up, and whether some goes down. NaN is the largest value."""
    i = fn.position(0)
    before, lost = bins.at(fn.maximum(i - 1, 0)), fn.isnan(bins)
    up, down = (bins > before) | (lost & ~fn.isnan(before)), bins < before
    return fn.over("max", up), fn.over("max", down | (fn.isnan(before) & ~lost))


@fused
def _ascending(bins: Symbol, backwards: Symbol, up: Symbol, down: Symbol) -> Symbol:
    return fn.checked(fn.where(down, backwards, bins), ~(up & down), _NOT_MONOTONIC)


@fused
def _digitize(
    x: Symbol, bins: Symbol, length: Symbol, down: Symbol, *, side: str, steps: int
) -> Symbol:
    place = bisect(bins, length, x, side, steps)
    return fn.where(down, length - place, place)


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> RealArray:
    """For each element, how many of the ascending or descending edges `bins` come before it.

    An element on an edge goes with the larger values, or with `right` the smaller ones.
    """
    x, bins = operands(x, bins)
    if is_complex(x.dtype) or is_complex(bins.dtype):
        raise TypeError(f"digitize needs real numbers, not {x.dtype} and {bins.dtype}.")
    if bins.ndim != 1:
        raise ValueError(f"digitize: bins must be a vector, but its shape is {bins.shape}.")
    if not bins.size:
        return xp.searchsorted(bins, x)
    up, down = _directions.raw(bins, axes=(0,))
    ordered = _ascending.raw(bins, bins[::-1], up, down)
    side = "left" if right else "right"
    return _digitize(x, ordered, bins.size, down, side=side, steps=bisection_steps(bins.size))
