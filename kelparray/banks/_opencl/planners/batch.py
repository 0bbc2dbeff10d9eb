"""Planning many runs of one operation, such as an optimizer's updates, as few launches."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...._core import Batch, Map, Operation, inputs_read, walk
from ..._decompose import runs_of
from ..._plan import Operand
from ..codegen import MOST_ARGUMENT_BYTES, MOST_ARGUMENTS, Axis, Generator, make_space
from ..driver import Builder, ceil_div, round_up
from .map import cost_of, grid_groups, task_count
from .repeat import in_launches, plan_repeated

_Run = tuple[Any, list[Operand]]  # An operation, and its inputs and outputs.


def plan_batch(plan: Builder, op: Batch) -> None:
    """Maps over flat arrays share kernels whatever their sizes; other runs do if they are alike."""
    count, nodes = len(plan.inputs) // op.runs, walk(op.op.outputs)
    may_be_flat = (
        type(op.op) is Map
        and not any(node.op in ("position", "load") for node in nodes)
        and len(inputs_read(op.op.outputs)) == count
    )
    flat: dict[object, list[_Run]] = defaultdict(list)
    alike: dict[tuple[Operation, object], list[list[Operand]]] = defaultdict(list)
    for run, inputs, outputs in runs_of(plan, op):
        first, operands = outputs[0].layout, [*inputs, *outputs]
        if not first.size:
            continue
        if may_be_flat and first.dense and _in_one_order(operands):
            kind = all(x.layout.aligned for x in operands)
            flat[kind].append((run, [_flat(x, first.size, kind) for x in operands]))
        else:
            alike[run, tuple(x.layout for x in operands)].append(operands)
    for (run, _), sets in alike.items():
        plan_repeated(plan, run, sets, count)

    numbers = [max(node.dtype.itemsize, 4) for node in nodes if node.op == "scalar"]
    operands_each = count + len(op.op.outputs) - len(op.updates)
    # The first run has all of its parameters. Sizes go into a table when there is no room.
    first_arguments = 2 * (count + len(op.op.outputs)) + len(numbers) + 5
    arguments = 2 * operands_each + len(numbers) * bool(op.scalars)
    most = 1 + (min(MOST_ARGUMENTS, MOST_ARGUMENT_BYTES // 8) - first_arguments) // arguments
    most = max(most - any(size > 8 for size in numbers) * most // 2, 1)
    for runs in flat.values():
        for members, slots in in_launches(runs, most):
            if len(members) == 1:
                plan.run(members[0][0], members[0][1][:count], members[0][1][count:])
            else:
                _add_kernel(plan, op, members, slots)


def _in_one_order(operands: Sequence[Operand]) -> bool:
    shape = operands[-1].layout.shape
    return len({x.layout.strides_in(shape) for x in operands}) == 1


def _flat(x: Operand, size: int, aligned: bool) -> Operand:
    return x.arranged(x.layout.with_axes((size,), (1,)).at(not aligned))


def _add_kernel(plan: Builder, batch: Batch, members: Sequence[_Run], slots: int) -> None:
    """One launch, of a kernel with room for `slots` runs. Those left over have no elements."""
    sizes = [run[0].layout.size for _, run in members] + [0] * (slots - len(members))
    maps, runs = zip(*members, *[members[-1]] * (slots - len(members)), strict=True)
    op = maps[0]
    scalars = [[node for node in walk(run.outputs) if node.op == "scalar"] for run in maps]
    count = len(runs[0]) - len(op.outputs)
    names: list[Any] = [("input", i) for i in range(count)]
    names += [("output", i) for i in range(len(op.outputs))]
    # An array that is updated in place is passed once.
    homes = list(range(len(names)))
    for output, index in enumerate(batch.updates, count):
        homes[index] = output
    passed = sorted(set(homes))
    strides = dict.fromkeys(names, (1,))
    space = make_space([], [], [Axis(2**20, dict.fromkeys(names, 1))], strides)
    generator = Generator(plan, space, op.outputs, runs[0][:count], runs[0][count:])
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
            for name, home in zip(names, homes, strict=True)
            for k in [(i - 1) * len(passed) + passed.index(home)]
        )
        pointers += "".join(
            f"{generator.scalar(own)} = {generator.scalar(other)}; "
            for own, other in zip(scalars[0], scalars[i], strict=True)
            if own is not other
        )
        choices.append(f"if (task >= {first}) {{ {pointers}cols = {size}; task -= {first}; }}")
    snippets = generator.loops(op.outputs) | {"element": generator.stores(op.outputs)}
    # Values that are the same everywhere depend on the run's scalars, so they follow the choice.
    snippets |= {"start": "", "select": "\nelse ".join(choices) + snippets["start"]}
    generator.add_kernel(
        "batch.cl", "batch", snippets,
        [sizes[0], task_cols], [starts[-1]],
        group=group, reach=max(sizes),
        more=[(run[k], k >= count) for run in runs[1:] for k in passed],
    )  # fmt: skip
