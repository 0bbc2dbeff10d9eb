"""Finding and choosing elements."""

from typing import Any

from .._core import functions as fn
from .._core.layout import as_axes
from ._aliases import accepts_dim
from ._fused import Fused, fused_reduce
from ._realarray import RealArray
from .creation import operand

__all__ = ["argmax", "argmin", "where"]

_where = Fused(fn.where)


@fused_reduce
def _argmax(x: Any) -> Any:
    return fn.over("argmax", x)


@fused_reduce
def _argmin(x: Any) -> Any:
    return fn.over("argmin", x)


@accepts_dim
def argmax(x: Any, /, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> RealArray:
    """The position of the first largest element or NaN; over several axes, the flat position."""
    x = operand(x)
    return _argmax(x, axes=as_axes(axis, x.ndim), keepdims=keepdims, out=out)


@accepts_dim
def argmin(x: Any, /, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> RealArray:
    """The position of the first smallest element or NaN; over several axes, the flat position."""
    x = operand(x)
    return _argmin(x, axes=as_axes(axis, x.ndim), keepdims=keepdims, out=out)


def where(condition: Any, x1: Any, x2: Any, /) -> RealArray:
    """`x1` where the condition holds, and `x2` elsewhere."""
    return _where(condition, x1, x2)
