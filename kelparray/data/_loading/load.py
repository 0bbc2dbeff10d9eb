"""Putting a whole dataset, or the parts of one array, on devices."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, SupportsIndex

import numpy as np

from ..._array import ArrayLike, RealArray, gpu_for
from ..._core import OutOfMemoryError, as_axis, format_bytes
from ..._ops import operand
from ..._runtime import transfer
from ...banks import Bank, DeviceLike, find_bank
from .._batches import check_fields, new_rows, recast
from .._hints import Count, Dataset, Devices
from .._sources import as_source
from .order import share
from .reader import DEFAULT_HOST_MEMORY, Reader, Reading


def banks_for(devices: Devices) -> list[Bank]:
    """The banks for one device or several. None is where `to_gpu()` goes."""
    if devices is None:
        return [gpu_for((), None)]
    if isinstance(devices, str) or not isinstance(devices, Iterable):
        return [find_bank(devices)]
    banks = [find_bank(device) for device in devices]
    if not banks:
        raise ValueError('devices is empty. Name at least one, such as "gpu".')
    return banks


def load(
    dataset: Dataset,
    device: DeviceLike = None,
    *,
    host_memory: Count = DEFAULT_HOST_MEMORY,
    num_threads: Count | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    progress: bool | None = None,
) -> tuple[RealArray, ...]:
    """Read a whole dataset onto a device, through a small host buffer: one array for each field.

    >>> x, y = ka.data.load(ka.data.Arrays(np.ones((5, 2)), np.arange(5)), "cpu")
    >>> x.shape, y.tolist()
    ((5, 2), [0, 1, 2, 3, 4])

    Args:
        dataset: A source, or any object with `len` and indexing.
        device: By default, where `to_gpu()` goes.
        host_memory: The most bytes to use on the host.
        num_threads: Decode threads; as in `Loader`.
        on_error: "skip" leaves out samples that raise `DataError`, and warns of them.
        progress: Show a bar; by default, during a long load on a terminal.
    """
    source = as_source(dataset)._for_devices()
    bank = gpu_for((), None) if device is None else find_bank(device)
    reading = Reading(
        source, packed=False, devices=1, host_memory=host_memory, num_threads=num_threads,
        on_error=on_error, progress=progress,
    )  # fmt: skip
    reading.use_fields(reading.find_fields())
    check_fields(reading.fields, bank)
    count = len(source)
    _check_room(reading, bank, count)
    rows, slots = reading.block_size(count)
    arrays = [new_rows(bank, field, count) for field in reading.fields]
    jobs = (np.arange(start, min(start + rows, count)) for start in range(0, count, rows))
    done = 0
    reader = Reader(reading, jobs, rows, slots, ahead=True)
    with reading.one_version(), reader, reading.bar(count) as bar:
        for block in reader:
            bar.update(len(block.indices))
            block.close_gaps()
            for array, values in zip(arrays, block.arrays, strict=True):
                transfer.write(array[done : done + len(values)], values)
            done += len(block.indices)
    reading.report()
    return tuple(recast(array, (done, *array.shape[1:])) for array in arrays)


def _check_room(reading: Reading, bank: Bank, count: int) -> None:
    for number, field in enumerate(reading.fields):
        if count * field.nbytes > bank.max_buffer_bytes:
            raise OutOfMemoryError(
                f"load: field {number} of {count} samples takes "
                f"{format_bytes(count * field.nbytes)}, but one array on {bank.name} holds at most "
                f"{format_bytes(bank.max_buffer_bytes)}. Use Loader(resident=True), which keeps "
                "the samples in chunks."
            )
    memory = bank.pool.stats()
    if count * reading.sample_bytes > memory.limit:
        raise OutOfMemoryError(
            f"load: {count} samples take {format_bytes(count * reading.sample_bytes)}, but "
            f"{bank.name} holds {format_bytes(memory.limit)}. Use a Loader, which can stream them."
        )


def split_and_load(x: ArrayLike, devices: Devices, axis: SupportsIndex = 0) -> list[RealArray]:
    """Cut an array into one part for each device, as `Loader(split=True)` cuts a batch.

    Ten rows over four devices give 3, 3, 2 and 2. A part that is on its device already is a view
    of `x`. Gradients flow back to `x`.

    >>> [part.tolist() for part in ka.data.split_and_load(np.arange(5), ["cpu", "cpu"])]
    [[0, 1, 2], [3, 4]]
    """
    if isinstance(x, tuple) and any(getattr(item, "ndim", 0) for item in x):
        raise TypeError(
            "split_and_load cuts one array, not a tuple of them. Call it for each field, and make "
            "the parts with list(zip(...))."
        )
    x, banks = operand(x), banks_for(devices)
    if not x.ndim:
        raise ValueError("split_and_load: a single number has no axis to split.")
    axis = as_axis(axis, x.ndim)
    spans = [slice(*share(x.shape[axis], len(banks), which)) for which in range(len(banks))]
    return [
        x[(*[slice(None)] * axis, span)].to_device(bank.device)
        for span, bank in zip(spans, banks, strict=True)
    ]
