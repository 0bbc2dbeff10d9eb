"""What reductions share: their axes, dtypes, masks, starting values and destinations."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from .._array import (
    NUMBER_TYPES,
    ArrayLike,
    FusedReduce,
    Out,
    RealArray,
    fused,
    fused_reduce,
    needs_grad,
    record,
)
from .._core import (
    BOOL,
    INT64,
    UINT64,
    AxisLike,
    DType,
    DTypeLike,
    Number,
    Shape,
    Symbol,
    as_axes,
    called_function,
    computed_as,
    functions as fn,
    is_inexact,
    kind_of,
)
from .creation import dtype_on, is_number_list, operand

_T = TypeVar("_T")


def reduced_axes(axis: AxisLike, ndim: int) -> Shape:
    """`as_axes`, except that a 0-d array may be given axis 0 or -1, as in NumPy's ufuncs."""
    if not ndim and isinstance(axis, (int, np.integer)) and axis in (0, -1):
        return ()
    return as_axes(axis, ndim)


def reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    """The shape of a reduction's result."""
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes)


def dtype_for_out(x: RealArray, dtype: DTypeLike, out: Out) -> DTypeLike:
    """`dtype`, or failing that one that holds both `x` and `out`, in which NumPy would reduce."""
    if dtype is not None or not isinstance(out, (RealArray, np.ndarray)):
        return dtype
    both = np.promote_types(x.dtype, out.dtype)
    return dtype_on(x._bank, None, both) if np.can_cast(both, out.dtype, "same_kind") else None


def mean_dtype_for_out(x: RealArray, dtype: DTypeLike, out: Out) -> DTypeLike:
    """The same for means and variances, which take integers in the widest float anyway."""
    return dtype_for_out(x, dtype, out) if out is not None and is_inexact(x.dtype) else dtype


def widened_for_out(x: RealArray, out: Out) -> RealArray:
    """`x` in that dtype, for a function that has no `dtype` argument."""
    dtype = dtype_for_out(x, None, out)
    return x if dtype is None else x.astype(dtype, copy=False)


def accumulation_dtype(x: RealArray, dtype: DTypeLike, out: Out = None) -> DType:
    """The dtype of a sum or product: small integers widen, as in NumPy."""
    widened = {"b": INT64, "i": INT64, "u": UINT64}.get(kind_of(x.dtype), x.dtype)
    return dtype_on(x._bank, dtype if out is None else dtype_for_out(x, dtype, out), widened)


def deliver(result: RealArray, out: Out, name: str) -> RealArray:
    """`result`, or `out` after copying it there."""
    if out is None:
        return result
    if not isinstance(out, (RealArray, np.ndarray)):
        raise TypeError(f"{name}: out must be an array, not {type(out).__name__}.")
    if out.shape != result.shape:
        raise ValueError(f"{name}: out has shape {out.shape}, not {result.shape}.")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(
            f"{called_function(name)}: cannot write a {result.dtype} result into a {out.dtype} "
            "array. Convert with astype() first."
        )
    return _deliver(result, out=out)


@fused
def _deliver(x: Symbol) -> Symbol:
    return x


def plain(value: _T | np.ndarray) -> _T | np.ndarray:
    """A 0-d NumPy array as the scalar that it stands for, since scalars go anywhere."""
    return value[()] if type(value) is np.ndarray and not value.ndim else value


def as_mask(where: ArrayLike, beside: RealArray | None, name: str) -> RealArray:
    """NumPy's `where` argument as a bool array."""
    where = plain(where)
    mask = operand(where, beside)
    if type(where) in NUMBER_TYPES or is_number_list(where):
        return mask.astype(BOOL, copy=False)
    if mask.dtype != BOOL:
        raise TypeError(f"{name}: where must be a bool array, not {mask.dtype}. Use `where != 0`.")
    return mask


def mask_for(x: RealArray, where: ArrayLike, name: str) -> RealArray:
    """A reduction's `where` argument, in the shape of `x`."""
    mask = as_mask(where, x, name)
    return mask._view(mask._layout.with_axes(x.shape, mask._layout.strides_in(x.shape)))


@fused
def _masked(x: Symbol, mask: Symbol, fill: Symbol) -> Symbol:
    return fn.where(mask, x, fill.astype(x.dtype))


def masked(x: RealArray, where: ArrayLike, fill: ArrayLike, name: str) -> RealArray:
    """`x`, with `fill` in place of what `where` leaves out."""
    return x if where is True else _masked(x, mask_for(x, where, name), fill)


def as_initial(initial: ArrayLike, dtype: DType, name: str) -> RealArray | Number:
    """A reduction's starting value in its dtype. A number stays one, to go to any device."""
    value = initial.astype(dtype) if isinstance(initial, RealArray) else np.asarray(initial, dtype)
    if value.ndim:
        raise ValueError(f"{name}: initial is one number, but its shape is {value.shape}.")
    return value if isinstance(value, RealArray) else dtype.type(value)


def _is_extreme(x: Symbol, extreme: Symbol, skips_nan: bool) -> Symbol:
    return x == extreme if skips_nan else (x == extreme) | fn.isnan(x)


@fused_reduce
def _count_ties(x: Symbol, extreme: Symbol, *, skips_nan: bool) -> Symbol:
    return fn.over("sum", _is_extreme(x, extreme, skips_nan).astype(computed_as(x.dtype)))


@fused
def _extreme_backward(
    grad: Symbol, x: Symbol, extreme: Symbol, ties: Symbol, *, skips_nan: bool
) -> Symbol:
    return fn.where(_is_extreme(x, extreme, skips_nan), grad / ties, 0)


def extreme_by(
    kernel: FusedReduce,
    x: ArrayLike,
    axis: AxisLike,
    out: Out,
    keepdims: bool,
    skips_nan: bool = False,
) -> RealArray:
    """The element that `kernel` picks over the given axes. Ties share the gradient."""
    x = operand(x)
    axes = reduced_axes(axis, x.ndim)
    if not needs_grad(x):
        return kernel(x, axes=axes, keepdims=keepdims, out=out)
    result = kernel.raw(x, axes=axes, keepdims=True)

    def backward(grad: RealArray, x: RealArray, extreme: RealArray) -> tuple[RealArray]:
        ties = _count_ties(x, extreme, skips_nan=skips_nan, axes=axes, keepdims=True)
        return (_extreme_backward(grad, x, extreme, ties, skips_nan=skips_nan),)

    record(kernel.name, result, (x,), backward, (x, result), True)
    return deliver(result if keepdims else result.squeeze(axes), out, kernel.name)
