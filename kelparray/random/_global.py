"""NumPy's older functions. They draw from the one stream that `ka.manual_seed` seeds."""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from typing import SupportsIndex, cast

from .._array import ArrayLike, RealArray
from .._core import INT64, DTypeLike, Shape, ShapeLike
from ..banks import DeviceLike
from ._generator import FIRST_COUNT, Generator, default_rng
from ._stream import SeedLike, default_stream


def on(device: DeviceLike) -> Generator:
    """The shared stream as a Generator."""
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
    return on(device).random(size, dtype)


random_sample = ranf = sample = random


def rand(*shape: ShapeLike, dtype: DTypeLike = None, device: DeviceLike = None) -> RealArray:
    """`random`, with the lengths as separate arguments."""
    return on(device).random(_size(shape), dtype)


def standard_normal(
    size: ShapeLike | None = None, *, dtype: DTypeLike = None, device: DeviceLike = None
) -> RealArray:
    """Floats from the normal distribution with mean 0 and deviation 1."""
    return on(device).standard_normal(size, dtype)


def randn(*shape: ShapeLike, dtype: DTypeLike = None, device: DeviceLike = None) -> RealArray:
    """`standard_normal`, with the lengths as separate arguments.

    >>> x = ka.random.randn(2, 3, dtype=ka.float32)
    >>> print(x.shape, x.dtype)
    (2, 3) float32
    """
    return on(device).standard_normal(_size(shape), dtype)


def uniform(
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats spread evenly over [low, high)."""
    return on(device).uniform(low, high, size, dtype=dtype)


def normal(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats from the normal distribution with mean `loc` and deviation `scale`."""
    return on(device).normal(loc, scale, size, dtype=dtype)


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
    return on(device).integers(low, high, size, dtype)


def random_integers(
    low: ArrayLike,
    high: ArrayLike | None = None,
    size: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> RealArray:
    """Integers in [low, high], or in [1, low]."""
    low, high = (1, low) if high is None else (low, high)
    return on(device).integers(low, high, size, endpoint=True)


def permutation(x: ArrayLike, *, device: DeviceLike = None) -> RealArray:
    """A copy of `x` shuffled along its first axis; for an integer, a shuffled `arange(x)`."""
    return on(device).permutation(x)


def shuffle(x: RealArray) -> None:
    """Shuffle the array `x` along its first axis, in place."""
    on(None).shuffle(x)


def choice(
    a: ArrayLike,
    size: ShapeLike | None = None,
    replace: bool = True,
    p: ArrayLike | None = None,
    *,
    device: DeviceLike = None,
) -> RealArray:
    """Entries of `a`, or of `arange(a)`, drawn with probabilities `p`."""
    return on(device).choice(a, size, replace, p)


def bytes(length: SupportsIndex) -> builtins.bytes:
    """Random bytes, which are no good as secrets. They are made on the host."""
    return on(None).bytes(length)


def get_state() -> dict[str, int]:
    """The position in the shared stream, for `set_state`."""
    return on(None).state


def set_state(state: Mapping[str, int]) -> None:
    """Go back to a position that `get_state` gave."""
    on(None).state = state


class RandomState(Generator):
    """A Generator that also has NumPy's older names. Its numbers are not NumPy's.

    >>> ka.random.RandomState(0).randint(10, size=4).tolist()  # As default_rng(0).integers
    [1, 4, 0, 0]
    """

    __module__ = "kelparray.random"

    def __init__(self, seed: SeedLike = None, device: DeviceLike = None) -> None:
        super().__init__(default_rng(seed)._stream, device)

    def seed(self, seed: SeedLike = None) -> None:
        """Start again, as `RandomState(seed)` would."""
        self._stream.restart(seed, FIRST_COUNT)

    def get_state(self) -> dict[str, int]:
        """The position in the stream, for `set_state`."""
        return self.state

    def set_state(self, state: Mapping[str, int]) -> None:
        """Go back to a position that `get_state` gave."""
        self.state = state

    def random_sample(self, size: ShapeLike | None = None, *, dtype: DTypeLike = None) -> RealArray:
        """Floats spread evenly over [0, 1)."""
        return self.random(size, dtype)

    def rand(self, *shape: ShapeLike, dtype: DTypeLike = None) -> RealArray:
        """`random`, with the lengths as separate arguments."""
        return self.random(_size(shape), dtype)

    def randn(self, *shape: ShapeLike, dtype: DTypeLike = None) -> RealArray:
        """`standard_normal`, with the lengths as separate arguments."""
        return self.standard_normal(_size(shape), dtype)

    def randint(
        self,
        low: ArrayLike,
        high: ArrayLike | None = None,
        size: ShapeLike | None = None,
        dtype: DTypeLike = INT64,
    ) -> RealArray:
        """Integers in [low, high), or in [0, low)."""
        return self.integers(low, high, size, dtype)

    def random_integers(
        self, low: ArrayLike, high: ArrayLike | None = None, size: ShapeLike | None = None
    ) -> RealArray:
        """Integers in [low, high], or in [1, low]."""
        low, high = (1, low) if high is None else (low, high)
        return self.integers(low, high, size, endpoint=True)
