"""Carrying operands from one node's index space into another's, for fusion."""

from collections.abc import Sequence

from .._core import Layout, Shape, reshaped
from .graph import Ref


def _memory_order(shape: Shape, strides: Shape) -> list[int]:
    """The axes that move through memory, slowest first."""
    moving = [axis for axis, length in enumerate(shape) if length > 1 and strides[axis]]
    return sorted(moving, key=lambda axis: -abs(strides[axis]))


def fastest_axis(layout: Layout) -> list[int]:
    """The axis along which neighbours are closest, in a list that is empty for one element."""
    return _memory_order(layout.shape, layout.strides)[-1:]


def carried(
    refs: Sequence[Ref], source: Ref, source_shape: Shape, target: Ref, target_shape: Shape
) -> list[Ref] | None:
    """`refs`, which broadcast to `source_shape`, as they line up with `target_shape`.

    `source` and `target` are views of the same elements in the two spaces, and tie them together.
    The target may transpose, reshape or repeat them. The result is None if it does anything else.
    """
    a, b = source.layout, target.layout
    if (source.slot, source.start, a.dtype) != (target.slot, target.start, b.dtype):
        return None
    a_strides, b_strides = a.strides_in(source_shape), b.strides_in(target_shape)
    if source_shape == target_shape and a_strides == b_strides:
        return list(refs)
    a_order, b_order = (
        _memory_order(source_shape, a_strides),
        _memory_order(target_shape, b_strides),
    )
    lengths = tuple(target_shape[axis] for axis in b_order)
    once = b.with_axes(lengths, [b_strides[axis] for axis in b_order])
    whole = a.with_axes(source_shape, a_strides)
    if not (whole.dense and once.dense and whole.size == once.size):
        return None
    result = []
    for ref in refs:
        spread = ref.layout.with_axes(source_shape, ref.layout.strides_in(source_shape))
        layout = reshaped(spread.permuted(a_order), lengths)
        if layout is None:
            return None
        steps = dict(zip(b_order, layout.strides, strict=True))
        strides = [steps.get(axis, 0) for axis in range(len(target_shape))]
        result.append(ref._replace(layout=layout.with_axes(target_shape, strides)))
    return result
