"""Unit vectors, and the angles and distances between vectors."""

from __future__ import annotations

from .._array import ArrayLike, RealArray, fused, fused_reduce
from .._core import AxisLike, Symbol, as_axis, broadcast_shape, functions as fn
from .._ops import broadcast_to
from ..linalg import vector_norm
from ._module import Module
from ._shared import float_input, wide


def _scaled(x: Symbol, norm: Symbol, eps: Symbol) -> Symbol:
    return wide(x) / fn.at_least(wide(norm), eps)


@fused
def _normalize(x: Symbol, norm: Symbol, eps: Symbol) -> Symbol:
    return _scaled(x, norm, eps).astype(x.dtype)


def normalize(
    input: ArrayLike,
    p: float = 2.0,
    dim: AxisLike = 1,
    eps: float = 1e-12,
    out: RealArray | None = None,
) -> RealArray:
    """Divide by the `p`-norm along `dim`, or by `eps` where that is larger.

    >>> F.normalize(ka.asarray([[3.0, 4.0]])).tolist()
    [[0.6, 0.8]]
    """
    x = float_input("normalize", input)
    return _normalize(x, vector_norm(x, axis=dim, keepdims=True, ord=p), float(eps), out=out)


@fused_reduce
def _cosine_similarity(a: Symbol, b: Symbol, of_a: Symbol, of_b: Symbol, eps: Symbol) -> Symbol:
    return fn.over("sum", _scaled(a, of_a, eps) * _scaled(b, of_b, eps)).astype((a * b).dtype)


def cosine_similarity(x1: ArrayLike, x2: ArrayLike, dim: int = 1, eps: float = 1e-8) -> RealArray:
    """The cosine of the angle between vectors along `dim`. A norm counts as at least `eps`.

    The arrays broadcast, and `cosine_similarity(a[:, None], b, -1)` stores only its result.
    """
    name = "cosine_similarity"
    pair = [float_input(name, x) for x in (x1, x2)]
    full = broadcast_shape([x.shape for x in pair], name)
    axis = as_axis(dim, len(full))
    for i, x in enumerate(pair):  # Other axes need not be repeated to find the norms.
        shape = [*[1] * (len(full) - x.ndim), *x.shape]
        shape[axis] = full[axis]
        pair[i] = x if x.shape == tuple(shape) else broadcast_to(x, shape)
    norms = [vector_norm(x, axis=axis, keepdims=True) for x in pair]
    return _cosine_similarity(*pair, *norms, float(eps), axes=(axis,))


@fused
def _pairwise_distance(a: Symbol, b: Symbol, eps: Symbol) -> Symbol:
    return a - b + eps


def pairwise_distance(
    x1: ArrayLike, x2: ArrayLike, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> RealArray:
    """The `p`-norm of `x1 - x2 + eps` along the last axis."""
    pair = [float_input("pairwise_distance", x) for x in (x1, x2)]
    return vector_norm(_pairwise_distance(*pair, float(eps)), axis=-1, keepdims=keepdim, ord=p)


class CosineSimilarity(Module):
    """The cosine of the angle between vectors along `dim`."""

    _shown = ("dim", "eps")

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        self.dim, self.eps = dim, eps

    def forward(self, x1: RealArray, x2: RealArray) -> RealArray:
        return cosine_similarity(x1, x2, self.dim, self.eps)


class PairwiseDistance(Module):
    """The `p`-norm of `x1 - x2 + eps` along the last axis."""

    _shown = ("p", "eps", "keepdim")

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        self.p, self.eps, self.keepdim = p, eps, keepdim

    def forward(self, x1: RealArray, x2: RealArray) -> RealArray:
        return pairwise_distance(x1, x2, self.p, self.eps, self.keepdim)
