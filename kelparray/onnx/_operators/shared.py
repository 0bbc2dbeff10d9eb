"""What the operators have in common."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import kelparray as ka

from ..._array import RealArray
from ..._core import Symbol, as_axis, computed_as

Elements = TypeVar("Elements", RealArray, Symbol)


def wide(x: Elements) -> Elements:
    """An array or a Symbol in the dtype that arithmetic on it is carried out in."""
    dtype = computed_as(x.dtype)
    return x if dtype == x.dtype else x.astype(dtype)


def like(x: RealArray, other: Any) -> RealArray:
    """`x` in the dtype of another array."""
    return x.astype(other.dtype, copy=False)


def part(x: RealArray, axis: int, key: slice | int) -> RealArray:
    """A view of `x`, indexed along one axis."""
    return x[(*[slice(None)] * as_axis(axis, x.ndim), key, ...)]


def trailing(x: RealArray, slices: Iterable[slice]) -> RealArray:
    """A view of `x`, with its last axes sliced."""
    key: tuple[Any, ...] = (..., *slices)
    return x[key]


def lined_up(vector: RealArray, axis: int, ndim: int) -> RealArray:
    """A vector that broadcasts along one of `ndim` axes."""
    return vector.reshape(vector.size, *[1] * (ndim - 1 - as_axis(axis, ndim)))


def positions(length: int, axis: int, ndim: int) -> RealArray:
    """The numbers of an axis's elements, lined up with it."""
    return lined_up(ka.arange(length), axis, ndim)


def halves(numbers: Sequence[int]) -> list[tuple[int, int]]:
    """(before, after) for each axis, from ONNX's list of all the first and then all the second."""
    count = len(numbers) // 2
    return list(zip(numbers[:count], numbers[count:], strict=True))


def padded(
    x: RealArray, margins: Sequence[tuple[int, int]], value: Any = 0, mode: Any = "constant"
) -> RealArray:
    """`x` with margins round its last axes. A negative one cuts elements off."""
    margins = [(0, 0)] * (x.ndim - len(margins)) + list(margins)
    widths = [(max(before, 0), max(after, 0)) for before, after in margins]
    cuts = [(max(-before, 0), max(-after, 0)) for before, after in margins]

    def cut(x: RealArray) -> RealArray:
        key = (slice(a, max(n - b, 0)) for (a, b), n in zip(cuts, x.shape, strict=True))
        return x[tuple(key)] if any(map(any, cuts)) else x

    if not any(map(any, widths)):
        return cut(x)
    if mode == "constant":
        return cut(ka.pad(x, widths, constant_values=value))
    return ka.pad(cut(x), widths, mode)
