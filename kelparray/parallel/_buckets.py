"""Flat buckets, so that many arrays cross between devices in one transfer."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .._array import Fused, RealArray, identity, new_array
from .._core import ALIGNMENT, DType, Layout, computed_as, dense_layout, layout_like
from .._runtime import View, copy, transfer
from ..banks import Bank

BUCKET_BYTES = 16 * 2**20
_FIRST_BUCKET_BYTES = 2**20  # Small, so that it is on its way early in backward.


class Slot(NamedTuple):
    """The place in a bucket for array `number` of a list."""

    number: int
    layout: Layout
    start: int

    def of(self, flat: RealArray) -> RealArray:
        """That part of a bucket's vector, in the array's shape."""
        return RealArray(flat._storage, self.layout, self.start)

    @property
    def span(self) -> slice:
        """The same part, as a slice."""
        return slice(self.start, self.start + self.layout.size)


class Bucket:
    """The layout of one vector. It holds no memory."""

    def __init__(self, dtype: DType) -> None:
        self.dtype, self.size = dtype, 0
        self.slots: list[Slot] = []

    def reserve(self, number: int, layout: Layout) -> Slot:
        """Lengthen the vector by room for an array."""
        start = -(-self.size // ALIGNMENT) * ALIGNMENT
        self.size = start + layout.size
        return Slot(number, layout_like(layout, self.dtype), start)

    def reserve_scalar(self) -> Slot:
        """Lengthen the vector by room for one number, such as a loss."""
        return self.reserve(-1, dense_layout(self.dtype, ()))

    def new(self, bank: Bank) -> RealArray:
        """An uninitialised vector."""
        return new_array(bank, dense_layout(self.dtype, (self.size,)))


def fill_buckets(
    arrays: Sequence[RealArray], numbers: Iterable[int], limit: int, *, summed: bool
) -> list[Bucket]:
    """Buckets for some of `arrays`, in the order given. One is closed once it has `limit` bytes.

    Buckets that are to be `summed` hold float16 as float32.
    """
    buckets: list[Bucket] = []
    filling: dict[DType, Bucket] = {}
    for number in numbers:
        layout = arrays[number]._layout
        dtype = computed_as(layout.dtype) if summed else layout.dtype
        if dtype not in filling:
            filling[dtype] = Bucket(dtype)
            buckets.append(filling[dtype])
        bucket = filling[dtype]
        bucket.slots.append(bucket.reserve(number, layout))
        early = summed and bucket is buckets[0]
        if bucket.size * dtype.itemsize >= (min(limit, _FIRST_BUCKET_BYTES) if early else limit):
            del filling[dtype]
    return buckets


def gradient_buckets(arrays: Sequence[RealArray], limit: int) -> list[Bucket]:
    """Buckets for the arrays that require grad, last first, as backward tends to reach them."""
    numbers = [number for number, x in enumerate(arrays) if x._edge is not None]
    return fill_buckets(arrays, reversed(numbers), limit, summed=True)


_convert = Fused(identity, "convert")


def assign(source: RealArray, target: RealArray) -> None:
    """Copy on one device, outside any graph, converting between floats if need be."""
    if source.dtype == target.dtype:
        copy(source, target)
    else:
        _convert.raw(source, out=target)


def copied(source: RealArray, like: Layout) -> RealArray:
    """A copy of a bucket's slot, with the dtype and the order of `like`."""
    result = new_array(source._bank, layout_like(like, like.dtype))
    assign(source, result)
    return result


def download(flat: View, values: np.ndarray) -> None:
    """Sleep until a vector is written, and copy it to the host."""
    transfer.transfer(flat, transfer.wrap(values))


def upload(values: np.ndarray, flat: View) -> None:
    """Queue a copy from the host. `values` is free again on return."""
    transfer.transfer(transfer.wrap(values), flat)


class Staging:
    """Host memory that is kept between steps, as fresh pages cost more than the copy does."""

    def __init__(self) -> None:
        self._memory = np.empty(0, np.uint8)

    def like(self, flat: View) -> np.ndarray:
        """A vector with the length and dtype of `flat`, valid until the next call."""
        layout = flat._layout
        if len(self._memory) < layout.nbytes:
            self._memory = np.empty(layout.nbytes, np.uint8)
        return self._memory[: layout.nbytes].view(layout.dtype)
