"""One kernel with its fixed arguments set, and building plans out of such launches."""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl

from ...._core import BOOL, FLOAT16, NARROWED, DeviceError, DType, Layout, state
from ..._bank import Buffer
from ..._plan import Composite, Operand, Plan
from .process import Process, check_process
from .programs import expand, new_kernel
from .waiting import may_be_out_of_memory

if TYPE_CHECKING:
    from ..bank import OpenCLBank

_pack_offset = struct.Struct("q").pack
_enqueue = cl.enqueue_nd_range_kernel
_FLOAT64_SLOWER = 64  # On the consumer cards that also drive a display, and so have a watchdog.


class GroupTooLarge(DeviceError):
    """A compiled kernel cannot run with the work-group size or local memory that it asked for."""

    def __init__(self, message: str, allowed: int = 1) -> None:
        super().__init__(message)
        self.allowed = allowed  # The largest group worth trying next.


def _converter(dtype: DType) -> Callable[[Any], Any]:
    """A scalar of this dtype as a kernel takes it: bool as int, and float16 as float."""
    if dtype == BOOL:
        return lambda value: np.int32(bool(value))
    if dtype == FLOAT16:
        return lambda value: np.float32(np.float16(value))
    return dtype.type


def span(bank: "OpenCLBank", event: cl.Event) -> tuple[int, int] | None:
    """When a finished kernel ran, in nanoseconds; None if its queue keeps no times."""
    try:
        scale = bank.nanoseconds_per_tick
        return round(event.profile.start * scale), round(event.profile.end * scale)
    except cl.Error:
        return None


class Launch(Plan):
    """A kernel whose parameters are a pointer and a long offset per operand, then `scalars`
    (positions among the launch's scalars, with dtypes), then `fixed` values."""

    def __init__(
        self,
        bank: "OpenCLBank",
        program: cl.Program,
        name: str,
        operands: tuple[int, int],
        scalars: Sequence[tuple[int, DType]],
        fixed: Sequence[Any],
        grid: tuple[int, ...],
        group: tuple[int, ...] | None,
        long: bool = False,
    ) -> None:
        self._recipe = (bank, program, name, operands, scalars, fixed, grid, group, long)
        self.long = long  # Even a replay submits it alone: a watchdog times whole submissions.
        self.bank, self.name, self.grid, self.group = bank, name, grid, group
        self.reads = operands[0]
        self.checks = any(value is bank.status for value in fixed)
        self.kernel = kernel = new_kernel(program, name)
        # set_arg finds out that a value is a number by failing casts, a hundred times slower.
        self._set_number = getattr(kernel, "_set_arg_buf", kernel.set_arg)
        first = 2 * sum(operands)
        self._scalars = [(first + i, at, _converter(t)) for i, (at, t) in enumerate(scalars)]
        self._offsets: Sequence[int] = ()
        for index, value in enumerate(fixed, first + len(scalars)):
            (self._set_number if isinstance(value, np.generic) else kernel.set_arg)(index, value)

    def twin(self) -> "Launch":
        """The same launch with a kernel object of its own, whose arguments can stay set."""
        return Launch(*self._recipe)

    def bind(
        self, buffers: Sequence[Buffer], offsets: Sequence[int], scalars: Sequence[Any]
    ) -> None:
        """Set the arguments that vary."""
        set_buffer, index = self.kernel.set_arg, 0
        for buffer in buffers:
            set_buffer(index, buffer.memory)
            index += 2
        if offsets != self._offsets:
            self._offsets = ()
            for index, offset in enumerate(offsets):
                self._set_number(2 * index + 1, _pack_offset(offset))
            self._offsets = offsets
        for index, at, convert in self._scalars:
            self._set_number(index, convert(scalars[at]))

    def launch(
        self, buffers: Sequence[Buffer], offsets: Sequence[int], scalars: Sequence[Any]
    ) -> None:
        """Set the arguments and enqueue."""
        queues = self.bank.queues
        if Process.barred:
            check_process()
        try:
            try:
                with queues.lock:
                    self.bind(buffers, offsets, scalars)
                    event = self._enqueue(queues)
            except cl.Error as error:
                if not may_be_out_of_memory(error):
                    raise
                self.bank.pool.make_room()  # Drivers may place memory only at its first use.
                with queues.lock:
                    self.bind(buffers, offsets, scalars)
                    event = self._enqueue(queues)
            for buffer in buffers[self.reads :]:
                buffer.event = event
            if state.profiler is not None:
                state.profiler.kernel(self.bank, self.name, lambda: span(self.bank, event))
            self.bank.submit()
        except cl.Error as error:
            raise self.bank.translated(error) from None
        except KeyboardInterrupt:
            queues.mark_written(buffers[self.reads :])
            raise

    def _enqueue(self, queues: Any) -> Any:
        event = queues.last = _enqueue(queues.compute, self.kernel, self.grid, self.group)
        queues.pending.append(event)
        if self.checks:
            self.bank.expect_status(event)
        return event


