"""Planning matrix products."""

from ...._core import Matmul
from ..driver import Builder
from .contraction import Contraction, plan_contraction


def plan_matmul(plan: Builder, op: Matmul) -> None:
    """A contraction with one axis of each kind."""
    a, b = plan.inputs[:2]
    shape = plan.outputs[0].layout.shape
    *batch, rows, cols = shape
    depth = a.layout.shape[-1]
    a = a.view((*batch, rows, depth), a.layout.strides_in((*batch, rows, depth)))
    b = b.view((*batch, depth, cols), b.layout.strides_in((*batch, depth, cols)))
    extras = [x.view(shape, x.layout.strides_in(shape)) for x in plan.inputs[2:]]
    plan_contraction(plan, Contraction(a, b, len(batch), 1, op.outputs, extras, plan.outputs))
