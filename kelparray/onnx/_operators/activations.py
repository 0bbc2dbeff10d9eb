"""Activations."""

import functools
import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import kelparray as ka

from ..._array import RealArray, fused
from ..._core import Symbol, as_axis, functions as fn
from ...nn import functional as F
from .._table import Operand, operator
from .shared import like, positions, wide

Approximation: TypeAlias = Literal["none", "tanh"]

_PLAIN: dict[str, Callable[..., RealArray]] = {
    "HardSwish": F.hardswish,
    "Mish": F.mish,
    "Relu": F.relu,
    "Sigmoid": F.sigmoid,
    "Softplus": F.softplus,
    "Softsign": F.softsign,
}


def _plain(function: Callable[..., RealArray], x: RealArray) -> RealArray:
    return function(x)


for _name, _function in _PLAIN.items():
    operator(_name)(functools.partial(_plain, _function))


@operator("LeakyRelu")
def leaky_relu(x: RealArray, *, alpha: float = 0.01) -> RealArray:
    """A rectifier with a slope below zero."""
    return F.leaky_relu(x, alpha)


@fused
def _prelu(x: Symbol, slope: Symbol) -> Symbol:
    return fn.where(x > 0, x, x * slope)


@operator("PRelu")
def prelu(x: RealArray, slope: Operand) -> RealArray:
    """A rectifier whose slopes broadcast."""
    return _prelu(x, slope)


@operator("Elu")
def elu(x: RealArray, *, alpha: float = 1.0) -> RealArray:
    """The exponential linear unit."""
    return F.elu(x, alpha)


@operator("Celu")
def celu(x: RealArray, *, alpha: float = 1.0) -> RealArray:
    """The continuously differentiable exponential linear unit."""
    return F.celu(x, alpha)


@operator("Selu")
def selu(x: RealArray, *, alpha: float = 1.67326319217, gamma: float = 1.05070102214) -> RealArray:
    """The scaled exponential linear unit."""
    return like(F.elu(wide(x), alpha) * gamma, x)


@fused
def _hard_sigmoid(x: Symbol, alpha: Symbol, beta: Symbol) -> Symbol:
    return fn.at_most(fn.at_least(wide(x) * alpha + beta, 0), 1).astype(x.dtype)


@operator("HardSigmoid")
def hard_sigmoid(x: RealArray, *, alpha: float = 0.2, beta: float = 0.5) -> RealArray:
    """A ramp from 0 to 1."""
    return _hard_sigmoid(x, alpha, beta)


@operator("ThresholdedRelu")
def thresholded_relu(x: RealArray, *, alpha: float = 1.0) -> RealArray:
    """Zero unless `x` is over a threshold."""
    return F.threshold(x, alpha, 0.0)


@fused
def _shrink(x: Symbol, bias: Symbol, lambd: Symbol) -> Symbol:
    return fn.where(x < -lambd, x + bias, fn.where(x > lambd, x - bias, 0)).astype(x.dtype)


@operator("Shrink")
def shrink(x: RealArray, *, bias: float = 0.0, lambd: float = 0.5) -> RealArray:
    """Zero near zero, and elsewhere `x` moved towards it."""
    return _shrink(x, bias, lambd)


@operator("Gelu", "com.microsoft.Gelu")
def gelu(x: RealArray, *, approximate: Approximation = "none") -> RealArray:
    """The Gaussian error linear unit."""
    return F.gelu(x, approximate)


@fused
def _swish(x: Symbol, alpha: Symbol) -> Symbol:
    return (x * fn.logistic(wide(x) * alpha)).astype(x.dtype)


@operator("Swish")
def swish(x: RealArray, *, alpha: float = 1.0) -> RealArray:
    """`x * sigmoid(alpha * x)`."""
    return _swish(x, alpha)


@operator("SwiGLU")
def swish_gate(gate: RealArray, value: RealArray, *, alpha: float = 1.0) -> RealArray:
    """A value, gated by Swish."""
    return like(_swish(wide(gate), alpha) * value, gate)


@operator("GeGLU")
def gelu_gate(
    gate: RealArray, value: RealArray, *, approximate: Approximation = "none"
) -> RealArray:
    """A value, gated by GELU."""
    return like(F.gelu(wide(gate), approximate) * value, gate)


def softmax_axis(axis: int | None, version: int, ndim: int) -> int:
    """The axis that a softmax works along. Before opset 13, all later ones join it."""
    return as_axis((1 if version < 13 else -1) if axis is None else axis, ndim)


def _along(
    function: Callable[..., RealArray], x: RealArray, *, axis: int | None = None, version: int
) -> RealArray:
    axis = softmax_axis(axis, version, x.ndim)
    if version >= 13 or axis == x.ndim - 1:
        return function(x, axis)
    rows = x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))
    return function(rows, 1).reshape(x.shape)


def _hardmax(x: RealArray, axis: int) -> RealArray:
    return like(ka.argmax(x, axis, keepdims=True) == positions(x.shape[axis], axis, x.ndim), x)


softmax = operator("Softmax")(functools.partial(_along, F.softmax))
operator("LogSoftmax")(functools.partial(_along, F.log_softmax))
operator("Hardmax")(functools.partial(_along, _hardmax))
