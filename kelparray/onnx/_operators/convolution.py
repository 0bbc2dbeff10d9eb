"""Convolutions."""

import functools
import itertools
import math
from typing import Any, Literal

import kelparray as ka

from ..._array import RealArray, needs_grad, new_array
from ..._core import (
    Convolution,
    DType,
    Shape,
    Symbol,
    dense_layout,
    functions as fn,
    input_of,
    result_of,
    scalar,
    symbol,
)
from ..._runtime import dispatch
from ...nn import functional as F
from .._table import Fixed, operator
from .normalisation import batch_norm
from .shared import halves, like, lined_up, padded, part, positions, trailing, wide
from .windows import (
    AutoPad,
    Numbers,
    Windows,
    at_most_3d,
    each_axis,
    extents_of,
    shared_out,
    windows,
)

_FORWARD = {3: F.conv1d, 4: F.conv2d, 5: F.conv3d}
_TRANSPOSED = {3: F.conv_transpose1d, 4: F.conv_transpose2d, 5: F.conv_transpose3d}


def _windows(x: RealArray, w: RealArray, kernel_shape: Numbers, **settings: Any) -> Windows:
    if (
        x.ndim != w.ndim
        or x.ndim not in _FORWARD
        or tuple(kernel_shape or w.shape[2:]) != w.shape[2:]
    ):
        raise ValueError(
            f"An input of shape {x.shape} and a weight of {w.shape} do not make a convolution of "
            f"one to three axes with {kernel_shape=}."
        )
    return windows(x.shape[2:], w.shape[2:], **settings)


