"""RecordIO's framing: records cut into parts, each behind a magic word and a length."""

import os
import struct
import threading
import weakref
from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import Malformed

MAGIC = b"\x0a\x23\xd7\xce"
MAX_RECORD_BYTES = 2**29 - 1
#: The usual start of a record: label count, single label, id, second id.
HEADER = struct.Struct("<IfQQ")
_PART = struct.Struct("<4sI")
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_READ_AHEAD = 2**18


class SharedFile:
    """A file that threads and forked processes read at once. It pickles as its path."""

    def __init__(self, path: str) -> None:
        self._path = os.path.abspath(path)
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115 (closed by the finalizer)
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.size = os.fstat(self._file.fileno()).st_size

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFile, (self._path,)

    def read(self, offset: int, count: int) -> bytes:
        if offset >= self.size:
            return b""
        if hasattr(os, "pread"):
            return os.pread(self._file.fileno(), count, offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)


def frame(record: bytes) -> bytes:
    """A record as it is written: cut at each aligned magic word, which is left out."""
    if len(record) > MAX_RECORD_BYTES:
        raise ValueError(f"A record holds at most {MAX_RECORD_BYTES:,} bytes, not {len(record):,}.")
    words = np.frombuffer(record, "<u4", len(record) // 4)
    cuts = (4 * np.flatnonzero(words == int.from_bytes(MAGIC, "little"))).tolist()
    kinds = [_FIRST, *[_MIDDLE] * (len(cuts) - 1), _LAST] if cuts else [_WHOLE]
    pieces, start = [], 0
    for kind, end in zip(kinds, [*cuts, len(record)], strict=True):
        pieces += [_PART.pack(MAGIC, kind << 29 | end - start), record[start:end]]
        start = end + 4
    return b"".join([*pieces, bytes(-len(record) % 4)])


def _parts(
    read: Callable[[int, int], bytes], offset: int, limit: int, size: int
) -> tuple[list[tuple[int, int]], int]:
    """The start and length of each part of the record at `offset`, and where it ends."""
    parts: list[tuple[int, int]] = []
    while True:
        head = read(offset, 8)
        if len(head) < 8:
            raise Malformed(f"the file is truncated: it ends at byte {size:,}.")
        magic, word = _PART.unpack(head)
        kind, length = word >> 29, word & MAX_RECORD_BYTES
        if magic != MAGIC or kind not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
            raise Malformed(
                f"there is no record marker at byte {offset:,}. The file is corrupt, or its "
                "index belongs to another file."
            )
        if offset + 8 + length > limit:
            obstacle = "the file ends" if limit == size else "the next record starts"
            raise Malformed(
                f"it claims {length:,} bytes, but {obstacle} after {limit - offset - 8:,}. "
                "The file is truncated or corrupt."
            )
        parts.append((offset + 8, length))
        offset += 8 + length + -length % 4
        if kind in (_WHOLE, _LAST):
            return parts, offset


def read_record(file: SharedFile, offset: int, limit: int) -> bytes:
    """The record at `offset`, with its parts joined. It must end by `limit`."""
    limit = min(limit, file.size)
    # One system call for most records: each is a chance to lose the interpreter lock.
    ahead = file.read(offset, max(8, min(limit - offset, _READ_AHEAD)))

    def read(start: int, count: int) -> bytes:
        if start + count <= offset + len(ahead):
            return ahead[start - offset : start - offset + count]
        return file.read(start, count)

    parts, _ = _parts(read, offset, limit, file.size)
    pieces = [read(start, length) for start, length in parts]
    if len(pieces[-1]) < parts[-1][1]:
        raise Malformed("the file has shrunk since it was opened.")
    return MAGIC.join(pieces)


def record_end(file: SharedFile, offset: int) -> int | None:
    """Where the record at `offset` ends, or None if it is damaged."""
    try:
        return _parts(file.read, offset, file.size, file.size)[1]
    except Malformed:
        return None


def find_records(file: SharedFile) -> np.ndarray:
    """The offset of every record. A damaged stretch counts as one, which fails when read."""
    offsets = array("q")
    offset = 0
    while offset < file.size:
        end = record_end(file, offset)
        if end is None:
            # The fault may be the previous record's length, which then led past good records.
            if offsets and (overrun := _next_start(file, offsets[-1] + 4)) < offset:
                offset = overrun
                continue
            end = _next_start(file, offset + 4)
        offsets.append(offset)
        offset = end
    return np.asarray(offsets)


def _next_start(file: SharedFile, offset: int) -> int:
    """The first record start from `offset` on. Aligned magic words never occur inside data."""
    step = 2**14
    while len(block := file.read(offset, step + 4)) >= 8:
        words = np.frombuffer(block, "<u4", len(block) // 4)
        starts = (words[:-1] == int.from_bytes(MAGIC, "little")) & (words[1:] >> 29 <= _FIRST)
        if starts.any():
            return offset + 4 * int(starts.argmax())
        offset += step
    return file.size


def split_record(record: bytes) -> tuple[np.ndarray, int, bytes]:
    """A record's labels (0-d if it has the single one), id and payload."""
    count = int.from_bytes(record[:4], "little")
    start = HEADER.size + 4 * count
    if start > len(record):
        raise Malformed(
            f"its {len(record):,} bytes cannot hold a header with {count:,} labels. It is "
            "corrupt, or has no image header: header=False reads such records."
        )
    labels = np.ndarray((count,) if count else (), "<f4", record, HEADER.size if count else 4)
    return labels, HEADER.unpack_from(record)[2], record[start:]
