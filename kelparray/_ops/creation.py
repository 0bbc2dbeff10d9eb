"""Making arrays."""

import itertools
import math
import operator
from typing import Any

import numpy as np

from .._array import NUMBER_TYPES, RealArray, array_over, fused, new_array, ops
from .._core import (
    FLOAT64,
    INT64,
    MAX_RANK,
    NARROWED,
    DType,
    LiveNumber,
    as_dtype,
    as_shape,
    broadcast_shape,
    common_dtype,
    dense_layout,
    functions as fn,
    is_bool,
    is_integer,
    layout_like,
)
from .._runtime import Storage, transfer
from ..banks import Bank, find_bank, known_banks

__all__ = [
    "arange",
    "array",
    "asarray",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "identity",
    "linspace",
    "logspace",
    "ones",
    "ones_like",
    "zeros",
    "zeros_like",
]


def operand(value: Any) -> RealArray:
    """An argument as an array, with no transfer: NumPy arrays and lists are on the host."""
    if isinstance(value, RealArray):
        return value
    anywhere = type(value) in NUMBER_TYPES or _holds_arrays(_leaf_types(value))
    return asarray(value, device=None if anywhere else "cpu")


def _leaf_types(obj: Any) -> set[type]:
    """The types of what nested lists and tuples hold; of `obj` itself if it is neither."""
    found: set[type] = set()
    level = [obj]
    for _ in range(MAX_RANK + 1):
        kinds = set(map(type, level))
        nested = {kind for kind in kinds if issubclass(kind, (list, tuple))}
        found |= kinds - nested
        if not nested:
            return found
        # By identity, so that a list that holds itself cannot multiply at every level.
        lists = {id(item): item for item in level if type(item) in nested}
        level = list(itertools.chain.from_iterable(lists.values()))
    raise ValueError(f"An array has at most {MAX_RANK} dimensions, but these lists go deeper.")


def _holds_arrays(leaves: set[type]) -> bool:
    return any(issubclass(kind, RealArray) for kind in leaves)


def dtype_on(bank: Bank, dtype: Any, default: DType = FLOAT64) -> DType:
    """The dtype asked for, if `bank` has it; otherwise `default`, narrowed where it must be."""
    if dtype is None:
        return default if bank.has_float64 else NARROWED.get(default, default)
    if isinstance(dtype, int):  # PyTorch's zeros(2, 3) and x.sum(1, True) arrive here.
        raise TypeError(
            f"{dtype!r} stands where a dtype belongs. Give a shape as one tuple, as in "
            "zeros((2, 3)), and other options by name, as in sum(1, keepdims=True)."
        )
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

    A RealArray or `pyopencl.array.Array` stays on its device unless `device` names another,
    and so does a list of them, which is stacked.
    `copy=True` always copies, and `copy=False` raises ValueError rather than copy.
    """
    source = obj if isinstance(obj, RealArray) else _adopted(obj)
    leaves = _leaf_types(obj) if source is None else set()
    if _holds_arrays(leaves):
        if copy is False:
            raise ValueError("asarray: copy=False, but stacking a list of arrays copies them.")
        result = _stacked(obj, dtype, device)
    elif source is None:
        # Only Python's own floats have no width to lose.
        untyped = dtype is None and leaves <= {bool, int, float, complex}
        result = _from_host(obj, dtype, find_bank(device), copy, untyped)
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


def _stacked(items: Any, dtype: Any, device: Any) -> RealArray:
    """Nested lists that hold RealArrays, joined where those live unless a device is named."""
    parts = [
        _stacked(item, dtype, device)
        if isinstance(item, (list, tuple)) and _holds_arrays(_leaf_types(item))
        else item
        for item in items
    ]
    home = device or next(part.device for part in parts if isinstance(part, RealArray))
    for i, part in enumerate(parts):
        placed = device is None and isinstance(part, (RealArray, np.ndarray))
        parts[i] = asarray(part, dtype, device=operand(part).device if placed else home)
    return ops.stack(parts)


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
    if type(obj).__module__ == "pyopencl.array":
        raise ValueError(
            "asarray: this pyopencl array is in another OpenCL context. Make it on the queue of "
            "some x.gpu_data, or copy it through the host with .get()."
        )
    return None


def _from_host(obj: Any, dtype: Any, bank: Bank, copy: bool | None, untyped: bool) -> RealArray:
    asked = None if dtype is None else dtype_on(bank, dtype)
    if hasattr(obj, "recordmask") and obj.mask.any():
        raise TypeError("A masked array's mask would be lost. Pass its .filled(value) instead.")
    values = np.asarray(obj, asked)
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
        asked = None if dtype is None else dtype_on(find_bank(device), dtype)
        own = as_dtype(np.asarray(fill_value, asked).dtype)
    result = empty(shape, dtype_on(find_bank(device), dtype, own), device=device)
    if isinstance(fill_value, RealArray):
        fill_value = fill_value.to_device(result.device)
    return _filled(result, fill_value, requires_grad)


def _filled(result: RealArray, value: Any, requires_grad: bool) -> RealArray:
    """`result` holding `value`, which is uploaded if it is a list or a NumPy array."""
    placed = type(value) in NUMBER_TYPES or isinstance(value, (RealArray, LiveNumber))
    result[...] = value if placed else asarray(value, result.dtype, device=result.device)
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
    return _filled(empty_like(x, dtype, device=device), fill_value, requires_grad)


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


def _device_among(values: tuple[Any, ...], device: Any) -> Any:
    """`device`, or failing that the device of the first array."""
    return device or next((v.device for v in values if isinstance(v, RealArray)), None)


def _size_number(value: Any) -> Any:
    """A Python number for a value that decides a result's length."""
    if isinstance(value, RealArray):
        value = transfer.read(value, size_word=value.size == 1)
    return value.item() if hasattr(value, "item") else value


