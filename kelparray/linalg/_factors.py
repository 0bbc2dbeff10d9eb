"""Cholesky, QR, eigenvalues and singular values."""

from __future__ import annotations

from typing import Literal, NamedTuple, overload

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray, needs_grad, record
from .._core import QR, SVD, Cholesky, DType, Eigh, Shape, Substitute
from .._interop import through_host
from ._stacks import adjoint, identities, matrices, raise_if_unfit, real_dtype, run, solution, unfit

# Jacobi's method does some ten times LAPACK's work, which tells on longer sides than this.
_LONGEST_ON_DEVICE = 256


class EigResult(NamedTuple):
    """Eigenvalues, and their eigenvectors as columns."""

    eigenvalues: RealArray
    eigenvectors: RealArray


class QRResult(NamedTuple):
    """The factors of `Q @ R`."""

    Q: RealArray
    R: RealArray


class SVDResult(NamedTuple):
    """The factors of `(U * S) @ Vh`."""

    U: RealArray
    S: RealArray
    Vh: RealArray


def _cholesky_backward(grad: RealArray, factor: RealArray) -> tuple[RealArray]:
    """As in PyTorch, the operand is taken to stay Hermitian, so its gradient is."""
    name, upper = "cholesky backward", adjoint(factor)
    op = Substitute(False, False, unfit(name, factor, "Matrix is not positive definite"))
    inner = upper @ grad
    inner = (xp.tril(inner) + adjoint(xp.tril(inner, -1))) * 0.5
    return (adjoint(solution(name, op, upper, adjoint(solution(name, op, upper, inner)))),)


