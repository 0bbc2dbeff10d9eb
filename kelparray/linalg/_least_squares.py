"""What follows from singular values: least squares, pseudo-inverses, ranks and conditions."""

from __future__ import annotations

import math

import numpy as np
from numpy.linalg import LinAlgError

from .. import _ops as xp
from .._array import ArrayLike, RealArray, fused
from .._core import FLOAT64, INT32, INT64, RealNumber, Symbol, functions as fn, state
from .._ops import operand, operands
from .._runtime import transfer
from ._factors import singular, svd
from ._norms import NormOrder, matrix_norm, vector_norm
from ._solvers import inv, slogdet
from ._stacks import adjoint, check_matrices, floating, identities, matrices, real_dtype, unfit

# A singular value that should be zero is within so many roundings, and one more for each column.
_NOISE = 64


def _above_noise(a: RealArray, u: RealArray, values: RealArray, vh: RealArray) -> RealArray | bool:
    """Which singular values are more than rounding. NumPy finds them in float64, and has little.

    A device's rounding is in proportion to each column of a tall matrix, so a column that is
    merely small still counts.
    """
    if not a.is_gpu or real_dtype(a) == FLOAT64 or not a.size:
        return True
    if a.shape[-2] < a.shape[-1]:
        a, vh = a.mT, u.mT
    top = xp.maximum(values[..., None, :1], float(np.finfo(a.dtype).tiny))
    sizes = vector_norm(vh * vector_norm(a / top, axis=-2, keepdims=True), axis=-1)
    return values / top[..., 0] > (_NOISE + a.shape[-1]) * float(np.finfo(a.dtype).eps) * sizes


def _above(values: RealArray, cutoff: ArrayLike, relative: bool = True) -> RealArray:
    """Which singular values count. There may be a cutoff for each matrix."""
    if not isinstance(cutoff, float):
        cutoff = operands(values, cutoff)[1][..., None]
    return values > (values[..., :1] * cutoff if relative else cutoff)


@fused
def _divided(x: Symbol, values: Symbol, counts: Symbol) -> Symbol:
    return fn.where(counts, x / values, 0)


@fused
def _if_full(residuals: Symbol, rank: Symbol, columns: Symbol, *, message: str) -> Symbol:
    return fn.checked(residuals, rank == columns, message)


def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: RealNumber | None = None
) -> tuple[RealArray, RealArray, RealArray, RealArray]:
    """Least squares: the shortest solution, the squared residuals, the rank and singular values.

    As in NumPy, there are residuals only if `a` is tall and has full rank. A captured call cannot
    change their shape, so there a tall `a` of lower rank raises LinAlgError.
    """
    a, b = floating("lstsq", a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(
            f"lstsq: shapes {a.shape} and {b.shape} do not fit. It takes one matrix, and a vector "
            "or a matrix with as many rows."
        )
    dtype, real, (rows, columns) = a.dtype, real_dtype(a), a.shape
    if not a.is_gpu:  # NumPy's own answers.
        a, b = (x.astype(np.result_type(dtype, FLOAT64), copy=False) for x in (a, b))
    deferred = a.is_gpu and state.listener.recording
    values, u, vh = singular("lstsq", a, True)
    if rcond is None or rcond < 0:
        cutoff = (max(rows, columns) if rcond is None else 0.5) * float(np.finfo(FLOAT64).eps)
        clear = _above_noise(a, u, values, vh)
        can_ask = isinstance(clear, RealArray) and a._bank.has_float64 and not deferred
        if can_ask and not transfer.read(xp.all(clear), size_word=True):
            # Single precision cannot tell such a column from rounding, and NumPy's double can.
            a, b = (x.astype(np.result_type(dtype, FLOAT64)) for x in (a, b))
            (values, u, vh), clear = singular("lstsq", a, True), True
        counts = _above(values, cutoff) & clear
    else:
        counts = _above(values, rcond)
    right = b[:, None] if b.ndim == 1 else b

    def solved(right: RealArray) -> RealArray:
        return adjoint(vh) @ _divided(adjoint(u) @ right, values[:, None], counts[:, None])

    x = solved(right)
    if a.is_gpu:  # Where columns differ in scale, a large unknown's rounding swamps a small one.
        x += solved(right - a @ x)
    rank, residuals = counts.sum(dtype=INT32), xp.empty(0, real, device=a.device)
    if rows > columns and (deferred or transfer.read(rank, size_word=True) == columns):
        residuals = (vector_norm(right - a @ x, axis=0) ** 2).astype(real, copy=False)
        if deferred:
            reason = "a captured call needs full rank. Use pinv(a) @ b, or call it outside"
            residuals = _if_full(residuals, rank, columns, message=unfit("lstsq", a, reason))
    x = x.astype(dtype, copy=False)
    return x[:, 0] if b.ndim == 1 else x, residuals, rank, values.astype(real, copy=False)


def _standard_cutoff(a: RealArray) -> float:
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> RealArray:
    """How many singular values exceed `tol`, or `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank: give tol or rtol, not both.")
    a = operand(A).detach()
    if a.ndim < 2:
        return (a != 0).any().astype(INT64)
    a = matrices("matrix_rank", a)
    values = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return _above(values, tol, False).sum(-1)
    return _above(values, _standard_cutoff(a) if rtol is None else rtol).sum(-1)


def pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> RealArray:
    """The pseudo-inverse.

    Singular values below `rtol` (or `rcond`) times the largest count as zero. The default is the
    standard's: the longer side times the dtype's epsilon.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: give rtol or rcond, not both.")
    return pseudo_inverse(a, rtol if rcond is None else rcond, hermitian)


def pseudo_inverse(
    a: ArrayLike, cutoff: ArrayLike | None, hermitian: bool, for_float64: bool = False
) -> RealArray:
    """`pinv`. A cutoff that was meant `for_float64` is raised above a device's rounding."""
    a = matrices("pinv", a)
    u, values, vh = svd(a, False, hermitian=hermitian)
    counts = _above(values, _standard_cutoff(a) if cutoff is None else cutoff)
    if for_float64:
        counts &= _above_noise(a, u, values, vh)
    return _divided(adjoint(vh), values[..., None, :], counts[..., None, :]) @ adjoint(u)


def cond(x: ArrayLike, p: NormOrder | None = None) -> RealArray:
    """The condition number in norm `p`, by default the 2-norm. A singular matrix has infinity."""
    x = matrices("cond", x)
    if not math.prod(x.shape[-2:]):
        raise LinAlgError(f"cond is not defined for empty matrices, but the shape is {x.shape}.")
    if p in (None, 2, -2):
        values = svd(x, compute_uv=False)
        ratio = values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    else:
        check_matrices("cond", x, True)
        singular = slogdet(x).sign == 0
        inverse = inv(xp.where(singular[..., None, None], identities(x, x.shape[-1]), x))
        ratio = xp.where(singular, math.inf, matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p))
    return xp.where(xp.isnan(ratio) & ~xp.isnan(x).any((-2, -1)), math.inf, ratio)
