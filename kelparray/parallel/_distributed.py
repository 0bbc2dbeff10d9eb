"""One device in each of several processes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, SupportsIndex, TypeVar, Unpack, cast

import numpy as np

from .. import _ops as xp
from .._array import RealArray
from .._core import as_dtype, state
from .._runtime import live, transfer
from ..banks import Device, DeviceLike, find_bank
from ..data import Dataset, Devices, Loader, as_source, banks_for, is_stream
from ..nn import Module
from ..random import as_seed, default_stream
from ._agreement import facts_of, require_same
from ._buckets import BUCKET_BYTES
from ._data_parallel import DataParallel, all_gpus
from ._reducer import Reducer
from ._world import MpiWorld, world
from ._wrapper import LoaderOptions, Wrapper, checked_loss, creating_on, samples_in

_T = TypeVar("_T")
_NAME = "DistributedDataParallel"
_EXHAUSTED = object()


def local_device(devices: Devices = None) -> Device:
    """This rank's device: the ranks of a machine take `devices`, or all its GPUs, in turn."""
    banks = all_gpus() if devices is None else banks_for(devices)
    return banks[world().local_rank % len(banks)].device


def wrap(
    module: Module, devices: Devices = None, *, bucket_bytes: SupportsIndex = BUCKET_BYTES
) -> DataParallel | DistributedDataParallel:
    """DistributedDataParallel in a job of several ranks, and otherwise DataParallel.

    `devices` are this machine's, by default all its GPUs.
    """
    if world().size > 1:
        return DistributedDataParallel(module, local_device(devices), bucket_bytes=bucket_bytes)
    return DataParallel(module, devices, bucket_bytes=bucket_bytes)


class DistributedDataParallel(Wrapper):
    """Trains `module` together with the job's other ranks, which must all make one too.

    It moves the module to this rank's device and gives it rank 0's weights and buffers. From then
    on each backward averages the gradients, weighting each rank by the length of the first array
    that the model was called with. Batch normalisation uses each rank's own statistics, and keeps
    the running statistics of the first rank that has samples.

    Args:
        module: The model.
        device: By default, `local_device()`.
        bucket_bytes: Gradients travel together until they reach this size.
    """

    __module__ = "kelparray.parallel"
    _trains_own_members = False

    def __init__(
        self,
        module: Module,
        device: DeviceLike = None,
        *,
        bucket_bytes: SupportsIndex = BUCKET_BYTES,
    ) -> None:
        job = world()  # First, so that an error below ends all ranks.
        bucket_bytes = self._adopt(module, bucket_bytes)
        self._banks = (find_bank(local_device() if device is None else device),)
        module.to(self.device)
        self._reducer = None
        if isinstance(job, MpiWorld):
            require_same(_NAME, "models", facts_of(module) | {"bucket_bytes": str(bucket_bytes)})
            _take_first_ranks_values(module, job)
            self._reducer = Reducer(module, job, self._banks[0], bucket_bytes)

    def loader(
        self,
        dataset: Dataset | Iterable[object],
        batch_size: SupportsIndex,
        **options: Unpack[LoaderOptions],
    ) -> Loader:
        """A `Loader` of this rank's part of each batch of `batch_size`. All ranks call it."""
        job = world()
        if options.get("seed", 0) is None:
            options["seed"] = job.gather("choosing a seed", as_seed(default_stream().advance()))[0]
        if job.rank:
            options.setdefault("progress", False)
        samples = "a stream" if is_stream(dataset) else len(as_source(cast(Dataset, dataset)))
        facts: dict[str, object] = {"samples": samples, "batch_size": batch_size}
        for name in ("shuffle", "seed", "drop_last", "resident", "device_memory", "decode"):
            facts[name] = options.get(name, "the default")
        require_same("loader", "datasets or options", {key: str(x) for key, x in facts.items()})
        return Loader(
            dataset, batch_size, devices=self.device, rank=job.rank, world_size=job.size, **options
        )

    def forward(self, *args: object, **kwargs: object) -> Any:
        """Call the model on this rank's samples."""
        with self._computing(samples_in((args, kwargs))):
            return self.module(*args, **kwargs)

    def map(self, function: Callable[..., _T], batch: object) -> list[_T]:
        """A list of `function(module, *part)`, or an empty one if this rank has no samples."""
        (part,) = self._parts(batch)
        samples = samples_in(part)
        with self._computing(samples):
            return [function(self.module, *part)] if samples else []

    def forward_backward(self, function: Callable[..., RealArray], batch: object) -> RealArray:
        """Add the gradient of all ranks' mean loss to the parameters, and give that loss.

        `function(module, *part)` returns the mean loss of this rank's part, and is not called for
        an empty one. Inside `no_sync` the result is this rank's own loss.
        """
        loss = next(map(checked_loss, self.map(function, batch)), None)
        if self._reducer is not None:
            mean = self._reducer.run_backward(loss)
            if mean is not None:
                return mean
        elif loss is not None:
            loss.backward()
        return xp.zeros((), np.float32, device=self.device) if loss is None else loss.detach()

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """A block in which gradients do not go to other ranks, but build up for the next backward.

        That one weights each rank by all its samples since the last exchange.
        """
        return super().no_sync() if self._reducer is None else self._reducer.paused()

    def in_step(self, batches: Iterable[_T]) -> Iterator[_T]:
        """These batches, then empty ones for as long as another rank still has some.

        A batch is an array, or a tuple or list of arrays. `loader()` needs none of this.
        """
        job, activity = world(), "asking who has another batch"
        for batch in itertools.chain(batches, itertools.repeat(_EXHAUSTED)):
            remaining = job.meet(activity, batch is not _EXHAUSTED)
            if not any(remaining):
                return
            if not all(remaining):
                forms = job.gather(activity, None if batch is _EXHAUSTED else _form_of(batch))
                if batch is _EXHAUSTED:
                    batch = _empty_batch(forms[remaining.index(1)], self.device)
            yield cast("_T", batch)

    @contextlib.contextmanager
    def _computing(self, samples: int | None) -> Iterator[None]:
        self._watch()
        if self._reducer is not None and state.grad_enabled:
            self._reducer.prepare()
            self._reducer.samples = 1 if samples is None else samples
        own_stream = self._reducer is not None and self.module.training
        with creating_on(self._banks[0]), _own_stream() if own_stream else contextlib.nullcontext():
            yield

    def extra_repr(self) -> str:
        """The rank and its device."""
        return f"rank={world().rank}, world_size={world().size}, device='{self.device}'"


