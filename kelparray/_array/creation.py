"""Making arrays."""

import math
from typing import Any

import numpy as np

from .._core import functions as fn
from .._core.dtypes import FLOAT64, INT64, NARROWED, DType, as_dtype
from .._core.layout import as_shape, dense_layout, layout_like
from .._runtime import transfer
from .._runtime.view import Storage
from ..banks._bank import Bank
from ..banks._registry import find_bank, known_banks
from ._fused import NUMBER_TYPES, fused
from ._realarray import RealArray, array_over, new_array

__all__ = [
    *("arange", "array", "asarray", "empty", "empty_like", "eye", "full", "full_like"),
    *("linspace", "ones", "ones_like", "zeros", "zeros_like"),
]


def operand(value: Any) -> RealArray:
    """An argument as an array, with no transfer: NumPy arrays and lists are on the host."""
    if isinstance(value, RealArray):
        return value
    return asarray(value, device=None if type(value) in NUMBER_TYPES else "cpu")


def dtype_on(bank: Bank, dtype: Any, default: DType = FLOAT64) -> DType:
    """The dtype asked for, if `bank` has it; otherwise `default`, narrowed where it must be."""
    if dtype is None:
        return default if bank.has_float64 else NARROWED.get(default, default)
    dtype = as_dtype(dtype)
    transfer.check_dtype(bank, dtype)
    return dtype


