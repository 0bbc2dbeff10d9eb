"""Activations that are made of straight or quadratic pieces."""

from __future__ import annotations

from .._array import ArrayLike, RealArray, fused
from .._core import DTypeLike, Symbol, functions as fn
from .._ops import operand
from ..banks import DeviceLike
from ..random import default_stream, fraction, words
from ._activations import _Activation, _MayOverwrite, leaky_relu
from ._module import Module
from ._parameter import new_parameter
from ._shared import Integer, check_matching, count_of, float_input
from .init import constant_


def _ramp(x: Symbol) -> Symbol:
    return fn.minimum(fn.relu(x + 3), 6) / 6


def _random_slope(x: Symbol, lower: Symbol, span: Symbol, *key: Symbol) -> Symbol:
    return fn.where(x > 0, 1, lower + span * fraction(words(*key)[0]).astype(x.dtype))


_hardsigmoid = _Activation("hardsigmoid", _ramp, lambda x: (abs(x) < 3).astype(x.dtype) / 6)
_hardswish = _Activation(
    "hardswish",
    lambda x: x * _ramp(x),
    lambda x: fn.where(x <= -3, 0, fn.where(x < 3, x / 3 + 0.5, 1)),
)
_hardtanh = _Activation(
    "hardtanh",
    lambda x, low, high: fn.minimum(fn.maximum(x, low), high),
    lambda x, low, high: (x > low) & (x < high),
)
_hardshrink = _Activation(
    "hardshrink",
    lambda x, limit: fn.where(abs(x) <= limit, 0, x),
    lambda x, limit: ~(abs(x) <= limit),
)
_softshrink = _Activation(
    "softshrink",
    lambda x, limit: fn.where(abs(x) <= limit, 0, x - fn.sign(x) * limit),
    lambda x, limit: ~(abs(x) <= limit),
)
_threshold = _Activation(
    "threshold",
    lambda x, limit, value: fn.where(x <= limit, value, x),
    lambda x, limit, value: ~(x <= limit),
)
_rrelu = _Activation("rrelu", lambda x, *rest: x * _random_slope(x, *rest), _random_slope)


def _check_range(name: str, labels: str, low: float, high: float) -> None:
    if not low <= high:
        raise ValueError(f"{name}: {labels} must be in rising order, not {low} and {high}.")


def hardsigmoid(input: ArrayLike, inplace: bool = False) -> RealArray:
    """`input / 6 + 1 / 2`, limited to the range 0 to 1."""
    return _hardsigmoid(input, inplace=inplace)


def hardswish(input: ArrayLike, inplace: bool = False) -> RealArray:
    """`input * hardsigmoid(input)`."""
    return _hardswish(input, inplace=inplace)


