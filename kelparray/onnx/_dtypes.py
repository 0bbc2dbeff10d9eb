"""ONNX's element types, and the dtypes that hold them."""

from typing import NamedTuple

import numpy as np

from .._core import DType, as_dtype, is_float
from .._ops import dtype_on
from ..banks import find_bank

# NumPy's and ml_dtypes' names, in the order of ONNX's codes.
NAMES = (
    "undefined", "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "string", "bool",
    "float16", "float64", "uint32", "uint64", "complex64", "complex128", "bfloat16",
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "uint4", "int4",
    "float4_e2m1fn", "float8_e8m0fnu", "uint2", "int2", "float6_e2m3fn", "float6_e3m2fn",
)  # fmt: skip
CODES = {name: code for code, name in enumerate(NAMES)}
FLOAT, DOUBLE = CODES["float32"], CODES["float64"]


class Narrow(NamedTuple):
    """A type of eight bits or fewer that no array has. A wider dtype holds its exact values."""

    holder: str
    bits: int
    least: float
    most: float
    digits: int = 0  # A float's binary digits after the point.
    exponent: int = 0  # That of its smallest normal number.
    overflow: float | None = None  # What a larger number becomes, unless it saturates.


NARROW = {
    CODES["uint4"]: Narrow("uint8", 4, 0, 15),
    CODES["int4"]: Narrow("int8", 4, -8, 7),
    CODES["uint2"]: Narrow("uint8", 2, 0, 3),
    CODES["int2"]: Narrow("int8", 2, -2, 1),
    CODES["float8_e4m3fn"]: Narrow("float16", 8, -448.0, 448.0, 3, -6, np.nan),
    CODES["float8_e4m3fnuz"]: Narrow("float16", 8, -240.0, 240.0, 3, -7, np.nan),
    CODES["float8_e5m2"]: Narrow("float16", 8, -57344.0, 57344.0, 2, -14, np.inf),
    CODES["float8_e5m2fnuz"]: Narrow("float16", 8, -57344.0, 57344.0, 2, -15, np.nan),
    CODES["float6_e2m3fn"]: Narrow("float16", 6, -7.5, 7.5, 3, 0),
    CODES["float6_e3m2fn"]: Narrow("float16", 6, -28.0, 28.0, 2, -2),
    CODES["float4_e2m1fn"]: Narrow("float16", 4, -6.0, 6.0, 1, 0),
    CODES["float8_e8m0fnu"]: Narrow("float32", 8, 2.0**-127, 2.0**127, 0, -127, np.nan),
}
HOLDERS: dict[int, DType] = {
    **{code: as_dtype(NAMES[code]) for code in range(1, min(NARROW)) if NAMES[code] != "string"},
    **{code: np.dtype(narrow.holder) for code, narrow in NARROW.items()},
}


def name_of(code: int) -> str:
    """What an element type is called."""
    return NAMES[code] if 0 <= code < len(NAMES) else f"number {code}"


def dtype_of(code: int) -> DType:
    """The dtype for an element type on the default device, which may have no float64."""
    return dtype_on(find_bank(None), None, HOLDERS[code])


def is_huge(values: np.ndarray) -> bool:
    """Whether some float is beyond the range of float16, as a mask's fill is."""
    return is_float(values.dtype) and bool((abs(values.astype(float)) > 65504).any())
