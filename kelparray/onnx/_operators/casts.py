"""Conversions, among them to the types of eight bits or fewer."""

import math
from typing import Literal, TypeAlias

import kelparray as ka

from ..._array import RealArray, fused
from ..._core import FLOAT32, INT64, Symbol, functions as fn, is_float, is_integer
from ..._ops import dtype_on
from .._dtypes import HOLDERS, NARROW, Narrow, dtype_of
from .._table import Flag, Shaped, operator

Rounding: TypeAlias = Literal["up", "down", "nearest"]


def rounded(x: Symbol, form: Narrow, saturate: bool) -> Symbol:
    """The nearest value of a narrow float type, ties going to the even one."""
    size = fn.minimum(fn.maximum(abs(x), 2.0**form.exponent), 2 * form.most)
    scale = fn.ilogb(fn.where(x == x, size, 1)) - form.digits
    y = fn.ldexp(fn.rint(fn.ldexp(x, -scale)), scale)
    beyond = form.most if saturate or form.overflow is None else form.overflow
    return fn.where(abs(y) > form.most, fn.where(x < 0, -beyond, beyond), y)


def _power_of_two(x: Symbol, form: Narrow, saturate: bool, mode: Rounding) -> Symbol:
    x = abs(x)
    size = fn.minimum(fn.maximum(fn.where(x == x, x, 1), 2 * form.least), form.most)
    below = fn.where(x < size, form.least, fn.ldexp(size * 0 + 1, fn.ilogb(size)))
    raises = {"up": x > below, "nearest": x >= 1.5 * below, "down": x < 0}[mode]
    y = fn.minimum(fn.where(raises, 2 * below, below), form.most)
    outside = (x != x) if saturate else (x != x) | (x > form.most) | (x < form.least)
    return fn.where(outside, math.nan, y)


@fused
def _narrowed(x: Symbol, *, code: int, saturate: bool, mode: Rounding) -> Symbol:
    form = NARROW[code]
    if is_integer(HOLDERS[code]) and is_float(x.dtype):
        y = fn.minimum(fn.maximum(x, form.least), form.most)
    elif is_integer(HOLDERS[code]):
        y = ((x.astype(INT64) - form.least) & (2**form.bits - 1)) + form.least
    elif form.digits:
        y = rounded(x.astype(FLOAT32), form, saturate)
    else:
        y = _power_of_two(x.astype(FLOAT32), form, saturate, mode)
    return y.astype(HOLDERS[code])


@operator("Cast")
def cast(x: RealArray, *, to: int, saturate: Flag = 1, round_mode: Rounding = "up") -> RealArray:
    """`x` as another element type."""
    if to in NARROW:
        return _narrowed(x.detach(), code=to, saturate=bool(saturate), mode=round_mode)
    return x.astype(dtype_of(to), copy=False)


@operator("CastLike")
def cast_like(
    x: RealArray, other: Shaped, *, saturate: Flag = 1, round_mode: Rounding = "up"
) -> RealArray:
    """`x` as another's element type. If that is a narrow one, the loader makes this a Cast."""
    return x.astype(dtype_on(x._bank, None, other.dtype), copy=False)


@operator("BitCast")
def bit_cast(x: RealArray, *, to: int) -> RealArray:
    """The same bits as another element type."""
    dtype = HOLDERS[to]
    if dtype.itemsize != x.itemsize:
        raise TypeError(f"BitCast: {x.dtype} and {dtype} differ in width.")
    x = x.detach() if is_float(x.dtype) else x
    return x != 0 if dtype == ka.bool else x.reshape(-1).view(dtype).reshape(x.shape)
