"""Softmax and its logarithm: along a contiguous axis, one launch forward and one backward."""

from __future__ import annotations

from functools import partial

from .._array import ArrayLike, Fused, FusedReduce, FusedRows, RealArray, needs_grad, record
from .._core import DTypeLike, Symbol, as_axis, functions as fn
from .._ops import empty_like, operand
from ._module import Module
from ._shared import (
    bare_permuted,
    bare_reshaped,
    float_input,
    in_order,
    memory_order,
    wide,
    widened,
)

# Each body takes its totals ready-made, or else finds them itself along the row.


def _forward(
    x: Symbol, top: Symbol | None = None, total: Symbol | None = None, *, log: bool
) -> Symbol:
    shifted = wide(x) - (fn.over("max", wide(x)) if top is None else top)
    total = fn.over("sum", fn.exp(shifted)) if total is None else total
    return (shifted - fn.log(total) if log else fn.exp(shifted) * (1 / total)).astype(x.dtype)


def _pull(grad: Symbol, y: Symbol, *, log: bool) -> Symbol:
    return fn.over("sum", wide(grad) if log else wide(grad) * y)


def _backward(grad: Symbol, y: Symbol, pull: Symbol | None = None, *, log: bool) -> Symbol:
    pull = _pull(grad, y, log=log) if pull is None else pull
    return (grad - fn.exp(wide(y)) * pull if log else y * (grad - pull)).astype(y.dtype)


_rows, _rows_backward = FusedRows(_forward, "softmax"), FusedRows(_backward, "softmax backward")
_finish, _finish_backward = Fused(_forward, "softmax"), Fused(_backward, "softmax backward")
_tops = FusedReduce(lambda x: fn.over("max", wide(x)), "softmax")
_totals = FusedReduce(lambda x, top: fn.over("sum", fn.exp(wide(x) - top)), "softmax")
_pulls = FusedReduce(_pull, "softmax backward")


def _along(kernel: FusedRows, axis: int, log: bool, *arrays: RealArray) -> RealArray:
    """Run a row kernel along any axis."""
    first = arrays[0]
    if axis == first.ndim - 1:
        return kernel.raw(*arrays, log=log)
    if not first.ndim:
        return bare_reshaped(kernel.raw(*(bare_reshaped(x, (1,)) for x in arrays), log=log), ())
    order = (*range(axis), *range(axis + 1, first.ndim), axis)
    result = kernel.raw(*(bare_permuted(x, order) for x in arrays), log=log)
    return bare_permuted(result, tuple(map(order.index, range(first.ndim))))


def plain_backward(axis: int, log: bool, grad: RealArray, y: RealArray) -> tuple[RealArray]:
    """The gradient of either function, in differentiable steps."""
    grad, y, axes = widened(grad), widened(y), (axis,) if y.ndim else ()
    if log:
        return (grad - y.exp() * grad.sum(axes, keepdims=True),)
    return (y * (grad - (grad * y).sum(axes, keepdims=True)),)


def _apply(name: str, input: ArrayLike, dim: int | None, dtype: DTypeLike) -> RealArray:
    x = float_input(name, input if dtype is None else operand(input).astype(dtype, copy=False))
    if dim is None:  # PyTorch's choice: the class axis, if there seems to be a batch.
        dim = 0 if x.ndim in (0, 1, 3) else 1
    axis, log = as_axis(dim, max(x.ndim, 1)), name == "log_softmax"
    # Across memory, three passes that read in order beat one that jumps.
    across = x.ndim > 1 and abs(x._layout.strides[axis]) > 1
    options: dict[str, object] = {"axes": (axis,), "keepdims": True}
    if not x.size:
        result = empty_like(x)
    elif across:
        top = _tops.raw(x, **options)
        result = _finish.raw(x, top, _totals.raw(x, top, **options), log=log)
    else:
        result = _along(_rows, axis, log, x)
    if needs_grad(x):

        def backward(grad: RealArray, y: RealArray) -> tuple[RealArray]:
            grad = in_order(grad, memory_order(y._layout))
            if across:
                pull = _pulls.raw(grad, y, log=log, **options)
                return (_finish_backward.raw(grad, y, pull, log=log),)
            return (_along(_rows_backward, axis, log, grad, y),)

        record(name, result, (x,), backward, (result,), partial(plain_backward, axis, log))
    return result


def softmax(input: ArrayLike, dim: int | None = None, *, dtype: DTypeLike = None) -> RealArray:
    """`exp(input)`, scaled to sum to one along `dim`.

    >>> F.softmax(ka.zeros((1, 4)), dim=1).tolist()
    [[0.25, 0.25, 0.25, 0.25]]
    """
    return _apply("softmax", input, dim, dtype)


def log_softmax(input: ArrayLike, dim: int | None = None, *, dtype: DTypeLike = None) -> RealArray:
    """The logarithm of `softmax`, computed without overflow."""
    return _apply("log_softmax", input, dim, dtype)


class Softmax(Module):
    """`exp(x)`, scaled to sum to one along `dim`."""

    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: RealArray) -> RealArray:
        return softmax(input, self.dim)


class LogSoftmax(Module):
    """The logarithm of Softmax, computed without overflow."""

    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: RealArray) -> RealArray:
        return log_softmax(input, self.dim)
