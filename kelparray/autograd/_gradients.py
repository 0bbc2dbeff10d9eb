"""Starting a backward pass from several arrays, or towards chosen ones."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from .. import _array, _ops as xp
from .._array import ArrayLike, RealArray
from .._runtime import switched

Arrays: TypeAlias = RealArray | Iterable[RealArray]
Weights: TypeAlias = RealArray | Iterable[ArrayLike | None] | None


def listed(name: str, label: str, arrays: Arrays) -> list[RealArray]:
    """One array or several, as a list."""
    several = isinstance(arrays, Iterable) and not isinstance(arrays, RealArray)
    found: list[Any] = list(arrays) if several else [arrays]
    for x in found:
        if not isinstance(x, RealArray):
            raise TypeError(f"{name}: {label} must be arrays, but one is a {type(x).__name__}.")
    if not found:
        raise ValueError(f"{name}: {label} is empty.")
    return found


def _one_each(name: str, weights: Weights, count: int) -> list[Any]:
    if weights is None:
        return [None] * count
    found: list[Any] = [weights] if isinstance(weights, RealArray) else list(weights)
    if len(found) != count:
        raise ValueError(f"{name}: {count} arrays need as many gradients, not {len(found)}.")
    return found


def backward(
    tensors: Arrays,
    grad_tensors: Weights = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Arrays | None = None,
) -> None:
    """`RealArray.backward` for several arrays in one pass."""
    outputs = listed("backward", "tensors", tensors)
    chosen = None if inputs is None else listed("backward", "inputs", inputs)
    weights = _one_each("backward", grad_tensors, len(outputs))
    _array.backward(outputs, weights, retain_graph, create_graph, chosen)


def grad(
    outputs: Arrays,
    inputs: Arrays,
    grad_outputs: Weights = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of each of `inputs`, which need not be leaves. No array's `grad` changes.

    `grad_outputs` are the outputs' own gradients, and with `is_grads_batched` stacks of those. With
    `create_graph` the results are differentiable. An input that the outputs do not depend on
    raises, or gets None with `allow_unused`, or zeros with `materialize_grads`.

    >>> x = ka.asarray(2.0, requires_grad=True)
    >>> (slope,) = ka.autograd.grad(x**3, x, create_graph=True)
    >>> slope.item(), ka.autograd.grad(slope, x)[0].item()
    (12.0, 12.0)
    """
    ends, starts = listed("grad", "outputs", outputs), listed("grad", "inputs", inputs)
    weights = _one_each("grad", grad_outputs, len(ends))
    if not only_inputs:
        raise ValueError(
            "grad: only_inputs must be True. To fill each leaf's grad, call backward()."
        )
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True needs allow_unused to be True or None.")
    keeps = create_graph if retain_graph is None else retain_graph
    with switched(grad_enabled=create_graph):
        if is_grads_batched:
            found = _stacked(ends, weights, starts, keeps, create_graph)
        else:
            found = _array.gradients(ends, weights, starts, keeps, create_graph)
    for number, x in enumerate(starts):
        if found[number] is None and materialize_grads:
            shape = (len(weights[0]), *x.shape) if is_grads_batched else x.shape
            found[number] = xp.zeros(shape, x.dtype, device=x.device, requires_grad=create_graph)
        elif found[number] is None and not allow_unused:
            raise RuntimeError(
                f"grad: the outputs do not depend on input {number}, of shape {x.shape}. "
                "Pass allow_unused=True if that is meant."
            )
    return tuple(found)


def _stacked(
    ends: list[RealArray], weights: list[Any], starts: list[RealArray], keeps: bool, records: bool
) -> list[RealArray | None]:
    lengths = {x.shape[0] if isinstance(x, RealArray) and x.ndim else 0 for x in weights}
    if len(lengths) != 1 or 0 in lengths:
        raise ValueError("grad: batched grad_outputs must share a first axis that is not empty.")
    (count,) = lengths
    rows: list[Any] = [
        _array.gradients(ends, [x[i] for x in weights], starts, keeps or i + 1 < count, records)
        for i in range(count)
    ]
    return [None if parts[0] is None else xp.stack(parts) for parts in zip(*rows, strict=True)]
