"""RealArray itself: residency, the graph and its engine, and fused functions."""

from ._realarray import RealArray as RealArray

# isort: split
from . import _graph as _graph, _residency as _residency
from ._aliases import accepts_dim as accepts_dim
from ._aliasing import in_place_of_view as in_place_of_view
from ._engine import Edge as Edge, Node as Node, nodes_behind as nodes_behind
from ._flat import flat_as_vector as flat_as_vector, flatiter as flatiter
from ._fused import (
    NUMBER_TYPES as NUMBER_TYPES,
    Fused as Fused,
    FusedReduce as FusedReduce,
    FusedRows as FusedRows,
    fused as fused,
    fused_reduce as fused_reduce,
    fused_rows as fused_rows,
    identity as identity,
)
from ._graph import (
    Accumulator as Accumulator,
    Form as Form,
    Viewed as Viewed,
    check_not_leaf as check_not_leaf,
    copy_before_writes as copy_before_writes,
    edge_of as edge_of,
    needs_grad as needs_grad,
    passed_on as passed_on,
    record as record,
    record_linear as record_linear,
    record_write as record_write,
    refuse_gradient as refuse_gradient,
    region_of as region_of,
    still_needed as still_needed,
)
from ._hints import ArrayLike as ArrayLike, Key as Key, Out as Out
from ._hooks import RemovableHandle as RemovableHandle, bypass as bypass
from ._in_place import divided as divided, scaled as scaled
from ._late import bind as bind, ops as ops
from ._modes import (
    autocast as autocast,
    enable_grad as enable_grad,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from ._passes import (
    BackwardPass as BackwardPass,
    backward as backward,
    gradients as gradients,
    pass_back as pass_back,
    rederived as rederived,
    without_gradient as without_gradient,
)
from ._realarray import _rebuild as _rebuild, array_over as array_over, new_array as new_array
from ._residency import gpu_for as gpu_for
from ._segments import Segment as Segment, is_repeat as is_repeat
