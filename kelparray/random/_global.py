"""NumPy's older functions. They draw from the one stream that `ka.manual_seed` seeds."""

from typing import Any

from .._array import RealArray
from .._core import INT64
from ._generator import Generator
from ._stream import default_stream


def _on(device: Any) -> Generator:
    return Generator(default_stream(), device)


def seed(seed: Any = None) -> None:
    """`ka.manual_seed`, for any seed that `default_rng` takes."""
    default_stream().restart(seed)


def random(size: Any = None, *, dtype: Any = None, device: Any = None) -> RealArray:
    """Floats spread evenly over [0, 1)."""
    return _on(device).random(size, dtype)


def rand(*shape: Any, dtype: Any = None, device: Any = None) -> RealArray:
    """`random`, with the lengths as separate arguments."""
    return _on(device).random(shape[0] if len(shape) == 1 else shape, dtype)


def standard_normal(size: Any = None, *, dtype: Any = None, device: Any = None) -> RealArray:
    """Floats from the normal distribution with mean 0 and deviation 1."""
    return _on(device).standard_normal(size, dtype)


def randn(*shape: Any, dtype: Any = None, device: Any = None) -> RealArray:
    """`standard_normal`, with the lengths as separate arguments."""
    return _on(device).standard_normal(shape[0] if len(shape) == 1 else shape, dtype)


def uniform(
    low: Any = 0.0, high: Any = 1.0, size: Any = None, *, dtype: Any = None, device: Any = None
) -> RealArray:
    """Floats spread evenly over [low, high)."""
    return _on(device).uniform(low, high, size, dtype=dtype)


def normal(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, *, dtype: Any = None, device: Any = None
) -> RealArray:
    """Floats from the normal distribution with mean `loc` and deviation `scale`."""
    return _on(device).normal(loc, scale, size, dtype=dtype)


def randint(
    low: Any, high: Any = None, size: Any = None, dtype: Any = INT64, *, device: Any = None
) -> RealArray:
    """Integers in [low, high), or in [0, low)."""
    return _on(device).integers(low, high, size, dtype)


def permutation(x: Any, *, device: Any = None) -> RealArray:
    """A copy of `x` shuffled along its first axis; for an integer, a shuffled `arange(x)`."""
    return _on(device).permutation(x)


def shuffle(x: RealArray) -> None:
    """Shuffle the array `x` along its first axis, in place."""
    _on(None).shuffle(x)


def choice(
    a: Any, size: Any = None, replace: bool = True, p: Any = None, *, device: Any = None
) -> RealArray:
    """Entries of `a`, or of `arange(a)`, drawn with probabilities `p`."""
    return _on(device).choice(a, size, replace, p)
