"""Fourier transforms, as in the array API standard and `numpy.fft`.

The transforms download their operand, call NumPy and upload the result; they have no gradients.
The frequency and shift helpers run on the device.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _ops as xp
from ._array import RealArray, accepts_dim, fused
from ._core import DType, as_axis, as_ints, computed_as, functions as fn, is_float
from ._interop import through_host
from ._ops import dtype_on, operand
from .banks import find_bank

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_Ints = Sequence[int] | None


def _over_axes(name: str, x: Any, s: _Ints, axes: _Ints, norm: str | None) -> RealArray:
    if s is not None and axes is None:  # NumPy still means this, but warns.
        axes = range(-len(s), 0)
    return through_host(name, getattr(np.fft, name), x, s=s, axes=axes, norm=norm)


@accepts_dim
def fft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> RealArray:
    """The discrete Fourier transform along one axis. Runs on the host."""
    return through_host("fft", np.fft.fft, x, n=n, axis=axis, norm=norm)


@accepts_dim
def ifft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> RealArray:
    """The inverse of `fft`. Runs on the host."""
    return through_host("ifft", np.fft.ifft, x, n=n, axis=axis, norm=norm)


@accepts_dim
def rfft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> RealArray:
    """The transform of real values, for the frequencies from zero up. Runs on the host."""
    return through_host("rfft", np.fft.rfft, x, n=n, axis=axis, norm=norm)


@accepts_dim
def irfft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> RealArray:
    """The inverse of `rfft`, giving `n` real values. Runs on the host."""
    return through_host("irfft", np.fft.irfft, x, n=n, axis=axis, norm=norm)


@accepts_dim
def hfft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> RealArray:
    """The real transform of a Hermitian signal, given by its first half. Runs on the host."""
    return through_host("hfft", np.fft.hfft, x, n=n, axis=axis, norm=norm)


@accepts_dim
def ihfft(
    x: Any, /, n: int | None = None, axis: int = -1, norm: str | None = "backward"
) -> RealArray:
    """The inverse of `hfft`. Runs on the host."""
    return through_host("ihfft", np.fft.ihfft, x, n=n, axis=axis, norm=norm)


def fftn(
    x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = "backward"
) -> RealArray:
    """The discrete Fourier transform over the given axes, or over all. Runs on the host."""
    return _over_axes("fftn", x, s, axes, norm)


def ifftn(
    x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = "backward"
) -> RealArray:
    """The inverse of `fftn`. Runs on the host."""
    return _over_axes("ifftn", x, s, axes, norm)


def rfftn(
    x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = "backward"
) -> RealArray:
    """The transform of real values over the given axes, or over all. Runs on the host."""
    return _over_axes("rfftn", x, s, axes, norm)


def irfftn(
    x: Any, /, s: _Ints = None, axes: _Ints = None, norm: str | None = "backward"
) -> RealArray:
    """The inverse of `rfftn`. Runs on the host."""
    return _over_axes("irfftn", x, s, axes, norm)


def fft2(
    x: Any, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: str | None = "backward"
) -> RealArray:
    """The discrete Fourier transform over the last two axes. Runs on the host."""
    return _over_axes("fft2", x, s, axes, norm)


def ifft2(
    x: Any, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: str | None = "backward"
) -> RealArray:
    """The inverse of `fft2`. Runs on the host."""
    return _over_axes("ifft2", x, s, axes, norm)


def rfft2(
    x: Any, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: str | None = "backward"
) -> RealArray:
    """The transform of real values over the last two axes. Runs on the host."""
    return _over_axes("rfft2", x, s, axes, norm)


def irfft2(
    x: Any, /, s: _Ints = None, axes: _Ints = (-2, -1), norm: str | None = "backward"
) -> RealArray:
    """The inverse of `rfft2`. Runs on the host."""
    return _over_axes("irfft2", x, s, axes, norm)


@fused
def _frequencies(first_negative: Any, n: Any, step: Any, *, dtype: DType) -> Any:
    index = fn.position()
    cycles = fn.where(index < first_negative, index, index - n)
    return (cycles.astype(computed_as(dtype)) * step).astype(dtype)


def _sample_frequencies(n: Any, d: Any, dtype: Any, device: Any, real: bool) -> RealArray:
    try:
        n = operator.index(n)
    except TypeError:
        raise ValueError(f"The number of samples must be an integer, not {n!r}.") from None
    if n < 0:
        raise ValueError(f"The number of samples cannot be negative, but it is {n}.")
    bank = find_bank(device)
    dtype = dtype_on(bank, dtype)
    if not is_float(dtype):
        raise TypeError(f"Frequencies have a real floating dtype, not {dtype}.")
    length, first_negative = (n // 2 + 1,) * 2 if real else (n, (n + 1) // 2)
    step = 1.0 / (n * float(d))
    return _frequencies(first_negative, n, step, dtype=dtype, shape=(length,), bank=bank)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> RealArray:
    """The frequency of each result of `fft`, for `n` samples that are `d` apart."""
    return _sample_frequencies(n, d, dtype, device, real=False)


def rfftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> RealArray:
    """The frequency of each result of `rfft`, for `n` samples that are `d` apart."""
    return _sample_frequencies(n, d, dtype, device, real=True)


def _shift(x: RealArray, axes: Any, direction: int) -> RealArray:
    axes = tuple(range(x.ndim)) if axes is None else as_ints(axes)
    if not axes:
        return x.copy()
    shifts = tuple(direction * (x.shape[as_axis(axis, x.ndim)] // 2) for axis in axes)
    return xp.roll(x, shifts, axis=axes)


def fftshift(x: Any, /, axes: Any = None) -> RealArray:
    """The spectrum with zero frequency moved to the middle of the given axes, or of all."""
    return _shift(operand(x), axes, 1)


def ifftshift(x: Any, /, axes: Any = None) -> RealArray:
    """The inverse of `fftshift`."""
    return _shift(operand(x), axes, -1)
