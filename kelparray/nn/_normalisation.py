"""Normalisation within one sample: over its last axes, or over neighbouring channels."""

from __future__ import annotations

import math
from functools import partial, reduce
from operator import add

import numpy as np

from .._array import (
    ArrayLike,
    RealArray,
    fused,
    fused_reduce,
    fused_rows,
    needs_grad,
    record,
    rederived,
)
from .._core import DTypeLike, Shape, ShapeLike, Symbol, as_shape, computed_as, functions as fn
from .._ops import pad
from ..banks import DeviceLike
from . import init
from ._batch_norm import affine_gradients, plainly_normalised
from ._module import Module
from ._parameter import MaybeParameter, new_parameter
from ._shared import (
    Integer,
    bare_reshaped,
    check_matching,
    check_shape,
    count_of,
    float_input,
    in_order,
    memory_order,
    optional,
    wide,
    widened,
)


@fused_rows
def _layer_norm(
    x: Symbol, weight: Symbol | None, bias: Symbol | None, count: Symbol, eps: Symbol
) -> tuple[Symbol, ...]:
    mean = fn.over("sum", wide(x)) / count
    centred = x - mean
    inverse = 1 / fn.sqrt(fn.over("sum", centred * centred) / count + eps)
    y = centred * inverse if weight is None else centred * inverse * weight
    return (y if bias is None else y + bias).astype(x.dtype), mean, inverse


@fused_rows
def _layer_norm_backward(
    grad: Symbol, x: Symbol, mean: Symbol, inverse: Symbol, weight: Symbol | None, count: Symbol
) -> Symbol:
    slope = wide(grad) if weight is None else wide(grad) * weight
    unit = (x - mean) * inverse
    along, level = fn.over("sum", slope * unit) / count, fn.over("sum", slope) / count
    return ((slope - level - unit * along) * inverse).astype(x.dtype)


def _checked_rows(
    name: str, x: RealArray, last: Shape, weight: RealArray | None, bias: RealArray | None
) -> RealArray:
    """`x` as a dense matrix, since the kernels pass over a row many times."""
    shape = x.shape
    if not last or shape[-len(last) :] != last:
        raise ValueError(
            f"{name}: the input has shape {shape}, but it must end in normalized_shape, {last}."
        )
    check_shape(name, "the weight", weight, last)
    check_shape(name, "the bias", bias, last)
    check_matching(name, x, weight, bias)
    return in_order(bare_reshaped(x, (math.prod(shape[: -len(last)]), math.prod(last))), (0, 1))


