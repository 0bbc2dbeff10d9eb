"""Linear systems, inverses and determinants."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

from numpy.linalg import LinAlgError

from .. import _ops as xp
from .._array import ArrayLike, RealArray, edge_of, needs_grad, record, without_gradient
from .._core import Determinant, Solve, Substitute, broadcast_shape, is_complex
from .._ops import operand, operands
from ._factors import singular
from ._stacks import (
    adjoint,
    check_matrices,
    floating,
    identities,
    matrices,
    raise_if_unfit,
    real_dtype,
    run,
    solution,
    unfit,
)

_SINGULAR = "Singular matrix"


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: RealArray
    logabsdet: RealArray


def _solved(name: str, op: Solve | Substitute, a: RealArray, b: RealArray) -> RealArray:
    right = b[:, None] if b.ndim == 1 else b
    if right.ndim < 2 or right.shape[-2] != a.shape[-1]:
        raise ValueError(
            f"{name}: shapes {a.shape} and {b.shape} do not fit. The right side is one vector, or "
            f"matrices, of {a.shape[-1]} rows. For a stack of vectors, pass b[..., None]."
        )
    batch = broadcast_shape([a.shape[:-2], right.shape[:-2]], name)
    if math.prod(a.shape[:-2]) == 1 < math.prod(batch):  # One matrix is factored only once.
        columns = xp.moveaxis(right, -2, 0)
        flat = columns.reshape(a.shape[-1], math.prod(columns.shape[1:]))
        x = _solved(name, op, a.reshape(a.shape[-2:]), flat).reshape(columns.shape)
        return xp.moveaxis(x, 0, -2).reshape(*batch, *right.shape[-2:]).copy()
    inputs = [
        x if x.shape[:-2] == batch else xp.broadcast_to(x, batch + x.shape[-2:]) for x in (a, right)
    ]
    x = solution(name, op, *inputs)
    return raise_if_unfit(x[..., 0] if b.ndim == 1 else x)


def _inverse(name: str, a: RealArray) -> RealArray:
    (result,) = run(name, Solve(unfit(name, a, _SINGULAR)), [a.detach()], (a.dtype, a.shape[-2:]))
    if needs_grad(a):

        def backward(grad: RealArray, inverse: RealArray) -> tuple[RealArray]:
            return (-(adjoint(inverse) @ grad @ adjoint(inverse)),)

        record(name, result, (a,), backward, (result,), True)
    return result


def solve(a: ArrayLike, b: ArrayLike) -> RealArray:
    """The solution of `a @ x == b`, where `b` is one vector, or matrices that broadcast with `a`.

    >>> ka.linalg.solve([[2.0, 0.0], [0.0, 4.0]], [1.0, 1.0]).tolist()
    [0.5, 0.25]
    """
    a, b = floating("solve", a, b)
    check_matrices("solve", a, True)
    return _solved("solve", Solve(unfit("solve", a, _SINGULAR)), a, b)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> RealArray:
    """`solve` for the upper or `lower` triangle of `a`, with SciPy's arguments.

    `trans` is "T" or 1 to solve with the transpose, and "C" or 2 with its conjugate. The last two
    arguments change nothing: `b` is kept, and NaN gives NaN.

    >>> ka.linalg.solve_triangular([[2.0, 9.0], [1.0, 1.0]], [2.0, 3.0], lower=True).tolist()
    [1.0, 2.0]
    """
    name = "solve_triangular"
    a, b = floating(name, a, b)
    check_matrices(name, a, True)
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f'{name}: trans is 0, 1, 2, "N", "T" or "C", not {trans!r}.')
    if trans not in (0, "N"):
        a, lower = a.mT if trans in (1, "T") else adjoint(a), not lower
    message = unfit(name, a, f"{_SINGULAR}, with a zero on its diagonal")
    return _solved(name, Substitute(bool(lower), bool(unit_diagonal), message), a, b)


def inv(a: ArrayLike) -> RealArray:
    """The inverse of square matrices."""
    return raise_if_unfit(_inverse("inv", matrices("inv", a, True)))


def det(a: ArrayLike) -> RealArray:
    """The determinant of square matrices."""
    a = matrices("det", a, True)
    (result,) = run("det", Determinant(False), [a.detach()], (a.dtype, ()))
    result = result if a.size else xp.ones_like(result)
    if needs_grad(a):
        record("det", result, (a,), _det_backward, (a, result), True)
    return result


def _det_backward(grad: RealArray, a: RealArray, result: RealArray) -> tuple[RealArray]:
    try:
        inverse = raise_if_unfit(_inverse("det backward", a))
        slopes = xp.conjugated(result)[..., None, None] * adjoint(inverse)
    except LinAlgError:  # A singular matrix has cofactors all the same.
        values, u, vh = singular("det backward", a.detach(), True)
        others = xp.where(identities(a, a.shape[-1]) != 0, 1, values[..., None, :]).prod(-1)
        slopes = xp.conjugated(det(u @ vh))[..., None, None] * ((u * others[..., None, :]) @ vh)
        if needs_grad(a):
            refusing = without_gradient("det of a singular matrix", [slopes], [edge_of(a)])
            slopes = cast(RealArray, refusing[0])
    return (grad[..., None, None] * slopes,)


def _slogdet_backward(
    of_sign: RealArray | None, of_size: RealArray | None, a: RealArray, sign: RealArray
) -> tuple[RealArray | None]:
    parts = [] if of_size is None else [of_size]
    if of_sign is not None and is_complex(a.dtype):
        parts.append(1j * (of_sign * xp.conj(sign)).imag)
    if not parts:
        return (None,)
    inverse = raise_if_unfit(_inverse("slogdet backward", a))
    return (sum(parts[1:], parts[0])[..., None, None] * adjoint(inverse),)


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size."""
    a = matrices("slogdet", a, True)
    sign, size = run("slogdet", Determinant(True), [a.detach()], (a.dtype, ()), (real_dtype(a), ()))
    if not a.size:
        sign, size = xp.ones_like(sign), xp.zeros_like(size)
    if needs_grad(a):
        record("slogdet", (sign, size), (a,), _slogdet_backward, (a, sign), True)
    return SlogdetResult(sign, size)


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> RealArray:
    """The `x` for which `tensordot(a, x, x.ndim)` is `b`, once `axes` of `a` are moved last."""
    a, b = operands(a, b)
    if axes is not None:
        a = xp.moveaxis(a, tuple(axes), tuple(range(-len(axes), 0)))
    shape = a.shape[b.ndim :]
    if a.size != (n := math.prod(shape)) ** 2:
        raise LinAlgError(
            f"tensorsolve: shape {a.shape} is not square when cut after {b.ndim} axes."
        )
    return solve(a.reshape(n, n), b.ravel()).reshape(shape)


def tensorinv(a: ArrayLike, ind: int = 2) -> RealArray:
    """The inverse of `a` under `tensordot` over `ind` axes."""
    a = operand(a)
    if ind <= 0:
        raise ValueError(f"tensorinv: ind must be positive, not {ind}.")
    before, after = a.shape[:ind], a.shape[ind:]
    return inv(a.reshape(math.prod(before), math.prod(after))).reshape(after + before)
