"""Resident mode: samples are decoded once and stay on the devices, in compact chunks."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._array import RealArray
from ..._core import OutOfMemoryError, format_bytes
from ..._ops import concat
from ..._runtime import transfer
from ...banks import Bank, size_class
from .._batches import Kernel, Pipeline, Selection, new_rows
from .._sources import Field
from .order import WINDOW, Deal, Order, Part
from .reader import Reader, Reading

_INDEX = Field((), np.dtype(np.uint32))


def _chunk_sizes(bank: Bank, field: Field, count: int) -> list[int]:
    rows = bank.max_buffer_bytes // max(field.nbytes, 1)
    if not rows:
        raise OutOfMemoryError(
            f"One sample takes {format_bytes(field.nbytes)}, but a buffer on {bank.name} holds at "
            f"most {format_bytes(bank.max_buffer_bytes)}. Make the samples smaller."
        )
    return [min(rows, count - start) for start in range(0, count, rows)] or [0]


def stored_fields(fields: Sequence[Field], with_indices: bool) -> list[Field]:
    """What is kept of each sample. A shard must remember its samples' indices, to seed them."""
    return [*(field.packed() for field in fields), *[_INDEX] * with_indices]


def bytes_needed(bank: Bank, fields: Sequence[Field], count: int) -> int:
    """The device memory that `count` samples take, with the pool's rounding."""
    return sum(
        min(size_class(rows * field.nbytes), bank.max_buffer_bytes)
        for field in fields
        for rows in _chunk_sizes(bank, field, count)
    )


class Store:
    """`count` samples on one device: for each field, a list of chunks of rows."""

    def __init__(self, bank: Bank, fields: Sequence[Field], count: int) -> None:
        self.bank, self.count = bank, count
        self.nbytes = bytes_needed(bank, fields, count)
        self.columns = [
            [new_rows(bank, field, rows) for rows in _chunk_sizes(bank, field, count)]
            for field in fields
        ]
        self.holes: list[int] = []  # Rows whose samples could not be read.

    def write(self, start: int, arrays: Sequence[np.ndarray]) -> None:
        for chunks, values in zip(self.columns, arrays, strict=False):
            done = 0
            while done < len(values):
                number, row = divmod(start + done, len(chunks[0]))
                target = chunks[number][row : row + len(values) - done]
                transfer.write(target, values[done : done + len(target)])
                done += len(target)


