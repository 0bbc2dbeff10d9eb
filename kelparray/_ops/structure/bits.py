"""Bits packed into bytes, and unpacked."""

from __future__ import annotations

import operator
from typing import Literal, SupportsIndex

import numpy as np

from ..._array import ArrayLike, RealArray, fused
from ..._core import BOOL, UINT8, Symbol, functions as fn, is_whole
from ..creation import operand
from ..manipulation import atleast_1d
from .arguments import lanes, with_length

__all__ = ["packbits", "unpackbits"]

BitOrder = Literal["big", "little"]


def _is_big(bitorder: str, name: str) -> bool:
    if bitorder not in ("big", "little"):
        raise ValueError(f'{name}: the bit order is "big" or "little", not {bitorder!r}.')
    return bitorder == "big"


def _at(x: Symbol, place: Symbol, axis: int, ndim: int) -> Symbol:
    """The element at `place` in this lane, or zero beyond its end."""
    return x.at(*(place if a == axis else fn.position(a) for a in range(ndim)))


@fused
def _pack(x: Symbol, *, axis: int, ndim: int, big: bool) -> Symbol:
    byte = fn.symbol(np.uint8(0))
    for bit in range(8):
        is_set = _at(x, fn.position(axis) * 8 + bit, axis, ndim).astype(BOOL)
        byte = byte | is_set.astype(UINT8) * np.uint8(1 << (7 - bit if big else bit))
    return byte


@fused
def _unpack(x: Symbol, *, axis: int, ndim: int, big: bool) -> Symbol:
    place = fn.position(axis)
    bit = ((~place if big else place) & 7).astype(UINT8)
    return (_at(x, place >> 3, axis, ndim) >> bit) & 1


def packbits(
    a: ArrayLike, /, axis: SupportsIndex | None = None, bitorder: BitOrder = "big"
) -> RealArray:
    """Whether each integer or bool is nonzero, eight to a uint8. Zeros fill the last byte."""
    x, axis = lanes(atleast_1d(operand(a)), axis)
    if not is_whole(x.dtype):
        raise TypeError(f"packbits takes integers or bools, not {x.dtype}. Compare with 0 first.")
    shape = with_length(x.shape, axis, -(-x.shape[axis] // 8))
    return _pack(x, axis=axis, ndim=x.ndim, big=_is_big(bitorder, "packbits"), shape=shape)


def unpackbits(
    a: ArrayLike,
    /,
    axis: SupportsIndex | None = None,
    count: SupportsIndex | None = None,
    bitorder: BitOrder = "big",
) -> RealArray:
    """The bits of uint8s, each as a uint8: `count` of them, or if it is negative, so many fewer."""
    x, axis = lanes(atleast_1d(operand(a)), axis)
    if x.dtype != UINT8:
        raise TypeError(f"unpackbits takes uint8, not {x.dtype}.")
    bits = 8 * x.shape[axis]
    count = bits if count is None else operator.index(count)
    if count < -bits:
        raise ValueError(f"unpackbits: cannot leave off {-count} of {bits} bits.")
    shape = with_length(x.shape, axis, count + bits if count < 0 else count)
    return _unpack(x, axis=axis, ndim=x.ndim, big=_is_big(bitorder, "unpackbits"), shape=shape)
