"""Resident mode for image files: they stay compressed, and each batch is decoded when it is due.

A store has each image's entry where it would have had its pixels, and a shelf has the files.
"""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..._array import RealArray, fused
from ..._core import Symbol, functions as fn, jpeg
from ..._runtime import transfer
from ...banks import Bank
from .. import _crops
from .._batches import Pipeline, Selection, after_gather, drawn, new_rows, uploaded
from .._jpeg import ENTRY, INDEX_SHARE, Record, costs_of, cropped, needs_resizing
from .balance import Stopwatch
from .images import Images, Loaded
from .order import WINDOW, Deal, Order, Part
from .reader import Reading
from .resident import Resident, ResidentEpoch, Store
from .shelf import Shelf
from .streamed_images import early
from .supply import Supply, leave_out

_CODED, _PLAIN, _MISSING = range(3)
_GROUP_BYTES = 4 * 2**20
_ORDERED_AT_ONCE = 256


def shelf_bytes(images: Images, deal: Deal, seed: int | None, shard: int | None) -> int:
    """About what the files take with their indexes: all, or the most of any rank's `shard`."""
    sizes, order = images.all_sizes, Order(deal.samples, seed)

    def of_rank(rank: int, device: int) -> int:
        own = deal._replace(rank=rank)
        places = own.shard_places(device, np.arange(own.shard_size(device)))
        return int(sizes[order.rows(places)].sum())

    ranks = range(deal.world_size)
    nbytes = int(sizes.sum()) if shard is None else max(of_rank(rank, shard) for rank in ranks)
    return math.ceil(nbytes * (1 + INDEX_SHARE))


@fused
def _with_boxes(
    entries: Symbol, indices: Symbol, key0: Symbol, key1: Symbol, table: Symbol
) -> Symbol:
    row, column, names = fn.position(0), fn.position(1), jpeg.Entry._fields
    values: Any = (entries.at(row, at).astype(np.int64) for at in range(len(names)))
    entry = jpeg.Entry._make(values)
    draws = [drawn(indices.at(row), key0, key1, n).astype(np.int64) for n in range(_crops.DRAWS)]
    box = _crops.box_of(draws, entry, lambda i, j: table.at(i, j).astype(np.int64), fn.where)
    value = entries.at(row, column)
    for name, field in cropped(entry, box, fn.where).items():
        value = fn.where(column == names.index(name), field.astype(np.int32), value)
    return value


class _Holding:
    """A store's files, and what the host must know of each row to plan its decoding."""

    def __init__(self, store: Store, indices: np.ndarray, allowance: Counter[Bank]) -> None:
        self.store, self.shelf, self.indices = store, Shelf(store.bank, allowance), indices
        self.costs = np.zeros((store.count, 2), np.int32)
        self.kinds = np.full(store.count, _MISSING, np.uint8)


class ResidentImages(Resident):
    """`allowance` has the most bytes that the files may take on each bank."""

    def __init__(
        self, reading: Reading, banks: Sequence[Bank], deal: Deal, pipelines: Sequence[Pipeline],
        seed: int | None, sharded: bool, images: Images, allowance: Counter[Bank], prefetch: int,
    ) -> None:  # fmt: skip
        self._reading, self._images, self._allowance = reading, images, allowance
        self._finishing, self._prefetch = pipelines[0], prefetch
        self._holdings: dict[Store, _Holding] = {}
        gathering = Pipeline(ENTRY, [], packed=True)
        gathering.random = pipelines[0].random  # So that a shard keeps its samples' indices.
        fields = ENTRY, *reading.fields[1:]
        super().__init__(reading, banks, deal, [gathering, *pipelines[1:]], seed, sharded, fields)
        self._tables = {b: uploaded(b, images.crop._table) for b in set(banks) if images.crop}

    def _fill(
        self, reading: Reading, device: int, stores: list[Store], advance: Callable[[int], object]
    ) -> None:
        images, count = self._images, stores[0].count
        jobs = [np.empty(0, np.uint32), *self._jobs(device, count, WINDOW)]
        indices = np.concatenate(jobs).astype(np.uint32)
        holdings = [_Holding(store, indices, self._allowance) for store in stores]
        self._holdings.update(zip(stores, holdings, strict=True))
        to_come, done = int(images.all_sizes[indices].sum()), 0
        with contextlib.closing(Supply(reading, images)) as supply:
            for group in self._read(supply, images.to_keep, indices):
                to_come -= int(images.all_sizes[indices[done : done + len(group)]].sum())
                self._keep(holdings, done, group, to_come)
                done += len(group)
                advance(len(group))
            # The host has the last word on a file that a device refuses.
            for holding in holdings:
                holding.shelf.index()
            refused = sorted({row for holding in holdings for row in holding.shelf.refused})
            rows = iter(refused)
            for group in self._read(supply, images.to_keep_plain, indices[refused]):
                for sample in group:
                    self._keep(holdings, next(rows), [sample], 0)
        for holding in holdings:
            holding.shelf.close_chunk()
            holding.store.holes = np.flatnonzero(holding.kinds == _MISSING).tolist()
            holding.store.nbytes += holding.shelf.nbytes

    @staticmethod
    def _read(
        supply: Supply, read: Callable[..., Loaded], indices: np.ndarray
    ) -> Iterator[list[Loaded]]:
        def ordered(start: int) -> int:
            some = indices[start : start + _ORDERED_AT_ONCE].tolist()
            supply.order(read, some, [None] * len(some))
            return len(some)

        for count in early(map(ordered, range(0, len(indices), _ORDERED_AT_ONCE)), 1):
            yield from supply.groups(count, _GROUP_BYTES)

    def _keep(
        self, holdings: list[_Holding], start: int, group: list[Loaded], to_come: int
    ) -> None:
        """Store the samples of the rows from `start` on."""
        label_field, stop = self._images.fields[1], start + len(group)
        indices = holdings[0].indices[start:stop]
        labels = np.zeros((len(group), *label_field.shape), label_field.dtype)
        kinds, good = np.full(len(group), _MISSING), {}
        for at, (value, label) in enumerate(group):
            if isinstance(value, Record):
                good[at], labels[at], kinds[at] = (
                    value,
                    label,
                    _CODED if value.entry.scan else _PLAIN,
                )
            elif isinstance(value, Exception):
                leave_out(self._reading, int(indices[at]), value)
        for holding in holdings:
            entries = np.zeros((len(group), *ENTRY.shape), ENTRY.dtype)
            if good:
                rows = [start + at for at in good]
                entries[list(good)] = holding.shelf.put(rows, list(good.values()), to_come)
            holding.store.write(start, [entries, labels, indices])
            holding.costs[start:stop], holding.kinds[start:stop] = costs_of(entries), kinds
            self._images.decoding.resizes |= needs_resizing(entries)

    def epoch(self, number: int, key: Sequence[Any]) -> ResidentEpoch:
        return _Epoch(self, number, key)


