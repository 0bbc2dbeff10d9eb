"""Planning matrix products."""

from ...._core import Matmul, Recurrence
from ..driver import Builder
from .contraction import plan_contraction
from .work import Contraction


def plan_matmul(plan: Builder, op: Matmul | Recurrence) -> None:
    """A contraction with one axis of each kind."""
    a, b = plan.inputs[:2]
    shape = plan.outputs[0].layout.shape
    *batch, rows, cols = shape
    depth = a.layout.shape[-1]
    a = a.view((*batch, rows, depth), a.layout.strides_in((*batch, rows, depth)))
    gates = op.gates if isinstance(op, Recurrence) else 1
    b = b.view(whole := (*batch, depth, cols * gates), b.layout.strides_in(whole))
    extras = [x.view(shape, x.layout.strides_in(shape)) for x in plan.inputs[2:]]
    work = Contraction(a, b, len(batch), 1, op.outputs, extras, plan.outputs)
    plan_contraction(plan, work._replace(gates=gates, chained=isinstance(op, Recurrence)))
