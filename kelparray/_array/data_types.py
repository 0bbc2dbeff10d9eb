"""Dtypes, and converting between them."""

from typing import Any

from numpy import (
    bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

from .._core.dtypes import DType
from ._fused import fused
from ._realarray import RealArray
from .creation import asarray, dtype_on, operand

__all__ = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
    "astype",
]


@fused
def _astype(x: Any, *, dtype: DType) -> Any:
    return x.astype(dtype)


def astype(x: Any, dtype: Any, /, *, copy: Any = True, device: Any = None) -> RealArray:
    """`x` converted to `dtype`. With `copy=False` it is `x` itself if nothing has to change."""
    x = operand(x)
    if device is not None:
        return asarray(x, dtype, device=device, copy=True if copy else None)
    dtype = dtype_on(x._bank, dtype)
    return x if dtype == x.dtype and not copy else _astype(x, dtype=dtype)
