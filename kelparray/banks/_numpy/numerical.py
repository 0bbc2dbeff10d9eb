"""Transforms, factorisations and sparse products, by NumPy's own routines."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._core import (
    QR,
    SVD,
    Cholesky,
    Determinant,
    Eigh,
    Fourier,
    Solve,
    SparseProduct,
    Substitute,
    failed_check,
)
from .operations import Arrays, Runner

_BLOCK = 128
_MOST_PRODUCTS = 2**22


def _fourier(op: Fourier) -> Runner:
    transform = getattr(np.fft, f"{'i' * op.inverse}{'r' * op.real}fft")
    # NumPy scales as it goes, but only by these.
    divided, whole = ("backward", "forward") if op.inverse else ("forward", "backward")
    norm = {1 / op.length**0.5: "ortho", 1 / op.length: divided}.get(op.scale)

    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        out = outputs[0]
        transform(inputs[0], op.length, norm=norm or whole, out=out)
        if norm is None and op.scale != 1:
            out *= op.scale

    return run


def _writing(compute: Callable[..., Any], message: str = "") -> Runner:
    """A runner that stores what `compute(*inputs, *outputs)` gives, and reports its failure."""

    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        try:
            results = compute(*inputs, *outputs)
        except np.linalg.LinAlgError:
            raise failed_check(message) from None
        for out, result in zip(outputs, results, strict=True):
            out[...] = result

    return run


def _solve(op: Solve) -> Runner:
    def solve(a: np.ndarray, *others: np.ndarray) -> Arrays:
        return [np.linalg.solve(a, others[0]) if len(others) == 2 else np.linalg.inv(a)]

    return _writing(solve, op.message)


def _substitute(op: Substitute) -> Runner:
    def solve(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> Arrays:
        # NumPy has only the general solver, which exchanges no rows of an upper triangle.
        step = -1 if op.lower else 1
        a, x = a[:, ::step, ::step], b[:, ::step].copy()
        for start in range(0, a.shape[1], _BLOCK)[::-1]:
            own, known = slice(start, start + _BLOCK), slice(start + _BLOCK, None)
            corner = np.triu(a[:, own, own], int(op.unit))
            corner = corner + np.eye(corner.shape[1], dtype=a.dtype) * op.unit
            x[:, own] = np.linalg.solve(corner, x[:, own] - a[:, own, known] @ x[:, known])
        return [x[:, ::step]]

    return _writing(solve, op.message)


def _determinant(op: Determinant) -> Runner:
    return _writing(lambda a, *_: np.linalg.slogdet(a) if op.logarithm else [np.linalg.det(a)])


def _cholesky(op: Cholesky) -> Runner:
    return _writing(lambda a, _: [np.linalg.cholesky(a)], op.message)


def _qr(op: QR) -> Runner:
    def factor(a: np.ndarray, r: np.ndarray, *q: np.ndarray) -> Arrays:
        if not op.with_q:
            return [np.asarray(np.linalg.qr(a, "r"))]
        return np.linalg.qr(a, "complete" if r.shape == a.shape else "reduced")[::-1]

    return _writing(factor)


def _eigh(op: Eigh) -> Runner:
    return _writing(
        lambda a, *_: np.linalg.eigh(a) if op.vectors else [np.linalg.eigvalsh(a)], op.message
    )


def _svd(op: SVD) -> Runner:
    def factor(a: np.ndarray, values: np.ndarray, *vectors: np.ndarray) -> Arrays:
        if not op.vectors:
            return [np.linalg.svdvals(a)]
        u, values, vh = np.linalg.svd(a, vectors[0].shape != a.shape)
        return values, u, vh

    return _writing(factor, op.message)


def _sparse_product(op: SparseProduct) -> Runner:
    def run(inputs: Arrays, outputs: Arrays, scalars: Sequence[Any]) -> None:
        (indptr, indices, data, x), out = inputs, outputs[0]
        filled = np.flatnonzero(np.diff(indptr))  # reduceat has no empty sums.
        step = max(_MOST_PRODUCTS // len(data), 1)
        out[...] = 0
        for start in range(0, x.shape[1], step):
            part = slice(start, start + step)
            products = np.take(x[:, part], indices, 0) * data[:, None]
            out[filled, part] = np.add.reduceat(products, indptr[filled], 0, out.dtype)

    return run


RUNNERS: dict[type, Callable[[Any], Runner]] = {
    Fourier: _fourier,
    Solve: _solve,
    Substitute: _substitute,
    Determinant: _determinant,
    Cholesky: _cholesky,
    QR: _qr,
    Eigh: _eigh,
    SVD: _svd,
    SparseProduct: _sparse_product,
}
