"""Convolutions and their transposes, in one, two and three dimensions.

Shapes are NCHW or NCDHW, as in PyTorch, but results lie channels-last in memory. The kernels are
fastest so, and element-wise operations, pooling and normalisation keep that order.
"""

from __future__ import annotations

from functools import lru_cache, partial
from typing import NamedTuple

from .._array import ArrayLike, RealArray, needs_grad, new_array, record, still_needed
from .._core import (
    AnyConvolution,
    Converting,
    Convolution,
    Convolution3d,
    DType,
    Layout,
    Shape,
    dense_layout,
    layout_like,
)
from .._ops import as_saved, autocast_dtype, conjugated, finished, operand
from .._runtime import dispatch
from ._shared import (
    CHANNELS_LAST,
    Integer,
    Sizes,
    as_images,
    bare_reshaped,
    check_matching,
    check_shape,
    check_spatial,
    count_of,
    image_size,
    in_order,
    optional,
    per_axis,
    summed,
)

_CHANNELS_LAST = {4: CHANNELS_LAST, 5: (0, 2, 3, 4, 1)}  # By the number of axes.


class Geometry(NamedTuple):
    """The settings that the three directions share, over two axes or three."""

    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int


@lru_cache(maxsize=1024)
def _operation(
    direction: str, geometry: Geometry, out: DType, a: DType, b: DType, bias: DType | None = None
) -> AnyConvolution | Converting:
    kind = Convolution if len(geometry.stride) == 2 else Convolution3d
    return finished(kind._make((direction, *geometry, ())), a, b, out, bias)


def _run(
    name: str, direction: str, geometry: Geometry, layout: Layout, *inputs: RealArray
) -> RealArray:
    result = new_array(inputs[0]._bank, layout)
    op = _operation(direction, geometry, layout.dtype, *[x._layout.dtype for x in inputs])
    dispatch(op, inputs, (result,), (), name)
    return result


def _gradients(
    name: str,
    direction: str,
    geometry: Geometry,
    forms: tuple[Layout, Layout],
    needs: tuple[bool, ...],
    grad: RealArray,
    a: RealArray,
    b: RealArray,
) -> list[RealArray | None]:
    """The gradients of one direction's two operands. Each is one of the other directions."""
    a, b = (x if x is None else conjugated(x) for x in (a, b))
    steps = {
        "forward": [("input", grad, b), ("weight", a, grad)],
        "input": [("forward", grad, b), ("weight", grad, a)],
        "weight": [("input", b, grad), ("forward", a, grad)],
    }[direction]
    return [
        _recorded(name, way, geometry, form, *pair) if wanted else None
        for (way, *pair), form, wanted in zip(steps, forms, still_needed(needs), strict=False)
    ]


def _recorded(
    name: str, direction: str, geometry: Geometry, layout: Layout, *pair: RealArray
) -> RealArray:
    result = _run(name, direction, geometry, layout, *pair)
    if needs := needs_grad(*pair):
        a, b = pair
        forms = _channels_last(a), _channels_last(b) if direction == "weight" else _like(b)
        rule = partial(_gradients, name, direction, geometry, forms, needs)
        record(name, result, pair, rule, (a if needs[1] else None, b if needs[0] else None), True)
    return result


def _channels_last(x: RealArray) -> Layout:
    return dense_layout(x.dtype, x.shape, _CHANNELS_LAST[x.ndim])


def _like(x: RealArray) -> Layout:
    return layout_like(x._layout, x.dtype)


