"""NumPy's .npy and .npz files, read without unpickling and without trusting their headers."""

import contextlib
import os
import struct
import zipfile
from collections.abc import Iterator

from .._core.npy import STREAM_ERRORS, members, open_member, read_header
from ._errors import Malformed, bad_file
from ._stored import InFile, Stored, inflate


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
