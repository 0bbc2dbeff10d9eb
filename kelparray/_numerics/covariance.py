"""Covariance and correlation coefficients."""

from __future__ import annotations

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray, fused
from .._core import FLOAT64, DTypeLike, Failure, Symbol, functions as fn, is_complex, is_inexact
from .._ops import dtype_on, operands

__all__ = ["corrcoef", "cov"]

_NEGATIVE = Failure(ValueError, "cov: fweights and aweights must not be negative.")
_FRACTIONAL = Failure(TypeError, "cov: fweights must be whole numbers. Others go in aweights.")
_PARTIAL = Failure(ValueError, "cov: ddof must be an integer.")
_WEIGHTLESS = Failure(ZeroDivisionError, "cov: the weights sum to zero.")


@fused
def _valid_weights(weights: Symbol, *, whole: bool) -> Symbol:
    weights = weights.astype(FLOAT64)
    value = fn.checked(weights, weights == fn.rint(weights), _FRACTIONAL) if whole else weights
    return fn.checked(value, ~(weights < 0), _NEGATIVE)


def _weights(table: RealArray, given: ArrayLike | None, name: str) -> RealArray | None:
    if given is None:
        return None
    weights = operands(table, given)[1]
    if weights.shape != table.shape[1:]:
        raise RuntimeError(
            f"cov: there are {table.shape[1]} observations, but {name} has shape {weights.shape}."
        )
    return _valid_weights(weights, whole=name == "fweights")


@fused
def _freedom(total: Symbol, overlap: Symbol, ddof: Symbol) -> Symbol:
    return fn.maximum(fn.checked(total, total != 0, _WEIGHTLESS) - ddof * overlap / total, 0)


@fused
def _valid_ddof(ddof: Symbol) -> Symbol:
    ddof = ddof.astype(FLOAT64)
    return fn.checked(ddof, ddof == fn.rint(ddof), _PARTIAL)


def _removed(ddof: int | RealArray) -> float | RealArray:
    """The degrees of freedom to take off. One that is on a device stays there."""
    if isinstance(ddof, RealArray) and ddof.is_gpu:
        return _valid_ddof.raw(ddof.reshape(()))
    if ddof != int(ddof):
        raise ValueError(f"cov: ddof must be an integer, not {ddof}.")
    return float(ddof)


def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | RealArray | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    *,
    dtype: DTypeLike = None,
) -> RealArray:
    """The covariance matrix of the rows of `m` and `y`, or without `rowvar` of their columns.

    It divides by the number of observations minus `ddof`: by default 1, or 0 with `bias`.
    `fweights` says how often each was observed, and `aweights` how much it counts.
    As in NumPy, it works in double precision unless `dtype` says otherwise.
    """
    given = operands(m) if y is None else operands(m, y)
    removed = _removed(not bias if ddof is None else ddof)
    if any(x.ndim > 2 for x in given):
        shapes = " and ".join(str(x.shape) for x in given)
        raise ValueError(f"cov takes vectors and matrices, not shape {shapes}.")
    dtype = dtype_on(given[0]._bank, dtype, np.result_type(*(x.dtype for x in given), FLOAT64))
    if not is_inexact(dtype):
        raise TypeError(f"cov: the dtype must be a floating one, not {dtype}.")
    tables = [xp.atleast_2d(x.astype(dtype, copy=False)) for x in given]
    if not rowvar:  # NumPy takes a `y` of one row for one variable, but not such an `m`.
        turned = [given[0].ndim == 2, len(tables[-1]) != 1]
        tables = [x.T if turn else x for x, turn in zip(tables, turned, strict=False)]
    if not len(tables[0]):
        return xp.empty((0, 0), device=tables[0].device)
    table = xp.concat(tables) if len(tables) > 1 else tables[0]
    counts, shares = _weights(table, fweights, "fweights"), _weights(table, aweights, "aweights")
    weights = shares if counts is None else counts if shares is None else counts * shares
    centred = (table - xp.average(table, 1, weights, keepdims=True)).astype(dtype, copy=False)
    if weights is None:
        weighted, freedom = centred, table.shape[1] - removed
        if isinstance(freedom, RealArray):
            freedom = xp.maximum(freedom, 0).astype(np.finfo(dtype).dtype)
        else:
            freedom = max(freedom, 0.0)
    else:
        weighted, total = centred * weights, weights.sum()
        freedom = _freedom(total, total if shares is None else (weights * shares).sum(), removed)
    return (centred @ (weighted.conj() if is_complex(dtype) else weighted).T / freedom).squeeze()


@fused
def _coefficient(covariance: Symbol, down: Symbol, across: Symbol) -> Symbol:
    def scaled(part: Symbol) -> Symbol:
        return fn.at_most(fn.at_least(part / fn.sqrt(down) / fn.sqrt(across), -1), 1)

    if is_complex(covariance.dtype):
        return fn.make_complex(scaled(fn.real(covariance)), scaled(fn.imag(covariance)))
    return scaled(covariance)


def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, *, dtype: DTypeLike = None
) -> RealArray:
    """Pearson's correlation coefficients, between the variables that `cov` would take."""
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    variances = covariance.diagonal().real
    return _coefficient(covariance, variances[:, None], variances)
