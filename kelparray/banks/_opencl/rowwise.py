"""Planning softmax, layer normalisation and their kin as one kernel."""

from typing import Any

import numpy as np

from ..._core.dtypes import INT64
from ..._core.expr import Expr, result_of
from ..._core.operations import Rowwise
from .accumulator import Accumulator
from .codegen import PLANE, ROW, START, Generator
from .launch import Builder, ceil_div, power_of_two
from .map import cost_of, grid_groups, task_count
from .programs import expand
from .reduce import running
from .space import make_space, merged, strides_of

# Longer rows leave the cache, and are better shared out, and more accurate, in separate passes.
_LONGEST_ROW = 2**16


def plan_rowwise(plan: Builder, op: Rowwise) -> Any:
    """One kernel in which each row stays with one task or team."""
    shape, last = op.shape, len(op.shape) - 1
    if not 1 < shape[-1] <= _LONGEST_ROW or any(t.value.dtype.kind == "c" for t in op.terms):
        return NotImplemented
    along = Expr("position", INT64, (), last)
    stages = [Accumulator([running(term, along)], str(i)) for i, term in enumerate(op.terms)]
    exprs = [*(field for stage in stages for field in stage.fields), *op.outputs]
    strides = strides_of(exprs, plan.inputs, shape)
    strides |= {("output", i): x.layout.strides_in(shape) for i, x in enumerate(plan.outputs)}
    space = make_space(
        [], merged(shape, strides, range(last)), merged(shape, strides, [last]), strides
    )
    results = {
        result_of(i, term.dtype): (f"total{i}.f{stages[i].answers[0]}", ROW)
        for i, term in enumerate(op.terms)
    }
    generator = Generator(plan, space, exprs, plan.inputs, plan.outputs, results)
    width = generator.width

    snippets = {
        "start": generator.hoisted(exprs, START),
        "plane": generator.offsets(PLANE) + generator.hoisted(exprs, PLANE),
        "accumulators": "".join(stage.code(width) for stage in stages),
        "trees": "".join(f"local Total{i} tree{i}[GROUP];\n" for i in range(len(stages))),
        "stages": generator.offsets(ROW),
    }
    for i, stage in enumerate(stages):
        row = generator.hoisted(stage.fields, ROW)
        code, values = generator.per_column(stage.fields)
        pieces = {"row": row, "element": code + stage.value(values, width, True)}
        body = expand(f'#include "{plan.family}/rowwise_stage.cl"', pieces)
        snippets["stages"] += f"#define STAGE(name) name##{i}\n{body}#undef STAGE\n"
    full = [i for i, x in enumerate(plan.outputs) if x.layout.shape == shape]
    snippets["row"] = generator.hoisted(op.outputs, ROW)
    code, values = generator.per_column([op.outputs[i] for i in full])
    snippets["element"] = code + "".join(map(generator.store, full, values))
    per_row = {i: output for i, output in enumerate(op.outputs) if i not in full}
    snippets["finish"] = generator.store_scalars(per_row, "b")

    _, rows, cols = space.counts
    if plan.family == "cpu":
        each = ceil_div(rows, task_count(plan, rows * max(cols, 16) * cost_of(exprs) * len(stages)))
        group, share, groups = 1, each, ceil_div(rows, each)
    else:
        group = plan.group_size(plan.tuning.reduce_group, sum(s.nbytes(1) for s in stages))
        team = min(group, power_of_two(ceil_div(cols, 2 * width)))
        share, groups = np.int32(team), grid_groups(plan, ceil_div(rows, group // team))  # type: ignore[assignment]
    combined = [node for stage in stages for node in stage.combined]
    generator.add_kernel(
        "rowwise.cl", "rowwise", snippets, [rows, cols, share], [groups], group=group, also=combined
    )
    return None
