"""Arrays that lie in files: mapped where they can be, else inflated first."""

import gzip
import math
import os
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from ._cache import cached_file
from ._errors import Malformed, bad_file

#: Deflate cannot expand by more than this, so a header that claims more is false.
MAX_INFLATION = 1032
#: What a damaged gzip or zip stream raises.
STREAM_ERRORS = (Malformed, EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile)
#: Compressed arrays up to this size are inflated into memory, and larger ones to the disk cache.
MAX_INFLATED_IN_MEMORY = 64 * 2**20
_PIECE_BYTES = 2**20


@dataclass(frozen=True)
class Header:
    """How an array's bytes are to be read."""

    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"] = "C"

    def __post_init__(self) -> None:
        # Zero lengths are left out: NumPy refuses such a shape even if it holds nothing.
        extent = math.prod(length or 1 for length in self.shape) * max(self.dtype.itemsize, 8)
        if len(self.shape) > 32 or extent >= 2**62:
            raise Malformed(f"the header claims an absurd shape, {self.shape}.")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def over(self, buffer: Any) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, buffer, order=self.order)

    def check_size(self, available: int) -> None:
        """Refuse data of another length than the header gives."""
        if available == self.nbytes:
            return
        problem = (
            f"the header gives {self.dtype} data of shape {self.shape}, {self.nbytes:,} bytes, "
            f"but {available:,} bytes follow it."
        )
        if 0 <= available < self.nbytes and self.shape and self.order == "C":
            record = available // (self.nbytes // self.shape[0])
            raise Malformed(f"{problem} The file is truncated at record {record}, or corrupt.")
        raise Malformed(f"{problem} The file is truncated or corrupt.")


class InMemory:
    """An array that is already there."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array


class InFile:
    """An array mapped from a file. It pickles as its path, and takes no anonymous memory."""

    def __init__(self, path: str | Path, offset: int, header: Header) -> None:
        self._path = os.path.abspath(path)
        self._offset = offset
        self._header = header

    @cached_property
    def array(self) -> np.ndarray:
        nbytes = self._header.nbytes
        if nbytes == 0:
            return self._header.over(b"")
        if os.path.getsize(self._path) < self._offset + nbytes:
            raise bad_file(self._path, "the file has shrunk since it was opened.")
        return self._header.over(np.memmap(self._path, np.uint8, "r", self._offset, (nbytes,)))

    def __reduce__(self) -> tuple[Any, ...]:
        return InFile, (self._path, self._offset, self._header)


Stored = InMemory | InFile


def inflate(stream: IO[bytes] | gzip.GzipFile, header: Header, path: str, member: str) -> Stored:
    """The rest of a compressed stream from the file `path`, as an array."""
    status = os.stat(path)
    if header.nbytes > status.st_size * MAX_INFLATION:
        raise Malformed(
            f"the header claims shape {header.shape}, {header.nbytes:,} bytes, which a "
            f"compressed file of {status.st_size:,} bytes cannot hold."
        )
    if header.nbytes <= MAX_INFLATED_IN_MEMORY:
        data = bytearray()
        for piece in _pieces(stream, header):
            data += piece
        return InMemory(header.over(data))

    def build(temporary: Path) -> None:
        try:
            with open(temporary, "wb") as file:
                file.writelines(_pieces(stream, header))
        except gzip.BadGzipFile as error:  # An OSError, but not the cache folder's fault.
            raise Malformed(str(error)) from error

    times = (status.st_mtime_ns, status.st_ctime_ns)
    identity = ("inflated", os.path.realpath(path), member, status.st_size, times)
    return InFile(cached_file(identity, header.nbytes, build), 0, header)


def _pieces(stream: IO[bytes] | gzip.GzipFile, header: Header) -> Iterator[bytes]:
    done = 0
    try:
        # Reading to the very end makes the stream verify its checksum.
        while piece := stream.read1(_PIECE_BYTES):  # type: ignore[union-attr]
            done += len(piece)
            if done > header.nbytes:
                raise Malformed(f"there is more data than the header's shape, {header.shape}.")
            yield piece
    except EOFError:
        header.check_size(done)
        raise
    header.check_size(done)