class _Epoch(ResidentEpoch):
    """Parts must be fetched in the order that they are dealt. Only the host's share is uploaded."""

    _resident: ResidentImages

    def __init__(self, resident: ResidentImages, number: int, key: Sequence[Any]) -> None:
        super().__init__(resident, number, key)
        self._images, self._supply = resident._images, Supply(resident._reading, resident._images)
        self._planned = early(self._plans(), resident._prefetch * len(resident.stores))

    def close(self) -> None:
        super().close()
        self._supply.close()
        self._planned = iter(())  # Its frame refers to this epoch, and so to the stores.

    def _plans(self) -> Iterator[tuple[np.ndarray, int, Stopwatch]]:
        """For each part: its stored rows, how many of them the device decodes, and their watch."""
        resident, images = self._resident, self._images
        windows = [(0, np.empty(0, np.uint32))] * len(resident.stores)
        for step in range(resident._deal.steps):
            for part in resident._deal.parts(step):
                holding = resident._holdings[resident.stores[part.device]]
                start = part.shard_start if resident.sharded else part.start
                first, window = windows[part.device]
                if start + part.size > first + len(window):
                    stop = min(start + max(WINDOW // 8, part.size), holding.store.count)
                    first, window = start, self._orders[part.device].rows(np.arange(start, stop))
                    windows[part.device] = first, window
                rows = window[start - first :][: part.size]
                rows = rows[holding.kinds[rows] != _MISSING]
                count, watch = images.balance.deal(len(rows))
                if len(rest := holding.indices[rows[count:]]):
                    self._supply.order(images.on_host, rest.tolist(), images.draws(rest, self._key))
                yield rows, count, watch

    def _batch(self, part: Part, chosen: Selection) -> tuple[Any, ...]:
        resident, images = self._resident, self._images
        holding = resident._holdings[resident.stores[part.device]]
        bank, (rows, count, watch) = holding.store.bank, next(self._planned)
        entries, *labels = super()._batch(part, chosen)
        chosen = after_gather(chosen)
        if images.crop is not None and len(rows):
            arguments = entries, chosen.indices, *self._key, resident._tables[bank]
            entries = _with_boxes(*arguments, shape=entries.shape, order=(0, 1))
        pixels = new_rows(bank, images.fields[0], len(rows))

        def decode(first: int, stop: int) -> None:
            some = rows[first:stop]
            sizes, out = np.full(len(some), images.fields[0].nbytes), pixels[first:stop].reshape(-1)
            images.decoding(
                entries[first:stop], holding.costs[some], sizes, holding.shelf.chunks, out
            )
            plain = int(np.count_nonzero(holding.kinds[some]))
            images.on_device += len(some) - plain
            images.unsupported += plain

        with watch.timing(bank):
            decode(0, count)
        images.balance.note_device(watch, count, len({store.bank for store in resident.stores}))
        for group in self._supply.groups(len(rows) - count):
            if not _written(pixels[count : count + len(group)], group):
                decode(count, count + len(group))  # A file has gone bad since it was copied.
            count += len(group)
        return resident._finishing.of_batch(pixels, chosen, self._key), *labels


def _written(target: RealArray, group: list[Loaded]) -> bool:
    """Upload the host's pixels, if it has them all."""
    pixels = [sample.value for sample in group if isinstance(sample.value, np.ndarray)]
    if len(pixels) == len(group):
        transfer.write(target, np.stack(pixels))
    return len(pixels) == len(group)