@operator("Conv", check=at_most_3d)
def conv(
    x: RealArray,
    w: RealArray,
    bias: RealArray | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Numbers = None,
    group: int = 1,
    kernel_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> RealArray:
    """A convolution."""
    where = _windows(
        x, w, kernel_shape, strides=strides, dilations=dilations, pads=pads, auto_pad=auto_pad
    )
    x = x if where.even else padded(x, where.margins)
    return _FORWARD[x.ndim](x, w, bias, where.strides, where.even or 0, where.dilations, group)


@functools.lru_cache(maxsize=256)
def _normalising(
    settings: tuple[Shape, Shape, Shape, int], dtype: DType, biased: bool
) -> Convolution:
    weight, shift, mean, variance, bias = (wide(symbol(input_of(i, dtype))) for i in range(2, 7))
    total: Symbol = wide(symbol(result_of(0, dtype)))
    centred = (total + bias if biased else total) - mean
    result = centred * (weight / fn.sqrt(variance + scalar(0, float))) + shift
    return Convolution._make(("forward", *settings, (result.astype(dtype).expr,)))


@operator("_ConvBatchNorm")
def normalised_conv(
    x: RealArray,
    w: RealArray,
    bias: RealArray | None,
    weight: RealArray,
    shift: RealArray,
    mean: Fixed,
    variance: Fixed,
    *,
    epsilon: float = 1e-5,
    **settings: Any,
) -> RealArray:
    """A convolution whose kernel also does the batch norm after it, unless gradients are wanted."""
    vectors = [weight, shift, mean, variance, *[bias] * (bias is not None)]
    given = {key: settings.get(key) for key in ("kernel_shape", "strides", "dilations", "pads")}
    where = _windows(x, w, auto_pad=settings.get("auto_pad", "NOTSET"), **given)
    group, filters = settings.get("group", 1), len(w)
    fits = (
        x.size and x.shape[1] == w.shape[1] * group and not filters % group and w.dtype == x.dtype
    )
    fits = fits and all(
        (v.shape, v.dtype) == ((filters,), x.dtype) for v in vectors if v is not None
    )
    if not fits or x.ndim > 4 or needs_grad(x, w, *vectors):
        y = conv(x, w, bias, **settings)
        return batch_norm(y, weight, shift, mean, variance, epsilon=epsilon)[0]
    x = x if where.even else padded(x, where.margins)
    margins, flat = where.even or (0,) * (x.ndim - 2), x.ndim == 3
    steps, gaps, size = ((1,) * flat + n for n in (where.strides, where.dilations, where.counts))
    result = new_array(x._bank, dense_layout(x.dtype, (len(x), filters, *size), (0, 2, 3, 1)))
    op = _normalising((steps, (0,) * flat + margins, gaps, group), x.dtype, bias is not None)
    images = [y.detach()[:, :, None] if flat else y for y in (x, w)]
    lined = [lined_up(v.detach(), 1, 4) for v in vectors if v is not None]
    dispatch(op, [*images, *lined], [result], [float(epsilon)], "conv with batch_norm")
    return result.squeeze(2) if flat else result


@operator("ConvTranspose", check=at_most_3d)
def conv_transpose(
    x: RealArray,
    w: RealArray,
    bias: RealArray | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Numbers = None,
    group: int = 1,
    kernel_shape: Numbers = None,
    output_padding: Numbers = None,
    output_shape: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> RealArray:
    """A convolution's transpose."""
    size, axes, function = x.shape[2:], x.ndim - 2, _TRANSPOSED[x.ndim]
    steps, gaps = each_axis(strides, axes), each_axis(dilations, axes)
    extra, extents = each_axis(output_padding, axes, 0), extents_of(w.shape[2:], gaps)
    cuts = halves(pads) if pads and auto_pad != "VALID" else [(0, 0)] * axes
    if output_shape or auto_pad.startswith("SAME"):
        for i in range(axes):
            wanted = output_shape[i - axes] if output_shape else size[i] * steps[i]
            total = steps[i] * (size[i] - 1) + extra[i] + extents[i] - wanted
            cuts[i] = shared_out(total, auto_pad) if total > 0 else (0, total)
    # The library's own takes a cut that is the same on both sides, and adds less than a stride.
    added = [before - after + more for (before, after), more in zip(cuts, extra, strict=True)]
    if all(0 <= more < step for more, step in zip(added, steps, strict=True)):
        return function(x, w, bias, steps, [before for before, _ in cuts], added, group, gaps)
    margins = [(-before, more - after) for (before, after), more in zip(cuts, extra, strict=True)]
    result = padded(function(x, w, None, steps, 0, 0, group, gaps), margins)
    return result if bias is None else result + lined_up(bias, 1, x.ndim)


@operator("CausalConvWithState", gives=2)
def causal_conv(
    x: RealArray,
    w: RealArray,
    bias: RealArray | None = None,
    past: RealArray | None = None,
    *,
    activation: Literal["none", "silu", "swish"] = "none",
    dilation: int = 1,
) -> tuple[RealArray, RealArray]:
    """A depthwise convolution of the samples so far, and those that the next call needs."""
    kept = (w.shape[2] - 1) * dilation
    whole = padded(x, [(kept, 0)]) if past is None else ka.concat([past, x], axis=2)
    y = x
    if x.size:
        shift = None if bias is None else wide(bias)
        y = F.conv1d(wide(whole), wide(w), shift, dilation=dilation, groups=len(w))
    return like(y if activation == "none" else F.silu(y), x), whole[:, :, x.shape[2] :]


@operator("Col2Im", grows=True)
def col2im(
    x: RealArray,
    image_shape: list[int],
    block_shape: list[int],
    *,
    dilations: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> RealArray:
    """Images as the sum of their blocks."""
    where = windows(tuple(image_shape), tuple(block_shape), strides, dilations, pads)
    taps = math.prod(block_shape)
    blocks = x.reshape(len(x), x.shape[1] // taps, taps, *where.counts)
    size = (n + sum(margin) for n, margin in zip(image_shape, where.margins, strict=True))
    result = ka.zeros((*blocks.shape[:2], *size), x.dtype)
    for k, tap in enumerate(itertools.product(*map(range, block_shape))):
        along = zip(tap, where.dilations, where.counts, where.strides, strict=True)
        pixels = trailing(result, (slice(t * d, t * d + n * s, s) for t, d, n, s in along))
        pixels += blocks[:, :, k]
    return padded(result, [(-before, -after) for before, after in where.margins])


@operator("DeformConv", check=at_most_3d)
def deform_conv(
    x: RealArray,
    w: RealArray,
    offset: RealArray,
    bias: RealArray | None = None,
    mask: RealArray | None = None,
    *,
    dilations: Numbers = None,
    group: int = 1,
    kernel_shape: Numbers = None,
    offset_group: int = 1,
    pads: Numbers = None,
    strides: Numbers = None,
) -> RealArray:
    """A convolution whose taps are each moved by an offset."""
    where = _windows(x, w, kernel_shape, strides=strides, dilations=dilations, pads=pads)
    (batch, channels, *size), axes = x.shape, x.ndim - 2
    taps, pixels, sets = math.prod(where.kernel), math.prod(where.counts), batch * offset_group
    moves = wide(offset).reshape(sets, *where.kernel, axes, *where.counts)
    points: list[RealArray] = []
    for a in range(axes):
        start = positions(where.counts[a], axes + a, 2 * axes) * where.strides[a]
        tap = positions(where.kernel[a], a, 2 * axes) * where.dilations[a] - where.margins[a][0]
        at = like(start + tap, moves) + part(moves, 1 + axes, a)
        points.insert(0, (2 * at + 1) / size[a] - 1)
    images = wide(x).reshape(sets, channels // offset_group, *[1] * (axes == 1), *size)
    points += [ka.zeros_like(points[0])] * (axes == 1)
    grid = ka.stack(points, axis=-1).reshape(sets, *[1] * (axes == 3), taps, pixels, len(points))
    samples = F.grid_sample(images, grid).reshape(sets, -1, taps, pixels)
    samples = samples if mask is None else samples * mask.reshape(sets, 1, taps, pixels)
    filters = wide(w).reshape(group, len(w) // group, -1)
    result = (filters @ samples.reshape(batch, group, -1, pixels)).reshape(batch, -1, *where.counts)
    return like(result if bias is None else result + lined_up(bias, 1, x.ndim), x)
