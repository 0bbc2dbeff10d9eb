"""Every byte that crosses between the host and a device passes through here."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._core import (
    NARROWED,
    DType,
    ResidencyError,
    as_dtype,
    count,
    dense_layout,
    layout_like,
    make_layout,
    state,
)
from ..banks import HOST, Bank, Buffer, view_of
from .dispatch import check_sound, check_writable, copy, packed, spoil
from .live import host_call
from .view import Storage, View, scratch

STAGING_BYTES = 8 * 2**20  # The most host memory that a device-to-device copy holds.


def check_dtype(bank: Bank, dtype: DType) -> None:
    """Raise if `bank` cannot hold `dtype`."""
    if not bank.has_float64 and dtype in NARROWED:
        raise TypeError(
            f"{bank.name} ({bank.description}) has no {dtype}. "
            f"Convert with .astype(ka.{NARROWED[dtype]}) first."
        )


def wrap(array: np.ndarray) -> View:
    """A host view of a NumPy array's own memory, or of a copy if that cannot be addressed."""
    dtype = as_dtype(array.dtype)
    width = dtype.itemsize
    if array.dtype != dtype or not array.flags.aligned or any(s % width for s in array.strides):
        array = array.astype(dtype)
    if array.flags.c_contiguous:
        layout, span = dense_layout(dtype, array.shape), array.reshape(-1)
    else:
        layout = make_layout(dtype, array.shape, tuple(s // width for s in array.strides), True)
        ascending = array[tuple(slice(None, None, -1 if s < 0 else 1) for s in array.strides)]
        span = as_strided(ascending, (layout.high - layout.low,), (width,))
    buffer = Buffer(HOST, span.view(np.uint8), span.nbytes)
    buffer.readonly = not array.flags.writeable
    return View(Storage(buffer), layout.at(-layout.low), -layout.low)


def host_view(view: View) -> np.ndarray:
    """The NumPy array over a view that lives on the host."""
    array = view_of(view._storage.buffer.memory, view._layout, view._offset)
    if view._layout.repeats:
        array.flags.writeable = False
    return array


def _permit(direction: str, bank: Bank, nbytes: int) -> None:
    if not state.transfers_allowed:
        way = "to" if direction == "upload" else "from"
        raise ResidencyError(
            f"This line would {direction} {nbytes} bytes {way} {bank.name} inside no_transfers(). "
            "Move it out of that block."
        )


def _note(direction: str, nbytes: int) -> None:
    count(f"{direction}s")
    count(f"{direction}_bytes", nbytes)


def read(view: View, *, size_word: bool = False) -> np.ndarray:
    """A view's elements as a new NumPy array.

    A `size_word` is a count that decides a result's shape. It is a wait, and not a transfer.
    """
    buffer, layout = view._storage.buffer, view._layout
    bank = buffer.bank
    if bank.is_host:
        state.listener.host_use(view)
        check_sound(buffer, "read")
        return host_view(view).copy("K")
    state.listener.host_read()
    check_sound(buffer, "read")
    if not layout.size:
        return np.empty(layout.shape, layout.dtype)
    if size_word:
        count("waits")
    else:
        _permit("download", bank, layout.nbytes)
    span = layout.high - layout.low
    if span > layout.size:
        result = bank.download_scattered(buffer, layout, view._offset)
        if result is None:
            return read(packed(view), size_word=size_word)
    else:
        memory = np.empty(span * layout.dtype.itemsize, np.uint8)
        bank.download(buffer, (view._offset + layout.low) * layout.dtype.itemsize, memory)
        result = view_of(memory, layout, -layout.low)
        if not layout.dense:
            result = result.copy()
    if not size_word:
        _note("download", min(span, layout.size) * layout.dtype.itemsize)
    return result


def write(target: View, source: Any) -> None:
    """Overwrite a view with host values of the same shape. `source` is free again on return."""
    buffer, layout = target._storage.buffer, target._layout
    check_writable([target], "upload")
    if buffer.bank.is_host:
        state.listener.host_use(target)
        host_view(target)[...] = source
        buffer.version += 1
        if layout.nbytes >= buffer.nbytes:
            buffer.fault = None
    elif not layout.dense:
        staged = scratch(buffer.bank, layout_like(layout, layout.dtype))
        write(staged, source)
        copy(staged, target)
    elif layout.size:
        if state.listener.upload(target, source):
            return
        _permit("upload", buffer.bank, layout.nbytes)
        order = sorted(range(layout.ndim), key=lambda axis: -layout.strides[axis])
        ordered = np.broadcast_to(source, layout.shape).transpose(order)
        data = np.ascontiguousarray(ordered, layout.dtype).reshape(-1).view(np.uint8)
        _upload(buffer, target._offset * layout.dtype.itemsize, data)
        if layout.nbytes >= buffer.nbytes:
            buffer.fault = None
        _note("upload", layout.nbytes)


def _upload(buffer: Buffer, start: int, data: np.ndarray) -> None:
    try:
        buffer.bank.upload(buffer, start, data)
    except BaseException as error:
        spoil([buffer], "an upload", error)
        raise
    buffer.version += 1
    buffer.writer = "an upload"


def copy_bytes(source: Buffer, start: int, target: Buffer, target_start: int, nbytes: int) -> None:
    """Copy bytes between buffers on different banks."""
    check_sound(source, "a transfer")
    if not nbytes:
        return
    ends = [end for end in (("download", source), ("upload", target)) if not end[1].bank.is_host]
    for direction, buffer in ends:
        _permit(direction, buffer.bank, nbytes)
    if source.bank.is_host:
        _upload(target, target_start, source.memory[start : start + nbytes])
    elif target.bank.is_host:
        source.bank.download(source, start, target.memory[target_start : target_start + nbytes])
        target.version += 1
    else:
        staging = np.empty(min(nbytes, STAGING_BYTES), np.uint8)
        for done in range(0, nbytes, STAGING_BYTES):
            piece = staging[: nbytes - done]
            source.bank.download(source, start + done, piece)
            _upload(target, target_start + done, piece)
    for direction, _ in ends:
        _note(direction, nbytes)


def transfer(source: View, target: View) -> None:
    """Copy a view's elements into one of the same shape and dtype, on any bank."""
    origin, bank = source._storage.buffer.bank, target._storage.buffer.bank
    if origin is bank:
        return copy(source, target)
    if state.listener.recording:
        return host_call("transfer", lambda a, b: transfer(a[0], b[0]), [source], [target])
    layout = target._layout
    if not layout.dense:
        staged = scratch(bank, layout_like(layout, layout.dtype))
        transfer(source, staged)
        return copy(staged, target)
    if source._layout.strides_in(layout.shape) != layout.strides_in(layout.shape):
        staged = scratch(origin, layout.at(0))
        copy(source, staged)
        source = staged
    check_writable([target], "a transfer")
    width, buffer = layout.dtype.itemsize, target._storage.buffer
    copy_bytes(
        source._storage.buffer,
        source._offset * width,
        buffer,
        target._offset * width,
        layout.nbytes,
    )
    if layout.nbytes >= buffer.nbytes:
        buffer.fault = None
    return None
