"""Streaming for batches that have no fixed form: each is made on the host, and then uploaded.

It serves dict samples, `collate_fn`, samplers and iterable datasets. As in plain streaming,
uploads leave from the caller's thread.
"""

from __future__ import annotations

import dataclasses
import functools
import queue
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..._array import RealArray
from ..._core import tree
from ...banks import Bank
from .._batches import Pipeline, Selection, check_fields, uploaded
from .._collate import converted, stacked
from .._errors import DataError
from .._hints import Collate, Transforms
from .._sources import Failures, Field, allocate, as_value
from .order import Deal, transform_key
from .pipelines import by_field, pipeline_for
from .reader import Reading
from .sampling import Sampling
from .workers import Workers, next_result

_PIPELINES_KEPT = 256  # Padded batches have many shapes.


@dataclasses.dataclass
class _Job:
    """A `Share`, and what has been made of it."""

    device: int
    chosen: list[Any]
    numbers: np.ndarray
    spare: list[Any]
    batch: Any = None
    nbytes: int = 0
    failures: Failures = dataclasses.field(default_factory=dict)
    outcome: queue.SimpleQueue[BaseException | None] = dataclasses.field(
        default_factory=queue.SimpleQueue
    )


class Collated:
    """The epochs of such a loader."""

    def __init__(
        self,
        reading: Reading,
        banks: Sequence[Bank],
        sampling: Sampling,
        collate_fn: Collate | None,
        transform: Transforms,
        prefetch: int,
    ) -> None:
        self._reading, self._banks, self._sampling = reading, banks, sampling
        self._collate_fn, self._transform, self._prefetch = collate_fn, transform, prefetch
        self._pipelines: dict[tuple[object, Field], Pipeline] = {}

    def epoch(
        self, deal: Deal, seed: int, shuffle: bool, number: int
    ) -> Generator[tuple[int, object], None, None]:
        """For each step, how many samples it has, and what the loop gets."""
        reading, key = self._reading, transform_key(seed, number)
        steps = self._jobs(deal, seed if shuffle else None, number)
        workers, pending = Workers(reading.threads), deque[list[_Job]]()
        # A thread makes a whole part, so there must be enough of them under way.
        most = max(self._prefetch * (1 if deal.split else deal.devices), reading.threads)
        most, ahead = most if reading.threads and self._prefetch else 0, 0
        try:
            while True:
                started = time.perf_counter()
                while len(pending) <= ahead and (jobs := next(steps, None)):
                    pending.append(jobs)
                    for job in jobs if reading.threads else ():
                        workers.submit(functools.partial(self._run, job))
                    workers.start(len(pending) * len(jobs))
                if not pending:
                    return
                jobs = pending.popleft()
                count = sum(map(self._wait, jobs))
                reading.wait_seconds += time.perf_counter() - started
                nbytes = sum(job.nbytes for job in jobs)
                reading.peak_host_bytes = max(reading.peak_host_bytes, nbytes * (len(pending) + 1))
                ahead = max(0, min(most, reading.room // max(nbytes, 1) - 1))
                if count or deal.world_size > 1:
                    parts = [self._placed(job, key) for job in jobs]
                    yield count, parts if deal.split else parts.pop()
        finally:
            workers.close()

    def _jobs(self, deal: Deal, seed: int | None, epoch: int) -> Iterator[list[_Job]]:
        keep = converted if self._collate_fn is None else None
        for step in self._sampling.shares(self._reading.source, deal, seed, epoch, keep):
            yield [_Job(*share) for share in step]

    def _wait(self, job: _Job) -> int:
        """How many samples a job has, once it is done."""
        if not self._reading.threads:
            self._run(job)
        error = next_result(job.outcome)
        if isinstance(error, StopIteration):  # A loop would take it for the end of the data.
            raise RuntimeError("Making a batch raised StopIteration.") from error
        if error is not None:
            raise error
        for row, failure in job.failures.items():
            self._reading.skipped.setdefault(job.chosen[row], failure)
        job.numbers = np.delete(job.numbers, list(job.failures))
        return len(job.numbers)

    def _run(self, job: _Job) -> None:
        try:
            self._collate(job)
        except BaseException as error:  # `_wait` raises it, in the caller's thread.
            job.outcome.put(error)
        else:
            job.outcome.put(None)

    def _collate(self, job: _Job) -> None:
        source = self._reading.source
        if source._vectorised and self._collate_fn is None:
            job.batch = tuple(allocate(source._fields(), len(job.chosen)))
            source._read_into(job.chosen, job.batch)
        elif samples := self._samples(job.chosen, job.failures):
            job.batch = (self._collate_fn or stacked)(samples)
        job.nbytes = sum(getattr(value, "nbytes", 0) for value in tree.walk(job.batch))

    def _samples(self, chosen: Sequence[Any], failures: Failures) -> list[Any]:
        if self._sampling.is_stream:
            return list(chosen)
        samples = []
        for row, index in enumerate(chosen):
            try:
                item = self._reading.source._item(index)
            except DataError as error:
                if not self._reading.skip:
                    raise
                error.__cause__ = error.__context__ = None  # They would keep the batch alive.
                failures[row] = error.with_traceback(None)
            else:
                samples.append(item if self._collate_fn else converted(item))
        return samples

    def _empty(self, job: _Job) -> object:
        """The batch of a device or rank that has no sample in this step."""
        if self._collate_fn is not None:
            try:
                return self._collate_fn([])
            except Exception as error:
                error.add_note(
                    "A device or rank has no sample in this step, so collate_fn got an empty list. "
                    "Let it take one, or pass drop_last=True."
                )
                raise
        failures: Failures = {}
        samples = self._samples(job.spare, failures)
        for index in range(len(self._reading.source)):
            if samples := samples or self._samples([index], failures):
                break
        if not samples:
            raise failures[0]
        return stacked(samples, 0)

    def _placed(self, job: _Job, key: Sequence[Any]) -> object:
        bank = self._banks[job.device]
        batch = job.batch if len(job.numbers) else self._empty(job)
        batch, job.batch = tree.mapped(functools.partial(_on, bank), batch), None
        if self._transform is None:
            return batch
        if isinstance(batch, Mapping):
            return self._transformed(dict(batch), job, key)
        if not isinstance(batch, (tuple, list)):
            return self._transformed({0: batch}, job, key)[0]
        values = self._transformed(dict(enumerate(batch)), job, key).values()
        return getattr(batch, "_make", type(batch))(values)

    def _transformed(self, fields: dict[Any, Any], job: _Job, key: Sequence[Any]) -> dict[Any, Any]:
        if len(self._pipelines) > _PIPELINES_KEPT:
            self._pipelines.clear()
        for name, chain in by_field(self._transform, list(fields)).items():
            x = fields[name]
            if not isinstance(x, RealArray) or not x.ndim:
                raise TypeError(
                    f"transform needs an array of samples, but field {name!r} is {x!r:.60}. "
                    "Choose fields with a dict of transforms."
                )
            field, first = Field(x.shape[1:], x.dtype), name == next(iter(fields))
            if (name, field) not in self._pipelines:
                self._pipelines[name, field] = pipeline_for(field, chain, name, first, False)
            pipeline = self._pipelines[name, field]
            if pipeline.random and len(x) != len(job.numbers):
                raise ValueError(
                    f"A random transform needs a row for each of the {len(job.numbers)} samples, "
                    f"but collate_fn gave shape {x.shape}."
                )
            indices = uploaded(x._bank, job.numbers) if pipeline.random else None
            fields[name] = pipeline.of_batch(x.contiguous(), Selection(len(x), None, indices), key)
        return fields


def _on(bank: Bank, value: object) -> object:
    """An array's copy on `bank`. Anything else, such as text or a number, stays as it is."""
    if isinstance(value, RealArray):
        return value.to(bank.device, copy=True)
    if not hasattr(value, "__array__") or isinstance(value, np.generic):
        return value
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        return value
    if not (array.flags.c_contiguous and array.dtype.isnative):
        array = np.asarray(as_value(array))
    check_fields([Field(array.shape[1:], array.dtype)], bank, "An array of the batch")
    return uploaded(bank, array)
