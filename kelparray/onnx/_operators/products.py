"""Matrix products."""

import kelparray as ka

from ..._array import RealArray
from ..._core import is_float
from ...nn import functional as F
from .._table import operator
from .shared import like


@operator("MatMul")
def matmul(a: RealArray, b: RealArray) -> RealArray:
    """The matrix product."""
    return a @ b


@operator("_MatMulAdd")
def matmul_add(a: RealArray, b: RealArray, c: RealArray | None) -> RealArray:
    """`a @ b + c`, in one launch if `c` is a bias."""
    if c is None:
        return a @ b
    if b.ndim == 2 and c.shape == b.shape[1:] and is_float(a.dtype):
        return F.linear(a, b.T, c)
    return a @ b + c


@operator("Gemm")
def gemm(
    a: RealArray,
    b: RealArray,
    c: RealArray | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> RealArray:
    """`alpha * a @ b + beta * c`."""
    a, b = a.mT if transA and a.ndim > 1 else a, b.T if transB else b
    c = None if c is None or beta == 0 else c if beta == 1 else c * beta
    if alpha == 1:
        return like(matmul_add(a, b, c), a)
    product = a @ b * alpha
    return like(product if c is None else product + c, a)


@operator("Einsum")
def einsum(first: RealArray, *others: RealArray, equation: str) -> RealArray:
    """A sum of products over labelled axes."""
    return like(ka.einsum(equation.replace(" ", ""), first, *others), first)


@operator("Det")
def determinant(x: RealArray) -> RealArray:
    """Each matrix's determinant."""
    return like(ka.linalg.det(x if x.itemsize >= 4 else x.astype(ka.float32)), x)


@operator("GroupedMatMul")
def grouped_matmul(
    x: RealArray,
    weights: RealArray,
    groups: RealArray,
    bias: RealArray | None = None,
    *,
    transB: int = 0,
) -> RealArray:
    """Each row of `x` times each of the matrices that are chosen for it."""
    weights = weights.mT if transB else weights
    if groups.size <= len(weights):
        result = (x[:, None, None] @ weights[groups])[:, :, 0]
    else:  # Every matrix is then read once, where a copy for each choice would take more memory.
        result = (x @ weights)[groups, ka.arange(len(x))[:, None]]
    return result if bias is None else result + bias[groups]
