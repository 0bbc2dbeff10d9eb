"""What DataParallel and DistributedDataParallel share, so that one loop serves both."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NoReturn, SupportsIndex, TypedDict, TypeVar, Unpack

import numpy as np

from .._array import Accumulator, RealArray
from .._core import ResidencyError, state, tree
from .._runtime import switched, watch
from ..banks import Bank, Device, find_bank
from ..data import Collate, Dataset, Loader, Transforms, whole_number
from ..nn import Module, Parameter

_T = TypeVar("_T")


class LoaderOptions(TypedDict, total=False):
    """The options of a `Loader`, without those that the wrapper fills in."""

    shuffle: bool
    seed: int | np.integer | None
    drop_last: bool
    transform: Transforms
    resident: bool | Literal["auto"]
    device_memory: SupportsIndex | None
    host_memory: SupportsIndex
    prefetch: SupportsIndex
    num_threads: SupportsIndex | None
    on_error: Literal["raise", "skip"]
    progress: bool | None
    sampler: Iterable[SupportsIndex] | None
    batch_sampler: Iterable[Iterable[SupportsIndex]] | None
    collate_fn: Collate | None
    decode: Literal["host", "device", "both"]


class Wrapper(Module):
    """A module around `module`. It adds nothing to the names, so checkpoints are the module's."""

    module: Module
    _banks: tuple[Bank, ...]
    _trains_own_members = True

    def _adopt(self, module: Module, bucket_bytes: SupportsIndex) -> int:
        name = type(self).__name__
        if not isinstance(module, Module):
            raise TypeError(f"{name} takes an nn.Module, not {type(module).__name__}.")
        if isinstance(module, Wrapper):
            raise TypeError(
                f"{name}: the model is in a {type(module).__name__} already. Wrap its .module; "
                "for several devices on several machines, start one rank for each device."
            )
        self.module, self.training = module, module.training
        return whole_number(bucket_bytes, "bucket_bytes", 1)

    def _walk(self, prefix: str) -> Iterator[tuple[str, Module]]:
        self._watch()
        yield from self.module._walk(prefix)
        if self._own(Parameter) or self._own_buffers():
            yield prefix, self
        for name, child in self._own(Module):
            if child is not self.module:
                yield from child._walk(f"{prefix}.{name}" if prefix else name)

    def _watch(self) -> None:
        """`capture` does not follow this package, so it is told of all that the model has."""
        if state.listener.recording:
            watch(self, *self.module.modules())

    def __setattr__(self, name: str, value: object) -> None:
        self._check_member(name, value)
        super().__setattr__(name, value)

    def _register(self, name: str, value: object, kind: type, replaceable: bool) -> None:
        self._check_member(name, value)
        super()._register(name, value, kind, replaceable)

    def _check_member(self, name: str, value: object) -> None:
        """A member of the wrapper itself is trained and saved beside those of `module`."""
        inner = vars(self).get("module")
        if inner is None or name == "module" or not isinstance(value, (Module, RealArray)):
            return
        trained = isinstance(value, Parameter) or (
            isinstance(value, Module) and any(True for _ in value.parameters())
        )
        if isinstance(vars(inner).get(name), (Module, RealArray)):
            problem = f"the model would go on using its own {name}"
        elif trained and not self._trains_own_members:
            problem = "its gradients would not reach the other ranks"
        else:
            return
        raise AttributeError(
            f"{name!r} cannot be set on the {type(self).__name__} itself, because {problem}. "
            f"Set `model.module.{name}`, before wrapping the model if there are several ranks."
        )

    @property
    def devices(self) -> list[Device]:
        """The devices that this process computes on."""
        return [bank.device for bank in self._banks]

    @property
    def device(self) -> Device:
        """The device of the parameters, and of the loss that `forward_backward` gives."""
        return self._banks[0].device

    def loader(
        self,
        dataset: Dataset | Iterable[object],
        batch_size: SupportsIndex,
        **options: Unpack[LoaderOptions],
    ) -> Loader:
        """A `Loader` of this process's parts. `batch_size` counts all devices and ranks."""
        raise NotImplementedError

    def map(self, function: Callable[..., _T], batch: object) -> list[_T]:
        """`function(replica, *part)` for each part of a batch that has samples, in a list."""
        raise NotImplementedError

    def forward_backward(self, function: Callable[..., RealArray], batch: object) -> RealArray:
        """Add the gradient of the whole batch's mean loss to the parameters, and give that loss.

        `function(replica, *part)` returns the mean loss of one part.
        """
        raise NotImplementedError

    def in_step(self, batches: Iterable[_T]) -> Iterator[_T]:
        """These batches, then empty ones for as long as another rank still has some."""
        return iter(batches)

    def no_sync(self) -> contextlib.AbstractContextManager[None]:
        """A block in which gradients stay on this rank, and build up for the next backward."""
        return contextlib.nullcontext()

    def __reduce_ex__(self, protocol: SupportsIndex) -> NoReturn:
        raise TypeError(f"A {type(self).__name__} cannot be copied or pickled. Use its .module.")

    def _parts(self, batch: object) -> list[tuple[Any, ...]]:
        """A batch as a tuple of fields for each device."""
        name, banks = type(self).__name__, self._banks
        if len(banks) == 1 and isinstance(batch, list):
            is_split = len(batch) == 1 and isinstance(batch[0], (tuple, list))
            batch = batch if is_split else [batch]
        parts = batch if isinstance(batch, list) else [batch]
        if len(parts) != len(banks):
            found = f"has {len(parts)}" if parts is batch else f"is a {type(batch).__name__}"
            raise ValueError(
                f"{name}: a batch is a list with one part for each of {len(banks)} devices, but "
                f"this one {found}. Take batches from model.loader(), or from a Loader "
                "with split=True and the same devices."
            )
        for number, (part, bank) in enumerate(zip(parts, banks, strict=True)):
            arrays = tree.found(RealArray, part)
            if not any(x.ndim for x in arrays):
                raise TypeError(
                    f"{name}: part {number} of the batch has no kelparray array with a first axis "
                    "to count its samples by."
                )
            if not any(x._bank is bank for x in arrays):
                raise ResidencyError(
                    f"{name}: part {number} of the batch is on {arrays[0].device}, but its replica "
                    f"is on {bank.name}. Take batches from model.loader(), or use model.devices."
                )
        return [tuple(part) if isinstance(part, (tuple, list)) else (part,) for part in parts]


