"""The supported dtypes. They are NumPy's own and ml_dtypes' bfloat16, and so is promotion."""

from collections.abc import Callable
from functools import cache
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
SUPPORTED = tuple(TRAITS)  # NumPy's own, and so never bfloat16.
NARROWED = {
    dtype: traits.narrowed for dtype, traits in TRAITS.items() if traits.narrowed is not None
}
NUMBER_TYPES: set[type] = {bool, int, float, complex, *(dtype.type for dtype in TRAITS)}
_CANONICAL = {variant: dtype for dtype in TRAITS for variant in (dtype, dtype.newbyteorder())}
_KINDS = {variant: TRAITS[dtype].kind for variant, dtype in _CANONICAL.items()}


@cache
def bfloat16() -> DType:
    """The dtype, which joins the tables at its first use: ml_dtypes takes a second to import."""
    import ml_dtypes

    dtype = np.dtype(ml_dtypes.bfloat16)
    TRAITS[dtype], _KINDS[dtype], _CANONICAL[dtype] = Traits("f", FLOAT32), "f", dtype
    NUMBER_TYPES.add(dtype.type)
    return dtype


def is_bfloat16(dtype: DType) -> bool:
    """Whether this is ml_dtypes' bfloat16, which NumPy takes for raw bytes."""
    return dtype.type.__name__ == "bfloat16" and dtype == bfloat16()


def is_supported(dtype: DType) -> bool:
    """Whether arrays can have exactly this dtype."""
    return dtype in TRAITS or is_bfloat16(dtype)


def as_dtype(dtype: DTypeLike) -> DType:
    """The supported, native-order dtype that `dtype` names."""
    if type(dtype) is str and dtype == "bfloat16":
        return bfloat16()
    found = _CANONICAL.get(given := np.dtype(dtype))
    if found is not None:
        return found
    if is_bfloat16(given):
        return bfloat16()
    names = ", ".join([*(known.name for known in SUPPORTED), "bfloat16"])
    raise TypeError(f"dtype {given} is not supported. Convert the data to one of: {names}.")


def computed_as(dtype: DType) -> DType:
    """The dtype that sums and products of `dtype` are carried out in."""
    traits = TRAITS.get(dtype)
    return dtype if traits is None else traits.computed_as


def is_widened(dtype: DType) -> bool:
    """Whether a dtype is only for storage, and is computed in a wider one."""
    return computed_as(dtype) != dtype


def kind_of(dtype: DType) -> str:
    """The kind in the table. A dtype that is not supported, as in a file, has NumPy's."""
    return _KINDS.get(dtype) or ("f" if is_bfloat16(dtype) else dtype.kind)


def _among(kinds: str) -> Callable[[DType], bool]:
    return lambda dtype: (_KINDS.get(dtype) or kind_of(dtype)) in kinds


is_bool, is_integer, is_float, is_complex = map(_among, ("b", "iu", "f", "c"))
is_whole, is_inexact = _among("biu"), _among("fc")
is_real, is_numeric = _among("biuf"), _among("biufc")
