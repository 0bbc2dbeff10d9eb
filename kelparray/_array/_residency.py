"""Moving arrays between banks: all of a move happens, or none of it."""

import weakref
from collections.abc import Callable, Iterable

from .._core import layout_like, state
from .._runtime import Storage, allocate, is_unset, transfer
from ..banks import Bank, Buffer, DeviceLike, find_bank
from . import _graph
from ._realarray import RealArray, new_array


class GradientOf:
    """A companion that gives an array's current gradient."""

    def __init__(self, owner: RealArray) -> None:
        self.owner = weakref.ref(owner)

    def __call__(self) -> RealArray | None:
        owner = self.owner()
        return None if owner is None else owner._grad


def attach(x: RealArray, companion: Callable[[], RealArray | None]) -> None:
    """Make `companion()` move whenever `x` does. Pass `weakref.ref(array)` for a fixed array."""
    alive = [c for c in x._storage.companions if getattr(c, "owner", c)() is not None]
    x._storage.companions = (*alive, companion)


def gpu_for(arrays: Iterable[RealArray], device: DeviceLike) -> Bank:
    """Where `to_gpu(device)` goes. With no device named, what is on one already stays there."""
    if device is not None:
        bank = find_bank(device)
        if bank.is_host:
            raise ValueError('to_gpu: "cpu" is the host. Use .to_cpu() for that.')
        return bank
    for x in arrays:
        if x.is_gpu:
            return x._bank
    default = find_bank(None)
    return find_bank("gpu") if default.is_host else default


def move(arrays: Iterable[RealArray], bank: Bank) -> None:
    """Move arrays in place, with their companions."""
    whole: dict[Storage, RealArray] = {}
    alone: dict[int, RealArray] = {}
    pending = list(arrays)
    while pending:
        x = pending.pop()
        if x._storage in whole or id(x) in alone:
            continue
        if x._bank is bank:  # Its gradient may have been moved away alone.
            pending += [x._grad] if x._grad is not None and x._grad._bank is not bank else []
            continue
        transfer.check_dtype(bank, x.dtype)
        if x._partial:
            alone[id(x)] = x
            companions = [x._grad]
        else:
            # A wrapped NumPy slice would otherwise bring its gaps along.
            if x._storage.shared or x._layout.dense:
                whole[x._storage] = x
            else:
                alone[id(x)] = x
            companions = [companion() for companion in x._storage.companions]
        pending += [companion for companion in companions if companion is not None]
    if whole or alone:
        state.listener.refuse(
            "moves an array. Move it before the call, or copy it with to_device()"
        )

    buffers = [(storage, _moved(x, bank)) for storage, x in whole.items()]
    copies = [(x, transferred(x, bank)) for x in alone.values() if x._storage not in whole]
    for storage, buffer in buffers:
        storage.buffer = buffer
        storage.moves += 1
    for x, copy in copies:
        x._storage.moves += 1
        x._edge = _graph.edge_of(x)
        if not x._partial:
            copy._storage.companions = x._storage.companions
        x._storage, x._layout, x._offset = copy._storage, copy._layout, 0
        x._base, x._base_edge, x._partial = None, None, False
        x.grad = x._grad


def _moved(x: RealArray, bank: Bank) -> Buffer:
    source = x._storage.buffer
    target = allocate(bank, source.nbytes)
    if is_unset(x):
        target.fault = source.fault
        return target
    transfer.copy_bytes(source, 0, target, 0, source.nbytes)
    target.version += 1
    return target


def transferred(x: RealArray, bank: Bank) -> RealArray:
    """A dense copy on `bank`, outside any graph."""
    transfer.check_dtype(bank, x.dtype)
    result = new_array(bank, layout_like(x._layout, x.dtype))
    transfer.transfer(x, result)
    return result


def copy_to(x: RealArray, bank: Bank) -> RealArray:
    """`x` on `bank`: itself, or a copy whose gradient flows back."""
    if x._bank is bank:
        return x
    result = transferred(x, bank)
    if _graph.needs_grad(x):
        _graph.record("to_device", result, (x,), _graph.passed_on, second=True)
    return result
