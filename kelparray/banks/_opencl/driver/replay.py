"""Replaying launches whose arguments stay set: a tight loop of enqueues."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from ..._bank import Buffer
from ..._plan import Arguments, Plan, Replayer
from .launch import Launch
from .process import check_process
from .waiting import may_be_out_of_memory

if TYPE_CHECKING:
    from ..bank import OpenCLBank

_CHUNK = 64


class BoundKernels(Replayer):
    """Has a kernel object for each launch, and sets only the arguments that changed."""

    def __init__(self, bank: "OpenCLBank", plans: Sequence[Plan]) -> None:
        self._bank = bank
        super().__init__([plan.twin() if isinstance(plan, Launch) else plan for plan in plans])
        self._launches = {i: plan for i, plan in enumerate(self.plans) if isinstance(plan, Launch)}
        self._checks = any(launch.checks for launch in self._launches.values())
        # A chunk is a list of enqueues, or the index of a plan that must launch itself.
        self._chunks: list[list[tuple[Any, ...]] | int] = []
        for index, plan in enumerate(self.plans):
            if not isinstance(plan, Launch) or plan.long:
                self._chunks.append(index)
                continue
            chunk = self._chunks[-1] if self._chunks else None
            if not isinstance(chunk, list) or len(chunk) == _CHUNK:
                self._chunks.append(chunk := [])
            chunk.append((plan.kernel, plan.grid, plan.group))

    def run(
        self,
        arguments: Callable[[int], Arguments],
        changed: Iterable[int],
        written: Sequence[Buffer],
    ) -> None:
        """Set what changed, and enqueue everything."""
        bank, queues, enqueue = self._bank, self._bank.queues, cl.enqueue_nd_range_kernel
        check_process()
        event = None
        try:
            for index in changed:
                if launch := self._launches.get(index):
                    launch.bind(*arguments(index))
            for chunk in self._chunks:
                if isinstance(chunk, int):
                    self.plans[chunk].launch(*arguments(chunk))
                    event = queues.last
                    continue
                with queues.lock:
                    queue, note = queues.compute, queues.pending.append
                    try:
                        for kernel, grid, group in chunk:
                            try:
                                event = enqueue(queue, kernel, grid, group)
                            except cl.Error as error:
                                if not may_be_out_of_memory(error):
                                    raise
                                queues.last = event or queues.last
                                bank.pool.make_room()
                                event = enqueue(queue, kernel, grid, group)
                            note(event)
                    finally:
                        queues.last = event or queues.last
                        if self._checks:
                            bank.expect_status(queues.last)
                bank.submit()
        except cl.Error as error:
            raise bank.translated(error) from None
        except KeyboardInterrupt:
            queues.mark_written(written)
            event = None
            raise
        finally:
            for buffer in written if event is not None else ():
                buffer.event = event
