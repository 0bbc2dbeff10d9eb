"""Planning convolutions as contractions over strided views: implicit GEMM.

The workspace may hold a copy of the weights, and in the cpu family a padded copy of the images.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...._core import (
    FLOAT16,
    FLOAT32,
    Batch,
    Convolution,
    Map,
    Shape,
    axis_order,
    cast,
    constant,
    input_of,
    inputs_read,
    is_float,
    position,
    renumber,
    result_of,
    scalar,
    substitute,
    symbol,
    walk,
)
from ..._plan import Operand
from ..driver import Builder, ceil_div
from . import winograd_cpu, winograd_gpu
from .contraction import plan_contraction
from .reductions import with_results
from .work import Bounds, Contraction


def plan_convolution(plan: Builder, op: Convolution) -> Any:
    """Add the kernels for one direction."""
    reshapes = any(node.op in ("position", "load") for node in walk(op.outputs))
    if reshapes or not plan.inputs[0].layout.size:
        return NotImplemented
    if plan.inputs[0].layout.dtype == FLOAT16:
        return _in_float32(plan, op)
    shape = plan.outputs[0].layout.shape
    results = [x.view(shape, x.layout.strides_in(shape)) for x in (*plan.inputs[2:], *plan.outputs)]
    if not _by_winograd(plan, op, results):
        {"forward": _forward, "input": _input, "weight": _weight}[op.direction](plan, op, results)
    return None


def _weights(plan: Builder, op: Convolution) -> Operand:
    return plan.outputs[0] if op.direction == "weight" else plan.inputs[1]


def _by_winograd(plan: Builder, op: Convolution, results: list[Operand]) -> bool:
    """Add the kernels of Winograd's method if it applies and is chosen, and say whether it is."""
    weights = _weights(plan, op).layout
    plain = (op.stride, op.dilation, op.groups) == ((1, 1), (1, 1), 1)
    if not plain or (weights.shape[2:], weights.dtype) != ((3, 3), FLOAT32):
        return False
    other = (plan.inputs[1] if op.direction == "weight" else results[-1]).layout
    pixels, taps = other.size // max(other.shape[1], 1), 9 * plan.inputs[0].layout.shape[1]
    rows, depth = (taps, pixels) if op.direction == "weight" else (pixels, taps)
    if not other.size:
        return False
    chosen = plan.bank.tuning.for_product("convolution", (1, rows, other.shape[1], depth)).winograd
    family = winograd_cpu if plan.family == "cpu" else winograd_gpu
    if chosen is False or not family.suits(plan, op, results, bool(chosen)):
        return False
    family.plan_winograd(plan, op, results)
    return True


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


def _contract(plan: Builder, op: Convolution, work: Contraction) -> None:
    """Add a contraction whose one batch axis is the groups."""
    a, b = work.a, work.b
    if _is_depthwise(plan, op) and b.layout.size:
        # The groups become the columns, and each has its own column of A.
        (b,), extras, outputs = (
            [x.arranged(x.layout.permuted([*range(1, x.layout.ndim - 1), 0])) for x in operands]
            for operands in ([b], work.extras, work.outputs)
        )
        bounds = work.bounds and work.bounds._replace(strides=work.bounds.strides[1:])
        a = a.view(a.layout.shape[1:], a.layout.strides[1:])
        work = Contraction(a, b, 0, 3, work.epilogue, extras, outputs, True, bounds=bounds)
    plan_contraction(plan, work)


def _is_depthwise(plan: Builder, op: Convolution) -> bool:
    """Whether each of several channels has one filter of its own."""
    weights = _weights(plan, op).layout
    return op.groups > 1 and weights.shape[:2] == (op.groups, 1) and is_float(weights.dtype)


class _Sweep(NamedTuple):
    """Along one axis, tap j of window i reads pixel `first + i * step + j * tap_step`."""

    windows: int
    taps: int
    first: int
    step: int
    tap_step: int

    @property
    def reach(self) -> range:
        """From the first pixel that is read to the last."""
        spread = (self.taps - 1) * self.tap_step
        last = self.first + (self.windows - 1) * self.step
        return range(self.first + min(spread, 0), last + max(spread, 0) + 1)


