"""NumPy's .npy and .npz files, read without unpickling and without trusting their headers."""

import os
import struct
import zipfile
from typing import IO

from ..._core import Npz, read_header, require_members, warn_left_out
from .._errors import Malformed, opened
from .stored import InFile, Stored, inflate


def open_arrays(path: str, names: list[str] | None) -> list[tuple[str | None, Stored]]:
    """The array of a .npy file, which has no name, or the members of a .npz file."""
    with opened(path) as file:
        zipped = file.read(2) == b"PK"
        file.seek(0)
        if not zipped:
            header = read_header(file)
            header.check_size(os.fstat(file.fileno()).st_size - file.tell())
            return [(None, InFile.of(file, path, 0, file.tell(), header))]
        archive = Npz(file)
        if not archive.arrays:
            raise Malformed("the archive holds no .npy arrays.")
        if names is None:
            names = _members_with_samples(archive, path)
        require_members(names, archive.arrays)
        return [(name, _open_member(archive, name, file, path)) for name in names]


def _members_with_samples(archive: Npz, path: str) -> list[str]:
    """The members that have a row for each sample. The others are notes, and get a warning."""
    if set(archive.arrays) == {"shape", "nonzero"}:
        raise Malformed("it holds the coordinates of a sparse array. Open it with SparseNpz.")
    headers, left_out = archive.survey()
    counts = {h.shape[0] for h in headers.values() if h.shape and h.holds_numbers}
    names = []
    for name, header in headers.items():
        if not header.shape:
            left_out[name] = "a single value"
        elif counts and header.shape[0] not in counts:
            left_out[name] = f"{header.dtype}, without a row for each sample"
        else:
            names.append(name)
    if not names:  # Opening them says what is wrong.
        return list(archive.arrays)
    warn_left_out(path, left_out)
    return names


def _open_member(archive: Npz, name: str, file: IO[bytes], path: str) -> Stored:
    info = archive.arrays[name]
    with archive.open(name) as (stream, header):
        if info.compress_type == zipfile.ZIP_DEFLATED:
            return inflate(stream, header, file, path, info.filename)
        header_bytes = stream.tell()
    # The local header's extra field differs from the one in the central directory.
    file.seek(info.header_offset + 26)
    name_length, extra_length = struct.unpack("<HH", file.read(4))
    start = info.header_offset + 30 + name_length + extra_length
    return InFile.of(file, path, start, start + header_bytes, header)
