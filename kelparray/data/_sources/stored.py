"""Arrays that lie in files: mapped where they can be, else inflated first."""

import gzip
import mmap
import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self

import numpy as np

from ..._core import MAX_INFLATION, Header
from .._errors import Malformed, bad_file
from .cache import cached_file

#: Compressed arrays up to this size are inflated into memory, and larger ones to the disk cache.
MAX_INFLATED_IN_MEMORY = 64 * 2**20
_PIECE_BYTES = 2**20


class InMemory:
    """An array that is already there."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def check(self) -> None:
        """There is no file that could have changed."""


class InFile:
    """An array mapped from a file. It pickles as its path, and takes no anonymous memory."""

    def __init__(self, path: str | Path, offset: int, header: Header, prefix: bytes = b"") -> None:
        """`prefix` is what lies just before the data and describes it."""
        self._path = os.path.abspath(path)
        self._offset = offset
        self._header = header
        self._prefix = prefix

    @classmethod
    def of(cls, file: IO[bytes], path: str | Path, start: int, offset: int, header: Header) -> Self:
        """Map the very file that `header` was read from, between `start` and `offset`."""
        file.seek(start)
        stored = cls(path, offset, header, file.read(offset - start))
        stored._mapping = _mapped(file)
        return stored

    @cached_property
    def _mapping(self) -> mmap.mmap | None:
        with open(self._path, "rb") as file:
            return _mapped(file)

    @cached_property
    def array(self) -> np.ndarray:
        if self._header.nbytes == 0:
            return self._header.over(b"")
        self.check()
        return self._header.over(np.frombuffer(self._mapping, np.uint8, -1, self._offset))  # type: ignore[arg-type]

    def check(self) -> None:
        """Refuse a file that was written over with another shape or dtype."""
        if self._header.nbytes == 0:
            return
        mapping, end = self._mapping, self._offset + self._header.nbytes
        # Touching a mapping past the end of its file would kill the process.
        if mapping is None or min(len(mapping), mapping.size()) < end:
            raise bad_file(self._path, "the file has shrunk since it was opened. Open it again.")
        if mapping[self._offset - len(self._prefix) : self._offset] != self._prefix:
            raise bad_file(self._path, "the file has changed since it was opened. Open it again.")

    def __reduce__(self) -> tuple[Any, ...]:
        return InFile, (self._path, self._offset, self._header, self._prefix)


def _mapped(file: IO[bytes]) -> mmap.mmap | None:
    empty = os.fstat(file.fileno()).st_size == 0
    return None if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


Stored = InMemory | InFile


def inflate(
    stream: IO[bytes] | gzip.GzipFile, header: Header, file: IO[bytes], path: str, member: str
) -> Stored:
    """The rest of a compressed stream from `file`, which was opened at `path`, as an array."""
    status = os.fstat(file.fileno())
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