def samples_in(value: object) -> int | None:
    """The length of the first array that has one."""
    return next((len(x) for x in tree.found(RealArray, value) if x.ndim), None)


def checked_loss(loss: object) -> RealArray:
    """What a loss function gave, as a 0-d array."""
    if not isinstance(loss, RealArray):
        raise TypeError(
            f"forward_backward: the function must return its loss, not {type(loss).__name__}."
        )
    if loss.size != 1:
        raise ValueError(
            f"forward_backward: the loss has shape {loss.shape}. Return its mean over the samples."
        )
    return loss.reshape(()) if loss.ndim else loss


def creating_on(bank: Bank) -> contextlib.AbstractContextManager[None]:
    """If new arrays go to a device by default, make that `bank`, for a replica that lives there."""
    return contextlib.nullcontext() if find_bank(None).is_host else switched(default_bank=bank)


class Hook:
    """Calls `method(number)` when a leaf has its gradient, while the method's owner lives."""

    def __init__(self, method: Callable[[int], None], number: int) -> None:
        self._method, self._number = weakref.WeakMethod(method), number

    def __call__(self, leaf: RealArray) -> None:
        method = self._method()
        if method is not None:
            method(self._number)

    def attach(self, leaf: RealArray) -> None:
        """Take the place of any earlier wrapper's hook, if the leaf requires grad."""
        accumulator = None if leaf._edge is None else leaf._edge.node.backward
        if isinstance(accumulator, Accumulator):
            others = [hook for hook in accumulator.hooks if not isinstance(hook, Hook)]
            accumulator.hooks = [*others, self]
