"""Arrays from text, raw bytes and iterators, and to text. NumPy parses, and one upload follows."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from .._array import ArrayLike, RealArray
from .._core import DTypeLike, PathLike, as_dtype
from .._ops import asarray, device_for, downloaded, dtype_on
from .._runtime import refuse_replay
from ..banks import DeviceLike, find_bank

if TYPE_CHECKING:
    import array
    import mmap

__all__ = ["frombuffer", "fromfile", "fromiter", "fromstring", "genfromtxt", "loadtxt", "savetxt"]

Lines = PathLike | Iterable[str] | Iterable[bytes]


def _checked(dtype: DTypeLike, device: DeviceLike) -> Any:
    """`dtype`, refused before any input is used up if the device cannot hold it."""
    dtype_on(find_bank(device), None if dtype is float or dtype is complex else dtype)
    return dtype


def _uploaded(values: np.ndarray, device: DeviceLike) -> RealArray:
    """Python's `float` is the device's default float. Any wider dtype was refused by now."""
    return asarray(values, dtype_on(find_bank(device), None, as_dtype(values.dtype)), device=device)


def _uses_file(name: str) -> None:
    refuse_replay(f"uses a file ({name}). Do that outside the function")


def frombuffer(
    buffer: bytes | bytearray | memoryview | array.array[Any] | mmap.mmap | np.ndarray,
    dtype: DTypeLike = float,
    count: int = -1,
    offset: int = 0,
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
) -> RealArray:
    """A vector of `count` elements, or all, from byte `offset` on. On the host it shares them."""
    device = device_for(device, like)
    return _uploaded(np.frombuffer(buffer, _checked(dtype, device), count, offset), device)


def fromiter(
    iter: Iterable[object],
    dtype: DTypeLike,
    count: int = -1,
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
) -> RealArray:
    """A vector of the first `count` numbers of an iterable, or of all."""
    device = device_for(device, like)
    base = np.dtype(dtype).base if np.dtype(dtype).shape else dtype  # Items may be rows.
    _checked(base, device)
    return _uploaded(np.fromiter(iter, dtype, count), device)


def fromfile(
    file: PathLike | IO[bytes],
    dtype: DTypeLike = float,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
) -> RealArray:
    """A vector from a file of raw elements, or of text if there is a separator."""
    device = device_for(device, like)
    _uses_file("fromfile")
    return _uploaded(np.fromfile(file, _checked(dtype, device), count, sep, offset), device)


def fromstring(
    string: str | bytes,
    dtype: DTypeLike = float,
    count: int = -1,
    *,
    sep: str,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
) -> RealArray:
    """A vector from text with `sep` between the numbers."""
    device = device_for(device, like)
    return _uploaded(np.fromstring(string, _checked(dtype, device), count, sep=sep), device)


def loadtxt(
    fname: Lines,
    dtype: DTypeLike = float,
    *args: Any,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
    **options: Any,
) -> RealArray:
    """A table of numbers from a text file or from lines. It takes `numpy.loadtxt`'s options.

    >>> ka.loadtxt(["1,2", "3,4"], delimiter=",").tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """
    device = device_for(device, like)
    _uses_file("loadtxt")
    return _uploaded(np.loadtxt(fname, _checked(dtype, device), *args, **options), device)


def genfromtxt(
    fname: Lines,
    dtype: DTypeLike = float,
    *args: Any,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
    **options: Any,
) -> RealArray:
    """Like `loadtxt`, but it fills in missing values. It takes `numpy.genfromtxt`'s options.

    The columns must have one dtype, and no names.
    """
    device = device_for(device, like)
    _uses_file("genfromtxt")
    values = np.genfromtxt(fname, _checked(dtype, device), *args, **options)
    if isinstance(values, list) or values.dtype.names:
        raise TypeError(
            "genfromtxt: an array has one dtype, and no named columns. Give one dtype, and "
            "skip_header= in place of names=."
        )
    return _uploaded(values, device)


def savetxt(
    fname: PathLike | IO[str] | IO[bytes], X: ArrayLike, *args: Any, **options: Any
) -> None:
    """Write a vector or matrix as text. It takes `numpy.savetxt`'s options."""
    _uses_file("savetxt")
    values = np.asarray(downloaded(X))
    # NumPy empties the file before it looks at the shape and the format.
    np.savetxt(io.StringIO(), values[:1] if values.ndim else values, *args, **options)
    np.savetxt(fname, values, *args, **options)