class Resident:
    """The stores of a loader: on each device either the whole dataset, or that device's shard.

    A shard is what the device is dealt in epoch 0, in that order.
    """

    def __init__(
        self,
        reading: Reading,
        banks: Sequence[Bank],
        deal: Deal,
        pipelines: Sequence[Pipeline],
        seed: int | None,
        sharded: bool,
        kept: Sequence[Field] = (),
    ) -> None:
        """`seed` is None if there is no shuffling. By default the reading's fields are `kept`."""
        self._deal, self._pipelines, self._seed, self.sharded = deal, pipelines, seed, sharded
        with_indices = sharded and any(pipeline.random for pipeline in pipelines)
        fields = stored_fields(kept or reading.fields, with_indices)
        if sharded:
            self.stores = [Store(b, fields, deal.shard_size(d)) for d, b in enumerate(banks)]
            groups = [[store] for store in self.stores]
        else:
            copies = {bank: Store(bank, fields, deal.samples) for bank in dict.fromkeys(banks)}
            self.stores = [copies[bank] for bank in banks]
            groups = [list(copies.values())]
        with reading.one_version(), reading.bar(sum(group[0].count for group in groups)) as bar:
            for device, group in enumerate(groups):
                self._fill(reading, device, group, bar.update)
        self._chunks = [
            [p.kernel.shaped(chunks) for p, chunks in zip(pipelines, store.columns, strict=False)]
            for store in self.stores
        ]
        self._index_kernel = Kernel(_INDEX, ()) if with_indices else None

    def _fill(
        self, reading: Reading, device: int, stores: list[Store], advance: Callable[[int], object]
    ) -> None:
        count = stores[0].count
        rows, slots = reading.block_size(count)
        done = 0
        with Reader(reading, self._jobs(device, count, rows), rows, slots, ahead=True) as reader:
            for block in reader:
                for store in stores:
                    store.write(done, [*block.arrays, block.indices])
                    store.holes += [done + row for row in block.failures]
                done += len(block.indices)
                advance(len(block.indices))

    def _jobs(self, device: int, count: int, rows: int) -> Iterator[np.ndarray]:
        first_epoch = Order(self._deal.samples, self._seed)
        window = rows * max(1, WINDOW // rows)
        for start in range(0, count, window):
            indices = np.arange(start, min(start + window, count))
            if self.sharded:
                indices = first_epoch.rows(self._deal.shard_places(device, indices))
            for first in range(0, len(indices), rows):
                yield indices[first : first + rows]

    def epoch(self, number: int, key: Sequence[Any]) -> "ResidentEpoch":
        return ResidentEpoch(self, number, key)

    def order(self, device: int, epoch: int) -> Order:
        """The order of a device's stored rows."""
        count = self.stores[device].count
        if not self.sharded:
            return Order(count, self._seed, epoch)
        shard = 1 + self._deal.rank * self._deal.devices + device
        return Order(count, self._seed if epoch else None, epoch, shard)


class ResidentEpoch:
    """One pass over the stores. Nothing crosses between the host and a device."""

    def __init__(self, resident: Resident, number: int, key: Sequence[Any]) -> None:
        self._resident, self._key = resident, key
        self._orders = [resident.order(device, number) for device in range(len(resident.stores))]
        self._holes = [
            np.sort(order.places(np.array(store.holes))).astype(np.int64) if store.holes else None
            for order, store in zip(self._orders, resident.stores, strict=True)
        ]
        self._windows: list[Selection] = [Selection(0)] * len(self._orders)

    def close(self) -> None:
        self._windows.clear()

    def fetch(self, part: Part) -> tuple[int, tuple[Any, ...]]:
        """How many samples a part has, and its arrays."""
        resident, device = self._resident, part.device
        start = part.shard_start if resident.sharded else part.start
        window = self._windows[device]
        if window.order is None or start + part.size > window.start + window.size:
            window = self._windows[device] = self._window(device, start)
        rows = Selection(part.size, window.order, window.indices, start - window.start)
        if (holes := self._holes[device]) is not None:
            first, last = np.searchsorted(holes, [start, start + part.size])
            if first < last:
                rows = _without(rows, (holes[first:last] - window.start).tolist())
        return rows.size, self._batch(part, rows)

    def _batch(self, part: Part, rows: Selection) -> tuple[Any, ...]:
        fields = zip(self._resident._pipelines, self._resident._chunks[part.device], strict=True)
        return tuple([pipeline(chunks, rows, self._key) for pipeline, chunks in fields])

    def _window(self, device: int, start: int) -> Selection:
        """A stretch of the order, on the device. Here `start` is its first place."""
        resident = self._resident
        store = resident.stores[device]
        length = min(WINDOW, store.count, store.bank.max_buffer_bytes // _INDEX.nbytes)
        length = max(length, resident._deal.largest_part)
        order, indices = self._orders[device].on_device(store.bank, start, length), None
        if resident._index_kernel is not None:
            indices = resident._index_kernel(store.columns[-1], Selection(length, order), self._key)
        return Selection(length, order, indices, start)


def _without(rows: Selection, holes: list[int]) -> Selection:
    starts, stops = [rows.start, *(hole + 1 for hole in holes)], [*holes, rows.start + rows.size]

    def kept(array: RealArray | None) -> RealArray | None:
        if array is None:
            return None
        return concat([array[start:stop] for start, stop in zip(starts, stops, strict=True)])

    return Selection(rows.size - len(holes), kept(rows.order), kept(rows.indices))
