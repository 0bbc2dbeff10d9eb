"""NumPy's .npy and .npz files, read without unpickling and without trusting their headers."""

import ast
import contextlib
import os
import re
import struct
import warnings
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from ._errors import Malformed, bad_file
from ._stored import MAX_INFLATION, STREAM_ERRORS, Header, InFile, Stored, inflate

_MAGIC = b"\x93NUMPY"
_MAX_HEADER_BYTES = 2**16


def read_header(stream: IO[bytes]) -> Header:
    """Parse a .npy header, leaving the stream at the data."""
    start = stream.read(8)
    if len(start) < 8 or start[:6] != _MAGIC:
        pickled = " It looks like a pickle, which is never loaded." if start[:1] == b"\x80" else ""
        raise Malformed(f"not a .npy or .npz file: it starts with {start!r}.{pickled}")
    version = start[6]
    if version not in (1, 2, 3):
        raise Malformed(f".npy version {version} is not known.")
    length = int.from_bytes(stream.read(2 if version == 1 else 4), "little")
    if length > _MAX_HEADER_BYTES:
        raise Malformed(f"the header claims to be {length:,} bytes long.")
    text = stream.read(length)
    try:
        shape, dtype, fortran_order = _parse(text.decode("utf-8" if version == 3 else "latin-1"))
    except Exception as error:  # literal_eval and dtype raise many types on nonsense.
        raise Malformed(f"the header is truncated or corrupt: {text[:100]!r}.") from error
    if dtype.hasobject:
        raise Malformed(
            "it holds Python objects (often rows of unequal length), which are stored as a "
            "pickle and never loaded. Save a numeric array, padding the rows if need be."
        )
    return Header(shape, dtype, "F" if fortran_order else "C")


def _parse(text: str) -> tuple[tuple[int, ...], np.dtype, bool]:
    text = re.sub(r"(?<=\d)L(?=[,)])", "", text)  # Python 2 wrote (3L, 4L).
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        entries = ast.literal_eval(text)
        dtype = np.lib.format.descr_to_dtype(entries["descr"])
    shape, fortran_order = entries["shape"], entries["fortran_order"]
    valid_shape = type(shape) is tuple and all(type(n) is int and n >= 0 for n in shape)
    if not valid_shape or type(fortran_order) is not bool or dtype.shape or not dtype.itemsize:
        raise ValueError(text)
    return shape, dtype, fortran_order


@contextlib.contextmanager
def open_npz(path: str) -> Iterator[zipfile.ZipFile]:
    """Open an archive. Damage found inside the block becomes a `DataError`."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
            raise bad_file(path, f"not a .npz file, or a truncated one ({error}).") from error
        try:
            yield archive
        except Malformed as error:
            raise bad_file(path, error) from error
        except STREAM_ERRORS as error:
            raise bad_file(path, f"the file is truncated or corrupt ({error!r}).") from error


def members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """The arrays of an archive by name, in stored order."""
    return {
        info.filename.removesuffix(".npy"): info
        for info in archive.infolist()
        if not info.filename.startswith("__MACOSX/") and info.filename.endswith(".npy")
    }


@contextlib.contextmanager
def open_member(
    archive: zipfile.ZipFile, info: zipfile.ZipInfo, path: str
) -> Iterator[tuple[IO[bytes], Header]]:
    """A member's stream, at its data, and its header, which agrees with its size."""
    try:
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Malformed("it is neither stored nor deflated. Save it again with NumPy.")
        inflation = MAX_INFLATION if info.compress_type == zipfile.ZIP_DEFLATED else 1
        room = os.path.getsize(path) - info.header_offset
        if info.header_offset < 0 or info.file_size > min(info.compress_size, room) * inflation:
            raise Malformed(f"it claims {info.file_size:,} bytes, more than the file can hold.")
        try:
            stream = archive.open(info)
        except (RuntimeError, ValueError) as error:  # Encrypted, or with corrupt flags.
            raise Malformed(str(error)) from error
        with stream:
            header = read_header(stream)
            header.check_size(info.file_size - stream.tell())
            yield stream, header
    except Malformed as error:
        raise Malformed(f"member {info.filename}: {error}") from error


def open_arrays(path: str) -> dict[str, Stored]:
    """The array of a .npy file, or those of a .npz file, each under a name for messages."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            file.seek(0)
            try:
                header = read_header(file)
                header.check_size(os.path.getsize(path) - file.tell())
            except Malformed as error:
                raise bad_file(path, error) from error
            return {path: InFile(path, file.tell(), header)}
    with open_npz(path) as archive:
        found = members(archive)
        if not found:
            raise Malformed("the archive holds no .npy arrays.")
        if set(found) == {"shape", "nonzero"}:
            raise Malformed("it holds the coordinates of a sparse array. Open it with SparseNpz.")
        if len(found) < sum(not n.startswith("__MACOSX/") for n in archive.namelist()):
            raise Malformed(f"not every member is a .npy array: {archive.namelist()[:10]}.")
        return {f"{path}[{name}]": _open_stored(archive, found[name], path) for name in found}


def _open_stored(archive: zipfile.ZipFile, info: zipfile.ZipInfo, path: str) -> Stored:
    with open_member(archive, info, path) as (stream, header):
        if info.compress_type == zipfile.ZIP_DEFLATED:
            return inflate(stream, header, path, info.filename)
        # The local header's extra field differs from the one in the central directory.
        with open(path, "rb") as file:
            file.seek(info.header_offset + 26)
            name_length, extra_length = struct.unpack("<HH", file.read(4))
        start = info.header_offset + 30 + name_length + extra_length
        return InFile(path, start + stream.tell(), header)
