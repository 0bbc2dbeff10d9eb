"""Each type of layer as ONNX nodes. A translator gets the writer, the settings and the bottoms."""

import functools
import itertools
import math
import sys
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ..._core import Malformed
from .schema import Message, chosen
from .writing import Sizes, Value, Writer, agree, spelled

Translator: TypeAlias = Callable[..., Value | list[Value]]

TRANSLATORS: dict[str, tuple[Translator, int, int]] = {}  # With the fewest and most bottoms.
_ANY = sys.maxsize
_AFFINE = ("weight", "bias")


def _layer(kind: str, fewest: int = 1, most: int = 1) -> Callable[[Translator], Translator]:
    def enter(translator: Translator) -> Translator:
        TRANSLATORS[kind] = translator, fewest, most
        return translator

    return enter


def _axis(axis: int, x: Value) -> int:
    if not -len(x.shape) <= axis < len(x.shape):
        raise Malformed(f"its bottom, of shape {spelled(x.shape)}, has no axis {axis}.")
    return axis % len(x.shape)


def _either_axis(given: Message, old: str, x: Value) -> int:
    if given.HasField(old) and given.HasField("axis"):
        raise Malformed(f"it has both axis and {old}.")
    return _axis(getattr(given, old) if given.HasField(old) else given.axis, x)


def _resized(shape: Sizes, axis: int, length: int | None) -> Sizes:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _check_images(x: Value, ranks: Sequence[int] = (4,)) -> None:
    if len(x.shape) not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise Malformed(f"its bottom has shape {spelled(x.shape)}, but must have {wanted} axes.")


def _check_alike(shapes: Sequence[Sizes], bottoms: Sequence[Value]) -> None:
    if not all(agree(a, b) for a, b in itertools.pairwise(shapes)):
        listed = " and ".join(spelled(x.shape) for x in bottoms)
        raise Malformed(f"its bottoms, of shapes {listed}, do not fit each other.")


