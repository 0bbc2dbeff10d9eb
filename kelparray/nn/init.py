"""Filling parameters in place, on their own device. Each function returns its array."""

from __future__ import annotations

import math

import numpy as np

from .._array import RealArray, fused
from .._core import DType, Symbol, functions as fn, is_float, state
from .._ops import asarray
from .._runtime import mark_unset
from ..random import _stream
from ..special import inverse_erf

__all__ = [
    "calculate_gain", "constant_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_",
    "ones_", "orthogonal_", "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_",
    "zeros_",
]  # fmt: skip

_GAINS = {
    **dict.fromkeys(("linear", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"), 1.0),
    **{"sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75},
}


def _writable(tensor: RealArray) -> RealArray:
    if not isinstance(tensor, RealArray):
        raise TypeError(f"nn.init fills a RealArray, not a {type(tensor).__name__}.")
    if not tensor.ndim and tensor._base is None and not tensor.is_leaf:
        raise ValueError(
            "nn.init: one indexed element is a copy, so filling it would change no parameter. "
            "Pass a slice, as in bias[0:1]."
        )
    return tensor.detach()


def _floats(tensor: RealArray) -> RealArray:
    target = _writable(tensor)
    if not is_float(target.dtype):
        raise TypeError(f"nn.init draws floats, but the array is {target.dtype}.")
    return target


def _left_undrawn(target: RealArray) -> bool:
    """Whether this is inside `skip_init`, which leaves the array without values."""
    if state.skipping_init:
        mark_unset(target)
    return state.skipping_init


@fused
def _uniform(low: Symbol, span: Symbol, high: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    value = (low + span * _stream.uniform(*key)).astype(dtype)
    return fn.where(value >= high.astype(dtype), low.astype(dtype), value)  # Rounding reaches it.


@fused
def _normal(mean: Symbol, std: Symbol, *keys: Symbol) -> Symbol:
    first, second = keys[: len(keys) // 2], keys[len(keys) // 2 :]
    radius = fn.sqrt(-2 * fn.log(1 - _stream.uniform(*first)))
    return mean + std * radius * fn.cos(2 * math.pi * _stream.uniform(*second))


@fused
def _truncated(
    mean: Symbol,
    scale: Symbol,
    low: Symbol,
    span: Symbol,
    least: Symbol,
    most: Symbol,
    *key: Symbol,
) -> Symbol:
    inside = 1 - 2.0**-24
    share = fn.minimum(fn.maximum(low + span * _stream.uniform(*key), -inside), inside)
    return fn.minimum(fn.maximum(mean + scale * inverse_erf(share), least), most)


@fused
def _eye() -> Symbol:
    return fn.position(0) == fn.position(1)


def constant_(tensor: RealArray, val: float) -> RealArray:
    """Fill with one value."""
    _writable(tensor)[...] = val
    return tensor


def zeros_(tensor: RealArray) -> RealArray:
    """Fill with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: RealArray) -> RealArray:
    """Fill with ones."""
    return constant_(tensor, 1)


def eye_(tensor: RealArray) -> RealArray:
    """Fill a matrix with ones on its diagonal and zeros elsewhere."""
    target = _writable(tensor)
    if target.ndim != 2:
        raise ValueError(f"eye_ fills a matrix, not an array of shape {target.shape}.")
    _eye(out=target)
    return tensor


def uniform_(tensor: RealArray, a: float = 0.0, b: float = 1.0) -> RealArray:
    """Draw uniformly from `a` to `b`."""
    if not a <= b:
        raise ValueError(f"uniform_: a must not exceed b, but they are {a} and {b}.")
    target = _floats(tensor)
    if not _left_undrawn(target):
        key = _stream.default_stream().next_key()
        _uniform(float(a), float(b - a), float(b), *key, dtype=target.dtype, out=target)
    return tensor


def normal_(tensor: RealArray, mean: float = 0.0, std: float = 1.0) -> RealArray:
    """Draw from a normal distribution."""
    if not std >= 0:
        raise ValueError(f"normal_: std must not be negative, but it is {std}.")
    target, stream = _floats(tensor), _stream.default_stream()
    if not _left_undrawn(target):
        _normal(float(mean), float(std), *stream.next_key(), *stream.next_key(), out=target)
    return tensor


def trunc_normal_(
    tensor: RealArray, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> RealArray:
    """Draw from the part of a normal distribution that lies from `a` to `b`."""
    if not (std > 0 and a <= b):
        raise ValueError(f"trunc_normal_ needs std > 0 and a <= b, not {std}, {a} and {b}.")
    target, scale = _floats(tensor), std * math.sqrt(2)
    low, high = math.erf((a - mean) / scale), math.erf((b - mean) / scale)
    numbers = map(float, (mean, scale, low, high - low, a, b))
    if not _left_undrawn(target):
        _truncated(*numbers, *_stream.default_stream().next_key(), out=target)
    return tensor


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The scale that keeps the variance through an activation. `param` is leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        known = ", ".join([*_GAINS, "leaky_relu"])
        raise ValueError(f"There is no gain for {nonlinearity!r}. Choose one of: {known}.")
    return _GAINS[nonlinearity]


def _fans(tensor: RealArray) -> dict[str, int]:
    shape = _writable(tensor).shape
    if len(shape) < 2:
        raise ValueError(f"Fan-in and fan-out need two axes or more, but the shape is {shape}.")
    taps = math.prod(shape[2:])
    return {"fan_in": max(shape[1] * taps, 1), "fan_out": max(shape[0] * taps, 1)}


def _xavier_std(tensor: RealArray, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_std(tensor: RealArray, a: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    if mode not in fans:
        raise ValueError(f'The mode is "fan_in" or "fan_out", not {mode!r}.')
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[mode])


def xavier_uniform_(tensor: RealArray, gain: float = 1.0) -> RealArray:
    """Draw uniformly, with variance `gain**2 * 2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: RealArray, gain: float = 1.0) -> RealArray:
    """Draw normally, with variance `gain**2 * 2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain))


def kaiming_uniform_(
    tensor: RealArray, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> RealArray:
    """Draw uniformly, with variance `gain**2 / fan`. `a` is leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: RealArray, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> RealArray:
    """Draw normally, with variance `gain**2 / fan`. `a` is leaky ReLU's slope."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity))


def orthogonal_(tensor: RealArray, gain: float = 1.0) -> RealArray:
    """Fill with a random orthogonal matrix, which is computed on the host and then uploaded."""
    target = _floats(tensor)
    if target.ndim < 2:
        raise ValueError(f"orthogonal_ needs two axes or more, but the shape is {target.shape}.")
    if _left_undrawn(target):
        return tensor
    rows, columns = target.shape[0], math.prod(target.shape[1:])
    tall = np.empty((max(rows, columns), min(rows, columns)))
    normal_(asarray(tall, device="cpu"))
    q, r = np.linalg.qr(tall)
    q = q * np.sign(np.diagonal(r)) * gain  # The signs make every such matrix as likely.
    values = (q if rows >= columns else q.T).reshape(target.shape)
    target[...] = asarray(values, target.dtype, device=target.device)
    return tensor


def _within_fan(fan: int, *parameters: RealArray | None) -> None:
    """The layers' own default: uniform within 1 / sqrt(fan) of zero."""
    bound = 1 / math.sqrt(fan) if fan else 0.0
    for parameter in parameters:
        if parameter is not None:
            uniform_(parameter, -bound, bound)


def _as_identity(weight: RealArray | None, bias: RealArray | None) -> None:
    """A normalisation's own default: it neither scales nor shifts."""
    for parameter, value in ((weight, 1), (bias, 0)):
        if parameter is not None:
            constant_(parameter, value)
