"""Planning matrix products."""

from typing import Any

from ...._core import Converting, Matmul, Recurrence
from ..._decompose import coded_matrix
from ..driver import Builder
from .contraction import plan_contraction
from .convolution import plan_convolution
from .work import Coded, Contraction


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


def plan_converting(plan: Builder, op: Converting) -> Any:
    """Every product kernel converts as it loads, so only a coding needs anything more."""
    if not isinstance(plain := op.plain, Matmul):
        return plan_convolution(plan, plain)
    if op.coding is None:
        return plan_matmul(plan, plain)
    a, codes, scales, *extras = plan.inputs
    if not (a.layout.size and codes.layout.size):
        return NotImplemented
    shape = plan.outputs[0].layout.shape
    extras = [x.view(shape, x.layout.strides_in(shape)) for x in extras]
    work = Contraction(a, coded_matrix(plan, op, codes), 0, 1, plain.outputs, extras, plan.outputs)
    return plan_contraction(plan, work._replace(coded=Coded(op.coding.level, codes, scales)))
