"""The arithmetic of weight and spectral normalisation, which two interfaces share."""

from __future__ import annotations

from ..._array import RealArray, fused, fused_reduce, fused_rows, is_repeat, needs_grad
from ..._core import DType, Shape, Symbol, as_axis, functions as fn, state
from ..._ops import empty
from ...linalg import vector_norm
from .. import init
from .._convolution_layers import _ConvTranspose
from .._module import Module
from .._shared import bare_reshaped, copied, wide

Vectors = tuple[RealArray, RealArray]


def lengths(weight: RealArray, dim: int | None) -> RealArray:
    """The norm of each slice along `dim`. As in PyTorch, both None and -1 mean the whole."""
    if dim is None or dim == -1:
        return vector_norm(weight)
    return vector_norm(weight, axis=_others(weight, as_axis(dim, weight.ndim)), keepdims=True)


@fused
def _weight_norm(direction: Symbol, wanted: Symbol, norm: Symbol) -> Symbol:
    return (direction * (wide(wanted) / norm)).astype(direction.dtype)


def with_lengths(wanted: RealArray, direction: RealArray, dim: int | None) -> RealArray:
    """`direction`, with each slice scaled to its wanted length."""
    return _weight_norm(direction, wanted, lengths(direction, dim))


# A weight counts as a matrix with a row for each place along one axis. The vectors take the
# weight's shape instead of it taking a matrix's, which would copy it.


def _others(weight: RealArray, axis: int) -> Shape:
    return tuple(other for other in range(weight.ndim) if other != axis)


def _broadcasting(weight: RealArray, axis: int, vectors: Vectors) -> Vectors:
    shape = weight.shape
    return (
        bare_reshaped(vectors[0], tuple(n if k == axis else 1 for k, n in enumerate(shape))),
        bare_reshaped(vectors[1], tuple(1 if k == axis else n for k, n in enumerate(shape))),
    )


@fused_reduce
def _power_step(weight: Symbol, vector: Symbol) -> Symbol:
    return fn.over("sum", wide(weight) * vector)


@fused_rows
def _unit(x: Symbol, eps: Symbol, *, dtype: DType) -> Symbol:
    return (x / fn.maximum(fn.sqrt(fn.over("sum", wide(x) * x)), eps)).astype(dtype)


@fused_reduce
def _spectral_norm(weight: Symbol, u: Symbol, v: Symbol) -> Symbol:
    return fn.over("sum", wide(weight) * u * v)


@fused
def _divided(weight: Symbol, norm: Symbol) -> Symbol:
    return (weight / norm).astype(weight.dtype)


def output_axis(module: Module, weight: RealArray, dim: int | None) -> int:
    """`dim`, or by default the weight's axis of output channels."""
    return as_axis(int(isinstance(module, _ConvTranspose)) if dim is None else dim, weight.ndim)


def random_vectors(weight: RealArray, axis: int, eps: float) -> Vectors:
    """A first guess at the left and the right singular vector."""
    if not weight.size:
        raise ValueError(f"spectral_norm: a weight of shape {weight.shape} has no singular value.")
    sizes = weight.shape[axis], weight.size // weight.shape[axis]
    u, v = (init.normal_(empty(n, weight.dtype, device=weight.device)) for n in sizes)
    return _unit.raw(u, eps, dtype=u.dtype), _unit.raw(v, eps, dtype=v.dtype)


def iterate(weight: RealArray, axis: int, vectors: Vectors, eps: float, turns: Shape) -> None:
    """Power iteration, in place. Each of `turns` is the vector to update: 0 for u, 1 for v."""
    if is_repeat():
        return
    summed = _others(weight, axis), (axis,)
    for turn in turns:
        other, own = _broadcasting(weight, axis, vectors)[1 - turn], vectors[turn]
        found = bare_reshaped(_power_step.raw(weight, other, axes=summed[turn]), own.shape)
        _unit.raw(found, eps, dtype=own.dtype, out=own)


def with_unit_norm(weight: RealArray, axis: int, vectors: Vectors) -> RealArray:
    """`weight` over the singular value that the vectors estimate. They count as constants."""

    def copies() -> Vectors:  # Another call may update them before backward, as in a GAN.
        return copied.raw(vectors[0]), copied.raw(vectors[1])

    if state.segment is not None:  # Like a random key, they must be the same in a repeat.
        vectors = state.segment.repeatable(copies)
    elif needs_grad(weight):
        vectors = copies()
    u, v = _broadcasting(weight, axis, vectors)
    return _divided(weight, _spectral_norm(weight, u, v, axes=tuple(range(weight.ndim))))
