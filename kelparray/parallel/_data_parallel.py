"""Several devices in one process."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self, SupportsIndex, TypeVar, Unpack, cast

import numpy as np

from .. import _ops as xp
from .._array import RealArray, fused, no_grad
from .._core import Symbol, state, tree
from .._ops import concat
from .._runtime import View, host_call, watch
from ..banks import Bank, Device, banks_of, find_bank
from ..data import Dataset, Devices, Loader, banks_for, share
from ..nn import KVCache, Module
from ._buckets import (
    BUCKET_BYTES,
    Bucket,
    Slot,
    Staging,
    assign,
    copied,
    download,
    gradient_buckets,
    upload,
)
from ._replicas import Replicas, Twins
from ._wrapper import Hook, LoaderOptions, Wrapper, checked_loss, creating_on, samples_in

_T = TypeVar("_T")


def all_gpus() -> list[Bank]:
    """The bank of every "gpu:N"."""
    return [find_bank(bank.name) for bank in banks_of("gpu")]


class DataParallel(Wrapper):
    """Runs a replica of `module` on each device, and adds their gradients up in `module`'s own.

    >>> model = ka.parallel.DataParallel(nn.Linear(4, 2), devices="cpu")
    >>> for batch in model.loader(np.ones((8, 4), np.float32), batch_size=8):
    ...     loss = model.forward_backward(lambda replica, x: replica(x).mean(), batch)
    >>> model.module.bias.grad.tolist()
    [0.5, 0.5]

    `module` moves to the first device, where the optimizer updates it. The other replicas get its
    weights, buffers and attributes before they compute. So batch normalisation uses each part's
    own statistics, and keeps the running statistics of the first device.

    Args:
        module: The model.
        devices: By default, every "gpu:N".
        bucket_bytes: Arrays travel together until they reach this size.
    """

    __module__ = "kelparray.parallel"

    def __init__(
        self,
        module: Module,
        devices: Devices = None,
        *,
        bucket_bytes: SupportsIndex = BUCKET_BYTES,
    ) -> None:
        bucket_bytes = self._adopt(module, bucket_bytes)
        self._banks = tuple(all_gpus() if devices is None else banks_for(devices))
        if self._banks[1:] and any(isinstance(x, KVCache) for x in module.modules()):
            raise NotImplementedError(
                "DataParallel: the model has a KVCache, but replicas are given the first device's "
                "buffers before each call. Generate with a copy of the model on each device."
            )
        module.to(self.device)
        self._others = _Others(module, self._banks, bucket_bytes) if self._banks[1:] else None

    @property
    def replicas(self) -> list[Module]:
        """The model for each device, with its current values. The first is `module` itself."""
        self._watch()
        copies = self._others.prepare() if self._others else ()
        watch(*copies)
        return [self.module, *copies]

    def loader(
        self,
        dataset: Dataset | Iterable[object],
        batch_size: SupportsIndex,
        **options: Unpack[LoaderOptions],
    ) -> Loader:
        """A `Loader` whose batches of `batch_size` are split over the devices."""
        return Loader(dataset, batch_size, devices=self.devices, split=True, **options)

    def train(self, mode: bool = True) -> Self:
        """Switch every replica to training, or back."""
        super().train(mode)
        if self._others:  # Now, so that a captured step finds them as it recorded them.
            self._others.replicas.follow()
        return self

    def forward(self, *args: object, **kwargs: object) -> Any:
        """Call the model on a list with a part for each device, and give a list of the outputs.

        Given whole arrays instead, it splits them along the first axis and copies the parts out.
        It joins the outputs on the first device, and averages those that have no axes.
        """
        if len(args) == 1 and isinstance(args[0], list):
            return self._run(lambda model, *part: model(*part, **kwargs), self._parts(args[0]))
        if not self._others:
            self._watch()
            return self.module(*args, **kwargs)
        calls, sizes = _scattered((args, kwargs), self._banks)
        outputs = self._run(lambda model, args, kwargs: model(*args, **kwargs), calls)
        return _gathered(outputs, sizes, self.device)

    def map(self, function: Callable[..., _T], batch: object) -> list[_T]:
        """`function(replica, *part)` for each part of a batch that has samples, in a list."""
        return self._run(
            function, [part if samples_in(part) else None for part in self._parts(batch)]
        )

    def forward_backward(self, function: Callable[..., RealArray], batch: object) -> RealArray:
        """Add the gradient of the whole batch's mean loss to the parameters, and give that loss.

        `function(replica, *part)` returns the mean loss of one part. Every device has its forward
        and backward work queued before any is waited for.
        """
        parts = self._parts(batch)
        sizes = [samples_in(part) or 0 for part in parts]
        total, others = sum(sizes), self._others
        if not total:
            return xp.zeros((), np.float32, device=self.device)

        def step(model: Module, number: int) -> RealArray:
            loss = checked_loss(function(model, *parts[number]))
            loss.backward(sizes[number] / total)
            if others and number:
                others.pack(number - 1, loss, sizes[number] / total)
            return loss.detach()

        numbers = [(number,) if size else None for number, size in enumerate(sizes)]
        if others is None:
            return self._run(step, numbers)[0]
        others.automatic = False
        try:
            losses = self._run(step, numbers)
            rest = others.collect()
        finally:
            others.automatic = True
            others.packed.clear()
        if rest is None:
            return losses[0]
        return _weighted.raw(losses[0], sizes[0] / total, rest) if sizes[0] else rest.copy()

    def _run(
        self, function: Callable[..., _T], parts: Sequence[tuple[object, ...] | None]
    ) -> list[_T]:
        """Call `function(replica, *part)` for the parts that are not None."""
        replicas, results = self.replicas, []
        try:
            for model, part, bank in zip(replicas, parts, self._banks, strict=False):
                if part is not None:
                    with creating_on(bank):
                        results.append(function(model, *part))
        finally:
            if self._others:
                self._others.replicas.accept_changes()
        return results

    def extra_repr(self) -> str:
        """The devices."""
        return f"devices={[bank.name for bank in self._banks]}"


@fused
def _weighted(loss: Symbol, weight: Symbol, rest: Symbol | None) -> Symbol:
    return loss * weight if rest is None else loss * weight + rest


class _Packed(NamedTuple):
    """One replica's vector for a bucket, and the slots that it has left unwritten."""

    flat: RealArray
    missing: list[Slot]