def _convolve(
    name: str,
    x: RealArray,
    weight: RealArray,
    bias: RealArray | None,
    geometry: Geometry,
    size: Shape,
    transposed: bool,
) -> RealArray:
    """The result with spatial shape `size`. A transpose runs the same directions in reverse."""
    axes, dtype, shapes = len(size), autocast_dtype(x) or x.dtype, (x.shape, weight.shape)
    filters = weight.shape[1] * geometry.groups if transposed else weight.shape[0]
    check_shape(name, "the bias", bias, (filters,))
    check_matching(name, x, weight, bias)
    ahead = "input" if transposed else "forward"
    images, kernel = as_images(x, axes), as_images(weight, axes)
    order = _CHANNELS_LAST[rank := images.ndim]
    layout = dense_layout(dtype, (images.shape[0], filters, *image_size(size)), order)
    extra = () if bias is None else (bare_reshaped(bias, (filters, 1, 1, 1)[: rank - 1]),)
    result = _run(name, ahead, geometry, layout, images, kernel, *extra)
    if x.ndim != rank:
        result = bare_reshaped(result, (*x.shape[: -axes - 1], filters, *size))
    if x.ndim == 2:  # `view` refuses a transposed matrix, and PyTorch's would not be one.
        result = result.copy("C")
    if needs := needs_grad(x, weight, bias):
        whole, forms = layout.shape, (_channels_last(images), _like(kernel))
        of_bias = None if bias is None else bias.dtype

        def backward(grad: RealArray, *saved: RealArray) -> list[RealArray | None]:
            grad = grad if grad.shape == whole else grad.reshape(whole)
            grad = in_order(grad, order, grad=True)
            found = _gradients(f"{name} backward", ahead, geometry, forms, needs, grad, *saved)
            return [
                *(
                    x if x is None or x.shape == s else x.reshape(s)
                    for x, s in zip(found, shapes, strict=True)
                ),
                summed(grad, axes=order[:-1], dtype=of_bias) if still_needed(needs)[2] else None,
            ]

        if needs[1] and (kept := as_saved(x, dtype)) is not x:
            images = as_images(kept, axes)
        saved = (images if needs[1] else None, kernel if needs[0] else None)
        record(name, result, (x, weight, bias), backward, saved, True, (0, 1))
    return result


def _check_channels(
    name: str, axes: int, x: RealArray, weight: RealArray, groups: Integer, transposed: bool
) -> None:
    check_spatial(name, x, axes)
    if weight.ndim != axes + 2 or not weight.size:
        raise ValueError(
            f"{name}: the weight must have {axes + 2} axes, none empty, not shape {weight.shape}."
        )
    if weight.shape[0] % count_of(name, "groups", groups):
        raise ValueError(
            f"{name}: a weight of shape {weight.shape} does not divide into {groups} groups."
        )
    channels = weight.shape[0] if transposed else weight.shape[1] * groups
    if x.shape[-axes - 1] != channels:
        hint = " Channels come before the spatial axes." if x.shape[-1] == channels else ""
        raise ValueError(
            f"{name}: the input has shape {x.shape}, with {x.shape[-axes - 1]} channels, but a "
            f"weight of shape {weight.shape} with groups={groups} takes {channels}.{hint}"
        )


