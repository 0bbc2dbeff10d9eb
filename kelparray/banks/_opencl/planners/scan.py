"""Planning scans and compactions.

To share a long lane out, it is cut into segments. A reduction and a smaller scan give the total
before each, and then all are scanned at once.
"""

from typing import Any, NamedTuple

import numpy as np

from ...._core import (
    BOOL,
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
    is_complex,
    is_float,
    is_inexact,
    is_widened,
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
_GPU_SHORT_PRODUCT = 256  # Up to here a product is taken in order, and rounds as NumPy's does.
_GPU_WAIT = 256  # The elements that a unit could do while a lone work-item waits for one.
_GPU_SHORTEST_SEGMENT = 64
_GPU_COMPACT_ITEMS = 8


class _Work(NamedTuple):
    """A scan's kernel, and the length of its segments."""

    file: str
    name: str
    segment: int
    defines: dict[str, Any]
    group: int = 1
    jobs_per_group: int = 1  # A job is one segment of one lane.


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


def _plan_cpu(plan: Builder, x: Operand, out: Operand, term: Term, across: bool) -> None:
    outer, inner, length = out.layout.shape
    lanes, in_order = outer * inner, _is_in_order(term)
    tasks, units = task_count(plan, lanes * length), plan.bank.units
    apart = max(lanes // _CPU_NARROWEST, 1) if across else lanes
    if across:  # Wide tasks read long runs of memory.
        tasks = min(tasks, max(units, lanes // _CPU_COLUMNS))
    # Segments cost a second reading, so there are none if the lanes keep every core busy.
    cut = not in_order and apart < min(tasks, units) and lanes * length >= 2**17
    segment = ceil_div(length, ceil_div(tasks, apart)) if cut else length
    share = ceil_div(lanes, min(tasks, apart))
    plan.kernel(
        "cpu/scan.cl",
        "scan_columns" if across else "scan_rows",
        [x, _carries(plan, x, term, segment)],
        [out],
        [*_sizes(x, out, segment), share],
        [ceil_div(lanes, share), ceil_div(length, segment)],
        **_options(plan, x, out, term, {"COLUMNS": _CPU_COLUMNS, "IN_ORDER": in_order}),
    )


def _is_in_order(term: Term) -> bool:
    """Plainly regrouped, a product could overflow where it should not, and turn a zero into NaN."""
    return term.kind == "prod" and is_inexact(term.dtype)


def _sizes(x: Operand, out: Operand, segment: int) -> list[int]:
    outer, inner, length = x.layout.shape
    return [outer * inner, inner, length, segment, *x.layout.strides, *out.layout.strides]


def _options(
    plan: Builder, x: Operand, out: Operand, term: Term, defines: dict[str, Any], group: int = 1
) -> dict[str, Any]:
    prelude = arithmetic(term.kind, term.value, x.layout.dtype, out.layout.dtype)
    index = plan.index_type([x, out], out.layout.size)
    return {"group": group, "index": index, "defines": defines, "prelude": prelude}


def _gpu_lanes_work(plan: Builder, lanes: int, length: int, may_cut: bool) -> _Work:
    group = plan.group_size(64, 32)
    wanted = min(grid_groups(plan, 2**30) * group // lanes, length // _GPU_SHORTEST_SEGMENT)
    segment = ceil_div(length, wanted) if may_cut and wanted >= 4 else length
    return _Work("gpu/scan_lanes.cl", "scan_lanes", segment, {"RESUMES": False}, group, group)


def _gpu_rows_work(plan: Builder, lanes: int, length: int, term: Term) -> _Work:
    total_bytes, multiplies = ctext.register_bytes(term.dtype), _is_in_order(term)
    # A product's summaries are slow to scan, so each work-item takes more elements.
    items = 15 if multiplies else 7 if total_bytes <= 4 else 5
    wanted = 32 if length <= 128 * items else 128 if total_bytes > 8 or multiplies else 256
    group = plan.group_size(wanted, (items + 1 + 4 * multiplies) * total_bytes)
    tile, segment = group * items, length
    if length > 4 * tile:
        segment = round_up(ceil_div(length, ceil_div(grid_groups(plan, 2**30), lanes)), tile)
    file, name = ("scan_products", "multiply_rows") if multiplies else ("scan_rows", "scan_rows")
    return _Work(f"gpu/{file}.cl", name, segment, {"ITEMS": items}, group)


def _plan_gpu(plan: Builder, x: Operand, out: Operand, term: Term, across: bool) -> None:
    outer, inner, length = out.layout.shape
    lanes, in_order = outer * inner, _is_in_order(term)
    in_turn = in_order and (is_complex(term.dtype) or length <= _GPU_SHORT_PRODUCT)
    if across or in_turn or length <= _GPU_SHORT_LANE:
        work = _gpu_lanes_work(plan, lanes, length, not in_turn)
    else:
        work = _gpu_rows_work(plan, lanes, length, term)
    defines: dict[str, Any] = {
        "IN_ORDER": in_order,
        "SUMMARISES": False,
        "ITEMS": 1,
        **work.defines,
    }
    if in_order and not in_turn:
        info, defines["REAL"] = np.finfo(term.dtype), ctext.register_type(term.dtype)
        defines |= {"INFINITE_EXPONENT": info.maxexp, "ZERO_EXPONENT": info.minexp - info.nmant - 1}
    work = work._replace(defines=defines)
    longest = max(plan.tuning.launch_elements // _GPU_WAIT, _GPU_SHORT_PRODUCT)
    if in_turn and length > longest and out.layout.dtype == term.dtype:
        work = work._replace(segment=longest, defines=defines | {"RESUMES": True})
        for first in range(0, lanes * ceil_div(length, longest), lanes):
            _add_gpu_pass(plan, work, term, [x, x, out], range(first, first + lanes))
    elif in_order and work.segment < length:
        _add_gpu_pass(plan, work, term, [x, _product_carries(plan, x, term, work), out])
    else:
        _add_gpu_pass(plan, work, term, [x, _carries(plan, x, term, work.segment), out])


def _add_gpu_pass(
    plan: Builder, work: _Work, term: Term, operands: list[Operand], jobs: range | None = None
) -> None:
    x, _, out = operands
    sizes = _sizes(x, out, work.segment)
    segments = ceil_div(x.layout.shape[2], work.segment)
    jobs = jobs or range(sizes[0] * segments)
    options = _options(plan, x, out, term, work.defines, work.group)
    for first, stop in plan.element_spans(len(jobs), 4 * work.segment):
        fixed = [*sizes, segments, jobs.start + first, jobs.start + stop]
        groups = [grid_groups(plan, ceil_div(stop - first, work.jobs_per_group))]
        plan.kernel(work.file, work.name, operands[:2], [out], fixed, groups, **options)


def _product_carries(plan: Builder, x: Operand, term: Term, work: _Work) -> Operand:
    """As `_carries`, through the summaries of kernels/gpu/scan_products.cl."""
    (outer, inner, length), file = x.layout.shape, "gpu/scan_products.cl"
    lanes, segments = outer * inner, ceil_div(length, work.segment)
    summaries = plan.temporary(term.dtype, (lanes, segments, 4))
    carries = plan.temporary(term.dtype, (segments, lanes))
    name = "multiply_rows" if work.file == file else "summarise_lanes"
    work = work._replace(file=file, name=name, defines=work.defines | {"SUMMARISES": True})
    _add_gpu_pass(plan, work, term, [x, x, summaries])
    options = _options(plan, x, summaries, term, work.defines, work.group)
    groups = [grid_groups(plan, lanes)]
    plan.kernel(
        file, "carry_products", [summaries], [carries], [lanes, segments], groups, **options
    )
    return carries


def plan_scan(plan: Builder, op: Scan) -> None:
    """Add the kernels for `op`."""
    out, term = plan.outputs[0], op.term
    # A Total must be stored as the type that it is computed in.
    if term.dtype == BOOL or is_widened(term.dtype):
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
    _, beside, along = out.layout.strides
    across = out.layout.shape[1] > 1 and abs(beside) < abs(along)
    (_plan_cpu if plan.family == "cpu" else _plan_gpu)(plan, x, out, term, across)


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
