"""Arrays that are made from a few numbers, or drawn at random.

A node's `seed` is accepted, but the numbers come from the stream that `manual_seed` sets.
"""

import math
from typing import Any

import numpy as np

import kelparray as ka

from ..._array import RealArray, fused
from ..._core import FLOAT32, DType, Symbol, computed_as, functions as fn, is_float
from ..._ops import dtype_on
from ...banks import find_bank
from .._dtypes import CODES, FLOAT, dtype_of
from .._table import Setting, Shaped, operator
from .shared import like, part, positions


def _dtype(code: int | None, other: Shaped) -> DType:
    return dtype_of(code) if code else dtype_on(find_bank(None), None, other.dtype)


@operator("ConstantOfShape", grows=True)
def constant_of_shape(shape: list[int], *, value: np.ndarray | None = None) -> RealArray:
    """One value, repeated."""
    value = np.zeros((), FLOAT32) if value is None else value.reshape(())
    dtype = _dtype(None, value)
    return ka.full(tuple(shape), value.astype(dtype)[()], dtype)


@fused
def _steps(start: Symbol, delta: Symbol, *, dtype: DType) -> Symbol:
    return (start + fn.position(0).astype(start.dtype) * delta).astype(dtype)


@operator("Range", grows=True)
def steps(
    start: np.ndarray, limit: np.ndarray, delta: np.ndarray, *, stash_type: int = FLOAT
) -> RealArray:
    """Evenly spaced numbers."""
    dtype = _dtype(None, start)
    first, last, step = (x.item() for x in (start, limit, delta))
    if not step:
        raise ValueError("Range: the step is zero.")
    count = math.ceil((last - first) / step) if is_float(dtype) else -((first - last) // step)
    number = computed_as(dtype).type
    return _steps(number(first), number(step), dtype=dtype, shape=(max(count, 0),))


@operator("EyeLike", grows=True)
def eye_like(x: Shaped, *, dtype: int | None = None, k: int = 0) -> RealArray:
    """Ones on a diagonal."""
    rows, columns = x.shape
    return ka.eye(rows, columns, k, _dtype(dtype, x))


@operator("OneHot", grows=True)
def one_hot(indices: RealArray, depth: int, values: RealArray, *, axis: int = -1) -> RealArray:
    """The second value at each index along a new axis, and the first elsewhere."""
    chosen = ka.expand_dims(indices.astype(ka.int64, copy=False), axis)
    hot = ka.where(chosen < 0, chosen + depth, chosen) == positions(depth, axis, chosen.ndim)
    return ka.where(hot, part(values, 0, 1), part(values, 0, 0))


@operator("RandomNormal", impure=True)
def normal(
    *, shape: list[int], dtype: int = FLOAT, mean: float = 0, scale: float = 1, seed: float = 0
) -> RealArray:
    """Normal numbers."""
    drawn = ka.randn(tuple(shape), dtype=computed_as(dtype_of(dtype)))
    return (drawn * scale + mean).astype(dtype_of(dtype), copy=False)


@operator("RandomUniform", impure=True)
def uniform(
    *, shape: list[int], dtype: int = FLOAT, low: float = 0, high: float = 1, seed: float = 0
) -> RealArray:
    """Uniform numbers."""
    drawn = ka.rand(tuple(shape), dtype=computed_as(dtype_of(dtype)))
    return (drawn * (high - low) + low).astype(dtype_of(dtype), copy=False)


@operator("RandomNormalLike", impure=True)
def normal_like(
    x: Shaped, *, dtype: int = 0, mean: float = 0, scale: float = 1, seed: float = 0
) -> RealArray:
    """Normal numbers in the shape of `x`."""
    return normal(shape=list(x.shape), dtype=dtype or CODES[x.dtype.name], mean=mean, scale=scale)


@operator("RandomUniformLike", impure=True)
def uniform_like(
    x: Shaped, *, dtype: int = 0, low: float = 0, high: float = 1, seed: float = 0
) -> RealArray:
    """Uniform numbers in the shape of `x`."""
    return uniform(shape=list(x.shape), dtype=dtype or CODES[x.dtype.name], low=low, high=high)


@operator("Bernoulli", impure=True)
def bernoulli(chances: RealArray, *, dtype: int | None = None, seed: float = 0) -> RealArray:
    """Ones with the given chances."""
    drawn = ka.rand(chances.shape, dtype=computed_as(chances.dtype))
    return (drawn < chances).astype(_dtype(dtype, chances))


@operator("Multinomial", impure=True)
def multinomial(
    logits: RealArray, *, dtype: int = CODES["int32"], sample_size: int = 1, seed: float = 0
) -> RealArray:
    """Classes drawn for each row of unnormalised log-probabilities."""
    chances = ka.softmax(logits.detach().astype(FLOAT32), 1)
    return ka.multinomial(chances, sample_size, replacement=True).astype(dtype_of(dtype))


@operator("Dropout", gives=2, impure=True)
def dropout(
    x: RealArray,
    ratio: Setting | None = None,
    training_mode: int | None = None,
    *,
    seed: int = 0,
    outputs: int,
    version: int,
) -> tuple[RealArray, ...]:
    """`x`, and which elements were kept. Only the graph can switch it on."""
    if not training_mode:
        mask_dtype = ka.bool if version >= 10 else x.dtype
        return (x, ka.ones(x.shape, mask_dtype)) if outputs > 1 else (x,)
    share: Any = 0.5 if ratio is None else ratio
    kept = ka.rand(x.shape, dtype=FLOAT32) >= share
    return like(ka.where(kept, x / (1 - share), 0), x), kept
