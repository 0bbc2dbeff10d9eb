"""The IDX format of MNIST and its relatives."""

from __future__ import annotations

import gzip
import os
import struct
from typing import IO

import numpy as np

from ..._core import START_BYTES, Header, PathLike, describe, is_integer
from .._errors import DataError, Malformed, opened
from .._sources import ArrayRows, InFile, Stored, inflate, real_paths

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


class Idx(ArrayRows):
    """IDX files, as MNIST and Fashion-MNIST come, gzipped or not.

    A sample is `(image, label)`, or `(image,)` without `labels`. Two-dimensional images get a
    channel axis, so MNIST's are uint8 of shape (1, 28, 28). Integer labels are int64.
    """

    def __init__(self, images: PathLike, labels: PathLike | None = None) -> None:
        stored = [_open(os.fspath(images), add_channel=True)]
        dtypes = [stored[0].array.dtype]
        if labels is not None:
            stored.append(_open(os.fspath(labels), add_channel=False))
            pixels, targets = (column.array for column in stored)
            if pixels.ndim == 1 and targets.ndim > 1:
                raise ValueError(f"Idx takes the images first, but {images} looks like labels.")
            if len(pixels) != len(targets):
                raise DataError(
                    f"{images} has {len(pixels)} images, but {labels} has {len(targets)} labels. "
                    "Are they from the same split?",
                    path=os.fspath(labels),
                )
            dtypes.append(np.dtype(np.int64) if is_integer(targets.dtype) else targets.dtype)
        super().__init__(stored, dtypes)
        self._file_names = real_paths(path for path in (images, labels) if path is not None)


def _open(path: str, add_channel: bool) -> Stored:
    with opened(path) as file:
        compressed = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        if compressed:
            with gzip.GzipFile(fileobj=file) as stream:
                return inflate(stream, _read_header(stream, add_channel), file, path, "")
        header = _read_header(file, add_channel)
        header.check_size(os.fstat(file.fileno()).st_size - file.tell())
        return InFile.of(file, path, 0, file.tell(), header)


def _read_header(stream: IO[bytes] | gzip.GzipFile, add_channel: bool) -> Header:
    start = stream.read(4)
    if len(start) < 4 or start[:2] != b"\0\0" or start[2] not in _DTYPES or not start[3]:
        hint = " A RecordIO index is opened through RecordIO." if start[:1].isdigit() else ""
        raise Malformed(f"not an IDX file: {describe(start + stream.read(START_BYTES))}{hint}")
    rank = start[3]
    lengths = stream.read(4 * rank)
    if len(lengths) < 4 * rank:
        raise Malformed("the file is truncated inside its header.")
    shape = struct.unpack(f">{rank}I", lengths)
    if add_channel and rank == 3:
        shape = (shape[0], 1, *shape[1:])
    return Header(shape, np.dtype(_DTYPES[start[2]]))
