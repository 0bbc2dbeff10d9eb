"""Choosing how to compute a contraction, and laying its factors out to suit."""

import math
from collections.abc import Sequence

from ...._core import FLOAT32, INT32, collapse, is_complex, is_whole, is_widened, result_of
from ..._plan import Operand
from ..codegen import slowest_first
from ..driver import Builder
from . import clblast
from .complex import plan_complex
from .contraction_cpu import cpu_form
from .contraction_gpu import suits_tiles, tiled_form
from .direct import direct_form
from .few_rows import MOST_ROWS, few_rows_form, suits_few_rows
from .kernel import add_product
from .reductions import as_reduction, finish, fits_one_reduction, rows_together
from .work import Contraction, packed

_SHALLOWEST_FOR_BLAS = 512
_SHALLOWEST_FOR_FEW_ROWS = 128
_FEWEST_WORTH_COPYING = 8  # Rows and columns: below this, converting a factor is most of the work.


def plan_contraction(plan: Builder, work: Contraction) -> None:
    """Add the kernels for `work`."""
    dtype = work.a.layout.dtype
    _, rows, cols, depth = work.counts
    narrowest = min(rows, cols)
    if not math.prod(work.shape):
        return None
    small_whole = is_whole(dtype) and dtype.itemsize < 4
    if depth and not work.bounds and not work.depthwise:
        wide = work.transposed() if rows > cols and work.can_transpose else work
        if suits_few_rows(plan, wide):
            return add_product(plan, wide, few_rows_form(plan, wide))
    # With one row or column nothing is reused, so the bandwidth of a reduction is all there is.
    if depth == 0 or (narrowest == 1 and not (work.bounds or work.depthwise or work.coded)):
        return as_reduction(plan, work)
    few = narrowest <= MOST_ROWS and depth >= _SHALLOWEST_FOR_FEW_ROWS and not work.chained
    if few and fits_one_reduction(work, narrowest):
        return rows_together(plan, work if rows <= cols else work.transposed())
    if is_complex(dtype) or small_whole:
        is_matrix = work.rows == len(work.depth_shape) == work.gates == 1
        if narrowest < _FEWEST_WORTH_COPYING or not is_matrix:
            return as_reduction(plan, work)
        if is_complex(dtype):
            return plan_complex(plan, work, plan_contraction)
    if work.dtype == FLOAT32:
        kind = "matmul" if work.rows == 1 else "convolution"
        plan.tuning = plan.bank.tuning.for_product(kind, work.counts)
    work = _along_output(work)
    if plan.tuning.clblast and not work.chained and _by_clblast(plan, work):
        return None
    if small_whole:
        a, b = (packed(plan, x, INT32) for x in (work.a, work.b))
        work = work._replace(a=a, b=b)
    tiled = plan.family == "gpu" and suits_tiles(plan, work)
    if plan.family == "gpu" and not tiled and work.gates > 1:
        return as_reduction(plan, work)
    work = _arranged(plan, work)
    form = cpu_form if plan.family == "cpu" else tiled_form if tiled else direct_form
    return add_product(plan, work, form(plan, work))


def _by_clblast(plan: Builder, work: Contraction) -> bool:
    """Add CLBlast's product, if it can take this one, and say whether it did."""
    if not clblast.takes(work.a.layout, work.b.layout):
        return False
    plain = tuple(work.epilogue) == (result_of(0, FLOAT32),)
    if plain and clblast.can_write(work.outputs[0].layout):
        clblast.add_product(plan, work.a, work.b, work.outputs[0])
    elif work.counts[3] >= _SHALLOWEST_FOR_BLAS:  # Otherwise a second pass would undo the gain.
        total = plan.temporary(FLOAT32, work.shape)
        clblast.add_product(plan, work.a, work.b, total)
        finish(plan, work, total)
    else:
        return False
    return True


def _along_output(work: Contraction) -> Contraction:
    """Columns are the vector axis, so a column-major product is computed as its transpose."""
    strides = work.outputs[0].layout.strides
    return work.transposed() if work.can_transpose and abs(strides[-1]) > abs(strides[-2]) else work


def _arranged(plan: Builder, work: Contraction) -> Contraction:
    """Order the summed axes, and copy a factor whose strides the kernel would be slow on."""
    a, b, batch, outer = work.a, work.b, work.batch, work.batch + work.rows
    summed = range(len(work.depth_shape))
    b_runs = b.layout.strides[-1] == 1
    # Where a cpu task reads A from cache one by one, B's packing decides; vectors of A need runs.
    in_place = plan.family == "cpu" and not is_widened(a.layout.dtype)
    by_b = (
        in_place
        and not b_runs
        and _is_run(b, batch, slowest_first(summed, b.layout.strides[batch:]))
    )
    order = slowest_first(summed, b.layout.strides[batch:] if by_b else a.layout.strides[outer:])
    work = work.with_a_permuted([*range(outer), *(outer + k for k in order)])
    last = b.layout.ndim - 1
    b = b.arranged(b.layout.permuted([*range(batch), *(batch + k for k in order), last]))
    if not b_runs and (work.depthwise or not _is_run(b, batch, summed)):
        # Neighbouring work-items take neighbouring groups of a convolution.
        beside = (*range(batch, last), *range(batch), last)
        b = packed(
            plan, b, b.layout.dtype, beside if plan.family == "gpu" and work.rows > 1 else None
        )
    _, _, cols, depth = work.counts
    far_apart = a.layout.ndim == batch + 2 and abs(a.layout.strides[-1]) >= 256
    if in_place and far_apart and depth > 256 and cols > 128:
        work = work._replace(a=packed(plan, a, a.layout.dtype))
    return work._replace(b=b)


def _is_run(b: Operand, batch: int, order: Sequence[int]) -> bool:
    """Whether B's summed axes, in this order, are one contiguous run."""
    shape, strides = (
        [values[batch + k] for k in order] for values in (b.layout.shape, b.layout.strides)
    )
    return collapse(shape, [strides])[1][0] in ((), (1,))
