"""The Loader: its options, its choice of mode, and the loop over an epoch."""

from __future__ import annotations

import contextlib
import logging
import sys
import weakref
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from typing import Any, Literal, Self, SupportsIndex, cast

import numpy as np

from ..._core import OutOfMemoryError, format_bytes, state, warn
from ..._runtime import LayerCache
from ...banks import Bank, Device
from ...random import as_seed, default_stream
from .._batches import Pipeline, check_fields
from .._errors import DataError
from .._formats import Encoded
from .._hints import Collate, Count, Dataset, Devices, Transforms
from .._jpeg import ENTRY
from .._sources import Field, Keyed, Unlike, as_source
from .collated import Collated
from .images import images_for
from .load import banks_for
from .order import MAX_SAMPLES, Deal, transform_key
from .pipelines import pipelines_for
from .reader import DEFAULT_HOST_MEMORY, Reading, whole_number
from .repeats import DEFAULT_SEED, note_first_epoch, warn_of_repeat
from .resident import Resident, ResidentEpoch, bytes_needed, stored_fields
from .resident_images import ResidentImages, shelf_bytes
from .sampling import Sampling, is_stream
from .stats import LoaderStats
from .streamed_images import StreamedImages
from .streaming import Streaming, StreamingEpoch

_log = logging.getLogger("kelparray.data")
_DEFAULT_SHARE = 4  # Of a device's free memory, "auto" takes one part in this many at most.
_Feed = Resident | Streaming | Collated | StreamedImages


