"""Fourier transforms, and their windows and filters."""

import math

import numpy as np

import kelparray as ka

from ..._array import RealArray
from ..._core import as_axis
from .._dtypes import DOUBLE, FLOAT, dtype_of
from .._placing import on_device
from .._table import Flag, operator
from .shared import like, wide


def _numbers(x: RealArray) -> RealArray:
    """Real or complex numbers, from an array whose last axis has their parts."""
    x = wide(x)
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _parts(z: RealArray) -> RealArray:
    return ka.stack([z.real, z.imag], axis=-1)


@operator("DFT")
def dft(
    x: RealArray,
    length: int | None = None,
    axis: int | None = None,
    *,
    inverse: Flag = 0,
    onesided: Flag = 0,
    version: int,
) -> RealArray:
    """The discrete Fourier transform."""
    axis = as_axis((1 if version < 20 else -2) if axis is None else axis, x.ndim)
    z = _numbers(x)
    if inverse and onesided:
        return like(ka.fft.irfft(z, length, axis)[..., None], x)
    transform = ka.fft.ifft if inverse else ka.fft.rfft if onesided else ka.fft.fft
    return like(_parts(transform(z, length, axis)), x)


@operator("STFT")
def stft(
    signal: RealArray,
    step: int,
    window: RealArray | None = None,
    length: int | None = None,
    *,
    onesided: Flag = 1,
) -> RealArray:
    """The transform of each frame. Exporters may leave out a real signal's last axis."""
    z = wide(signal) if signal.ndim == 2 else _numbers(signal)
    length = length or (z.shape[1] if window is None else len(window))
    frames = ka.sliding_window_view(z, length, 1)[:, ::step]
    frames = frames if window is None else frames * window
    return like(_parts((ka.fft.rfft if onesided else ka.fft.fft)(frames)), signal)


def _cosines(size: int, periodic: int, code: int, *weights: float) -> RealArray:
    angles = ka.arange(size, dtype=dtype_of(DOUBLE)) * (2 * math.pi / max(size - 1 + periodic, 1))
    terms = [
        ka.cos(angles * k) * (-weight if k % 2 else weight) for k, weight in enumerate(weights)
    ]
    return sum(terms[1:], terms[0]).astype(dtype_of(code))


@operator("HannWindow", grows=True)
def hann(size: int, *, output_datatype: int = FLOAT, periodic: Flag = 1) -> RealArray:
    """Hann's window."""
    return _cosines(size, periodic, output_datatype, 0.5, 0.5)


@operator("HammingWindow", grows=True)
def hamming(
    size: int,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: int = FLOAT,
    periodic: Flag = 1,
    version: int,
) -> RealArray:
    """Hamming's window, whose coefficients changed in opset 29."""
    weights = (alpha, beta) if version >= 29 else (25 / 46, 21 / 46)
    return _cosines(size, periodic, output_datatype, *weights)


@operator("BlackmanWindow", grows=True)
def blackman(size: int, *, output_datatype: int = FLOAT, periodic: Flag = 1) -> RealArray:
    """Blackman's window."""
    return _cosines(size, periodic, output_datatype, 0.42, 0.5, 0.08)


@operator("MelWeightMatrix", grows=True)
def mel_weights(
    bands: int,
    length: int,
    rate: int,
    lowest: float,
    highest: float,
    *,
    output_datatype: int = FLOAT,
) -> RealArray:
    """A triangle over the frequencies for each band, with its corners on whole bins."""
    low, high = (math.log1p(hertz / 700) for hertz in (lowest, highest))
    hertz = 700 * np.expm1(np.linspace(low, high, bands + 2, endpoint=False))
    corners = on_device((hertz * (length + 1) // rate).astype(np.float32))
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = ka.arange(length // 2 + 1, dtype=ka.float32)[:, None]
    slope = ka.where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    return ka.where(bins == peak, 1, ka.maximum(slope, 0)).astype(dtype_of(output_datatype))
