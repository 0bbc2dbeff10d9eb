"""Building arrays from pieces, and splitting them."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, SupportsIndex, TypeAlias, TypeGuard, cast

import numpy as np

from .._array import (
    NUMBER_TYPES,
    ArrayLike,
    Out,
    RealArray,
    accepts_dim,
    needs_grad,
    new_array,
    record,
)
from .._core import (
    DType,
    DTypeLike,
    Layout,
    Map,
    ShapeLike,
    as_axis,
    as_ints,
    axis_order,
    cast as converted,
    dense_layout,
    input_of,
)
from .._runtime import View, dispatch_runs, mixed_places
from ..banks import Bank
from .creation import dtype_on, full, operand, placed
from .data_types import Casting, result_type
from .manipulation import along, atleast_1d, atleast_2d, atleast_3d, ravel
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

_bank_of, _layout_of = operator.attrgetter("_storage.buffer.bank"), operator.attrgetter("_layout")


def together(name: str, values: Arrays) -> list[RealArray]:
    """Some arrays that must be on one device. Numbers and lists among them are put there."""
    if type(values) in (list, tuple) and set(map(type, values)) == {RealArray}:
        arrays = cast("list[RealArray]", list(values))
        if len(set(map(_bank_of, arrays))) == 1:
            return arrays
    if isinstance(values, Iterator) or not hasattr(values, "__len__"):
        raise TypeError(f"{name}: pass a list or tuple of arrays, not {type(values).__name__}.")
    items = [v if type(v) in NUMBER_TYPES else operand(v) for v in placed(values)]
    if not items:
        raise ValueError(f"{name}: there must be at least one array.")
    places = list(dict.fromkeys(v._bank.name for v in items if isinstance(v, RealArray)))
    if len(places) > 1:
        raise mixed_places(name, places)
    device = places[0] if places else None
    return [v if isinstance(v, RealArray) else full((), v, device=device) for v in items]


def _converted(
    name: str, values: Arrays, dtype: DTypeLike, out: Out, casting: Casting
) -> list[RealArray]:
    """`together`, in the result's dtype if the rule is not the one that `join` has."""
    arrays = together(name, values)
    if casting == "same_kind":
        return arrays
    dtype = getattr(out, "dtype", dtype)
    dtype = result_type(*arrays) if dtype is None else dtype
    return [x.astype(dtype, casting=casting, copy=False) for x in arrays]


class _Joint(NamedTuple):
    """A result's layout, the range that each piece has along the axis, and how to copy them.

    Each kind of copy lists its pieces: their numbers, and their layouts and offsets in the result.
    """

    layout: Layout
    parts: list[tuple[int, int]]
    copies: dict[Map, list[tuple[int, Layout, int]]]


@lru_cache(maxsize=256)
def _joint(name: str, bank: Bank, axis: int, dtype: DType | None, *layouts: Layout) -> _Joint:
    first = layouts[0]
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for i, x in enumerate(layouts):
        if x.ndim != first.ndim or (x.shape[:axis], x.shape[axis + 1 :]) != (before, after):
            raise ValueError(
                f"{name}: shapes must match except along axis {axis}, but array 0 has shape "
                f"{first.shape} and array {i} has shape {x.shape}."
            )
    dtypes = {x.dtype for x in layouts}
    dtype = dtype_on(bank, dtype, np.result_type(*dtypes))
    for own in dtypes:
        if not np.can_cast(own, dtype, "same_kind"):
            raise TypeError(f"{name}: cannot join {own} into {dtype}. Convert with astype().")
    ends = list(itertools.accumulate((x.shape[axis] for x in layouts), initial=0))
    shape = (*before, ends[-1], *after)
    order = axis_order(shape, [x.strides_in(x.shape) for x in dict.fromkeys(layouts)])
    joint = _Joint(dense_layout(dtype, shape, order), list(itertools.pairwise(ends)), {})
    ops = {own: Map((converted(input_of(0, own), dtype),)) for own in dtypes}
    for i, x in enumerate(layouts):
        offset = ends[i] * joint.layout.strides[axis]
        place = joint.layout.with_axes(x.shape, joint.layout.strides).at(offset)
        joint.copies.setdefault(ops[x.dtype], []).append((i, place, offset))
    return joint


def join(name: str, arrays: Sequence[RealArray], axis: int, dtype: DTypeLike = None) -> RealArray:
    """Arrays of one device laid end to end along `axis`, which is counted from the front."""
    bank = arrays[0]._storage.buffer.bank
    asked = None if dtype is None else dtype_on(bank, dtype)
    layout, parts, copies = _joint(name, bank, axis, asked, *map(_layout_of, arrays))
    result = new_array(bank, layout)
    for op, pieces in copies.items():
        runs = [((arrays[i],), (View(result._storage, form, at),)) for i, form, at in pieces]
        dispatch_runs(op, runs, (), name)
    if needs_grad(*arrays):
        record(
            name,
            result,
            arrays,
            lambda grad: [along(grad, axis, *part) for part in parts],
            (),
            True,
        )
    return result


