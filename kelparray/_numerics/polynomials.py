"""Polynomials as vectors of coefficients, from the highest power down."""

from __future__ import annotations

import operator
import warnings
from typing import Any, Literal, SupportsIndex

import numpy as np

from .. import _ops as xp, linalg
from .._array import ArrayLike, RealArray, fused
from .._core import (
    INT64,
    DType,
    Failure,
    RealNumber,
    Symbol,
    functions as fn,
    is_complex,
    is_inexact,
    state,
)
from .._ops import dtype_on, operand, operands, size_from
from .convolution import convolve

__all__ = [
    "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval",
    "roots", "vander",
]  # fmt: skip

_TERMS_AT_ONCE = 12
_LEADING_ZERO = Failure(
    ValueError,
    "polymul: a captured call cannot drop leading zeros. convolve keeps them.",
)


def _vector(name: str, p: RealArray) -> RealArray:
    if p.ndim > 1:
        raise ValueError(f"{name}: coefficients must be a vector, but the shape is {p.shape}.")
    return p.reshape(-1)


def _inexact(x: RealArray) -> RealArray:
    return x if is_inexact(x.dtype) else x.astype(dtype_on(x._bank, None))


@fused
def _factors(x: Symbol, *, dtype: DType) -> Symbol:
    return fn.where(fn.position(1) == 0, 1, x.astype(dtype))


def vander(x: ArrayLike, N: SupportsIndex | None = None, increasing: bool = False) -> RealArray:
    """The matrix whose `N` columns are powers of a vector, down to the zeroth or up from it."""
    x = operand(x)
    if x.ndim != 1:
        raise ValueError(f"vander takes a vector, but the shape is {x.shape}.")
    columns = x.size if N is None else operator.index(N)
    if columns < 0:
        raise ValueError(f"vander: N must not be negative, but it is {columns}.")
    dtype = dtype_on(x._bank, None, np.result_type(x.dtype, INT64))
    powers = xp.cumprod(_factors(x[:, None], dtype=dtype, shape=(x.size, columns)), 1)
    return powers if increasing else xp.flip(powers, 1).copy()


@fused
def _horner(x: Symbol, total: Symbol | None, *coefficients: Symbol) -> Symbol:
    value = fn.symbol(x.dtype.type(0)) if total is None else total
    for coefficient in coefficients:
        value = value * x + coefficient
    return value


def polyval(p: ArrayLike, x: ArrayLike) -> RealArray:
    """The polynomial's values at `x`, by Horner's rule.

    >>> ka.polyval([1, 0, -1], [2, 3]).tolist()
    [3, 8]
    """
    p, x = operands(p, x)
    total = None
    for start in range(0, len(p), _TERMS_AT_ONCE):
        total = _horner(x, total, *xp.unstack(p[start : start + _TERMS_AT_ONCE]))
    return xp.zeros_like(x) if total is None else total


def _aligned(name: str, a1: ArrayLike, a2: ArrayLike) -> list[RealArray]:
    pair = [_vector(name, p) for p in operands(a1, a2)]
    length = max(p.size for p in pair)
    return [p if p.size == length else xp.pad(p, (length - p.size, 0)) for p in pair]


def polyadd(a1: ArrayLike, a2: ArrayLike) -> RealArray:
    """The sum of two polynomials."""
    return xp.add(*_aligned("polyadd", a1, a2))


def polysub(a1: ArrayLike, a2: ArrayLike) -> RealArray:
    """The first polynomial minus the second."""
    return xp.subtract(*_aligned("polysub", a1, a2))


def _leading_zeros(p: RealArray) -> int:
    """How many coefficients come before the first that is not zero. It waits for the device."""
    return size_from(xp.count_nonzero(xp.cumsum(p != 0) == 0))


def _cannot_wait(x: RealArray) -> bool:
    return x.is_gpu and state.listener.recording


@fused
def _led_by_no_zero(p: Symbol) -> Symbol:
    return fn.checked(p, (fn.position(0) > 0) | (p != 0), _LEADING_ZERO)


def _trimmed(p: RealArray) -> RealArray:
    if p.size > 1:
        p = _led_by_no_zero(p) if _cannot_wait(p) else p[_leading_zeros(p) :]
    return p if p.size else xp.zeros(1, p.dtype, device=p.device)


def polymul(a1: ArrayLike, a2: ArrayLike) -> RealArray:
    """The product of two polynomials. It waits, to drop leading zeros; `convolve` does not.

    A captured call cannot change the result's length, so there a leading zero raises ValueError.
    """
    a, b = (_trimmed(_vector("polymul", p)) for p in operands(a1, a2))
    return convolve(a, b)


def polydiv(u: ArrayLike, v: ArrayLike) -> tuple[RealArray, RealArray]:
    """The quotient and remainder. It waits, to drop the remainder's leading terms up to 1e-8."""
    u, v = (_inexact(_vector("polydiv", p)) for p in operands(u, v))
    if not (u.size and v.size):
        raise ValueError(f"polydiv: both need a coefficient, but they have {u.size} and {v.size}.")
    rest, terms = u.astype(xp.result_type(u, v)), []
    while rest.size >= v.size:
        terms.append(rest[:1] / v[:1])
        rest = xp.concat([rest[1 : v.size] - terms[-1] * v[1:], rest[v.size :]])
    zero = xp.zeros(1, rest.dtype, device=rest.device)
    rest = rest[_leading_zeros(~(abs(rest[:-1]) <= 1e-8)) :] if rest.size else zero
    return xp.concat(terms or [zero]), rest


