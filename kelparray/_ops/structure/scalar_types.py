"""NumPy's hierarchy of scalar types, its other names for ours, and questions about them."""

from __future__ import annotations

from collections.abc import Container, Iterable

import numpy as np
from numpy import (
    byte,
    cdouble,
    complexfloating,
    csingle,
    double,
    euler_gamma,
    exceptions,
    floating,
    generic,
    half,
    inexact,
    int_,
    integer,
    issubdtype,
    number,
    promote_types,
    short,
    signedinteger,
    single,
    typename,
    ubyte,
    uint,
    uintp,
    unsignedinteger,
    ushort,
)

from ..._array import ArrayLike, RealArray
from ..._core import DType, DTypeLike, as_dtype
from ..creation import dtype_on
from .queries import outline

__all__ = [
    "byte", "cdouble", "common_type", "complexfloating", "csingle", "double", "euler_gamma",
    "exceptions", "floating", "generic", "half", "inexact", "int_", "intc", "integer", "issubdtype",
    "long", "longlong", "min_scalar_type", "mintypecode", "number", "promote_types", "short",
    "signedinteger", "single", "typename", "ubyte", "uint", "uintc", "uintp", "ulong", "ulonglong",
    "unsignedinteger", "ushort",
]  # fmt: skip

# Where C has two integers of one width, NumPy has two classes. Kernels take the sized one.
intc, long, longlong = (as_dtype(code).type for code in "ilq")
uintc, ulong, ulonglong = (as_dtype(code).type for code in "ILQ")


def min_scalar_type(a: ArrayLike, /) -> DType:
    """The smallest dtype that holds a number or a 0-d array, which is read; any other's own."""
    return np.min_scalar_type(a.numpy() if isinstance(a, RealArray) and not a.ndim else outline(a))


def common_type(*arrays: RealArray | np.ndarray) -> type[np.inexact]:
    """The float or complex type for these arrays together. Integers count as the default float."""
    found = np.dtype(np.common_type(*map(outline, arrays)))
    ours = next((x for x in arrays if isinstance(x, RealArray)), None)
    return (found if ours is None else dtype_on(ours._bank, None, found)).type


def mintypecode(
    typechars: Iterable[ArrayLike | DTypeLike],
    typeset: Container[str] = "GDFgdf",
    default: str = "d",
) -> str:
    """The character of the smallest type in `typeset` that holds these characters' or arrays'."""
    return np.mintypecode(outline(typechars), typeset, default)
