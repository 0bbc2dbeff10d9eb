"""Reading the arguments that this package's functions have in common."""

from __future__ import annotations

import math
from typing import Literal, SupportsIndex

import numpy as np

from ..._array import NUMBER_TYPES, ArrayLike, RealArray, flatiter
from ..._core import INT64, DType, Shape, as_axis, is_whole, tree
from ...banks import DeviceLike
from ..creation import asarray, operand, operands, zeros
from ..repeating import tile

Mode = Literal["raise", "wrap", "clip"]
_ARRAYS = (RealArray, np.ndarray, flatiter)


def check_mode(mode: str, name: str) -> None:
    """Raise unless `mode` is one of NumPy's ways to treat an index that is out of range."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'{name}: the mode is "raise", "wrap" or "clip", not {mode!r}.')


def device_for(device: DeviceLike, like: RealArray | np.ndarray | None) -> DeviceLike:
    """`device`, or failing that where `like` is."""
    return operand(like).device if device is None and like is not None else device


def as_arrays(*values: ArrayLike, device: DeviceLike = None) -> list[RealArray]:
    """Like `operands`, but lists and numbers with no array beside them make new arrays."""
    if device is None and any(isinstance(x, _ARRAYS) for x in tree.walk(values)):
        return operands(*values)
    return [asarray(value, device=device) for value in values]


def arrays_and_numbers(*values: ArrayLike) -> list[RealArray | complex]:
    """Like `as_arrays`, but numbers stay as they are, to be passed to a kernel."""
    arrays = iter(as_arrays(*(x for x in values if type(x) not in NUMBER_TYPES)))
    return [x if type(x) in NUMBER_TYPES else next(arrays) for x in values]  # type: ignore[misc]


def index_array(index: ArrayLike) -> RealArray | np.ndarray:
    """An index that is not yet ours stays with NumPy, which checks it before it is uploaded."""
    if isinstance(index, (RealArray, np.ndarray)):
        return index
    if isinstance(index, flatiter) or tree.found(RealArray, index):
        return operand(index)
    found = np.asarray(index)
    return found if found.size else found.astype(INT64)


def check_whole(dtype: DType, name: str, error: type[Exception] = TypeError) -> None:
    """Raise unless indices of this dtype are integers."""
    if not is_whole(dtype):
        raise error(f"{name}: the indices must be integers, not {dtype}.")


def lanes(x: RealArray, axis: SupportsIndex | None) -> tuple[RealArray, int]:
    """An array and an axis counted from the front. With None the array is flattened."""
    return (x.reshape(-1), 0) if axis is None else (x, as_axis(axis, x.ndim))


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    """`shape` with another length along one axis."""
    return (*shape[:axis], length, *shape[axis + 1 :])


def values_for(x: RealArray, values: ArrayLike) -> RealArray:
    """`values` in the dtype of `x`, converted as what is assigned to it would be."""
    if not isinstance(values, (np.ndarray, flatiter)) and not tree.found(RealArray, values):
        return asarray(values, x.dtype, device=x.device)
    return operand(values, x).astype(x.dtype, copy=False)


def cycled(values: RealArray, shape: Shape) -> RealArray:
    """The elements of `values` over and over, in `shape`. It may be a view."""
    size, flat = math.prod(shape), values.reshape(-1)
    if not flat.size:
        return zeros(shape, values.dtype, device=values.device)
    if flat.size < size:
        flat = tile(flat, -(-size // flat.size))
    return flat[:size].reshape(shape)
