"""Reductions and running totals."""

import functools
import math
from collections.abc import Callable

import kelparray as ka

from ..._array import RealArray
from ..._core import Shape, as_axes, is_bool, is_float
from .._table import Flag, operator
from .shared import like, part, wide

Reducer = Callable[[RealArray, Shape, bool], RealArray]


def _sum(x: RealArray, axes: Shape, keep: bool) -> RealArray:
    return ka.sum(x, axes, keepdims=keep)


def _extreme(x: RealArray, axes: Shape, keep: bool, largest: bool) -> RealArray:
    if math.prod(x.shape[axis] for axis in axes):
        return (ka.max if largest else ka.min)(x, axes, keepdims=keep)
    if is_bool(x.dtype):
        ends: tuple[float, float] = (True, False)
    else:
        ends = (
            (ka.inf, -ka.inf)
            if is_float(x.dtype)
            else (ka.iinfo(x.dtype).max, ka.iinfo(x.dtype).min)
        )
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keep or a not in axes]
    return ka.full(shape, ends[largest], x.dtype)


def _log_sum_exp(x: RealArray, axes: Shape, keep: bool) -> RealArray:
    x = wide(x) if is_float(x.dtype) else x * 1.0
    top = _extreme(x.detach(), axes, True, True)
    top = ka.where(ka.isfinite(top), top, 0)
    total = ka.log(_sum(ka.exp(x - top), axes, keep))
    return total + top.reshape(total.shape)


_REDUCERS: dict[str, Reducer] = {
    "L1": lambda x, axes, keep: _sum(abs(x), axes, keep),
    "L2": lambda x, axes, keep: ka.sqrt(_sum(ka.square(wide(x)), axes, keep)),
    "LogSum": lambda x, axes, keep: ka.log(_sum(wide(x), axes, keep)),
    "LogSumExp": _log_sum_exp,
    "Max": functools.partial(_extreme, largest=True),
    "Mean": lambda x, axes, keep: ka.mean(x, axes, keepdims=keep),
    "Min": functools.partial(_extreme, largest=False),
    "Prod": lambda x, axes, keep: ka.prod(x, axes, keepdims=keep),
    "Sum": _sum,
    "SumSquare": lambda x, axes, keep: _sum(ka.square(wide(x)), axes, keep),
}


def _reduced(
    reducer: Reducer,
    x: RealArray,
    axes: list[int] | None = None,
    *,
    keepdims: Flag = 1,
    noop_with_empty_axes: Flag = 0,
) -> RealArray:
    chosen = set(axes) if axes else () if noop_with_empty_axes else range(x.ndim)
    return like(reducer(x, as_axes(tuple(chosen), x.ndim), bool(keepdims)), x)


for _name, _reducer in _REDUCERS.items():
    operator(f"Reduce{_name}")(functools.partial(_reduced, _reducer))


def _place(
    find: Callable[..., RealArray],
    x: RealArray,
    *,
    axis: int = 0,
    keepdims: Flag = 1,
    select_last_index: Flag = 0,
) -> RealArray:
    if not select_last_index:
        return find(x, axis, keepdims=bool(keepdims))
    return x.shape[axis] - 1 - find(ka.flip(x, axis), axis, keepdims=bool(keepdims))


operator("ArgMax")(functools.partial(_place, ka.argmax))
operator("ArgMin")(functools.partial(_place, ka.argmin))


def _running(
    function: Callable[..., RealArray],
    x: RealArray,
    axis: int,
    *,
    exclusive: Flag = 0,
    reverse: Flag = 0,
) -> RealArray:
    source = ka.flip(x, axis) if reverse else x
    totals = function(source, axis=axis, dtype=x.dtype, include_initial=bool(exclusive))
    totals = part(totals, axis, slice(x.shape[axis]))
    return ka.flip(totals, axis) if reverse else totals


operator("CumSum")(functools.partial(_running, ka.cumulative_sum))
operator("CumProd")(functools.partial(_running, ka.cumulative_prod))


@operator("LogCumSumExp")
def log_cumulative_sum_exp(x: RealArray, *, axis: int = 0) -> RealArray:
    """The logarithm of the running sum of exponentials, over spans that double."""
    totals, span = wide(x), 1
    while span < x.shape[axis]:
        joined = ka.logaddexp(
            part(totals, axis, slice(-span)), part(totals, axis, slice(span, None))
        )
        totals, span = ka.concat([part(totals, axis, slice(span)), joined], axis=axis), 2 * span
    return like(totals, x)
