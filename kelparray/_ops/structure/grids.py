"""Grids of coordinates, and arrays written as subscripts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, SupportsIndex, TypeVar, overload

import numpy as np
from numpy import index_exp, ndindex, s_

from ..._array import ArrayLike, RealArray, flat_as_vector, fused, needs_grad
from ..._core import (
    INT64,
    DType,
    DTypeLike,
    Shape,
    Symbol,
    as_shape,
    functions as fn,
    is_bool,
    tree,
)
from ...banks import DeviceLike, find_bank
from ..creation import arange, asarray, dtype_on, empty, linspace, operand
from ..data_types import result_type
from ..indexing import beside, size_from
from ..joining import concat, stack
from ..manipulation import broadcast_arrays
from ..searching import flatnonzero
from .arguments import arrays_and_numbers, as_arrays, device_for, index_array

__all__ = [
    "c_", "fromfunction", "index_exp", "indices", "ix_", "mgrid", "ndenumerate", "ndindex",
    "ogrid", "r_", "s_",
]  # fmt: skip

_T = TypeVar("_T")


def _along(axis: int, ndim: int, length: int) -> Shape:
    return tuple(length if other == axis else 1 for other in range(ndim))


def _device_in(key: Sequence[object]) -> DeviceLike:
    """Where the first array in a subscript is, even as a slice's bound."""
    parts = [(x.start, x.stop, x.step) if isinstance(x, slice) else x for x in key]
    return next((x.device for x in tree.found(RealArray, parts)), None)


def _bounds(item: object, name: str) -> tuple[Any, Any, Any, int | None]:
    """A slice's start, stop and step, and the number of points if the step is imaginary."""
    if not isinstance(item, slice) or item.stop is None:
        raise TypeError(f"{name} takes slices with a stop, as in [0:4] or [0:1:5j], not {item!r}.")
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if isinstance(step, (complex, np.complexfloating)):
        return start, item.stop, abs(step), int(abs(complex(step)))
    return start, item.stop, step, None


@fused
def _line(start: Symbol, step: Symbol, *, dtype: DType) -> Symbol:
    return fn.position().astype(dtype) * step.astype(dtype) + start.astype(dtype)


