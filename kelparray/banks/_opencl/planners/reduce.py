"""Planning reductions: one pass, or partial results and then a pass over those."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...._core import (
    INT64,
    Expr,
    Reduce,
    Shape,
    Term,
    axis_order,
    dense_layout,
    input_of,
    inputs_read,
    is_complex,
    result_of,
    shifted,
    substitute,
)
from ..._plan import Operand
from ..codegen import (
    COLUMN,
    PLANE,
    START,
    Accumulator,
    Generator,
    Running,
    Space,
    make_space,
    merged,
    slowest_first,
    strides_of,
)
from ..driver import Builder, ceil_div, power_of_two, round_up
from .map import cost_of, element_spans, task_count

# An argmax's position counts over the reduced axes alone.
REDUCED_POSITION = Expr("position", INT64, (), "reduced")

# A cpu task adds at most this many values in sequence, which bounds the rounding error.
_LONGEST_ROW_TASK = 2**18
_LONGEST_COLUMN_TASK = 512
_LONG_ROW = 1024
_MOST_PARTS = 8192
_MOST_WAITS = 32


class _Split(NamedTuple):
    """How a pass divides its work."""

    parts: int
    launches: Iterable[tuple[list[object], Sequence[int]]]  # The arguments and grid of each.
    group: int = 1


def running(term: Term, position: Expr = REDUCED_POSITION) -> Running:
    """The accumulator fields for a term."""
    return Running(term.kind, (term.value, position) if term.kind[:3] == "arg" else (term.value,))


def plan_reduce(plan: Builder, op: Reduce) -> None:
    """Add the passes for `op`. Its outputs may also read inputs that the terms do not."""
    terms = [running(term) for term in op.terms]
    outputs = [
        x if x.layout.ndim == len(op.shape) else x.arranged(x.layout.with_new_axes(op.axes))
        for x in plan.outputs
    ]
    fields = Accumulator(terms).answers
    answers = {
        result_of(i, term.dtype): result_of(field, term.dtype)
        for i, (term, field) in enumerate(zip(op.terms, fields, strict=True))
    }
    _reduce(plan, op.shape, op.axes, terms, substitute(op.outputs, answers), plan.inputs, outputs)


def _space(
    shape: Shape,
    axes: Shape,
    fields: Sequence[Expr],
    finish: Sequence[Expr],
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
) -> tuple[Space, bool]:
    """The space, and whether its columns are kept: they follow the biggest input's memory."""
    strides: dict[Hashable, Shape] = strides_of([*fields, *finish], inputs, shape)
    strides |= {("output", i): x.layout.strides_in(shape) for i, x in enumerate(outputs)}
    if REDUCED_POSITION in fields:
        steps = dense_layout(INT64, tuple(shape[a] for a in axes)).strides
        strides["position", "reduced"] = tuple(
            steps[axes.index(a)] if a in axes else 0 for a in range(len(shape))
        )
    in_step = inputs_read(fields, ("input",))
    kept = [a for a in range(len(shape)) if a not in axes]
    if in_step:
        leader = strides["input", max(in_step, key=lambda i: inputs[i].layout.size)]
        order = slowest_first(range(len(shape)), leader)
    else:
        order = [*axes, *slowest_first(kept, strides["output", 0])]
    planes = merged(shape, strides, [a for a in order if a in kept])
    rows = merged(shape, strides, [a for a in order if a in axes])
    fastest = [a for a in order if shape[a] != 1][-1:]
    if not rows or (planes and fastest[0] in kept):
        return make_space(planes[:-1], rows, planes[-1:], strides), True
    return make_space(planes, rows[:-1], rows[-1:], strides), False


