"""The sparse matrix class."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NoReturn, Self, SupportsIndex

import numpy as np

from .. import _ops as xp
from .._array import NUMBER_TYPES, ArrayLike, RealArray, _residency, gpu_for
from .._core import BOOL, INT32, DType, DTypeLike, ShapeLike, as_axis, require, state
from .._ops import operands
from ..banks import HOST, Bank, Device, DeviceLike, find_bank
from ._arguments import SciPyMatrix, Source, parsed
from ._product import Parts, product
from ._structure import Structure, from_coordinates


def _read_only(x: RealArray) -> RealArray:
    x._storage.buffer.readonly = True
    view = x.detach()
    view._partial = True  # So that moving it leaves the matrix whole.
    return view


# As a dataclass it is a container of arrays to `capture`, which may then be given other matrices.
@dataclasses.dataclass(init=False, repr=False, eq=False)
class csr_array:
    """A sparse matrix in compressed rows, made as SciPy's class of this name is.

    It takes a SciPy matrix, a dense one, `(rows, columns)`, `(data, (row, col))`, whose repeated
    places are added, or `(data, indices, indptr)`. Bad index arrays raise ValueError. It lives on
    `device`, or else where its arrays are.

    >>> a = ka.sparse.csr_array(([1.0, 2.0, 3.0], ([0, 1, 1], [1, 0, 0])))
    >>> (a @ ka.asarray([1.0, 10.0])).tolist()
    [10.0, 5.0]
    """

    _data: RealArray
    _structure: Structure
    _transposed: tuple[Structure, RealArray] | None
    __array_ufunc__ = None
    __module__ = "kelparray.sparse"

    def __init__(
        self,
        arg1: Source | csr_array,
        shape: ShapeLike | None = None,
        dtype: DTypeLike = None,
        copy: bool = False,
        *,
        device: DeviceLike = None,
    ) -> None:
        if isinstance(arg1, csr_array):
            shape, copy = shape or arg1.shape, True  # Shared values would move together.
            arg1 = arg1.data, arg1.indices, arg1.indptr
        data, self._structure = parsed(arg1, shape, dtype, device)
        self._data, self._transposed = data.copy() if copy else data, None

    def _with(self, data: RealArray, structure: Structure | None = None) -> csr_array:
        """A matrix with other values, and perhaps with other places."""
        new = object.__new__(csr_array)
        new._data, new._structure = data, structure or self._structure
        new._transposed = None if structure else self._transposed
        return new

    @property
    def data(self) -> RealArray:
        """The stored values. They may be changed."""
        return self._data

    @data.setter
    def data(self, values: RealArray) -> None:
        values = operands(self._data, values)[1]
        if values.shape != self._data.shape:
            raise ValueError(f"data must keep its shape {self._data.shape}, not {values.shape}.")
        self._data = values

    @property
    def indices(self) -> RealArray:
        """Each stored value's column. It is read-only."""
        return _read_only(self._structure.indices)

    @property
    def indptr(self) -> RealArray:
        """Where each row's values begin, and the last row's end. It is read-only."""
        return _read_only(self._structure.indptr)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._structure.shape

    @property
    def ndim(self) -> int:
        """Two."""
        return 2

    @property
    def nnz(self) -> int:
        """The number of stored values, of which some may be zero."""
        return len(self._data)

    @property
    def dtype(self) -> DType:
        """The values' dtype."""
        return self._data.dtype

    @property
    def device(self) -> Device:
        """Where it lives."""
        return self._data.device

    @property
    def is_gpu(self) -> bool:
        """Whether it lives on a device."""
        return self._data.is_gpu

    def __repr__(self) -> str:
        form = f"shape={self.shape}, nnz={self.nnz}, dtype={self.dtype}"
        return f"csr_array({form}, device='{self.device}')"

    # Moving and converting

    def _placed(self, bank: Bank) -> Structure:
        """Other matrices may share the index arrays, so a move copies those."""
        indices, indptr, shape = self._structure
        return Structure(indices.to_device(bank.device), indptr.to_device(bank.device), shape)

    def _move(self, bank: Bank) -> Self:
        structure = self._placed(bank)
        _residency.move([self._data], bank)
        if structure.indptr is not self._structure.indptr:
            self._structure, self._transposed = structure, None
        return self

    def to_gpu(self, device: DeviceLike = None) -> Self:
        """Move this matrix to a device, and return it."""
        return self._move(gpu_for([self._data], device))

    def to_cpu(self) -> Self:
        """Move this matrix to the host, and return it."""
        return self._move(HOST)

    def to_device(self, device: DeviceLike, /) -> csr_array:
        """This matrix if it is on `device`, and else a copy there."""
        bank = find_bank(device)
        if bank is self._data._bank:
            return self
        return self._with(self._data.to_device(bank.device), self._placed(bank))

    def to_scipy(self) -> SciPyMatrix:
        """A copy as a `scipy.sparse.csr_array`, from anywhere."""
        parts = tuple(x.numpy() for x in (self._data, *self._structure[:2]))
        return require("scipy.sparse", "scipy").csr_array(parts, shape=self.shape)

    def toarray(self) -> RealArray:
        """The dense matrix, in the same place."""
        dtype = INT32 if self.dtype == BOOL else self.dtype
        dense = xp.zeros(self.shape, dtype, device=self.device)
        places = self._structure.rows(), self._structure.indices
        xp.add_at(dense, places, self._data.astype(dtype, copy=False))
        return dense.astype(self.dtype, copy=False)

    todense = toarray

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> csr_array:
        """The matrix with its values converted."""
        data = self._data.astype(dtype, copy=copy)
        return self if data is self._data else self._with(data)

    def copy(self) -> csr_array:
        """The matrix with values of its own."""
        return self._with(self._data.copy())

    def conj(self) -> csr_array:
        """The complex conjugate."""
        return self._with(xp.conj(self._data))

    def transpose(self) -> csr_array:
        """The transpose, with a copy of the values. The first one takes a sort."""
        structure, order = self._transposed or self._structure.transposed()
        if not state.listener.recording:  # What a recording makes lasts only for that call.
            self._transposed = structure, order
        return self._with(xp.take(self._data, order), structure)

    @property
    def T(self) -> csr_array:
        """The transpose, with a copy of the values."""
        return self.transpose()

    # Arithmetic

    def dot(self, other: ArrayLike) -> RealArray:
        """The product with a dense vector or matrix, as `@` gives it."""
        x = self._dense(other, 0, self.shape[1])
        return product(self._parts(), x, lambda: self.T._parts())

    __matmul__ = dot

    def __rmatmul__(self, other: ArrayLike) -> RealArray:
        x = self._dense(other, -1, self.shape[0])
        return product(self.T._parts(), x.T, self._parts).T

    def _parts(self) -> Parts:
        return self._data, self._structure

    def _dense(self, other: ArrayLike, axis: int, length: int) -> RealArray:
        _refuse_sparse(other, "matmul")
        x = operands(self._data, other)[1]
        if x.ndim not in (1, 2) or x.shape[axis] != length:
            shapes = (self.shape, x.shape) if axis == 0 else (x.shape, self.shape)
            raise ValueError(
                f"matmul: shapes {shapes[0]} and {shapes[1]} do not fit. The dense operand is a "
                f"vector or a matrix, whose length next to the sparse one must be {length}."
            )
        return x

    def _scaled(self, combine: Callable[..., RealArray], other: ArrayLike) -> csr_array:
        _refuse_sparse(other, "scaling")
        if type(other) in NUMBER_TYPES or not (x := operands(self._data, other)[1]).ndim:
            return self._with(combine(self._data, other))
        if x.ndim > 2 or any(
            n not in (1, own) for n, own in zip(x.shape[::-1], self.shape[::-1], strict=False)
        ):
            raise ValueError(
                f"A sparse matrix of shape {self.shape} cannot be scaled by shape {x.shape}."
            )
        factors = xp.broadcast_to(x, self.shape)[self._structure.rows(), self._structure.indices]
        return self._with(combine(self._data, factors))

    def multiply(self, other: ArrayLike) -> csr_array:
        """The stored values times a number, or times the dense array's at their places, as `*`."""
        return self._scaled(xp.multiply, other)

    def __mul__(self, other: ArrayLike) -> csr_array:
        return self.multiply(other)

    __rmul__ = __mul__

    def __truediv__(self, other: ArrayLike) -> csr_array:
        return self._scaled(xp.divide, other)

    def __imul__(self, other: ArrayLike) -> Self:
        self._data[...] = self._same_kind(self * other)
        return self

    def __itruediv__(self, other: ArrayLike) -> Self:
        self._data[...] = self._same_kind(self / other)
        return self

    def _same_kind(self, result: csr_array) -> RealArray:
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"Cannot write a {result.dtype} result into a {self.dtype} matrix.")
        return result._data

    def __neg__(self) -> csr_array:
        return self._with(-self._data)

    def __abs__(self) -> csr_array:
        whole = self._summed([self])
        return whole._with(abs(whole._data))

    def _summed(self, terms: list[csr_array]) -> csr_array:
        parts = [(x._data, x._structure.rows(), x._structure.indices) for x in terms]
        data, rows, columns = (xp.concat(part) for part in zip(*parts, strict=True))
        return self._with(*from_coordinates(data, rows, columns, self.shape))

    def __add__(self, other: csr_array) -> csr_array:
        if not isinstance(other, csr_array):
            raise TypeError(
                "Only a csr_array can be added to another. Use toarray() for a dense sum."
            )
        if other.shape != self.shape:
            raise ValueError(
                f"Sparse matrices of shapes {self.shape} and {other.shape} cannot be added."
            )
        return self._summed([self, other])

    def __radd__(self, other: int) -> csr_array:
        return self.copy() if type(other) is int and not other else self + other  # type: ignore[operator]

    def __sub__(self, other: csr_array) -> csr_array:
        if isinstance(other, csr_array):  # Negated in its own dtype, it might wrap round.
            other = -other.astype(np.result_type(self.dtype, other.dtype), copy=False)
        return self + other

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("Sparse matrices cannot be compared. Use .data, or toarray().")

    def __bool__(self) -> NoReturn:
        raise ValueError("A sparse matrix has no truth value. Use .nnz, or .data.any().")

    __hash__ = object.__hash__

    def sum(self, axis: SupportsIndex | None = None) -> RealArray:
        """The sum of all elements, or a dense vector of the sums along `axis`."""
        if axis is None:
            return self._data.sum()
        a = self if as_axis(axis, 2) else self.T
        return a @ xp.ones(a.shape[1], np.zeros(0, self.dtype).sum().dtype, device=self.device)

    def diagonal(self, k: int = 0) -> RealArray:
        """The dense `k`th diagonal."""
        first, stop = max(-k, 0), max(min(self.shape[0], self.shape[1] - k), 0)
        on_it = self._structure.indices - self._structure.rows() == k
        chosen = self._with(xp.where(on_it, self._data, self.dtype.type(0)))
        return (chosen @ xp.ones(self.shape[1], self.dtype, device=self.device))[first:stop]

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        raise TypeError(
            "A csr_array is not made dense unasked. Use `a @ x` for a product, and otherwise "
            "toarray() or to_scipy()."
        )


def _refuse_sparse(other: object, work: str) -> None:
    if isinstance(other, csr_array) or hasattr(other, "tocsr"):
        raise TypeError(f"{work}: the other operand must be dense. Use toarray(), or to_scipy().")


def issparse(x: object) -> bool:
    """Whether `x` is a sparse matrix of kelparray's."""
    return isinstance(x, csr_array)
