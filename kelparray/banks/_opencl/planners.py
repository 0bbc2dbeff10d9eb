"""The planner for each operation: `planner(builder, op)` adds kernels to the builder.

One that returns NotImplemented leaves the operation to its default decomposition.
"""

from collections.abc import Callable
from typing import Any

from ..._core import operations
from .convolution import plan_convolution
from .map import plan_map
from .matmul import plan_matmul
from .reduce import plan_reduce
from .rowwise import plan_rowwise
from .scan import plan_compact, plan_scan
from .scatter import plan_scatter
from .sort import plan_sort

PLANNERS: dict[type, Callable[..., Any]] = {
    operations.Map: plan_map,
    operations.Reduce: plan_reduce,
    operations.Rowwise: plan_rowwise,
    operations.Matmul: plan_matmul,
    operations.Convolution: plan_convolution,
    operations.Scatter: plan_scatter,
    operations.Scan: plan_scan,
    operations.Sort: plan_sort,
    operations.Compact: plan_compact,
}