def _reduce(
    plan: Builder,
    shape: Shape,
    axes: Shape,
    terms: Sequence[Running],
    finish: Sequence[Expr],
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
) -> None:
    """`finish` reads accumulator field i as `result` i."""
    accumulator = Accumulator(terms)
    fields = accumulator.fields
    raw = [result_of(i, field.dtype) for i, field in enumerate(fields)]

    def generator_for(exprs: Sequence[Expr], targets: Sequence[Operand]) -> tuple[Generator, bool]:
        space, columns = _space(shape, axes, fields, exprs, inputs, targets)
        results = {node: (f"total.f{node.attr}", COLUMN if columns else PLANE) for node in raw}
        generator = Generator(plan, space, [*fields, *exprs], inputs, targets, results)
        if any(is_complex(field.dtype) for field in fields):
            generator.width = 1
        return generator, columns

    generator, columns = generator_for(finish, outputs)
    split = _split(generator, accumulator, columns, _MOST_PARTS)
    if split.parts == 1:
        _add_pass(generator, accumulator, columns, split, finish, 0)
        return

    kept = outputs[0].layout
    order = (0, *(1 + a for a in axis_order(kept.shape, [kept.strides_in(kept.shape)])))
    # Each part starts on a whole vector, as the gpu family's wide stores need.
    pitch = round_up(kept.size, 4) if columns else kept.size
    inner = dense_layout(kept.dtype, (1, *kept.shape), order).strides[1:]
    partials = [plan.temporary(field.dtype, (split.parts * pitch,)) for field in fields]
    firsts = [x.view(kept.shape, inner) for x in partials]
    generator, columns = generator_for(raw, firsts)
    split = _split(generator, accumulator, columns, split.parts)
    _add_pass(generator, accumulator, columns, split, raw, pitch, split.parts * pitch)

    stored = iter(input_of(i, field.dtype) for i, field in enumerate(fields))
    again = [Running(term.kind, tuple(next(stored) for _ in term.fields)) for term in terms]
    partials = [x.view((split.parts, *kept.shape), (pitch, *inner)) for x in partials]
    outputs = [x.arranged(x.layout.with_new_axes([0])) for x in outputs]
    finish = shifted(finish, len(partials), 0)
    _reduce(plan, (split.parts, *kept.shape), (0,), again, finish, [*partials, *inputs], outputs)


def _add_pass(
    generator: Generator,
    accumulator: Accumulator,
    columns: bool,
    split: _Split,
    finish: Sequence[Expr],
    part_stride: int,
    reach: int = 0,
) -> None:
    shift = " + part * part_stride"
    # The finish comes first: it runs outside the row loop, and must not use that loop's variables.
    snippets = {"start": generator.hoisted([*accumulator.fields, *finish], START)}
    if columns:
        snippets["finish"] = generator.stores(finish, "a", shift)
    else:
        snippets["finish"] = generator.store_scalars(dict(enumerate(finish)), "a", shift)
    snippets["finish"] = generator.outside_rows(finish) + snippets["finish"]
    snippets = generator.loops(accumulator.fields) | snippets
    code, values = generator.per_column(accumulator.fields)
    snippets["element"] = code + accumulator.value(values, generator.width, not columns)
    snippets["accumulator"] = accumulator.code(generator.width)
    _, rows, cols = generator.space.counts
    if generator.plan.family == "gpu":
        defines: dict[str, int] = {"ONE_ROW": not columns and rows == 1}
    elif columns:
        # Short rows are one stream of memory. Long ones are a stream each, and share cache sets.
        band, ahead = (8, 8192) if cols < _LONG_ROW else (4, 1024)
        defines = {"TASK_VECTORS": generator.plan.tuning.task_vectors, "BAND": band}
        defines |= generator.stream_defines(ahead)
    else:
        defines = generator.stream_defines()
    for fixed, groups in split.launches:
        generator.add_kernel(
            "reduce_columns.cl" if columns else "reduce_rows.cl", "reduce", snippets,
            [*fixed, part_stride], groups,
            group=split.group, defines=defines, also=accumulator.combined, reach=reach,
        )  # fmt: skip


