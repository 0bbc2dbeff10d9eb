"""The array methods that work along axes, as calls to the namespace."""

# Each `self` is a RealArray, which mypy will not be told of a base class.
# mypy: disable-error-code="misc"

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, SupportsIndex

from .._core import AxisLike, DTypeLike, RealNumber, ShapeLike
from ._aliases import accepts_dim
from ._late import ops

if TYPE_CHECKING:
    from .._ops import SortKind
    from ._hints import ArrayLike, Out
    from ._realarray import RealArray

_Mode = Literal["raise", "wrap", "clip"]


def _no_fields(order: object) -> None:
    if order is not None:
        raise ValueError(f"order={order!r} names fields to sort by, but this array has none.")


class Reductions:
    """RealArray's reductions, running totals and sorting."""

    __slots__ = ()

    @accepts_dim
    def sum(
        self: RealArray,
        axis: AxisLike = None,
        dtype: DTypeLike = None,
        out: Out = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
        *,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """The sum over the given axes, or over all."""
        return ops.sum(self, axis, dtype, out, keepdims, initial, where)

    @accepts_dim
    def prod(
        self: RealArray,
        axis: AxisLike = None,
        dtype: DTypeLike = None,
        out: Out = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
        *,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """The product over the given axes, or over all."""
        return ops.prod(self, axis, dtype, out, keepdims, initial, where)

    @accepts_dim
    def mean(
        self: RealArray,
        axis: AxisLike = None,
        dtype: DTypeLike = None,
        out: Out = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """The mean over the given axes, or over all."""
        return ops.mean(self, axis, dtype, out, keepdims, where=where)

    @accepts_dim
    def var(
        self: RealArray,
        axis: AxisLike = None,
        dtype: DTypeLike = None,
        out: Out = None,
        ddof: RealNumber = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: RealNumber | None = None,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """The variance. It takes the arguments of `kelparray.var`."""
        return ops.var(
            self, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction
        )

    @accepts_dim
    def std(
        self: RealArray,
        axis: AxisLike = None,
        dtype: DTypeLike = None,
        out: Out = None,
        ddof: RealNumber = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: RealNumber | None = None,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """The standard deviation. It takes the arguments of `kelparray.std`."""
        return ops.std(
            self, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction
        )

    @accepts_dim
    def max(
        self: RealArray,
        axis: AxisLike = None,
        out: Out = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
        *,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """The largest element over the given axes, or over all."""
        return ops.max(self, axis, out, keepdims, initial, where)

    @accepts_dim
    def min(
        self: RealArray,
        axis: AxisLike = None,
        out: Out = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
        *,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """The smallest element over the given axes, or over all."""
        return ops.min(self, axis, out, keepdims, initial, where)

    @accepts_dim
    def all(
        self: RealArray,
        axis: AxisLike = None,
        out: Out = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """Whether every element over the given axes is nonzero."""
        return ops.all(self, axis, out, keepdims, where=where)

    @accepts_dim
    def any(
        self: RealArray,
        axis: AxisLike = None,
        out: Out = None,
        keepdims: bool = False,
        *,
        where: ArrayLike = True,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """Whether some element over the given axes is nonzero."""
        return ops.any(self, axis, out, keepdims, where=where)

    @accepts_dim
    def argmax(
        self: RealArray,
        axis: AxisLike = None,
        out: Out = None,
        *,
        keepdims: bool = False,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """The position of the first largest element."""
        return ops.argmax(self, axis, out, keepdims=keepdims)

    @accepts_dim
    def argmin(
        self: RealArray,
        axis: AxisLike = None,
        out: Out = None,
        *,
        keepdims: bool = False,
        dim: AxisLike = None,
        keepdim: bool = False,
    ) -> RealArray:
        """The position of the first smallest element."""
        return ops.argmin(self, axis, out, keepdims=keepdims)

    @accepts_dim
    def cumsum(
        self: RealArray,
        axis: SupportsIndex | None = None,
        dtype: DTypeLike = None,
        out: Out = None,
        *,
        dim: SupportsIndex | None = None,
    ) -> RealArray:
        """The running sum. It takes the arguments of `kelparray.cumsum`."""
        return ops.cumsum(self, axis, dtype, out)

    @accepts_dim
    def cumprod(
        self: RealArray,
        axis: SupportsIndex | None = None,
        dtype: DTypeLike = None,
        out: Out = None,
        *,
        dim: SupportsIndex | None = None,
    ) -> RealArray:
        """The running product. It takes the arguments of `kelparray.cumprod`."""
        return ops.cumprod(self, axis, dtype, out)

    # Sorting, searching and choosing

    @accepts_dim
    def sort(
        self: RealArray,
        axis: SupportsIndex | None = -1,
        kind: SortKind | None = None,
        order: None = None,
        *,
        descending: bool = False,
        stable: bool | None = True,
        dim: SupportsIndex | None = None,
    ) -> None:
        """Sort in place, as in NumPy. It takes the arguments of `kelparray.sort`."""
        _no_fields(order)
        self[...] = ops.sort(self, axis, kind, descending=descending, stable=stable)

    @accepts_dim
    def argsort(
        self: RealArray,
        axis: SupportsIndex | None = -1,
        kind: SortKind | None = None,
        order: None = None,
        *,
        descending: bool = False,
        stable: bool | None = True,
        dim: SupportsIndex | None = None,
    ) -> RealArray:
        """The positions that would sort the array. It takes those of `kelparray.argsort`."""
        _no_fields(order)
        return ops.argsort(self, axis, kind, descending=descending, stable=stable)

    def partition(
        self: RealArray,
        kth: ShapeLike | RealArray,
        axis: SupportsIndex = -1,
        kind: Literal["introselect"] = "introselect",
        order: None = None,
    ) -> None:
        """`kelparray.partition`, in place."""
        self[...] = ops.partition(self, kth, axis, kind, order)

    def argpartition(
        self: RealArray,
        kth: ShapeLike | RealArray,
        axis: SupportsIndex | None = -1,
        kind: Literal["introselect"] = "introselect",
        order: None = None,
    ) -> RealArray:
        """The positions that `kelparray.argpartition` gives."""
        return ops.argpartition(self, kth, axis, kind, order)

    def searchsorted(
        self: RealArray,
        v: ArrayLike,
        /,
        side: Literal["left", "right"] = "left",
        sorter: ArrayLike | None = None,
    ) -> RealArray:
        """Where values belong in this sorted array, as `kelparray.searchsorted` finds it."""
        return ops.searchsorted(self, v, side, sorter)

    def nonzero(self: RealArray) -> tuple[RealArray, ...]:
        """The coordinates of the nonzero elements, one array for each axis."""
        return ops.nonzero(self)

    @accepts_dim
    def take(
        self: RealArray,
        indices: ArrayLike,
        axis: SupportsIndex | None = None,
        out: Out = None,
        mode: _Mode = "raise",
        *,
        dim: SupportsIndex | None = None,
    ) -> RealArray:
        """The elements at some positions. It takes the arguments of `kelparray.take`."""
        return ops.take(self, indices, axis, out, mode)

    def put(self: RealArray, indices: ArrayLike, values: ArrayLike, mode: _Mode = "raise") -> None:
        """Set the elements at some flat positions, as `kelparray.put` does."""
        ops.put(self, indices, values, mode)

    def choose(
        self: RealArray,
        choices: Sequence[ArrayLike] | RealArray,
        out: Out = None,
        mode: _Mode = "raise",
    ) -> RealArray:
        """From the choices that these integers number, as `kelparray.choose` takes them."""
        return ops.choose(self, choices, out, mode)

    def compress(
        self: RealArray, condition: ArrayLike, axis: SupportsIndex | None = None, out: Out = None
    ) -> RealArray:
        """The slices for which a vector is true, as `kelparray.compress` keeps them."""
        return ops.compress(condition, self, axis, out)
