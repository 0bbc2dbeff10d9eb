"""Planning convolutions as contractions over strided views: implicit GEMM.

The only workspace is one zero-padded copy of an operand, and sometimes a copy of the weights.
"""

import math
from collections.abc import Sequence
from typing import Any

from ...._core import (
    FLOAT16,
    FLOAT32,
    Convolution,
    Map,
    axis_order,
    cast,
    input_of,
    is_float,
    position,
    result_of,
    scalar,
    substitute,
    symbol,
    walk,
)
from ..._plan import Operand
from ..driver import Builder, ceil_div
from . import winograd
from .contraction import Contraction, plan_contraction


def plan_convolution(plan: Builder, op: Convolution) -> Any:
    """Add the kernels for one direction."""
    reshapes = any(node.op in ("position", "load") for node in walk(op.outputs))
    if reshapes or not plan.inputs[0].layout.size:
        return NotImplemented
    if plan.inputs[0].layout.dtype == FLOAT16:
        return _in_float32(plan, op)
    shape = plan.outputs[0].layout.shape
    results = [x.view(shape, x.layout.strides_in(shape)) for x in (*plan.inputs[2:], *plan.outputs)]
    if winograd.suits(plan, op, results):
        winograd.plan_winograd(plan, op, results)
    else:
        {"forward": _forward, "input": _input, "weight": _weight}[op.direction](plan, op, results)
    return None


def _in_float32(plan: Builder, op: Convolution) -> None:
    """Widen the factors before they are spread into windows, and round the sum once."""
    factors = []
    for x in plan.inputs[:2]:
        shape = x.layout.shape
        order = axis_order(shape, [x.layout.strides_in(shape)])
        factors.append(plan.copy(x, plan.temporary(FLOAT32, shape, order)))
    rounded = {result_of(0, FLOAT16): cast(result_of(0, FLOAT32), FLOAT16)}
    wide = op._replace(outputs=substitute(op.outputs, rounded))
    plan.run(wide, [*factors, *plan.inputs[2:]], plan.outputs)


def _contract(
    plan: Builder, op: Convolution, a: Operand, b: Operand, results: list[Operand]
) -> None:
    extras = len(plan.inputs) - 2
    batch, direct = 1, plan.family == "cpu" and _is_depthwise(plan, op) and b.layout.size > 0
    direct = direct and is_float(a.layout.dtype) and math.prod(a.layout.shape[1:4]) > 1
    if direct:  # The groups become the columns, and each has its own column of A.
        a, batch = a.view(a.layout.shape[1:], a.layout.strides[1:]), 0
        b, *results = (
            x.arranged(x.layout.permuted([*range(1, x.layout.ndim - 1), 0])) for x in (b, *results)
        )
    work = Contraction(a, b, batch, 3, op.outputs, results[:extras], results[extras:], direct)
    plan_contraction(plan, work)


def _is_depthwise(plan: Builder, op: Convolution) -> bool:
    """Whether each of several channels has one filter of its own."""
    weights = (plan.outputs[0] if op.direction == "weight" else plan.inputs[1]).layout.shape
    return op.groups > 1 and weights[:2] == (op.groups, 1)


def _padded(
    plan: Builder, op: Convolution, x: Operand, before: Sequence[int], size: Sequence[int]
) -> Operand:
    """An image batch with `before` zeros ahead of each spatial axis, and at least `size` long."""
    layout = x.layout
    depthwise = _is_depthwise(plan, op)  # Its vectors lie along the channels.
    fits = not any(before) and all(n <= m for n, m in zip(size, layout.shape[2:], strict=True))
    if fits and (layout.strides[1] == 1 or not depthwise):
        return x
    order = (
        (0, 2, 3, 1) if depthwise else axis_order(layout.shape, [layout.strides_in(layout.shape)])
    )
    shape = (*layout.shape[:2], *size)
    # Pixels a multiple of 512 bytes apart would crowd into a few cache sets.
    spread = 16 if order[-1] == 1 and shape[1] % 128 == 0 else 0
    room = plan.temporary(layout.dtype, (shape[0], shape[1] + spread, *size), order)
    result = room.view(shape, room.layout.strides)
    n, c, y, x_ = (position(axis) for axis in range(4))
    value = symbol(input_of(0, layout.dtype)).at(n, c, y - scalar(-1, int), x_ - scalar(-2, int))
    plan.run(Map((value.expr,)), [x], [result], before)
    return result


def _windows(
    plan: Builder, op: Convolution, images: Operand, outputs: Sequence[int], taps: Sequence[int]
) -> Operand:
    """Images as (group, n, y, x, channel, tap row, tap column), with no copy beyond padding."""
    size = [(outputs[a] - 1) * op.stride[a] + (taps[a] - 1) * op.dilation[a] + 1 for a in (0, 1)]
    images = _padded(plan, op, images, op.padding, size)
    n, c, y, x = images.layout.strides
    batch, channels = images.layout.shape[0], images.layout.shape[1] // op.groups
    return images.view(
        (op.groups, batch, *outputs, channels, *taps),
        (
            channels * c,
            n,
            y * op.stride[0],
            x * op.stride[1],
            c,
            y * op.dilation[0],
            x * op.dilation[1],
        ),
    )


