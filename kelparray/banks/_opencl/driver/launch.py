"""One kernel with its fixed arguments set."""

import copy
import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyopencl as cl

from ...._core import BOOL, DeviceError, DType, is_widened, state
from ..._bank import Buffer
from ..._plan import Plan
from .process import Process, check_process
from .programs import new_kernel
from .queues import MOST_QUEUED
from .waiting import may_be_out_of_memory

if TYPE_CHECKING:
    from ..bank import OpenCLBank

_pack_offset = struct.Struct("q").pack
_enqueue = cl.enqueue_nd_range_kernel


class GroupTooLarge(DeviceError):
    """A compiled kernel cannot run with the work-group size or local memory that it asked for."""

    def __init__(self, message: str, allowed: int = 1) -> None:
        super().__init__(message)
        self.allowed = allowed  # The largest group worth trying next.


def scalar_converter(dtype: DType) -> Callable[[Any], Any]:
    """A scalar of this dtype as a kernel takes it: bool as int, and a 16-bit float as float."""
    if dtype == BOOL:
        return lambda value: np.int32(bool(value))
    if is_widened(dtype):
        return lambda value: np.float32(dtype.type(value))
    return dtype.type


def span(bank: "OpenCLBank", event: cl.Event) -> tuple[int, int] | None:
    """When a finished kernel ran, in nanoseconds; None if its queue keeps no times."""
    try:
        scale = bank.nanoseconds_per_tick
        return round(event.profile.start * scale), round(event.profile.end * scale)
    except cl.Error:
        return None


class Recipe(NamedTuple):
    """A kernel whose parameters are a pointer and a long offset for each of `operands`, then
    `scalars` (positions among the launch's scalars, with dtypes), then `fixed` values."""

    source: str
    name: str
    operands: int
    writes: Sequence[int]
    scalars: Sequence[tuple[int, DType]]
    fixed: Sequence[Any]
    grid: tuple[int, ...]
    group: tuple[int, ...] | None
    long: bool = False  # Even a replay submits it alone: a watchdog times whole submissions.


class Launch(Plan):
    """A recipe that can be launched, once `build` has been called."""

    kernel: cl.Kernel = None

    def __init__(self, bank: "OpenCLBank", recipe: Recipe) -> None:
        self.bank, self.recipe, self._queues = bank, recipe, bank.queues
        self.name, self.grid, self.group = recipe.name, recipe.grid, recipe.group
        self.long, self._writes = recipe.long, tuple(recipe.writes)
        self.checks = any(value is bank.status for value in recipe.fixed)
        self._offsets: Sequence[int] = ()

    def build(self) -> "Launch":
        """Make the kernel, and set its fixed arguments. It may raise GroupTooLarge."""
        bank, recipe = self.bank, self.recipe
        self._program, suffix = bank.programs.find(recipe.source)
        self._symbol = recipe.name + suffix
        group = self.group[0] if self.group and recipe.operands else 1
        try:
            kernel = new_kernel(self._program, self._symbol)
        except cl.Error as refusal:  # Apple's driver refuses a kernel whose group is too large.
            if group == 1 or refusal.routine != "clCreateKernel":
                raise
            allowed = group // 2
        else:
            info = cl.kernel_work_group_info
            allowed = kernel.get_work_group_info(info.WORK_GROUP_SIZE, bank.cl_device)
            if kernel.get_work_group_info(info.LOCAL_MEM_SIZE, bank.cl_device) > bank.local_bytes:
                allowed = min(allowed, group // 2)
        if allowed < group:
            bank.refused[recipe.source] = allowed
            raise GroupTooLarge(
                f"{bank.name} cannot run {self.name} in groups of {group}.", allowed
            )
        self._use(kernel)
        return self

    def _use(self, kernel: cl.Kernel) -> None:
        recipe, self._set_buffer = self.recipe, kernel.set_arg
        # set_arg finds out that a value is a number by failing casts, a hundred times slower.
        self._set_number = getattr(kernel, "_set_arg_buf", kernel.set_arg)
        first = 2 * recipe.operands
        self._scalars = [
            (first + i, at, scalar_converter(t)) for i, (at, t) in enumerate(recipe.scalars)
        ]
        for index, value in enumerate(recipe.fixed, first + len(recipe.scalars)):
            (self._set_number if isinstance(value, np.generic) else kernel.set_arg)(index, value)
        self.kernel = kernel

    def twin(self) -> "Launch":
        """The same launch with a kernel object of its own, whose arguments can stay set."""
        twin = copy.copy(self)
        twin._offsets = ()
        twin._use(new_kernel(self._program, self._symbol))
        return twin

    def bind(
        self, buffers: Sequence[Buffer], offsets: Sequence[int], scalars: Sequence[Any]
    ) -> None:
        """Set the arguments that vary."""
        set_buffer, index = self._set_buffer, 0
        for buffer in buffers:
            set_buffer(index, buffer.memory)
            index += 2
        if offsets != self._offsets:
            before, self._offsets = self._offsets, ()
            for index, offset in enumerate(offsets):
                if not before or offset != before[index]:
                    self._set_number(2 * index + 1, _pack_offset(offset))
            self._offsets = offsets
        for index, at, convert in self._scalars:
            self._set_number(index, convert(scalars[at]))

    def launch(
        self,
        buffers: Sequence[Buffer],
        offsets: Sequence[int],
        scalars: Sequence[Any],
        retry: bool = True,
    ) -> None:
        """Set the arguments, enqueue, and have the driver start. Every eager kernel comes here."""
        queues = self._queues
        if Process.barred:
            check_process()
        try:
            try:
                with queues.lock:
                    self.bind(buffers, offsets, scalars)
                    queue = queues.compute
                    event = queues.last = _enqueue(queue, self.kernel, self.grid, self.group)
                    queues.pending.append(event)
                    if self.checks:
                        self.bank.expect_status(event)
            except cl.Error as error:
                if not (retry and may_be_out_of_memory(error)):
                    raise
                self.bank.pool.make_room()  # Drivers may place memory only at its first use.
                return self.launch(buffers, offsets, scalars, retry=False)
            for index in self._writes:
                buffers[index].event = event
            if queue is not queues.untimed and state.profiler is not None:
                state.profiler.kernel(self.bank, self.name, partial(span, self.bank, event))
            if len(queues.pending) > MOST_QUEUED:
                return self.bank.submit()
            return queue.flush()
        except cl.Error as error:
            raise self.bank.translated(error) from None
        except KeyboardInterrupt:
            queues.mark_written([buffers[index] for index in self._writes])
            raise
