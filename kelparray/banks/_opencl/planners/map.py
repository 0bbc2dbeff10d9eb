"""Planning element-wise work."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from ...._core import ALIGNMENT, Append, DType, Expr, Map, constant, input_of, scalar, walk
from ..._plan import Operand
from ..codegen import (
    Axis,
    Generator,
    Space,
    ctext,
    in_parts,
    make_space,
    merged,
    slowest_first,
    strides_of,
    with_short_positions,
)
from ..driver import Builder, ceil_div, magic_of, round_up

_TILE = {"cpu": 64, "gpu": 32}
_SHORTEST_TILED = 8
_SMALL_MATRIX = 256
_MOST_TILES = 3


def plan_append(plan: Builder, op: Append) -> None:
    """A copy whose kernel moves its outputs along by itself."""
    shape, steps = plan.inputs[0].layout.shape, [x.layout.strides[op.axis] for x in plan.outputs]
    firsts = [x.view(shape, x.layout.strides) for x in plan.outputs]
    plan.outputs = [
        x if step % ALIGNMENT == 0 else x.arranged(x.layout.at(1))
        for x, step in zip(firsts, steps, strict=True)
    ]
    plan_map(
        plan, Map(tuple(input_of(i, x.layout.dtype) for i, x in enumerate(plan.inputs))), steps
    )


def plan_map(plan: Builder, op: Map, steps: Sequence[int] = ()) -> None:
    """One kernel, which walks memory in the order of the first output.

    With `steps`, each output starts scalar 0 times its step further on.
    """
    shape = plan.outputs[0].layout.shape
    if plan.family == "gpu":
        op = Map(with_short_positions(op.outputs, shape))
    strides = strides_of(op.outputs, plan.inputs, shape)
    strides |= {("output", i): x.layout.strides for i, x in enumerate(plan.outputs)}
    axes = merged(shape, strides, slowest_first(range(len(shape)), strides["output", 0]))
    outer, cols = axes[:-1], axes[-1:]
    if not cols:  # A single element shares the kernel that a long array needs.
        cols = [Axis(1, dict.fromkeys(strides, 1))]

    down, tiled = (0, []) if steps else _transposed_inputs(outer, cols[0])
    # A work-group reads all of a small matrix anyway, and its tile would be mostly empty.
    if tiled and (plan.family == "cpu" or outer[down].length * cols[0].length > _SMALL_MATRIX):
        space = make_space(outer[:down] + outer[down + 1 :], [outer[down]], cols, strides)
        generator = Generator(plan, space, op.outputs, plan.inputs, plan.outputs)
        if _plan_tiled(generator, op.outputs, tiled):
            return
    split = -1 if plan.family == "cpu" else 0
    space = make_space(outer[:split], outer[split:], cols, strides)
    generator = Generator(plan, space, op.outputs, plan.inputs, plan.outputs)
    if plan.family == "cpu" and (parts := in_parts(op.outputs)):
        parted = Generator(plan, space, parts, plan.inputs, plan.outputs, parted=True)
        if parted.width > 1:
            generator, op = parted, Map(parts)
    snippets = generator.loops(op.outputs) | {"element": generator.stores(op.outputs)}
    for i, step in enumerate(steps):
        start, apart = generator.scalar(scalar(0, int).expr), generator.argument(f"step{i}", step)
        snippets["start"] += f"{generator.pointer(('output', i))} += {start} * {apart};\n"
    if plan.family == "cpu":
        box, groups = task_box(plan, space, cost_of(op.outputs))
        defines: dict[str, Any] = generator.stream_defines()
        if _streams(generator):
            defines["STREAMING"] = generator.row_origin(("output", 0))
        generator.add_kernel(
            "map.cl", "map", snippets, [*space.counts, *box], groups, defines=defines
        )
        return
    _, rows, length = space.counts
    row_vectors = ceil_div(length, generator.width)
    sizes = length, row_vectors, magic_of(max(row_vectors, 1))
    group = plan.group_size(plan.tuning.map_group)
    for first, stop in element_spans(plan, rows * row_vectors, generator.width, op.outputs):
        generator.add_kernel(
            "map.cl", "map", snippets, [*sizes, first, stop],
            [grid_groups(plan, ceil_div(stop - first, group))],
            group=group, defines={"ONE_ROW": rows == 1},
        )  # fmt: skip


def zeroed(plan: Builder, dtype: DType, length: int) -> Operand:
    """A scratch vector of zeros."""
    result = plan.temporary(dtype, (length,))
    plan.run(Map((constant(0, dtype),)), [], [result])
    return result


def element_spans(
    plan: Builder, count: int, each: int, exprs: Sequence[Expr]
) -> Iterator[tuple[int, int]]:
    """The launches for `count` items, each of which evaluates `exprs` for `each` elements."""
    return plan.element_spans(count, each * cost_of(exprs))


def grid_groups(plan: Builder, wanted: int) -> int:
    """How many work-groups a grid-stride loop gets."""
    return max(1, min(wanted, plan.bank.units * plan.tuning.groups_per_unit))


def cost_of(exprs: Sequence[Expr]) -> int:
    """Roughly how many times more work an element is than an addition."""
    return 1 + len(walk(exprs)) // 8


def task_count(plan: Builder, work: int) -> int:
    """How many cpu tasks to share `work` elements among."""
    units = plan.bank.units
    wanted = min(work // plan.tuning.task_elements, units * plan.tuning.tasks_per_unit)
    return wanted // units * units or max(wanted, 1)


def task_box(
    plan: Builder, space: Space, cost: int, row_unit: int = 1, col_unit: int = 64
) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
    """A cpu task's planes, rows and columns, and the grid. The slowest axes are split first."""
    planes, rows, cols = (max(count, 1) for count in space.counts)
    tasks = task_count(plan, planes * rows * cols * cost)
    task_planes = ceil_div(planes, tasks)
    tasks = ceil_div(tasks, planes)
    task_rows = round_up(ceil_div(rows, tasks), row_unit)
    task_cols = round_up(ceil_div(cols, ceil_div(tasks, ceil_div(rows, row_unit))), col_unit)
    grid = ceil_div(cols, task_cols), ceil_div(rows, task_rows), ceil_div(planes, task_planes)
    return (task_planes, task_rows, task_cols), grid


