"""Planning scans and compactions.

To share a long lane out, it is cut into segments. A reduction and a smaller scan give the total
before each, and then all are scanned at once.
"""

from typing import Any, NamedTuple

from ...._core import (
    BOOL,
    FLOAT16,
    FLOAT32,
    INT64,
    UINT8,
    Compact,
    Map,
    Reduce,
    Scan,
    Term,
    cast,
    collapse,
    functions as fn,
    input_of,
    is_float,
    is_inexact,
    result_of,
    symbol,
)
from ..._plan import Operand
from ..codegen import arithmetic, bits_type, contiguous, ctext, is_plain
from ..driver import Builder, ceil_div, round_up
from .map import grid_groups, task_count

_BOOL_KINDS = {"sum": "max", "prod": "min"}
_CPU_COLUMNS = 1024
_CPU_NARROWEST = 128  # Tasks with fewer columns each would share cache lines.
_GPU_SHORT_LANE = 32
_GPU_SHORTEST_SEGMENT = 64
_GPU_COMPACT_ITEMS = 8


class _Work(NamedTuple):
    """A scan's kernel and how its work is divided."""

    file: str
    name: str
    segment: int
    last_argument: int
    groups: list[int]
    defines: dict[str, Any]
    group: int = 1


def _as_lanes(x: Operand, out: Operand, axis: int) -> tuple[Operand, Operand] | None:
    """Both with the axes (outer, inner, scanned), if they can be viewed so."""
    shape, strides = out.layout.shape, [x.layout.strides_in(out.layout.shape), out.layout.strides]
    others = sorted((a for a in range(len(shape)) if a != axis), key=lambda a: -abs(strides[1][a]))
    lengths, runs = collapse([shape[a] for a in others], [[s[a] for a in others] for s in strides])
    missing = 2 - len(lengths)
    if missing < 0:
        return None
    first, second = (
        array.view((*[1] * missing, *lengths, shape[axis]), (*[0] * missing, *run, own[axis]))
        for array, run, own in zip((x, out), runs, strides, strict=True)
    )
    return first, second


def _carries(plan: Builder, x: Operand, term: Term, segment: int) -> Operand:
    """For each segment but the last, every lane's total up to its end."""
    (*lanes, length), (*strides, step) = x.layout.shape, x.layout.strides
    count = ceil_div(length, segment) - 1
    if not count:
        return x  # The kernel will read none.
    totals, carries = (plan.temporary(term.dtype, (count, *lanes)) for _ in range(2))
    whole = x.view((count, *lanes, segment), (segment * step, *strides, step))
    axes = (len(lanes) + 1,)
    reduce = Reduce(whole.layout.shape, axes, (term,), (result_of(0, term.dtype),))
    if term.kind == "sum" and is_float(term.dtype):
        # A reduction starts from +0, but negative zeros alone must add up to -0.
        total = symbol(reduce.outputs[0])
        any_positive = Term("max", (~fn.signbit(symbol(term.value))).expr)
        signed = fn.where(symbol(result_of(1, BOOL)), total, fn.copysign(total, -1.0))
        reduce = reduce._replace(terms=(term, any_positive), outputs=(signed.expr,))
    plan.run(reduce, [whole], [totals])
    plan.run(Scan(0, Term(term.kind, input_of(0, term.dtype))), [totals], [carries])
    return carries