def _spatial(given: Message, field: str, axes: int, default: int, least: int = 1) -> list[int]:
    """A setting for each spatial axis: one for all, a list, or a height and a width."""
    stem, numbers = field.removesuffix("_size"), getattr(given, field)
    pair = [name for name in (f"{stem}_h", f"{stem}_w") if hasattr(given, name)]
    if isinstance(numbers, int):  # Pooling has one number, and wants both of a pair.
        numbers = [numbers] * given.HasField(field)
        if sum(map(given.HasField, pair)) == 1:
            raise Malformed(f"it has only one of {stem}_h and {stem}_w.")
    if any(map(given.HasField, pair)):
        if numbers:
            raise Malformed(f"it has both {field} and {stem}_h or {stem}_w.")
        numbers = [getattr(given, name) for name in pair]
    numbers = list(numbers) or [default]
    if len(numbers) not in (1, axes) or min(numbers) < least:
        raise Malformed(f"its {field} is {numbers}, but must be 1 or {axes} numbers from {least}.")
    return numbers * (axes // len(numbers))


@_layer("Convolution", most=_ANY)
def _convolution(writer: Writer, layer: Message, *bottoms: Value) -> list[Value]:
    given, x = layer.convolution_param, bottoms[0]
    _check_images(x, (3, 4, 5))
    _check_alike([x.shape for x in bottoms], bottoms)
    axes, channels, filters, groups = len(x.shape) - 2, x.shape[1], given.num_output, given.group
    if not groups or filters % groups or (channels or 0) % groups:
        raise Malformed(f"group: {groups} does not divide its input's and output's channels.")
    kernel = _spatial(given, "kernel_size", axes, 0)
    settings = {
        "kernel_shape": kernel,
        "strides": _spatial(given, "stride", axes, 1),
        "pads": _spatial(given, "pad", axes, 0, least=0) * 2,
        "dilations": _spatial(given, "dilation", axes, 1),
        "group": groups,
    }
    shapes = [(filters, channels and channels // groups, *kernel), (filters,)]
    weights = writer.weights(_AFFINE, writer.blobs(*shapes[: 1 + given.bias_term]))
    shape = (None, filters, *[None] * axes)
    return [Value(writer.node("Conv", x.name, *weights, **settings), shape) for x in bottoms]


@_layer("InnerProduct")
def _inner_product(writer: Writer, layer: Message, x: Value) -> Value:
    given = layer.inner_product_param
    axis, count = _axis(given.axis, x), given.num_output
    width = math.prod(n or 0 for n in x.shape[axis:]) or None
    shapes = [(width, count) if given.transpose else (count, width), (count,)]
    weight, *bias = writer.weights(_AFFINE, writer.blobs(*shapes[: 1 + given.bias_term]))
    if axis == 1:
        rows = writer.node("Flatten", x.name)
        result = writer.node("Gemm", rows, weight, *bias, transB=int(not given.transpose))
    else:
        rows = writer.node("Reshape", x.name, writer.integers(*[0] * axis, -1))
        weight = weight if given.transpose else writer.node("Transpose", weight)
        result = writer.node("MatMul", rows, weight)
        result = writer.node("Add", result, *bias) if bias else result
    return Value(result, (*x.shape[:axis], count))


def may_have_empty_windows(given: Message) -> bool:
    """Caffe drops a last window that starts past the image only if there is padding."""
    if chosen(given, "round_mode") == "FLOOR" or given.pad or given.pad_h or given.pad_w:
        return False
    kernel = given.kernel_h or given.kernel_size, given.kernel_w or given.kernel_size
    strides = given.stride_h or given.stride, given.stride_w or given.stride
    return any(0 < size < step for size, step in zip(kernel, strides, strict=True))


@_layer("Pooling")
def _pooling(writer: Writer, layer: Message, x: Value) -> Value:
    given = layer.pooling_param
    _check_images(x)
    kind = "MaxPool" if chosen(given, "pool") == "MAX" else "AveragePool"
    strides, pads = _spatial(given, "stride", 2, 1), _spatial(given, "pad", 2, 0, least=0)
    if given.global_pooling:
        if given.kernel_size or given.kernel_h or given.kernel_w or any(pads) or max(strides) > 1:
            raise Malformed("global_pooling takes no kernel_size, pad or stride.")
        return Value(writer.node(f"Global{kind}", x.name), (*x.shape[:2], 1, 1))
    kernel = _spatial(given, "kernel_size", 2, 0)
    if any(pad >= size for pad, size in zip(pads, kernel, strict=True)):
        raise Malformed(f"its pad, {pads}, must be less than its kernel_size, {kernel}.")
    images, ceil = x.name, chosen(given, "round_mode") == "CEIL"
    if may_have_empty_windows(given):  # ONNX drops those, and Caffe gives the lowest float.
        margins = writer.integers(*[0] * 6, *(step - 1 for step in strides))
        lowest = writer.floats(float(np.finfo(np.float32).min))
        images, ceil = writer.node("Pad", images, margins, lowest), False
    settings = {"kernel_shape": kernel, "strides": strides, "pads": pads * 2, "ceil_mode": +ceil}
    if kind == "AveragePool":
        settings["count_include_pad"] = 1
    return Value(writer.node(kind, images, **settings), (*x.shape[:2], None, None))


@_layer("LRN")
def _local_response_norm(writer: Writer, layer: Message, x: Value) -> Value:
    given = layer.lrn_param
    _check_images(x)
    size, alpha, beta = given.local_size, given.alpha, given.beta
    if not size % 2:
        raise Malformed(f"its local_size is {size}, but must be odd.")
    if chosen(given, "norm_region") == "ACROSS_CHANNELS":
        result = writer.node("LRN", x.name, size=size, alpha=alpha, beta=beta, bias=given.k)
        return Value(result, x.shape)
    squares = writer.node("Mul", x.name, x.name)
    energy = writer.node(
        "AveragePool", squares, kernel_shape=[size] * 2, pads=[size // 2] * 4, count_include_pad=1
    )
    # Within a channel, Caffe adds 1 whatever k is.
    base = writer.node("Add", writer.node("Mul", energy, writer.floats(alpha)), writer.floats(1))
    factor = writer.node("Pow", base, writer.floats(-beta))
    return Value(writer.node("Mul", x.name, factor), x.shape)


@_layer("BatchNorm")
def _batch_norm(writer: Writer, layer: Message, x: Value) -> Value:
    channels = x.shape[_axis(1, x)]
    mean, variance, count = writer.blobs((channels,), (channels,), ())
    if mean.shape != variance.shape:
        raise Malformed(f"it has {mean.size} means but {variance.size} variances.")
    factor = 1 / count if count else 0  # The statistics are stored as weighted sums.
    statistics = writer.weights(("running_mean", "running_var"), [mean * factor, variance * factor])
    plain = writer.floats(np.ones_like(mean)), writer.floats(np.zeros_like(mean))
    epsilon = layer.batch_norm_param.eps
    result = writer.node("BatchNormalization", x.name, *plain, *statistics, epsilon=epsilon)
    return Value(result, _resized(x.shape, 1, mean.size), writer.latest)


@_layer("Scale", most=2)
def _scale(writer: Writer, layer: Message, x: Value, factor: Value | None = None) -> Value:
    given, rank = layer.scale_param, len(x.shape)
    axis = 0 if factor is not None and not factor.shape else _axis(given.axis, x)
    count = given.num_axes if factor is None else len(factor.shape)
    count = rank - axis if count == -1 else count
    if not 0 <= count <= rank - axis:
        raise Malformed(f"its bottom, {spelled(x.shape)}, has no {count} axes from axis {axis}.")
    shape, after = x.shape[axis : axis + count], rank - axis - count
    arrays = writer.blobs(*[shape] * ((factor is None) + given.bias_term))
    if factor is None and x.norm is not None and (axis, count) == (1, 1):
        # As one node, the pair can fold into the convolution before it.
        source, _, zeros, *statistics = x.norm.input
        inputs = source, *[*writer.weights(_AFFINE, arrays), zeros][:2], *statistics
        epsilon = x.norm.attribute[0].f
        return Value(writer.node("BatchNormalization", *inputs, epsilon=epsilon), x.shape)
    lined_up = [values.reshape(values.shape + (1,) * after) for values in arrays]
    operands = writer.weights(_AFFINE[factor is not None :], lined_up)
    if factor is not None:
        _check_alike([shape, factor.shape], [x, factor])
        spare = range(count, count + after)
        name = writer.node("Unsqueeze", factor.name, writer.integers(*spare)) if after else None
        operands.insert(0, name or factor.name)
    result = writer.node("Mul", x.name, operands[0])
    return Value(writer.node("Add", result, operands[1]) if given.bias_term else result, x.shape)


@_layer("ReLU")
def _relu(writer: Writer, layer: Message, x: Value) -> Value:
    if slope := layer.relu_param.negative_slope:
        return Value(writer.node("LeakyRelu", x.name, alpha=slope), x.shape)
    return Value(writer.node("Relu", x.name), x.shape)


@_layer("PReLU")
def _prelu(writer: Writer, layer: Message, x: Value) -> Value:
    channels = x.shape[_axis(1, x)]
    (slopes,) = writer.blobs((1 if layer.prelu_param.channel_shared else channels,))
    (weight,) = writer.weights(_AFFINE, [slopes.reshape(-1, *[1] * (len(x.shape) - 2))])
    return Value(writer.node("PRelu", x.name, weight), x.shape)


@_layer("Softmax")
def _softmax(writer: Writer, layer: Message, x: Value) -> Value:
    return Value(writer.node("Softmax", x.name, axis=_axis(layer.softmax_param.axis, x)), x.shape)


@_layer("Dropout")
def _dropout(writer: Writer, layer: Message, x: Value) -> Value:
    return x


@_layer("Split")
def _split(writer: Writer, layer: Message, x: Value) -> list[Value]:
    return [x] * len(layer.top)


@_layer("Eltwise", fewest=2, most=_ANY)
def _eltwise(writer: Writer, layer: Message, *bottoms: Value) -> Value:
    given, names = layer.eltwise_param, [x.name for x in bottoms]
    _check_alike([x.shape for x in bottoms], bottoms)
    kind = {"PROD": "Mul", "SUM": "Add", "MAX": "Max"}[chosen(given, "operation")]
    if given.coeff and (kind != "Add" or len(given.coeff) != len(names)):
        raise Malformed("coeff is only for a SUM, with one for each bottom.")
    for position, coefficient in enumerate(given.coeff):
        if coefficient != 1:
            names[position] = writer.node("Mul", names[position], writer.floats(coefficient))
    return Value(functools.reduce(functools.partial(writer.node, kind), names), bottoms[0].shape)


@_layer("Concat", most=_ANY)
def _concat(writer: Writer, layer: Message, *bottoms: Value) -> Value:
    axis = _either_axis(layer.concat_param, "concat_dim", bottoms[0])
    if len(bottoms) == 1:
        return bottoms[0]
    lengths = [x.shape[_axis(axis, x)] or 0 for x in bottoms]
    _check_alike([_resized(x.shape, axis, None) for x in bottoms], bottoms)
    shape = _resized(bottoms[0].shape, axis, sum(lengths) if all(lengths) else None)
    return Value(writer.node("Concat", *(x.name for x in bottoms), axis=axis), shape)


@_layer("Slice")
def _slice(writer: Writer, layer: Message, x: Value) -> list[Value]:
    given, count = layer.slice_param, len(layer.top)
    axis = _either_axis(given, "slice_dim", x)
    length = x.shape[axis]
    if not given.slice_point:
        if (length or 0) % count:
            raise Malformed(f"its {count} tops do not divide a length of {length}.")
        if count == 1:
            return [x]
        names = writer.nodes("Split", [x.name], count, axis=axis, num_outputs=count)
        return [Value(name, _resized(x.shape, axis, length and length // count)) for name in names]
    pieces = []
    for start, stop in itertools.pairwise([0, *given.slice_point, length or _ANY]):
        if start >= stop:
            within = f", and stay below {length}" * bool(length)
            raise Malformed(f"its slice_point, {list(given.slice_point)}, must rise{within}.")
        name = writer.node("Slice", x.name, *map(writer.integers, (start, stop, axis)))
        pieces.append(Value(name, _resized(x.shape, axis, None if stop == _ANY else stop - start)))
    return pieces