def _length(start: Any, stop: Any, step: Any) -> int:
    steps = (stop - start) / step
    if isinstance(steps, RealArray):
        return size_from(-(-steps.detach() // 1))
    return math.ceil(steps)


def _open_grid(key: Sequence[object], name: str) -> tuple[RealArray, ...]:
    bank, axes = find_bank(_device_in(key)), [_bounds(item, name) for item in key]
    dtype = dtype_on(bank, None, result_type(0, *(x for axis in axes for x in axis[:3])))
    lines = []
    for axis, (start, stop, step, count) in enumerate(axes):
        if count is None:
            count = max(0, _length(start, stop, step))
        else:
            step = (stop - start) / max(count - 1, 1)
        shape = _along(axis, len(axes), count)
        lines.append(_line(start, step, dtype=dtype, shape=shape, bank=bank))
    return tuple(lines)


def _has_gradient(key: slice) -> bool:
    return bool(needs_grad(*tree.found(RealArray, (key.start, key.stop, key.step))))


def _one_line(key: slice, name: str) -> RealArray:
    start, stop, step, count = _bounds(key, name)
    plain = count is None and not _has_gradient(key)
    return arange(start, stop, step) if plain else _open_grid([key], name)[0]


class _DenseGrid:
    """Coordinates for each slice, stacked. An imaginary step counts points, the stop included.

    >>> ka.mgrid[0:2, 0:1:3j].tolist()
    [[[0.0, 0.0, 0.0], [1.0, 1.0, 1.0]], [[0.0, 0.5, 1.0], [0.0, 0.5, 1.0]]]
    """

    __slots__ = ()

    def __getitem__(self, key: slice | Sequence[slice]) -> RealArray:
        if not isinstance(key, (tuple, list)):
            return _one_line(key, "mgrid")  # type: ignore[arg-type]
        return stack(broadcast_arrays(*_open_grid(key, "mgrid")))


class _OpenGrid:
    """Like `mgrid`, but an array for each slice, of length one along the other axes."""

    __slots__ = ()

    @overload
    def __getitem__(self, key: slice) -> RealArray: ...
    @overload
    def __getitem__(self, key: Sequence[slice]) -> tuple[RealArray, ...]: ...
    def __getitem__(self, key: slice | Sequence[slice]) -> RealArray | tuple[RealArray, ...]:
        if not isinstance(key, (tuple, list)):
            return _one_line(key, "ogrid")  # type: ignore[arg-type]
        return _open_grid(key, "ogrid")


_Piece = ArrayLike | slice | str


class _Joiner:
    """Arrays, numbers and ranges joined: along the first axis by `r_`, and as columns by `c_`.

    >>> ka.r_[0, ka.ones(2), 5:7].tolist()
    [0.0, 1.0, 1.0, 5.0, 6.0]

    A string may come first, to give the axis, the least number of axes, and where the axes of a
    piece with too few go, as in "0,2,-1".
    """

    __slots__ = ("_name", "_settings")

    def __init__(self, name: str, *settings: int) -> None:
        self._name, self._settings = name, settings

    def _parsed(self, text: str) -> tuple[int, ...]:
        try:
            given = tuple(map(int, text.split(",")))[:3]
        except ValueError:
            raise ValueError(
                f'{self._name}: a string gives up to three integers, as in "0,2", not {text!r}. '
                'There is no matrix class for "r" or "c" to make.'
            ) from None
        return given + self._settings[len(given) :]

    def _range(self, item: slice, device: DeviceLike) -> RealArray:
        start, stop, step, count = _bounds(item, self._name)
        if count is None and _has_gradient(item):
            return _one_line(item, self._name)
        if count is None:
            return arange(start, stop, step, device=device)
        return linspace(start, stop, count, device=device)

    def __getitem__(self, key: _Piece | tuple[_Piece, ...]) -> RealArray:
        items: list[Any] = [*map(flat_as_vector, key if isinstance(key, tuple) else [key])]
        directed = bool(items) and isinstance(items[0], str)
        axis, ndim, place = self._parsed(items.pop(0)) if directed else self._settings
        if any(isinstance(item, str) for item in items):
            raise ValueError(f"{self._name}: a string can only be the first entry.")
        device = _device_in(items) or ("cpu" if tree.found(np.ndarray, items) else None)
        ranges = (self._range(x, device) if isinstance(x, slice) else x for x in items)
        pieces = arrays_and_numbers(*ranges)
        bank = find_bank(device)
        dtype = dtype_on(bank, None, result_type(*pieces))
        arrays = []
        for piece in pieces:
            x = piece if isinstance(piece, RealArray) else asarray(piece, dtype, device=bank.device)
            missing = max(0, ndim - x.ndim)
            before = min(missing, place if place >= 0 else max(0, place + missing + 1))
            arrays.append(x.reshape((1,) * before + x.shape + (1,) * (missing - before)))
        return concat(arrays, axis, dtype=dtype)


mgrid, ogrid = _DenseGrid(), _OpenGrid()
r_, c_ = _Joiner("r_", 0, 1, -1), _Joiner("c_", -1, 2, 0)


def ix_(*args: ArrayLike, device: DeviceLike = None) -> tuple[RealArray, ...]:
    """Vectors of indices, or masks, shaped so that together they index their whole product."""
    found = []
    for axis, (given, x) in enumerate(zip(args, as_arrays(*args, device=device), strict=True)):
        if x.ndim != 1:
            raise ValueError(f"ix_ takes vectors, but argument {axis} has shape {x.shape}.")
        if not x.size and not hasattr(given, "dtype"):
            x = x.astype(INT64)
        elif is_bool(x.dtype):  # A list's length is known without waiting for the device.
            mask = index_array(given)
            x = (
                flatnonzero(x)
                if isinstance(mask, RealArray)
                else beside(x, mask.nonzero()[0], "ix_")
            )
        found.append(x.reshape(_along(axis, len(args), x.size)))
    return tuple(found)


@fused
def _coordinates(*, ndim: int, dtype: DType) -> Symbol:
    """Along the first axis, the coordinate in each of `ndim` others."""
    value = fn.position(ndim)
    for axis in range(1, ndim):
        value = fn.where(fn.position(0) == axis - 1, fn.position(axis), value)
    return value.astype(dtype)


@overload
def indices(
    dimensions: Sequence[SupportsIndex],
    dtype: DTypeLike = int,
    sparse: Literal[False] = False,
    *,
    device: DeviceLike = None,
) -> RealArray: ...
@overload
def indices(
    dimensions: Sequence[SupportsIndex],
    dtype: DTypeLike = int,
    sparse: bool = False,
    *,
    device: DeviceLike = None,
) -> RealArray | tuple[RealArray, ...]: ...
def indices(
    dimensions: Sequence[SupportsIndex],
    dtype: DTypeLike = int,
    sparse: bool = False,
    *,
    device: DeviceLike = None,
) -> RealArray | tuple[RealArray, ...]:
    """Each element's coordinates in an array of this shape, stacked along a new first axis.

    With `sparse`, an array for each axis, of length one along the others.
    """
    shape, bank = as_shape(tuple(dimensions)), find_bank(device)
    dtype, ndim = dtype_on(bank, None if dtype is float else dtype), len(shape)
    if sparse:
        lines = (_coordinates(ndim=1, dtype=dtype, shape=(1, n), bank=bank) for n in shape)
        return tuple(x.reshape(_along(axis, ndim, x.size)) for axis, x in enumerate(lines))
    if not shape:
        return empty(0, dtype, device=bank.device)
    return _coordinates(ndim=ndim, dtype=dtype, shape=(ndim, *shape), bank=bank)


def fromfunction(
    function: Callable[..., _T],
    shape: Sequence[SupportsIndex],
    *,
    dtype: DTypeLike = float,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
    **kwargs: object,
) -> _T:
    """What `function` gives for the coordinates in `shape`. It is called once, with arrays."""
    device = device_for(device, like)
    return function(*indices(shape, dtype, device=device), **kwargs)


def ndenumerate(arr: ArrayLike) -> Iterator[tuple[Shape, RealArray]]:
    """Each element's coordinates, with the element as a 0-d array, in C order."""
    x = operand(arr)
    return zip(ndindex(x.shape), x.flat, strict=True)
