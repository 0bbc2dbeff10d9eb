"""Planning sorts: a list of passes, each from one pair of arrays into the other."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...._core import (
    INT64,
    UINT32,
    DType,
    Scan,
    Sort,
    Term,
    input_of,
    is_complex,
    is_float,
    kind_of,
)
from ..._plan import Operand
from ..codegen import bits_type, contiguous
from ..driver import Builder, ceil_div, power_of_two, round_up
from .map import grid_groups, task_count

_CPU_RUN = 64
_CPU_COMPLEX_RUN = 8
_CPU_MERGE_PIECE = 2**14
_CPU_NETWORK_BYTES = 2**18
_DIGITS = 256
# Longer rows than these, for each byte of an element, go by radix.
_CPU_RADIX_LENGTH_PER_BYTE = 64
_GPU_RADIX_LENGTH_PER_BYTE = 512
_MOST_ITEMS = 9  # More for a work-item would take so many registers that a unit held one group.
_GPU_RADIX_BYTES = 2**15  # Of local memory, so that several groups share a unit.
_GPU_TILE = 1024


# Adds one kernel of the method's file: its name, reads, writes, last arguments and grid.
_Add = Callable[[str, list[Operand], list[Operand], list[Any], list[int]], None]
_Pass = Callable[[_Add, list[Operand], list[Operand]], None]


class _Method(NamedTuple):
    """A kernel file and the passes that sort with it."""

    file: str
    passes: list[_Pass]
    defines: dict[str, Any]
    group: int = 1


def _single(name: str, fixed: list[Any], groups: list[int]) -> _Pass:
    return lambda add, reads, writes: add(name, reads, writes, fixed, groups)


def key_types(dtype: DType) -> tuple[str, dict[str, Any]]:
    """The types and definitions that kernels/order.cl asks for."""
    part = np.finfo(dtype).dtype if is_complex(dtype) else dtype
    infinite = part.type(np.inf).view(f"u{part.itemsize}") if is_float(part) else 0
    key = bits_type(part.itemsize)
    types = f"typedef {key} Key;\ntypedef {key}{'2' * is_complex(dtype)} Element;"
    return types, {
        "KEY_BITS": part.itemsize * 8,
        "IS_SIGNED": kind_of(dtype) == "i",
        "IS_COMPLEX": is_complex(dtype),
        "INFINITE": f"{int(infinite)}UL",
    }


def _merged_runs(first: int, length: int) -> list[int]:
    """The length of the runs that each merge starts with."""
    return [first << doublings for doublings in range((ceil_div(length, first) - 1).bit_length())]


def _cpu_radix(plan: Builder, dtype: DType, rows: int, length: int) -> _Method:
    # Each part reads the counts of all the others, so there are few.
    tasks = min(task_count(plan, rows * length), 2 * plan.bank.units)
    part_length = ceil_div(length, ceil_div(tasks, rows))
    groups = [ceil_div(length, part_length), rows]
    counts = plan.temporary(INT64, (*groups, _DIGITS))

    def move(shift: int, add: _Add, reads: list[Operand], writes: list[Operand]) -> None:
        add("count_digits", reads[:1], [counts], [part_length, shift], groups)
        add("move_by_digit", [counts, *reads], writes, [part_length, shift], groups)

    return _Method("cpu/sort_radix.cl", [partial(move, 8 * i) for i in range(dtype.itemsize)], {})


def _cpu_merge(plan: Builder, dtype: DType, rows: int, length: int) -> _Method:
    tasks = task_count(plan, rows * length * 8)

    def in_pieces(name: str, fixed: list[int], size: int) -> _Pass:
        pieces = rows * ceil_div(length, size)
        share = ceil_div(pieces, tasks)
        return _single(name, [*fixed, pieces // rows, pieces, share], [ceil_div(pieces, share)])

    first = _CPU_COMPLEX_RUN if is_complex(dtype) else _CPU_RUN
    passes = [in_pieces("sort_runs", [], first)]
    for run in _merged_runs(first, length):
        size = min(2 * run, _CPU_MERGE_PIECE)
        passes.append(in_pieces("merge_runs", [run, size], size))
    return _Method("cpu/sort_merge.cl", passes, {"RUN": first})


def _cpu_method(plan: Builder, dtype: DType, rows: int, length: int, positions: bool) -> _Method:
    slot, count = max(power_of_two(dtype.itemsize + 2 * positions), 4), power_of_two(max(length, 8))
    if is_complex(dtype):
        return _cpu_merge(plan, dtype, rows, length)
    if rows >= 16 and slot <= 8 and 16 * slot * count <= _CPU_NETWORK_BYTES:
        share = round_up(ceil_div(rows, task_count(plan, rows * count * 8)), 16)
        only = _single("sort_rows", [rows, share, count], [ceil_div(rows, share)])
        defines = {"SLOT": bits_type(slot), "SLOTS": _CPU_NETWORK_BYTES // (16 * slot)}
        return _Method("cpu/sort_network.cl", [only], defines)
    radix = length > _CPU_RADIX_LENGTH_PER_BYTE * dtype.itemsize
    return (_cpu_radix if radix else _cpu_merge)(plan, dtype, rows, length)


def _gpu_merge(plan: Builder, dtype: DType, rows: int, length: int) -> _Method:
    room = (min(plan.bank.local_bytes, 16384) - 64) // (dtype.itemsize + 2)
    tile = min(_GPU_TILE, power_of_two(room + 1) // 2)
    slots, row_tiles = min(tile, power_of_two(length)), ceil_div(length, tile)

    def in_spans(name: str, fixed: list[Any], size: int, cost: int) -> _Pass:
        def run(add: _Add, reads: list[Operand], writes: list[Operand]) -> None:
            for first, stop in plan.element_spans(rows * row_tiles, size * cost):
                groups = grid_groups(plan, ceil_div(stop - first, tile // size))
                add(name, reads, writes, [*fixed, first, stop], [groups])

        return run

    passes = [in_spans("sort_runs", [row_tiles, np.int32(slots.bit_length() - 1)], slots, 64)]
    passes += [in_spans("merge_runs", [n, row_tiles], tile, 16) for n in _merged_runs(tile, length)]
    return _Method("gpu/sort.cl", passes, {"TILE": tile}, plan.group_size(plan.tuning.map_group))


def _gpu_radix(
    plan: Builder, dtype: DType, rows: int, length: int, group: int, items: int
) -> _Method:
    tile, wanted = group * items, ceil_div(grid_groups(plan, 2**30) // 2, rows)
    segment = round_up(min(ceil_div(length, wanted), plan.tuning.launch_elements), tile)
    segments = ceil_div(length, segment)
    counts = plan.temporary(UINT32, (rows * _DIGITS, segments))
    totals = plan.temporary(UINT32, counts.layout.shape) if segments > 1 else counts

    def move(shift: int, add: _Add, reads: list[Operand], writes: list[Operand]) -> None:
        fixed = [shift, segment, segments]
        for first, stop in plan.element_spans(rows * segments, 2 * segment):
            add("count_digits", reads[:1], [counts], [*fixed, first], [stop - first])
        if segments > 1:
            plan.run(Scan(1, Term("sum", input_of(0, UINT32))), [counts], [totals])
        for first, stop in plan.element_spans(rows * segments, 8 * segment):
            add("move_by_digit", [totals, *reads], writes, [*fixed, first], [stop - first])

    passes: list[_Pass] = [partial(move, 8 * i) for i in range(dtype.itemsize)]
    return _Method("gpu/sort_radix.cl", passes, {"ITEMS": items}, group)


def _gpu_method(plan: Builder, dtype: DType, rows: int, length: int, positions: bool) -> _Method:
    group = plan.group_size(_DIGITS)
    room = min(plan.bank.local_bytes, _GPU_RADIX_BYTES) - 4 * _DIGITS - 36 * group - 64
    items = min(
        room // (group * (dtype.itemsize + 2 * positions)), ceil_div(length, group) + 1, _MOST_ITEMS
    )
    long = _GPU_RADIX_LENGTH_PER_BYTE * dtype.itemsize <= length < 2**31
    if is_complex(dtype) or not long or items < 1 or rows * length < plan.tuning.radix_elements:
        return _gpu_merge(plan, dtype, rows, length)
    return _gpu_radix(plan, dtype, rows, length, group, (items - 1) | 1)


def plan_sort(plan: Builder, op: Sort) -> None:
    """Add the passes for `op`."""
    source = contiguous(plan, plan.inputs[0])
    dtype, shape = source.layout.dtype, source.layout.shape
    length, rows = shape[-1], source.layout.size // shape[-1]
    choose = _gpu_method if plan.family == "gpu" else _cpu_method
    method = choose(plan, dtype, rows, length, op.positions)

    dtypes = [dtype, INT64][: 1 + op.positions]
    wanted: list[Operand | None] = [*[None] * (not op.values), *plan.outputs]
    final = [
        x if x is not None and x.layout.contiguous else plan.temporary(own, shape)
        for x, own in zip(wanted, dtypes, strict=True)
    ]
    spare = [plan.temporary(own, shape) for own in dtypes if len(method.passes) > 1]
    types, defines = key_types(dtype)
    options: dict[str, Any] = {
        "group": method.group,
        "index": plan.index_type([source]),
        "defines": defines | method.defines | {"POSITIONS": op.positions},
        "prelude": types,
    }

    def add(
        name: str, reads: list[Operand], writes: list[Operand], fixed: list[Any], groups: list[int]
    ) -> None:
        fixed = [length, int(op.descending), *fixed]
        plan.kernel(method.file, name, reads, writes, fixed, groups, **options)

    reads = [source] * len(dtypes)  # The first pass reads no positions.
    for done, run in enumerate(method.passes):
        writes = final if (len(method.passes) - done) % 2 else spare
        run(add, reads, writes)
        reads = writes
    for result, output in zip(final, wanted, strict=True):
        if output is not None and output is not result:
            plan.copy(result, output)
