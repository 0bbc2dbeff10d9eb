"""Iterative solvers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray, fused, fused_reduce, no_grad, refuse_gradient
from .._core import CaptureError, Symbol, computed_as, functions as fn, is_complex, state
from .._ops import dtype_on, operands
from .._runtime import transfer
from ._csr import csr_array

__all__ = ["cg"]

Operator: TypeAlias = csr_array | RealArray | Callable[[RealArray], RealArray]

_STEPS_PER_LOOK = 16  # Each look at the residual lets the device run dry.


@fused_reduce
def _dot(a: Symbol, b: Symbol) -> Symbol:
    product = fn.conjugate(a) * b
    return fn.over("sum", fn.real(product) if is_complex(product.dtype) else product)


@fused
def _is_small(square: Symbol, limit: Symbol) -> Symbol:
    return (fn.sqrt(square) < limit) | (square == 0)


@fused
def _turned(p: Symbol, z: Symbol, rho: Symbol, earlier: Symbol) -> Symbol:
    return z + fn.where(earlier == 0, 0, rho / earlier) * p


@fused
def _stepped(
    x: Symbol,
    r: Symbol,
    p: Symbol,
    q: Symbol,
    rho: Symbol,
    curve: Symbol,
    square: Symbol,
    limit: Symbol,
) -> tuple[Symbol, Symbol]:
    """Steps after the one that converged change nothing, so they need not be waited for."""
    done, alpha = _is_small(square, limit), rho / curve
    return fn.where(done, x, x + alpha * p), fn.where(done, r, r - alpha * q)


def _as_function(name: str, a: Operator, n: int) -> Callable[[RealArray], RealArray]:
    if isinstance(a, (csr_array, RealArray)):
        if a.shape != (n, n):
            raise ValueError(f"cg: {name} has shape {a.shape}, but b needs {(n, n)}.")
        refuse_gradient("cg", a.data if isinstance(a, csr_array) else a)
        return a.__matmul__
    if not callable(a):
        raise TypeError(
            f"cg: {name} must be a ka.sparse.csr_array, a RealArray or a function of a vector, not "
            f"{type(a).__module__}.{type(a).__name__}."
        )
    return a


def cg(
    A: Operator,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Operator | None = None,
    callback: Callable[[RealArray], object] | None = None,
) -> tuple[RealArray, int | RealArray]:
    """Solve `A @ x == b` by conjugate gradients, for a positive definite `A`, as SciPy does.

    `A` and the preconditioner `M` are matrices, or functions of a vector. It gives `x`, and 0 if
    the residual's norm fell below `max(rtol * norm(b), atol)`, or else the steps taken. A captured
    call queues all of `maxiter` steps, and gives that number as an array.

    >>> x, info = ka.sparse.linalg.cg(ka.sparse.csr_array([[4.0, 1.0], [1.0, 3.0]]), [6.0, 7.0])
    >>> x.round(6).tolist(), info
    ([1.0, 2.0], 0)
    """
    known = [A.data] if isinstance(A, csr_array) else [A] * isinstance(A, RealArray)
    given = operands(*known, b, *([] if x0 is None else [x0]))
    b, *guess = given[len(known) :]
    if b.shape[1:] not in ((), (1,)) or not b.ndim or any(x.size != b.size for x in guess):
        raise ValueError(
            f"cg: b and x0 must be vectors of one length, not {[x.shape for x in (b, *guess)]}."
        )
    if rtol < 0 or atol < 0 or (maxiter is not None and maxiter < 1):
        raise ValueError(
            f"cg: rtol={rtol} and atol={atol} cannot be negative, nor maxiter={maxiter} under 1."
        )
    if maxiter is None and state.listener.recording:
        raise CaptureError("cg: a replay cannot stop early, so a captured call needs maxiter=.")
    refuse_gradient("cg", *given)
    dtype = dtype_on(b._bank, None, computed_as(np.result_type(*(x.dtype for x in given), 1.0)))
    b, n = b.astype(dtype, copy=False).ravel(), len(b)
    multiply, precondition = _as_function("A", A, n), None if M is None else _as_function("M", M, n)
    with no_grad():
        size = xp.sqrt(_dot(b, b, axes=(0,)))
        x = xp.where(size == 0, 0, guess[0].astype(dtype).ravel()) if guess else xp.zeros_like(b)
        r, limit = b - multiply(x) if guess else b.copy(), xp.maximum(rtol * size, atol)
        return _iterate(multiply, precondition, x, r, limit, maxiter or max(10 * n, 1), callback)


def _iterate(
    multiply: Callable[[RealArray], RealArray],
    precondition: Callable[[RealArray], RealArray] | None,
    x: RealArray,
    r: RealArray,
    limit: RealArray,
    most: int,
    callback: Callable[[RealArray], object] | None,
) -> tuple[RealArray, int | RealArray]:
    p, rho, recording = xp.zeros_like(r), xp.zeros_like(limit), state.listener.recording
    each = _STEPS_PER_LOOK if callback is None and x.is_gpu else 1
    for step in range(most + 1):
        square = _dot(r, r, axes=(0,))
        if not recording and (step % each == 0 or step == most):
            verdict = xp.stack([_is_small(square, limit), xp.isfinite(square)])
            converged, finite = transfer.read(verdict, size_word=True)
            if converged or not finite or step == most:
                return x, 0 if converged else max(step, 1)
        if step == most:
            break
        z, earlier = precondition(r) if precondition else r, rho
        rho = _dot(r, z, axes=(0,)) if precondition else square
        _turned(p, z, rho, earlier, out=p)
        q = multiply(p)
        _stepped(x, r, p, q, rho, _dot(p, q, axes=(0,)), square, limit, out=(x, r))
        if callback is not None:
            callback(x)
    return x, xp.where(_is_small(square, limit), 0, most)
