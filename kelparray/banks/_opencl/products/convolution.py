"""Planning convolutions as contractions over strided views: implicit GEMM.

The workspace may hold a copy of the weights, and in the cpu family a padded copy of the images.
"""

import itertools
import math
from collections.abc import Sequence
from operator import mul
from typing import Any, NamedTuple

from ...._core import (
    FLOAT32,
    AnyConvolution,
    Batch,
    Convolution,
    Map,
    Shape,
    axis_order,
    collapse,
    computed_as,
    constant,
    input_of,
    inputs_read,
    is_float,
    position,
    renumber,
    scalar,
    symbol,
    walk,
)
from ..._decompose import run_in_2d
from ..._plan import Operand
from ..driver import Builder, ceil_div
from . import winograd_cpu, winograd_gpu
from .contraction import plan_contraction
from .reductions import with_results
from .work import Bounds, Contraction


def plan_convolution(plan: Builder, op: AnyConvolution) -> Any:
    """Add the kernels for one direction."""
    reshapes = any(node.op in ("position", "load") for node in walk(op.outputs))
    if reshapes or not plan.inputs[0].layout.size:
        return NotImplemented
    shape = plan.outputs[0].layout.shape
    results = [x.view(shape, x.layout.strides_in(shape)) for x in (*plan.inputs[2:], *plan.outputs)]
    if isinstance(op, Convolution):
        done = _by_winograd(plan, op, results)
    else:
        done = _by_patches(plan, op, results) or run_in_2d(plan, op)
    if not done:
        {"forward": _forward, "input": _input, "weight": _weight}[op.direction](plan, op, results)
    return None


def _weights(plan: Builder, op: AnyConvolution) -> Operand:
    return plan.outputs[0] if op.direction == "weight" else plan.inputs[1]


def _by_winograd(plan: Builder, op: Convolution, results: list[Operand]) -> bool:
    """Add the kernels of Winograd's method if it applies and is chosen, and say whether it is."""
    weights = _weights(plan, op).layout
    plain = (op.stride, op.dilation, op.groups) == ((1, 1), (1, 1), 1)
    if (
        not plain
        or weights.shape[2:] != (3, 3)
        or computed_as(plan.inputs[0].layout.dtype) != FLOAT32
    ):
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


def _by_patches(plan: Builder, op: AnyConvolution, results: list[Operand]) -> bool:
    """Add one product if the windows tile the images that are wanted, and say whether they do.

    The other two directions of such a convolution are plain products as they stand.
    """
    features, weights, groups = *plan.inputs[:2], op.groups
    if op.direction != "input" or _is_depthwise(plan, op):
        return False
    (batch, _, *windows), taps = features.layout.shape, weights.layout.shape[2:]
    for i, (count, k) in enumerate(zip(windows, taps, strict=True)):
        abut = (count == 1 or op.stride[i] == k) and (k == 1 or op.dilation[i] == 1)
        if not abut or op.padding[i] or results[0].layout.shape[2 + i] != count * k:
            return False
    # Each tap has a plane of its own: (group, *taps, n, *windows, channel).
    channels, views = weights.layout.shape[1], []
    for x in results:
        n, c, *steps = x.layout.strides
        apart = (step * k for step, k in zip(steps, taps, strict=True))
        shape = groups, *taps, batch, *windows, channels
        views.append(x.view(shape, (channels * c, *steps, n, *apart, c)))
    axes = len(taps)
    a = _pixels(features, groups)
    a = a.view(
        (groups, *taps, *a.layout.shape[1:]),
        (a.layout.strides[0], *[0] * axes, *a.layout.strides[1:]),
    )
    b = _filters(weights, groups)
    b = b.arranged(b.layout.permuted((0, *range(2, 2 + axes), 2 + axes, 1)))
    extras = len(plan.inputs) - 2
    work = Contraction(a, b, 1 + axes, 1 + axes, op.outputs, views[:extras], views[extras:])
    plan_contraction(plan, _widened(work))
    return True


def _widened(work: Contraction) -> Contraction:
    """With the last batch axis, which A lacks, as part of the columns if the strides allow it."""
    axis, others = work.batch - 1, [work.b, *work.extras, *work.outputs]
    lengths = work.shape[axis], work.shape[-1]
    joined, steps = collapse(
        lengths, [(x.layout.strides[axis], x.layout.strides[-1]) for x in others]
    )
    if len(joined) != 1:
        return work

    def without(x: Operand, last: int, step: int) -> Operand:
        shape, strides = x.layout.shape, x.layout.strides
        return x.view(
            (*shape[:axis], *shape[axis + 1 : -1], last),
            (*strides[:axis], *strides[axis + 1 : -1], step),
        )

    a = without(work.a, work.a.layout.shape[-1], work.a.layout.strides[-1])
    b, *results = (without(x, *joined, *step) for x, step in zip(others, steps, strict=True))
    extras, outputs = results[: len(work.extras)], results[len(work.extras) :]
    return work._replace(a=a, b=b, batch=axis, extras=extras, outputs=outputs)


