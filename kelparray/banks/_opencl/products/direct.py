"""The gpu family's product that uses no local memory: each work-item reads its own factors.

It serves products that would leave most of a tile empty, and devices whose caches are as quick as
their local memory.
"""

from ...._core import collapse
from ..driver import Builder, ceil_div
from .contraction_gpu import a_run, cores_of, is_nested, run_of
from .kernel import Form, nested, parts_near
from .work import Contraction

_BUSY_ITEMS = 512  # For each core.
_SHALLOWEST_PART = 64
_MOST_ROWS = 9  # The taps of a 3x3 filter, which then read each gradient once.
_WIDEST_STRIP = 64  # In blocks. A group covers a wider product in patches, whose factors it reuses.
_PATCH = 16


def direct_form(plan: Builder, work: Contraction) -> Form:
    """A work-item for each block of results, and for each part of the sum."""
    planes, rows, cols, depth = work.counts
    a, b, last = work.a.layout, work.b.layout, work.b.layout.ndim - 1
    height, width = plan.tuning.direct_block or (rows if rows <= _MOST_ROWS else 4, 4)
    across, down = ceil_div(cols, width), ceil_div(rows, height)
    strip = across if across <= _WIDEST_STRIP else _PATCH
    blocks = planes * down * ceil_div(across, strip) * strip
    filling = min(_BUSY_ITEMS * cores_of(plan) // blocks, depth // _SHALLOWEST_PART)
    group = plan.group_size(plan.tuning.map_group)
    longest = ceil_div(group * height * width * depth, plan.tuning.launch_products)
    parts = parts_near(depth, max(filling, longest))

    # A and B go through the summed axes together.
    lengths, steps = collapse(work.depth_shape, work.summed_strides)
    nesting = work.nesting
    lengths = (1, 1, 1, *lengths)[1 - nesting :]
    along_k = not work.depthwise and a_run(work, work.depth_axes) == 4 and lengths[-1] % 4 == 0
    b_along_k = b.strides[-1] != 1
    b_run = run_of(b, [b.strides], range(work.batch, last) if b_along_k else [last])
    if work.depthwise:  # Its columns are an axis of A too.
        columns = a.with_axes((*a.shape, cols), (*a.strides, 1))
        whole = run_of(columns, [columns.strides], [a.ndim]) == 4
        a_loads = 4 if whole and not (work.bounds and work.bounds.skip % 4) else 1
    else:
        a_loads = 4 if along_k else 1
    plane_step = min(map(abs, a.strides[: work.batch]), default=0)
    row_step = min(abs(a.strides[axis]) or 2**62 for axis in work.row_axes)
    defines = {
        "ROWS": height, "COLS": width, "K_RUN": 4 if along_k else 1, "A_RUN": a_loads,
        "B_RUN": b_run if along_k or not b_along_k else 1, "NESTED_DEPTH": len(steps[0]) > 1,
        "NESTED_ROWS": is_nested(work, work.row_axes),
        "PLANES_BESIDE": planes > 1 and 0 < plane_step < row_step,
    }  # fmt: skip
    first = [*nested(a.shape, work.a_strides, work.row_axes, nesting), *lengths]
    for run in steps:
        fourth, *others = (0, 0, 0, 0, *run)[-4:]
        first += [*others, fourth][:nesting]
    first += [b.strides[-1], *(work.bounds[1:] if work.bounds else ())]
    each = height * width * ceil_div(depth, parts)
    launches = (
        ([planes, down, across, strip, start, stop], [ceil_div(stop - start, group)])
        # A load for every few multiplications makes each one several times slower than a tile's.
        for start, stop in plan.spans(blocks * parts, 4 * each, plan.tuning.launch_products)
    )
    return Form("contraction_direct.cl", parts, defines, first, launches, group)
