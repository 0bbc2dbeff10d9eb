"""Building arrays from pieces, and splitting them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection, Iterator, Sequence
from typing import SupportsIndex, TypeAlias, TypeGuard

import numpy as np

from .._array import (
    NUMBER_TYPES,
    ArrayLike,
    Fused,
    Out,
    RealArray,
    accepts_dim,
    needs_grad,
    new_array,
    record,
)
from .._core import DType, DTypeLike, ShapeLike, as_axis, as_ints, axis_order, dense_layout
from .._runtime import mixed_places
from .creation import dtype_on, full, operand
from .manipulation import along, atleast_1d, atleast_2d, atleast_3d, expand_dims, ravel
from .statistical import deliver

__all__ = [
    "append",
    "array_split",
    "column_stack",
    "concat",
    "concatenate",
    "dstack",
    "hsplit",
    "hstack",
    "split",
    "stack",
    "unstack",
    "vsplit",
    "vstack",
]

# An array counts as the sequence of its rows.
Arrays: TypeAlias = Collection[ArrayLike] | RealArray | np.ndarray

_place = Fused(lambda x, *, dtype: x.astype(dtype), "concat")


def together(name: str, values: Arrays) -> list[RealArray]:
    """Some arrays that must be on one device. Numbers among them are put there."""
    if isinstance(values, Iterator) or not hasattr(values, "__len__"):
        raise TypeError(f"{name}: pass a list or tuple of arrays, not {type(values).__name__}.")
    items = [v if type(v) in NUMBER_TYPES else operand(v) for v in values]
    if not items:
        raise ValueError(f"{name}: there must be at least one array.")
    places = list(dict.fromkeys(v._bank.name for v in items if isinstance(v, RealArray)))
    if len(places) > 1:
        raise mixed_places(name, places)
    device = places[0] if places else None
    return [v if isinstance(v, RealArray) else full((), v, device=device) for v in items]


def _joined_dtype(name: str, arrays: Sequence[RealArray], dtype: DTypeLike) -> DType:
    dtypes = {x.dtype for x in arrays}
    result = dtype_on(arrays[0]._bank, dtype, np.result_type(*dtypes))
    for own in dtypes:
        if not np.can_cast(own, result, "same_kind"):
            raise TypeError(f"{name}: cannot join {own} into {result}. Convert with astype().")
    return result


def join(name: str, arrays: Sequence[RealArray], axis: int, dtype: DTypeLike = None) -> RealArray:
    """Arrays of one device laid end to end along `axis`, which is counted from the front."""
    first = arrays[0]
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for i, x in enumerate(arrays):
        if x.ndim != first.ndim or (x.shape[:axis], x.shape[axis + 1 :]) != (before, after):
            raise ValueError(
                f"{name}: shapes must match except along axis {axis}, but array 0 has shape "
                f"{first.shape} and array {i} has shape {x.shape}."
            )
    dtype = _joined_dtype(name, arrays, dtype)
    ends = list(itertools.accumulate((x.shape[axis] for x in arrays), initial=0))
    parts = list(itertools.pairwise(ends))
    shape = (*before, ends[-1], *after)
    order = axis_order(shape, [x._layout.strides_in(x.shape) for x in arrays])
    result = new_array(first._bank, dense_layout(dtype, shape, order))
    for x, (start, stop) in zip(arrays, parts, strict=True):
        _place.raw(x, dtype=dtype, out=along(result, axis, start, stop))
    result._storage.shared = False  # The views that were written through are gone.
    if needs_grad(*arrays):
        record(name, result, arrays, lambda grad: [along(grad, axis, *part) for part in parts])
    return result


@accepts_dim
def concat(
    arrays: Arrays,
    /,
    axis: SupportsIndex | None = 0,
    out: Out = None,
    *,
    dtype: DTypeLike = None,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The arrays laid end to end along an axis that they have. With None, they are flattened.

    >>> ka.concat([ka.zeros((2, 3)), ka.ones((1, 3))]).shape
    (3, 3)
    """
    arrays = together("concat", arrays)
    if axis is None:
        arrays, axis = [ravel(x) for x in arrays], 0
    if not arrays[0].ndim:
        raise ValueError("concat: 0-d arrays have no axis to join along. Use stack().")
    return deliver(join("concat", arrays, as_axis(axis, arrays[0].ndim), dtype), out, "concat")


concatenate = concat


