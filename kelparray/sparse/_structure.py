"""Where a sparse matrix's entries are: checking, building and transposing its index arrays."""

from __future__ import annotations

from typing import NamedTuple

from .. import _ops as xp
from .._array import RealArray, fused, fused_reduce
from .._core import BOOL, INT32, INT64, DType, Failure, Symbol, functions as fn, is_integer, state
from .._runtime import transfer


class Structure(NamedTuple):
    """Row i has the entries from `indptr[i]` to `indptr[i + 1]`, in the columns `indices`.

    Kernels trust these arrays, so they are the matrix's own, and nothing writes to them.
    """

    indices: RealArray
    indptr: RealArray
    shape: tuple[int, int]

    def rows(self) -> RealArray:
        """Each entry's row."""
        entries = xp.arange(len(self.indices), dtype=self.indptr.dtype, device=self.indptr.device)
        return xp.searchsorted(self.indptr[1:], entries, side="right")

    def transposed(self) -> tuple[Structure, RealArray]:
        """The transpose's structure, and the place here of each of its entries."""
        order = xp.argsort(self.indices)
        structure = in_order(self.indices[order], self.rows()[order], self.shape[::-1])
        return structure, order.astype(structure.indptr.dtype, copy=False)


def _index_dtype(shape: tuple[int, int], entries: int) -> DType:
    return INT32 if max(*shape, entries) < 2**31 else INT64


def in_order(rows: RealArray, columns: RealArray, shape: tuple[int, int]) -> Structure:
    """The structure for valid coordinates whose rows never fall."""
    dtype = _index_dtype(shape, len(rows))
    indptr = xp.searchsorted(rows, xp.arange(shape[0] + 1, dtype=dtype, device=rows.device))
    return Structure(columns.astype(dtype), indptr.astype(dtype, copy=False), shape)


def check_vectors(data: RealArray, **indices: RealArray) -> None:
    """Raise unless all are vectors, and the indices are integers, one for each of the `data`."""
    for name, x in {"data": data, **indices}.items():
        if x.ndim != 1:
            raise ValueError(f"csr_array: {name} must be a vector, but its shape is {x.shape}.")
        if x is not data and x.size and not is_integer(x.dtype):
            raise TypeError(f"csr_array: {name} must be integers, not {x.dtype}.")
        if name != "indptr" and len(x) != len(data):
            raise ValueError(f"csr_array: {name} has {len(x)} elements, but data has {len(data)}.")


def extent(x: RealArray) -> tuple[int, int]:
    """The least and the greatest of some integers. It waits for them."""
    low, high = transfer.read(xp.stack([x.min(), x.max()]), size_word=True).tolist()
    return low, high


@fused_reduce
def _outside(x: Symbol, length: Symbol) -> Symbol:
    return fn.over("sum", ((x.astype(INT64) < 0) | (x.astype(INT64) >= length)).astype(INT64))


@fused_reduce
def _misplaced(indptr: Symbol, rows: Symbol, entries: Symbol) -> Symbol:
    i, here = fn.position(0), indptr.astype(INT64)
    wrong = fn.where(i == 0, here != 0, here < indptr.at(i - 1).astype(INT64))
    return fn.over("sum", (wrong | ((i == rows) & (here != entries))).astype(INT64))


@fused
def _if_sound(x: Symbol, faults: Symbol, instead: Symbol, *, dtype: DType, message: str) -> Symbol:
    return fn.checked(fn.where(faults == 0, x.astype(dtype), instead), faults == 0, message)


def _trusted(x: RealArray, faults: RealArray, instead: int, dtype: DType, rule: str) -> RealArray:
    """A copy. A replay cannot stop at a fault, so it gets harmless numbers until the next read."""
    message = f"csr_array: {rule}"
    if not state.listener.recording and transfer.read(faults, size_word=True):
        low, high = extent(x)
        raise ValueError(f"{message}. The values given are from {low} to {high}.")
    return _if_sound(x, faults, instead, dtype=dtype, message=Failure(ValueError, f"{message}."))


def below(name: str, x: RealArray, length: int, dtype: DType) -> RealArray:
    """A checked copy of indices along an axis of this length."""
    rule = f"{name} must be at least 0 and less than {length}"
    return _trusted(x, _outside(x, length, axes=(0,)), 0, dtype, rule)


def compressed(indices: RealArray, indptr: RealArray, shape: tuple[int, int]) -> Structure:
    """The structure for a user's CSR arrays."""
    rows, entries, dtype = shape[0], len(indices), _index_dtype(shape, len(indices))
    if len(indptr) != rows + 1:
        raise ValueError(f"csr_array: {rows} rows need {rows + 1} in indptr, not {len(indptr)}.")
    if entries and not rows * shape[1]:
        raise ValueError(f"csr_array: shape {shape} has no room for {entries} entries.")
    rule = f"indptr must go from 0 to the number of entries, {entries}, and never fall"
    indptr = _trusted(indptr, _misplaced(indptr, rows, entries, axes=(0,)), 0, dtype, rule)
    return Structure(below("indices", indices, shape[1], dtype), indptr, shape)


def from_coordinates(
    data: RealArray, rows: RealArray, columns: RealArray, shape: tuple[int, int]
) -> tuple[RealArray, Structure]:
    """The entries in order, with those at one place added together."""
    if shape[0] * shape[1] >= 2**63:
        raise ValueError(f"csr_array: shape {shape} has too many places to number.")
    places = below("row", rows, shape[0], INT64) * shape[1] + below("col", columns, shape[1], INT64)
    places, group = xp.unique_inverse(places)
    sums = xp.zeros(len(places), INT32 if data.dtype == BOOL else data.dtype, device=data.device)
    xp.add_at(sums, group, data.astype(sums.dtype, copy=False))
    structure = in_order(*xp.divmod(places, max(shape[1], 1)), shape)
    return sums.astype(data.dtype, copy=False), structure