@contextlib.contextmanager
def _own_stream() -> Iterator[None]:
    """Give this rank dropout masks of its own, at the cost of one key of the common stream.

    So that stream stays the same on all ranks, and one checkpoint serves any number of them.
    """
    stream, rank, saved = default_stream(), world().rank, []

    def enter() -> tuple[()]:
        high, low = stream.advance()
        saved.append(stream.state)
        stream.state = int(high) << 32 | int(low), rank << 32
        return ()

    def leave() -> tuple[()]:
        stream.state = saved.pop()
        return ()

    live(enter)
    try:
        yield
    finally:
        live(leave)


def _take_first_ranks_values(module: Module, job: MpiWorld) -> None:
    for x in (*module.parameters(), *module.buffers()):
        if x._layout.repeats or not x.size:
            continue
        values = np.empty(x.shape, x.dtype) if job.rank else np.array(x.numpy(), order="C")
        job.broadcast("sending the initial weights", values)
        if job.rank:
            transfer.write(x, values)


def _form_of(batch: object) -> dict[str, list[object]]:
    if isinstance(batch, (tuple, list)):
        return {"list" if isinstance(batch, list) else "tuple": list(map(_form_of, batch))}
    if not isinstance(batch, (RealArray, np.ndarray)) or not batch.ndim:
        raise TypeError(
            "in_step: a batch is an array with a first axis, or a tuple or list of such arrays, "
            f"but this one has a {type(batch).__name__} that cannot be made empty."
        )
    place = "numpy" if isinstance(batch, np.ndarray) else "device" if batch.is_gpu else "cpu"
    return {place: [batch.shape[1:], str(batch.dtype)]}


def _empty_batch(form: dict[str, list[Any]], device: Device) -> object:
    ((kind, content),) = form.items()
    if kind in ("list", "tuple"):
        items = [_empty_batch(item, device) for item in content]
        return items if kind == "list" else tuple(items)
    shape, dtype = (0, *content[0]), content[1]
    if kind == "numpy":
        return np.empty(shape, as_dtype(dtype) if dtype == "bfloat16" else dtype)
    return xp.empty(shape, dtype, device=device if kind == "device" else "cpu")
