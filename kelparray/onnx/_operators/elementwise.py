"""Arithmetic, comparisons and logic."""

import functools
from collections.abc import Callable
from typing import Literal

import kelparray as ka

from ..._array import RealArray, fused
from ..._core import Symbol, computed_as, functions as fn, is_float, is_integer
from .._table import Flag, Operand, Setting, operator
from .shared import like, wide

_UNARY: dict[str, Callable[..., RealArray]] = {
    "Abs": ka.abs, "Acos": ka.acos, "Acosh": ka.acosh, "Asin": ka.asin, "Asinh": ka.asinh,
    "Atan": ka.atan, "Atanh": ka.atanh, "BitwiseNot": ka.invert, "Ceil": ka.ceil, "Cos": ka.cos,
    "Cosh": ka.cosh, "Erf": ka.erf, "Exp": ka.exp, "Expm1": ka.expm1, "Floor": ka.floor,
    "IsNaN": ka.isnan, "Log": ka.log, "Log1p": ka.log1p, "Neg": ka.negative, "Not": ka.logical_not,
    "Reciprocal": ka.reciprocal, "Round": ka.rint, "Sign": ka.sign, "Sin": ka.sin, "Sinh": ka.sinh,
    "Sqrt": ka.sqrt, "Tan": ka.tan, "Tanh": ka.tanh,
}  # fmt: skip
_BINARY: dict[str, Callable[..., RealArray]] = {
    "Add": ka.add, "And": ka.logical_and, "BitwiseAnd": ka.bitwise_and, "BitwiseOr": ka.bitwise_or,
    "BitwiseXor": ka.bitwise_xor, "Equal": ka.equal, "Greater": ka.greater,
    "GreaterOrEqual": ka.greater_equal, "Less": ka.less, "LessOrEqual": ka.less_equal,
    "Mul": ka.multiply, "Or": ka.logical_or, "Sub": ka.subtract, "Xor": ka.logical_xor,
}  # fmt: skip
_FOLDED: dict[str, Callable[..., RealArray]] = {"Max": ka.maximum, "Min": ka.minimum, "Sum": ka.add}


def _unary(function: Callable[..., RealArray], x: RealArray) -> RealArray:
    result = function(x)
    return like(result, x) if is_float(result.dtype) else result  # Erf takes integers too.


def _binary(function: Callable[..., RealArray], a: Operand, b: Operand) -> RealArray:
    return function(a, b)


def _folded(function: Callable[..., RealArray], first: Operand, *others: Operand) -> Operand:
    return functools.reduce(function, others, first)


for _form, _functions in ((_unary, _UNARY), (_binary, _BINARY), (_folded, _FOLDED)):
    for _name, _function in _functions.items():
        operator(_name)(functools.partial(_form, _function))


@operator("Mean")
def mean(first: RealArray, *others: RealArray) -> RealArray:
    """The mean of several arrays."""
    return like(sum(others, wide(first)) / (1 + len(others)), first)


@fused
def _quotient(a: Symbol, b: Symbol) -> Symbol:
    """Integers' quotient, rounded towards zero."""
    floor = a // b
    return fn.where((floor * b != a) & ((a < 0) != (b < 0)), floor + 1, floor)


@fused
def _left_over(a: Symbol, b: Symbol) -> Symbol:
    return fn.where(b == 0, 0, a - _quotient(a, b) * b)


@operator("Div")
def divide(a: Operand, b: Operand) -> RealArray:
    """The quotient."""
    return _quotient(a, b) if is_integer(a.dtype) else ka.divide(a, b)


@operator("Mod")
def remainder(a: Operand, b: Operand, *, fmod: Flag = 0) -> RealArray:
    """The remainder, with the sign of `b`, or with `fmod` that of `a`."""
    if not fmod:
        return ka.remainder(a, b)
    return _left_over(a, b) if is_integer(a.dtype) else ka.fmod(a, b)


@fused
def _power(x: Symbol, y: Symbol | None, *, known: float | None = None) -> Symbol:
    if y is None:
        return (wide(x) ** (known or 1)).astype(x.dtype)
    if is_float(x.dtype):
        return (wide(x) ** y.astype(computed_as(x.dtype))).astype(x.dtype)
    return (x ** (y if is_float(y.dtype) else y.astype(x.dtype))).astype(x.dtype)


@operator("Pow")
def power(x: Operand, y: Setting) -> RealArray:
    """A power, in the dtype of its base."""
    if not isinstance(y, RealArray) and is_float(x.dtype) and y.item() in (2, 3, 0.5):
        return _power(x, None, known=y.item())
    return _power(x, y)


@fused
def _angle(y: Symbol, x: Symbol) -> Symbol:
    return fn.atan2(fn.where(y == 0, -abs(y), y), fn.where(x == 0, 0, x))


@operator("_Angle")
def angle(y: Operand, x: Operand) -> RealArray:
    """PyTorch's export of atan2, but 0 and not NaN at the origin.

    Speech models take the phase of a spectrum so, and a bin of ours can be exactly zero where
    another runtime's has rounding noise. One NaN there would spread over the whole result.
    """
    return _angle(y, x)


@operator("BitShift")
def shift(x: Operand, y: Operand, *, direction: Literal["LEFT", "RIGHT"]) -> RealArray:
    """Shifted bits."""
    return (ka.left_shift if direction == "LEFT" else ka.right_shift)(x, y)


@fused
def _clip(x: Symbol, low: Symbol | None, high: Symbol | None) -> Symbol:
    x = x if low is None else fn.at_least(x, low)
    return x if high is None else fn.at_most(x, high)


@operator("Clip")
def clip(x: RealArray, min: Setting | None = None, max: Setting | None = None) -> RealArray:
    """`x` within bounds. The upper one wins if they cross."""
    bounds = (b.reshape(()) if isinstance(b, RealArray) else b for b in (min, max))
    return x if min is None and max is None else _clip(x, *bounds)


@operator("IsInf")
def is_infinite(x: RealArray, *, detect_negative: Flag = 1, detect_positive: Flag = 1) -> RealArray:
    """Where `x` is an infinity of the chosen signs."""
    if detect_negative == detect_positive:
        return ka.isinf(x) if detect_positive else ka.zeros(x.shape, ka.bool)
    return x == (ka.inf if detect_positive else -ka.inf)


@operator("Where")
def where(condition: Operand, x: Operand, y: Operand) -> RealArray:
    """`x` where the condition holds, else `y`."""
    return _where(condition, x, y)


_where = fused(fn.where, "where")
