"""Fourier transforms, as in the array API standard and `numpy.fft`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Literal, SupportsFloat, SupportsIndex, TypeAlias

import numpy as np

from . import _ops as xp
from ._array import ArrayLike, Out, RealArray, accepts_dim, fused, needs_grad, new_array, record
from ._core import (
    AxisLike,
    DType,
    DTypeLike,
    Fourier,
    Shape,
    Symbol,
    as_axis,
    as_ints,
    axis_order,
    computed_as,
    dense_layout,
    functions as fn,
    is_complex,
    is_float,
)
from ._ops import deliver, dtype_on, operand
from ._runtime import dispatch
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

Lengths: TypeAlias = Sequence[SupportsIndex | None] | np.ndarray | None
Axes: TypeAlias = Sequence[SupportsIndex] | np.ndarray | None
Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None

_NORMS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}  # Forward divides by this power.


def _lengths(
    name: str, shape: Shape, s: Lengths, axes: Axes, to_real: bool
) -> list[tuple[int, int]]:
    """Each axis that is to be transformed, with the number of points in its signal."""
    if axes is None:
        axes = range(len(shape)) if s is None else range(-len(s), 0)
    try:
        chosen = [as_axis(axis, len(shape)) for axis in axes]
    except np.exceptions.AxisError as error:
        raise np.exceptions.AxisError(f"{name} of shape {shape}: {error}") from None
    asked: list[SupportsIndex | None] = [None] * len(chosen) if s is None else list(s)
    if len(asked) != len(chosen):
        raise ValueError(f"{name}: s is {s} and axes is {axes}, but they need one length for each.")
    lengths = []
    for i, (axis, n) in enumerate(zip(chosen, asked, strict=True)):
        if n is None:
            n = 2 * (shape[axis] - 1) if to_real and i == len(chosen) - 1 else shape[axis]
        n = shape[axis] if n == -1 and not name.endswith("fft") else operator.index(n)
        if n < 1:
            raise ValueError(
                f"{name}: invalid number of FFT data points ({n}) along axis {axis} of shape "
                f"{shape}. It needs at least one."
            )
        lengths.append((axis, n))
    return lengths


def _along(x: RealArray, axis: int, op: Fourier, ours: bool, name: str) -> RealArray:
    """One axis's transform. An array that is `ours` may be overwritten."""
    spectrum = op.length // 2 + 1 if op.real else op.length
    taken, made = (spectrum, op.length) if op.inverse else (op.length, spectrum)
    shape = (*x.shape[:axis], made, *x.shape[axis + 1 :])
    dtype = np.finfo(x.dtype).dtype if op.real and op.inverse else np.result_type(x.dtype, 1j)
    order = axis_order(x.shape, [x._layout.strides_in(x.shape)])
    needs = needs_grad(x)
    if ours and not needs and (shape, dtype) == (x.shape, x.dtype):
        result = x
    else:
        result = new_array(x._bank, dense_layout(dtype, shape, order))
    if x.shape[axis]:
        lines = x.swapaxes(axis, -1)[..., :taken], result.swapaxes(axis, -1)
        dispatch(op, lines[:1], lines[1:], (), name)
    else:
        result.fill(0)
    if needs:
        length = x.shape[axis]
        record(name, result, (x,), lambda grad: (_adjoint(grad, axis, op, length, name),), (), True)
    return result


@fused
def _mirrored(grad: Symbol, n: Symbol, *, axis: int) -> Symbol:
    """Most frequencies of a real signal stand for their negatives too."""
    k = fn.position(axis)
    return fn.where((k == 0) | (2 * k == n), grad, 2 * grad)


def _adjoint(grad: RealArray, axis: int, op: Fourier, length: int, name: str) -> RealArray:
    """The gradient of `_along`, for an operand with `length` points."""
    back = op._replace(inverse=not op.inverse, real=op.real and op.inverse)
    grad = _along(grad, axis, back, False, name)
    if op.real:
        grad = _mirrored(grad, op.length, axis=axis) if op.inverse else grad.real
    if length <= grad.shape[axis]:
        return grad[(slice(None),) * axis + (slice(length),)]
    return xp.pad(grad, [(0, (length - n) * (a == axis)) for a, n in enumerate(grad.shape)])