class Loader:
    """Batches of a dataset, on one device or several. Each `for` loop over it is one epoch.

    A batch is a tuple with one array for each field of the samples, or a dict if they are dicts.
    It is yours to keep or change.

    >>> source = ka.data.Arrays(np.ones((5, 2), np.float32), np.arange(5))
    >>> for x, y in ka.data.Loader(source, batch_size=3, devices="cpu"):
    ...     print(x.shape, y.tolist())
    (3, 2) [0, 1, 2]
    (2, 2) [3, 4]

    Args:
        dataset: A source, any object with `len` and indexing, or an iterable of samples.
        batch_size: Samples in a step, over all devices and ranks.
        devices: One device or several; by default, where `to_gpu()` goes. Whole batches go to
            each in turn, from the first in every epoch.
        shuffle: Give a new order in every epoch.
        seed: Decides the orders and the random transforms. None takes one from `ka.manual_seed`.
            Left out, it is 0, and a loader that so repeats an earlier one's order warns.
        drop_last: Leave out a last batch that would be short.
        split: Give each step as a list, with one part of the batch for each device.
        transform: For the first field: one of `data.transforms`, any function of a batch, or a
            list of these. A dict from field numbers or keys to such values chooses the fields.
        resident: True decodes the dataset once, now, and keeps it on the devices, each holding
            its own shard. False streams it in every epoch. "auto" takes the first that fits
            `device_memory` of a copy on each device, shards and streaming; it always streams your
            own dataset or a `map`, whose samples may change.
        device_memory: The most bytes of samples to keep on each device. For "auto" the default is
            a quarter of what is free.
        host_memory: The most bytes to use on the host.
        prefetch: Batches to decode ahead for each device, when streaming.
        num_threads: Decode threads; by default one for each core, up to 8. With 0, the caller's.
            Unless it is given, your own dataset and any `map` run in the caller's thread.
        on_error: "skip" leaves out samples that raise `DataError`, so their batches are short.
        progress: Show a bar while samples become resident; by default, if that takes long and
            on a terminal.
        rank: With `world_size`, which of several processes this is. Each gets its part of every
            batch, as `split=True` deals it, and all have the same number of steps.
        world_size: The number of processes.
        sampler: An iterable of indices, which gives each epoch's order.
        batch_sampler: An iterable of lists of indices, one for each step.
        collate_fn: Makes a batch of a list of samples. The arrays in its result go to the device.
        decode: Who decodes the images of a `RecordIO` or `ImageFolder`. With "device", baseline
            JPEGs are uploaded, or kept resident, as they are. "both" shares each batch between
            the device and the host's threads, by their measured speeds.
    """

    def __init__(
        self,
        dataset: Dataset | Iterable[object],
        batch_size: Count = 1,
        *,
        devices: Devices = None,
        shuffle: bool = False,
        seed: int | np.integer | None = DEFAULT_SEED,
        drop_last: bool = False,
        split: bool = False,
        transform: Transforms = None,
        resident: bool | Literal["auto"] = "auto",
        device_memory: Count | None = None,
        host_memory: Count = DEFAULT_HOST_MEMORY,
        prefetch: Count = 2,
        num_threads: Count | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        progress: bool | None = None,
        rank: int | np.integer = 0,
        world_size: int | np.integer = 1,
        sampler: Iterable[SupportsIndex] | None = None,
        batch_sampler: Iterable[Iterable[SupportsIndex]] | None = None,
        collate_fn: Collate | None = None,
        decode: Literal["host", "device", "both"] = "host",
    ) -> None:
        if resident not in (True, False, "auto"):
            raise ValueError(f'resident must be True, False or "auto", not {resident!r}.')
        budget = None if device_memory is None else whole_number(device_memory, "device_memory", 0)
        self._prefetch = whole_number(prefetch, "prefetch", 0)
        if collate_fn is not None and not callable(collate_fn):
            raise TypeError(f"collate_fn must be a function, not {collate_fn!r}.")
        source = as_source([] if is_stream(dataset) else cast(Dataset, dataset))
        self._dataset, source = dataset, source if collate_fn else source._for_devices()
        self._banks = banks_for(devices)
        self._deal = Deal(
            samples=_checked_length(len(source)),
            batch_size=whole_number(batch_size, "batch_size", 1),
            devices=len(self._banks),
            split=bool(split),
            drop_last=bool(drop_last),
            rank=whole_number(rank, "rank", 0),
            world_size=whole_number(world_size, "world_size", 1),
        )
        if rank >= world_size:
            raise ValueError(f"rank must be below world_size, {world_size}, but it is {rank}.")
        if seed is None and shuffle and world_size > 1:
            raise ValueError("Ranks must shuffle alike. Give them all one seed, instead of None.")
        self._seed = as_seed(default_stream().advance() if seed is None else seed)
        self._shuffle = bool(shuffle)
        self._order_seed = self._seed if shuffle else None
        self._seed_given, self._epoch_given = seed is not DEFAULT_SEED, False
        self._sampling = Sampling(dataset, sampler, batch_sampler, self._deal, self._shuffle)
        if self._sampling.is_stream and on_error == "skip":
            raise ValueError("An iterable dataset ends at its first error, so it cannot skip any.")
        if collate_fn is not None and num_threads is None:
            num_threads = 0  # It is the user's code.
        self._reading = Reading(
            source, packed=True, devices=len(set(self._banks)), host_memory=host_memory,
            num_threads=num_threads, on_error=on_error, progress=progress,
        )  # fmt: skip
        self._images = images_for(source, decode, transform, collate_fn)
        self._transform = self._images.transform if self._images else transform
        self._collate_fn = collate_fn
        # What calls for batches of no fixed form, if anything.
        self._collating = self._sampling.chooser or (None if collate_fn is None else "collate_fn")
        self._pipelines: list[Pipeline] = []
        # An empty dataset that is streamed may be filled later, and shows its shapes then.
        if self._deal.samples or not source._may_vary or resident not in (False, "auto"):
            self._look()
        # The ring: batches prefer the blocks that earlier ones had, and take others from the
        # pool only while the user holds those.
        self._ring = LayerCache("Loader")
        self._epoch = self._batches = self._samples = 0
        self._running: weakref.WeakSet[Generator[Any, None, None]] = weakref.WeakSet()
        feed, self._reason = self._choose(resident, budget)
        self._feed: _Feed | None = feed
        self._resident = isinstance(feed, Resident)
        self._sharded = isinstance(feed, Resident) and feed.sharded
        self._reading.wait_seconds = 0.0
        if resident == "auto":
            message = f"Loader is {self.mode}: {self._reason}"
            _log.info(message)
            if self._reading.visible:
                print(message, file=sys.stderr)
        self._reading.report()

    def _look(self) -> None:
        """Learn the form of the samples from the first."""
        try:
            if self._images:
                self._fit(self._images.fields)
            elif not self._collating:
                fields = self._reading.find_fields()
                text = any(field.dtype.kind == "U" and not field.shape for field in fields)
                if text and self._reading.source._may_vary:
                    self._collating = "text in the samples"
                else:
                    self._fit(fields)
        except Keyed:
            self._collating = "a dict in the samples"

    def _fit(self, fields: tuple[Field, ...]) -> None:
        """Prepare for samples with these shapes and dtypes."""
        pipelines = pipelines_for(
            fields, self._transform, self._images.drawn if self._images else 0
        )
        for bank in self._banks:
            check_fields(fields, bank)
            for pipeline in pipelines:
                check_fields([pipeline.kernel.result], bank)
                pipeline.kernel.numbers_on(bank)
        self._pipelines = pipelines
        self._reading.use_fields(fields)

    def _choose(self, resident: bool | Literal["auto"], given: int | None) -> tuple[_Feed, str]:
        reason = ""
        if self._collating:
            made = "chosen" if self._images else "made"
            reason = f"with {self._collating.lower()}, each batch is {made} on the host."
        elif self._images and self._images.decode == "host":
            reason = (
                "RandomResizedCrop needs the full images, which stay resident only with "
                'decode="device".'
            )
        if reason:
            if resident not in (False, "auto"):
                raise ValueError(f"A Loader cannot be resident: {reason} Leave out resident=True.")
            return self._stream(), reason
        deal, several = self._deal, self._deal.devices * self._deal.world_size > 1
        if not resident:
            return self._stream(), "resident=False was given."
        if resident != "auto":
            rooms = {
                b: b.pool.limit if given is None else min(given, b.pool.limit) for b in self._banks
            }
            for bank, needed in self._needs(several).items():
                if needed > (room := rooms[bank]):
                    raise OutOfMemoryError(
                        f"Loader: the samples take {format_bytes(needed)} on {bank.name}, over the "
                        f"limit of {format_bytes(room)}. Stream them, with resident=False."
                    )
            return self._keep(several, rooms), "resident=True was given."
        if self._reading.source._may_vary:
            return self._stream(), (
                "your own code makes the samples, so they may change between epochs. If they do "
                "not, pass resident=True."
            )
        # Whole copies shuffle as streaming does, and shards do not. So ranks, which must agree
        # without talking, may shard only by a budget that they were all given.
        agreed = deal.world_size == 1 or given is not None
        sharded = False
        fits, reason = self._fits(sharded, given)
        if not fits and several and agreed:
            sharded = True
            fits, reason = self._fits(sharded, given)
        if not fits:
            return self._stream(), reason
        try:
            return self._keep(sharded, self._budgets(given)), reason
        except OutOfMemoryError as error:
            if sharded and deal.world_size > 1:
                raise
            return self._stream(), str(error)

    def _fits(self, sharded: bool, given: int | None) -> tuple[bool, str]:
        """Whether the samples are within the budget on the tightest device, also in words."""
        needs, budgets = self._needs(sharded), self._budgets(given)
        bank = max(needs, key=lambda bank: needs[bank] - budgets[bank])
        fits = needs[bank] <= budgets[bank]
        return fits, (
            f"{'a shard' if sharded else 'the dataset'} takes {format_bytes(needs[bank])} on "
            f"{bank.name}, {'within' if fits else 'over'} the device_memory budget of "
            f"{format_bytes(budgets[bank])}."
        )

    def _budgets(self, given: int | None) -> dict[Bank, int]:
        return {bank: self._budget(bank) if given is None else given for bank in self._banks}

    def _budget(self, bank: Bank) -> int:
        if bank.is_host:
            return self._reading.host_memory
        memory = bank.pool.stats()
        return max(memory.limit - memory.in_use, 0) // _DEFAULT_SHARE

    def _needs(self, sharded: bool, with_files: bool = True) -> dict[Bank, int]:
        """The bytes on each device. They are those of the largest shards of any rank."""
        random = any(pipeline.random for pipeline in self._pipelines)
        kept = (ENTRY, *self._reading.fields[1:]) if self._images else self._reading.fields
        fields, deal = stored_fields(kept, sharded and random), self._deal._replace(rank=0)
        needs: Counter[Bank] = Counter()
        for device, bank in enumerate(self._banks if sharded else dict.fromkeys(self._banks)):
            count = deal.shard_size(device) if sharded else deal.samples
            needs[bank] += bytes_needed(bank, fields, count)
            if self._images and with_files:
                shard = device if sharded else None
                needs[bank] += shelf_bytes(self._images, deal, self._order_seed, shard)
        return needs

    def _keep(self, sharded: bool, rooms: dict[Bank, int]) -> Resident:
        seed = self._order_seed
        settings = self._reading, self._banks, self._deal, self._pipelines, seed, sharded
        if not self._images:
            return Resident(*settings)
        left = Counter(rooms) - Counter(self._needs(sharded, with_files=False))
        return ResidentImages(*settings, self._images, left, self._prefetch)

    def _stream(self) -> Streaming | Collated | StreamedImages:
        if self._images:
            settings = self._images, self._pipelines, self._prefetch, self._ring
            return StreamedImages(self._reading, self._banks, self._sampling, *settings)
        return self._collated() if self._collating else self._streaming(self._deal)

    def _streaming(self, deal: Deal) -> Streaming:
        seed = self._order_seed
        return Streaming(self._reading, self._banks, deal, self._pipelines, seed, self._prefetch)

    def _collated(self) -> Collated:
        settings = self._collate_fn, self._transform, self._prefetch
        return Collated(self._reading, self._banks, self._sampling, *settings)

    def _next_deal(self) -> Deal:
        """How an epoch that started now would be dealt."""
        if self._resident or self._feed is None:
            return self._deal
        return self._deal._replace(samples=_checked_length(len(self._reading.source)))

    @property
    def dataset(self) -> Any:
        """The dataset, as it was given."""
        return self._dataset

    @property
    def batch_size(self) -> int:
        """Samples in a step, over all devices and ranks."""
        return self._deal.batch_size

    @property
    def devices(self) -> list[Device]:
        """The devices that batches go to."""
        return [bank.device for bank in self._banks]

    @property
    def mode(self) -> str:
        """Either "resident" or "streaming"."""
        return "resident" if self._resident else "streaming"

    @property
    def epoch(self) -> int:
        """The number of the epoch that the next loop gives, counted from 0."""
        return self._epoch

    @property
    def skipped(self) -> dict[int, DataError]:
        """The error of each sample that was left out, by its index in the dataset."""
        return dict(sorted(self._reading.skipped.items()))

    def set_epoch(self, epoch: Count) -> None:
        """Make the next loop give this epoch's order and transforms, as when resuming a run."""
        self._epoch = whole_number(epoch, "epoch", 0)
        self._epoch_given = True

    def __len__(self) -> int:
        return self._sampling.steps(self._next_deal())

    def __repr__(self) -> str:
        devices = ", ".join(bank.name for bank in self._banks)
        if self._sampling.chooser:
            return f"<Loader with {self._sampling.chooser.lower()}, {self.mode} on {devices}>"
        return f"<Loader of {len(self)} batches of {self.batch_size}, {self.mode} on {devices}>"

    def __iter__(self) -> Iterator[Any]:
        if self._feed is None:
            raise ValueError("This Loader is closed. Make a new one.")
        deal, source = self._next_deal(), self._reading.source
        if deal.samples and not self._reading.fields:
            self._look()
        if self._collating and isinstance(self._feed, (Resident, Streaming)):
            self._feed = self._collated()
        if self._resident and len(source) != deal.samples:
            warn(
                f"The dataset has {len(source)} samples, but this Loader gives the {deal.samples} "
                "that it made resident. Pass resident=False to follow a dataset that changes."
            )
        if self._epoch == 0 and not self._seed_given:
            self._check_for_repeat(deal)
        if isinstance(self._feed, (Collated, StreamedImages)):
            steps = self._collated_steps(self._feed, deal, self._epoch)
        else:
            steps = self._steps(self._feed, deal, self._epoch)
        self._epoch += 1
        self._running.add(steps)
        return steps

    def _check_for_repeat(self, deal: Deal) -> None:
        shuffled = self._shuffle and deal.samples > 1
        if deal.samples and (shuffled or any(pipeline.random for pipeline in self._pipelines)):
            settings = (shuffled, deal.samples, deal.rank, deal.world_size)
            if note_first_epoch(self._reading.source, settings) and not self._epoch_given:
                warn_of_repeat(shuffled)

    def _collated_steps(
        self, feed: Collated | StreamedImages, deal: Deal, number: int
    ) -> Generator[Any, None, None]:
        try:
            with contextlib.closing(feed.epoch(deal, self._seed, self._shuffle, number)) as epoch:
                for count, batch in epoch:
                    self._batches, self._samples = self._batches + 1, self._samples + count
                    yield batch
        finally:
            self._reading.report()

    def _steps(
        self, feed: Resident | Streaming, deal: Deal, number: int
    ) -> Generator[Any, None, None]:
        key = transform_key(self._seed, number)
        epoch = (feed if self._resident else self._streaming(deal)).epoch(number, key)
        try:
            for step in range(deal.steps):
                # Through a list, so that this frame does not hold the batch while it is in use.
                try:
                    ready = self._step(epoch, deal, step)
                except Unlike:
                    # The shapes may change between epochs. Looking only now spares every other
                    # epoch an extra read, which a dataset that counts or draws would notice.
                    if step or (fields := self._reading.find_fields()) == self._reading.fields:
                        raise
                    epoch.close()
                    self._fit(fields)
                    epoch = self._streaming(deal).epoch(number, key)
                    ready = self._step(epoch, deal, step)
                except IndexError as error:
                    if (count := len(self._reading.source)) >= deal.samples:
                        raise
                    raise RuntimeError(
                        f"The dataset shrank from {deal.samples} to {count} samples during an "
                        "epoch. Change its length between epochs."
                    ) from error
                if ready:
                    yield ready.pop()
        finally:
            epoch.close()
            self._reading.report()

    def _step(self, epoch: ResidentEpoch | StreamingEpoch, deal: Deal, step: int) -> list[Any]:
        """What a step gives, in a list; nothing if all its samples were skipped."""
        outer = state.layer_cache
        state.layer_cache = self._ring
        try:
            sizes, parts = zip(*map(epoch.fetch, deal.parts(step)), strict=True)
        finally:
            state.layer_cache = outer
        if not any(sizes) and deal.world_size == 1:
            return []
        self._batches += 1
        self._samples += sum(sizes)
        return [list(parts) if deal.split else parts[0]]

    def stats(self) -> LoaderStats:
        """The mode, the host and device footprint, the time spent waiting, and who decoded."""
        held = dict.fromkeys((bank.name for bank in self._banks), 0)
        for store in set(self._feed.stores if isinstance(self._feed, Resident) else ()):
            held[store.bank.name] += store.nbytes
        for block in set(self._ring.live_blocks()):
            if block.pool.bank.name in held:
                held[block.pool.bank.name] += block.size
        reading, images, bottom = self._reading, self._images, self._reading.source._bottom()
        decoded = self._samples if isinstance(bottom, Encoded) and bottom._decoder else 0
        on_device, unsupported = (images.on_device, images.unsupported) if images else (0, 0)
        return LoaderStats(
            self.mode, self._reason, self._sharded, reading.host_bytes, reading.peak_host_bytes,
            held, self._batches, self._samples, len(reading.skipped), reading.wait_seconds,
            on_device, max(decoded - on_device, 0), unsupported,
        )  # fmt: skip

    def close(self) -> None:
        """End any unfinished epoch, and let go of the resident samples. Batches stay valid.

        Dropping the loader does the same.
        """
        for steps in list(self._running):
            steps.close()
        self._feed = None
        self._ring.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()


def _checked_length(count: int) -> int:
    if count > MAX_SAMPLES:
        raise ValueError(f"A Loader takes up to {MAX_SAMPLES:,} samples, not {count:,}.")
    return count
