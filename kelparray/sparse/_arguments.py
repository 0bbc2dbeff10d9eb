"""The forms that a sparse matrix can be given in."""

from __future__ import annotations

import numbers
from typing import Protocol, TypeAlias

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray
from .._core import INT32, DTypeLike, ShapeLike, as_shape
from .._ops import operands
from .._runtime import mixed_places
from ..banks import DeviceLike
from ._structure import Structure, check_vectors, compressed, extent, from_coordinates, in_order


class SciPyMatrix(Protocol):
    """One of SciPy's sparse arrays or matrices."""

    shape: tuple[int, ...]
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray

    def tocsr(self) -> SciPyMatrix: ...


Source: TypeAlias = (
    SciPyMatrix
    | ArrayLike
    | tuple[ArrayLike, tuple[ArrayLike, ArrayLike]]
    | tuple[ArrayLike, ArrayLike, ArrayLike]
)


def _two_lengths(shape: ShapeLike) -> tuple[int, int]:
    if len(lengths := as_shape(shape)) != 2:
        raise ValueError(f"csr_array: a sparse matrix has two axes, but the shape is {lengths}.")
    return lengths[0], lengths[1]


def _arrays(dtype: DTypeLike, device: DeviceLike, *parts: ArrayLike) -> list[RealArray]:
    """The values, converted to `dtype`, and then any index arrays, in one place."""
    if device is None and any(isinstance(x, RealArray) for x in parts):
        parts = tuple(operands(*parts))
    arrays = [xp.asarray(x, None if i else dtype, device=device) for i, x in enumerate(parts)]
    if any(x.device != arrays[0].device for x in arrays):
        raise mixed_places("csr_array", [str(x.device) for x in arrays])
    return arrays


def _reach(*indices: RealArray) -> list[int]:
    if not indices[0].size:
        raise ValueError("csr_array: with no entries, the shape cannot be told. Pass shape=.")
    return [max(extent(x)[1] + 1, 0) for x in indices]


def parsed(
    source: Source, shape: ShapeLike | None, dtype: DTypeLike, device: DeviceLike
) -> tuple[RealArray, Structure]:
    """The values, which may be the caller's own array, and where they are."""
    wanted = None if shape is None else _two_lengths(shape)
    match source:
        case tuple([numbers.Integral(), numbers.Integral()]):
            data, none = xp.zeros(0, dtype, device=device), xp.zeros(0, INT32, device=device)
            structure = in_order(none, none, _two_lengths(source))
        case tuple([values, coordinates]) if len(coordinates) == 2:
            data, row, col = _arrays(dtype, device, values, *coordinates)
            check_vectors(data, row=row, col=col)
            data, structure = from_coordinates(
                data, row, col, wanted or _two_lengths(_reach(row, col))
            )
        case tuple([_, _, _]):
            data, indices, indptr = _arrays(dtype, device, *source)
            check_vectors(data, indices=indices, indptr=indptr)
            structure = compressed(
                indices, indptr, wanted or _two_lengths([max(len(indptr) - 1, 0), *_reach(indices)])
            )
        case tuple():
            raise ValueError(
                "csr_array: a tuple must be (rows, columns), (data, (row, col)) or "
                "(data, indices, indptr). Give a dense matrix as a list or an array."
            )
        case _ if hasattr(source, "tocsr"):
            theirs = source.tocsr()
            own = _two_lengths(theirs.shape)
            used = slice(theirs.indptr[-1])
            # A copy, so that a host matrix does not change with SciPy's.
            parts = theirs.data[used].copy(), theirs.indices[used], theirs.indptr
            data, structure = parsed(parts, own, dtype, device)
        case _:
            (dense,) = _arrays(dtype, device, source)
            own, (row, col) = _two_lengths(dense.shape), xp.nonzero(xp.atleast_2d(dense))[-2:]
            data, structure = dense[row, col], in_order(row, col, own)
    if wanted not in (None, structure.shape):
        raise ValueError(f"csr_array: the matrix has shape {structure.shape}, not {wanted}.")
    return data, structure
