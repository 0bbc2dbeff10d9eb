"""Convolution and correlation of vectors, by direct sums, so that a NaN spreads no further."""

from __future__ import annotations

from typing import Literal

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray, fused, fused_reduce, needs_grad, record
from .._core import Symbol, computed_as, functions as fn, is_bool, is_complex, state
from .._ops import dtype_on, operands, together

__all__ = ["convolve", "correlate"]

Mode = Literal["full", "same", "valid"]
_MOST_UNROLLED = 16


def _term(value: Symbol, tap: Symbol, inside: Symbol | None) -> Symbol:
    """Beyond the signal's ends there is no term: zero times an infinite tap would be NaN."""
    product = value.astype(computed_as(value.dtype)) * tap
    return product if inside is None else fn.where(inside, product, product.dtype.type(0))


@fused
def _short_sums(x: Symbol, taps: Symbol, start: Symbol, length: Symbol, *, count: int) -> Symbol:
    places = [fn.position(0) + (start + k) for k in range(count)]
    terms = [_term(x.at(i), taps.at(k), (i >= 0) & (i < length)) for k, i in enumerate(places)]
    return sum(terms[1:], terms[0]).astype(x.dtype)


@fused_reduce
def _long_sums(windows: Symbol, taps: Symbol, inside: Symbol | None) -> Symbol:
    kind = "max" if is_bool(taps.dtype) else "sum"
    return fn.over(kind, _term(windows, taps, inside)).astype(taps.dtype)


@fused
def _stretch(x: Symbol, start: Symbol, length: Symbol) -> tuple[Symbol, Symbol]:
    i = fn.position(0) + start
    return x.at(i), (i >= 0) & (i < length)


def _sums_on_host(x: np.ndarray, taps: np.ndarray, start: int, count: int) -> np.ndarray:
    if start >= 0 and start + count + taps.size - 1 <= x.size:
        return np.convolve(x[start : start + count + taps.size - 1], taps[::-1], "valid")
    return np.convolve(x, taps[::-1])[start + taps.size - 1 :][:count].copy()


def _sums(x: RealArray, taps: RealArray, start: int, count: int) -> RealArray:
    """For each i below `count`, the sum over k of `x[start + i + k] * taps[k]`."""
    m = taps.size
    if m <= _MOST_UNROLLED:
        return _short_sums(x, taps, start, x.size, count=m, shape=(count,))
    # The host's reductions would hold every product at once.
    if x._bank.is_host and not state.listener.recording:
        return xp.asarray(_sums_on_host(x.data, taps.data, start, count), device=x.device)
    stretch, inside = (
        RealArray(a._storage, a._layout.with_axes((count, m), (1, 1)))
        for a in _stretch(x, start, x.size, shape=(count + m - 1,))
    )
    overhangs = start < 0 or start + count + m - 1 > x.size
    return _long_sums(stretch, taps.copy(), inside if overhangs else None, axes=(1,))


def _slide(name: str, x: RealArray, taps: RealArray, start: int, count: int) -> RealArray:
    """`_sums` with its gradient, which is two more of them."""
    result = _sums(x.detach(), taps.detach(), start, count)
    if needs := needs_grad(x, taps):

        def backward(grad: RealArray, x: RealArray, taps: RealArray) -> list[RealArray | None]:
            x, taps = xp.conjugated(x), xp.conjugated(taps)
            return [
                _slide(name, grad, taps[::-1], 1 - start - taps.size, x.size) if needs[0] else None,
                _slide(name, x, grad, start, taps.size) if needs[1] else None,
            ]

        record(name, result, (x, taps), backward, (x, taps), True)
    return result


def _vectors(name: str, a: ArrayLike, v: ArrayLike, mode: Mode) -> list[RealArray]:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f'{name}: the mode is "full", "same" or "valid", not {mode!r}.')
    a, v = together(name, operands(a, v))
    if a.ndim > 1 or v.ndim > 1 or not (a.size and v.size):
        raise ValueError(
            f"{name} takes two vectors that are not empty, not shapes {a.shape} and {v.shape}."
        )
    dtype = dtype_on(a._bank, None, np.result_type(a.dtype, v.dtype))
    return [x.astype(dtype, copy=False).reshape(-1) for x in (a, v)]


def _convolved(name: str, a: RealArray, v: RealArray, mode: Mode, late: bool = False) -> RealArray:
    """`late` says which way "same" leans when the shorter vector has no middle element."""
    a, v = (v, a) if v.size > a.size else (a, v)
    n, m = a.size, v.size
    lead = {"full": m - 1, "same": (m - late) // 2, "valid": 0}[mode]
    return _slide(name, a, xp.flip(v), -lead, n if mode == "same" else n - m + 1 + 2 * lead)


def convolve(a: ArrayLike, v: ArrayLike, mode: Mode = "full") -> RealArray:
    """The convolution of two vectors.

    >>> ka.convolve([1, 2, 3], [1, 1]).tolist()
    [1, 3, 5, 3]

    "full" has every overlap, "same" the middle of that, as long as the longer vector, and "valid"
    only the complete overlaps.
    """
    a, v = _vectors("convolve", a, v, mode)
    return _convolved("convolve", a, v, mode)


def correlate(a: ArrayLike, v: ArrayLike, mode: Mode = "valid") -> RealArray:
    """For each shift k, the sum over n of `a[n + k] * conj(v[n])`. The modes are `convolve`'s."""
    a, v = _vectors("correlate", a, v, mode)
    mirrored = xp.flip(v.conj() if is_complex(v.dtype) else v)
    return _convolved("correlate", a, mirrored, mode, late=v.size > a.size)