def arange(
    start: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> RealArray:
    """Evenly spaced values from `start` up to, but not including, `stop`."""
    if stop is None:
        start, stop = 0, start
    device = _device_among((start, stop, step), device)
    start, stop, step = map(_size_number, (start, stop, step))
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
    if is_bool(dtype):
        if length > 2:
            raise TypeError(f"arange: a bool range has at most two values, not {length}.")
        return _arange(*map(np.int8, ends), shape=(length,), bank=bank).astype(dtype)
    if dtype == np.float16:
        return _arange(*map(np.float32, ends), shape=(length,), bank=bank).astype(dtype)
    return _arange(*ends, shape=(length,), bank=bank)


@fused
def _linspace(start: Any, stop: Any, steps: Any, last: Any, *, dtype: DType | None) -> Any:
    natural = np.result_type(common_dtype(start, stop), 1.0)
    wide = np.result_type(natural, FLOAT64)
    start, stop, index = start.astype(wide), stop.astype(wide), fn.position(0)
    between = index.astype(FLOAT64) * ((stop - start) / steps) + start
    value = fn.where(index == 0, start, fn.where(index == last, stop, between))
    dtype = natural if dtype is None else dtype
    return (fn.floor(value) if is_integer(dtype) else value).astype(dtype)


def linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, which `endpoint` includes.

    The ends may be arrays; the values then run along a new first axis. With `retstep` it
    returns the spacing too.
    """
    (num,) = as_shape((num,))
    bank = find_bank(_device_among((start, stop), device))
    ends = [
        end
        if type(end) in NUMBER_TYPES or (device is None and isinstance(end, RealArray))
        else asarray(end, device=bank.device)
        for end in (start, stop)
    ]
    shape = (num, *broadcast_shape([getattr(end, "shape", ()) for end in ends], "linspace"))
    dtype = None if dtype is None else dtype_on(bank, dtype)
    steps = num - 1 if endpoint else num
    last = steps if endpoint else -1
    result = _linspace(*ends, float(max(steps, 1)), last, dtype=dtype, shape=shape, bank=bank)
    if retstep:
        return result, (ends[1] - ends[0]) / steps if steps > 0 else math.nan
    return result


def logspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    *,
    device: Any = None,
) -> RealArray:
    """`base` to the power of each value of `linspace(start, stop, num, endpoint)`."""
    result = ops.pow(base, linspace(start, stop, num, endpoint, device=device))
    return result if dtype is None else result.astype(dtype, copy=False)


@fused
def _eye(k: Any, *, dtype: DType) -> Any:
    return (fn.position(1) - fn.position(0) == k).astype(dtype)


def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = None, *, device: Any = None
) -> RealArray:
    """Ones on the diagonal `k` places above the main one, and zeros elsewhere."""
    bank = find_bank(device)
    shape = as_shape((n_rows, n_rows if n_cols is None else n_cols))
    k = max(-shape[0], min(operator.index(k), shape[1]))
    return _eye(k, dtype=dtype_on(bank, dtype), shape=shape, bank=bank)


def identity(n: int, /, dtype: Any = None, *, device: Any = None) -> RealArray:
    """The identity matrix with `n` rows."""
    return eye(n, dtype=dtype, device=device)