class _Images:
    """A batch that reads as zero outside itself, as far as each axis's `sweeps` go."""

    def __init__(
        self, plan: Builder, op: Convolution, x: Operand, sweeps: Sequence[Sequence[_Sweep]]
    ) -> None:
        self._op, self._extras, self._values = op, len(plan.inputs) - 2, x
        layout, depthwise = x.layout, _is_depthwise(plan, op)
        before = [max([0, *(-s.reach.start for s in axis)]) for axis in sweeps]
        stops = [max([1, *(s.reach.stop for s in axis)]) for axis in sweeps]
        spans = [a + max(b, n) for a, b, n in zip(before, stops, layout.shape[2:], strict=True)]
        # A place has this many bits for its column, the top one being a sign.
        self._bits, self._before = spans[1].bit_length() + 1, [0, 0]
        self._overhangs = tuple(spans) != layout.shape[2:]
        filters, channels = _weights(plan, op).layout.shape[:2]
        cols = channels if op.direction == "input" else filters // op.groups
        masks = depthwise or (plan.family == "gpu" and is_float(layout.dtype) and cols > 1)
        masks = masks and spans[0].bit_length() + self._bits < 31
        # A depthwise sum's vectors lie along the channels.
        if (self._overhangs and not masks) or (depthwise and layout.strides[1] != 1):
            size = [a + b for a, b in zip(before, stops, strict=True)]
            self._values = _padded(plan, x, before, size, depthwise)
            self._before, self._overhangs = before, False

    def times(
        self, down: _Sweep, across: _Sweep, b: Operand, results: list[Operand]
    ) -> Contraction:
        """A contraction whose A is (group, n, y, x, channel, tap row, tap column)."""
        x, groups = self._values, self._op.groups
        (batch, channels, height, width), (n, c, y, step) = x.layout.shape, x.layout.strides
        each, pixels, taps = (
            channels // groups,
            (down.windows, across.windows),
            (down.taps, across.taps),
        )
        top, left = down.first + self._before[0], across.first + self._before[1]

        def strides(n: int, c: int, y: int, x: int) -> Shape:
            steps = y * down.step, x * across.step, c, y * down.tap_step, x * across.tap_step
            return each * c, n, *steps

        skip, row, bounds = top * y + left * step, 1 << self._bits, None
        if self._overhangs:
            last, signs = (height - 1) * row + width - 1, row // 2 - 2**31
            bounds, skip = Bounds(strides(0, 0, row, 1), top * row + left, skip, last, signs), 0
        a = x.view((groups, batch, *pixels, each, *taps), strides(n, c, y, step), skip)
        extras, outputs = results[: self._extras], results[self._extras :]
        return Contraction(a, b, 1, 3, self._op.outputs, extras, outputs, bounds=bounds)


def _padded(
    plan: Builder, x: Operand, before: Sequence[int], size: Sequence[int], channels_last: bool
) -> Operand:
    """A copy of the images with `before` zeros ahead of each spatial axis, and `size` in all."""
    layout = x.layout
    order = axis_order(layout.shape, [layout.strides_in(layout.shape)])
    order, shape = (0, 2, 3, 1) if channels_last else order, (*layout.shape[:2], *size)
    # Pixels a multiple of 512 bytes apart would crowd into a few cache sets.
    spread = 16 if order[-1] == 1 and shape[1] % 128 == 0 else 0
    room = plan.temporary(layout.dtype, (shape[0], shape[1] + spread, *size), order)
    result = room.view(shape, room.layout.strides)
    n, c, y, x_ = (position(axis) for axis in range(4))
    value = symbol(input_of(0, layout.dtype)).at(n, c, y - scalar(-1, int), x_ - scalar(-2, int))
    plan.run(Map((value.expr,)), [x], [result], before)
    return result


def _windows(
    plan: Builder, op: Convolution, pixels: Shape, b: Operand, results: list[Operand]
) -> Contraction:
    """The windows of input 0, one for each of `pixels`, times `b`."""
    taps = _weights(plan, op).layout.shape[2:]
    down, across = (
        _Sweep(pixels[a], taps[a], -op.padding[a], op.stride[a], op.dilation[a]) for a in (0, 1)
    )
    return _Images(plan, op, plan.inputs[0], [[down], [across]]).times(down, across, b, results)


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


def _copied(plan: Builder, weights: Operand, order: Shape) -> Operand:
    return plan.copy(weights, plan.temporary(weights.layout.dtype, weights.layout.shape, order))


