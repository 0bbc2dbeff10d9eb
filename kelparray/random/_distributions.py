"""Uniforms, normals, integers and orders as kernels. The last arguments are a stream's key."""

import math
from typing import Any

import numpy as np

from .._array import fused
from .._core import FLOAT32, INT64, UINT64, DType, Symbol, computed_as, functions as fn, is_widened
from ._bits import exactly, quarter_sine
from ._stream import fraction, words

_LOW_WORD = 2**32 - 1


def _unit(key: tuple[Symbol, ...], dtype: DType) -> Symbol:
    """A value in [0, 1) with as many bits as `dtype` holds. Narrower dtypes keep the top ones."""
    high, low = words(*key)
    if is_widened(dtype):
        digits = np.finfo(dtype).nmant + 1
        return (exactly(high >> 32 - digits, FLOAT32) * 2.0**-digits).astype(dtype)
    if dtype == FLOAT32:
        return fraction(high)
    return exactly(high >> 5, dtype) * 2.0**-27 + exactly(low >> 6, dtype) * 2.0**-53


@fused
def random(*key: Symbol, dtype: DType) -> Symbol:
    return _unit(key, dtype)


@fused
def uniform(low: Symbol, high: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    working = computed_as(dtype)
    low, high = low.astype(working), high.astype(working)
    # copysign changes no value. It stops a compiler from merging the product and the sum into
    # one operation, which would round otherwise than the host does.
    offset = (high - low) * _unit(key, working)
    value = (low + fn.copysign(offset, high - low)).astype(dtype)
    return fn.where(value == high.astype(dtype), low.astype(dtype), value)


def _gaussian(key: tuple[Symbol, ...], dtype: DType) -> Symbol:
    """The Box-Muller transform. The radius has 40 bits, so the tails reach 7.5 deviations."""
    first, second = words(*key)
    rest = exactly(((first & 0xFF) << 8) | (second & 0xFF), dtype)
    level = exactly(first >> 8, dtype) * 2.0**-24 + (rest + 0.5) * 2.0**-40
    turn = (exactly(second >> 8, dtype) - (2**23 - 0.5)) * 2.0**-23
    return fn.sqrt(-2 * fn.log(level)) * quarter_sine(turn)


@fused
def standard_normal(*key: Symbol, dtype: DType) -> Symbol:
    return _gaussian(key, computed_as(dtype)).astype(dtype)


@fused
def normal(loc: Symbol, scale: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    working = computed_as(dtype)
    return (loc.astype(working) + scale.astype(working) * _gaussian(key, working)).astype(dtype)


def _up_to(largest: Symbol, key: tuple[Symbol, ...], wide: bool) -> Symbol:
    """A uint64 from 0 to `largest`: the whole part of a random fraction times the range.

    The fraction has 64 bits, or 128 if `wide`: at least 32 more than the range, so no value is
    likelier than another by more than one part in 2**32.
    """
    digits = list(words(*key))
    if wide:
        digits += words(*key, at=~fn.position())
    carry: Any = np.uint64(0)
    for digit in reversed(digits):
        digit = digit.astype(UINT64)
        below = (digit * (largest & _LOW_WORD) + digit + (carry & _LOW_WORD)) >> 32
        carry = below + digit * (largest >> 32) + (carry >> 32) if wide else below
    return carry


@fused
def integers(
    low: Symbol, high: Symbol, *key: Symbol, dtype: DType, endpoint: bool, wide: bool
) -> Symbol:
    # Unsigned arithmetic wraps, so it serves for negative bounds too.
    low, high = low.astype(UINT64), high.astype(UINT64)
    return (low + _up_to(high - low if endpoint else high - low - 1, key, wide)).astype(dtype)


@fused
def sort_keys(*key: Symbol) -> Symbol:
    """64 random bits. Sorting by them shuffles."""
    high, low = words(*key)
    return (high.astype(UINT64) << 32) | low.astype(UINT64)


@fused
def whole_weights(p: Symbol) -> Symbol:
    """Probabilities as integers, whose running sum is exact and so the same on every bank."""
    return fn.ceil(p.astype(np.result_type(p.dtype, FLOAT32)) * 2.0**60).astype(INT64)


@fused
def arrival_times(weights: Symbol, *key: Symbol) -> Symbol:
    """Exponential times with the weights as rates. Their order is a draw without replacement."""
    high, _ = words(*key)
    time = -fn.log1p(-fn.minimum((high.astype(FLOAT32) + 0.5) * 2.0**-32, 1 - 2.0**-24))
    return fn.where(weights > 0, time / (weights.astype(FLOAT32) * 2.0**-60), math.inf)


@fused
def first_places(values: Symbol, order: Symbol, beyond: Symbol) -> Symbol:
    """For a stable sort's values and order: each new value's old place, and `beyond` for others."""
    index = fn.position(0)
    return fn.where((index > 0) & (values == values.at(index - 1)), beyond, order)