def _contract(plan: Builder, op: AnyConvolution, work: Contraction) -> None:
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
        work = Contraction(a, b, 0, work.rows, work.epilogue, extras, outputs, True, bounds=bounds)
    plan_contraction(plan, work)


def _is_depthwise(plan: Builder, op: AnyConvolution) -> bool:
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
        self, plan: Builder, op: AnyConvolution, x: Operand, sweeps: Sequence[Sequence[_Sweep]]
    ) -> None:
        self._op, self._extras, self._values = op, len(plan.inputs) - 2, x
        layout, depthwise = x.layout, _is_depthwise(plan, op)
        before = [max([0, *(-s.reach.start for s in axis)]) for axis in sweeps]
        stops = [max([1, *(s.reach.stop for s in axis)]) for axis in sweeps]
        spans = [a + max(b, n) for a, b, n in zip(before, stops, layout.shape[2:], strict=True)]
        # A place has a field of bits for each axis, the top one being a sign. These are their ones.
        self._units, self._before = [1], [0] * len(spans)
        for span in spans[:0:-1]:
            self._units.insert(0, self._units[0] << span.bit_length() + 1)
        self._overhangs = tuple(spans) != layout.shape[2:]
        filters, channels = _weights(plan, op).layout.shape[:2]
        cols = channels if op.direction == "input" else filters // op.groups
        masks = depthwise or (plan.family == "gpu" and is_float(layout.dtype) and cols > 1)
        masks = masks and self._units[0] << spans[0].bit_length() < 2**31
        # A depthwise sum's vectors lie along the channels.
        if (self._overhangs and not masks) or (depthwise and layout.strides[1] != 1):
            size = [a + b for a, b in zip(before, stops, strict=True)]
            self._values = _padded(plan, x, before, size, depthwise)
            self._before, self._overhangs = before, False

    def times(self, sweeps: Sequence[_Sweep], b: Operand, results: list[Operand]) -> Contraction:
        """A contraction whose A is (group, n, *pixels, channel, *taps)."""
        x, groups, units = self._values, self._op.groups, self._units
        (batch, channels, *size), (n, c, *steps) = x.layout.shape, x.layout.strides
        each = channels // groups
        corner = [s.first + before for s, before in zip(sweeps, self._before, strict=True)]

        def strides(n: int, c: int, steps: Sequence[int]) -> Shape:
            along = list(zip(sweeps, steps, strict=True))
            pixels, taps = [s.step * k for s, k in along], [s.tap_step * k for s, k in along]
            return each * c, n, *pixels, c, *taps

        skip, bounds = sum(map(mul, corner, steps)), None
        if self._overhangs:
            first, last = (sum(map(mul, at, units)) for at in (corner, [k - 1 for k in size]))
            signs = sum(units[:-1]) // 2 - 2**31
            bounds, skip = Bounds(strides(0, 0, units), first, skip, last, signs), 0
        shape = groups, batch, *(s.windows for s in sweeps), each, *(s.taps for s in sweeps)
        a = x.view(shape, strides(n, c, steps), skip)
        extras, outputs = results[: self._extras], results[self._extras :]
        rows = 1 + len(sweeps)
        return Contraction(a, b, 1, rows, self._op.outputs, extras, outputs, bounds=bounds)


def _padded(
    plan: Builder, x: Operand, before: Sequence[int], size: Sequence[int], channels_last: bool
) -> Operand:
    """A copy of the images with `before` zeros ahead of each spatial axis, and `size` in all."""
    layout = x.layout
    order = axis_order(layout.shape, [layout.strides_in(layout.shape)])
    order = (0, *range(2, layout.ndim), 1) if channels_last else order
    shape = (*layout.shape[:2], *size)
    # Pixels a multiple of 512 bytes apart would crowd into a few cache sets.
    spread = 16 if order[-1] == 1 and shape[1] % 128 == 0 else 0
    room = plan.temporary(layout.dtype, (shape[0], shape[1] + spread, *size), order)
    result = room.view(shape, room.layout.strides)
    place = (position(2 + axis) - scalar(-1 - axis, int) for axis in range(len(size)))
    value = symbol(input_of(0, layout.dtype)).at(position(0), position(1), *place)
    plan.run(Map((value.expr,)), [x], [result], before)
    return result


def _windows(
    plan: Builder, op: AnyConvolution, pixels: Shape, b: Operand, results: list[Operand]
) -> Contraction:
    """The windows of input 0, one for each of `pixels`, times `b`."""
    taps = _weights(plan, op).layout.shape[2:]
    sweeps = [
        _Sweep(pixels[a], k, -op.padding[a], op.stride[a], op.dilation[a])
        for a, k in enumerate(taps)
    ]
    return _Images(plan, op, plan.inputs[0], [[s] for s in sweeps]).times(sweeps, b, results)


def _pixels(x: Operand, groups: int) -> Operand:
    """A batch as (group, n, *pixels, channel)."""
    (batch, channels, *size), (n, c, *steps) = x.layout.shape, x.layout.strides
    each = channels // groups
    return x.view((groups, batch, *size, each), (each * c, n, *steps, c))