def _cpu_work(plan: Builder, lanes: int, length: int, across: bool, may_cut: bool) -> _Work:
    tasks, units = task_count(plan, lanes * length), plan.bank.units
    apart = max(lanes // _CPU_NARROWEST, 1) if across else lanes
    if across:  # Wide tasks read long runs of memory.
        tasks = min(tasks, max(units, lanes // _CPU_COLUMNS))
    # Segments cost a second reading, so there are none if the lanes keep every core busy.
    cut = may_cut and apart < min(tasks, units) and lanes * length >= 2**17
    segment = ceil_div(length, ceil_div(tasks, apart)) if cut else length
    share = ceil_div(lanes, min(tasks, apart))
    groups = [ceil_div(lanes, share), ceil_div(length, segment)]
    name = "scan_columns" if across else "scan_rows"
    return _Work("cpu/scan.cl", name, segment, share, groups, {"COLUMNS": _CPU_COLUMNS})


def _gpu_lanes_work(plan: Builder, lanes: int, length: int, may_cut: bool) -> _Work:
    group = plan.group_size(64)
    wanted = min(grid_groups(plan, 2**30) * group // lanes, length // _GPU_SHORTEST_SEGMENT)
    segment = ceil_div(length, wanted) if may_cut and wanted >= 4 else length
    segments = ceil_div(length, segment)
    groups = [grid_groups(plan, ceil_div(lanes * segments, group))]
    return _Work("gpu/scan_lanes.cl", "scan_lanes", segment, segments, groups, {}, group)


def _gpu_rows_work(plan: Builder, lanes: int, length: int, total_bytes: int) -> _Work:
    items = 7 if total_bytes <= 4 else 5
    wanted = 32 if length <= 128 * items else 128 if total_bytes > 8 else 256
    group = plan.group_size(wanted, (items + 1) * total_bytes)
    tile, segment = group * items, length
    if length > 4 * tile:
        segment = round_up(ceil_div(length, ceil_div(grid_groups(plan, 2**30), lanes)), tile)
    segments = ceil_div(length, segment)
    groups = [grid_groups(plan, lanes * segments)]
    return _Work(
        "gpu/scan_rows.cl", "scan_rows", segment, segments, groups, {"ITEMS": items}, group
    )


def plan_scan(plan: Builder, op: Scan) -> None:
    """Add the kernels for `op`."""
    out, term = plan.outputs[0], op.term
    if term.dtype in (BOOL, FLOAT16):  # A Total must be stored as the type that it is computed in.
        kind = _BOOL_KINDS.get(term.kind, term.kind) if term.dtype == BOOL else term.kind
        term = Term(kind, cast(term.value, UINT8 if term.dtype == BOOL else FLOAT32))
    views = _as_lanes(plan.inputs[0], out, op.axis) if is_plain(term.value) else None
    if views is None:
        values = plan.temporary(term.dtype, out.layout.shape)
        plan.run(Map((term.value,)), plan.inputs, [values])
        direct = _as_lanes(values, out, op.axis) is not None
        result = out if direct else plan.temporary(out.layout.dtype, out.layout.shape)
        plan.run(Scan(op.axis, Term(term.kind, input_of(0, term.dtype))), [values], [result])
        if not direct:
            plan.copy(result, out)
        return

    x, out = views
    outer, inner, length = out.layout.shape
    lanes, (_, beside, along) = outer * inner, out.layout.strides
    across = inner > 1 and abs(beside) < abs(along)
    # Regrouped, a product could overflow where it should not, and then turn a zero into NaN.
    in_order = term.kind == "prod" and is_inexact(term.dtype)
    if plan.family == "cpu":
        work = _cpu_work(plan, lanes, length, across, not in_order)
    elif across or in_order or length <= _GPU_SHORT_LANE:
        work = _gpu_lanes_work(plan, lanes, length, not in_order)
    else:
        work = _gpu_rows_work(plan, lanes, length, ctext.register_bytes(term.dtype))
    sizes = [lanes, inner, length, work.segment, *x.layout.strides, *out.layout.strides]
    plan.kernel(
        work.file,
        work.name,
        [x, _carries(plan, x, term, work.segment)],
        [out],
        [*sizes, work.last_argument],
        work.groups,
        group=work.group,
        index=plan.index_type([x, out], out.layout.size),
        defines=work.defines | {"IN_ORDER": in_order},
        prelude=arithmetic(term.kind, term.value, x.layout.dtype, out.layout.dtype),
    )


def plan_compact(plan: Builder, op: Compact) -> None:
    """Count each segment's true elements, and then let each pack its own."""
    mask, out = contiguous(plan, plan.inputs[0]), plan.outputs[0]
    values, length = plan.inputs[1:], mask.layout.size
    if plan.family == "cpu":
        group, segment = 1, ceil_div(length, task_count(plan, length // 8))
    else:
        group = plan.group_size(plan.tuning.map_group, 4 + 2 * _GPU_COMPACT_ITEMS)
        tile = group * _GPU_COMPACT_ITEMS
        segment = round_up(ceil_div(length, grid_groups(plan, length // (4 * tile))), tile)
    ends = _carries(plan, mask, Term("sum", cast(input_of(0, BOOL), INT64)), segment)
    steps = [values[0].layout.strides[0] if values else 0, out.layout.strides[0]]
    plan.kernel(
        f"{plan.family}/compact.cl",
        "compact",
        [mask, *values, ends],
        [out],
        [length, segment, out.layout.size, *steps],
        [ceil_div(length, segment)],
        group=group,
        index=plan.index_type([mask, *values, out]),
        defines={"POSITIONS": op.positions, "ITEMS": _GPU_COMPACT_ITEMS},
        prelude=f"typedef {bits_type(out.layout.dtype.itemsize)} Element;",
    )
