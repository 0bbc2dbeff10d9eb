"""Streaming image files, which the device decodes, or the host's threads, or each a share.

A step is uploaded and indexed while the one before it is in use. So the device's verdict on its
files is there when it is due, and reading that does not wait for the model's kernels.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from ..._array import RealArray
from ..._runtime import LayerCache, copy, switched
from ...banks import Bank
from .._batches import Pipeline, Selection, new_rows, uploaded
from .._jpeg import Piece, Record
from .balance import Stopwatch
from .images import Draws, Failure, Images, Loaded
from .order import Deal, transform_key
from .reader import Reading
from .sampling import Sampling, Share
from .supply import Supply, leave_out


@dataclasses.dataclass
class _Part:
    """One device's part of a step. Its rows are counted before any is left out."""

    bank: Bank
    share: Share
    draws: list[Draws]
    for_device: int
    watch: Stopwatch
    # Rows that are on the device: as records, or as finished pixels.
    pieces: list[tuple[list[int], Piece | RealArray]] = dataclasses.field(default_factory=list)
    labels: dict[int, Any] = dataclasses.field(default_factory=dict)
    failures: dict[int, Failure] = dataclasses.field(default_factory=dict)
    unsupported: int = 0


class StreamedImages:
    """The epochs of such a loader. Batches prefer the blocks of `ring`."""

    def __init__(
        self, reading: Reading, banks: Sequence[Bank], sampling: Sampling, images: Images,
        pipelines: Sequence[Pipeline], prefetch: int, ring: LayerCache,
    ) -> None:  # fmt: skip
        self._reading, self._banks, self._sampling, self._images = reading, banks, sampling, images
        self._pipelines, self._prefetch, self._ring = pipelines, prefetch, ring

    def epoch(
        self, deal: Deal, seed: int, shuffle: bool, number: int
    ) -> Generator[tuple[int, object], None, None]:
        """For each step, how many samples it has, and what the loop gets."""
        key, source = transform_key(seed, number), self._reading.source
        dealt = self._sampling.shares(source, deal, seed if shuffle else None, number, None)
        ahead = self._prefetch * (1 if deal.split else deal.devices)
        with contextlib.closing(Supply(self._reading, self._images)) as supply:
            ordered = ([self._order(supply, share, key) for share in step] for step in dealt)
            staged = (self._stage(supply, step) for step in early(ordered, ahead))
            step = next(staged, None)
            while step is not None:
                with switched(layer_cache=self._ring):
                    results = [self._finish(part, key) for part in step]
                step = next(staged, None) if ahead else None
                count = sum(size for size, _ in results)
                if count or deal.world_size > 1:
                    yield count, [batch for _, batch in results] if deal.split else results[0][1]
                step = step if ahead else next(staged, None)

    def _order(self, supply: Supply, share: Share, key: Sequence[Any]) -> _Part:
        images = self._images
        draws = images.draws(share.numbers, key)
        count, watch = images.balance.deal(len(draws))
        supply.order(images.for_device, share.chosen[:count], draws[:count])
        supply.order(images.on_host, share.chosen[count:], draws[count:])
        return _Part(self._banks[share.device], share, draws, count, watch)

    def _stage(self, supply: Supply, step: list[_Part]) -> list[_Part]:
        with switched(layer_cache=self._ring):
            for part in step:
                rows, most = itertools.count(), part.bank.max_buffer_bytes // 2
                for count in (part.for_device, len(part.draws) - part.for_device):
                    for group in supply.groups(count, most):
                        self._upload(part, {next(rows): sample for sample in group})
        return step

    def _upload(self, part: _Part, samples: dict[int, Loaded]) -> None:
        good: dict[int, Any] = {}
        for row, (value, label) in samples.items():
            if isinstance(value, Exception):
                part.failures[row] = value
            else:
                good[row], part.labels[row] = value, label
        values = list(good.values())
        if values and isinstance(values[0], Record):
            part.unsupported += sum(not record.entry.scan for record in values)
            with part.watch.timing(part.bank):
                part.pieces.append((list(good), Piece(self._images.decoding, part.bank, values)))
        elif values:
            part.pieces.append((list(good), uploaded(part.bank, np.stack(values))))

    def _runs(self, part: _Part) -> list[tuple[list[int], Piece | RealArray, int]]:
        """Rows that are made together, what from, and their first place in that."""
        runs, pieces, part.pieces = [], part.pieces, []
        for rows, piece in pieces:
            first = 0
            for stop in [*(piece.refused() if isinstance(piece, Piece) else ()), len(rows)]:
                runs.append((rows[first:stop], piece, first))
                first = stop + 1
                for row in rows[stop:first]:  # The host has the last word on a refused file.
                    self._upload(
                        part, {row: self._images.on_host(part.share.chosen[row], part.draws[row])}
                    )
                    part.unsupported += row not in part.failures
        runs += [(rows, pixels, 0) for rows, pixels in part.pieces]
        part.pieces = []
        return sorted((run for run in runs if run[0]), key=lambda run: run[0][0])

    def _finish(self, part: _Part, key: Sequence[Any]) -> tuple[int, Any]:
        """How many samples a part has, and its arrays."""
        images, bank, runs = self._images, part.bank, self._runs(part)
        for row, failure in sorted(part.failures.items()):
            leave_out(self._reading, part.share.chosen[row], failure)
        kept = [row for rows, _, _ in runs for row in rows]
        image_field, label_field = images.fields
        if len(runs) == 1 and isinstance(runs[0][1], RealArray):
            pixels = runs[0][1]
        else:
            pixels, done = new_rows(bank, image_field, len(kept)), 0
            for rows, piece, first in runs:
                target, done = pixels[done : done + len(rows)], done + len(rows)
                if isinstance(piece, RealArray):
                    copy(piece, target)
                    continue
                with part.watch.timing(bank):
                    piece.decode(first, first + len(rows), target.reshape(-1))
        meant = sum(row < part.for_device for row in kept)
        images.on_device += meant - part.unsupported
        images.unsupported += part.unsupported
        images.balance.note_device(part.watch, meant, len(set(self._banks)))

        labels = np.array([part.labels[row] for row in kept], label_field.dtype)
        arrays = pixels, uploaded(bank, labels.reshape(len(kept), *label_field.shape))
        random = any(pipeline.random for pipeline in self._pipelines)
        chosen = Selection(
            len(kept), None, uploaded(bank, part.share.numbers[kept]) if random else None
        )
        fields = zip(self._pipelines, arrays, strict=True)
        return len(kept), tuple([pipeline.of_batch(x, chosen, key) for pipeline, x in fields])


def early(items: Iterator[Any], ahead: int) -> Iterator[Any]:
    """The same items, each made `ahead` turns before it is given."""
    made = deque(itertools.islice(items, ahead))
    for item in items:
        made.append(item)
        yield made.popleft()
    while made:
        yield made.popleft()