def _split(generator: Generator, accumulator: Accumulator, columns: bool, most: int) -> _Split:
    """Divide the work into at most `most` parts."""
    if generator.plan.family == "gpu":
        return _split_for_gpu(generator, accumulator, columns, most)
    plan, counts = generator.plan, generator.space.counts
    planes, rows, cols = (max(count, 1) for count in counts)
    tasks = task_count(plan, planes * rows * cols * cost_of(accumulator.fields))
    task_planes = ceil_div(planes, tasks)
    # A second pass costs a launch, so split a plane only when the cores need it.
    wanted = 1 if planes >= min(tasks, plan.bank.units) else ceil_div(tasks, planes)
    if columns:
        widest = plan.tuning.task_vectors * generator.width
        pieces = ceil_div(rows, _LONGEST_COLUMN_TASK)
        if pieces == 1 and cols >= 128 * plan.bank.units:
            wanted, widest = (
                1,
                min(widest, round_up(ceil_div(cols, min(wanted, plan.bank.units)), 64)),
            )
        task_cols = min(widest, round_up(cols, 16))
        pieces = max(pieces, min(ceil_div(wanted, ceil_div(cols, task_cols)), ceil_div(rows, 16)))
        task_rows = ceil_div(rows, min(pieces, most))
        parts = ceil_div(rows, task_rows)
    else:
        longest = min(_LONGEST_ROW_TASK * generator.width // 16, 2048 * cols)
        pieces = min(max(wanted, ceil_div(rows * cols, longest)), most)
        task_rows = ceil_div(rows, pieces)
        task_cols = round_up(ceil_div(cols, max(pieces // rows, 1)), 64)
        parts = ceil_div(rows, task_rows) * ceil_div(cols, task_cols)
    grid = ceil_div(cols, task_cols), ceil_div(rows, task_rows), ceil_div(planes, task_planes)
    return _Split(parts, [([*counts, task_planes, task_rows, task_cols], grid)])


def _split_for_gpu(
    generator: Generator, accumulator: Accumulator, columns: bool, most: int
) -> _Split:
    plan, width = generator.plan, generator.width
    planes, rows, cols = generator.space.counts
    group = plan.group_size(plan.tuning.reduce_group, accumulator.nbytes(width if columns else 1))
    row_vectors = max(ceil_div(cols, width), 1)
    full = plan.bank.units * plan.tuning.reduce_groups_per_unit
    if columns:
        results, length = planes * row_vectors, rows
        team = min(max(group // power_of_two(results), group // 32, 1), power_of_two(rows))
        if 4 * results >= full * group:  # The columns fill the device, so short sums need no tree.
            team = min(team, power_of_two(ceil_div(rows, 64)))
    else:
        results, length = planes, rows * ceil_div(cols, width)
        team = min(group, power_of_two(ceil_div(length, 4)))
    # Split to fill the device, or to keep each work-item's run short and so accurate.
    filling = min(full // ceil_div(results, group // team), length // (team * 16))
    # A second launch costs as much as some waits for memory, so a short sum gets one big team.
    biggest = min(group // 2 if columns else group, power_of_two(length))
    if filling > 1 and length <= _MOST_WAITS * biggest:
        team, filling = max(team, min(biggest, power_of_two(ceil_div(length, 8)))), 1
    parts = max(1, min(most, max(filling, ceil_div(length, team * 512))))
    each = max(ceil_div(length, parts), 1)
    parts = max(ceil_div(length, each), 1)
    sizes = [rows, cols, row_vectors] if columns else [cols, row_vectors, length]

    def launches() -> Iterator[tuple[list[object], Sequence[int]]]:
        fields = accumulator.fields
        for part, last in element_spans(plan, parts, results * each * width, fields):
            for first, stop in element_spans(plan, results, (last - part) * each * width, fields):
                groups = max(1, min(ceil_div(stop - first, group // team), full))
                yield [*sizes, each, np.int32(team), part, first, stop], (groups, last - part)

    return _Split(parts, launches(), group)
