"""Arrays from values that exist already."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from ..._array import (
    NUMBER_TYPES,
    ArrayLike,
    RealArray,
    array_over,
    flat_as_vector,
    flatiter,
    new_array,
    ops,
)
from ..._core import FLOAT64, MAX_RANK, NARROWED, DType, DTypeLike, Order, as_dtype, dense_layout
from ..._runtime import Storage, transfer
from ...banks import Bank, DeviceLike, find_bank, known_banks
from .orders import as_order, device_for, is_fortran


class _HasArrayInterface(Protocol):
    @property
    def __array_interface__(self) -> object: ...


class _OpenCLArray(Protocol):
    @property
    def base_data(self) -> object: ...


ArraySource: TypeAlias = ArrayLike | _HasArrayInterface | _OpenCLArray
_LISTS = (list, tuple, range)


def operand(value: ArraySource, beside: RealArray | None = None) -> RealArray:
    """An argument as an array. NumPy's arrays are on the host, and are never uploaded.

    Numbers, and lists of them, go where `beside` is. Without it, a list is on the host.
    """
    if isinstance(value, RealArray):
        return value
    if isinstance(value, flatiter):
        return value.base.reshape(-1)
    if beside is not None and (type(value) in NUMBER_TYPES or is_number_list(value)):
        return asarray(value, device=beside.device)
    anywhere = type(value) in NUMBER_TYPES or _holds_arrays(_leaf_types(value))
    return asarray(value, device=None if anywhere else "cpu")


def is_number_list(value: object) -> bool:
    """Whether `value` is a range, or nested lists and tuples with nothing but numbers in them."""
    return isinstance(value, _LISTS) and all(
        kind in NUMBER_TYPES or issubclass(kind, (int, float, complex, np.number, np.bool_, range))
        for kind in _leaf_types(value)
    )


def placed(values: Iterable[Any], bank: Bank | None = None) -> list[Any]:
    """The values with each list made an array, beside the first array or else on `bank`."""
    kinds = (*_LISTS, flatiter)
    found = [operand(v) if isinstance(v, kinds) and not is_number_list(v) else v for v in values]
    bank = next((v._bank for v in found if isinstance(v, RealArray)), bank)
    device = "cpu" if bank is None else bank.device
    return [asarray(v, device=device) if isinstance(v, _LISTS) else v for v in found]


def operands(*values: ArrayLike) -> list[RealArray]:
    """Arguments as arrays. Numbers, and lists of them, are put where the first array is."""
    arrays = [value for value in values if isinstance(value, RealArray)]
    if len(arrays) == len(values):
        return arrays
    found = {i: operand(v) for i, v in enumerate(placed(values)) if type(v) not in NUMBER_TYPES}
    bank = next(iter(found.values()))._bank if found else find_bank(None)

    def filled(number: ArrayLike) -> RealArray:
        dtype = dtype_on(bank, None, as_dtype(type(number)))
        return ops.full((), number, dtype, device=bank.device)

    return [found[i] if i in found else filled(value) for i, value in enumerate(values)]


def _leaf_types(obj: object) -> set[type]:
    """The types of what nested lists and tuples hold; of `obj` itself if it is neither."""
    found: set[type] = set()
    level: list[Any] = [obj]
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
    return any(issubclass(kind, (RealArray, flatiter)) for kind in leaves)


def dtype_on(bank: Bank, dtype: DTypeLike, default: DType = FLOAT64) -> DType:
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
    a: ArraySource,
    dtype: DTypeLike = None,
    order: Order | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: RealArray | np.ndarray | None = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array with the values of `a`, sharing its memory where that is possible.

    >>> x = ka.asarray([[1, 2], [3, 4]], ka.float32)
    >>> print(x.shape, x.dtype, x.device)
    (2, 2) float32 cpu

    A RealArray or `pyopencl.array.Array` stays on its device unless `device` names another,
    and so does a list of them, which is stacked.
    `copy=True` always copies, and `copy=False` raises ValueError rather than copy.
    """
    if like is not None:
        device = device_for(device, like)
    if order is not None and as_order(order, "asarray", "K") != "K":
        return array(a, dtype, device=device, copy=copy, order=order, requires_grad=requires_grad)
    source = a if isinstance(a, RealArray) else _adopted(a)
    leaves = _leaf_types(a) if source is None else set()
    if _holds_arrays(leaves):
        if copy is False:
            raise ValueError("asarray: copy=False, but stacking a list of arrays copies them.")
        result = _stacked(cast("Sequence[ArrayLike]", a), dtype, device)
    elif source is None:
        # Only Python's own floats have no width to lose.
        untyped = dtype is None and leaves <= {bool, int, float, complex}
        result = _from_host(a, dtype, find_bank(device), copy, untyped)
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
        elif requires_grad and result is a and not a.requires_grad:
            result = source.detach()
    return result.requires_grad_() if requires_grad else result


def _stacked(items: Sequence[ArrayLike], dtype: DTypeLike, device: DeviceLike) -> RealArray:
    """Nested lists that hold RealArrays, joined where those live unless a device is named."""
    parts: list[ArrayLike] = [
        _stacked(item, dtype, device)
        if isinstance(item, (list, tuple)) and _holds_arrays(_leaf_types(item))
        else flat_as_vector(item)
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


def _adopted(obj: object) -> RealArray | None:
    if type(obj) in NUMBER_TYPES or isinstance(obj, (np.ndarray, list, tuple)):
        return None
    if isinstance(obj, flatiter):
        return obj.copy()
    for bank in known_banks():
        if (found := bank.adopt(obj)) is not None:
            return RealArray(Storage(found[0]), found[1], found[2])
    if type(obj).__module__ == "pyopencl.array":
        raise ValueError(
            "asarray: this pyopencl array is in another OpenCL context. Make it on the queue of "
            "some x.gpu_data, or copy it through the host with .get()."
        )
    return None


def _from_host(
    obj: ArraySource, dtype: DTypeLike, bank: Bank, copy: bool | None, untyped: bool
) -> RealArray:
    asked = None if dtype is None else dtype_on(bank, dtype)
    if hasattr(obj, "recordmask") and cast("np.ma.MaskedArray", obj).mask.any():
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
        return ops.full((), dtype.type(values), device=bank.device)
    order = tuple(reversed(range(values.ndim))) if np.isfortran(values) else None
    result = new_array(bank, dense_layout(dtype, values.shape, order))
    transfer.write(result, values)
    return result


def array(
    object: ArraySource,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = True,
    order: Order | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
    like: RealArray | np.ndarray | None = None,
    requires_grad: bool = False,
) -> RealArray:
    """Like `asarray`, but it copies by default. Leading axes are added to make `ndmin`."""
    if order == "K" and not (ndmin or ndmax):
        return asarray(
            object, dtype, device=device, copy=copy, like=like, requires_grad=requires_grad
        )
    result = asarray(object, dtype, device=device, copy=copy, like=like)
    if 0 < ndmax < result.ndim:
        raise ValueError(f"array: shape {result.shape} has more axes than ndmax, which is {ndmax}.")
    if result.ndim < ndmin:
        result = result[(None,) * (ndmin - result.ndim)]
    letter = as_order(order, "array", "K", result._layout)
    fits = is_fortran(result._layout) if letter == "F" else result._layout.contiguous
    # Without a copy, "A" takes any layout.
    if not fits and letter != "K" and (copy or order not in ("A", "a")):
        if copy is False:
            raise ValueError(f"asarray: copy=False, but this array is not in order {order!r}.")
        result = result.copy(cast(Order, letter))
    return asarray(result, requires_grad=requires_grad)
