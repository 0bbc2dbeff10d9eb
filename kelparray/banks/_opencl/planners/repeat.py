"""One launch of any generated kernel for several sets of arrays that are laid out alike.

The grid's third axis grows, and each work-group first points the parameters at its own set.
"""

import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

from ...._core import Operation
from ..._plan import Operand, Step
from ..codegen import CHOOSE_RUN, MORE_OPERANDS, MOST_ARGUMENT_BYTES, MOST_ARGUMENTS
from ..driver import Builder, Launch, ceil_div

T = TypeVar("T")

_POINTER = re.compile(r"^(global [\w ]+\*)p\d+, long o\d+,$", re.MULTILINE)
_FEW_SLOTS = (2, 4, 8)


def in_launches(runs: Sequence[T], most: int) -> Iterator[tuple[Sequence[T], int]]:
    """Even shares of at most `most`, each with its kernel's room. Few sizes mean few builds."""
    each = ceil_div(len(runs), ceil_div(len(runs), most))
    slots = min(n for n in (*_FEW_SLOTS, most) if n >= each)
    for start in range(0, len(runs), each):
        yield runs[start : start + each], slots


def plan_repeated(plan: Builder, op: Operation, sets: Sequence[list[Operand]], inputs: int) -> None:
    """Add `op` for each set of operands, of which the first `inputs` are read."""
    layouts = [x.layout for x in sets[0]]
    one, first = plan.plan_of(op, layouts[:inputs], layouts[inputs:]), len(plan.steps)
    for operands in sets:
        plan.add(one, operands)
    steps, plan.steps[first:] = plan.steps[first:], []
    plan.launches -= one.launches * len(sets)
    each = len(steps) // len(sets)
    for stage in range(each):
        same = steps[stage::each]
        for members, slots in in_launches(same, _most_sets(same[0])):
            step = members[0] if len(members) == 1 else _merged(members, slots)
            if (
                not isinstance(step.plan, Launch)
                or step.plan.recipe.source not in plan.bank.refused
            ):
                members = [step]
            plan.steps += members
            plan.launches += sum(member.plan.launches for member in members)


def _most_sets(step: Step) -> int:
    launch = step.plan
    if not isinstance(launch, Launch) or launch.long or CHOOSE_RUN not in launch.recipe.source:
        return 1
    recipe = launch.recipe
    count = len(recipe.scalars) + len(recipe.fixed)
    nbytes = sum(max(dtype.itemsize, 8) for _, dtype in recipe.scalars) + 8 * len(recipe.fixed)
    room = min(MOST_ARGUMENTS - count, (MOST_ARGUMENT_BYTES - nbytes) // 8)
    return max(room // (2 * recipe.operands), 1)


def _merged(steps: Sequence[Step], slots: int) -> Step:
    launch = steps[0].plan
    assert isinstance(launch, Launch) and launch.group
    recipe, count = launch.recipe, launch.recipe.operands
    kinds = _POINTER.findall(recipe.source)
    grid, group = (*recipe.grid, 1, 1)[:3], (*launch.group, 1, 1)[:3]
    parameters, choices = [], [f"const int run = get_group_id(2) / {grid[2]};"]
    for run in range(1, slots):
        parameters += [f"{kind}p{i}_{run}, long o{i}_{run}," for i, kind in enumerate(kinds)]
        moves = "".join(f"p{i} = p{i}_{run}; o{i} = o{i}_{run}; " for i in range(count))
        choices.append(f"if (run == {run}) {{ {moves}}}")
    source = recipe.source.replace(MORE_OPERANDS, "\n".join(parameters))
    source = source.replace(CHOOSE_RUN, "{\n" + "\n".join(choices) + "\n}")
    recipe = recipe._replace(
        source=f"#define RUN_GROUPS {grid[2]}\n{source}",
        operands=count * slots,
        writes=[run * count + i for run in range(len(steps)) for i in recipe.writes],
        grid=(*grid[:2], grid[2] * len(steps)),
        group=group,
    )
    padded = [*steps, *[steps[-1]] * (slots - len(steps))]
    operands = tuple(x for step in padded for x in step.operands)
    return Step(Launch(launch.bank, recipe), operands, steps[0].extra_scalars)