@accepts_dim
def stack(
    arrays: Arrays,
    /,
    axis: SupportsIndex = 0,
    out: Out = None,
    *,
    dtype: DTypeLike = None,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """Arrays of one shape laid side by side along a new axis.

    >>> ka.stack([ka.asarray([1, 2]), ka.asarray([3, 4])], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    arrays = together("stack", arrays)
    for i, x in enumerate(arrays):
        if x.shape != arrays[0].shape:
            raise ValueError(
                f"stack: all shapes must be the same, but array 0 has shape {arrays[0].shape} "
                f"and array {i} has shape {x.shape}."
            )
    axis = as_axis(axis, arrays[0].ndim + 1)
    return deliver(join("stack", [expand_dims(x, axis) for x in arrays], axis, dtype), out, "stack")


def hstack(arrays: Arrays, /, *, dtype: DTypeLike = None) -> RealArray:
    """The arrays joined along their second axis, or along the only one."""
    arrays = [atleast_1d(x) for x in together("hstack", arrays)]
    return join("hstack", arrays, 0 if arrays[0].ndim == 1 else 1, dtype)


def vstack(arrays: Arrays, /, *, dtype: DTypeLike = None) -> RealArray:
    """The arrays joined along their first axis. A vector counts as one row."""
    return join("vstack", [atleast_2d(x) for x in together("vstack", arrays)], 0, dtype)


def dstack(arrays: Arrays, /) -> RealArray:
    """The arrays joined along their third axis. A matrix counts as one layer."""
    return join("dstack", [atleast_3d(x) for x in together("dstack", arrays)], 2)


def column_stack(arrays: Arrays, /) -> RealArray:
    """The arrays joined along their second axis. A vector counts as one column."""
    arrays = together("column_stack", arrays)
    return join("column_stack", [atleast_2d(x).T if x.ndim < 2 else x for x in arrays], 1)


@accepts_dim
def append(
    x: ArrayLike,
    values: ArrayLike,
    /,
    axis: SupportsIndex | None = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """A new array with `values` after `x`. With no axis, both are flattened."""
    return concat((x, values), axis)


@accepts_dim
def array_split(
    x: ArrayLike,
    /,
    indices_or_sections: ShapeLike,
    axis: SupportsIndex = 0,
    *,
    dim: SupportsIndex | None = None,
) -> list[RealArray]:
    """Like `split`, but the first pieces are one longer where the axis does not divide evenly."""
    x = operand(x)
    axis = as_axis(axis, x.ndim)
    length = x.shape[axis]
    if _is_count(indices_or_sections):
        count = operator.index(indices_or_sections)
        if count <= 0:
            raise ValueError(f"split: the number of pieces must be positive, not {count}.")
        each, extra = divmod(length, count)
        cuts = tuple(i * each + min(i, extra) for i in range(1, count))
    else:
        cuts = as_ints(indices_or_sections)
    return [along(x, axis, start, stop) for start, stop in itertools.pairwise((0, *cuts, length))]


def _is_count(value: ShapeLike) -> TypeGuard[SupportsIndex]:
    return not isinstance(value, (list, tuple, range)) and not getattr(value, "ndim", 0)


@accepts_dim
def split(
    x: ArrayLike,
    /,
    indices_or_sections: ShapeLike,
    axis: SupportsIndex = 0,
    *,
    dim: SupportsIndex | None = None,
) -> list[RealArray]:
    """Views of `x`: that many equal pieces, or the pieces between the given positions."""
    pieces = array_split(x, indices_or_sections, axis)
    if _is_count(indices_or_sections) and pieces[0].shape != pieces[-1].shape:
        raise ValueError(
            f"split: axis {axis} of shape {operand(x).shape} does not divide into {len(pieces)} "
            "equal pieces. Use array_split() for unequal ones."
        )
    return pieces


def hsplit(x: ArrayLike, /, indices_or_sections: ShapeLike) -> list[RealArray]:
    """`split` along the second axis, or along the only one."""
    x = operand(x)
    return split(x, indices_or_sections, 1 if x.ndim > 1 else 0)


def vsplit(x: ArrayLike, /, indices_or_sections: ShapeLike) -> list[RealArray]:
    """`split` along the first axis of two or more."""
    x = operand(x)
    if x.ndim < 2:
        raise ValueError(f"vsplit needs two axes or more, but the shape is {x.shape}.")
    return split(x, indices_or_sections, 0)


@accepts_dim
def unstack(
    x: ArrayLike, /, axis: SupportsIndex = 0, *, dim: SupportsIndex | None = None
) -> tuple[RealArray, ...]:
    """A view for each position along an axis, without that axis."""
    x = operand(x)
    axis = as_axis(axis, x.ndim)
    return tuple(along(x, axis, i, i + 1).squeeze(axis) for i in range(x.shape[axis]))
