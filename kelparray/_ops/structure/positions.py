"""Flat positions and coordinates, and those of triangles and diagonals."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np

from ..._array import NUMBER_TYPES, ArrayLike, RealArray, fused
from ..._core import (
    BOOL,
    INT64,
    Compact,
    DType,
    DTypeLike,
    Failure,
    Shape,
    ShapeLike,
    Symbol,
    as_shape,
    functions as fn,
)
from ..._runtime import dispatch
from ...banks import DeviceLike, find_bank
from ..creation import arange, dtype_on, empty, ones, operand
from ..indexing import unravel
from ..manipulation import tril, triu
from ..products import diag
from ..searching import nonzero
from .arguments import Mode, arrays_and_numbers, as_arrays, check_mode, check_whole, device_for

__all__ = [
    "diag_indices", "diag_indices_from", "diagflat", "mask_indices", "ravel_multi_index", "tri",
    "tril_indices", "tril_indices_from", "triu_indices", "triu_indices_from", "unravel_index",
]  # fmt: skip

_NO_ELEMENT = Failure(ValueError, "unravel_index: an index is negative, or too big for the shape.")
_NO_PLACE = Failure(ValueError, "ravel_multi_index: a coordinate is out of bounds for its axis.")


def _slowest_first(shape: Shape, order: str, name: str) -> slice:
    """What puts the axes of `shape` in the order of their strides."""
    if order not in ("C", "F"):
        raise ValueError(f'{name}: the order is "C" or "F", not {order!r}.')
    if math.prod(shape) >= 2**63:
        raise ValueError(f"{name}: shape {shape} has too many elements to number.")
    return slice(None, None, 1 if order == "C" else -1)


@fused
def _unravelled(flat: Symbol, size: Symbol, *lengths: Symbol) -> tuple[Symbol, ...]:
    flat, found = flat.astype(INT64), []
    flat = fn.checked(flat, (flat >= 0) & (flat < size), _NO_ELEMENT)
    for length in reversed(lengths):
        quotient = flat // length
        found.append(flat - quotient * length)
        flat = quotient
    return (flat, *reversed(found))


def unravel_index(
    indices: ArrayLike, shape: ShapeLike, order: Literal["C", "F"] = "C"
) -> tuple[RealArray, ...]:
    """The coordinates of flat positions in `shape`, an array for each axis.

    >>> x = ka.asarray([[1, 2], [9, 4]])
    >>> [int(i) for i in ka.unravel_index(x.argmax(), x.shape)]
    [1, 0]

    A number gives numbers, which index an array on any device.
    """
    shape = as_shape(shape)
    step = _slowest_first(shape, order, "unravel_index")
    if type(indices) in NUMBER_TYPES:
        return np.unravel_index(indices, shape, order)  # type: ignore[arg-type,return-value]
    (flat,) = as_arrays(indices)
    check_whole(flat.dtype, "unravel_index")
    size = math.prod(shape)
    if (flat.size and not size) or (flat.ndim and not shape):
        raise ValueError(f"unravel_index: shape {shape} has no places for indices {flat.shape}.")
    found = _unravelled(flat, size, *shape[step][1:])
    return (found if isinstance(found, tuple) else (found,))[step][: len(shape)]


def confined(index: Symbol, length: Symbol | int, mode: str, failure: Failure) -> Symbol:
    """An index from zero up to `length`, as NumPy's `mode` makes it one."""
    index = index.astype(INT64)
    if mode == "raise":
        return fn.checked(index, (index >= 0) & (index < length), failure)
    return index % length if mode == "wrap" else fn.minimum(fn.maximum(index, 0), length - 1)


@fused
def _ravelled(*args: Symbol, modes: tuple[str, ...]) -> Symbol:
    """`args` is the coordinates and then their axes' lengths."""
    flat = fn.symbol(np.int64(0))
    for index, length, mode in zip(args, args[len(modes) :], modes, strict=False):
        flat = flat * length + confined(index, length, mode, _NO_PLACE)
    return flat


def ravel_multi_index(
    multi_index: Sequence[ArrayLike] | RealArray | np.ndarray,
    dims: ShapeLike,
    mode: Mode | Sequence[Mode] = "raise",
    order: Literal["C", "F"] = "C",
) -> RealArray:
    """The flat positions of coordinates in the shape `dims`. Numbers give a number.

    A coordinate that is out of range is a ValueError, unless its axis has mode "wrap" or "clip".
    """
    name, shape = "ravel_multi_index", as_shape(dims)
    step = _slowest_first(shape, order, name)
    modes = (mode,) * len(shape) if isinstance(mode, str) else tuple(mode)
    if not len(multi_index) == len(modes) == len(shape):
        raise ValueError(
            f"{name}: shape {shape} needs a coordinate and a mode for each axis, but there are "
            f"{len(multi_index)} and {len(modes)}."
        )
    for each in modes:
        check_mode(each, name)
    coordinates: list[Any] = arrays_and_numbers(*multi_index)
    arrays = [x for x in coordinates if isinstance(x, RealArray)]
    if not arrays:
        return np.ravel_multi_index(coordinates, shape, modes, order)
    for x in coordinates:
        check_whole(np.result_type(getattr(x, "dtype", x)), name)
    if 0 in shape and all(x.size for x in arrays):
        raise ValueError(f"{name}: shape {shape} has no elements, so no coordinate is in bounds.")
    return _ravelled(*coordinates[step], *shape[step], modes=modes[step])


