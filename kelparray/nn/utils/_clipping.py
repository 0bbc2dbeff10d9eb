"""Gradient clipping. It runs where the gradients are, and reads nothing back."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from ... import _ops as xp
from ..._array import RealArray, fused, fused_reduce
from ..._core import FLOAT32, DType, ResidencyError, Symbol, functions as fn


def _gradients(name: str, parameters: RealArray | Iterable[RealArray]) -> list[RealArray]:
    if callable(parameters):
        raise TypeError(f"{name}: pass model.parameters(), not {type(parameters).__name__}.")
    found = {}
    for parameter in [parameters] if isinstance(parameters, RealArray) else parameters:
        if not isinstance(parameter, RealArray):
            raise TypeError(f"{name}: a parameter is a RealArray, not {type(parameter).__name__}.")
        if parameter.grad is not None and parameter.size:
            found[id(parameter)] = parameter.grad
    return list(found.values())


@fused_reduce
def _norm_part(grad: Symbol, order: Symbol, *, kind: str, dtype: DType) -> Symbol:
    size = abs(grad.astype(dtype))
    if kind == "max":
        return fn.over("max", size)
    return fn.over(
        "sum", size * size if kind == "square" else size if kind == "sum" else size**order
    )


@fused_reduce
def _norm_total(parts: Symbol, root: Symbol, *, kind: str) -> Symbol:
    total = fn.over("max" if kind == "max" else "sum", parts)
    return fn.sqrt(total) if kind == "square" else total**root if kind == "power" else total


@fused
def _clip_grad_norm(grad: Symbol, norm: Symbol, limit: Symbol) -> Symbol:
    return grad * fn.minimum(limit / (norm + 1e-6), 1)


def clip_grad_norm_(
    parameters: RealArray | Iterable[RealArray],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
) -> RealArray:
    """Scale the gradients in place so that, taken as one vector, their norm is at most `max_norm`.

    It returns the norm before clipping, as a 0-d array on their device. `error_if_nonfinite`
    reads that norm, so it waits for the device and cannot be captured.
    """
    order, limit = float(norm_type), float(max_norm)
    if not (order > 0 and limit >= 0):
        raise ValueError(
            "clip_grad_norm_: norm_type must be above 0 and max_norm at least 0, "
            f"not {norm_type} and {max_norm}."
        )
    grads = _gradients("clip_grad_norm_", parameters)
    if not grads:
        return xp.zeros((), FLOAT32)
    if any(grad._bank is not grads[0]._bank for grad in grads):
        places = " and ".join(sorted({str(grad.device) for grad in grads}))
        raise ResidencyError(
            f"clip_grad_norm_: the gradients are on {places}. "
            "Move the parameters to one place with .to_gpu() or .to_cpu()."
        )
    kind = {1: "sum", 2: "square", math.inf: "max"}.get(order, "power")
    dtype = np.result_type(FLOAT32, *{grad.dtype for grad in grads})
    parts = xp.empty(len(grads), dtype, device=grads[0].device)
    for index, grad in enumerate(grads):
        axes = tuple(range(grad.ndim))
        _norm_part.raw(grad, order, kind=kind, dtype=dtype, axes=axes, out=parts[index, ...])
    norm = _norm_total.raw(parts, 1 / order, kind=kind, axes=(0,))
    if error_if_nonfinite and not math.isfinite(value := norm.item()):
        raise RuntimeError(
            f"clip_grad_norm_: the gradients' norm is {value}, so they were left as they are."
        )
    for grad in grads:
        _clip_grad_norm.raw(grad, norm, limit, out=grad)
    return norm


@fused
def _clip_grad_value(grad: Symbol, low: Symbol, high: Symbol) -> Symbol:
    return fn.minimum(fn.maximum(grad, low), high)


def clip_grad_value_(parameters: RealArray | Iterable[RealArray], clip_value: float) -> None:
    """Limit each element of the gradients, in place, to the range -clip_value to clip_value."""
    limit = float(clip_value)
    if not limit >= 0:
        raise ValueError(f"clip_grad_value_: clip_value must be at least 0, not {clip_value}.")
    for grad in _gradients("clip_grad_value_", parameters):
        _clip_grad_value.raw(grad, -limit, limit, out=grad)
