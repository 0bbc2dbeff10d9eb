"""The less common of the curved activations."""

from __future__ import annotations

from .._array import ArrayLike, RealArray, fused
from .._core import DTypeLike, Symbol, as_axis, functions as fn
from .._ops import operand, split
from ._activations import _Activation, _MayOverwrite, log1p_exp
from ._module import Module
from ._shared import float_input, wide
from ._softmax import softmax

# From Klambauer et al., 2017: with these, a mean of zero and a variance of one are preserved.
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

_selu = _Activation(
    "selu",
    lambda x: _SELU_SCALE * fn.where(x > 0, x, _SELU_ALPHA * fn.expm1(x)),
    lambda x: _SELU_SCALE * fn.where(x > 0, 1, _SELU_ALPHA * fn.exp(fn.where(x > 0, 0, x))),
)
_celu = _Activation(
    "celu",
    lambda x, alpha: fn.where(x > 0, x, alpha * fn.expm1(x / alpha)),
    lambda x, alpha: fn.exp(fn.where(x > 0, 0, x) / alpha),
)
_logsigmoid = _Activation("logsigmoid", lambda x: -log1p_exp(-x), lambda x: fn.logistic(-x))
_softsign = _Activation(
    "softsign", lambda x: x / (1 + abs(x)), lambda x: 1 / (1 + abs(x)) / (1 + abs(x))
)
_tanhshrink = _Activation("tanhshrink", lambda x: x - fn.tanh(x), lambda x: fn.tanh(x) * fn.tanh(x))


def selu(input: ArrayLike, inplace: bool = False) -> RealArray:
    """`elu` with the two factors that make a network normalise itself."""
    return _selu(input, inplace=inplace)


def celu(input: ArrayLike, alpha: float = 1.0, inplace: bool = False) -> RealArray:
    """`input` where it is positive, else `alpha * (exp(input / alpha) - 1)`."""
    if alpha == 0:
        raise ValueError("celu: alpha must not be 0, since the input is divided by it.")
    return _celu(input, float(alpha), inplace=inplace)


def logsigmoid(input: ArrayLike) -> RealArray:
    """The logarithm of `sigmoid`, computed without overflow."""
    return _logsigmoid(input)


def softsign(input: ArrayLike) -> RealArray:
    """`input / (1 + abs(input))`."""
    return _softsign(input)


def tanhshrink(input: ArrayLike) -> RealArray:
    """`input - tanh(input)`."""
    return _tanhshrink(input)


@fused
def _glu(value: Symbol, gate: Symbol) -> Symbol:
    return (value * fn.logistic(wide(gate))).astype(value.dtype)


def glu(input: ArrayLike, dim: int = -1) -> RealArray:
    """The first half along `dim`, times the sigmoid of the second.

    >>> F.glu(ka.asarray([4.0, 0.0])).tolist()
    [2.0]
    """
    x = float_input("glu", input)
    axis = as_axis(dim, x.ndim)
    if x.shape[axis] % 2:
        raise ValueError(f"glu: axis {dim} of shape {x.shape} must have an even length to halve.")
    return _glu(*split(x, 2, axis))


def softmin(input: ArrayLike, dim: int | None = None, *, dtype: DTypeLike = None) -> RealArray:
    """`softmax(-input)`."""
    x = input if dtype is None else operand(input).astype(dtype, copy=False)
    return softmax(-float_input("softmin", x), dim)


class SELU(_MayOverwrite):
    """ELU with the two factors that make a network normalise itself."""

    def forward(self, input: RealArray) -> RealArray:
        return selu(input, self.inplace)


class CELU(Module):
    """`x` where it is positive, else `alpha * (exp(x / alpha) - 1)`."""

    _shown = ("alpha",)

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha, self.inplace = alpha, inplace

    def forward(self, input: RealArray) -> RealArray:
        return celu(input, self.alpha, self.inplace)


class LogSigmoid(Module):
    """The logarithm of Sigmoid, computed without overflow."""

    def forward(self, input: RealArray) -> RealArray:
        return logsigmoid(input)


class Softsign(Module):
    """`x / (1 + abs(x))`."""

    def forward(self, input: RealArray) -> RealArray:
        return softsign(input)


class Tanhshrink(Module):
    """`x - tanh(x)`."""

    def forward(self, input: RealArray) -> RealArray:
        return tanhshrink(input)


class GLU(Module):
    """The first half along `dim`, times the sigmoid of the second."""

    _shown = ("dim",)

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, input: RealArray) -> RealArray:
        return glu(input, self.dim)


class Softmin(Module):
    """Softmax of `-x`."""

    _shown = ("dim",)

    def __init__(self, dim: int | None = None) -> None:
        self.dim = dim

    def forward(self, input: RealArray) -> RealArray:
        return softmin(input, self.dim)
