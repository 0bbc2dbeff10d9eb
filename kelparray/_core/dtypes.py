"""The supported dtypes. They are NumPy's own, and so is promotion."""

from typing import Any

import numpy as np

DType = np.dtype[Any]

BOOL: DType = np.dtype("bool")
UINT8: DType = np.dtype("uint8")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")

SUPPORTED: tuple[DType, ...] = (
    BOOL,
    *(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)),
    *(FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128),
)
_CANONICAL = {variant: dtype for dtype in SUPPORTED for variant in (dtype, dtype.newbyteorder())}

# What stands in for double precision on a device that has none.
NARROWED: dict[DType, DType] = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}


def as_dtype(dtype: Any) -> DType:
    """The supported, native-order dtype that `dtype` names."""
    found = _CANONICAL.get(np.dtype(dtype))
    if found is None:
        names = ", ".join(known.name for known in SUPPORTED)
        raise TypeError(
            f"dtype {np.dtype(dtype)} is not supported. Convert the data to one of: {names}."
        )
    return found


def computed_as(dtype: DType) -> DType:
    """The dtype that sums and products of `dtype` are carried out in."""
    return FLOAT32 if dtype == FLOAT16 else dtype
