"""Host versions of functions that NumPy lacks."""

import math
from functools import cache
from typing import Any

import numpy as np

_STEPS, _END = 128, 6  # erf(6) is 1 in double precision.


@cache
def _erf_table() -> Any:
    return np.array([math.erf(i / _STEPS) for i in range(_STEPS * _END + 1)])


def erf(x: Any) -> Any:
    """The error function, by a Taylor series about the nearest tabulated point."""
    size = np.minimum(np.abs(x), _END).astype(np.float64)
    index = np.rint(np.nan_to_num(size) * _STEPS).astype(np.intp)
    point = index / _STEPS
    step = size - point
    # Its derivatives are Hermite polynomials times the Gaussian.
    before, hermite, power, series = 0.0, 1.0, step, step
    for n in range(1, 7):
        before, hermite = hermite, 2 * point * hermite - 2 * (n - 1) * before
        power = power * step / -(n + 1)
        series = series + hermite * power
    value = _erf_table()[index] + 2 / math.sqrt(math.pi) * np.exp(-point * point) * series
    return np.copysign(value, x).astype(x.dtype)


def make_complex(real: Any, imag: Any) -> Any:
    """A complex array with exactly these parts; `real + 1j * imag` would spread NaNs."""
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result
