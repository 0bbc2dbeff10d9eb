"""NumPy's older functions. They draw from the one stream that `ka.manual_seed` seeds."""

from __future__ import annotations

from typing import cast

from .._array import ArrayLike, RealArray
from .._core import INT64, DTypeLike, Shape, ShapeLike
from ..banks import DeviceLike
from ._generator import Generator
from ._stream import SeedLike, default_stream


def _on(device: DeviceLike) -> Generator:
    return Generator(default_stream(), device)


def _size(shape: tuple[ShapeLike, ...]) -> ShapeLike:
    return shape[0] if len(shape) == 1 else cast(Shape, shape)


def seed(seed: SeedLike = None) -> None:
    """`ka.manual_seed`, for any seed that `default_rng` takes."""
    default_stream().restart(seed)


def random(
    size: ShapeLike | None = None, *, dtype: DTypeLike = None, device: DeviceLike = None
) -> RealArray:
    """Floats spread evenly over [0, 1)."""
    return _on(device).random(size, dtype)


def rand(*shape: ShapeLike, dtype: DTypeLike = None, device: DeviceLike = None) -> RealArray:
    """`random`, with the lengths as separate arguments."""
    return _on(device).random(_size(shape), dtype)


def standard_normal(
    size: ShapeLike | None = None, *, dtype: DTypeLike = None, device: DeviceLike = None
) -> RealArray:
    """Floats from the normal distribution with mean 0 and deviation 1."""
    return _on(device).standard_normal(size, dtype)


def randn(*shape: ShapeLike, dtype: DTypeLike = None, device: DeviceLike = None) -> RealArray:
    """`standard_normal`, with the lengths as separate arguments.

    >>> x = ka.random.randn(2, 3, dtype=ka.float32)
    >>> print(x.shape, x.dtype)
    (2, 3) float32
    """
    return _on(device).standard_normal(_size(shape), dtype)


def uniform(
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats spread evenly over [low, high)."""
    return _on(device).uniform(low, high, size, dtype=dtype)


def normal(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats from the normal distribution with mean `loc` and deviation `scale`."""
    return _on(device).normal(loc, scale, size, dtype=dtype)


def randint(
    low: ArrayLike,
    high: ArrayLike | None = None,
    size: ShapeLike | None = None,
    dtype: DTypeLike = INT64,
    *,
    device: DeviceLike = None,
) -> RealArray:
    """Integers in [low, high), or in [0, low).

    >>> ka.random.seed(0)
    >>> ka.random.randint(1, 7, size=4).tolist()
    [6, 3, 3, 2]
    """
    return _on(device).integers(low, high, size, dtype)


def permutation(x: ArrayLike, *, device: DeviceLike = None) -> RealArray:
    """A copy of `x` shuffled along its first axis; for an integer, a shuffled `arange(x)`."""
    return _on(device).permutation(x)


def shuffle(x: RealArray) -> None:
    """Shuffle the array `x` along its first axis, in place."""
    _on(None).shuffle(x)


def choice(
    a: ArrayLike,
    size: ShapeLike | None = None,
    replace: bool = True,
    p: ArrayLike | None = None,
    *,
    device: DeviceLike = None,
) -> RealArray:
    """Entries of `a`, or of `arange(a)`, drawn with probabilities `p`."""
    return _on(device).choice(a, size, replace, p)
