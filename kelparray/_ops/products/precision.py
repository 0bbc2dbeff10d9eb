"""Products of floats of mixed widths, and what `autocast` asks of them."""

from __future__ import annotations

from typing import TypeVar

from ..._array import RealArray
from ..._core import (
    FLOAT32,
    AnyConvolution,
    Coding,
    Converting,
    DType,
    Matmul,
    computed_as,
    input_of,
    result_of,
    state,
    symbol,
)

Like = TypeVar("Like", bound=Matmul | AnyConvolution)


def mixable(*dtypes: DType) -> bool:
    """Whether a product can read all of these as they are: floats of up to 32 bits."""
    return all(computed_as(dtype) == FLOAT32 for dtype in dtypes)


def autocast_dtype(*arrays: RealArray | None) -> DType | None:
    """The dtype that `autocast` gives a product of these arrays, if it applies."""
    if state.autocast is not None and mixable(*(x.dtype for x in arrays if x is not None)):
        return state.autocast
    return None


def finished(
    like: Like, a: DType, b: DType, out: DType, addend: DType | None, coding: Coding | None = None
) -> Like | Converting:
    """The operation that multiplies as `like` does, and adds the input after the factors."""
    converts = coding is not None or not a == b == out
    total = symbol(result_of(0, FLOAT32 if converts else out))
    if addend is not None:
        total = total + symbol(input_of(2 if coding is None else 3, addend))
    outputs = (total.astype(out).expr,)
    return Converting(like, coding, outputs) if converts else like._replace(outputs=outputs)  # type: ignore[return-value]


def as_saved(x: RealArray, dtype: DType) -> RealArray:
    """What to keep for backward of a factor whose product is `dtype`.

    A float32 activation is kept in 16 bits if the product is. A leaf stays in memory anyway.
    """
    if x.itemsize <= dtype.itemsize or (x if x._base is None else x._base).is_leaf:
        return x
    return x.detach().astype(dtype)
