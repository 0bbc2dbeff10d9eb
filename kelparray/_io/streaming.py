"""Moving an array between a file and its bank a chunk at a time."""

import sys
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from .._array import RealArray, new_array
from .._core import BOOL, NARROWED, DType, Malformed, Shape, dense_layout
from .._runtime import transfer
from ..banks import Bank

CHUNK_BYTES = 8 * 2**20  # How much of an array the host holds at once.


def allocate_for_file(bank: Bank, dtype: DType, shape: Shape, fortran: bool = False) -> RealArray:
    """An uninitialised array whose memory is in the order of the file's."""
    if dtype in NARROWED and not bank.has_float64:
        raise TypeError(
            f'it holds {dtype}, which {bank.name} does not have. Load it with device="cpu", and '
            f"convert with .astype(ka.{NARROWED[dtype]})."
        )
    order = tuple(reversed(range(len(shape)))) if fortran else None
    return new_array(bank, dense_layout(dtype, shape, order))


def fill_from(
    stream: IO[bytes],
    target: RealArray,
    stored: DType,
    decode: Callable[[np.ndarray], np.ndarray] | None = None,
) -> None:
    """Fill a new array with elements of dtype `stored`, passed through `decode` if there is one."""
    step = max(1, CHUNK_BYTES // target.itemsize)
    for start in range(0, target.size, step):
        length = min(step, target.size - start)
        data = stream.read(length * stored.itemsize)
        if len(data) < length * stored.itemsize:
            raise Malformed(f"the data is truncated, short of shape {target.shape}.")
        values = np.frombuffer(data, stored)
        if stored == BOOL:
            values = values.view(np.uint8) != 0  # Kernels count on 0 and 1.
        part = RealArray(target._storage, dense_layout(target.dtype, (length,)).at(start), start)
        transfer.write(part, values if decode is None else decode(values))


def write_to(stream: IO[bytes], x: RealArray) -> None:
    """Write the elements of an array in C order, little-endian."""
    for part in _chunks(x.detach()):
        stream.write(little_endian(part).reshape(-1).view(np.uint8).data)


def little_endian(x: RealArray) -> np.ndarray:
    """The elements on the host as files keep them."""
    values = x.numpy()
    dtype = values.dtype
    if sys.byteorder == "big" or not dtype.isnative:
        dtype = dtype.newbyteorder("<")
    return np.asarray(values, dtype, order="C")


def _chunks(x: RealArray) -> Iterator[RealArray]:
    if x.nbytes <= CHUNK_BYTES or x.size == 1:
        yield x
    elif rows := CHUNK_BYTES // (x.nbytes // len(x)):
        for start in range(0, len(x), rows):
            yield x[start : start + rows]
    else:
        for row in range(len(x)):
            yield from _chunks(x[row, ...])
