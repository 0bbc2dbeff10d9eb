"""Planning scatters. The result never depends on how the work was scheduled."""

import math
from typing import Any, NamedTuple

from ...._core import (
    BOOL,
    FLOAT16,
    INT64,
    UINT8,
    Map,
    Scatter,
    Sort,
    Symbol,
    cast,
    collapse,
    computed_as,
    input_of,
    position,
    reshaped,
    scalar,
    symbol,
    where,
)
from ..._plan import Operand
from ..codegen import arithmetic, bits_type, contiguous
from ..driver import Builder, ceil_div
from .map import grid_groups, task_count

_CPU_SHORTEST_OWNED_ROW = 16  # Passing over another task's entry costs as much as this many values.
_GPU_CHUNK = 32


class _Table(NamedTuple):
    """A scatter with a contiguous index, and with rows and columns for the values and output."""

    index_vector: Operand
    values: Operand
    out: Operand

    @property
    def sizes(self) -> list[int]:
        """The arguments that kernels/scatter.cl calls SCATTER_SIZES."""
        values, out = self.values.layout, self.out.layout
        return [values.shape[0], *out.shape, *values.strides, *out.strides]

    @property
    def by_column(self) -> bool:
        """Whether the output's columns, and not its rows, lie along memory."""
        row, col = self.out.layout.strides
        return self.out.layout.shape[1] == 1 or abs(row) < abs(col)


def _offset(flat: Symbol, rank: int, numbers: Any) -> Symbol:
    """The offset of a flat position. `numbers` yields lengths and strides, fastest axis first."""
    offset: Any = 0
    for _ in range(rank):
        length, stride = next(numbers), next(numbers)
        offset, flat = offset + flat % length * stride, flat // length
    return symbol(offset)


def _as_table(plan: Builder, rank: int) -> _Table:
    (index, values), out = plan.inputs, plan.outputs[0]
    entries, layout = index.layout.size, out.layout
    rest = layout.shape[rank:]
    spread = values.layout.strides_in((entries, *rest))
    leading, (steps,) = collapse(layout.shape[:rank], [layout.strides[:rank]])
    lengths, (out_steps, value_steps) = collapse(rest, [layout.strides[rank:], spread[1:]])
    cols, out_col, value_col = (
        (lengths[-1], out_steps[-1], value_steps[-1]) if lengths else (1, 0, 0)
    )
    if len(leading) <= 1 and len(lengths) <= 1:
        values = values.view((entries, cols), (spread[0], value_col))
        out = out.view((math.prod(leading), cols), (steps[0] if steps else 0, out_col))
        return _Table(contiguous(plan, index), values, out)

    # The rows are unevenly spaced. Make each an entry, whose index is its offset in memory.
    each = math.prod(lengths[:-1])
    values = values.view((entries, *lengths), (spread[0], *value_steps))
    if reshaped(values.layout, (entries * each, cols)) is None:
        values = contiguous(plan, values)
    axes = [*zip(leading, steps, strict=True)][::-1]
    axes += [*zip(lengths[:-1], out_steps, strict=False)][::-1]
    low = sum(min(step, 0) * (length - 1) for length, step in axes)
    span = sum(abs(step) * (length - 1) for length, step in axes) + 1
    numbers = [math.prod(leading), low, *(number for axis in axes for number in axis)]
    given = (scalar(-1 - i, int) for i in range(len(numbers)))
    flat, limit, lowest = symbol(input_of(0, INT64)), next(given), next(given)
    offset = _offset(flat, len(leading), given) + _offset(position(1), len(lengths[:-1]), given)
    offsets = plan.temporary(INT64, (entries, each))
    value = where((flat >= 0) & (flat < limit), offset - lowest, -1).expr
    plan.run(Map((value,)), [index.arranged(index.layout.with_new_axes([1]))], [offsets], numbers)
    return _Table(
        offsets.reshaped((entries * each,)),
        values.reshaped((entries * each, cols)),
        out.view((span, cols), (1, out_col), low),
    )


