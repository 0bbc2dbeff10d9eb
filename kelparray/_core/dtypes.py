"""The supported dtypes. They are NumPy's own, and so is promotion."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .hints import DTypeLike

DType = np.dtype[Any]

BOOL: DType = np.dtype("bool")
UINT8: DType = np.dtype("uint8")
UINT32: DType = np.dtype("uint32")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")


class Traits(NamedTuple):
    """What the library knows of a dtype. Nothing else asks NumPy for a dtype's kind."""

    kind: str  # "b", "i", "u", "f" or "c", whatever NumPy calls it.
    computed_as: DType  # What its sums and products are carried out in.
    narrowed: DType | None = None  # What stands in for it on a device without double precision.


_INTEGERS = [(kind, np.dtype(f"{kind}{size}")) for kind in "iu" for size in (1, 2, 4, 8)]
TRAITS: dict[DType, Traits] = {
    BOOL: Traits("b", BOOL),
    **{dtype: Traits(kind, dtype) for kind, dtype in _INTEGERS},
    FLOAT16: Traits("f", FLOAT32),
    FLOAT32: Traits("f", FLOAT32),
    FLOAT64: Traits("f", FLOAT64, FLOAT32),
    COMPLEX64: Traits("c", COMPLEX64),
    COMPLEX128: Traits("c", COMPLEX128, COMPLEX64),
}
SUPPORTED = tuple(TRAITS)
NARROWED = {
    dtype: traits.narrowed for dtype, traits in TRAITS.items() if traits.narrowed is not None
}
_CANONICAL = {variant: dtype for dtype in SUPPORTED for variant in (dtype, dtype.newbyteorder())}
_KINDS = {variant: TRAITS[dtype].kind for variant, dtype in _CANONICAL.items()}


def as_dtype(dtype: DTypeLike) -> DType:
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
    traits = TRAITS.get(dtype)
    return dtype if traits is None else traits.computed_as


def is_widened(dtype: DType) -> bool:
    """Whether a dtype is only for storage, and is computed in a wider one."""
    return computed_as(dtype) != dtype


def kind_of(dtype: DType) -> str:
    """The kind in the table. A dtype that is not supported, as in a file, has NumPy's."""
    return _KINDS.get(dtype) or dtype.kind


def _among(kinds: str) -> Callable[[DType], bool]:
    return lambda dtype: (_KINDS.get(dtype) or dtype.kind) in kinds


is_bool, is_integer, is_float, is_complex = map(_among, ("b", "iu", "f", "c"))
is_whole, is_inexact = _among("biu"), _among("fc")
is_real, is_numeric = _among("biuf"), _among("biufc")
