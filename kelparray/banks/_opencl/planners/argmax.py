"""Planning the cpu family's own kernel for an argmax or argmin along long rows."""

import math

from ...._core import INT64, Reduce, input_of, is_widened, kind_of, reshaped, result_of
from ..codegen import bits_type, ctext
from ..driver import Builder, ceil_div, round_up
from .map import task_count

_SHORTEST_ROW = 2**14
_BLOCK = 512


def plan_long_argmax(plan: Builder, op: Reduce) -> bool:
    """Add the kernels for `op` if it is just such a search, and say whether it is."""
    if plan.family != "cpu" or len(op.terms) != 1 or op.outputs != (result_of(0, INT64),):
        return False
    (kind, value), out = op.terms[0], plan.outputs[0]
    if not kind.startswith("arg") or value is not input_of(0, value.dtype):
        return False
    x, dtype, kept = plan.inputs[0], value.dtype, len(op.shape) - len(op.axes)
    rows, length = math.prod(op.shape[:kept]), math.prod(op.shape[kept:])
    if length < _SHORTEST_ROW or kind_of(dtype) not in "iuf" or is_widened(dtype):
        return False
    if op.axes[0] != kept or x.layout.shape != op.shape or not out.layout.contiguous:
        return False
    table = reshaped(x.layout, (rows, length))
    if table is None or table.strides[1] != 1:
        return False

    part = round_up(ceil_div(length, ceil_div(task_count(plan, rows * length // 4), rows)), _BLOCK)
    parts, element = ceil_div(length, part), ctext.stored_type(dtype)
    found = out if parts == 1 else plan.temporary(INT64, (rows, parts))
    defines = {"WIDTH": 16, "BEATS": ">" if kind == "argmax" else "<"}
    defines["MASK"] = f"{bits_type(dtype.itemsize)[1:]}16"
    prelude = f"{ctext.prelude([], [dtype], 'cpu', 16)}\n#define ELEMENT {element}"
    steps = [("search_parts", [x], found, [length, table.strides[0], part], [parts, rows])]
    if parts > 1:
        steps.append(("join_parts", [x, found], out, [table.strides[0], parts], [rows]))
    for name, reads, target, fixed, groups in steps:
        plan.kernel(
            "cpu/argmax.cl", name, reads, [target], fixed, groups, defines=defines, prelude=prelude
        )
    return True
