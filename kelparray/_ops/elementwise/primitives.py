"""The kernel behind each element-wise function, and the argument rules that some need."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from ..._array import ArrayLike, Fused, Out, RealArray
from ..._core import (
    BOOL,
    FLOAT64,
    FUNCTIONS,
    Symbol,
    common_dtype,
    functions as fn,
    is_complex,
    is_integer,
    is_whole,
    kind_of,
    make_layout,
)
from ..creation import operand, zeros
from ..ufuncs import Binary, Unary


def _logical(combine: Callable[..., Symbol]) -> Callable[..., Symbol]:
    return lambda *args: combine(*(arg.astype(BOOL) for arg in args))


def _square(x: Symbol) -> Symbol:
    x = x.astype(np.int8) if x.dtype == BOOL else x
    return x * x


def _conj(x: Symbol) -> Symbol:
    return x.astype(np.int8) if x.dtype == BOOL else fn.conjugate(x)


def _nextafter(a: Symbol, b: Symbol) -> Symbol:
    return fn.NARROW_NEXTAFTER.get(fn.nextafter(a, b).dtype.name, fn.nextafter)(a, b)


_BODIES: dict[str, Callable[..., Symbol]] = {
    **FUNCTIONS,
    "bitwise_invert": fn.invert,
    "bitwise_left_shift": fn.left_shift,
    "bitwise_right_shift": fn.right_shift,
    "conj": _conj,
    "expm1": lambda x: fn.complex_expm1(x) if is_complex(x.dtype) else fn.expm1(x),
    "greater": lambda a, b: a > b,
    "greater_equal": lambda a, b: a >= b,
    "logical_and": _logical(fn.bitwise_and),
    "logical_not": _logical(fn.invert),
    "logical_or": _logical(fn.bitwise_or),
    "logical_xor": _logical(fn.bitwise_xor),
    "nextafter": _nextafter,
    "positive": operator.pos,
    "square": _square,
}
KERNELS = {name: Fused(body, name) for name, body in _BODIES.items()}

# A general power costs some fifty times these.
_SIMPLE_POWERS: dict[object, Fused] = {
    2: KERNELS["square"],
    3: Fused(lambda x: x * x * x, "pow"),
    0.5: KERNELS["sqrt"],
    -1: KERNELS["reciprocal"],
}


def unary(name: str, doc: str, kernel: Fused | None = None) -> Unary:
    """The ufunc for a kernel of one operand, by default the primitive of that name."""
    return Unary._of(name, kernel or KERNELS[name], doc)


def binary(name: str, doc: str, kernel: Fused | None = None) -> Binary:
    """The same for two operands."""
    return Binary._of(name, (kernel or KERNELS[name]).of_two, doc)


def whole_power(x1: ArrayLike, x2: ArrayLike) -> tuple[ArrayLike, ArrayLike]:
    """The operands of a power, unless its result would be a fraction in an integer dtype."""
    if isinstance(x2, (int, np.integer)) and x2 < 0 and hasattr(x1, "dtype") and is_whole(x1.dtype):
        raise ValueError(
            f"pow: integers to negative integer powers are not allowed, but the power is {x2}. "
            "Convert the base with astype() first."
        )
    return x1, x2


def power(x1: ArrayLike, x2: ArrayLike, out: Out = None) -> RealArray:
    """`x1 ** x2`."""
    kind = kind_of(x1.dtype) if hasattr(x1, "dtype") else None
    if kind == "f" and type(x2) in (int, float) and x2 in _SIMPLE_POWERS:
        return _SIMPLE_POWERS[x2](x1, out=out)
    return KERNELS["pow"](*whole_power(x1, x2), out=out)


def comparison(name: str, doc: str) -> Binary:
    """The ufunc for a comparison. As in NumPy, a Python integer need not fit the array's dtype."""
    kernel = KERNELS[name]

    def compare(x1: ArrayLike, x2: ArrayLike, out: Out = None) -> RealArray:
        return kernel.of_two(_comparable(x1, x2), _comparable(x2, x1), out)

    return Binary._of(name, compare, doc, lambda a, b: (_comparable(a, b), _comparable(b, a)))


def _comparable(value: ArrayLike, other: ArrayLike) -> ArrayLike:
    if type(value) is int and isinstance(other, RealArray) and is_integer(other.dtype):
        limits = np.iinfo(other.dtype)
        if not limits.min <= value <= limits.max:
            return np.float32(np.inf if value > 0 else -np.inf)
    return value


@Fused
def _clip(x: Symbol, low: Symbol | None, high: Symbol | None) -> Symbol:
    x = x.astype(common_dtype(*(value for value in (x, low, high) if value is not None)))
    x = x if low is None else fn.at_least(x, low)
    return x if high is None else fn.at_most(x, high)


def clipped(x: ArrayLike, low: ArrayLike | None, high: ArrayLike | None, out: Out) -> RealArray:
    """`x` between two bounds. As in NumPy, a Python integer need not fit the array's dtype."""
    dtype = getattr(x, "dtype", None)
    if dtype is not None and is_integer(dtype):
        limits = np.iinfo(dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    return _clip(x, low, high, out=out)


@Fused
def _round(x: Symbol, scale: Symbol | None, *, coarse: bool) -> Symbol:
    def part(value: Symbol) -> Symbol:
        if scale is None:
            return fn.rint(value)
        return fn.rint(value / scale) * scale if coarse else fn.rint(value * scale) / scale

    if is_complex(x.dtype):
        return fn.make_complex(part(fn.real(x)), part(fn.imag(x)))
    if x.dtype == BOOL and scale is not None:
        raise TypeError("round: bool has no decimals. Convert with astype() first.")
    if is_integer(x.dtype):
        return part(x.astype(FLOAT64)).astype(x.dtype) if coarse else x
    return part(x)


def rounded(x: ArrayLike, decimals: int, out: Out) -> RealArray:
    """`x` rounded as NumPy does it: scale by a power of ten, round, and scale back."""
    decimals = operator.index(decimals)
    scale = 10.0 ** min(abs(decimals), 308) if decimals else None
    return _round(x, scale, coarse=decimals < 0, out=out)


def complex_part(x: ArrayLike, index: int) -> RealArray:
    """A view of the real (0) or imaginary (1) parts."""
    x = operand(x)
    if not is_complex(x.dtype):
        if not index:
            return x
        zero = zeros((), x.dtype, device=x.device)
        zero._storage.buffer.readonly = True
        return zero._view(zero._layout.with_axes(x.shape, (0,) * x.ndim))
    strides, offset = tuple(2 * stride for stride in x._layout.strides), 2 * x._offset + index
    return x._view(make_layout(np.finfo(x.dtype).dtype, x.shape, strides), offset)
