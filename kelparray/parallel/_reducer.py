"""Averaging gradients over ranks, a bucket at a time, while backward goes on.

`Reducer` decides what happens, and runs only in eager steps and recordings. All that a replay must
do again is in the host calls of `_Exchange`.
"""

import contextlib
import dataclasses
import functools
import operator
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from .._array import RealArray
from .._core import CaptureError, ResidencyError, is_float, state
from .._runtime import View, guard, host_call
from ..banks import Bank
from ..nn import Module, _BatchNorm
from ._buckets import Slot, assign, copied, download, fill_buckets, gradient_buckets, upload
from ._world import MpiWorld
from ._wrapper import Hook

_PLANS_KEPT = 4


class _Exchange:
    """The buckets for one set of trained parameters, and their way through MPI.

    The gradients' buckets come first, and the last of them also carries the loss and a flag for
    each parameter that has a gradient. The running statistics follow.
    """

    def __init__(
        self, reducer: "Reducer", parameters: list[RealArray], statistics: list[RealArray]
    ) -> None:
        self._world, self._held = reducer.world, reducer.held
        self.parameters, self.statistics = parameters, statistics
        self.buckets = gradient_buckets(parameters, reducer.bucket_bytes)
        self.last = len(self.buckets) - 1
        self.bucket_of = {s.number: i for i, b in enumerate(self.buckets) for s in b.slots}
        self.loss = self.buckets[-1].reserve_scalar()
        numbers = range(len(statistics))
        self.buckets += fill_buckets(statistics, numbers, reducer.bucket_bytes, summed=True)
        # Buffers of their own, so that reading one waits for no later part of backward.
        self.flats = [bucket.new(reducer.bank) for bucket in self.buckets]
        self._values = [
            np.zeros(bucket.size + len(parameters) * (index == self.last), bucket.dtype)
            for index, bucket in enumerate(self.buckets)
        ]
        form = [(str(b.dtype), [(s.number, s.start) for s in b.slots]) for b in self.buckets]
        self._activity = (
            f"averaging the gradients of {len(self.bucket_of)} parameters "
            f"(set {zlib.crc32(repr(form).encode()):08x})"
        )
        self._sent: dict[int, Future[None]] = {}
        self._shares: list[int] = []

    def hold(self, samples: int, *_: Sequence[View]) -> None:
        """Count the samples of a backward whose gradients stay here for now."""
        self._held.samples += samples

    def send(
        self,
        index: int,
        samples: int,
        missing: list[Slot],
        present: list[bool],
        inputs: Sequence[View],
        outputs: Sequence[View],
    ) -> None:
        """Have a bucket summed in the background. Nothing touches it until `receive`."""
        if index == 0:
            samples, self._held.samples = samples + self._held.samples, 0
        job = functools.partial(self._add_up, index, samples, missing, present, inputs[0])
        self._sent[index] = self._world.submit(job)

    def _add_up(
        self, index: int, samples: int, missing: list[Slot], present: list[bool], flat: View
    ) -> None:
        world, values = self._world, self._values[index]
        if index == 0:
            self._shares = world.meet(self._activity, samples)
        if index > self.last:
            weight = float(world.rank == np.argmax(np.array(self._shares) > 0))
        else:
            weight = self._shares[world.rank] / max(sum(self._shares), 1)
        own, flags = np.split(values, [self.buckets[index].size])
        if weight:
            download(flat, own)
            for slot in missing:
                own[slot.span] = 0
            with np.errstate(all="ignore"):  # The padding between slots holds anything.
                own *= weight
        else:
            own[:] = 0  # Not by multiplying: the mean over no samples is NaN.
        flags[:] = present
        world.add_up(self._activity, values)

    def wait(self, index: int) -> None:
        """Sleep until a bucket is summed, and raise what went wrong."""
        self._sent.pop(index).result()

    def receive(self, index: int, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        """Put a bucket's sum in its place on the device."""
        self.wait(index)
        upload(self._values[index][: self.buckets[index].size], outputs[0])

    def used_elsewhere(self, numbers: list[int]) -> list[int]:
        """Those of some parameters that any rank had a gradient for."""
        flags = self._values[self.last][self.buckets[self.last].size :]
        return [number for number in numbers if flags[number]]

    def expect(self, numbers: list[int], used: list[int], *_: Sequence[View]) -> None:
        """Raise if a replay would give gradients to other parameters than it should."""
        if self.used_elsewhere(numbers) != used:
            raise CaptureError(
                "DistributedDataParallel: the other ranks now use other parameters than when this "
                "step was recorded, so its replay would update the wrong ones. Run steps that "
                "choose their layers without capture."
            )


@dataclasses.dataclass
class _Held:
    """The samples whose gradients `no_sync` has kept on this rank."""

    samples: int = 0


@dataclasses.dataclass
class _Round:
    """One backward's progress: how many gradients each bucket awaits, and how many have gone."""

    exchange: _Exchange
    samples: int
    awaited: list[int]
    has_loss: bool
    sent: int = 0
    walk: Any = None


class Reducer:
    """Hooks a module's parameters, so that every backward that reaches them averages them."""

    def __init__(self, module: Module, world: MpiWorld, bank: Bank, bucket_bytes: int) -> None:
        self._module, self.world, self.bank, self.bucket_bytes = module, world, bank, bucket_bytes
        self.held = _Held()
        self.samples = 1  # In the latest forward.
        self._exchanges: dict[Any, _Exchange] = {}
        self._exchange: _Exchange | None = None
        self._edges: list[Any] = []
        self._round: _Round | None = None
        self._pauses = {"outside": 0, "recorded": 0}  # The open `no_sync` blocks.
        self._driven = False
        self.prepare()

    def prepare(self) -> None:
        """Follow the module, whose parameters may have been frozen, replaced or converted."""
        guard(lambda: self._pauses["outside"], "whether no_sync() is in force")
        parameters: list[RealArray] = list(self._module.parameters())
        edges = [parameter._edge for parameter in parameters]
        if len(edges) == len(self._edges) and all(map(operator.is_, edges, self._edges)):
            return
        for number, parameter in enumerate(parameters):
            if parameter._bank is not self.bank:
                raise ResidencyError(
                    f"DistributedDataParallel: a parameter is on {parameter.device}, but this "
                    f"rank's device is {self.bank.name}. Use model.to(model.device)."
                )
            Hook(self._reached, number).attach(parameter)
        self._edges, self._exchange = edges, None
        if any(edges):
            key = tuple((id(p), p.dtype, p._edge is None) for p in parameters)
            known = self._exchanges.pop(key, None)
            self._exchange = known or _Exchange(self, parameters, self._statistics())
            self._exchanges[key] = self._exchange
            if len(self._exchanges) > _PLANS_KEPT:
                del self._exchanges[next(iter(self._exchanges))]

    def _statistics(self) -> list[RealArray]:
        layers = [layer for layer in self._module.modules() if isinstance(layer, _BatchNorm)]
        return [x for layer in layers for x in layer.buffers() if is_float(x.dtype)]

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """The body of `no_sync`. A block inside a captured function is part of its recording."""
        where = "recorded" if state.listener.recording else "outside"
        self._pauses[where] += 1
        try:
            yield
        finally:
            self._pauses[where] -= 1

    def run_backward(self, loss: RealArray | None) -> RealArray | None:
        """Backward from this rank's loss, if it has one. Gives the mean loss of all ranks."""
        if self._exchange is None:
            raise RuntimeError("forward_backward: none of the model's parameters requires grad.")
        current = self._begin(loss)
        self._driven = True
        try:
            if loss is not None:
                loss.backward()
        finally:
            self._driven = False
        if current is None:
            return None
        self._finish()
        exchange = current.exchange
        return copied(exchange.loss.of(exchange.flats[exchange.last]), exchange.loss.layout)

    def _reached(self, number: int) -> None:
        walk, current = state.backward_pass, self._round
        if not self._driven and (current is None or current.walk is not walk):
            if self._finish in walk.at_end and any(self._pauses.values()):
                return
            walk.at_end.append(self._finish)
            current = self._begin(None)
        if current is None or number not in current.exchange.bucket_of:
            return
        index = current.exchange.bucket_of[number]
        if index < current.sent:
            raise RuntimeError(
                "forward_backward: a parameter got a second gradient, from a backward() inside "
                "backward, after its first had been sent. Use loss.backward() for such a model."
            )
        current.walk = walk
        current.awaited[index] -= 1
        while current.sent <= current.exchange.last and not current.awaited[current.sent]:
            self._send(current)

    def _begin(self, loss: RealArray | None) -> _Round | None:
        if self._round is not None:  # A backward was cut short. The other ranks expect the rest.
            abandoned, self._round = self._round, None
            while abandoned.sent < len(abandoned.exchange.buckets):
                self._send(abandoned)
            for index in range(abandoned.sent):
                abandoned.exchange.wait(index)
        exchange = self._exchange
        if exchange is None:
            return None
        if any(self._pauses.values()):
            hold = functools.partial(exchange.hold, self.samples)
            host_call("count samples", hold, [], exchange.flats[:1])
            return None
        if loss is not None:
            assign(loss, exchange.loss.of(exchange.flats[exchange.last]))
        awaited = [len(bucket.slots) for bucket in exchange.buckets]
        self._round = _Round(exchange, self.samples, awaited, loss is not None)
        return self._round

    def _send(self, current: _Round) -> None:
        """Pack the next bucket and start it. All ranks send them in one order."""
        exchange, index = current.exchange, current.sent
        flat, missing, present = exchange.flats[index], [], []
        for slot in exchange.buckets[index].slots:
            source = _member(exchange, index, slot)
            if source is None:
                missing.append(slot)
            else:
                assign(source, slot.of(flat))
        if index == exchange.last:
            present = [p._edge is not None and p.grad is not None for p in exchange.parameters]
            missing += [] if current.has_loss else [exchange.loss]
        send = functools.partial(exchange.send, index, current.samples, missing, present)
        host_call("send gradients", send, [flat], [flat])
        current.sent += 1

    def _finish(self) -> None:
        current, self._round = self._round, None
        if current is None:
            return
        exchange = current.exchange
        while current.sent < len(exchange.buckets):
            self._send(current)
        lacking: dict[int, RealArray] = {}
        for index, (bucket, flat) in enumerate(zip(exchange.buckets, exchange.flats, strict=True)):
            host_call("average", functools.partial(exchange.receive, index), [flat], [flat])
            for slot in bucket.slots:
                target = _member(exchange, index, slot)
                if target is None:
                    lacking[slot.number] = slot.of(flat)
                else:
                    assign(slot.of(flat), target)
        if lacking:  # One that no rank used keeps None, so that the optimizer leaves it alone.
            used = exchange.used_elsewhere(list(lacking))
            expect = functools.partial(exchange.expect, list(lacking), used)
            host_call("check unused parameters", expect, [], exchange.flats[-1:])
            for number in used:
                parameter = exchange.parameters[number]
                parameter.grad = copied(lacking[number], parameter._layout)


def _member(exchange: _Exchange, index: int, slot: Slot) -> RealArray | None:
    """The gradient or the running statistic that a slot is for."""
    if index > exchange.last:
        return exchange.statistics[slot.number]
    return exchange.parameters[slot.number].grad