def _order(name: str, m: SupportsIndex) -> int:
    if (order := operator.index(m)) < 0:
        raise ValueError(f"{name}: the order must not be negative, but it is {order}.")
    return order


def polyder(p: ArrayLike, m: SupportsIndex = 1) -> RealArray:
    """The polynomial's derivative of order `m`."""
    p = _vector("polyder", operand(p))
    for _ in range(_order("polyder", m)):
        p = p[:-1] * xp.arange(p.size - 1, 0, -1, device=p.device)
    return p


def polyint(p: ArrayLike, m: SupportsIndex = 1, k: ArrayLike | None = None) -> RealArray:
    """The polynomial integrated `m` times, with the constants `k` in turn, or one for all."""
    p, k = operands(p, 0.0 if k is None else k)
    p, k, order = _vector("polyint", p), _vector("polyint", k), _order("polyint", m)
    if k.size != 1 and k.size < order:
        raise ValueError(f"polyint: {order} integrations need as many constants, not {k.size}.")
    for i in range(order):
        constant = k if k.size == 1 else k[i : i + 1]
        p = xp.concat([p / xp.arange(p.size, 0, -1, device=p.device), constant])
    return p


def poly(seq_of_zeros: ArrayLike) -> RealArray:
    """The monic polynomial with these roots, or a square matrix's characteristic polynomial.

    It is real if complex roots come in conjugate pairs, which it waits to learn.
    """
    zeros = xp.atleast_1d(seq_of_zeros)
    if zeros.ndim == 2 and zeros.shape[0] == zeros.shape[1] != 0:
        zeros = _eigenvalues(zeros)
    elif zeros.ndim != 1:
        raise ValueError(f"poly takes a vector or a square matrix, not shape {zeros.shape}.")
    if not zeros.size:
        return xp.ones((), device=zeros.device)
    zeros = zeros.astype(dtype_on(zeros._bank, None, np.dtype(np.mintypecode(zeros.dtype.char))))
    result = xp.ones(1, zeros.dtype, device=zeros.device)
    for factor in xp.unstack(xp.stack([xp.ones_like(zeros), -zeros], axis=1)):
        result = convolve(result, factor)
    if is_complex(zeros.dtype) and size_from(xp.all(xp.sort(zeros) == xp.sort(zeros.conj()))):
        return result.real.copy()
    return result


def _eigenvalues(matrix: RealArray) -> RealArray:
    """As NumPy gives them: real, if the matrix and all of them are."""
    values = linalg.eigvals(matrix)
    keep = is_complex(matrix.dtype) or size_from(xp.any(values.imag != 0))
    return values if keep else values.real.copy()


def roots(p: ArrayLike) -> RealArray:
    """The polynomial's roots: its companion matrix's eigenvalues, which are found on the host."""
    p = _vector("roots", operand(p))
    p = p[_leading_zeros(p) :]
    at_zero = _leading_zeros(p[::-1])
    p = _inexact(p[: p.size - at_zero])
    if p.size < 2:
        return xp.zeros(at_zero, device=p.device)
    companion = xp.eye(p.size - 1, k=-1, dtype=p.dtype, device=p.device)
    companion[0] = -p[1:] / p[:1]
    return xp.pad(_eigenvalues(companion), (0, at_zero))


def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: SupportsIndex,
    rcond: RealNumber | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | Literal["unscaled"] = False,
) -> Any:
    """The least-squares polynomial of degree `deg` through (x, y), or one for each column of `y`.

    `w` multiplies the residuals. `full` adds what `linalg.lstsq` found, and `rcond`; otherwise a
    fit of too low a rank gives NumPy's RankWarning. `cov` adds the coefficients' covariance.
    A captured call cannot warn: with more points than coefficients it raises as `lstsq` does.
    """
    x, y, *weights = map(_inexact, operands(x, y) if w is None else operands(x, y, w))
    terms = _order("polyfit", int(deg)) + 1
    if x.ndim != 1 or not x.size or y.ndim > 2 or y.shape[:1] != x.shape:
        raise TypeError(
            "polyfit: x must be a vector that is not empty, and y a vector or matrix of the same "
            f"length, but the shapes are {x.shape} and {y.shape}."
        )
    rcond = x.size * np.finfo(x.dtype).eps if rcond is None else rcond
    design, columns = vander(x, terms), (1,) * (y.ndim - 1)
    for weight in weights:
        if weight.shape != x.shape:
            raise TypeError(f"polyfit: w has shape {weight.shape}, not {x.shape}.")
        design, y = design * weight[:, None], y * weight.reshape(-1, *columns)
    scale = linalg.vector_norm(design, axis=0)  # Powers differ in size by far too much without it.
    design = design / scale
    solution, residuals, rank, singular_values = linalg.lstsq(design, y, rcond)
    result = solution / scale.reshape(-1, *columns)
    if full:
        return result, residuals, rank, singular_values, rcond
    if not _cannot_wait(rank) and size_from(rank) != terms:
        message = f"polyfit: these points do not determine {terms} coefficients. Lower the degree."
        warnings.warn(message, np.exceptions.RankWarning, stacklevel=2)
    if not cov:
        return result
    spread = (linalg.inv(design.T @ design) / xp.outer(scale, scale)).reshape(
        terms, terms, *columns
    )
    if cov == "unscaled":
        return result, spread
    if x.size <= terms:
        raise ValueError(f"polyfit: a scaled covariance needs over {terms} points, not {x.size}.")
    return result, spread * (residuals / (x.size - terms))