class _Others:
    """The replicas after the first, and the way of their gradients back to it."""

    def __init__(self, module: Module, banks: Sequence[Bank], bucket_bytes: int) -> None:
        self._home, self._banks, self._limit = banks[0], banks[1:], bucket_bytes
        self.replicas = Replicas(module, self._home, self._banks, bucket_bytes)
        self.automatic = True  # Whether a backward that reaches a replica collects at its end.
        self.packed: dict[Bucket, list[_Packed]] = {}
        self._arrays: list[Twins] | None = None
        self._trained: list[Twins] = []
        self._staging = Staging(), Staging()

    def prepare(self) -> list[Module]:
        """The replicas, brought up to date."""
        arrays = self.replicas.follow()
        if arrays is not self._arrays:
            self._arrays = arrays
            self._trained = [twins for twins in arrays if twins.copies[0]._edge is not None]
            self._buckets = gradient_buckets([x.original for x in self._trained], self._limit)
            self._buckets = self._buckets or [Bucket(np.dtype(np.float32))]
            self._loss = self._buckets[-1].reserve_scalar()
            for twins in self._trained:
                for number, copy in enumerate(twins.copies):
                    Hook(self._reached, number).attach(copy)
        for twins in self._trained:  # A backward that raised may have left some.
            if (edge := twins.original._edge) is not None and edge.node.hooks:
                raise NotImplementedError(
                    "DataParallel: a parameter has a hook, which would see only one device's "
                    "share of its gradient. Change .grad after backward instead."
                )
            for copy in twins.copies:
                copy.grad = None
        self.replicas.send_values()
        return self.replicas.modules

    def _reached(self, number: int) -> None:
        at_end = state.backward_pass.at_end
        if self.automatic and self._after_backward not in at_end:
            at_end.append(self._after_backward)

    def _after_backward(self) -> None:
        try:
            for number in range(len(self._banks)):
                self.pack(number)
            self.collect()
        finally:
            self.packed.clear()

    def pack(self, number: int, loss: RealArray | None = None, weight: float = 1.0) -> None:
        """Queue the moving of one replica's gradients, and its share of the loss, into buckets."""
        for bucket in self._buckets:
            copies = [self._trained[slot.number].copies[number] for slot in bucket.slots]
            has_loss = loss is not None and bucket is self._buckets[-1]
            if not has_loss and all(copy.grad is None for copy in copies):
                continue
            flat, missing = bucket.new(self._banks[number]), []
            for slot, copy in zip(bucket.slots, copies, strict=True):
                if copy.grad is None:
                    missing.append(slot)
                else:
                    assign(copy.grad, slot.of(flat))
                    copy.grad = None
            if has_loss:
                _weighted.raw(loss, weight, None, out=self._loss.of(flat))
            self.packed.setdefault(bucket, []).append(_Packed(flat, missing))

    @no_grad()
    def collect(self) -> RealArray | None:
        """Add what was packed to the first replica's gradients, and give the others' loss."""
        loss = None
        for bucket in self._buckets:
            packed = self.packed.pop(bucket, None)
            if packed is None:
                continue
            total, gaps = bucket.new(self._home), [part.missing for part in packed]
            add_up = functools.partial(self._add_up, gaps)
            host_call("add gradients", add_up, [part.flat for part in packed], [total])
            for slot in bucket.slots:
                if all(slot in missing for missing in gaps):
                    continue
                original = self._trained[slot.number].original
                if original.grad is None:
                    original.grad = copied(slot.of(total), original._layout)
                else:
                    xp.add(original.grad, slot.of(total), out=original.grad)
            if bucket is self._buckets[-1]:
                loss = self._loss.of(total)
        return loss

    def _add_up(
        self, gaps: list[list[Slot]], inputs: Sequence[View], outputs: Sequence[View]
    ) -> None:
        """Sum on the host, where the bytes pass anyway. That leaves one upload."""
        total = self._staging[0].like(outputs[0])
        for number, (flat, missing) in enumerate(zip(inputs, gaps, strict=True)):
            values = self._staging[1].like(flat) if number else total
            download(flat, values)
            for slot in missing:
                values[slot.span] = 0
            if number:
                with np.errstate(all="ignore"):  # The padding between slots holds anything.
                    total += values
        upload(total, outputs[0])