@fused
def _triangle(k: Symbol, *, lower: bool, dtype: DType) -> Symbol:
    diagonal = fn.position(1) - fn.position(0)
    return (diagonal <= k if lower else diagonal >= k).astype(dtype)


def _extent(rows: SupportsIndex, columns: SupportsIndex | None, k: SupportsIndex) -> Shape:
    """The rows and columns, of which a negative number is none, and a diagonal near them."""
    n, m = (max(0, operator.index(x)) for x in (rows, rows if columns is None else columns))
    return n, m, max(-n, min(operator.index(k), m))


def tri(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: DTypeLike = float,
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
) -> RealArray:
    """`N` rows of `M`, with ones on and below the diagonal `k` places above the main one."""
    device = device_for(device, like)
    (n, m, k), bank = _extent(N, M, k), find_bank(device)
    dtype = dtype_on(bank, None if dtype is float else dtype)
    return _triangle(k, lower=True, dtype=dtype, shape=(n, m), bank=bank)


def true_positions(mask: RealArray, count: int) -> RealArray:
    """`flatnonzero` of a mask whose count is known, and so with no wait."""
    flat = empty(count, INT64, device=mask.device)
    dispatch(Compact(positions=True), [mask.reshape(-1)], (flat,), (), "mask selection")
    return flat


def _triangle_indices(
    n: int, m: int, k: int, lower: bool, device: DeviceLike
) -> tuple[RealArray, ...]:
    bank = find_bank(device)
    mask = _triangle(k, lower=lower, dtype=BOOL, shape=(n, m), bank=bank)
    # The count follows from the shape, so nothing waits for the device.
    below = int(np.clip(np.arange(n) + k + lower, 0, m).sum())
    return unravel(true_positions(mask, below if lower else n * m - below), (n, m))


def tril_indices(
    n: SupportsIndex,
    k: SupportsIndex = 0,
    m: SupportsIndex | None = None,
    *,
    device: DeviceLike = None,
) -> tuple[RealArray, ...]:
    """The rows and columns of what `tril` keeps of a matrix with `n` rows of `m`."""
    n, m, k = _extent(n, m, k)
    return _triangle_indices(n, m, k, True, device)


def triu_indices(
    n: SupportsIndex,
    k: SupportsIndex = 0,
    m: SupportsIndex | None = None,
    *,
    device: DeviceLike = None,
) -> tuple[RealArray, ...]:
    """The rows and columns of what `triu` keeps of a matrix with `n` rows of `m`."""
    n, m, k = _extent(n, m, k)
    return _triangle_indices(n, m, k, False, device)


def _matrix(arr: ArrayLike, name: str) -> RealArray:
    x = operand(arr)
    if x.ndim != 2:
        raise ValueError(f"{name} takes a matrix, but the shape is {x.shape}.")
    return x


def tril_indices_from(arr: ArrayLike, k: SupportsIndex = 0) -> tuple[RealArray, ...]:
    """`tril_indices` for the shape of `arr`, on its device."""
    x = _matrix(arr, "tril_indices_from")
    return tril_indices(x.shape[0], k, x.shape[1], device=x.device)


def triu_indices_from(arr: ArrayLike, k: SupportsIndex = 0) -> tuple[RealArray, ...]:
    """`triu_indices` for the shape of `arr`, on its device."""
    x = _matrix(arr, "triu_indices_from")
    return triu_indices(x.shape[0], k, x.shape[1], device=x.device)


def mask_indices(
    n: SupportsIndex,
    mask_func: Callable[[RealArray, Any], ArrayLike],
    k: SupportsIndex = 0,
    *,
    device: DeviceLike = None,
) -> tuple[RealArray, ...]:
    """The rows and columns where `mask_func(ones((n, n)), k)` is not zero.

    It waits to learn how many, unless the function is `tril` or `triu`.
    """
    shape = as_shape((n, n))
    if mask_func in (tril, np.tril, triu, np.triu):
        find = tril_indices if mask_func in (tril, np.tril) else triu_indices
        return find(n, k, device=device)
    return nonzero(mask_func(ones(shape, INT64, device=device), k))


def diag_indices(
    n: SupportsIndex, ndim: SupportsIndex = 2, *, device: DeviceLike = None
) -> tuple[RealArray, ...]:
    """The index of the main diagonal of an array with `ndim` axes of length `n`."""
    return (arange(operator.index(n), device=device),) * ndim


def diag_indices_from(arr: ArrayLike) -> tuple[RealArray, ...]:
    """`diag_indices` for the shape of `arr`, on its device."""
    x = operand(arr)
    if x.ndim < 2 or len(set(x.shape)) > 1:
        raise ValueError(
            f"diag_indices_from needs two axes or more of one length, but the shape is {x.shape}."
        )
    return diag_indices(len(x), x.ndim, device=x.device)


def diagflat(v: ArrayLike, k: SupportsIndex = 0) -> RealArray:
    """A square matrix with all the elements of `v` on diagonal `k`."""
    return diag(as_arrays(v)[0].reshape(-1), k)