def _filters(x: Operand, groups: int) -> Operand:
    """Weights as (group, channel, *taps, filter)."""
    (filters, *rest), (f, *steps) = x.layout.shape, x.layout.strides
    each = filters // groups
    return x.view((groups, *rest, each), (each * f, *steps, f))


def _copied(plan: Builder, weights: Operand, *innermost: int) -> Operand:
    order = (*(a for a in range(weights.layout.ndim) if a not in innermost), *innermost)
    return plan.copy(weights, plan.temporary(weights.layout.dtype, weights.layout.shape, order))


def _forward(plan: Builder, op: AnyConvolution, results: list[Operand]) -> None:
    weights = plan.inputs[1]
    if _is_depthwise(plan, op):  # Its sum runs across groups, which must lie side by side.
        weights = _copied(plan, weights, 0)
    views = [_pixels(x, op.groups) for x in results]
    work = _windows(plan, op, results[0].layout.shape[2:], _filters(weights, op.groups), views)
    _contract(plan, op, work)


def _weight(plan: Builder, op: AnyConvolution, results: list[Operand]) -> None:
    features, views = plan.inputs[1], [_filters(x, op.groups) for x in results]
    work = _windows(plan, op, features.layout.shape[2:], _pixels(features, op.groups), views)
    # Rows go in the order that the images have in memory: channels innermost, if they are.
    strides, count = work.a.layout.strides, work.rows
    taps = range(2, count + 1)
    rows = (*taps, 1) if abs(strides[count + 1]) < abs(strides[-1]) else (1, *taps)
    extras, outputs = (
        [x.arranged(x.layout.permuted((0, *rows, count + 1))) for x in operands]
        for operands in (work.extras, work.outputs)
    )
    work = work.with_a_permuted((0, *(axis + count for axis in rows), *range(1, count + 1)))
    _contract(plan, op, work._replace(extras=extras, outputs=outputs))


def _input(plan: Builder, op: AnyConvolution, results: list[Operand]) -> None:
    """With a stride, each phase of the pixels meets its own taps, so no zeros are inserted."""
    weights, size, groups = plan.inputs[1], results[0].layout.shape[2:], op.groups
    (filters, channels, *taps), strides = weights.layout.shape, weights.layout.strides
    axes = [
        [_Phase(op, a, start, size[a], taps[a]) for start in range(min(op.stride[a], size[a]))]
        for a in range(len(size))
    ]
    if _is_depthwise(plan, op):
        weights = _copied(plan, weights, 0)
    elif strides[1] != 1 and sum(len(x) > 1 for x in axes) > 1:  # Once, and not for each phase.
        weights = _copied(plan, weights, 0, 1)
    features = _Images(plan, op, plan.inputs[0], [[p.sweep for p in x if p.taps] for x in axes])
    by_filter = _filters(weights, groups)
    wg, wc, *steps, wf = by_filter.layout.strides
    untouched = []
    for phases in itertools.product(*axes):
        views = [_phase_of(_pixels(r, groups), phases, op.stride) for r in results]
        met = [phase.taps for phase in phases]
        if not all(met):
            untouched.append(views)
            continue
        b = by_filter.view(
            (groups, filters // groups, *map(len, met), channels),
            (wg, wf, *map(mul, steps, (x.step for x in met)), wc),
            sum(map(mul, steps, (x.start for x in met))),
        )
        _contract(plan, op, features.times([phase.sweep for phase in phases], b, views))
    if untouched:
        _finish_zeros(plan, op, untouched)


def _finish_zeros(plan: Builder, op: AnyConvolution, phases: list[list[Operand]]) -> None:
    """Run the epilogue on the phases that no tap reaches."""
    exprs = with_results(op.outputs, [constant(0, plan.inputs[0].layout.dtype)])
    read, extras = inputs_read(exprs), len(plan.inputs) - 2
    each = Map(renumber(exprs, {old: new for new, old in enumerate(read)}))
    inputs = [views[i - 2] for views in phases for i in read]
    plan.run(Batch(each, len(phases)), inputs, [x for views in phases for x in views[extras:]])


class _Phase:
    """The pixels `start`, `start + stride`, ... along one axis, and the taps that reach them."""

    def __init__(self, op: AnyConvolution, axis: int, start: int, size: int, taps: int) -> None:
        stride, dilation, reach = op.stride[axis], op.dilation[axis], start + op.padding[axis]
        step = stride // math.gcd(stride, dilation)
        lowest = next((t for t in range(taps) if (reach - t * dilation) % stride == 0), taps)
        self.start, self.taps = start, range(lowest, taps, step)
        first, back = (reach - lowest * dilation) // stride, step * dilation // stride
        self.sweep = _Sweep(ceil_div(size - start, stride), len(self.taps), first, 1, -back)


def _phase_of(pixels: Operand, phases: Sequence[_Phase], stride: Sequence[int]) -> Operand:
    (groups, batch, *_, channels), (g, n, *steps, c) = pixels.layout.shape, pixels.layout.strides
    return pixels.view(
        (groups, batch, *(phase.sweep.windows for phase in phases), channels),
        (g, n, *map(mul, steps, stride), c),
        sum(map(mul, steps, (phase.start for phase in phases))),
    )