def margins_of(
    name: str, padding: Sizes | str, kernel: Shape, stride: Shape, dilation: Shape
) -> list[tuple[int, int]]:
    """The padding before and after each axis."""
    if not isinstance(padding, str):
        return [(p, p) for p in per_axis(name, "padding", padding, len(kernel), 0)]
    if padding not in ("same", "valid"):
        raise ValueError(f'{name}: padding is "same", "valid" or integers, not {padding!r}.')
    if padding == "same" and max(stride) > 1:
        raise ValueError(f'{name}: padding="same" needs a stride of 1, not {stride}.')
    totals = [d * (k - 1) * (padding == "same") for k, d in zip(kernel, dilation, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


def _geometry(stride: Shape, padding: Shape, dilation: Shape, groups: Integer) -> Geometry:
    if len(stride) == 1:
        return Geometry((1, stride[0]), (0, padding[0]), (1, dilation[0]), int(groups))
    return Geometry(stride, padding, dilation, int(groups))


def _conv(
    axes: int,
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: Integer,
) -> RealArray:
    name, x, weight = f"conv{axes}d", operand(input), operand(weight)
    _check_channels(name, axes, x, weight, groups, False)
    stride = per_axis(name, "stride", stride, axes)
    dilation = per_axis(name, "dilation", dilation, axes)
    kernel = weight.shape[2:]
    margins = margins_of(name, padding, kernel, stride, dilation)
    size = tuple(
        (length + sum(margin) - d * (k - 1) - 1) // s + 1
        for length, margin, k, s, d in zip(
            x.shape[-axes:], margins, kernel, stride, dilation, strict=True
        )
    )
    if min(size) < 1:
        raise ValueError(
            f"{name}: a kernel of {kernel} with dilation {dilation} does not fit an input of "
            f"shape {x.shape} with padding {padding!r}."
        )
    geometry = _geometry(stride, tuple(before for before, _ in margins), dilation, groups)
    return _convolve(name, x, weight, optional(bias), geometry, size, False)


def transposed_size(
    size: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> Shape:
    """The spatial shape that a transposed convolution gives, before any output padding."""
    return tuple(
        (length - 1) * s - 2 * p + d * (k - 1) + 1
        for length, k, s, p, d in zip(size, kernel, stride, padding, dilation, strict=True)
    )


def _conv_transpose(
    axes: int,
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None,
    stride: Sizes,
    padding: Sizes,
    extra: Sizes,
    groups: Integer,
    dilation: Sizes,
) -> RealArray:
    name, x, weight = f"conv_transpose{axes}d", operand(input), operand(weight)
    _check_channels(name, axes, x, weight, groups, True)
    stride = per_axis(name, "stride", stride, axes)
    padding = per_axis(name, "padding", padding, axes, 0)
    extra = per_axis(name, "output_padding", extra, axes, 0)
    dilation = per_axis(name, "dilation", dilation, axes)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
        raise ValueError(
            f"{name}: output_padding {extra} must be less than the stride {stride} or the "
            f"dilation {dilation}."
        )
    least = transposed_size(x.shape[-axes:], weight.shape[2:], stride, padding, dilation)
    size = tuple(length + e for length, e in zip(least, extra, strict=True))
    if min(size) < 1:
        raise ValueError(
            f"{name}: padding {padding} leaves no output for an input of shape {x.shape}."
        )
    geometry = _geometry(stride, padding, dilation, groups)
    return _convolve(name, x, weight, optional(bias), geometry, size, True)


def conv1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: Integer = 1,
) -> RealArray:
    """The cross-correlation of `(batch, channels, length)` with a bank of filters.

    The weight has shape `(filters, channels / groups, kernel)`.
    `padding` may also be "same" or "valid". The batch axis may be left out.
    """
    return _conv(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: Integer = 1,
) -> RealArray:
    """The cross-correlation of `(batch, channels, height, width)` with a bank of filters.

    The weight has shape `(filters, channels / groups, kernel_height, kernel_width)`.
    `padding` may also be "same" or "valid". The batch axis may be left out.

    >>> F.conv2d(ka.ones((1, 3, 3)), ka.ones((1, 1, 2, 2))).tolist()
    [[[4.0, 4.0], [4.0, 4.0]]]
    """
    return _conv(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: Integer = 1,
) -> RealArray:
    """The cross-correlation of `(batch, channels, depth, height, width)` with a bank of filters.

    The weight has shape `(filters, channels / groups, kernel_depth, kernel_height, kernel_width)`.
    `padding` may also be "same" or "valid". The batch axis may be left out.

    >>> F.conv3d(ka.ones((1, 2, 2, 3)), ka.ones((1, 1, 2, 2, 2))).tolist()
    [[[[8.0, 8.0]]]]
    """
    return _conv(3, input, weight, bias, stride, padding, dilation, groups)


def conv_transpose1d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: Integer = 1,
    dilation: Sizes = 1,
) -> RealArray:
    """The transpose of `conv1d`: the gradient of its input, as a layer that enlarges.

    The weight has shape `(channels, filters / groups, kernel)`.
    """
    return _conv_transpose(
        1, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose2d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: Integer = 1,
    dilation: Sizes = 1,
) -> RealArray:
    """The transpose of `conv2d`: the gradient of its input, as a layer that enlarges.

    The weight has shape `(channels, filters / groups, kernel_height, kernel_width)`.
    """
    return _conv_transpose(
        2, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose3d(
    input: ArrayLike,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: Integer = 1,
    dilation: Sizes = 1,
) -> RealArray:
    """The transpose of `conv3d`: the gradient of its input, as a layer that enlarges.

    The weight has shape `(channels, filters / groups, kernel_depth, kernel_height, kernel_width)`.
    """
    return _conv_transpose(
        3, input, weight, bias, stride, padding, output_padding, groups, dilation
    )
