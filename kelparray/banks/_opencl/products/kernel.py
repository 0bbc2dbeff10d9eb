"""Adding any of the product kernels: its epilogue, and the second pass of a split sum."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from ...._core import Shape, cast, collapse, input_of, is_integer, result_of
from ..codegen import (
    COLUMN,
    Axis,
    Generator,
    ctext,
    factor_function,
    make_space,
    merged,
    strides_of,
)
from ..driver import Builder, ceil_div, round_up
from .reductions import finish, reduce_into, with_results
from .work import Contraction


class Form(NamedTuple):
    """A kernel file, and how it divides a contraction."""

    file: str
    parts: int  # Of the sum.
    defines: dict[str, Any]
    first: list[int]  # Its arguments before SUM_SIZES.
    launches: Iterable[tuple[list[int], list[int]]]  # The last arguments, and the grid, of each.
    group: int = 1
    depth: int = 0  # The terms of each sum, if the kernel does not take them as B has them.


def parts_near(depth: int, wanted: int) -> int:
    """A number of parts near `wanted` that leaves none empty, each being a multiple of 16 deep."""
    return ceil_div(depth, round_up(ceil_div(depth, max(wanted, 1)), 16))


def nested(shape: Shape, strides: Sequence[Shape], axes: Sequence[int], count: int) -> list[int]:
    """The inner lengths of `count` nested axes, and then each operand's strides along them all."""
    lengths, runs = collapse([shape[a] for a in axes], [[s[a] for a in axes] for s in strides])
    steps = (step for run in runs for step in (*run, 0, 0, 0, 0)[:count])
    return [*(*lengths[1:], 1, 1, 1)[: count - 1], *steps]


def factor_arguments(work: Contraction) -> list[int]:
    """What kernels/contraction.cl calls FACTOR_SIZES."""
    a, b, bounds, count = work.a.layout, work.b.layout, work.bounds, work.nesting
    found = nested(a.shape, work.a_strides, work.row_axes, count)
    found += nested(a.shape, work.a_strides, work.depth_axes, count)
    found += nested(b.shape, [b.strides], range(work.batch, b.ndim - 1), count)
    return [*found, b.strides[-1], *(bounds[1:] if bounds else ())]


def add_product(plan: Builder, work: Contraction, form: Form) -> None:
    """Add the kernel, and what must follow it."""
    _, rows, cols, depth = work.counts
    depth = form.depth or depth
    dtype, parts, size = work.dtype, form.parts, math.prod(work.shape)
    sums = [result_of(k, dtype) for k in range(work.gates)]
    inner, pitch = work._replace(epilogue=with_results(work.epilogue, sums)), 0
    generator = _generator(plan, inner) if parts == 1 else None
    if generator is None or (plan.family == "cpu" and not generator.vectorisable):
        pitch = round_up(size, 16)
        partial = plan.temporary(dtype, (parts * pitch,))
        first = partial.view((size,), (1,)).reshaped(work.shape)
        inner = work._replace(epilogue=sums[:1], outputs=[first], gates=1)
        generator = _generator(plan, inner)
    generator.width = 16 if plan.family == "cpu" else generator.width if inner.gates == 1 else 1
    snippets = generator.loops(inner.epilogue)
    snippets["element"] = generator.stores(inner.epilogue, "b", " + part * part_stride")
    defines = {
        "REAL": ctext.register_type(dtype), "GATES": inner.gates, "BOUNDED": bool(work.bounds),
        "DEPTHWISE": work.depthwise, "CODED": bool(work.coded),
        "B_ALONG_K": work.b.layout.strides[-1] != 1, "NESTING": work.nesting, **form.defines,
    }  # fmt: skip
    if is_integer(dtype):
        defines["UNSIGNED"] = "ulong" if dtype.itemsize == 8 else "uint"
    snippets["factors"], more = "", []
    for i, (name, x, value) in enumerate(zip("AB", (work.a, work.b), work.values, strict=True)):
        defines[f"{name}_ORIGIN"] = generator.origin(("input", i))
        defines[f"{name}_STORED"] = ctext.stored_type(x.layout.dtype)
        defines[f"{name}_CONVERTS"] = value.op != "input"
        lanes = 16 if plan.family == "cpu" else 1
        snippets["factors"] += factor_function(f"{name.lower()}_value", value, lanes)
    reach, values = max(depth, parts * pitch), list(work.values)
    if coded := work.coded:
        defines["CODE_RUNS"], defines["SCALE_RUNS"] = (x.layout.shape[2] for x in coded[1:])
        values.append(cast(input_of(0, coded.scales.layout.dtype), dtype))
        snippets["factors"] += factor_function("scale_value", values[-1], 1)
        more, reach = [(coded.scales, False)], max(reach, work.b.layout.high)
    sizes = [rows, cols, depth, parts, round_up(ceil_div(depth, parts), 16), pitch]
    for fixed, groups in form.launches:
        generator.add_kernel(
            form.file, "contract", snippets, [*form.first, *sizes, *fixed], groups,
            group=form.group, defines=defines, reach=reach, also=values, more=more,
            moved=[dtype],
        )  # fmt: skip
    if parts > 1:
        stacked = partial.view((parts, *work.shape), (pitch, *first.layout.strides))
        reduce_into(plan, work, 0, 1, [stacked])
    elif pitch:
        finish(plan, work, first)


def _generator(plan: Builder, work: Contraction) -> Generator:
    epilogue, outputs = work.epilogue, work.outputs
    shape, batch = outputs[0].layout.shape, work.batch
    inputs = [work.a, work.coded.codes if work.coded else work.b, *work.extras]
    strides: dict[Hashable, Shape] = {
        ("input", i): (*inputs[i].layout.strides[:batch], *[0] * (work.rows + 1)) for i in (0, 1)
    }
    strides |= strides_of(epilogue, inputs, shape)
    strides |= {("output", i): x.layout.strides for i, x in enumerate(outputs)}
    space = make_space(
        merged(shape, strides, range(batch)),
        merged(shape, strides, range(batch, len(shape) - 1)),
        [Axis(shape[-1], {name: steps[-1] for name, steps in strides.items()})],
        strides,
    )
    results = {result_of(k, work.dtype): (f"product{k}", COLUMN) for k in range(work.gates)}
    return Generator(plan, space, epilogue, inputs, outputs, results)
