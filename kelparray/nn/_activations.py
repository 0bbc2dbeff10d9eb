"""Element-wise activations: one kernel forward and one backward.

`inplace=True` overwrites the input, as in PyTorch. If the gradient needs it, it is copied.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from .._array import ArrayLike, Fused, RealArray, fused, needs_grad, record
from .._core import BOOL, FLOAT64, Scalar, Symbol, functions as fn
from .._ops import operand
from ._module import Module
from ._shared import copied, float_input, may_overwrite, wide, written_back


class _Activation:
    """An activation with a hand-written slope, which stays finite wherever the value does."""

    def __init__(
        self,
        name: str,
        value: Callable[..., Symbol],
        slope: Callable[..., Symbol],
        of_result: bool = False,
    ) -> None:
        self._name, self._of_result = name, of_result
        self._forward = Fused(lambda x, *rest: value(wide(x), *rest).astype(x.dtype), name)
        self._backward = Fused(
            lambda grad, x, *rest: _times(grad, slope(wide(x), *rest)).astype(x.dtype),
            f"{name} backward",
        )

    def __call__(self, input: ArrayLike, *numbers: Scalar, inplace: bool = False) -> RealArray:
        x = float_input(self._name, input)
        if not needs_grad(x):
            return self._forward.raw(x, *numbers, out=x if inplace else None)
        source = x if self._of_result or not inplace else copied.raw(x)
        out, backward = x if inplace and may_overwrite(x) else None, self._backward
        result = self._forward.raw(source, *numbers, out=out)
        record(
            self._name,
            result,
            (x,),
            lambda grad, saved: (backward(grad, saved, *numbers),),
            (result if self._of_result else source,),
            second=True,
            stand_for=() if self._of_result else (0,),
        )
        return written_back(x, result) if inplace else result


def _times(grad: Symbol, slope: Symbol) -> Symbol:
    return fn.where(slope, grad, 0) if slope.dtype == BOOL else grad * slope


def log1p_exp(x: Symbol) -> Symbol:
    """`log(1 + exp(x))` for a Symbol, without overflow."""
    return fn.relu(x) + fn.log1p(fn.exp(-abs(x)))


# Abramowitz and Stegun, 26.2.17: the normal distribution's tail, to within 7.5e-8.
_TAIL_SCALE = 0.2316419
_TAIL_COEFFICIENTS = (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)


def _normal_density(x: Symbol) -> Symbol:
    return fn.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


def _normal_share(x: Symbol) -> Symbol:
    if x.dtype == FLOAT64:
        return 0.5 + 0.5 * fn.erf(x * math.sqrt(0.5))
    # Enough for single precision, far cheaper than erf, and the slope needs the density anyway.
    step = 1 / (1 + _TAIL_SCALE * fn.where(x < 0, -x, x))  # abs() would have no slope at zero.
    series: Symbol | float = _TAIL_COEFFICIENTS[0]
    for coefficient in _TAIL_COEFFICIENTS[1:]:
        series = series * step + coefficient
    tail = _normal_density(x) * series * step
    return fn.where(x < 0, tail, 1 - tail)


# (1 + tanh(u)) / 2 is the sigmoid of 2u, and an exponential is cheaper than a tanh.
_GELU_LINEAR = 2 * math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715 * _GELU_LINEAR


def _tanh_share(x: Symbol) -> Symbol:
    return fn.logistic(x * (_GELU_LINEAR + _GELU_CUBIC * x * x))


def _gelu_tanh_slope(x: Symbol) -> Symbol:
    share = _tanh_share(x)
    return share + share * (1 - share) * x * (_GELU_LINEAR + 3 * _GELU_CUBIC * x * x)


def _mish_gate(x: Symbol) -> Symbol:
    """`tanh(softplus(x))` from a single exponential. It is 1 to double precision beyond 20."""
    power = fn.exp(fn.minimum(x, 20))
    return power * (power + 2) / (power * (power + 2) + 2)


def _mish_slope(x: Symbol) -> Symbol:
    gate = _mish_gate(x)
    return gate + x * fn.logistic(x) * (1 - gate * gate)


_relu_in_place = _Activation("relu", fn.relu, lambda y: y > 0, of_result=True)
_relu6 = _Activation(
    "relu6", lambda x: fn.minimum(fn.relu(x), 6), lambda y: (y > 0) & (y < 6), of_result=True
)
_leaky_relu = _Activation(
    "leaky_relu",
    lambda x, slope: fn.where(x > 0, x, x * slope),
    lambda x, slope: fn.where(x > 0, 1, slope),
)
_elu = _Activation(
    "elu",
    lambda x, alpha: fn.where(x > 0, x, alpha * fn.expm1(x)),
    lambda x, alpha: fn.where(x > 0, 1, alpha * fn.exp(fn.where(x > 0, 0, x))),
)
_GELU = {
    "none": _Activation(
        "gelu",
        lambda x: x * _normal_share(x),
        lambda x: _normal_share(x) + x * _normal_density(x),
    ),
    "tanh": _Activation("gelu", lambda x: x * _tanh_share(x), _gelu_tanh_slope),
}
_silu = _Activation(
    "silu", lambda x: x * fn.logistic(x), lambda x: fn.logistic(x) * (1 + x * (1 - fn.logistic(x)))
)
_mish = _Activation("mish", lambda x: x * _mish_gate(x), _mish_slope)
_softplus = _Activation(
    "softplus",
    lambda x, beta, limit: fn.where(x * beta > limit, x, log1p_exp(x * beta) / beta),
    lambda x, beta, limit: fn.where(x * beta > limit, 1, fn.logistic(x * beta)),
)
_sigmoid = _Activation("sigmoid", fn.logistic, lambda y: y * (1 - y), of_result=True)
_tanh = _Activation("tanh", fn.tanh, lambda y: 1 - y * y, of_result=True)


@fused
def _relu(x: Symbol) -> Symbol:
    return fn.relu(x)


def relu(input: ArrayLike, inplace: bool = False) -> RealArray:
    """`max(input, 0)`.

    >>> F.relu(ka.asarray([-1.0, 2.0])).tolist()
    [0.0, 2.0]
    """
    x = operand(input)
    if not inplace:
        return _relu(x)
    return _relu_in_place(x, inplace=True) if needs_grad(x) else _relu.raw(x, out=x)


def relu6(input: ArrayLike, inplace: bool = False) -> RealArray:
    """`min(max(input, 0), 6)`."""
    return _relu6(input, inplace=inplace)


def leaky_relu(input: ArrayLike, negative_slope: float = 0.01, inplace: bool = False) -> RealArray:
    """`input` where it is positive, else `negative_slope * input`."""
    return _leaky_relu(input, float(negative_slope), inplace=inplace)


def elu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> RealArray:
    """`input` where it is positive, else `alpha * (exp(input) - 1)`."""
    return _elu(input, float(alpha), inplace=inplace)


def _gelu_form(approximate: str) -> _Activation:
    if approximate not in _GELU:
        raise ValueError(f'gelu: approximate is "none" or "tanh", not {approximate!r}.')
    return _GELU[approximate]


def gelu(input: ArrayLike, approximate: str = "none") -> RealArray:
    """`input` times the normal distribution function of it, exact or in the "tanh" form."""
    return _gelu_form(approximate)(input)


def silu(input: ArrayLike, inplace: bool = False) -> RealArray:
    """`input * sigmoid(input)`."""
    return _silu(input, inplace=inplace)


def mish(input: ArrayLike, inplace: bool = False) -> RealArray:
    """`input * tanh(softplus(input))`."""
    return _mish(input, inplace=inplace)


def softplus(input: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> RealArray:
    """`log(1 + exp(beta * input)) / beta`; just `input` where `beta * input > threshold`."""
    return _softplus(input, float(beta), float(threshold))


def sigmoid(input: ArrayLike) -> RealArray:
    """`1 / (1 + exp(-input))`."""
    return _sigmoid(input)


def tanh(input: ArrayLike) -> RealArray:
    """The hyperbolic tangent."""
    return _tanh(input)


class _MayOverwrite(Module):
    def __init__(self, inplace: bool = False) -> None:
        self.inplace = inplace


class ReLU(_MayOverwrite):
    """`max(x, 0)`."""

    def forward(self, input: RealArray) -> RealArray:
        return relu(input, self.inplace)


class ReLU6(_MayOverwrite):
    """`min(max(x, 0), 6)`."""

    def forward(self, input: RealArray) -> RealArray:
        return relu6(input, self.inplace)


class SiLU(_MayOverwrite):
    """`x * sigmoid(x)`."""

    def forward(self, input: RealArray) -> RealArray:
        return silu(input, self.inplace)


class Mish(_MayOverwrite):
    """`x * tanh(softplus(x))`."""

    def forward(self, input: RealArray) -> RealArray:
        return mish(input, self.inplace)


class LeakyReLU(Module):
    """`x` where it is positive, else `negative_slope * x`."""

    _shown = ("negative_slope",)

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope, self.inplace = negative_slope, inplace

    def forward(self, input: RealArray) -> RealArray:
        return leaky_relu(input, self.negative_slope, self.inplace)


class ELU(Module):
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""

    _shown = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: RealArray) -> RealArray:
        return elu(input, self.alpha, self.inplace)


class GELU(Module):
    """`x` times the normal distribution function of it, exact or in the "tanh" form."""

    _shown = ("approximate",)

    def __init__(self, approximate: str = "none") -> None:
        _gelu_form(approximate)
        self.approximate = approximate

    def forward(self, input: RealArray) -> RealArray:
        return gelu(input, self.approximate)


class Softplus(Module):
    """`log(1 + exp(beta * x)) / beta`; just `x` where `beta * x > threshold`."""

    _shown = ("beta", "threshold")

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, input: RealArray) -> RealArray:
        return softplus(input, self.beta, self.threshold)


class Sigmoid(Module):
    """`1 / (1 + exp(-x))`."""

    def forward(self, input: RealArray) -> RealArray:
        return sigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: RealArray) -> RealArray:
        return tanh(input)