class Builder(Composite):
    """A composite plan that can also hold kernels. No work-group may exceed `group_limit`."""

    bank: "OpenCLBank"

    def __init__(
        self, bank: "OpenCLBank", inputs: Sequence[Layout], outputs: Sequence[Layout], limit: int
    ) -> None:
        super().__init__(bank, inputs, outputs)
        self.group_limit = limit
        self.family, self.tuning = bank.family, bank.tuning
        self._long = False

    def spans(self, count: int, work_each: int, budget: int) -> Iterator[tuple[int, int]]:
        """Share `count` items among launches that do about `budget` work for each compute unit.

        It gives each launch's first item and stop; add its kernel before taking the next.
        """
        doubles = any(x.layout.dtype in NARROWED for x in (*self.inputs, *self.outputs))
        if doubles and not self.bank.on_cpu:
            budget //= _FLOAT64_SLOWER
        most = max(budget * self.bank.units // max(work_each, 1), 1)
        each = ceil_div(count, ceil_div(count, most)) if count else 1
        outer = self._long
        self._long = outer or 4 * count > most
        for first in range(0, max(count, 1), each):
            yield first, min(first + each, count)
        self._long = outer

    def group_size(self, wanted: int, local_bytes_per_item: int = 0) -> int:
        """The largest power of two up to `wanted` that the device can run."""
        most = min(wanted, self.group_limit, self.bank.local_bytes // max(local_bytes_per_item, 1))
        return 1 << (max(most, 1).bit_length() - 1)

    def index_type(self, operands: Sequence[Operand], *counts: int) -> Any:
        """np.int32 if it reaches every element and count with room for a grid, else np.int64."""
        reach = max([*counts, *(x.layout.high - x.layout.low for x in operands)], default=0)
        return np.int64 if self.tuning.wide_indices or reach >= 2**30 else np.int32

    def kernel(
        self,
        file: str,
        name: str,
        reads: Sequence[Operand],
        writes: Sequence[Operand],
        fixed: Sequence[Any],
        groups: Sequence[int],
        *,
        group: int = 1,
        index: Any = np.int64,
        defines: Mapping[str, Any] | None = None,
        prelude: str = "",
        snippets: Mapping[str, str] | None = None,
        scalars: Sequence[tuple[int, DType]] = (),
    ) -> None:
        """Append kernel `name` of kernels/`file`, run as `groups` work-groups of `group` items.

        Its parameters are as `Launch` says. Python integers in `fixed` are passed as `idx`.
        The source is `defines`, common.cl, `prelude`, and the file with `snippets` included.
        """
        bits = np.dtype(index).itemsize * 8
        macros = {"INDEX_BITS": bits, "GROUP": group, "WIDTH": 1, **(defines or {})}
        lines = [f"#define {key} {int(v) if type(v) is bool else v}" for key, v in macros.items()]
        text = "\n".join([*lines, '#include "common.cl"', prelude, f'#include "{file}"'])
        program = self.bank.programs.get(expand(text, snippets))
        too_large = f"{self.bank.name} cannot run {file} in groups of {group}."
        try:
            launch = Launch(
                self.bank,
                program,
                name,
                (len(reads), len(writes)),
                scalars,
                [index(value) if type(value) is int else value for value in fixed],
                (groups[0] * group, *groups[1:]),
                (group, *[1] * (len(groups) - 1)),
                self._long,
            )
        except cl.Error as refusal:  # Apple's driver refuses a kernel whose group is too large.
            if group == 1 or refusal.routine != "clCreateKernel":
                raise
            raise GroupTooLarge(too_large, group // 2) from None
        info, device = cl.kernel_work_group_info, self.bank.cl_device
        allowed = launch.kernel.get_work_group_info(info.WORK_GROUP_SIZE, device)
        if launch.kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device) > self.bank.local_bytes:
            allowed = min(allowed, group // 2)
        if allowed < group:
            raise GroupTooLarge(too_large, allowed)
        self.add(launch, [*reads, *writes])


def ceil_div(a: int, b: int) -> int:
    """`a / b`, rounded up."""
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    """The least multiple of `multiple` that is `a` or more."""
    return ceil_div(a, multiple) * multiple


def power_of_two(at_least: int) -> int:
    """The least power of two that is `at_least` or more."""
    return 1 << max(at_least - 1, 0).bit_length()
