"""Arguments as stacks of matrices, and running the banks' operations on those."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.linalg import LinAlgError

from .. import _ops as xp
from .._array import ArrayLike, RealArray, needs_grad, new_array, record, refuse_gradient
from .._core import (
    FLOAT64,
    DType,
    Failure,
    Operation,
    Shape,
    Solve,
    Substitute,
    dense_layout,
    is_inexact,
    is_widened,
    state,
)
from .._ops import adjoint as adjoint, dtype_on, operands
from .._runtime import dispatch, mixed_places


def floating(name: str, *values: ArrayLike) -> list[RealArray]:
    """The arrays in the dtype that NumPy would factor them to."""
    arrays = operands(*values)
    if any(x._bank is not arrays[0]._bank for x in arrays):
        raise mixed_places(name, [str(x.device) for x in arrays])
    for x in arrays:
        if is_widened(x.dtype):
            raise TypeError(f"{name} does not take {x.dtype}. Convert with astype() first.")
    common = np.result_type(*(x.dtype if is_inexact(x.dtype) else FLOAT64 for x in arrays))
    return [x.astype(dtype_on(x._bank, None, common), copy=False) for x in arrays]


def check_matrices(name: str, x: RealArray, square: bool = False) -> None:
    """Raise unless the last two axes hold matrices, and square ones if need be."""
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise LinAlgError(
            f"{name} of shape {x.shape}: the last two axes must hold {'square ' * square}matrices."
        )


def matrices(name: str, value: ArrayLike, square: bool = False) -> RealArray:
    """One argument, checked and converted."""
    (x,) = floating(name, value)
    check_matrices(name, x, square)
    return x


def unfit(name: str, x: RealArray, reason: str) -> Failure:
    """What a kernel reports of matrices that it cannot factor."""
    return Failure(LinAlgError, f"{name} of {x.dtype} of shape {x.shape}: {reason}.")


def run(
    name: str, op: Operation, inputs: Sequence[RealArray], *results: tuple[DType, Shape]
) -> list[RealArray]:
    """The results of `op`, given each one's dtype and its shape for one matrix."""
    refuse_gradient(name, *inputs)
    bank, batch = inputs[0]._bank, inputs[0].shape[:-2]
    count = math.prod(batch)
    outputs = [new_array(bank, dense_layout(dtype, batch + shape)) for dtype, shape in results]
    if all(x.size for x in inputs):
        stacks = [x.reshape(count, *x.shape[-2:]) for x in inputs]
        views = [x._view(dense_layout(x.dtype, (count, *x.shape[len(batch) :]))) for x in outputs]
        dispatch(op, stacks, views, (), name)
    return outputs


def raise_if_unfit(x: RealArray) -> RealArray:
    """`x`, once it is known to be sound. A replay cannot wait, and leaves that to the next read."""
    if not state.listener.recording:
        x._bank.synchronize()
    return x


def real_dtype(x: RealArray) -> DType:
    """The dtype of an array's real parts."""
    return np.finfo(x.dtype).dtype


def identities(like: RealArray, n: int) -> RealArray:
    """An identity matrix for each of the matrices in `like`."""
    one = xp.eye(n, dtype=like.dtype, device=like.device)
    return xp.broadcast_to(one, (*like.shape[:-2], n, n)).copy()


def solution(name: str, op: Solve | Substitute, a: RealArray, b: RealArray) -> RealArray:
    """For stacks of one shape. It does not wait to see whether they are singular."""
    (x,) = run(name, op, [a.detach(), b.detach()], (a.dtype, b.shape[-2:]))
    if needs := needs_grad(a, b):
        back = op._replace(lower=not op.lower) if isinstance(op, Substitute) else op

        def backward(grad: RealArray, a: RealArray, x: RealArray) -> list[RealArray | None]:
            of_b = solution(name, back, adjoint(a), grad)
            if not needs[0]:
                return [None, of_b]
            of_a = -(of_b @ adjoint(x))
            if isinstance(op, Substitute):
                of_a = xp.tril(of_a, -op.unit) if op.lower else xp.triu(of_a, +op.unit)
            return [of_a, of_b]

        record(name, x, (a, b), backward, (a, x if needs[0] else None), True)
    return x