def asarray(
    obj: Any,
    /,
    dtype: Any = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array with the values of `obj`, sharing its memory where that is possible.

    A RealArray or `pyopencl.array.Array` stays on its device unless `device` names another.
    `copy=True` always copies, and `copy=False` raises ValueError rather than copy.
    """
    source = obj if isinstance(obj, RealArray) else _adopted(obj)
    if source is None:
        result = _from_host(obj, dtype, find_bank(device), copy)
    else:
        bank = source._bank if device is None else find_bank(device)
        dtype = source.dtype if dtype is None else dtype_on(bank, dtype)
        if copy is False and (bank is not source._bank or dtype != source.dtype):
            raise _needs_copy(f"{source.dtype} on {source.device}", dtype, bank)
        if dtype in NARROWED:
            result = source.to_device(bank.device).astype(dtype, copy=False)
        else:
            result = source.astype(dtype, copy=False).to_device(bank.device)
        if copy and result is source:
            result = source.copy("K")
        elif requires_grad and result is obj and not obj.requires_grad:
            result = source.detach()
    return result.requires_grad_() if requires_grad else result


def _needs_copy(source: str, dtype: DType, bank: Bank) -> ValueError:
    return ValueError(
        f"asarray: copy=False, but making {dtype} on {bank.name} from {source} copies."
    )


def _adopted(obj: Any) -> RealArray | None:
    if type(obj) in NUMBER_TYPES or isinstance(obj, (np.ndarray, list, tuple)):
        return None
    for bank in known_banks():
        if (found := bank.adopt(obj)) is not None:
            return RealArray(Storage(found[0]), found[1], found[2])
    return None


def _from_host(obj: Any, dtype: Any, bank: Bank, copy: bool | None) -> RealArray:
    asked = None if dtype is None else dtype_on(bank, dtype)
    values = np.asarray(obj, asked)
    # Only Python's own floats have no width to lose.
    untyped = asked is None and type(obj) in (float, complex, list, tuple)
    dtype = dtype_on(bank, None if untyped else values.dtype, as_dtype(values.dtype))
    if bank.is_host:
        result = array_over(transfer.wrap(values))
        converted = values is not obj and values.base is None and not hasattr(obj, "__array__")
        if copy is False and (
            converted or (values.size and not np.may_share_memory(result.data, obj))
        ):
            raise _needs_copy(type(obj).__name__, dtype, bank)
        return result.copy("K") if copy and not converted else result
    if copy is False:
        raise _needs_copy(f"{type(obj).__name__} on the host", dtype, bank)
    if type(obj) in NUMBER_TYPES:
        return full((), dtype.type(values), device=bank.device)
    order = tuple(reversed(range(values.ndim))) if np.isfortran(values) else None
    result = new_array(bank, dense_layout(dtype, values.shape, order))
    transfer.write(result, values)
    return result


def array(
    obj: Any,
    /,
    dtype: Any = None,
    *,
    device: Any = None,
    copy: bool | None = True,
    requires_grad: bool = False,
) -> RealArray:
    """Like `asarray`, but it copies by default."""
    return asarray(obj, dtype, device=device, copy=copy, requires_grad=requires_grad)


def empty(
    shape: Any, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> RealArray:
    """An array whose values are whatever its memory held."""
    bank = find_bank(device)
    result = new_array(bank, dense_layout(dtype_on(bank, dtype), as_shape(shape)))
    return result.requires_grad_(requires_grad)


def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array with one value everywhere."""
    if isinstance(fill_value, RealArray):
        device, own = device or fill_value.device, fill_value.dtype
    else:
        own = as_dtype(np.asarray(fill_value).dtype)
    result = empty(shape, dtype_on(find_bank(device), dtype, own), device=device)
    result[...] = (
        fill_value
        if type(fill_value) in NUMBER_TYPES
        else asarray(fill_value, device=result.device)
    )
    return result.requires_grad_() if requires_grad else result


def zeros(
    shape: Any, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> RealArray:
    """An array of zeros."""
    return full(shape, 0.0, dtype, device=device, requires_grad=requires_grad)


def ones(
    shape: Any, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> RealArray:
    """An array of ones."""
    return full(shape, 1.0, dtype, device=device, requires_grad=requires_grad)


def empty_like(
    x: Any, /, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> RealArray:
    """Like `empty`, with the shape, memory order, dtype and device of `x`."""
    x = operand(x)
    bank = x._bank if device is None else find_bank(device)
    layout = layout_like(x._layout, dtype_on(bank, x.dtype if dtype is None else dtype))
    return new_array(bank, layout).requires_grad_(requires_grad)


def full_like(
    x: Any,
    /,
    fill_value: Any,
    dtype: Any = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
) -> RealArray:
    """Like `full`, with the shape, memory order, dtype and device of `x`."""
    result = empty_like(x, dtype, device=device)
    result[...] = fill_value
    return result.requires_grad_() if requires_grad else result


def zeros_like(
    x: Any, /, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> RealArray:
    """Zeros with the shape, memory order, dtype and device of `x`."""
    return full_like(x, 0, dtype, device=device, requires_grad=requires_grad)


def ones_like(
    x: Any, /, dtype: Any = None, *, device: Any = None, requires_grad: bool = False
) -> RealArray:
    """Ones with the shape, memory order, dtype and device of `x`."""
    return full_like(x, 1, dtype, device=device, requires_grad=requires_grad)


@fused
def _arange(first: Any, second: Any) -> Any:
    return first + fn.position().astype(first.dtype) * (second - first)


def arange(
    start: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> RealArray:
    """Evenly spaced values from `start` up to, but not including, `stop`."""
    if stop is None:
        start, stop = 0, start
    start, stop, step = (v.item() if hasattr(v, "item") else v for v in (start, stop, step))
    if step == 0:
        raise ZeroDivisionError("arange: the step is zero.")
    whole = all(isinstance(value, int) for value in (start, stop, step))
    if not whole and not math.isfinite((stop - start) / step):
        raise ValueError(
            f"arange: the range from {start} to {stop} by {step} has no finite length."
        )
    length = max(0, -((start - stop) // step) if whole else math.ceil((stop - start) / step))
    bank = find_bank(device)
    dtype = dtype_on(bank, dtype, INT64 if whole else FLOAT64)
    if length < 2:
        return full(length, start if length else 0, dtype, device=bank.device)
    # As in NumPy, the step is the difference between the first two values once converted.
    ends = dtype.type(start), dtype.type(start + step)
    if dtype == np.float16:
        return _arange(*map(np.float32, ends), shape=(length,), bank=bank).astype(dtype)
    return _arange(*ends, shape=(length,), bank=bank)


@fused
def _linspace(start: Any, step: Any, last: Any, stop: Any, *, dtype: DType) -> Any:
    wide = np.result_type(start.dtype, FLOAT64)
    index = fn.position()
    value = fn.where(index == last, stop.astype(wide), start + index.astype(FLOAT64) * step)
    return (fn.floor(value) if dtype.kind in "iu" else value).astype(dtype)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: Any = None,
) -> RealArray:
    """`num` evenly spaced values from `start` to `stop`, which `endpoint` includes."""
    shape = as_shape(num)
    if device is None:
        device = next((v.device for v in (start, stop) if isinstance(v, RealArray)), None)
    start, stop = (1.0 * (v.item() if hasattr(v, "item") else v) for v in (start, stop))
    start, stop = (
        (complex(start), complex(stop)) if isinstance(start + stop, complex) else (start, stop)
    )
    bank = find_bank(device)
    dtype = dtype_on(bank, dtype, as_dtype(type(start)))
    step = (stop - start) / max(shape[0] - 1 if endpoint else shape[0], 1)
    last = shape[0] - 1 if endpoint and shape[0] > 1 else -1
    return _linspace(start, step, last, stop, dtype=dtype, shape=shape, bank=bank)


@fused
def _eye(k: Any, *, dtype: DType) -> Any:
    return (fn.position(1) - fn.position(0) == k).astype(dtype)


def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = None, *, device: Any = None
) -> RealArray:
    """Ones on the diagonal `k` places above the main one, and zeros elsewhere."""
    bank = find_bank(device)
    shape = as_shape((n_rows, n_rows if n_cols is None else n_cols))
    k = max(-shape[0], min(int(k), shape[1]))
    return _eye(k, dtype=dtype_on(bank, dtype), shape=shape, bank=bank)
