"""Compressed images that stay on a device, in a few chunks of memory."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..._array import RealArray
from ..._core import OutOfMemoryError, format_bytes
from ..._runtime import copy, transfer
from ...banks import Bank, size_class
from .._batches import uploaded
from .._jpeg import Record, index_files, laid_out, new_chunk

_MOST_CHUNK_BYTES = 2**32  # Entries count its words in 31 bits.
_INDEXED_AT_ONCE = 1024  # Each file's walk is serial, so a GPU wants many.


class Shelf:
    """Records are put here one after another. How much room they will take is known only roughly.

    So each chunk is a little smaller than all that is expected, and is filled, until the rest is
    too little to matter. `allowance` has the bytes that each bank may still give.
    """

    def __init__(self, bank: Bank, allowance: Counter[Bank]) -> None:
        self.bank, self._allowance = bank, allowance
        self.chunks: list[RealArray] = []
        self.refused: list[int] = []  # Rows whose files the device will not decode.
        self._used = 0  # Words of the last chunk.
        self._rows: list[int] = []  # These, with their entries, wait to be indexed.
        self._entries: list[np.ndarray] = []

    @property
    def nbytes(self) -> int:
        return sum(min(size_class(x.nbytes), self.bank.max_buffer_bytes) for x in self.chunks)

    def put(self, rows: Sequence[int], records: Sequence[Record], to_come: int) -> np.ndarray:
        """Upload the records of these rows, and give their entries. `to_come` bytes may follow."""
        ends = np.cumsum([0, *(record.words for record in records)])
        entries, first = [], 0
        while first < len(records):
            free = len(self.chunks[-1]) - self._used if self.chunks else 0
            stop = int(np.searchsorted(ends, ends[first] + free, "right")) - 1
            if stop == first:
                self._add_chunk(4 * records[first].words, 4 * int(ends[-1] - ends[first]) + to_come)
                continue
            number = len(self.chunks) - 1
            entries.append(laid_out(records[first:stop], self.chunks[-1], number, self._used))
            self._used += int(ends[stop] - ends[first])
            self._rows += rows[first:stop]
            self._entries.append(entries[-1])
            first = stop
        if len(self._rows) >= _INDEXED_AT_ONCE:
            self.index()
        return np.concatenate(entries)

    def index(self) -> None:
        """Index all that waits, and bring `refused` up to date."""
        if self._rows:
            entries = np.concatenate(self._entries)
            sound = transfer.read(
                index_files(entries, uploaded(self.bank, entries), self.chunks[-1])
            )
            self.refused += [self._rows[at] for at in np.flatnonzero(sound == 0)]
            self._rows, self._entries = [], []

    def close_chunk(self) -> None:
        """Finish the last chunk. If much of it is unused, a smaller one takes its place."""
        self.index()
        if not self.chunks or size_class(4 * self._used) > self.chunks[-1].nbytes * 15 // 16:
            return
        before, old = self.nbytes, self.chunks.pop()
        self.chunks.append(new_chunk(self.bank, self._used))
        copy(old[: self._used], self.chunks[-1])
        self._allowance[self.bank] += before - self.nbytes
        block = old._storage.buffer.block
        del old
        if block is not None:  # Nothing else will want that size, so the pool need not keep it.
            self.bank.pool.discard(block)

    def _add_chunk(self, least: int, expected: int) -> None:
        self.close_chunk()
        bank, held = self.bank, self.nbytes
        largest = min(bank.max_buffer_bytes, _MOST_CHUNK_BYTES)
        if least > largest:
            raise OutOfMemoryError(
                f"One image takes {format_bytes(least)}, but a buffer on {bank.name} holds at most "
                f"{format_bytes(largest)}. Make the images smaller."
            )
        # The last has some to spare. And if the estimate was far too low, they grow with the rest.
        wanted = expected if 4 * expected > held else max(expected * 5 // 4, held // 16)
        nbytes = max(_whole_class(min(wanted, largest, self._allowance[bank])), least)
        if nbytes > self._allowance[bank]:
            raise OutOfMemoryError(
                f"Loader: the images took {format_bytes(held)} on {bank.name}, and the rest would "
                "pass the limit. Those that are not baseline JPEGs are kept decoded. Raise "
                "device_memory, or stream them with resident=False."
            )
        self.chunks.append(new_chunk(bank, nbytes // 4))
        self._allowance[bank] -= self.nbytes - held
        self._used = 0


def _whole_class(nbytes: int) -> int:
    """The most that the pool gives without rounding up."""
    step = 1 << max(nbytes.bit_length() - 4, 2)
    return nbytes // step * step
