"""Softmax and its logarithm: one launch forward and one backward."""

from typing import Any

from .._array._fused import Fused, fused_rows
from .._array._graph import needs_grad, record
from .._array._realarray import RealArray
from .._array.creation import empty_like
from .._core import functions as fn
from .._core.layout import as_axis
from ._module import Module
from ._shared import bare_permuted, bare_reshaped, float_input, wide


@fused_rows
def _softmax(x: Any) -> Any:
    power = fn.exp(wide(x) - fn.over("max", wide(x)))
    return (power * (1 / fn.over("sum", power))).astype(x.dtype)


@fused_rows
def _softmax_backward(grad: Any, y: Any) -> Any:
    return (y * (grad - fn.over("sum", wide(grad) * y))).astype(y.dtype)


@fused_rows
def _log_softmax(x: Any) -> Any:
    shifted = wide(x) - fn.over("max", wide(x))
    return (shifted - fn.log(fn.over("sum", fn.exp(shifted)))).astype(x.dtype)


@fused_rows
def _log_softmax_backward(grad: Any, y: Any) -> Any:
    return (grad - fn.exp(wide(y)) * fn.over("sum", wide(grad))).astype(y.dtype)


def _along(kernel: Fused, axis: int, *arrays: RealArray) -> RealArray:
    """Run a row kernel along any axis."""
    first = arrays[0]
    if axis == first.ndim - 1:
        return kernel.raw(*arrays)
    if not first.ndim:
        return bare_reshaped(kernel.raw(*(bare_reshaped(x, (1,)) for x in arrays)), ())
    order = (*range(axis), *range(axis + 1, first.ndim), axis)
    result = kernel.raw(*(bare_permuted(x, order) for x in arrays))
    return bare_permuted(result, tuple(map(order.index, range(first.ndim))))


def _apply(forward: Fused, backward: Fused, input: Any, dim: int | None, dtype: Any) -> RealArray:
    x = float_input(forward.name, input if dtype is None else input.astype(dtype, copy=False))
    if dim is None:  # PyTorch's choice: the class axis, if there seems to be a batch.
        dim = 0 if x.ndim in (0, 1, 3) else 1
    axis = as_axis(dim, max(x.ndim, 1))
    result = _along(forward, axis, x) if x.size else empty_like(x)
    if needs_grad(x):
        record(
            forward.name,
            result,
            (x,),
            lambda grad, y: (_along(backward, axis, grad, y) if y.size else grad,),
            (result,),
        )
    return result


def softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> RealArray:
    """`exp(input)`, scaled to sum to one along `dim`."""
    return _apply(_softmax, _softmax_backward, input, dim, dtype)


def log_softmax(input: Any, dim: int | None = None, *, dtype: Any = None) -> RealArray:
    """The logarithm of `softmax`, computed without overflow."""
    return _apply(_log_softmax, _log_softmax_backward, input, dim, dtype)


class Softmax(Module):
    """`exp(x)`, scaled to sum to one along `dim`."""

    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: Any) -> RealArray:
        return softmax(input, self.dim)


class LogSoftmax(Module):
    """The logarithm of Softmax, computed without overflow."""

    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: Any) -> RealArray:
        return log_softmax(input, self.dim)