def cholesky(a: ArrayLike, *, upper: bool = False) -> RealArray:
    """The lower (or upper) Cholesky factor of positive definite matrices, from that triangle."""
    a = matrices("cholesky", a, True)
    op = Cholesky(unfit("cholesky", a, "Matrix is not positive definite"))
    a = a.mT if upper else a
    (factor,) = run("cholesky", op, [a.detach()], (a.dtype, a.shape[-2:]))
    if needs_grad(a):
        record("cholesky", factor, (a,), _cholesky_backward, (factor,), True)
    return raise_if_unfit(factor.mT if upper else factor)


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> RealArray: ...
def qr(a: ArrayLike, mode: Literal["reduced", "complete", "r"] = "reduced") -> QRResult | RealArray:
    """The "reduced" or "complete" QR factors, or with "r" just R."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f'qr: the mode is "reduced", "complete" or "r", not {mode!r}.')
    a = matrices("qr", a)
    rows, columns = a.shape[-2:]
    inner = rows if mode == "complete" else min(rows, columns)
    if mode == "r":
        return run("qr", QR(False), [a], (a.dtype, (inner, columns)))[0]
    r, q = run("qr", QR(True), [a], (a.dtype, (inner, columns)), (a.dtype, (rows, inner)))
    return QRResult(identities(a, rows) if q.size and not a.size else q, r)


def _as_complex(values: np.ndarray) -> np.ndarray:
    return values.astype(np.result_type(values, np.complex64), copy=False)


def eig(a: ArrayLike) -> EigResult:
    """Eigenvalues and eigenvectors, always complex, as the standard has them. Runs on the host."""
    return EigResult(*through_host("eig", lambda x: tuple(map(_as_complex, np.linalg.eig(x))), a))


def eigvals(a: ArrayLike) -> RealArray:
    """The eigenvalues of square matrices, always complex. Runs on the host."""
    return through_host("eigvals", lambda x: _as_complex(np.linalg.eigvals(x)), a)


def _goes_to_host(name: str, a: RealArray) -> str:
    """What to call the work if it is too large for a device, and else nothing."""
    large = a.is_gpu and min(a.shape[-2:]) > _LONGEST_ON_DEVICE
    return f"{name} with both sides over {_LONGEST_ON_DEVICE}" if large else ""


def _hermitian(name: str, a: ArrayLike, triangle: str, vectors: bool) -> list[RealArray]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f'{name}: UPLO is "L" or "U", not {triangle!r}.')
    a = matrices(name, a, True)
    if work := _goes_to_host(name, a):
        compute = np.linalg.eigh if vectors else lambda *x, **y: (np.linalg.eigvalsh(*x, **y),)
        return list(through_host(work, compute, a, UPLO=triangle))
    op = Eigh(vectors, unfit(name, a, "Eigenvalues did not converge"))
    results = [(real_dtype(a), a.shape[-1:]), (a.dtype, a.shape[-2:])][: 1 + vectors]
    return run(name, op, [a if triangle.upper() == "L" else adjoint(a)], *results)


def eigh(a: ArrayLike, UPLO: Literal["L", "U", "l", "u"] = "L") -> EigResult:
    """Ascending eigenvalues, and eigenvectors, of Hermitian matrices. Past 256, on the host."""
    return EigResult(*_hermitian("eigh", a, UPLO, True))


def eigvalsh(a: ArrayLike, UPLO: Literal["L", "U", "l", "u"] = "L") -> RealArray:
    """The ascending eigenvalues of Hermitian matrices. Past 256, on the host."""
    return _hermitian("eigvalsh", a, UPLO, False)[0]


def singular(name: str, a: RealArray, vectors: bool, full: bool = False) -> list[RealArray]:
    """S, and with `vectors` U and Vh, computed where `a` is, whatever its size."""
    rows, columns = a.shape[-2:]
    if rows < columns:
        values, *others = singular(name, a.mT, vectors, full)
        return [values, *(x.mT for x in reversed(others))]
    results: list[tuple[DType, Shape]] = [(real_dtype(a), (columns,))]
    if vectors:
        results += [(a.dtype, (rows, rows if full else columns)), (a.dtype, (columns, columns))]
    op = SVD(vectors, unfit(name, a, "SVD did not converge. Look for NaN and infinities"))
    found = run(name, op, [a], *results)
    if vectors and full and not a.size:
        found[1] = identities(a, rows)
    raise_if_unfit(a)
    return found


def _from_eigenvalues(a: RealArray, vectors: bool) -> SVDResult | RealArray:
    if not vectors:
        return xp.sort(abs(eigvalsh(a)), descending=True)
    values, u = eigh(a)
    order = xp.argsort(abs(values))[..., ::-1]
    values, u = (
        xp.take_along_axis(values, order, -1),
        xp.take_along_axis(u, order[..., None, :], -1),
    )
    return SVDResult(u, abs(values), adjoint(xp.where(values[..., None, :] < 0, -u, u)))


@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    hermitian: bool = False,
) -> SVDResult: ...
@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    *,
    compute_uv: Literal[False],
    hermitian: bool = False,
) -> RealArray: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool, compute_uv: Literal[False], hermitian: bool = False
) -> RealArray: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | RealArray: ...
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | RealArray:
    """The singular value decomposition, or without `compute_uv` just S.

    With both sides over 256 it runs on the host.

    >>> U, S, Vh = ka.linalg.svd(ka.ones((4, 3)), full_matrices=False)
    >>> U.shape, S.shape, Vh.shape
    ((4, 3), (3,), (3, 3))
    """
    a = matrices("svd", a, hermitian)
    if hermitian:
        return _from_eigenvalues(a, compute_uv)
    if work := _goes_to_host("svd", a):
        found = through_host(
            work, np.linalg.svd, a, full_matrices=full_matrices, compute_uv=compute_uv
        )
        return SVDResult(*found) if compute_uv else found
    values, *others = singular("svd", a, bool(compute_uv), full_matrices)
    return SVDResult(others[0], values, others[1]) if compute_uv else values


def svdvals(x: ArrayLike, /) -> RealArray:
    """The singular values, in descending order."""
    return svd(x, compute_uv=False)