def _streams(generator: Generator, needs_alignment: bool = False) -> bool:
    """Whether the kernel moves so much that its one output would not stay in the caches anyway."""
    space, layout = generator.space, generator.outputs[0].layout
    moved = sum(x.layout.nbytes for x in generator.arrays.values() if not x.layout.repeats)
    strides = [axis.strides["output", 0] for axis in (*space.planes, *space.rows)]
    return (
        len(generator.outputs) == 1
        and min(moved, 2 * layout.nbytes) >= generator.plan.tuning.streaming_bytes
        and layout.dtype.itemsize >= 4
        and (generator.width, space.col.strides["output", 0]) == (16, 1)
        and space.col.length >= 256
        and not (needs_alignment and (not layout.aligned or any(s % 16 for s in strides)))
    )


def _transposed_inputs(outer: list[Axis], col: Axis) -> tuple[int, list[Hashable]]:
    """An outer axis that some inputs are contiguous along instead of the columns, and those."""
    for index, axis in enumerate(outer):
        names = [
            name
            for name, stride in axis.strides.items()
            if name[0] == "input" and stride == 1 and abs(col.strides[name]) > 1  # type: ignore[index]
        ]
        if names and min(axis.length, col.length) >= _SHORTEST_TILED:
            return index, names[:_MOST_TILES]
    return 0, []


def _plan_tiled(generator: Generator, exprs: Sequence[Expr], names: list[Hashable]) -> bool:
    plan, space = generator.plan, generator.space
    tile = _TILE[plan.family]
    dtypes = [generator.arrays[name].layout.dtype for name in names]
    if plan.family == "gpu":
        generator.width = 1
        if sum(dtype.itemsize for dtype in dtypes) * tile * (tile + 1) > plan.bank.local_bytes:
            return False
    elif generator.width == 1:
        return False
    generator.tiled = set(names)
    snippets = generator.loops(exprs) | {"element": generator.stores(exprs)}
    snippets["declare_tiles"] = snippets["fill_tiles"] = ""
    for name, dtype in zip(names, dtypes, strict=True):
        head = f"{ctext.stored_type(dtype)}, tile{generator.pointer(name)[1:]}"
        snippets["declare_tiles"] += f"DECLARE_TILE({head});\n"
        snippets["fill_tiles"] += (
            f"FILL_TILE({head}, {generator.origin(name)}, {generator.col_stride(name)});\n"
        )
    planes, rows, cols = space.counts
    if plan.family == "cpu":
        box, groups = task_box(plan, space, 2 * cost_of(exprs), tile, tile)
        defines = {"TILE": tile} | ({"STREAMING": 1} if _streams(generator, True) else {})
        generator.add_kernel(
            "map_tiled.cl", "map", snippets, [planes, rows, cols, *box], groups, defines=defines
        )
    else:
        down, across = ceil_div(rows, tile), ceil_div(cols, tile)
        for first, stop in element_spans(plan, planes * down * across, tile * tile, exprs):
            generator.add_kernel(
                "map_tiled.cl", "map", snippets, [rows, cols, down, across, first, stop],
                [grid_groups(plan, stop - first)],
                group=plan.group_size(plan.tuning.map_group), defines={"TILE": tile},
            )  # fmt: skip
    return True
