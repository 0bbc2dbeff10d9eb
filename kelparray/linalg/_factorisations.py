"""Factorisations and solvers. NumPy computes them on the host."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, overload

import numpy as np

from .._array import ArrayLike, RealArray
from .._core import RealNumber
from .._interop import through_host
from ._norms import NormOrder


class EigResult(NamedTuple):
    """Eigenvalues, and their eigenvectors as columns."""

    eigenvalues: RealArray
    eigenvectors: RealArray


class QRResult(NamedTuple):
    """The factors of `Q @ R`."""

    Q: RealArray
    R: RealArray


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: RealArray
    logabsdet: RealArray


class SVDResult(NamedTuple):
    """The factors of `(U * S) @ Vh`."""

    U: RealArray
    S: RealArray
    Vh: RealArray


def cholesky(x: ArrayLike, /, *, upper: bool = False) -> RealArray:
    """The lower (or upper) Cholesky factor of positive definite matrices. Runs on the host."""
    return through_host("cholesky", np.linalg.cholesky, x, upper=upper)


def cond(x: ArrayLike, /, p: NormOrder | None = None) -> RealArray:
    """The condition number in norm `p`, by default the 2-norm. Runs on the host."""
    return through_host("cond", np.linalg.cond, x, p=p)


def det(x: ArrayLike, /) -> RealArray:
    """The determinant of square matrices. Runs on the host."""
    return through_host("det", np.linalg.det, x)


def _as_complex(values: np.ndarray) -> np.ndarray:
    return values.astype(np.result_type(values, np.complex64), copy=False)


def eig(x: ArrayLike, /) -> EigResult:
    """Eigenvalues and eigenvectors, always complex, as the standard has them. Runs on the host."""
    return EigResult(*through_host("eig", lambda a: tuple(map(_as_complex, np.linalg.eig(a))), x))


def eigvals(x: ArrayLike, /) -> RealArray:
    """The eigenvalues of square matrices, always complex. Runs on the host."""
    return through_host("eigvals", lambda a: _as_complex(np.linalg.eigvals(a)), x)


def eigh(x: ArrayLike, /, UPLO: Literal["L", "U", "l", "u"] = "L") -> EigResult:
    """Ascending eigenvalues, and eigenvectors, of Hermitian matrices. Runs on the host."""
    return EigResult(*through_host("eigh", np.linalg.eigh, x, UPLO=UPLO))


def eigvalsh(x: ArrayLike, /, UPLO: Literal["L", "U", "l", "u"] = "L") -> RealArray:
    """The ascending eigenvalues of Hermitian matrices. Runs on the host."""
    return through_host("eigvalsh", np.linalg.eigvalsh, x, UPLO=UPLO)


def inv(x: ArrayLike, /) -> RealArray:
    """The inverse of square matrices. Runs on the host."""
    return through_host("inv", np.linalg.inv, x)


def lstsq(
    a: ArrayLike, b: ArrayLike, /, rcond: RealNumber | None = None
) -> tuple[RealArray, RealArray, RealArray, RealArray]:
    """Least squares: the solution, residuals, rank and singular values. Runs on the host."""
    return through_host("lstsq", np.linalg.lstsq, a, b, rcond=rcond)


def matrix_rank(
    x: ArrayLike,
    /,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> RealArray:
    """How many singular values exceed `tol`, or `rtol` times the largest. Runs on the host."""

    def rank(a: np.ndarray, **options: Any) -> np.ndarray:
        if a.ndim >= 2 and not a.size:  # Older NumPy takes a maximum of nothing.
            return np.zeros(a.shape[:-2], np.int64)
        return np.linalg.matrix_rank(a, **options)

    return through_host("matrix_rank", rank, x, tol=tol, hermitian=hermitian, rtol=rtol)


def pinv(
    x: ArrayLike,
    /,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> RealArray:
    """The pseudo-inverse. Runs on the host.

    Singular values below `rtol` (or `rcond`) times the largest count as zero. The default is the
    standard's: the longer side times the dtype's epsilon.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: give rtol or rcond, not both.")
    cutoff = rtol if rcond is None else rcond
    return through_host("pinv", np.linalg.pinv, x, hermitian=hermitian, rtol=cutoff)


@overload
def qr(x: ArrayLike, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(x: ArrayLike, /, mode: Literal["r"]) -> RealArray: ...
def qr(
    x: ArrayLike, /, mode: Literal["reduced", "complete", "r"] = "reduced"
) -> QRResult | RealArray:
    """The "reduced" or "complete" QR factors, or with "r" just R. Runs on the host."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f'qr: the mode is "reduced", "complete" or "r", not {mode!r}.')
    result = through_host("qr", np.linalg.qr, x, mode=mode)
    return result if mode == "r" else QRResult(*result)


def slogdet(x: ArrayLike, /) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size. Runs on the host."""
    return SlogdetResult(*through_host("slogdet", np.linalg.slogdet, x))


def solve(x1: ArrayLike, x2: ArrayLike, /) -> RealArray:
    """The solution of `x1 @ result == x2`. Runs on the host.

    >>> ka.linalg.solve([[2.0, 0.0], [0.0, 4.0]], [1.0, 1.0]).tolist()
    [0.5, 0.25]
    """
    return through_host("solve", np.linalg.solve, x1, x2)


@overload
def svd(
    x: ArrayLike,
    /,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    hermitian: bool = False,
) -> SVDResult: ...
@overload
def svd(
    x: ArrayLike,
    /,
    full_matrices: bool = True,
    *,
    compute_uv: Literal[False],
    hermitian: bool = False,
) -> RealArray: ...
@overload
def svd(
    x: ArrayLike, /, full_matrices: bool, compute_uv: Literal[False], hermitian: bool = False
) -> RealArray: ...
@overload
def svd(
    x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | RealArray: ...
def svd(
    x: ArrayLike, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | RealArray:
    """The singular value decomposition, or without `compute_uv` just S. Runs on the host.

    >>> U, S, Vh = ka.linalg.svd(ka.ones((4, 3)), full_matrices=False)
    >>> U.shape, S.shape, Vh.shape
    ((4, 3), (3,), (3, 3))
    """
    options = {"full_matrices": full_matrices, "compute_uv": compute_uv, "hermitian": hermitian}
    result = through_host("svd", np.linalg.svd, x, **options)
    return SVDResult(*result) if compute_uv else result


def svdvals(x: ArrayLike, /) -> RealArray:
    """The singular values, in descending order. Runs on the host."""
    return through_host("svdvals", np.linalg.svdvals, x)
