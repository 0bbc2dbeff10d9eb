"""Running sums and products."""

from __future__ import annotations

from typing import SupportsIndex

from .._array import (
    ArrayLike,
    Out,
    RealArray,
    accepts_dim,
    fused,
    needs_grad,
    new_array,
    record,
    record_linear,
    rederived,
)
from .._core import (
    INT32,
    DType,
    DTypeLike,
    Scan,
    Symbol,
    Term,
    as_axis,
    cast,
    computed_as,
    dense_layout,
    functions as fn,
    input_of,
    is_complex,
    layout_like,
)
from .._runtime import dispatch
from .creation import operand
from .statistical import accumulation_dtype, deliver

__all__ = ["cumprod", "cumsum", "cumulative_prod", "cumulative_sum"]


def _along(x: RealArray, axis: int, part: slice) -> RealArray:
    return x[(slice(None),) * axis + (part,)]


def _scan_into(out: RealArray, kind: str, x: RealArray, axis: int) -> RealArray:
    value = cast(cast(input_of(0, x.dtype), out.dtype), computed_as(out.dtype))
    dispatch(Scan(axis, Term(kind, value)), (x,), (out,), (), f"cumulative_{kind}")
    return out


def running(kind: str, x: RealArray, axis: int, dtype: DType) -> RealArray:
    """The running "sum", "prod", "max" or "min", with no gradient."""
    return _scan_into(new_array(x._bank, layout_like(x._layout, dtype)), kind, x, axis)


def _sum_from_end(x: RealArray, axis: int) -> RealArray:
    result, backwards = new_array(x._bank, dense_layout(x.dtype, x.shape)), slice(None, None, -1)
    _scan_into(_along(result, axis, backwards), "sum", _along(x, axis, backwards), axis)
    return result


def _is_first_zero(x: Symbol, zeros: Symbol) -> Symbol:
    return (x == 0) & (zeros == 1)


@fused
def _without_first_zero(x: Symbol, zeros: Symbol) -> Symbol:
    return fn.where(_is_first_zero(x, zeros), 1, x)


@fused
def _split_at_zero(grad: Symbol, product: Symbol, zeros: Symbol) -> tuple[Symbol, Symbol]:
    return fn.where(zeros == 0, grad * product, 0), fn.where(zeros == 0, 0, grad * product)


@fused
def _product_gradient(x: Symbol, zeros: Symbol, before: Symbol, after: Symbol) -> Symbol:
    return fn.where(zeros == 0, before / x, fn.where(_is_first_zero(x, zeros), after, 0))


def _product_backward(grad: RealArray, x: RealArray, axis: int) -> RealArray:
    """Dividing by a factor fails at a lane's first zero, and past it nothing has a gradient."""
    x = x.astype(grad.dtype, copy=False)
    x = x.conj() if is_complex(x.dtype) else x
    zeros = running("sum", x == 0, axis, INT32)
    product = running("prod", _without_first_zero(x, zeros), axis, x.dtype)
    before, after = (_sum_from_end(part, axis) for part in _split_at_zero(grad, product, zeros))
    return _product_gradient(x, zeros, before, after)


def _by_doubling(x: RealArray, axis: int) -> RealArray:
    """A running product from multiplications alone, whose derivatives survive zeros."""
    x, reach = x.copy(), 1
    while reach < x.shape[axis]:
        later = _along(x, axis, slice(reach, None))
        later[...] = later.copy() * _along(x, axis, slice(-reach)).copy()
        reach *= 2
    return x


def _record(name: str, kind: str, result: RealArray, x: RealArray, axis: int) -> None:
    dtype, own = result.dtype, slice(result.shape[axis] - x.shape[axis], None)
    if kind == "sum":
        return record_linear(
            name,
            result,
            x,
            lambda v: _cumulative(kind, v, axis, dtype, None, bool(own.start)),
            lambda grad: _sum_from_end(_along(grad, axis, own), axis),
        )

    def backward(grad: RealArray, x: RealArray) -> tuple[RealArray]:
        return (_product_backward(_along(grad, axis, own), x, axis),)

    def second(grad: RealArray, x: RealArray) -> list[RealArray | None]:
        grad = _along(grad, axis, own)
        return rederived(lambda x: _by_doubling(x.astype(dtype), axis), [x], grad)

    return record(name, result, (x,), backward, (x,), second)


def _cumulative(
    kind: str, x: ArrayLike, axis: SupportsIndex | None, dtype: DTypeLike, out: Out, initial: bool
) -> RealArray:
    name, x = f"cumulative_{kind}", operand(x)
    x = x if x.ndim else x.reshape(1)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{name}: an array of shape {x.shape} needs an axis.")
    axis = as_axis(0 if axis is None else axis, x.ndim)
    final = getattr(out, "dtype", None) if dtype is None else None
    dtype = accumulation_dtype(x, dtype, out)
    if initial:
        shape = (*x.shape[:axis], x.shape[axis] + 1, *x.shape[axis + 1 :])
        result = new_array(x._bank, dense_layout(dtype, shape))
        _along(result, axis, slice(1))[...] = 0 if kind == "sum" else 1
        _scan_into(_along(result, axis, slice(1, None)), kind, x, axis)
    else:
        result = running(kind, x, axis, dtype)
    if needs_grad(x):
        _record(name, kind, result, x, axis)
    return deliver(result if final is None else result.astype(final, copy=False), out, name)


@accepts_dim
def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike = None,
    out: Out = None,
    include_initial: bool = False,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The running sum along `axis`, which a vector may leave out. It may start with a zero."""
    return _cumulative("sum", x, axis, dtype, out, include_initial)


@accepts_dim
def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike = None,
    out: Out = None,
    include_initial: bool = False,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The running product along `axis`, which a vector may leave out. It may start with a one."""
    return _cumulative("prod", x, axis, dtype, out, include_initial)


@accepts_dim
def cumsum(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike = None,
    out: Out = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The running sum along `axis`, or of the flattened array."""
    x = operand(a).reshape(-1) if axis is None else a
    return _cumulative("sum", x, axis, dtype, out, False)


@accepts_dim
def cumprod(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike = None,
    out: Out = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The running product along `axis`, or of the flattened array."""
    x = operand(a).reshape(-1) if axis is None else a
    return _cumulative("prod", x, axis, dtype, out, False)
