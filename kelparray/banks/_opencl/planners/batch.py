"""Planning many runs of one map, such as an optimizer's updates, as few launches."""

from collections.abc import Sequence
from typing import Any

from ...._core import Batch, Map, inputs_read, walk
from ..._decompose import runs_of
from ..._plan import Operand
from ..codegen import MOST_ARGUMENT_BYTES, MOST_ARGUMENTS, Axis, Generator, make_space
from ..driver import Builder, ceil_div, round_up
from .map import cost_of, grid_groups, task_count


def plan_batch(plan: Builder, op: Batch) -> Any:
    """Runs whose operands are all laid out alike are flat, and share kernels."""
    nodes = walk(op.map.outputs)
    if any(node.op in ("position", "load") for node in nodes):
        return NotImplemented
    used = inputs_read(op.map.outputs)
    flat: list[tuple[Map, list[Operand]]] = []
    for run, inputs, outputs in runs_of(plan, op):
        first, operands = outputs[0].layout, [*inputs, *outputs]
        alike = {x.layout.strides_in(first.shape) for x in operands} == {
            first.strides_in(first.shape)
        }
        if (
            alike
            and first.dense
            and len(used) == len(inputs)
            and all(x.layout.aligned for x in operands)
        ):
            flat.append((run, [x.view((first.size,), (1,)) for x in operands]))
        else:
            plan.run(run, inputs, outputs)
    if flat:
        numbers = sum(max(node.dtype.itemsize, 4) for node in nodes if node.op == "scalar")
        shared = 16 * sum(node.op == "checked" for node in nodes) + 16 * len(flat[0][1]) + 32
        by_bytes = (MOST_ARGUMENT_BYTES - shared) // (16 * len(flat[0][1]) + numbers + 20)
        count = 2 * len(flat[0][1]) + sum(node.op == "scalar" for node in nodes) + 2
        most = max(1, min(by_bytes, (MOST_ARGUMENTS - 4) // count))
        each = ceil_div(len(flat), ceil_div(len(flat), most))
        for start in range(0, len(flat), each):
            _add_kernel(plan, *zip(*flat[start : start + each], strict=True))
    return None


def _add_kernel(plan: Builder, maps: Sequence[Map], runs: Sequence[list[Operand]]) -> None:
    op = maps[0]
    scalars = [[node for node in walk(run.outputs) if node.op == "scalar"] for run in maps]
    count = len(runs[0]) - len(op.outputs)
    names: list[Any] = [("input", i) for i in range(count)]
    names += [("output", i) for i in range(len(op.outputs))]
    strides = dict.fromkeys(names, (1,))
    space = make_space([], [], [Axis(2**20, dict.fromkeys(names, 1))], strides)
    generator = Generator(plan, space, op.outputs, runs[0][:count], runs[0][count:])
    sizes = [run[0].layout.size for run in runs]
    if plan.family == "cpu":
        group, tasks = 1, task_count(plan, sum(sizes) * cost_of(op.outputs))
    else:
        group = plan.group_size(plan.tuning.map_group)
        tasks = grid_groups(plan, ceil_div(sum(sizes), 4 * group))
    task_cols = round_up(ceil_div(sum(sizes), tasks), max(64, 4 * group))

    # From the last run back: the first whose start this task has reached is its own.
    starts = [sum(ceil_div(size, task_cols) for size in sizes[:i]) for i in range(len(runs) + 1)]
    choices = []
    for i in range(len(runs) - 1, 0, -1):
        first, size = (
            generator.argument(f"first{i}", starts[i]),
            generator.argument(f"size{i}", sizes[i]),
        )
        pointers = "".join(
            f"{generator.pointer(name)} = q{k} + r{k}; "
            for k, name in enumerate(names, (i - 1) * len(names))
        )
        pointers += "".join(
            f"{generator.scalar(own)} = {generator.scalar(other)}; "
            for own, other in zip(scalars[0], scalars[i], strict=True)
        )
        choices.append(f"if (task >= {first}) {{ {pointers}cols = {size}; task -= {first}; }}")
    snippets = generator.loops(op.outputs) | {"element": generator.stores(op.outputs)}
    # Values that are the same everywhere depend on the run's scalars, so they follow the choice.
    snippets |= {"start": "", "select": "\nelse ".join(choices) + snippets["start"]}
    generator.add_kernel(
        "batch.cl", "batch", snippets,
        [sizes[0], task_cols], [starts[-1]],
        group=group, reach=max(sizes), more=[x for run in runs[1:] for x in run],
    )  # fmt: skip
