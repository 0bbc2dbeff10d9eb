"""Any scatter as rows of values for rows of an output, which is what its kernels take."""

import math
from typing import Any, NamedTuple

from ...._core import (
    BOOL,
    INT64,
    UINT8,
    Map,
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
from ..driver import Builder


class Table(NamedTuple):
    """A scatter with a contiguous index, and with rows and columns for the values and output."""

    index_vector: Operand
    values: Operand
    out: Operand
    message: str = ""  # If there is one, the index is as a CheckedScatter takes it.

    @property
    def operands(self) -> list[Operand]:
        """The three arrays."""
        return [self.index_vector, self.values, self.out]

    def checks(self, plan: Builder) -> list[Any]:
        """The arguments that kernels/scatter.cl calls CHECKS."""
        return [plan.bank.status, plan.bank.message_number(self.message)] if self.message else []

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


def as_table(plan: Builder, rank: int) -> Table:
    """The plan's operands as a table. Its output has `rank` indexed axes."""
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
        return Table(contiguous(plan, index), values, out)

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
    return Table(
        offsets.reshaped((entries * each,)),
        values.reshaped((entries * each, cols)),
        out.view((span, cols), (1, out_col), low),
    )


def options_for(plan: Builder, table: Table, adds: bool, **defines: Any) -> dict[str, Any]:
    """The keywords that every scatter kernel is added with."""
    dtype = table.values.layout.dtype
    prelude = f"typedef {bits_type(dtype.itemsize)} Element;"
    if adds:
        value = cast(input_of(0, dtype), UINT8 if dtype == BOOL else computed_as(dtype))
        prelude = arithmetic("max" if dtype == BOOL else "sum", value, dtype, dtype)
        prelude += "\ntypedef Source Element;"
    return {
        "group": 1 if plan.family == "cpu" else plan.group_size(plan.tuning.map_group),
        "index": plan.index_type(table.operands, table.values.layout.size),
        "defines": {"ADDS": adds, "CHECKED": bool(table.message), **defines},
        "prelude": prelude,
    }
