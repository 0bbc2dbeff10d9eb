"""Random arrays under PyTorch's names, from the stream that `manual_seed` seeds."""

from __future__ import annotations

import math
import operator
from typing import Any

from .. import _ops as xp, random
from .._array import ArrayLike, RealArray, fused
from .._core import (
    FLOAT32,
    INT64,
    UINT64,
    DTypeLike,
    Failure,
    ShapeLike,
    Symbol,
    computed_as,
    functions as fn,
    is_float,
    is_real,
)
from ..banks import DeviceLike

__all__ = [
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randn", "randn_like",
    "randperm",
]  # fmt: skip

_BAD_WEIGHT = Failure(ValueError, "multinomial: a weight is negative, infinite or NaN.")
_TOO_FEW = Failure(ValueError, "multinomial: a row has too few weights above 0 to draw from.")
_BAD_CHANCE = Failure(ValueError, "bernoulli: a probability is outside [0, 1].")


def _lengths(shape: tuple[ShapeLike, ...], size: ShapeLike | None) -> tuple[ShapeLike, ...]:
    if shape and size is not None:
        raise TypeError(f"Give the shape once, not as both {shape} and size={size}.")
    return shape if size is None else (size,)


def rand(
    *shape: ShapeLike,
    size: ShapeLike | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Floats spread evenly over [0, 1), float32 by default."""
    values = random.rand(
        *_lengths(shape, size), dtype=FLOAT32 if dtype is None else dtype, device=device
    )
    return values.requires_grad_(requires_grad)


def randn(
    *shape: ShapeLike,
    size: ShapeLike | None = None,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Floats from the standard normal distribution, float32 by default.

    >>> x = ka.randn(2, 3)
    >>> print(x.shape, x.dtype)
    (2, 3) float32
    """
    values = random.randn(
        *_lengths(shape, size), dtype=FLOAT32 if dtype is None else dtype, device=device
    )
    return values.requires_grad_(requires_grad)


def normal(
    mean: ArrayLike = 0.0,
    std: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Normal draws, like `mean` or `std` if one is an array, and otherwise float32.

    No gradient reaches `mean` or `std`; `distributions.Normal.rsample` gives one.
    """
    mean, std = (x.detach() if isinstance(x, RealArray) else x for x in (mean, std))
    arrays = [x for x in (mean, std) if isinstance(x, RealArray)]
    if dtype is None:
        dtype = next((x.dtype for x in arrays if is_float(x.dtype)), FLOAT32)
    device = device or (arrays[0].device if arrays else None)
    values = random.normal(mean, std, size, dtype=dtype, device=device)
    return values.requires_grad_(requires_grad)


def _like(x: RealArray, dtype: DTypeLike, device: DeviceLike) -> dict[str, Any]:
    return {"dtype": x.dtype if dtype is None else dtype, "device": device or x.device}


def rand_like(
    input: ArrayLike,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """`rand` with the shape, dtype and device of `input`."""
    x = xp.operand(input)
    return rand(x.shape, **_like(x, dtype, device), requires_grad=requires_grad)


def randn_like(
    input: ArrayLike,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """`randn` with the shape, dtype and device of `input`."""
    x = xp.operand(input)
    return randn(x.shape, **_like(x, dtype, device), requires_grad=requires_grad)


def randint(
    low: int = 0,
    high: int | tuple[int, ...] | list[int] | None = None,
    size: tuple[int, ...] | list[int] | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Integers in [low, high): `randint(high, size)` or `randint(low, high, size)`."""
    if size is None and isinstance(high, (tuple, list)):
        high, size = None, high
    if size is None:
        raise TypeError("randint needs a size, as in randint(10, (3,)) or randint(1, 7, (3,)).")
    whole = dtype is not None and not is_float(xp.dtype(dtype))
    values = random.randint(low, high, size, dtype if whole else INT64, device=device)
    return values if dtype is None else values.astype(dtype, copy=False)


def randperm(n: int, *, dtype: DTypeLike = None, device: DeviceLike = None) -> RealArray:
    """The integers below `n`, in random order."""
    if operator.index(n) < 0:
        raise ValueError(f"randperm: n must not be negative, but it is {n}.")
    order = random.permutation(operator.index(n), device=device)
    return order if dtype is None else order.astype(dtype, copy=False)


@fused
def _bernoulli(p: Symbol, *key: Symbol) -> Symbol:
    chance = fn.checked(p, (p >= 0) & (p <= 1), _BAD_CHANCE)
    return (random.fraction(random.words(*key)[0]) < chance).astype(p.dtype)


def bernoulli(input: ArrayLike) -> RealArray:
    """Ones with these probabilities and otherwise zeros, in the same dtype."""
    p = xp.operand(input)
    if not is_float(p.dtype):
        raise TypeError(f"bernoulli: the probabilities must be floats, not {p.dtype}.")
    return _bernoulli.raw(p, *random.default_stream().next_key())


def _weight(weight: Symbol) -> Symbol:
    weight = weight.astype(computed_as(weight.dtype) if is_float(weight.dtype) else FLOAT32)
    return fn.checked(weight, (weight >= 0) & (weight < math.inf), _BAD_WEIGHT)


@fused
def _speeds(weight: Symbol, *key: Symbol) -> Symbol:
    """A race of exponential times with the weights as rates. Its order is a draw of them all."""
    share = (random.words(*key)[0].astype(FLOAT32) + 0.5) * 2.0**-32
    time = -fn.log1p(-fn.minimum(share, 1 - 2.0**-24))
    return fn.log(_weight(weight)) - fn.log(time)


@fused
def _finishers(place: Symbol, speed: Symbol) -> Symbol:
    return fn.checked(place, speed != -math.inf, _TOO_FEW)


@fused
def _whole_weights(weight: Symbol, largest: Symbol, scale: Symbol) -> Symbol:
    """Integers, whose running sum is exact, so that a weight of zero is never drawn."""
    weight = _weight(weight)
    largest = fn.checked(largest.astype(weight.dtype), largest != 0, _TOO_FEW)
    return fn.ceil(weight / largest * scale).astype(INT64)


@fused
def _search(edges: Symbol, length: Symbol, *key: Symbol, bits: int) -> Symbol:
    """How many of a row's running sums are at most a random fraction of the last."""
    row = fn.position(0)
    total = edges.at(row, length - 1).astype(UINT64)
    high, low = (word.astype(UINT64) for word in random.words(*key))
    upper, lower = total >> 32, total & (2**32 - 1)
    target = (high * upper + ((high * lower) >> 32) + ((low * upper) >> 32)).astype(INT64)
    found = row * 0
    for bit in reversed(range(bits)):
        further = found + 2**bit
        passed = (further < length) & (edges.at(row, further - 1) <= target)
        found = fn.where(passed, further, found)
    return found


def multinomial(input: ArrayLike, num_samples: int, replacement: bool = False) -> RealArray:
    """For each row of weights, `num_samples` positions drawn in proportion to them.

    >>> ka.multinomial(ka.asarray([[0.0, 5.0], [2.0, 0.0]]), 3, replacement=True).tolist()
    [[1, 1, 1], [0, 0, 0]]

    Rows lie along the last axis, and need not sum to one. On a device nothing waits, and bad
    weights raise `ValueError` when the result is read. `random.multinomial` is NumPy's function,
    which gives counts.
    """
    weights, count = xp.operand(input).detach(), operator.index(num_samples)
    if not is_real(weights.dtype):
        raise TypeError(f"multinomial: the weights must be real, not {weights.dtype}.")
    if not weights.ndim or not (length := weights.shape[-1]):
        raise ValueError(f"multinomial: shape {weights.shape} has no last axis to draw from.")
    if count < 1:
        raise ValueError(f"multinomial: num_samples must be positive, not {count}.")
    if count > length and not replacement:
        raise ValueError(f"multinomial: cannot draw {count} of {length} without replacement.")
    key = random.default_stream().next_key()
    if count == 1 or not replacement:
        speeds, places = xp.topk(_speeds(weights, *key), count)
        return _finishers(places, speeds)
    rows, bits = weights.reshape(-1, length), length.bit_length()
    whole = _whole_weights(rows, rows.max(1, keepdims=True), 2.0 ** (62 - bits))
    edges, shape = xp.cumulative_sum(whole, axis=1), (len(rows), count)
    drawn = _search(edges, length, *key, bits=bits, shape=shape, order=(0, 1))
    return drawn.reshape(*weights.shape[:-1], count)
