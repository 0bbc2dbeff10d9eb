"""Arrays that lie in files: mapped where they can be, else inflated first."""

import gzip
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._core.npy import MAX_INFLATION, Header
from ._cache import cached_file
from ._errors import Malformed, bad_file

#: Compressed arrays up to this size are inflated into memory, and larger ones to the disk cache.
MAX_INFLATED_IN_MEMORY = 64 * 2**20
_PIECE_BYTES = 2**20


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