def _forward(plan: Builder, op: Convolution, results: list[Operand]) -> None:
    weights = plan.inputs[1]
    if _is_depthwise(plan, op):  # Its sum runs across groups, which must lie side by side.
        weights = _copied(plan, weights, (1, 2, 3, 0))
    views = [_pixels(x, op.groups) for x in results]
    work = _windows(plan, op, results[0].layout.shape[2:], _filters(weights, op.groups), views)
    _contract(plan, op, work)


def _weight(plan: Builder, op: Convolution, results: list[Operand]) -> None:
    features, views = plan.inputs[1], [_filters(x, op.groups) for x in results]
    work = _windows(plan, op, features.layout.shape[2:], _pixels(features, op.groups), views)
    # Rows go in the order that the images have in memory: channels innermost, if they are.
    strides = work.a.layout.strides
    rows = (2, 3, 1) if abs(strides[4]) < abs(strides[6]) else (1, 2, 3)
    extras, outputs = (
        [x.arranged(x.layout.permuted((0, *rows, 4))) for x in operands]
        for operands in (work.extras, work.outputs)
    )
    work = work.with_a_permuted((0, *(axis + 3 for axis in rows), 1, 2, 3))
    _contract(plan, op, work._replace(extras=extras, outputs=outputs))


def _input(plan: Builder, op: Convolution, results: list[Operand]) -> None:
    """With a stride, each phase of the pixels meets its own taps, so no zeros are inserted."""
    weights, size, groups = plan.inputs[1], results[0].layout.shape[2:], op.groups
    (filters, channels, *taps), strides = weights.layout.shape, weights.layout.strides
    axes = [
        [_Phase(op, a, start, size[a], taps[a]) for start in range(min(op.stride[a], size[a]))]
        for a in (0, 1)
    ]
    if _is_depthwise(plan, op):
        weights = _copied(plan, weights, (1, 2, 3, 0))
    elif strides[1] != 1 and all(len(axis) > 1 for axis in axes):  # Once, and not for each phase.
        weights = _copied(plan, weights, (2, 3, 0, 1))
    features = _Images(plan, op, plan.inputs[0], [[p.sweep for p in x if p.taps] for x in axes])
    by_filter = _filters(weights, groups)
    wg, wc, wy, wx, wf = by_filter.layout.strides
    untouched = []
    for down in axes[0]:
        for across in axes[1]:
            views = [_phase_of(_pixels(r, groups), down, across, op.stride) for r in results]
            if not (down.taps and across.taps):
                untouched.append(views)
                continue
            b = by_filter.view(
                (groups, filters // groups, len(down.taps), len(across.taps), channels),
                (wg, wf, wy * down.taps.step, wx * across.taps.step, wc),
                down.taps.start * wy + across.taps.start * wx,
            )
            _contract(plan, op, features.times(down.sweep, across.sweep, b, views))
    if untouched:
        _finish_zeros(plan, op, untouched)


def _finish_zeros(plan: Builder, op: Convolution, phases: list[list[Operand]]) -> None:
    """Run the epilogue on the phases that no tap reaches."""
    exprs = with_results(op.outputs, [constant(0, plan.inputs[0].layout.dtype)])
    read, extras = inputs_read(exprs), len(plan.inputs) - 2
    each = Map(renumber(exprs, {old: new for new, old in enumerate(read)}))
    inputs = [views[i - 2] for views in phases for i in read]
    plan.run(Batch(each, len(phases)), inputs, [x for views in phases for x in views[extras:]])


class _Phase:
    """The pixels `start`, `start + stride`, ... along one axis, and the taps that reach them."""

    def __init__(self, op: Convolution, axis: int, start: int, size: int, taps: int) -> None:
        stride, dilation, reach = op.stride[axis], op.dilation[axis], start + op.padding[axis]
        step = stride // math.gcd(stride, dilation)
        lowest = next((t for t in range(taps) if (reach - t * dilation) % stride == 0), taps)
        self.start, self.taps = start, range(lowest, taps, step)
        first, back = (reach - lowest * dilation) // stride, step * dilation // stride
        self.sweep = _Sweep(ceil_div(size - start, stride), len(self.taps), first, 1, -back)


def _phase_of(pixels: Operand, down: _Phase, across: _Phase, stride: Sequence[int]) -> Operand:
    (groups, batch, _, _, channels), (g, n, y, x, c) = pixels.layout.shape, pixels.layout.strides
    return pixels.view(
        (groups, batch, down.sweep.windows, across.sweep.windows, channels),
        (g, n, y * stride[0], x * stride[1], c),
        down.start * y + across.start * x,
    )
