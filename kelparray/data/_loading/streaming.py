"""Streaming mode: threads decode ahead on the host, and each batch is uploaded as it is due.

Uploads leave from the caller's thread, so `track` and `no_transfers` see them. Each goes into a
newly leased block, and so runs on the transfer queue beside the kernels that are still queued.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ...banks import Bank
from .._batches import Pipeline, Selection, uploaded
from .order import WINDOW, Deal, Order, Part
from .reader import Reader, Reading


class Streaming:
    """How to stream a dataset of one length, with samples of one shape."""

    def __init__(
        self,
        reading: Reading,
        banks: Sequence[Bank],
        deal: Deal,
        pipelines: Sequence[Pipeline],
        seed: int | None,
        prefetch: int,
    ) -> None:
        """`seed` is None if there is no shuffling."""
        self.banks, self.pipelines = banks, pipelines
        self._reading, self._deal, self._seed, self._ahead = reading, deal, seed, prefetch > 0
        self._slots = reading.slots(deal.largest_part, prefetch * len(banks))

    def epoch(self, number: int, key: Sequence[Any]) -> "StreamingEpoch":
        rows = self._deal.largest_part
        reader = Reader(self._reading, self._jobs(number), rows, self._slots, self._ahead)
        return StreamingEpoch(self, reader, key)

    def _jobs(self, epoch: int) -> Iterator[np.ndarray]:
        deal = self._deal
        order = Order(deal.samples, self._seed, epoch)
        first, window = 0, np.empty(0, np.uint32)
        for step in range(deal.steps):
            for part in deal.parts(step):
                if part.start + part.size > first + len(window):
                    first = part.start
                    stop = min(first + max(WINDOW // 8, part.size), deal.samples)
                    window = order.rows(np.arange(first, stop))
                yield window[part.start - first :][: part.size]


class StreamingEpoch:
    """One pass over the source. Parts must be fetched in the order that they are dealt."""

    def __init__(self, streaming: Streaming, reader: Reader, key: Sequence[Any]) -> None:
        self._banks, self._pipelines = streaming.banks, streaming.pipelines
        self._reader, self._key = reader, key
        self._random = any(pipeline.random for pipeline in self._pipelines)

    def close(self) -> None:
        self._reader.close()

    def fetch(self, part: Part) -> tuple[int, tuple[Any, ...]]:
        """How many samples a part has, and its arrays."""
        bank, block = self._banks[part.device], self._reader.take()
        assert block is not None
        block.close_gaps()
        stored = [uploaded(bank, values) for values in block.arrays]
        indices = uploaded(bank, block.indices) if self._random else None
        self._reader.release()
        rows = Selection(len(block.indices), None, indices)
        fields = zip(self._pipelines, stored, strict=True)
        return rows.size, tuple([p.of_batch(batch, rows, self._key) for p, batch in fields])
