"""Joining, cutting and reshaping, under PyTorch's names."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from .. import _ops as xp
from .._array import ArrayLike, RealArray, in_place_of_view
from .._core import as_axis

__all__ = ["cat", "chunk", "flatten", "narrow", "repeat_interleave", "unbind", "unsqueeze"]


def cat(tensors: Sequence[ArrayLike], dim: int = 0, *, axis: int | None = None) -> RealArray:
    """`concat`, except that an array of shape (0,) may join any others, as in PyTorch.

    >>> ka.cat([ka.zeros((2, 3)), ka.ones((2, 1))], dim=1).shape
    (2, 4)
    """
    if axis is not None and dim != 0:
        raise TypeError("cat: give axis or dim, not both.")
    kept = [x for x in tensors if getattr(x, "shape", None) != (0,)]
    return xp.concat(kept or tensors, dim if axis is None else axis)


def chunk(input: ArrayLike, chunks: int, dim: int = 0) -> tuple[RealArray, ...]:
    """At most `chunks` views along `dim`, all of one length but the last.

    >>> [len(piece) for piece in ka.chunk(ka.arange(7), 3)]
    [3, 3, 1]
    """
    x = xp.operand(input)
    if operator.index(chunks) < 1:
        raise ValueError(f"chunk: the number of chunks must be positive, not {chunks}.")
    length = x.shape[as_axis(dim, x.ndim)]
    return x.split(-(-length // chunks) if length else [0] * chunks, dim)


def unbind(input: ArrayLike, dim: int = 0) -> tuple[RealArray, ...]:
    """`unstack`: a view for each position along `dim`, without that axis."""
    return xp.unstack(input, dim)


def narrow(input: ArrayLike, dim: int, start: int, length: int) -> RealArray:
    """A view of `length` positions along `dim`, from `start`."""
    x, start, length = xp.operand(input), operator.index(start), operator.index(length)
    axis = as_axis(dim, x.ndim)
    first = start + x.shape[axis] if start < 0 else start
    if not 0 <= first <= first + length <= x.shape[axis]:
        raise IndexError(
            f"narrow: {length} positions from {start} do not fit axis {dim} of shape {x.shape}."
        )
    return xp.along(x, axis, first, first + length)


def flatten(input: ArrayLike, start_dim: int = 0, end_dim: int = -1) -> RealArray:
    """The axes from `start_dim` to `end_dim` merged into one: a view, if their order allows."""
    x = xp.operand(input)
    if (start_dim, end_dim) == (0, -1):
        return in_place_of_view(x.reshape(x.size), x, "flatten")
    return x.flatten(start_dim, end_dim)


def unsqueeze(input: ArrayLike, dim: int) -> RealArray:
    """`expand_dims`: a view with a new axis of length one."""
    return xp.expand_dims(input, dim)


def repeat_interleave(input: ArrayLike, repeats: ArrayLike, dim: int | None = None) -> RealArray:
    """`repeat`: each element, the given number of times. With no `dim`, it flattens first."""
    return xp.repeat(input, repeats, dim)
