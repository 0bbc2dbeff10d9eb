"""Planning sorts: a list of passes, each from one pair of arrays into the other."""

from typing import Any, NamedTuple

import numpy as np

from ...._core import INT64, DType, Sort, is_complex, is_float, kind_of
from ..._plan import Operand
from ..codegen import bits_type, contiguous
from ..driver import Builder, ceil_div, power_of_two
from .map import grid_groups, task_count

_CPU_RUN = 64
_CPU_COMPLEX_RUN = 8
_CPU_MERGE_PIECE = 2**14
_RADIX_LENGTH_PER_BYTE = 64  # Longer rows than this, for each byte of an element, go by radix.
_GPU_TILE = 1024


class _Pass(NamedTuple):
    """A kernel's name, its arguments after the row length and direction, and its grid."""

    name: str
    fixed: list[Any]
    groups: list[int]


class _Method(NamedTuple):
    """A kernel file and the passes that sort with it."""

    file: str
    passes: list[_Pass]
    defines: dict[str, Any]
    group: int = 1


def _order(dtype: DType) -> tuple[str, dict[str, Any]]:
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
    passes = [_Pass("move_by_digit", [part_length, 8 * i], groups) for i in range(dtype.itemsize)]
    return _Method("cpu/sort_radix.cl", passes, {})


def _cpu_merge(plan: Builder, dtype: DType, rows: int, length: int) -> _Method:
    tasks = task_count(plan, rows * length * 8)

    def in_pieces(name: str, fixed: list[int], size: int) -> _Pass:
        pieces = rows * ceil_div(length, size)
        share = ceil_div(pieces, tasks)
        return _Pass(name, [*fixed, pieces // rows, pieces, share], [ceil_div(pieces, share)])

    first = _CPU_COMPLEX_RUN if is_complex(dtype) else _CPU_RUN
    passes = [in_pieces("sort_runs", [], first)]
    for run in _merged_runs(first, length):
        size = min(2 * run, _CPU_MERGE_PIECE)
        passes.append(in_pieces("merge_runs", [run, size], size))
    return _Method("cpu/sort_merge.cl", passes, {"RUN": first})


def _gpu_merge(plan: Builder, dtype: DType, rows: int, length: int) -> _Method:
    room = (min(plan.bank.local_bytes, 16384) - 64) // (dtype.itemsize + 2)
    tile = min(_GPU_TILE, power_of_two(room + 1) // 2)
    slots, row_tiles = min(tile, power_of_two(length)), ceil_div(length, tile)
    tiles = rows * row_tiles
    fixed = [row_tiles, tiles, np.int32(slots.bit_length() - 1)]
    passes = [_Pass("sort_runs", fixed, [grid_groups(plan, ceil_div(tiles, tile // slots))])]
    for run in _merged_runs(tile, length):
        passes.append(_Pass("merge_runs", [run, row_tiles, tiles], [grid_groups(plan, tiles)]))
    return _Method("gpu/sort.cl", passes, {"TILE": tile}, plan.group_size(plan.tuning.map_group))


def plan_sort(plan: Builder, op: Sort) -> None:
    """Add the passes for `op`."""
    source = contiguous(plan, plan.inputs[0])
    dtype, shape = source.layout.dtype, source.layout.shape
    length, rows = shape[-1], source.layout.size // shape[-1]
    radix = not is_complex(dtype) and length > _RADIX_LENGTH_PER_BYTE * dtype.itemsize
    choose = _gpu_merge if plan.family == "gpu" else _cpu_radix if radix else _cpu_merge
    method = choose(plan, dtype, rows, length)

    dtypes = [dtype, INT64][: 1 + op.positions]
    wanted: list[Operand | None] = [*[None] * (not op.values), *plan.outputs]
    final = [
        x if x is not None and x.layout.contiguous else plan.temporary(own, shape)
        for x, own in zip(wanted, dtypes, strict=True)
    ]
    spare = [plan.temporary(own, shape) for own in dtypes if len(method.passes) > 1]
    types, defines = _order(dtype)
    options: dict[str, Any] = {
        "group": method.group,
        "index": plan.index_type([source]),
        "defines": defines | method.defines | {"POSITIONS": op.positions},
        "prelude": types,
    }
    counts = []
    if choose is _cpu_radix:
        counts = [plan.temporary(INT64, (*method.passes[0].groups, 256))]
    reads = [source] * len(dtypes)  # The first pass reads no positions.
    for done, (name, fixed, groups) in enumerate(method.passes):
        writes = final if (len(method.passes) - done) % 2 else spare
        fixed = [length, int(op.descending), *fixed]
        if counts:
            plan.kernel(method.file, "count_digits", reads[:1], counts, fixed, groups, **options)
        plan.kernel(method.file, name, [*counts, *reads], writes, fixed, groups, **options)
        reads = writes
    for result, output in zip(final, wanted, strict=True):
        if output is not None and output is not result:
            plan.copy(result, output)
