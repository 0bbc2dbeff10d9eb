"""Products that convert their factors, by way of float32 copies."""

from collections.abc import Callable

from ..._core import FLOAT32, Converting, Map, axis_order, input_of, symbol
from .._plan import Composite, Operand


def _widened(plan: Composite, x: Operand) -> Operand:
    if x.layout.dtype == FLOAT32:
        return x
    shape = x.layout.shape
    order = axis_order(shape, [x.layout.strides_in(shape)])
    return plan.copy(x, plan.temporary(FLOAT32, shape, order))


def coded_matrix(plan: Composite, op: Converting, whole: Operand) -> Operand:
    """The right factor, given an operand that starts where the coded matrix does."""
    assert op.coding is not None
    lines, blocks = plan.inputs[1].layout.shape[:2]
    if op.coding.transposed:
        return whole.view((plan.inputs[0].layout.shape[-1], lines), (1, 32 * blocks))
    return whole.view((lines, plan.outputs[0].layout.shape[-1]), (32 * blocks, 1))


def _converting(plan: Composite, op: Converting) -> None:
    if op.coding is None:
        b = _widened(plan, plan.inputs[1])
    else:
        whole = plan.temporary(FLOAT32, (*plan.inputs[1].layout.shape[:2], 2, 16))
        scale = symbol(input_of(1, plan.inputs[2].layout.dtype)).astype(FLOAT32)
        plan.run(Map(((symbol(op.coding.level) * scale).expr,)), plan.inputs[1:3], [whole])
        b = coded_matrix(plan, op, whole)
    a = _widened(plan, plan.inputs[0])
    plan.run(op.plain, [a, b, *plan.inputs[op.factors :]], plan.outputs)


DECOMPOSITIONS: dict[type, Callable[..., None]] = {Converting: _converting}
