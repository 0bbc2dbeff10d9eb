"""How the kernels in kernels/linalg are launched: by teams with a sheet, or a job to each lane."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...._core import DType, is_complex
from ..._plan import Operand
from ..codegen import ctext, number_types
from ..driver import Builder, ceil_div, round_up

_IN_GLOBAL, _IN_LOCAL, _IN_PRIVATE = range(3)
_MOST_PRIVATE_CELLS = 160
_MOST_LOCAL_BYTES = 2**15
_SMALL_SHEET = 33 * 66  # Cells: two matrices of 32 by 32.
_SHARED_EACH = 5  # As sheet.cl has it.
_TEAMS_PER_UNIT = 8
_TASK_PRODUCTS = 2**16  # The least work that pays for waking another thread.
_TEAM_SLOWER = 32  # Than a product kernel's work-group, for the same multiplications.


class Kernel(NamedTuple):
    """A kernel and its arguments. It has `jobs`, each of about `work` multiplications."""

    file: str
    name: str
    reads: Sequence[Operand]
    writes: Sequence[Operand]
    fixed: Sequence[Any]
    jobs: int
    work: int
    defines: Mapping[str, object] = {}


def strides(*operands: Operand) -> list[int]:
    """The sizes that STRIDES declares."""
    return [stride for x in operands for stride in x.layout.strides]


def check(plan: Builder, message: str) -> list[Any]:
    """The arguments that CHECK declares. An empty message is never reported."""
    return [plan.bank.status, plan.bank.message_number(message) if message else 0]


def _dtype(kernel: Kernel) -> DType:
    return [*kernel.reads, *kernel.writes][0].layout.dtype


def lanes_of(plan: Builder) -> int:
    """How many numbers a work-item has at a time."""
    return 16 if plan.family == "cpu" else 1


def add_kernel(
    plan: Builder, kernel: Kernel, sizes: Sequence[int], groups: int, group: int, width: int
) -> None:
    """One launch, with `sizes` before the kernel's own."""
    prelude, defines = number_types(_dtype(kernel), width)
    limits = np.finfo(_dtype(kernel))
    numbers = {"LOG_OF_TWO": math.log(2), "EPSILON": limits.eps}
    defines |= {
        name: ctext.literal(limits.dtype.type(x), limits.dtype) for name, x in numbers.items()
    }
    defines["BITS"] = "int" if limits.bits == 32 else "long"
    plan.kernel(
        f"linalg/{kernel.file}.cl", kernel.name, kernel.reads, kernel.writes,
        [*sizes, *kernel.fixed], [groups], group=group, prelude=prelude,
        defines={**defines, **kernel.defines},
        index=plan.index_type([*kernel.reads, *kernel.writes], kernel.jobs),
    )  # fmt: skip


def _tasks(plan: Builder, kernel: Kernel) -> int:
    wanted = min(
        kernel.jobs * kernel.work // _TASK_PRODUCTS, plan.tuning.tasks_per_unit * plan.bank.units
    )
    return max(min(wanted, kernel.jobs), 1)


def add_lanes(plan: Builder, kernel: Kernel, unit: int = 1) -> None:
    """A kernel whose work-items each take a run of jobs, which is a multiple of `unit` long."""
    if plan.family == "cpu":
        each = round_up(ceil_div(kernel.jobs, _tasks(plan, kernel)), unit)
        return add_kernel(plan, kernel, [0, kernel.jobs, each], ceil_div(kernel.jobs, each), 1, 16)
    group = plan.group_size(64)
    for first, stop in plan.element_spans(kernel.jobs, kernel.work):
        add_kernel(plan, kernel, [first, stop, 1], ceil_div(stop - first, group), group, 1)
    return None


def add_teams(plan: Builder, kernel: Kernel, rows: int, columns: int, crews: int) -> None:
    """A kernel whose jobs each need a sheet of this size, and have work for so many `crews`."""
    dtype, width = _dtype(kernel), lanes_of(plan)
    real = np.finfo(dtype).dtype
    # An odd number of vectors keeps the cells of one row apart in the cache, or among the banks.
    pitch = (ceil_div(rows, width) | 1) * width
    size = pitch * columns * (2 if is_complex(dtype) else 1)
    capacity = _MOST_PRIVATE_CELLS
    if plan.family == "cpu":
        home, group, crew, teams = _IN_GLOBAL, 1, 1, _tasks(plan, kernel)
    elif size <= _MOST_PRIVATE_CELLS:
        home, group, crew, teams = _IN_PRIVATE, plan.group_size(64), 1, kernel.jobs
    else:
        shared = _SHARED_EACH * real.itemsize
        group = plan.group_size(64 if rows <= 32 else 256, shared)
        crew = min(group, 8 if crews > 1 else 256)
        room = min(_MOST_LOCAL_BYTES, plan.bank.local_bytes - shared * group) // real.itemsize
        # Less local memory leaves more teams resident, but each amount is another kernel.
        capacity = min(room, _SMALL_SHEET) if size <= _SMALL_SHEET and rows <= 32 else room
        home = _IN_LOCAL if size <= capacity else _IN_GLOBAL
        teams = min(kernel.jobs, 2**62 if home == _IN_LOCAL else _TEAMS_PER_UNIT * plan.bank.units)
    defines = {
        **kernel.defines,
        "SHEET": home,
        "CREW": crew,
        "CAPACITY": capacity * (home != _IN_GLOBAL),
    }
    sheets = plan.borrowed(real, (teams * size if home == _IN_GLOBAL else 1,))
    kernel = kernel._replace(writes=[*kernel.writes, sheets], defines=defines)
    budget = 2**62 if plan.family == "cpu" else plan.tuning.launch_products // _TEAM_SLOWER
    for first, stop in plan.spans(kernel.jobs, kernel.work, budget):
        groups = ceil_div(min(teams, stop - first), group if home == _IN_PRIVATE else 1)
        add_kernel(plan, kernel, [first, stop, pitch, size], groups, group, width)