def _pixels(x: Operand, groups: int) -> Operand:
    """An NCHW batch as (group, n, y, x, channel)."""
    (batch, channels, *size), (n, c, *steps) = x.layout.shape, x.layout.strides
    each = channels // groups
    return x.view((groups, batch, *size, each), (each * c, n, *steps, c))


def _filters(x: Operand, groups: int) -> Operand:
    """Weights as (group, channel, tap row, tap column, filter)."""
    (filters, *rest), (f, *steps) = x.layout.shape, x.layout.strides
    each = filters // groups
    return x.view((groups, *rest, each), (each * f, *steps, f))


def _channels_last(plan: Builder, op: Convolution) -> Operand:
    """The weights. A depthwise sum runs across groups, so there they must lie side by side."""
    weights = plan.inputs[1]
    if not _is_depthwise(plan, op):
        return weights
    layout = weights.layout
    return plan.copy(weights, plan.temporary(layout.dtype, layout.shape, (1, 2, 3, 0)))


def _forward(plan: Builder, op: Convolution, results: list[Operand]) -> None:
    images, weights = plan.inputs[0], _channels_last(plan, op)
    a = _windows(plan, op, images, results[0].layout.shape[2:], weights.layout.shape[2:])
    _contract(plan, op, a, _filters(weights, op.groups), [_pixels(x, op.groups) for x in results])


def _weight(plan: Builder, op: Convolution, results: list[Operand]) -> None:
    images, features = plan.inputs[:2]
    a = _windows(plan, op, images, features.layout.shape[2:], results[0].layout.shape[2:])
    # Rows go in the order that the images have in memory: channels innermost, if they are.
    rows = (2, 3, 1) if abs(a.layout.strides[4]) < abs(a.layout.strides[6]) else (1, 2, 3)
    a = a.arranged(a.layout.permuted((0, *(axis + 3 for axis in rows), 1, 2, 3)))
    views = [_filters(x, op.groups) for x in results]
    views = [x.arranged(x.layout.permuted((0, *rows, 4))) for x in views]
    _contract(plan, op, a, _pixels(features, op.groups), views)


def _input(plan: Builder, op: Convolution, results: list[Operand]) -> None:
    """With a stride, each phase of the pixels meets its own taps, so no zeros are inserted."""
    features, weights = plan.inputs[0], _channels_last(plan, op)
    size, taps, groups = results[0].layout.shape[2:], weights.layout.shape[2:], op.groups
    axes = [_phases(op, axis, size[axis], taps[axis]) for axis in (0, 1)]
    before = [max([0, *(-p.lowest for p in phases if p.taps)]) for phases in axes]
    after = [max([1, *(p.first + p.pixels for p in phases if p.taps)]) for phases in axes]
    features = _pixels(
        _padded(plan, op, features, before, [before[a] + after[a] for a in (0, 1)]), groups
    )
    (_, batch, _, _, filters), (g, n, y, x, f) = features.layout.shape, features.layout.strides
    by_filter = _filters(weights, groups)
    channels, (wg, wc, wy, wx, wf) = weights.layout.shape[1], by_filter.layout.strides
    for down in axes[0]:
        for across in axes[1]:
            counts = len(down.taps), len(across.taps)
            a = features.view(
                (groups, batch, down.pixels, across.pixels, filters, *counts),
                (g, n, y, x, f, -y * down.back, -x * across.back),
                (down.first + before[0]) * y + (across.first + before[1]) * x if all(counts) else 0,
            )
            b = by_filter.view(
                (groups, filters, *counts, channels),
                (wg, wf, wy * down.taps.step, wx * across.taps.step, wc),
                down.taps.start * wy + across.taps.start * wx if all(counts) else 0,
            )
            views = [_phase_of(_pixels(r, groups), down, across, op.stride) for r in results]
            _contract(plan, op, a, b, views)


class _Phase:
    """The pixels `start`, `start + stride`, ... along one axis, and the taps that reach them.

    Pixel number i meets tap number j of `taps` at feature `first + i - j * back`.
    """

    def __init__(self, op: Convolution, axis: int, start: int, size: int, taps: int) -> None:
        stride, dilation, reach = op.stride[axis], op.dilation[axis], start + op.padding[axis]
        step = stride // math.gcd(stride, dilation)
        lowest = next((t for t in range(taps) if (reach - t * dilation) % stride == 0), taps)
        self.start, self.pixels = start, ceil_div(size - start, stride)
        self.taps = range(lowest, taps, step)
        self.first, self.back = (reach - lowest * dilation) // stride, step * dilation // stride
        self.lowest = self.first - (len(self.taps) - 1) * self.back


def _phases(op: Convolution, axis: int, size: int, taps: int) -> list[_Phase]:
    return [_Phase(op, axis, start, size, taps) for start in range(min(op.stride[axis], size))]


def _phase_of(pixels: Operand, down: _Phase, across: _Phase, stride: Sequence[int]) -> Operand:
    (groups, batch, _, _, channels), (g, n, y, x, c) = pixels.layout.shape, pixels.layout.strides
    return pixels.view(
        (groups, batch, down.pixels, across.pixels, channels),
        (g, n, y * stride[0], x * stride[1], c),
        down.start * y + across.start * x,
    )