def hardtanh(
    input: ArrayLike, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> RealArray:
    """`input`, limited to the range `min_val` to `max_val`."""
    _check_range("hardtanh", "min_val and max_val", min_val, max_val)
    return _hardtanh(input, float(min_val), float(max_val), inplace=inplace)


def hardshrink(input: ArrayLike, lambd: float = 0.5) -> RealArray:
    """Zero within `lambd` of zero, and `input` elsewhere."""
    return _hardshrink(input, float(lambd))


def softshrink(input: ArrayLike, lambd: float = 0.5) -> RealArray:
    """`input` moved towards zero by `lambd`, and no further than zero."""
    if not lambd >= 0:
        raise ValueError(f"softshrink: lambd must not be negative, but it is {lambd}.")
    return _softshrink(input, float(lambd))


def threshold(input: ArrayLike, threshold: float, value: float, inplace: bool = False) -> RealArray:
    """`input` where it is above `threshold`, else `value`."""
    return _threshold(input, float(threshold), float(value), inplace=inplace)


def rrelu(
    input: ArrayLike,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> RealArray:
    """`leaky_relu` with slopes drawn from `lower` to `upper` in training, and else their mean."""
    _check_range("rrelu", "lower and upper", lower, upper)
    if not training:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    key = default_stream().next_key()
    return _rrelu(input, float(lower), float(upper - lower), *key, inplace=inplace)


@fused
def _prelu(x: Symbol, slope: Symbol) -> Symbol:
    return fn.where(x > 0, x, x * slope)


def prelu(input: ArrayLike, weight: ArrayLike) -> RealArray:
    """`leaky_relu` with an array of slopes: one in all, or one for each channel, axis 1.

    >>> F.prelu(ka.asarray([[-2.0, -2.0]]), ka.asarray([0.5, 0.25])).tolist()
    [[-1.0, -0.5]]
    """
    x, weight = float_input("prelu", input), operand(weight)
    channels = x.shape[1] if x.ndim > 1 else 1
    if weight.shape not in ((), (1,), (channels,)):
        raise ValueError(
            f"prelu: the weight must hold one slope, or one for each of the {channels} channels "
            f"of an input of shape {x.shape}, but it has shape {weight.shape}."
        )
    check_matching("prelu", x, weight)
    return _prelu(x, weight.reshape(() if weight.size == 1 else (channels, *[1] * (x.ndim - 2))))


class Hardsigmoid(_MayOverwrite):
    """`x / 6 + 1 / 2`, limited to the range 0 to 1."""

    def forward(self, input: RealArray) -> RealArray:
        return hardsigmoid(input, self.inplace)


class Hardswish(_MayOverwrite):
    """`x * hardsigmoid(x)`."""

    def forward(self, input: RealArray) -> RealArray:
        return hardswish(input, self.inplace)


class Hardtanh(Module):
    """`x`, limited to the range `min_val` to `max_val`."""

    _shown = ("min_val", "max_val")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        _check_range("Hardtanh", "min_val and max_val", min_val, max_val)
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: RealArray) -> RealArray:
        return hardtanh(input, self.min_val, self.max_val, self.inplace)


class _Shrink(Module):
    _shown = ("lambd",)

    def __init__(self, lambd: float = 0.5) -> None:
        self.lambd = lambd


class Hardshrink(_Shrink):
    """Zero within `lambd` of zero, and `x` elsewhere."""

    def forward(self, input: RealArray) -> RealArray:
        return hardshrink(input, self.lambd)


class Softshrink(_Shrink):
    """`x` moved towards zero by `lambd`, and no further than zero."""

    def forward(self, input: RealArray) -> RealArray:
        return softshrink(input, self.lambd)


class Threshold(Module):
    """`x` where it is above `threshold`, else `value`."""

    _shown = ("threshold", "value")

    def __init__(self, threshold: float, value: float, inplace: bool = False) -> None:
        self.threshold, self.value, self.inplace = threshold, value, inplace

    def forward(self, input: RealArray) -> RealArray:
        return threshold(input, self.threshold, self.value, self.inplace)


class RReLU(Module):
    """LeakyReLU with slopes drawn from `lower` to `upper` in training, and else their mean."""

    _shown = ("lower", "upper")

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, inplace: bool = False) -> None:
        _check_range("RReLU", "lower and upper", lower, upper)
        self.lower, self.upper, self.inplace = lower, upper, inplace

    def forward(self, input: RealArray) -> RealArray:
        return rrelu(input, self.lower, self.upper, self.training, self.inplace)


class PReLU(Module):
    """LeakyReLU with trained slopes: one in all, or one for each channel."""

    _shown = ("num_parameters",)

    def __init__(
        self,
        num_parameters: Integer = 1,
        init: float = 0.25,
        device: DeviceLike = None,
        dtype: DTypeLike = None,
    ) -> None:
        self.num_parameters, self.init = count_of("PReLU", "num_parameters", num_parameters), init
        self.weight = new_parameter((self.num_parameters,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every slope to `init`."""
        constant_(self.weight, self.init)

    def forward(self, input: RealArray) -> RealArray:
        return prelu(input, self.weight)
