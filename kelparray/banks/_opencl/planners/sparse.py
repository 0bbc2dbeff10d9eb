"""Planning the product of a CSR matrix and a dense one."""

from typing import Any

from ...._core import SparseProduct
from ..codegen import contiguous, ctext, number_types
from ..driver import Builder, ceil_div
from .map import task_count

_RUN = 16  # As kernels/gpu/sparse.cl has it.
_MOST_STAGED = 4  # Columns. More fill a work-group, or a vector, by themselves.


def plan_sparse_product(plan: Builder, op: SparseProduct) -> None:
    """One launch for the chunks, and one for the rows that reach across them."""
    indptr, indices, data = (contiguous(plan, x) for x in plan.inputs[:3])
    x, given = plan.inputs[3], plan.outputs[0]
    (rows, columns), dtype, entries = given.layout.shape, given.layout.dtype, data.layout.size
    out = given if given.layout.contiguous else plan.temporary(dtype, (rows, columns))
    few, cpu = columns <= _MOST_STAGED, plan.family == "cpu"
    if not few and x.layout.strides[1] != 1:
        x = contiguous(plan, x)
    width = 16 if cpu and not few else 1
    group = 1 if cpu else plan.group_size(256, 2 * _RUN * dtype.itemsize)
    steps = (2**14 if few else 2**11) if cpu else group * _RUN if few else 128
    chunks = ceil_div(rows + entries, steps)
    jobs = chunks * ceil_div(columns, width)
    writes = [
        out,
        plan.temporary(dtype, (chunks, columns)),
        plan.temporary(indptr.layout.dtype, (chunks,)),
    ]
    prelude, defines = number_types(dtype, width)
    defines |= {
        "INDEX": ctext.stored_type(indices.layout.dtype),
        "ONE_RUN": x.layout.strides[0] == 1,
    }
    reads = [indptr, indices, data, x]
    index = plan.index_type([*reads, *writes], rows + entries + 2 * steps)
    options: dict[str, Any] = {
        "group": group,
        "index": index,
        "prelude": prelude,
        "defines": defines,
    }

    def add(name: str, first: int, stop: int, each: int, groups: int) -> None:
        fixed = [first, stop, each, rows, entries, steps, columns, *x.layout.strides]
        file = "sparse.cl" if cpu else "gpu/sparse.cl"
        plan.kernel(file, name, reads, writes, fixed, [groups], **options)

    each = ceil_div(jobs, task_count(plan, 2 * jobs * steps)) if cpu else 1
    for first, stop in plan.element_spans(jobs, 4 * steps):
        if few and not cpu:
            add("stage_rows", first, stop, 1, stop - first)
        else:
            add("walk_rows", first, stop, each, ceil_div(stop - first, each * group))
    if chunks > 1:
        each = jobs if cpu else 1
        add("add_carries", 0, jobs, each, ceil_div(jobs, each * group))
    if out is not given:
        plan.copy(out, given)
