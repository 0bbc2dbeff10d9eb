"""Dropout. No mask is stored: backward draws the same one again from the same key."""

from __future__ import annotations

from .._array import ArrayLike, RealArray, fused, needs_grad, record
from .._core import Scalar, Symbol, functions as fn
from .._ops import operand
from ..random import default_stream, fraction, words
from ._module import Module
from ._shared import check_spatial, float_input, may_overwrite, probability, wide, written_back


def drawn(p: float) -> tuple[Scalar, ...]:
    """The numbers that `dropped` takes, with a new key."""
    return p, 1 / (1 - p) if p < 1 else 0.0, *default_stream().next_key()


def dropped(x: Symbol, p: Symbol, scale: Symbol, *key: Symbol, at: Symbol | None = None) -> Symbol:
    """A Symbol, zeroed with probability `p` and otherwise scaled."""
    return x * fn.where(fraction(words(*key, at=at)[0]) >= p, scale, 0).astype(x.dtype)


@fused
def _dropout(x: Symbol, channels: Symbol | None, *numbers: Symbol) -> Symbol:
    plane = None if channels is None else fn.position(0) * channels + fn.position(1)
    return dropped(wide(x), *numbers, at=plane).astype(x.dtype)


def _drop(name: str, x: RealArray, p: float, inplace: bool, channels: int | None) -> RealArray:
    numbers = (channels, *drawn(p))
    if not needs_grad(float_input(name, x)):
        return _dropout.raw(x, *numbers, out=x if inplace else None)
    result = _dropout.raw(x, *numbers, out=x if inplace and may_overwrite(x) else None)
    record(name, result, (x,), lambda grad: (_dropout(grad, *numbers),), second=True)
    return written_back(x, result) if inplace else result


def dropout(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> RealArray:
    """In training, zero each element with probability `p` and scale the rest by `1 / (1 - p)`.

    After `ka.manual_seed` the mask is the same on every device.
    """
    x, p = operand(input), probability("dropout", "p", p)
    return _drop("dropout", x, p, inplace, None) if training and p else x


def _drop_channels(
    axes: int, input: ArrayLike, p: float, training: bool, inplace: bool
) -> RealArray:
    name = f"dropout{axes}d"
    x, p = operand(input), probability(name, "p", p)
    if x.ndim not in (axes + 1, axes + 2):
        check_spatial(name, x, axes)
    if not (training and p):
        return x
    if x.ndim == axes + 2:
        return _drop(name, x, p, inplace, x.shape[1])
    result = _drop(name, x[None], p, inplace, len(x))
    return x if inplace else result[0]


def dropout1d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> RealArray:
    """Like `dropout`, but for whole channels of `(batch, channels, length)`, or of one sample."""
    return _drop_channels(1, input, p, training, inplace)


def dropout2d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> RealArray:
    """Like `dropout`, but for whole channels of `(batch, channels, ...)`."""
    x, p = operand(input), probability("dropout2d", "p", p)
    if x.ndim < 3:
        raise ValueError(
            f"dropout2d: the input must have shape (batch, channels, height, width), not {x.shape}."
        )
    return _drop("dropout2d", x, p, inplace, x.shape[1]) if training and p else x


def dropout3d(
    input: ArrayLike, p: float = 0.5, training: bool = True, inplace: bool = False
) -> RealArray:
    """Like `dropout1d`, for `(batch, channels, depth, height, width)`, or for one sample."""
    return _drop_channels(3, input, p, training, inplace)


class _Dropout(Module):
    _shown = ("p",)

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p, self.inplace = probability(type(self).__name__, "p", p), inplace


class Dropout(_Dropout):
    """In training, zeroes each element with probability `p` and scales up the rest.

    >>> nn.Dropout(0.5).eval()(ka.ones(3)).tolist()
    [1.0, 1.0, 1.0]
    """

    def forward(self, input: RealArray) -> RealArray:
        return dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_Dropout):
    """In training, zeroes whole channels of `(batch, channels, length)`, as Dropout2d does."""

    def forward(self, input: RealArray) -> RealArray:
        return dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """In training, zeroes each whole channel with probability `p` and scales up the rest."""

    def forward(self, input: RealArray) -> RealArray:
        return dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(_Dropout):
    """In training, zeroes whole channels of volumes, as Dropout2d does those of images."""

    def forward(self, input: RealArray) -> RealArray:
        return dropout3d(input, self.p, self.training, self.inplace)
