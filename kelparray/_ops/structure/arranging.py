"""More ways to join, split and turn arrays, and the `broadcast` object."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Any, Self, SupportsIndex

import numpy as np

from ..._array import ArrayLike, RealArray
from ..._core import MAX_RANK, ShapeLike, as_axis, broadcast_shape
from ..creation import operand
from ..joining import concat, split, vstack
from ..manipulation import broadcast_to, moveaxis
from .arguments import as_arrays

__all__ = ["block", "broadcast", "dsplit", "rollaxis", "row_stack"]

row_stack = vstack


def rollaxis(a: ArrayLike, axis: SupportsIndex, start: SupportsIndex = 0) -> RealArray:
    """A view with `axis` moved to just before the axis that is now at `start`."""
    x, start = operand(a), operator.index(start)
    axis = as_axis(axis, x.ndim)
    if not -x.ndim <= start <= x.ndim:
        raise np.exceptions.AxisError(
            f"rollaxis: start is from {-x.ndim} to {x.ndim} for shape {x.shape}, not {start}."
        )
    start += x.ndim if start < 0 else 0
    return moveaxis(x, axis, start - (axis < start))


def dsplit(ary: ArrayLike, indices_or_sections: ShapeLike) -> list[RealArray]:
    """`split` along the third axis of three or more."""
    x = operand(ary)
    if x.ndim < 3:
        raise ValueError(f"dsplit needs three axes or more, but the shape is {x.shape}.")
    return split(x, indices_or_sections, 2)


def _blocks(item: object, depth: int = 0) -> Iterator[tuple[int, Any]]:
    """What nested lists hold, with how deep each lies."""
    if isinstance(item, tuple):
        raise TypeError("block: arrange the blocks with lists, not tuples.")
    if not isinstance(item, list):
        yield depth, item
    elif not item or depth == MAX_RANK:
        raise ValueError(f"block: lists cannot be empty, or more than {MAX_RANK} deep.")
    else:
        for inner in item:
            yield from _blocks(inner, depth + 1)


def block(arrays: ArrayLike | list[Any]) -> RealArray:
    """Nested lists of blocks as one array. The innermost lists run along the last axis.

    >>> ka.block([[ka.eye(2), ka.zeros((2, 1))], [ka.ones(2), 5]]).tolist()
    [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [1.0, 1.0, 5.0]]
    """
    depths, leaves = zip(*_blocks(arrays), strict=True)
    if len(set(depths)) > 1:
        raise ValueError(f"block: all blocks must lie equally deep, not at {sorted(set(depths))}.")
    found = as_arrays(*leaves)
    ndim = max(depths[0], *(x.ndim for x in found))
    pieces = (x.reshape((1,) * (ndim - x.ndim) + x.shape) for x in found)

    def joined(item: Any, depth: int) -> RealArray:
        return concat([joined(x, depth - 1) for x in item], -depth) if depth else next(pieces)

    return joined(arrays, depths[0]) if depths[0] else found[0].copy()


class broadcast:
    """The shape that some arrays broadcast to. It iterates over tuples of their elements."""

    __module__ = "kelparray"

    def __init__(self, *arrays: ArrayLike) -> None:
        self._arrays = arrays
        self.shape = broadcast_shape([np.shape(x) for x in arrays], "broadcast")  # type: ignore[arg-type]
        self.ndim = self.nd = len(self.shape)
        self.size, self.numiter, self.index = math.prod(self.shape), len(arrays), 0
        self._views: list[RealArray] = []

    def _spread(self) -> list[RealArray]:
        self._views = self._views or [broadcast_to(x, self.shape) for x in as_arrays(*self._arrays)]
        return self._views

    @property
    def iters(self) -> tuple[Iterator[RealArray], ...]:
        """A new iterator over each array's elements, as broadcast."""
        return tuple(map(x.__getitem__, np.ndindex(self.shape)) for x in self._spread())

    def reset(self) -> None:
        """Go back to the first elements."""
        self.index = 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> tuple[RealArray, ...]:
        if self.index >= self.size:
            raise StopIteration
        place = np.unravel_index(self.index, self.shape)
        self.index += 1
        return tuple(x[place] for x in self._spread())
