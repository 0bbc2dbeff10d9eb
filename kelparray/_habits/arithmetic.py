"""Arithmetic that NumPy lacks, or has under other names."""

from __future__ import annotations

from typing import Literal

from .. import _ops as xp
from .._array import ArrayLike, RealArray, divided, fused, scaled
from .._core import FLOAT32, AxisLike, Symbol, computed_as, functions as fn, is_inexact

__all__ = [
    "bmm", "clamp", "div", "eq", "ge", "gt", "le", "lerp", "logsumexp", "lt", "mm", "mul", "ne",
    "neg", "norm", "rsqrt", "sub",
]  # fmt: skip

eq, ne, lt, le = xp.equal, xp.not_equal, xp.less, xp.less_equal
gt, ge, mul, neg = xp.greater, xp.greater_equal, xp.multiply, xp.negative


def clamp(
    input: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None
) -> RealArray:
    """`clip`: each element raised to `min` and then lowered to `max`."""
    return xp.clip(input, min, max)


def sub(input: ArrayLike, other: ArrayLike, *, alpha: float = 1) -> RealArray:
    """`input - alpha * other`."""
    return xp.subtract(input, scaled(other, alpha))


def div(
    input: ArrayLike, other: ArrayLike, *, rounding_mode: Literal["floor", "trunc"] | None = None
) -> RealArray:
    """`input / other`, rounded if `rounding_mode` is "floor" or "trunc"."""
    return divided(input, other, rounding_mode, None)


def norm(
    input: ArrayLike, p: float | Literal["fro"] = "fro", dim: AxisLike = None, keepdim: bool = False
) -> RealArray:
    """The `p`-norm of the elements along `dim`, or of all, taken as one vector."""
    return xp.operand(input).norm(p, dim, keepdim)


def _floats(input: ArrayLike) -> RealArray:
    x = xp.operand(input)
    return x if is_inexact(x.dtype) else x.astype(FLOAT32)


@fused
def _rsqrt(x: Symbol) -> Symbol:
    return 1 / fn.sqrt(x)


def rsqrt(input: ArrayLike) -> RealArray:
    """`1 / sqrt(input)`."""
    return _rsqrt(_floats(input))


@fused
def _lerp(start: Symbol, end: Symbol, weight: Symbol) -> Symbol:
    # From the nearer end, so that the result is exact at both.
    span = end - start
    return fn.where(weight < 0.5, start + span * weight, end - span * (1 - weight))


def lerp(input: ArrayLike, end: ArrayLike, weight: ArrayLike) -> RealArray:
    """`input + weight * (end - input)`."""
    return _lerp(input, end, weight)


@fused
def _finite_or_zero(x: Symbol) -> Symbol:
    return fn.where(abs(x) < xp.inf, x, 0)


def logsumexp(input: ArrayLike, dim: AxisLike, keepdim: bool = False) -> RealArray:
    """`log(sum(exp(input)))` along `dim`, without overflow.

    >>> ka.logsumexp(ka.asarray([1000.0, -ka.inf]), 0).item()
    1000.0
    """
    given = _floats(input)
    x = given.astype(computed_as(given.dtype), copy=False)
    top = _finite_or_zero(x.detach().max(dim, keepdims=True, initial=-xp.inf))
    total = xp.log(xp.exp(x - top).sum(dim, keepdims=keepdim))
    return (total + top.reshape(total.shape)).astype(given.dtype, copy=False)


def _product(name: str, ndim: int, input: ArrayLike, mat2: ArrayLike) -> RealArray:
    a, b = xp.operands(input, mat2)
    if (a.ndim, b.ndim) != (ndim, ndim) or a.shape[:-2] != b.shape[:-2]:
        raise ValueError(
            f"{name} takes two {'matrices' if ndim == 2 else 'equally long stacks of matrices'}, "
            f"not shapes {a.shape} and {b.shape}. Use matmul, which broadcasts."
        )
    return a @ b


def mm(input: ArrayLike, mat2: ArrayLike) -> RealArray:
    """The product of two matrices."""
    return _product("mm", 2, input, mat2)


def bmm(input: ArrayLike, mat2: ArrayLike) -> RealArray:
    """The products of two stacks of matrices."""
    return _product("bmm", 3, input, mat2)
