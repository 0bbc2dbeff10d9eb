"""The OpenCL bank: memory, reads, and the planner for each operation."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import pyopencl as cl

from ..._core import (
    DeviceError,
    Layout,
    Operation,
    OutOfMemoryError,
    as_dtype,
    copy_of,
    count,
    dense_layout,
    failed_check,
    layout_like,
    make_layout,
    warn,
)
from .._bank import Bank, Buffer
from .._numpy import view_of
from .._plan import Composite, Plan, Replayer, Request
from .driver import (
    LOST_ADVICE,
    MOST_QUEUED,
    SMALL_READ_BYTES,
    BoundKernels,
    Builder,
    GroupTooLarge,
    Launch,
    Programs,
    Queues,
    check_process,
    is_done,
    is_out_of_memory,
    may_be_out_of_memory,
    new_kernel,
    wait,
)
from .planners import PLANNERS
from .tuning import load_tuning

_probed_limits: dict[int, int] = {}  # The largest group that a trivial kernel may have, by device.


class _Lease:
    """The allocator of an exported array. pyopencl's views inherit it, and it holds the buffer."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer

    def __call__(self, nbytes: int) -> Any:
        return cl.Buffer(self._buffer.memory.context, cl.mem_flags.READ_WRITE, nbytes)


class OpenCLBank(Bank):
    """One OpenCL device, in a context of its own."""

    _warned = False

    def __init__(self, device: cl.Device, family: str | None = None) -> None:
        super().__init__(device.global_mem_size)
        self.cl_device = device
        driver = " ".join(device.platform.version.split(",")[0].split())
        self.description = f"{device.name.strip()}, {device.platform.name} ({driver})"
        self.has_float64 = "cl_khr_fp64" in device.extensions
        self.max_buffer_bytes = device.max_mem_alloc_size
        self.group_limit = min(device.max_work_group_size, device.max_work_item_sizes[0])
        self.group_limit = _probed_limits.get(device.int_ptr, self.group_limit)
        self.local_bytes = device.local_mem_size
        self.units = device.max_compute_units
        self.on_cpu = bool(device.type & cl.device_type.CPU)
        self.family = family or _family_for(device)
        # Apple silicon reports event times in ticks of its 24 MHz clock.
        in_ticks = device.platform.name == "Apple" and device.vendor == "Apple" and not self.on_cpu
        self.nanoseconds_per_tick = 125 / 3 if in_ticks else 1
        self.tuning = load_tuning(device, self.family)
        self.pool.exact = device.platform.name == "Oclgrind"  # Padding would hide overruns.
        self.refused: dict[str, int] = {}  # Sources, with the largest group worth trying instead.
        self._unchecked: Any = None
        self._checkers: set[threading.Thread] = set()  # Whose launches `status` may speak of.
        self._unreported: weakref.WeakKeyDictionary[threading.Thread, str] = (
            weakref.WeakKeyDictionary()
        )
        self._profilers = 0
        self._messages: dict[str, int] = {}
        self._exports: weakref.WeakValueDictionary[int, Buffer] = weakref.WeakValueDictionary()

    @cached_property
    def queues(self) -> Queues:
        """The context and queues, made on first use."""
        with self.driver_errors():
            return Queues(self.cl_device)

    @cached_property
    def programs(self) -> Programs:
        """The programs built so far."""
        return Programs(self.queues.context, self.cl_device)

    last_work = property(attrgetter("queues.last"), doc="The event of the command queued last.")

    def probe(self) -> None:
        """Raise DeviceError unless the driver can build a kernel."""
        program = self.programs.get("kernel void probe(global int *p) { *p = 1; }")
        # Some drivers allow no kernel the group size that they advertise. Knowing that now saves
        # building every kernel twice.
        with self.driver_errors():
            size = cl.kernel_work_group_info.WORK_GROUP_SIZE
            allowed = new_kernel(program, "probe").get_work_group_info(size, self.cl_device)
        self.group_limit = _probed_limits[self.cl_device.int_ptr] = min(self.group_limit, allowed)

    def select(self) -> None:
        """Warn, once, that "gpu" is a CPU."""
        if self.on_cpu and not OpenCLBank._warned and not os.environ.get("KELPARRAY_PLATFORM"):
            OpenCLBank._warned = True
            warn(
                f'No GPU was found, so "gpu" runs on the CPU: {self.description}. '
                "`python -m kelparray devices` says more."
            )

    # Errors

    def translated(self, error: Exception) -> Exception:
        """The library's own error for one of pyopencl's."""
        if is_out_of_memory(error):
            return self.pool.out_of_memory(f"the driver refused work ({error})")
        advice = f". {LOST_ADVICE}" if may_be_out_of_memory(error) else ""
        return DeviceError(f"The driver of {self.name or self.description} failed: {error}{advice}")

    @contextlib.contextmanager
    def driver_errors(self) -> Iterator[None]:
        """Keep pyopencl's errors from reaching the user."""
        try:
            yield
        except cl.Error as error:
            raise self.translated(error) from None

    def submit(self) -> None:
        """Have the driver start what is queued, and sleep if the host has run too far ahead."""
        queues = self.queues
        queues.compute.flush()
        if len(queues.pending) > MOST_QUEUED:
            with contextlib.suppress(IndexError):  # Another thread has been here.
                self._wait(queues.pending[-(MOST_QUEUED - MOST_QUEUED // 16)], "queued work")

    def _wait(self, event: cl.Event, what: str) -> None:
        """Sleep until an event is done, and raise if it or any command before it has failed."""
        try:
            try:
                self.queues.wait_for(event, f"{what} on {self.name}")
            finally:  # The first failure is the one to name.
                if (failed := self.queues.first_failure()) is not None:
                    what = self._spoil_since(failed)
                    wait(failed, f"{what} on {self.name}")
        except OutOfMemoryError:
            self.pool.empty()
            raise self.pool.out_of_memory(f"the driver had no room for {what}") from None

    def _spoil_since(self, failed: cl.Event) -> str:
        """Mark all that a failed command or a later one wrote, and give that command's name."""
        events = self.queues.give_up_pending()
        suspect, buffers = set(map(id, events)), [*self.pool.buffers(), *self._exports.values()]
        what = next((x.writer for x in buffers if x.event is failed), "earlier work")
        for buffer in buffers:
            if id(buffer.event) in suspect:
                buffer.fault = f"{what} failed on the device"
        return what

    @cached_property
    def status(self) -> Any:
        """One int, where a kernel leaves the number of the message for a failed check."""
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.queues.context, flags, hostbuf=np.zeros(1, np.int32))

    def table(self, values: np.ndarray) -> Any:
        """A small constant that belongs to a plan."""
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.queues.context, flags, hostbuf=values)

    def message_number(self, message: str) -> int:
        """The number that a kernel reports `message` by."""
        with self.queues.lock:
            return self._messages.setdefault(message, len(self._messages) + 1)

    def expect_status(self, event: cl.Event) -> None:
        """Note, holding the lock, that this thread queued a kernel which may write to `status`."""
        self._unchecked = event
        self._checkers.add(threading.current_thread())

    def _raise_failed_check(self, small: tuple[cl.Buffer, int, np.ndarray] | None = None) -> None:
        """Look at `status` if a kernel may have written to it. A `small` read is done with it."""
        checking, queues, me = self._unchecked, self.queues, threading.current_thread()
        if checking is None and small is not None:
            queues.download_small(*small, None)
        elif checking is not None:
            finished = is_done(checking)
            if small is None:
                queues.download_small(self.status, 0, alone := np.empty(4, np.uint8), None)
                word = int(alone.view(np.int32)[0])
            else:
                word = queues.download_small(*small, self.status)
            with queues.lock:
                if word:
                    queues.last = cl.enqueue_fill_buffer(
                        queues.compute, self.status, np.int32(0), 0, 4
                    )
                    self.drain()
                    # The word does not say whose check it was, so nobody who might care misses it.
                    message = list(self._messages)[word - 1]
                    self._unreported.update(dict.fromkeys({me, *self._checkers}, message))
                if word or (finished and self._unchecked is checking):
                    self._unchecked = None
                    self._checkers.clear()
        if self._unreported and (message := self._unreported.pop(me, "")):
            raise failed_check(message)

    # Memory

    def allocate(self, nbytes: int) -> Any:
        """A new cl.Buffer."""
        check_process()
        try:
            return cl.Buffer(self.queues.context, cl.mem_flags.READ_WRITE, nbytes)
        except cl.Error as error:
            raise (MemoryError if may_be_out_of_memory(error) else self.translated(error)) from None

    def upload(self, buffer: Buffer, start: int, source: np.ndarray) -> None:
        """Queue a copy. It overlaps with queued kernels that do not use this memory."""
        queues = self.queues
        with self.driver_errors():
            fresh = buffer.block is not None and not buffer.version and not queues.shared
            after = buffer.block.used if fresh and buffer.block else queues.everything()
            try:
                buffer.event = queues.upload(buffer.memory, start, source, after)
            except cl.Error as error:
                if not may_be_out_of_memory(error):
                    raise
                self.pool.make_room()
                buffer.event = queues.upload(buffer.memory, start, source, None)
            self.submit()

    def _settle(self, buffer: Buffer) -> None:
        try:
            self._wait(self.queues.everything() if buffer.exported else buffer.event, buffer.writer)
        except (DeviceError, OutOfMemoryError):
            if buffer.event is not None and buffer.event.command_execution_status < 0:
                buffer.fault = buffer.fault or f"{buffer.writer} failed on the device"
            raise
        if buffer.fault:  # Another thread's read has just found a failure.
            raise DeviceError(f"This array has no valid contents, because {buffer.fault}.")

    def download(self, buffer: Buffer, start: int, out: np.ndarray) -> None:
        """Sleep until the buffer's last write is done, then copy."""
        with self.driver_errors():
            self._settle(buffer)
            if len(out) <= SMALL_READ_BYTES:
                return self._raise_failed_check((buffer.memory, start, out))
            self._raise_failed_check()
            return self.queues.download(buffer.memory, start, out)

    def download_scattered(self, buffer: Buffer, layout: Layout, offset: int) -> np.ndarray:
        """Pack a view on the download queue, where later kernels cannot hold it up."""
        dense = layout_like(layout, layout.dtype)
        launches = self._packers(layout, dense)
        out = np.empty(dense.nbytes, np.uint8)
        with self.driver_errors():
            self._settle(buffer)
            self._raise_failed_check()
            queues = self.queues
            packed = self.pool.take(dense.nbytes, None, lambda b: is_done(b.used))
            events = []
            with queues.lock:
                for launch in launches:
                    launch.bind([buffer, packed], [offset, 0], ())
                    event = cl.enqueue_nd_range_kernel(
                        queues.downloads, launch.kernel, launch.grid, launch.group
                    )
                    events.append(event)
                    if launch.long:
                        queues.downloads.flush()
            count("launches", len(launches))
            try:
                queues.downloads.flush()
                for event in events:
                    wait(event, "a download")
                queues.download(packed.memory, 0, out)
            except KeyboardInterrupt:
                with queues.lock:  # The block goes back to the pool with work still on it.
                    busy = [cl.enqueue_marker(queues.downloads)]
                    queues.downloads.flush()
                    queues.last = cl.enqueue_barrier(queues.compute, wait_for=busy)
                raise
        return view_of(out, dense, 0)

    def _packers(self, layout: Layout, dense: Layout) -> list[Any]:
        plan = self.plans.get((layout, dense))
        if plan is None:
            plan = self.prepare(copy_of(layout.dtype), [layout], [dense])
            self.plans[layout, dense] = plan
        return [step.plan for step in plan.steps] if isinstance(plan, Builder) else [plan]

    def drain(self) -> None:
        """Sleep until the compute queue is empty."""
        if "queues" in vars(self):
            with self.driver_errors():
                self._wait(self.queues.everything(), "queued work")

    def synchronize(self) -> None:
        """Sleep until the compute queue is empty, and raise for any failure or failed check."""
        self.drain()
        with self.driver_errors():
            self._raise_failed_check()

    def export(self, buffer: Buffer, layout: Layout, offset: int) -> Any:
        """A pyopencl array over the same memory, which stays leased while that array lives."""
        from pyopencl.array import Array

        check_process()
        buffer.exported = self.queues.shared = True
        buffer.version = buffer.version or 1
        self._exports[buffer.memory.int_ptr] = buffer
        width = layout.dtype.itemsize
        strides = tuple(stride * width for stride in layout.strides)
        return Array(
            self.queues.compute, layout.shape, layout.dtype,
            data=buffer.memory, allocator=_Lease(buffer), offset=offset * width, strides=strides,
        )  # fmt: skip

    def adopt(self, foreign: Any) -> tuple[Buffer, Layout, int] | None:
        """Wrap a pyopencl array of this bank's context."""
        if type(foreign).__module__ != "pyopencl.array" or foreign.context != self.queues.context:
            return None
        dtype, memory, queues = as_dtype(foreign.dtype), foreign.base_data, self.queues
        if not foreign.size:
            return self.pool.take(0), dense_layout(dtype, foreign.shape), 0
        steps = (foreign.offset, *foreign.strides)
        if not hasattr(memory, "int_ptr") or any(step % dtype.itemsize for step in steps):
            raise ValueError(
                "Only a pyopencl array in a buffer, with its offset and strides in whole elements, "
                f"can be wrapped; this one has offset {foreign.offset}, strides {foreign.strides}."
            )
        with self.driver_errors(), queues.lock:
            before = list(foreign.events)
            if foreign.queue is not None and foreign.queue != queues.compute:
                before.append(cl.enqueue_marker(foreign.queue))
                foreign.queue.flush()
            if before:
                queues.last = cl.enqueue_barrier(queues.compute, wait_for=before)
        buffer = self._exports.get(memory.int_ptr) or Buffer(self, memory, memory.size)
        buffer.exported = queues.shared = True
        self._exports[memory.int_ptr] = buffer
        offset, *strides = (int(step) // dtype.itemsize for step in steps)
        layout = make_layout(dtype, tuple(map(int, foreign.shape)), tuple(strides), True)
        return buffer, layout.at(offset), offset

    # Work

    def prepare(self, op: Operation, inputs: Sequence[Layout], outputs: Sequence[Layout]) -> Plan:
        """Choose and build kernels."""
        return self.prepare_all([(op, inputs, outputs)])[0]

    def prepare_all(self, requests: Sequence[Request]) -> list[Plan]:
        """Build their kernels together, and plan again for smaller groups if the driver wants."""
        plans = [self.sketch(*request) for request in requests]
        with self.driver_errors():
            self.programs.expect(x.recipe.source for plan in plans for x in _unbuilt(plan))
            for number, request in enumerate(requests):
                while launches := _unbuilt(plans[number]):
                    try:
                        for launch in launches:
                            launch.build()
                    except GroupTooLarge:
                        if launch.group == (1,) * len(launch.grid):
                            raise
                        plans[number] = self.sketch(*request)
        return plans

    def sketch(self, op: Operation, inputs: Sequence[Layout], outputs: Sequence[Layout]) -> Plan:
        """A plan whose kernels are not yet built, and are not known to be refused."""
        check_process()
        planner: Callable[..., Any] | None = PLANNERS.get(type(op))
        limit = self.group_limit
        while planner is not None:
            plan = Builder(self, inputs, outputs, limit)
            try:
                with self.driver_errors():
                    if planner(plan, op) is NotImplemented:
                        break
                return plan.simplest()
            except GroupTooLarge as error:
                if limit == 1:
                    raise
                limit = max(min(limit // 2, error.allowed), 1)
        return super().prepare(op, inputs, outputs)

    def replayer(self, plans: Sequence[Plan]) -> Replayer:
        """Kernels of its own, whose arguments stay set between runs."""
        with self.driver_errors():
            return BoundKernels(self, plans)

    def set_profiling(self, on: bool) -> None:
        """Timing costs every launch something, so it has a queue that is used only meanwhile."""
        queues = self.queues
        with self.driver_errors(), queues.lock:
            self.drain()
            self._profilers += 1 if on else -1
            queues.compute = queues.timed if self._profilers else queues.untimed


def _unbuilt(plan: Plan) -> list[Launch]:
    plans = [step.plan for step in plan.steps] if isinstance(plan, Composite) else [plan]
    return [x for x in dict.fromkeys(plans) if isinstance(x, Launch) and x.kernel is None]


def _family_for(device: cl.Device) -> str:
    chosen = os.environ.get("KELPARRAY_KERNELS")
    if chosen and chosen not in ("cpu", "gpu"):
        raise ValueError(f"KELPARRAY_KERNELS is {chosen!r}, but it must be cpu or gpu.")
    # Mesa's CPU device runs work-items in lockstep, as a GPU does.
    like_gpu = device.type & cl.device_type.GPU or not device.type & cl.device_type.CPU
    return chosen or ("gpu" if like_gpu or "rusticl" in device.platform.name.lower() else "cpu")