def layer_norm(
    input: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> RealArray:
    """Normalise over the last axes, which must have `normalized_shape`, then scale and shift."""
    name = "layer_norm"
    x, weight, bias = float_input(name, input), optional(weight), optional(bias)
    shape, last = x.shape, as_shape(normalized_shape)
    rows = _checked_rows(name, x, last, weight, bias)
    _, width = matrix = rows.shape
    scale, shift = (p if p is None else bare_reshaped(p, (width,)) for p in (weight, bias))
    result, mean, inverse = _layer_norm.raw(rows, scale, shift, float(width), float(eps))
    result = bare_reshaped(result, shape)
    if needs := needs_grad(x, weight, bias):

        def backward(grad: RealArray, *saved: RealArray | None) -> list[RealArray | None]:
            grad = in_order(bare_reshaped(grad, matrix), (0, 1))
            grads: list[RealArray | None] = [None, None, None]
            if needs[0]:
                grads[0] = bare_reshaped(
                    _layer_norm_backward.raw(grad, *saved, float(width)), shape
                )
            if any(needs[1:]):
                sums = affine_gradients.raw(grad, *saved[:3], axes=(0,), later=True)
                grads[1:] = [bare_reshaped(total, last) for total in sums]
            return grads

        def second(grad: RealArray, *saved: RealArray | None) -> list[RealArray | None]:
            plain = partial(plainly_normalised, axes=(1,), eps=float(eps))
            found = rederived(plain, [saved[0], saved[3]], grad.reshape(matrix))
            pairs = zip(found, (shape, last), strict=True)
            return [*(x if x is None else x.reshape(own) for x, own in pairs), grad]

        saved = rows, mean, inverse, scale
        record(name, result, (x, weight, bias), backward, saved, second, (0, None, None, 1))
    return result


@fused_rows
def _rms_norm(x: Symbol, weight: Symbol | None, count: Symbol, eps: Symbol) -> tuple[Symbol, ...]:
    inverse = 1 / fn.sqrt(fn.over("sum", wide(x) * x) / count + eps)
    return (x * inverse if weight is None else x * inverse * weight).astype(x.dtype), inverse


@fused_rows
def _rms_norm_backward(
    grad: Symbol, x: Symbol, inverse: Symbol, weight: Symbol | None, count: Symbol
) -> Symbol:
    slope, unit = wide(grad) if weight is None else wide(grad) * weight, x * inverse
    return ((slope - unit * (fn.over("sum", slope * unit) / count)) * inverse).astype(x.dtype)


@fused_reduce
def _rms_weight_gradient(grad: Symbol, x: Symbol, inverse: Symbol) -> Symbol:
    return fn.over("sum", grad * (x * inverse))


def _plain_rms_norm(eps: float, rows: RealArray, weight: RealArray | None) -> RealArray:
    x = widened(rows)
    unit = x / ((x * x).mean(1, keepdims=True) + eps).sqrt()
    return unit if weight is None else unit * weight


def rms_norm(
    input: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    eps: float | None = None,
) -> RealArray:
    """Divide by the root mean square over the last axes, of `normalized_shape`, then scale.

    `eps` defaults to the machine epsilon of the dtype, which for float16 is float32's.
    """
    name = "rms_norm"
    x, weight = float_input(name, input), optional(weight)
    shape, last = x.shape, as_shape(normalized_shape)
    rows = _checked_rows(name, x, last, weight, None)
    _, width = matrix = rows.shape
    floor = float(np.finfo(computed_as(x.dtype)).eps if eps is None else eps)
    scale = None if weight is None else bare_reshaped(weight, (width,))
    result, inverse = _rms_norm.raw(rows, scale, float(width), floor)
    result = bare_reshaped(result, shape)
    if needs := needs_grad(x, weight):

        def shaped(*grads: RealArray | None) -> list[RealArray | None]:
            pairs = zip(grads, (shape, last), strict=True)
            return [x if x is None else x.reshape(own) for x, own in pairs]

        def backward(grad: RealArray, *saved: RealArray | None) -> list[RealArray | None]:
            given = in_order(bare_reshaped(grad, matrix), (0, 1)), *saved
            return shaped(
                _rms_norm_backward.raw(*given, float(width)) if needs[0] else None,
                _rms_weight_gradient.raw(*given[:3], axes=(0,), later=True) if needs[1] else None,
            )

        def second(grad: RealArray, *saved: RealArray | None) -> list[RealArray | None]:
            plain = partial(_plain_rms_norm, floor)
            return shaped(*rederived(plain, [saved[0], saved[2]], grad.reshape(matrix)))

        record(name, result, (x, weight), backward, (rows, inverse, scale), second, (0, None, 1))
    return result


def _neighbours(x: Symbol, shifts: range, ndim: int) -> list[Symbol]:
    n, c, *rest = map(fn.position, range(ndim))
    return [wide(x.at(n, c + shift, *rest)) for shift in shifts]


@fused
def _local_response_norm(
    x: Symbol, alpha: Symbol, beta: Symbol, k: Symbol, *, shifts: range, ndim: int, trains: bool
) -> Symbol | tuple[Symbol, ...]:
    base = k + alpha * reduce(add, (value * value for value in _neighbours(x, shifts, ndim)))
    scale = fn.exp(-beta * fn.log(base))
    y = (x * scale).astype(x.dtype)
    return (y, scale, x * scale / base) if trains else y


@fused
def _local_response_norm_backward(
    grad: Symbol,
    x: Symbol,
    scale: Symbol,
    ratio: Symbol,
    factor: Symbol,
    *,
    shifts: range,
    ndim: int,
) -> Symbol:
    readers = range(-shifts[-1], 1 - shifts[0])
    pairs = zip(_neighbours(grad, readers, ndim), _neighbours(ratio, readers, ndim), strict=True)
    return (grad * scale - factor * wide(x) * reduce(add, (g * r for g, r in pairs))).astype(
        x.dtype
    )


def local_response_norm(
    input: ArrayLike, size: Integer, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> RealArray:
    """Divide by `(k + alpha * m) ** beta`, where `m` is the mean square of `size` near channels."""
    name = "local_response_norm"
    x, size = float_input(name, input), count_of(name, "size", size)
    if x.ndim < 3:
        raise ValueError(
            f"{name}: the input must have shape (batch, channels, length, ...), not {x.shape}."
        )
    reach = max(x.shape[1] - 1, 0)  # Channels further away than this do not exist.
    shifts = range(-min(size // 2, reach), min((size - 1) // 2, reach) + 1)
    order = memory_order(x._layout)
    options = {"shifts": shifts, "ndim": x.ndim, "order": order}
    alpha, beta = float(alpha), float(beta)
    numbers = alpha / size, beta, float(k)
    if not needs_grad(x):
        return _local_response_norm.raw(x, *numbers, trains=False, **options)
    result, scale, ratio = _local_response_norm.raw(x, *numbers, trains=True, **options)

    def backward(grad: RealArray, *saved: RealArray) -> tuple[RealArray]:
        grad, factor = in_order(grad, order), 2 * alpha * beta / size
        return (_local_response_norm_backward.raw(grad, *saved, factor, **options),)

    def plain(x: RealArray) -> RealArray:
        margins = [(0, 0), (-shifts[0], shifts[-1]), *[(0, 0)] * (x.ndim - 2)]
        squares = pad(widened(x).square(), margins)
        near = reduce(add, (squares[:, k : k + x.shape[1]] for k in range(len(shifts))))
        return x * (float(k) + alpha / size * near) ** -beta

    def second(grad: RealArray, x: RealArray, *others: RealArray) -> list[RealArray | None]:
        return rederived(plain, [x], grad)

    record(name, result, (x,), backward, (x, scale, ratio), second)
    return result


class LayerNorm(Module):
    """Normalises over the last axes, which have `normalized_shape`, then scales and shifts.

    >>> nn.LayerNorm(2, eps=0.0)(ka.asarray([[1.0, 3.0]], ka.float32)).tolist()
    [[-1.0, 1.0]]
    """

    _shown = ("normalized_shape", "eps", "elementwise_affine")
    weight: MaybeParameter
    bias: MaybeParameter

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        self.normalized_shape = shape = as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight = new_parameter(shape, device, dtype) if elementwise_affine else None
        self.bias = new_parameter(shape, device, dtype) if elementwise_affine and bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weight to one and the bias to zero."""
        init._as_identity(self.weight, self.bias)

    def forward(self, input: RealArray) -> RealArray:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Divides by the root mean square over the last axes, of `normalized_shape`, then scales."""

    _shown = ("normalized_shape", "eps", "elementwise_affine")
    weight: MaybeParameter

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        self.normalized_shape = shape = as_shape(normalized_shape)
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self.weight = new_parameter(shape, device, dtype) if elementwise_affine else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weight to one."""
        init._as_identity(self.weight, None)

    def forward(self, input: RealArray) -> RealArray:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)


class LocalResponseNorm(Module):
    """Divides by `(k + alpha * m) ** beta`; `m` is the mean square of `size` near channels."""

    _shown = ("size", "alpha", "beta", "k")

    def __init__(
        self, size: Integer, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
    ) -> None:
        self.size = count_of("LocalResponseNorm", "size", size)
        self.alpha, self.beta, self.k = alpha, beta, k

    def forward(self, input: RealArray) -> RealArray:
        return local_response_norm(input, self.size, self.alpha, self.beta, self.k)