def _transform(name: str, a: ArrayLike, s: Lengths, axes: Axes, norm: Norm, out: Out) -> RealArray:
    """The transform that NumPy calls `name`. Those with an h are the others' conjugates."""
    given, hermitian = operand(a), "h" in name
    real, inverse = hermitian or "r" in name, name.startswith("i") != hermitian
    if norm not in _NORMS:
        raise ValueError(f'{name}: invalid norm {norm!r}. Use "backward", "ortho" or "forward".')
    if real and not inverse and is_complex(given.dtype):
        raise TypeError(f"{name} takes real numbers, not {given.dtype}. Use fft, or pass x.real.")
    lengths = _lengths(name, given.shape, s, axes, real and inverse)
    if real and not lengths:
        raise IndexError(f"{name} needs an axis, but there is none for shape {given.shape}.")
    if not lengths:
        return deliver(given.copy(), out, name)
    dtype = dtype_on(given._bank, None, computed_as(np.result_type(given.dtype, 1.0)))
    x = given.astype(dtype if real and not inverse else np.result_type(dtype, 1j), copy=False)
    x = xp.conj(x) if name == "hfft" else x
    power = 1 - _NORMS[norm] if name.startswith("i") else _NORMS[norm]
    # The last axis is the one that is halved, so it comes next to the real signal.
    for i in range(len(lengths))[:: 1 if real and inverse else -1]:
        axis, n = lengths[i]
        op = Fourier(n, inverse, real and i == len(lengths) - 1, 1 / n**power)
        x = _along(x, axis, op, x is not given, name)
    if name == "ihfft":
        x = xp.conj(x, out=None if needs_grad(x) else x)
    if real and inverse and len(lengths) == 1 and given.dtype == np.float16:
        x = x.astype(given.dtype)
    return deliver(x, out, name)


@accepts_dim
def fft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    out: Out = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The discrete Fourier transform along one axis, cut or padded with zeros to `n` points."""
    return _transform("fft", a, [n], [axis], norm, out)


@accepts_dim
def ifft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    out: Out = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The inverse of `fft`."""
    return _transform("ifft", a, [n], [axis], norm, out)


@accepts_dim
def rfft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    out: Out = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The transform of real values, for the frequencies from zero up.

    >>> ka.fft.rfft([1.0, 1.0, 1.0, 1.0]).real.tolist()
    [4.0, 0.0, 0.0]
    """
    return _transform("rfft", a, [n], [axis], norm, out)


@accepts_dim
def irfft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    out: Out = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The inverse of `rfft`, giving `n` real values."""
    return _transform("irfft", a, [n], [axis], norm, out)


@accepts_dim
def hfft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    out: Out = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The real transform of a Hermitian signal, given by its first half."""
    return _transform("hfft", a, [n], [axis], norm, out)


@accepts_dim
def ihfft(
    a: ArrayLike,
    n: SupportsIndex | None = None,
    axis: SupportsIndex = -1,
    norm: Norm = "backward",
    out: Out = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The inverse of `hfft`."""
    return _transform("ihfft", a, [n], [axis], norm, out)


def fftn(
    a: ArrayLike, s: Lengths = None, axes: Axes = None, norm: Norm = "backward", out: Out = None
) -> RealArray:
    """The discrete Fourier transform over the given axes, or over all."""
    return _transform("fftn", a, s, axes, norm, out)


def ifftn(
    a: ArrayLike, s: Lengths = None, axes: Axes = None, norm: Norm = "backward", out: Out = None
) -> RealArray:
    """The inverse of `fftn`."""
    return _transform("ifftn", a, s, axes, norm, out)


def rfftn(
    a: ArrayLike, s: Lengths = None, axes: Axes = None, norm: Norm = "backward", out: Out = None
) -> RealArray:
    """The transform of real values over the given axes, or over all."""
    return _transform("rfftn", a, s, axes, norm, out)


def irfftn(
    a: ArrayLike, s: Lengths = None, axes: Axes = None, norm: Norm = "backward", out: Out = None
) -> RealArray:
    """The inverse of `rfftn`."""
    return _transform("irfftn", a, s, axes, norm, out)


def fft2(
    a: ArrayLike, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = "backward", out: Out = None
) -> RealArray:
    """The discrete Fourier transform over the last two axes."""
    return _transform("fft2", a, s, axes, norm, out)


def ifft2(
    a: ArrayLike, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = "backward", out: Out = None
) -> RealArray:
    """The inverse of `fft2`."""
    return _transform("ifft2", a, s, axes, norm, out)


def rfft2(
    a: ArrayLike, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = "backward", out: Out = None
) -> RealArray:
    """The transform of real values over the last two axes."""
    return _transform("rfft2", a, s, axes, norm, out)


def irfft2(
    a: ArrayLike, s: Lengths = None, axes: Axes = (-2, -1), norm: Norm = "backward", out: Out = None
) -> RealArray:
    """The inverse of `rfft2`."""
    return _transform("irfft2", a, s, axes, norm, out)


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
    if isinstance(d, RealArray) and d.is_gpu:  # Such as x[1] - x[0], which is not read.
        cycles = _sample_frequencies(n, 1.0, dtype, d.device if device is None else device, real)
        return (cycles / d.reshape(())).astype(cycles.dtype, copy=False)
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


def fftshift(x: ArrayLike, axes: AxisLike = None) -> RealArray:
    """The spectrum with zero frequency moved to the middle of the given axes, or of all."""
    return _shift(operand(x), axes, 1)


def ifftshift(x: ArrayLike, axes: AxisLike = None) -> RealArray:
    """The inverse of `fftshift`."""
    return _shift(operand(x), axes, -1)
