"""The kernel behind each element-wise function, and the argument rules that some need."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core import functions as fn
from .._core.dtypes import BOOL
from .._core.symbols import FUNCTIONS, Symbol, common_dtype
from ._fused import Fused
from ._realarray import RealArray


def _logical(combine: Callable[..., Symbol]) -> Callable[..., Symbol]:
    return lambda *args: combine(*(arg.astype(BOOL) for arg in args))


def _square(x: Symbol) -> Symbol:
    x = x.astype(np.int8) if x.dtype == BOOL else x
    return x * x


def _positive(x: Symbol) -> Symbol:
    return x.astype((-x).dtype)  # Like negation, it refuses bool.


_BODIES: dict[str, Callable[..., Symbol]] = {
    **FUNCTIONS,
    "bitwise_invert": fn.invert,
    "bitwise_left_shift": fn.left_shift,
    "bitwise_right_shift": fn.right_shift,
    "greater": lambda a, b: a > b,
    "greater_equal": lambda a, b: a >= b,
    "logical_and": _logical(fn.bitwise_and),
    "logical_not": _logical(fn.invert),
    "logical_or": _logical(fn.bitwise_or),
    "logical_xor": _logical(fn.bitwise_xor),
    "positive": _positive,
    "square": _square,
}
KERNELS = {name: Fused(body, name) for name, body in _BODIES.items()}

# A general power costs some fifty times these.
_SIMPLE_POWERS: dict[float, Fused] = {
    2: KERNELS["square"],
    3: Fused(lambda x: x * x * x, "pow"),
    0.5: KERNELS["sqrt"],
    -1: KERNELS["reciprocal"],
}


def power(x1: Any, x2: Any, out: Any) -> RealArray:
    """`x1 ** x2`."""
    kind = x1.dtype.kind if hasattr(x1, "dtype") else None
    if kind == "f" and type(x2) in (int, float) and x2 in _SIMPLE_POWERS:
        return _SIMPLE_POWERS[x2](x1, out=out)
    if kind in ("b", "i", "u") and isinstance(x2, (int, np.integer)) and x2 < 0:
        raise ValueError(
            f"pow: integers to negative integer powers are not allowed, but the power is {x2}. "
            "Convert the base with astype() first."
        )
    return KERNELS["pow"](x1, x2, out=out)


def compare(name: str, x1: Any, x2: Any, out: Any) -> RealArray:
    """A comparison. As in NumPy, a Python integer need not fit the array's dtype."""
    return KERNELS[name](_comparable(x1, x2), _comparable(x2, x1), out=out)


def _comparable(value: Any, other: Any) -> Any:
    if type(value) is int and isinstance(other, RealArray) and other.dtype.kind in "iu":
        limits = np.iinfo(other.dtype)
        if not limits.min <= value <= limits.max:
            return np.float32(np.inf if value > 0 else -np.inf)
    return value


@Fused
def _clip(x: Any, low: Any, high: Any) -> Any:
    # Not maximum() and minimum(): they would halve the gradient of a value on a bound.
    x = x.astype(common_dtype(*(value for value in (x, low, high) if value is not None)))
    if low is not None:
        x = fn.where((x < low) | fn.isnan(low), low, x)
    if high is not None:
        x = fn.where((x > high) | fn.isnan(high), high, x)
    return x


def clipped(x: Any, low: Any, high: Any, out: Any) -> RealArray:
    """`x` between two bounds. As in NumPy, a Python integer need not fit the array's dtype."""
    dtype = getattr(x, "dtype", None)
    if dtype is not None and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    return _clip(x, low, high, out=out)
