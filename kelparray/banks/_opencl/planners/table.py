"""The planner for each operation: `planner(builder, op)` adds kernels to the builder.

One that returns NotImplemented leaves the operation to its default decomposition.
"""

from collections.abc import Callable
from typing import Any

from ...._core import jpeg, operations
from .. import linalg
from ..driver import Builder
from ..products import plan_converting, plan_convolution, plan_matmul
from .argmax import plan_long_argmax
from .attention import plan_attention
from .batch import plan_batch
from .fourier import plan_fourier
from .gather import plan_large_gather
from .jpeg import plan_decode_jpeg, plan_index_jpeg
from .map import plan_append, plan_map
from .reduce import plan_reduce
from .rowwise import plan_rowwise
from .scan import plan_compact, plan_scan
from .scatter import plan_checked_scatter, plan_scatter
from .select import plan_select
from .sort import plan_sort
from .source import plan_source
from .sparse import plan_sparse_product


def _plan_any_map(plan: Builder, op: operations.Map) -> None:
    if not plan_large_gather(plan, op):
        plan_map(plan, op)


def _plan_any_reduce(plan: Builder, op: operations.Reduce) -> None:
    if not plan_long_argmax(plan, op):
        plan_reduce(plan, op)


PLANNERS: dict[type, Callable[..., Any]] = {
    operations.Map: _plan_any_map,
    operations.Batch: plan_batch,
    operations.Source: plan_source,
    operations.Reduce: _plan_any_reduce,
    operations.Rowwise: plan_rowwise,
    operations.Matmul: plan_matmul,
    operations.Recurrence: plan_matmul,
    operations.Convolution: plan_convolution,
    operations.Convolution3d: plan_convolution,
    operations.Converting: plan_converting,
    operations.Attention: plan_attention,
    operations.Append: plan_append,
    operations.Scatter: plan_scatter,
    operations.CheckedScatter: plan_checked_scatter,
    operations.Scan: plan_scan,
    operations.Sort: plan_sort,
    operations.Select: plan_select,
    operations.Compact: plan_compact,
    operations.Fourier: plan_fourier,
    jpeg.IndexJpeg: plan_index_jpeg,
    jpeg.DecodeJpeg: plan_decode_jpeg,
    operations.SparseProduct: plan_sparse_product,
    operations.Solve: linalg.plan_solve,
    operations.Substitute: linalg.plan_substitute,
    operations.Determinant: linalg.plan_determinant,
    operations.Cholesky: linalg.plan_cholesky,
    operations.QR: linalg.plan_qr,
    operations.Rotations: linalg.plan_rotations,
}
