"""Sums of products over labelled axes: what einsum, dot and their kin come down to."""

import itertools
import math
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from ..._array import RealArray, fused, fused_reduce
from ..._core import BOOL, INT64, DType, Symbol, computed_as, functions as fn, is_complex
from ..creation import dtype_on
from .matrix import matmul

# With fewer results for each matrix, a matmul's tiles are mostly padding.
_MATMUL_RESULTS = 16


class Labelled(NamedTuple):
    """An array with a name for each axis."""

    array: RealArray
    labels: tuple[Hashable, ...]

    def lengths(self) -> dict[Hashable, int]:
        """The length of the axis for each label."""
        return dict(zip(self.labels, self.array.shape, strict=True))

    def arranged(self, labels: Sequence[Hashable]) -> RealArray:
        """A view with these axes. Those that the array lacks have length one."""
        layout, lengths = self.array._layout, self.lengths()
        strides = dict.fromkeys(labels, 0)
        for label, stride in zip(self.labels, layout.strides, strict=True):
            # A repeated label walks the diagonal.
            strides[label] = strides.get(label, 0) + stride
        shape = [lengths.get(label, 1) for label in labels]
        return self.array._view(layout.with_axes(shape, [strides[label] for label in labels]))


def common_dtype(*arrays: RealArray) -> DType:
    """The dtype of a product of these arrays."""
    return dtype_on(arrays[0]._bank, None, np.result_type(*(x.dtype for x in arrays)))


def conjugate(x: Symbol) -> Symbol:
    """The complex conjugate of a Symbol."""
    return fn.make_complex(fn.real(x), -fn.imag(x)) if is_complex(x.dtype) else x


def _product(a: Symbol, b: Symbol | None, dtype: DType) -> Symbol:
    wide = computed_as(dtype)
    return a.astype(wide) if b is None else a.astype(wide) * b.astype(wide)


@fused
def _multiply(a: Symbol, b: Symbol, *, dtype: DType) -> Symbol:
    return _product(a, b, dtype).astype(dtype)


@fused_reduce
def sum_of_products(
    a: Symbol, b: Symbol | None, *, dtype: DType, conjugated: bool = False
) -> Symbol:
    """The sum of `a * b`, or of `a` if `b` is None, without storing the products."""
    value = _product(conjugate(a) if conjugated else a, b, dtype)
    return fn.over("sum", value.astype(INT64) if dtype == BOOL else value).astype(dtype)


def contract(terms: Sequence[Labelled], result: Sequence[Hashable], dtype: DType) -> RealArray:
    """The product of the terms, summed over every label that `result` lacks.

    A label's axes have one length, or length one. A single term with nothing to sum gives a view.
    """
    lengths: dict[Hashable, int] = {}
    for term in terms:
        for label, length in term.lengths().items():
            if length != 1:
                lengths[label] = length
    pending = []
    for term in terms:
        labels = tuple(label for label, length in term.lengths().items() if length != 1)
        pending.append(Labelled(term.arranged(labels), labels))

    def needed(others: Sequence[Labelled]) -> set[Hashable]:
        return {*result, *(label for term in others for label in term.labels)}

    def without(*chosen: int) -> list[Labelled]:
        return [term for i, term in enumerate(pending) if i not in chosen]

    def cost(pair: tuple[int, int]) -> tuple[int, int]:
        labels = {*pending[pair[0]].labels, *pending[pair[1]].labels}
        kept = labels & needed(without(*pair))
        return math.prod(lengths[k] for k in kept), math.prod(lengths[k] for k in labels)

    for i, term in enumerate(pending):
        pending[i] = _summed(term, needed(without(i)), dtype)
    while len(pending) > 1:
        # Greedy: the pair with the smallest result goes first.
        i, j = min(itertools.combinations(range(len(pending)), 2), key=cost)
        rest = without(i, j)
        pending = [*rest, _pair(pending[i], pending[j], needed(rest), dtype)]
    return pending[0].arranged(result).astype(dtype, copy=False)


def _summed(term: Labelled, keep: Collection[Hashable], dtype: DType) -> Labelled:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in keep)
    if not axes:
        return term
    total = sum_of_products(term.array, None, dtype=dtype, axes=axes)
    return Labelled(total, tuple(label for label in term.labels if label in keep))


def _pair(a: Labelled, b: Labelled, keep: Collection[Hashable], dtype: DType) -> Labelled:
    lengths = a.lengths() | b.lengths()
    batch = [label for label in a.labels if label in b.labels and label in keep]
    summed = [label for label in a.labels if label not in keep]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    labels = (*batch, *rows, *columns)
    if not summed:
        return Labelled(_multiply(a.arranged(labels), b.arranged(labels), dtype=dtype), labels)
    m, k, n = (math.prod(lengths[label] for label in group) for group in (rows, summed, columns))
    if m * n < _MATMUL_RESULTS:
        space = (*labels, *summed)
        axes = tuple(range(len(labels), len(space)))
        total = sum_of_products(a.arranged(space), b.arranged(space), dtype=dtype, axes=axes)
        return Labelled(total, labels)
    stack = [lengths[label] for label in batch]
    left = a.arranged([*batch, *rows, *summed]).astype(dtype, copy=False).reshape((*stack, m, k))
    right = b.arranged([*batch, *summed, *columns]).astype(dtype, copy=False)
    total = matmul(left, right.reshape((*stack, k, n)))
    return Labelled(total.reshape([lengths[label] for label in labels]), labels)
