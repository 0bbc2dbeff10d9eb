"""Dtypes, and converting between them."""

from __future__ import annotations

import builtins
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy import (
    bool,
    bool_,
    complex64,
    complex128,
    dtype,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    intp,
    uint8,
    uint16,
    uint32,
    uint64,
)

from .._array import ArrayLike, Fused, RealArray, identity
from .._core import DType, DTypeLike, Number, as_dtype, is_bfloat16
from ..banks import DeviceLike
from .creation import asarray, dtype_on, operand

__all__ = [
    "astype",
    "bool",
    "bool_",
    "can_cast",
    "complex128",
    "complex64",
    "dtype",
    "finfo",
    "float16",
    "float32",
    "float64",
    "iinfo",
    "int16",
    "int32",
    "int64",
    "int8",
    "intp",
    "isdtype",
    "result_type",
    "uint16",
    "uint32",
    "uint64",
    "uint8",
]

ArrayOrDType: TypeAlias = RealArray | np.ndarray | np.generic | DTypeLike
Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
DTypeKind: TypeAlias = (
    Literal["bool", "signed integer", "unsigned integer", "integral"]
    | Literal["real floating", "complex floating", "numeric"]
    | DType
    | type[np.generic]
)

_astype = Fused(identity, "astype")


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: builtins.bool = True, device: DeviceLike = None
) -> RealArray:
    """`x` converted to `dtype`. With `copy=False` it is `x` itself if nothing has to change."""
    x = operand(x)
    if device is not None:
        return asarray(x, dtype, device=device, copy=True if copy else None)
    dtype = dtype_on(x._bank, dtype)
    return x if dtype == x.dtype and not copy else _astype(x, dtype=dtype)


def _dtype_of(value: ArrayOrDType) -> DType:
    return as_dtype(
        value.dtype if isinstance(value, (RealArray, np.ndarray, np.generic)) else value
    )


def can_cast(from_: ArrayOrDType, to: DTypeLike, casting: Casting = "safe") -> builtins.bool:
    """Whether a dtype, or an array's, converts to `to` under NumPy's rule `casting`."""
    return builtins.bool(np.can_cast(_dtype_of(from_), as_dtype(to), casting))


def isdtype(
    dtype: DType | type[np.generic], kind: DTypeKind | tuple[DTypeKind, ...]
) -> builtins.bool:
    """Whether `dtype` is of a kind, such as "integral" or "real floating", or of one of several."""
    kinds = kind if isinstance(kind, tuple) else (kind,)
    named = [x for x in kinds if isinstance(x, (np.dtype, type)) and is_bfloat16(np.dtype(x))]
    if isinstance(dtype, (np.dtype, type)) and is_bfloat16(np.dtype(dtype)):
        # NumPy knows only its own dtypes. This one is of the kinds that float16 is.
        words = tuple(x for x in kinds if isinstance(x, str))
        return builtins.bool(named) or np.isdtype(float16, words)
    return np.isdtype(dtype, tuple(x for x in kinds if not any(x is y for y in named)))


def result_type(*arrays_and_dtypes: ArrayOrDType | Number) -> DType:
    """The dtype that an operation on these arrays, dtypes and Python numbers gives.

    If an array's device has no float64, the answer is narrowed as the operation's result is.
    """
    arrays = [x for x in arrays_and_dtypes if isinstance(x, RealArray)]
    kinds = [x.dtype if isinstance(x, RealArray) else x for x in arrays_and_dtypes]
    result = as_dtype(np.result_type(*kinds))
    return dtype_on(arrays[0]._bank, None, result) if arrays else result


class FloatInfo(NamedTuple):
    """The limits of a floating dtype, as Python numbers. `tiny` is `smallest_normal`."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    tiny: float
    resolution: float
    precision: int
    dtype: DType


def finfo(dtype: ArrayOrDType) -> FloatInfo:
    """The limits of a floating dtype, or an array's; for a complex one, those of its parts."""
    limits = np.finfo(_dtype_of(dtype))
    sizes = {name: float(getattr(limits, name)) for name in FloatInfo._fields[1:-2]}
    return FloatInfo(bits=limits.bits, precision=limits.precision, dtype=limits.dtype, **sizes)


def iinfo(int_type: ArrayOrDType) -> np.iinfo:
    """The limits of an integer dtype, or an array's."""
    return np.iinfo(_dtype_of(int_type))
