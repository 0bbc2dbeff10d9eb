"""Planning scatters. The result never depends on how the work was scheduled."""

from typing import Any

from ...._core import (
    INT64,
    UINT32,
    CheckedScatter,
    Map,
    Reduce,
    Scatter,
    Sort,
    Term,
    computed_as,
    input_of,
    is_integer,
    is_widened,
    result_of,
    scalar,
    symbol,
    where,
)
from ..._plan import Operand
from ..codegen import ctext
from ..driver import Builder, ceil_div, round_up
from .map import grid_groups, task_count, zeroed
from .scatter_atomic import add_by_atomics, last_entries
from .scatter_table import Table, as_table, options_for

_CPU_SHORTEST_OWNED_ROW = 16  # Passing over another task's entry costs as much as this many values.
_CPU_FEWEST_APART = 2**18  # With fewer entries, three more launches cost what sharing them saves.
_CPU_ENTRIES_PER_TOTAL = 8
_GPU_CHUNK = 32


def _count_apart(plan: Builder, table: Table) -> bool:
    """Add kernels that give each task its own totals, if that suits, and say whether it does.

    It is for integers, whose sum is the same in any order.
    """
    (entries, cols), (rows, _) = table.values.layout.shape, table.out.layout.shape
    dtype, spacing = table.out.layout.dtype, round_up(rows, 64)  # No two share a cache line.
    tasks = min(task_count(plan, entries), entries // (_CPU_ENTRIES_PER_TOTAL * spacing))
    if cols != 1 or tasks < 2 or entries < _CPU_FEWEST_APART or not is_integer(dtype):
        return False
    own, each = zeroed(plan, dtype, tasks * spacing), ceil_div(entries, tasks)
    part = table._replace(out=own.view((rows, 1), (1, 0)))
    fixed = [*table.checks(plan), *part.sizes, 1, each, 1, spacing]
    options = options_for(plan, part._replace(out=own), True)
    plan.kernel("cpu/scatter.cl", "scatter", part.operands[:2], [own], fixed, [1, tasks], **options)
    sums, (a, b) = plan.temporary(dtype, (rows, 1)), (symbol(input_of(i, dtype)) for i in (0, 1))
    total = Reduce((tasks, rows, 1), (0,), (Term("sum", a.expr),), (result_of(0, dtype),))
    plan.run(total, [own.view((tasks, rows, 1), (spacing, 1, 0))], [sums])
    plan.run(Map(((a + b).expr,)), [table.out, sums], [table.out])
    return True


def _plan_cpu(plan: Builder, table: Table, adds: bool, unique: bool) -> None:
    if adds and not unique and _count_apart(plan, table):
        return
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
        table.operands[:2],
        [table.out],
        [*table.checks(plan), *table.sizes, task_cols, task_entries, int(table.by_column), 0],
        [ceil_div(cols, task_cols), ceil_div(entries, task_entries), owners],
        **options_for(plan, table, adds),
    )


def _sorted(plan: Builder, table: Table) -> tuple[Operand, Operand]:
    """The index in order, and where each of its entries was."""
    index, rows = table.index_vector, table.out.layout.shape[0]
    shape = index.layout.shape
    if shape[0] >= plan.tuning.radix_elements and rows < 2**32:  # Each byte of a key costs a pass.
        row, limit = symbol(input_of(0, INT64)), scalar(-1, int)
        short = where((row >= 0) & (row < limit), row, limit).astype(UINT32)
        keys = plan.temporary(UINT32, shape)
        plan.run(Map((short.expr,)), [index], [keys], [rows])
        index = keys
    ordered, order = plan.temporary(index.layout.dtype, shape), plan.temporary(INT64, shape)
    plan.run(Sort(False, True, True), [index], [ordered, order])
    return ordered, order


def _plan_gpu(plan: Builder, table: Table, adds: bool, unique: bool) -> Any:
    index = order = table.index_vector
    atomics = plan.family == "gpu" and not unique
    if atomics and adds and add_by_atomics(plan, table):
        return None
    last = last_entries(plan, table) if atomics and not adds else None
    if not unique and last is None:
        if table.message:
            return NotImplemented
        index, order = _sorted(plan, table)
    if adds and not unique:
        return _plan_gpu_sums(plan, table._replace(index_vector=index), order)
    options = options_for(
        plan, table, adds,
        SORTED=not unique and last is None, BY_LAST=last is not None, ROW=_c_type(index),
    )  # fmt: skip
    for first, stop in plan.element_spans(table.values.layout.size, 4):
        plan.kernel(
            "gpu/scatter_each.cl",
            "scatter_each",
            [index, last or order, table.values],
            [table.out],
            [*table.checks(plan), *table.sizes, int(table.by_column), first, stop],
            [grid_groups(plan, ceil_div(stop - first, options["group"]))],
            **options,
        )
    return None


def _c_type(x: Operand) -> str:
    return ctext.stored_type(x.layout.dtype)


def _plan_gpu_sums(plan: Builder, table: Table, order: Operand) -> None:
    whole, cols = table, table.out.layout.shape[1]
    total = computed_as(table.out.layout.dtype)  # A bool's Total is one byte, as a bool is.
    while True:
        chunks = ceil_div(table.index_vector.layout.size, _GPU_CHUNK)
        carried = plan.temporary(INT64, (chunks,)), plan.temporary(total, (chunks, cols))
        options = options_for(
            plan, whole, True,
            FIRST_PASS=table is whole, CHUNK=_GPU_CHUNK, ROW=_c_type(table.index_vector),
        )  # fmt: skip
        for first, stop in plan.element_spans(chunks * cols, 4 * _GPU_CHUNK):
            plan.kernel(
                "gpu/scatter_sum.cl",
                "scatter_sum",
                [table.index_vector, order, table.values],
                [table.out, *carried],
                [*table.sizes, chunks, first, stop],
                [grid_groups(plan, ceil_div(stop - first, options["group"]))],
                **options,
            )
        if chunks == 1:
            return
        table = Table(*carried, table.out)


def plan_checked_scatter(plan: Builder, op: CheckedScatter) -> Any:
    """Add kernels that check each index as they use it, unless the indices must be sorted."""
    if plan.outputs[0].layout.ndim != 1:
        return NotImplemented
    return plan_scatter(plan, Scatter(op.mode, 1, False), op.message)


def plan_scatter(plan: Builder, op: Scatter, message: str = "") -> Any:
    """Add the kernels for `op`."""
    if not plan.inputs[0].layout.size:
        return None
    adds, entries = op.mode == "add", plan.inputs[0].layout.size
    values = plan.inputs[1].layout.strides_in((entries, *plan.outputs[0].layout.shape[op.rank :]))
    # If all entries set the same values, it does not matter which comes last.
    unique = op.unique or entries == 1 or (not adds and values[0] == 0)
    # Adding into 16-bit floats would round after every entry, and a long sum would stall.
    stalls = adds and not unique and is_widened(plan.outputs[0].layout.dtype)
    in_order = plan.family == "cpu" and not stalls
    table = as_table(plan, op.rank)._replace(message=message)
    return (_plan_cpu if in_order else _plan_gpu)(plan, table, adds, unique)