def _scattered(call: object, banks: Sequence[Bank]) -> tuple[list[Any], list[int]]:
    """A call's arguments for each device that gets samples, and how many it gets."""
    leaves: list[Any] = []
    structure = tree.flatten(call, leaves)
    lengths = {len(x) for x in leaves if isinstance(x, RealArray) and x.ndim}
    if not lengths:
        raise TypeError(
            "DataParallel: no argument is a kelparray array with a first axis to split. Convert "
            "NumPy arrays with ka.asarray()."
        )
    if len(lengths) != 1:
        raise ValueError(
            "DataParallel splits every array argument along its first axis, so they need one "
            f"length, but the lengths are {sorted(lengths)}. Use map() for other arrangements."
        )
    (length,) = lengths
    calls, sizes = [], []
    for number, bank in enumerate(banks[: max(length, 1)]):
        start, stop = share(length, len(banks), number)
        own = [
            (x[start:stop] if x.ndim else x).to_device(bank.device)
            if isinstance(x, RealArray)
            else x
            for x in leaves
        ]
        calls.append(tree.unflatten(structure, iter(own)))
        sizes.append(stop - start)
    return calls, sizes


def _gathered(outputs: list[Any], sizes: list[int], device: Device) -> Any:
    """The replicas' outputs as one. What is not an array comes from the first."""
    leaves: list[list[Any]] = [[] for _ in outputs]
    structure, *rest = map(tree.flatten, outputs, leaves)
    if any(other != structure for other in rest):
        raise ValueError("DataParallel: the replicas returned differently nested outputs.")

    def joined(*pieces: object) -> object:
        if not isinstance(pieces[0], RealArray):
            return pieces[0]
        near = [piece.to_device(device) for piece in cast("tuple[RealArray, ...]", pieces)]
        if len(near) == 1:
            return near[0]
        if near[0].ndim:
            return concat(near)
        return sum(x * (size / sum(sizes)) for x, size in zip(near, sizes, strict=True))

    return tree.unflatten(structure, map(joined, *leaves))
