"""3-d convolutions that are 2-d ones under other shapes."""

from ..._core import Convolution, Convolution3d, reshaped, walk
from .._plan import Composite, Operand


def run_in_2d(plan: Composite, op: Convolution3d) -> bool:
    """Add a 2-d convolution of the same memory if there is one, and say whether there is.

    An axis that the kernel does not reach along can join the batch, or another such axis. One of
    length one can join any.
    """
    if any(node.op in ("position", "load") for node in walk(op.outputs)):
        return False
    shape = plan.outputs[0].layout.shape
    results = [x.view(shape, x.layout.strides_in(shape)) for x in (*plan.inputs[2:], *plan.outputs)]
    operands = [*plan.inputs[:2], *results]
    if not all(x.layout.size for x in operands):
        return False
    is_weight = [i >= 2 if op.direction == "weight" else i == 1 for i in range(len(operands))]
    taps = operands[is_weight.index(True)].layout.shape[2:]
    images = [x.layout.shape[2:] for x, skip in zip(operands, is_weight, strict=True) if not skip]
    lengths = [{size[a] for size in images} for a in range(3)]
    single = [taps[a] == 1 and not op.padding[a] and len(lengths[a]) == 1 for a in range(3)]
    idle = [single[a] and (op.stride[a] == 1 or lengths[a] == {1}) for a in range(3)]
    for axis in range(3):
        joins = axis == 0 or lengths[axis] == {1} or (idle[axis - 1] and op.stride[axis - 1] == 1)
        if not (idle[axis] and joins):
            continue
        found = [x for x in (_joined(x, axis) for x in operands) if x is not None]
        if len(found) == len(operands):
            a, b = (other for other in range(3) if other != axis)
            stride, padding, dilation = ((x[a], x[b]) for x in (op.stride, op.padding, op.dilation))
            flat = Convolution(op.direction, stride, padding, dilation, op.groups, op.outputs)
            plan.run(flat, found[: len(plan.inputs)], found[len(plan.inputs) :])
            return True
    return False


def _joined(x: Operand, axis: int) -> Operand | None:
    """`x` with a spatial axis merged into the one before, or the batch, if its strides allow."""
    layout = x.layout.permuted((0, 2, 3, 4, 1))
    shape = layout.shape
    merged = reshaped(layout, (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]))
    return None if merged is None else x.arranged(merged.permuted((0, 3, 1, 2)))
