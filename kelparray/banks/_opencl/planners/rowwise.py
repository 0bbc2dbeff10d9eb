"""Planning softmax, layer normalisation and their kin as one kernel."""

from typing import Any

import numpy as np

from ...._core import INT64, Expr, Rowwise, is_complex, result_of
from ..codegen import PLANE, ROW, START, Accumulator, Generator, make_space, merged, strides_of
from ..driver import Builder, ceil_div, expand, power_of_two
from .map import cost_of, element_spans, grid_groups, task_count
from .reduce import running

# Longer rows leave the cache, and are better shared out, and more accurate, in separate passes.
_LONGEST_ROW = 2**16
_COALESCED_ITEMS = 8


def plan_rowwise(plan: Builder, op: Rowwise) -> Any:
    """One kernel in which each row stays with one task or team."""
    shape, last = op.shape, len(op.shape) - 1
    if not 1 < shape[-1] <= _LONGEST_ROW or any(is_complex(t.value.dtype) for t in op.terms):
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
    combined = [node for stage in stages for node in stage.combined]
    if plan.family == "cpu":
        each = ceil_div(rows, task_count(plan, rows * max(cols, 16) * cost_of(exprs) * len(stages)))
        groups = [ceil_div(rows, each)]
        generator.add_kernel(
            "rowwise.cl", "rowwise", snippets, [rows, cols, each], groups,
            defines=generator.stream_defines(), also=combined,
        )  # fmt: skip
        return None
    tree_bytes = sum(stage.nbytes(1) for stage in stages)
    group = plan.group_size(plan.tuning.reduce_group, tree_bytes)
    # Every doubling of a team adds a barrier to each stage, so where there are rows enough to
    # fill the device, each work-item takes more of its row.
    plenty = rows * cols >= 8 * width * group * grid_groups(plan, 2**30) // 4
    narrowest = min(_COALESCED_ITEMS, power_of_two(ceil_div(cols, 2 * width)))
    team = min(group, max(narrowest, power_of_two(ceil_div(cols, (8 if plenty else 2) * width))))
    for first, stop in element_spans(plan, rows, cols * (len(stages) + 1), exprs):
        generator.add_kernel(
            "rowwise.cl", "rowwise", snippets, [first, stop, cols, np.int32(team)],
            [grid_groups(plan, ceil_div(stop - first, group // team))], group=group, also=combined,
        )  # fmt: skip
    return None
