"""Fourier transforms, as in the array API standard and `numpy.fft`.

The transforms download their operand, call NumPy and upload the result; they have no gradients.
The frequency and shift helpers run on the device.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Literal, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

from . import _ops as xp
from ._array import ArrayLike, RealArray, accepts_dim, fused
from ._core import (
    AxisLike,
    DType,
    DTypeLike,
    Symbol,
    as_axis,
    as_ints,
    computed_as,
    functions as fn,
    is_float,
)
from ._interop import through_host
from ._ops import dtype_on, operand
from .banks import DeviceLike, find_bank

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

Ints: TypeAlias = Sequence[SupportsIndex] | np.ndarray | None
Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None


def _over_axes(name: str, x: ArrayLike, s: Ints, axes: Ints, norm: Norm) -> RealArray:
    if s is not None and axes is None:  # NumPy still means this, but warns.
        axes = range(-len(s), 0)
    return through_host(name, getattr(np.fft, name), x, s=s, axes=axes, norm=norm)


@accepts_dim
def fft(
    x: ArrayLike,
    /,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The discrete Fourier transform along one axis. Runs on the host."""
    return through_host("fft", np.fft.fft, x, n=n, axis=axis, norm=norm)


@accepts_dim
def ifft(
    x: ArrayLike,
    /,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The inverse of `fft`. Runs on the host."""
    return through_host("ifft", np.fft.ifft, x, n=n, axis=axis, norm=norm)


@accepts_dim
def rfft(
    x: ArrayLike,
    /,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The transform of real values, for the frequencies from zero up. Runs on the host.

    >>> ka.fft.rfft([1.0, 1.0, 1.0, 1.0]).real.tolist()
    [4.0, 0.0, 0.0]
    """
    return through_host("rfft", np.fft.rfft, x, n=n, axis=axis, norm=norm)


@accepts_dim
def irfft(
    x: ArrayLike,
    /,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The inverse of `rfft`, giving `n` real values. Runs on the host."""
    return through_host("irfft", np.fft.irfft, x, n=n, axis=axis, norm=norm)


@accepts_dim
def hfft(
    x: ArrayLike,
    /,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The real transform of a Hermitian signal, given by its first half. Runs on the host."""
    return through_host("hfft", np.fft.hfft, x, n=n, axis=axis, norm=norm)


@accepts_dim
def ihfft(
    x: ArrayLike,
    /,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The inverse of `hfft`. Runs on the host."""
    return through_host("ihfft", np.fft.ihfft, x, n=n, axis=axis, norm=norm)


def fftn(x: ArrayLike, /, s: Ints = None, axes: Ints = None, norm: Norm = "backward") -> RealArray:
    """The discrete Fourier transform over the given axes, or over all. Runs on the host."""
    return _over_axes("fftn", x, s, axes, norm)


def ifftn(x: ArrayLike, /, s: Ints = None, axes: Ints = None, norm: Norm = "backward") -> RealArray:
    """The inverse of `fftn`. Runs on the host."""
    return _over_axes("ifftn", x, s, axes, norm)


def rfftn(x: ArrayLike, /, s: Ints = None, axes: Ints = None, norm: Norm = "backward") -> RealArray:
    """The transform of real values over the given axes, or over all. Runs on the host."""
    return _over_axes("rfftn", x, s, axes, norm)


def irfftn(
    x: ArrayLike, /, s: Ints = None, axes: Ints = None, norm: Norm = "backward"
) -> RealArray:
    """The inverse of `rfftn`. Runs on the host."""
    return _over_axes("irfftn", x, s, axes, norm)


def fft2(
    x: ArrayLike, /, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = "backward"
) -> RealArray:
    """The discrete Fourier transform over the last two axes. Runs on the host."""
    return _over_axes("fft2", x, s, axes, norm)


def ifft2(
    x: ArrayLike, /, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = "backward"
) -> RealArray:
    """The inverse of `fft2`. Runs on the host."""
    return _over_axes("ifft2", x, s, axes, norm)


def rfft2(
    x: ArrayLike, /, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = "backward"
) -> RealArray:
    """The transform of real values over the last two axes. Runs on the host."""
    return _over_axes("rfft2", x, s, axes, norm)


def irfft2(
    x: ArrayLike, /, s: Ints = None, axes: Ints = (-2, -1), norm: Norm = "backward"
) -> RealArray:
    """The inverse of `rfft2`. Runs on the host."""
    return _over_axes("irfft2", x, s, axes, norm)


@fused
def _frequencies(first_negative: Symbol, n: Symbol, step: Symbol, *, dtype: DType) -> Symbol:
    index = fn.position()
    cycles = fn.where(index < first_negative, index, index - n)
    return (cycles.astype(computed_as(dtype)) * step).astype(dtype)


def _sample_frequencies(
    n: SupportsIndex, d: SupportsFloat, dtype: DTypeLike, device: DeviceLike, real: bool
) -> RealArray:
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


def fftfreq(
    n: SupportsIndex,
    /,
    d: SupportsFloat = 1.0,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """The frequency of each result of `fft`, for `n` samples that are `d` apart."""
    return _sample_frequencies(n, d, dtype, device, real=False)


def rfftfreq(
    n: SupportsIndex,
    /,
    d: SupportsFloat = 1.0,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """The frequency of each result of `rfft`, for `n` samples that are `d` apart."""
    return _sample_frequencies(n, d, dtype, device, real=True)


def _shift(x: RealArray, axes: AxisLike, direction: int) -> RealArray:
    axes = tuple(range(x.ndim)) if axes is None else as_ints(axes)
    if not axes:
        return x.copy()
    shifts = tuple(direction * (x.shape[as_axis(axis, x.ndim)] // 2) for axis in axes)
    return xp.roll(x, shifts, axis=axes)


def fftshift(x: ArrayLike, /, axes: AxisLike = None) -> RealArray:
    """The spectrum with zero frequency moved to the middle of the given axes, or of all."""
    return _shift(operand(x), axes, 1)


def ifftshift(x: ArrayLike, /, axes: AxisLike = None) -> RealArray:
    """The inverse of `fftshift`."""
    return _shift(operand(x), axes, -1)