@accepts_dim
def concat(
    arrays: Arrays,
    /,
    axis: SupportsIndex | None = 0,
    out: Out = None,
    *,
    dtype: DTypeLike = None,
    casting: Casting = "same_kind",
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The arrays laid end to end along an axis that they have. With None, they are flattened.

    >>> ka.concat([ka.zeros((2, 3)), ka.ones((1, 3))]).shape
    (3, 3)
    """
    arrays = _converted("concat", arrays, dtype, out, casting)
    if axis is None:
        arrays, axis = [ravel(x) for x in arrays], 0
    if not arrays[0].ndim:
        raise ValueError("concat: 0-d arrays have no axis to join along. Use stack().")
    return deliver(join("concat", arrays, as_axis(axis, arrays[0].ndim), dtype), out, "concat")


concatenate = concat


@accepts_dim
def stack(
    arrays: Arrays,
    axis: SupportsIndex = 0,
    out: Out = None,
    *,
    dtype: DTypeLike = None,
    casting: Casting = "same_kind",
    dim: SupportsIndex | None = None,
) -> RealArray:
    """Arrays of one shape laid side by side along a new axis.

    >>> ka.stack([ka.asarray([1, 2]), ka.asarray([3, 4])], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    arrays = _converted("stack", arrays, dtype, out, casting)
    for i, x in enumerate(arrays):
        if x.shape != arrays[0].shape:
            raise ValueError(
                f"stack: all shapes must be the same, but array 0 has shape {arrays[0].shape} "
                f"and array {i} has shape {x.shape}."
            )
    axis = as_axis(axis, arrays[0].ndim + 1)
    forms = {form: form.with_new_axes([axis]) for form in set(map(_layout_of, arrays))}
    pieces = [x._view(forms[x._layout]) for x in arrays]
    return deliver(join("stack", pieces, axis, dtype), out, "stack")


def hstack(tup: Arrays, *, dtype: DTypeLike = None, casting: Casting = "same_kind") -> RealArray:
    """The arrays joined along their second axis, or along the only one."""
    arrays = [atleast_1d(x) for x in _converted("hstack", tup, dtype, None, casting)]
    return join("hstack", arrays, 0 if arrays[0].ndim == 1 else 1, dtype)


def vstack(tup: Arrays, *, dtype: DTypeLike = None, casting: Casting = "same_kind") -> RealArray:
    """The arrays joined along their first axis. A vector counts as one row."""
    arrays = _converted("vstack", tup, dtype, None, casting)
    return join("vstack", [atleast_2d(x) for x in arrays], 0, dtype)


def dstack(tup: Arrays) -> RealArray:
    """The arrays joined along their third axis. A matrix counts as one layer."""
    return join("dstack", [atleast_3d(x) for x in together("dstack", tup)], 2)


def column_stack(tup: Arrays) -> RealArray:
    """The arrays joined along their second axis. A vector counts as one column."""
    arrays = together("column_stack", tup)
    return join("column_stack", [atleast_2d(x).T if x.ndim < 2 else x for x in arrays], 1)


@accepts_dim
def append(
    arr: ArrayLike,
    values: ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """A new array with `values` after `arr`. With no axis, both are flattened."""
    return concat((arr, values), axis)


@accepts_dim
def array_split(
    ary: ArrayLike,
    indices_or_sections: ShapeLike,
    axis: SupportsIndex = 0,
    *,
    dim: SupportsIndex | None = None,
) -> list[RealArray]:
    """Like `split`, but the first pieces are one longer where the axis does not divide evenly."""
    x = operand(ary)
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
    ary: ArrayLike,
    indices_or_sections: ShapeLike,
    axis: SupportsIndex = 0,
    *,
    dim: SupportsIndex | None = None,
) -> list[RealArray]:
    """Views of `ary`: that many equal pieces, or the pieces between the given positions."""
    pieces = array_split(ary, indices_or_sections, axis)
    if _is_count(indices_or_sections) and pieces[0].shape != pieces[-1].shape:
        raise ValueError(
            f"split: axis {axis} of shape {operand(ary).shape} does not divide into {len(pieces)} "
            "equal pieces. Use array_split() for unequal ones."
        )
    return pieces


def hsplit(ary: ArrayLike, indices_or_sections: ShapeLike) -> list[RealArray]:
    """`split` along the second axis, or along the only one."""
    x = operand(ary)
    return split(x, indices_or_sections, 1 if x.ndim > 1 else 0)


def vsplit(ary: ArrayLike, indices_or_sections: ShapeLike) -> list[RealArray]:
    """`split` along the first axis of two or more."""
    x = operand(ary)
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
