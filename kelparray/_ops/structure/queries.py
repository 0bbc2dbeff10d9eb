"""Questions about arrays: their form, their kind of number, and their memory."""

from __future__ import annotations

import math
import sys
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy import isscalar, iterable
from numpy.lib.stride_tricks import as_strided

from ..._array import ArrayLike, RealArray, flatiter, fused
from ..._core import AxisLike, Shape, Symbol, as_axes, functions as fn, is_complex, tree
from ..._runtime import transfer
from ..creation import operand, operands
from ..manipulation import broadcast_arrays, broadcast_shapes
from ..utility import array_equal

__all__ = [
    "array_equiv", "get_array_module", "iscomplex", "iscomplexobj", "isfortran", "isreal",
    "isrealobj", "isscalar", "iterable", "may_share_memory", "ndim", "shape", "shares_memory",
    "size",
]  # fmt: skip


def outline(value: object) -> Any:
    """`value` with NumPy arrays of the same shape and dtype, and no memory, in place of ours."""
    if isinstance(value, flatiter):
        return np.broadcast_to(np.zeros((), value.base.dtype), len(value))
    if isinstance(value, RealArray):
        return np.broadcast_to(np.zeros((), value.dtype), value.shape)
    return tree.mapped(outline, value) if tree.found(RealArray, value) else value


def shape(a: ArrayLike) -> Shape:
    """The shape of an array, or the shape that `a` would have as one."""
    return a.shape if isinstance(a, RealArray) else np.shape(outline(a))


def ndim(a: ArrayLike) -> int:
    """The number of axes of an array, or that `a` would have as one."""
    return len(shape(a))


def size(a: ArrayLike, axis: AxisLike = None) -> int:
    """The number of elements in all, or along the given axes."""
    lengths = shape(a)
    return math.prod(lengths[each] for each in as_axes(axis, len(lengths)))


def iscomplexobj(x: object) -> bool:
    """Whether the dtype is complex, whatever the values."""
    return is_complex(x.dtype) if isinstance(x, RealArray) else np.iscomplexobj(outline(x))


def isrealobj(x: object) -> bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


@fused
def _has_imaginary(x: Symbol, *, answer: bool) -> Symbol:
    return (fn.imag(x) != 0) == answer if is_complex(x.dtype) else fn.symbol(not answer)


def iscomplex(x: ArrayLike) -> RealArray:
    """Whether each element's imaginary part is other than zero."""
    return _has_imaginary(operand(x), answer=True)


def isreal(x: ArrayLike) -> RealArray:
    """Whether each element's imaginary part is zero."""
    return _has_imaginary(operand(x), answer=False)


def isfortran(a: ArrayLike) -> bool:
    """Whether the elements lie in Fortran order without gaps, and not also in C order."""
    flags = operand(a).flags
    return flags.f_contiguous and not flags.c_contiguous


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> bool:
    """Whether two arrays broadcast to equal ones. It reads the answer, to give a Python bool."""
    a, b = operands(a1, a2)
    try:
        broadcast_shapes(a.shape, b.shape)
    except ValueError:
        return False
    a, b = broadcast_arrays(a, b)
    return array_equal(a, b)


def _addresses(a: object, b: object) -> list[Any] | None:
    """NumPy arrays that lie in memory as these do, never to be read. None if they lie apart."""
    on_device = [x for x in (a, b) if isinstance(x, RealArray) and x.is_gpu]
    if not on_device:
        return [transfer.host_view(x) if isinstance(x, RealArray) else outline(x) for x in (a, b)]
    if len(on_device) == 1 or on_device[0]._storage.buffer is not on_device[1]._storage.buffer:
        return None
    origin, found = np.empty(16, np.uint8), []
    for x in on_device:
        first = as_strided(origin, (2, x.itemsize), (x._offset * x.itemsize, 1))[1].view(x.dtype)
        found.append(as_strided(first, x.shape, x.strides))
    return found


def shares_memory(a: object, b: object, /, max_work: int = -1) -> bool:
    """Whether two arrays have some memory in common. `max_work` bounds the search as in NumPy."""
    pair = _addresses(a, b)
    return pair is not None and np.shares_memory(pair[0], pair[1], cast(Any, max_work))


def may_share_memory(a: object, b: object, /, max_work: int = 0) -> bool:
    """Whether the stretches of memory that two arrays span meet."""
    pair = _addresses(a, b)
    return pair is not None and np.may_share_memory(pair[0], pair[1], cast(Any, max_work))


def get_array_module(*args: object) -> ModuleType:
    """`kelparray` if any argument is a RealArray, wherever it lives, and otherwise `numpy`."""
    return sys.modules["kelparray"] if any(isinstance(x, RealArray) for x in args) else np