def _options(plan: Builder, table: _Table, adds: bool, **defines: Any) -> dict[str, Any]:
    """The keywords that every scatter kernel is added with."""
    dtype = table.out.layout.dtype
    prelude = f"typedef {bits_type(dtype.itemsize)} Element;"
    if adds:
        value = cast(input_of(0, dtype), UINT8 if dtype == BOOL else computed_as(dtype))
        prelude = arithmetic("max" if dtype == BOOL else "sum", value, dtype, dtype)
        prelude += "\ntypedef Source Element;"
    return {
        "group": 1 if plan.family == "cpu" else plan.group_size(plan.tuning.map_group),
        "index": plan.index_type(table, table.values.layout.size),
        "defines": {"ADDS": adds, **defines},
        "prelude": prelude,
    }


def _plan_cpu(plan: Builder, table: _Table, adds: bool, unique: bool) -> None:
    entries, cols = table.values.layout.shape
    tasks = task_count(plan, entries * cols)
    task_cols, task_entries, owners = cols, entries, 1
    if (table.by_column and cols >= tasks) or entries < tasks:
        task_cols = ceil_div(cols, tasks)
    elif unique:
        task_entries = ceil_div(entries, tasks)
    elif table.by_column:
        task_cols = 1
    elif cols >= _CPU_SHORTEST_OWNED_ROW:
        owners = min(tasks, plan.bank.units)
    plan.kernel(
        "cpu/scatter.cl",
        "scatter",
        table[:2],
        [table.out],
        [*table.sizes, task_cols, task_entries, int(table.by_column)],
        [ceil_div(cols, task_cols), ceil_div(entries, task_entries), owners],
        **_options(plan, table, adds),
    )


def _plan_gpu(plan: Builder, table: _Table, adds: bool, unique: bool) -> None:
    index = order = table.index_vector
    if not unique:
        index, order = (plan.temporary(INT64, index.layout.shape) for _ in range(2))
        plan.run(Sort(False, True, True), [table.index_vector], [index, order])
    if adds and not unique:
        return _plan_gpu_sums(plan, table._replace(index_vector=index), order)
    options = _options(plan, table, adds, SORTED=not unique)
    return plan.kernel(
        "gpu/scatter_each.cl",
        "scatter_each",
        [index, order, table.values],
        [table.out],
        [*table.sizes, int(table.by_column)],
        [grid_groups(plan, ceil_div(table.values.layout.size, options["group"]))],
        **options,
    )


def _plan_gpu_sums(plan: Builder, table: _Table, order: Operand) -> None:
    first, cols = table, table.out.layout.shape[1]
    total = computed_as(table.out.layout.dtype)  # A bool's Total is one byte, as a bool is.
    while True:
        chunks = ceil_div(table.index_vector.layout.size, _GPU_CHUNK)
        carried = plan.temporary(INT64, (chunks,)), plan.temporary(total, (chunks, cols))
        options = _options(plan, first, True, FIRST_PASS=table is first, CHUNK=_GPU_CHUNK)
        plan.kernel(
            "gpu/scatter_sum.cl",
            "scatter_sum",
            [table.index_vector, order, table.values],
            [table.out, *carried],
            [*table.sizes, chunks],
            [grid_groups(plan, ceil_div(chunks * cols, options["group"]))],
            **options,
        )
        if chunks == 1:
            return
        table = _Table(*carried, table.out)


def plan_scatter(plan: Builder, op: Scatter) -> None:
    """Add the kernels for `op`."""
    if not plan.inputs[0].layout.size:
        return
    adds, entries = op.mode == "add", plan.inputs[0].layout.size
    values = plan.inputs[1].layout.strides_in((entries, *plan.outputs[0].layout.shape[op.rank :]))
    # If all entries set the same values, it does not matter which comes last.
    unique = op.unique or entries == 1 or (not adds and values[0] == 0)
    # Adding into float16 memory would round after every entry, and a long sum would stall.
    stalls = adds and not unique and plan.outputs[0].layout.dtype == FLOAT16
    in_order = plan.family == "cpu" and not stalls
    (_plan_cpu if in_order else _plan_gpu)(plan, _as_table(plan, op.rank), adds, unique)
