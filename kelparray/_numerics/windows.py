"""Windows for spectral analysis, and the Bessel function behind Kaiser's."""

from __future__ import annotations

import math

from .. import _ops as xp, special
from .._array import ArrayLike, RealArray, fused
from .._core import RealNumber, Symbol, functions as fn, is_complex, is_float
from .._ops import dtype_on, operand
from ..banks import DeviceLike

__all__ = ["bartlett", "blackman", "hamming", "hanning", "i0", "kaiser"]


def i0(x: ArrayLike) -> RealArray:
    """The modified Bessel function of the first kind, of order 0."""
    x = operand(x)
    if is_complex(x.dtype):
        raise TypeError(f"i0 needs real numbers, not {x.dtype}.")
    dtype = x.dtype if is_float(x.dtype) else dtype_on(x._bank, None)
    return special.i0(x.astype(dtype, copy=False)).astype(dtype, copy=False)


def _places(length: RealNumber, device: DeviceLike) -> RealArray:
    """Where a window's samples lie, from -1 to 1."""
    length = float(length)
    if length <= 1:
        return xp.zeros(int(length == 1), device=device)
    return xp.arange(1 - length, length, 2, device=device) / (length - 1)


@fused
def _cosines(t: Symbol, level: Symbol, first: Symbol, second: Symbol) -> Symbol:
    value = level + first * fn.cos(math.pi * t) + second * fn.cos(2 * math.pi * t)
    return fn.where(t == 0, 1, value)


def bartlett(M: RealNumber, *, device: DeviceLike = None) -> RealArray:
    """The triangular window of `M` points, which is zero at both ends."""
    return 1 - abs(_places(M, device))


def blackman(M: RealNumber, *, device: DeviceLike = None) -> RealArray:
    """Blackman's window of `M` points."""
    return _cosines(_places(M, device), 0.42, 0.5, 0.08)


def hamming(M: RealNumber, *, device: DeviceLike = None) -> RealArray:
    """Hamming's window of `M` points."""
    return _cosines(_places(M, device), 0.54, 0.46, 0.0)


def hanning(M: RealNumber, *, device: DeviceLike = None) -> RealArray:
    """Hann's window of `M` points."""
    return _cosines(_places(M, device), 0.5, 0.5, 0.0)


def kaiser(M: RealNumber, beta: RealNumber | RealArray, *, device: DeviceLike = None) -> RealArray:
    """Kaiser's window of `M` points. A larger `beta` makes it narrower."""
    t = _places(M, device or (beta.device if isinstance(beta, RealArray) else None))
    beta = xp.full(1, beta, t.dtype, device=t.device)
    return i0(beta * xp.sqrt(1 - t * t)) / i0(beta)
