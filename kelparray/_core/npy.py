"""The headers of .npy and .npz files, read without unpickling and without trusting them."""

import ast
import contextlib
import gzip
import math
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any, Literal

import numpy as np

from .caller import warn
from .dtypes import is_supported
from .stand_ins import START_BYTES, describe


class Malformed(Exception):
    """Raised by a parser that sees only bytes; its caller adds the file and the record."""


class Pickled(Malformed):
    """A sound .npy array, but of Python objects."""


#: Deflate cannot expand by more than this, so a header that claims more is false.
MAX_INFLATION = 1032
#: What a damaged gzip or zip stream raises.
STREAM_ERRORS = (Malformed, EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile)
_MAGIC = b"\x93NUMPY"
_MAX_HEADER_BYTES = 2**16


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

    @property
    def holds_numbers(self) -> bool:
        """Whether the dtype is one that arrays can have."""
        return is_supported(self.dtype.newbyteorder("="))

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


def read_header(stream: IO[bytes]) -> Header:
    """Parse a .npy header, leaving the stream at the data."""
    start = stream.read(8)
    if len(start) < 8 or start[:6] != _MAGIC:
        start += stream.read(START_BYTES)
        raise Malformed(f"not a .npy or .npz file: {describe(start)}")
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
        raise Pickled(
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


def member_names(given: str | Iterable[str] | None) -> list[str] | None:
    """The `members=` option as a list."""
    if given is None:
        return None
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"members must be a name or a list of names, not {given!r}.")
    return names


def require_members(names: Iterable[str], present: Iterable[str]) -> None:
    """Refuse names that a file lacks, and list those that it has."""
    known = dict.fromkeys(present)
    if missing := [name for name in names if name not in known]:
        more = f" and {len(known) - 20} more" if len(known) > 20 else ""
        raise Malformed(f"it has no array named {missing[0]!r}, only {list(known)[:20]}{more}.")


def warn_left_out(path: str, reasons: Mapping[str, str]) -> None:
    """Say which members of an archive were not read, if there are any."""
    if reasons:
        listed = ", ".join(f"{name!r} ({why})" for name, why in list(reasons.items())[:10])
        more = f" and {len(reasons) - 10} more" if len(reasons) > 10 else ""
        warn(f"{path}: left out {listed}{more}. Choose with members=[...] to silence this.")


class Npz:
    """The archive in an open .npz file.

    Attributes:
        arrays: Its .npy members by name, in stored order.
        others: The names of its other files.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._size = os.fstat(file.fileno()).st_size
        try:
            self._archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
            file.seek(0)
            start = file.read(START_BYTES)
            cause = f"{error}." if start.startswith(b"PK") else describe(start)
            raise Malformed(f"not a .npz file, or a truncated one: {cause}") from error
        self.arrays: dict[str, zipfile.ZipInfo] = {}
        self.others: list[str] = []
        for info in self._archive.infolist():
            if info.filename.startswith("__MACOSX/") or info.filename.endswith("/"):
                continue
            if info.filename.endswith(".npy"):
                self.arrays[info.filename.removesuffix(".npy")] = info
            else:
                self.others.append(info.filename)
        if not self.arrays and any(name.endswith(".pkl") for name in self.others):
            raise Malformed(
                "it holds a pickle, as files from torch.save do, and pickles are never loaded. "
                "Save the weights with safetensors.torch.save_file."
            )

    def survey(self) -> tuple[dict[str, Header], dict[str, str]]:
        """The headers of the members that can be read, and for each of the rest, why not."""
        headers, unread = {}, {}
        for name in self.arrays:
            try:
                with self.open(name) as (_, header):
                    headers[name] = header
            except Pickled:
                unread[name] = "Python objects, which are never loaded"
        for name in self.others:
            try:  # This compares the name with its second copy: damage must not hide an array.
                self._archive.open(name).close()
            except (RuntimeError, ValueError, OSError) as error:
                raise Malformed(f"member {name}: {error}") from error
            unread[name] = "not a .npy array"
        return headers, unread

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[tuple[IO[bytes], Header]]:
        """A member's stream, at its data, and its header, which agrees with its size."""
        info = self.arrays[name]
        try:
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise Malformed("it is neither stored nor deflated. Save it again with NumPy.")
            inflation = MAX_INFLATION if info.compress_type == zipfile.ZIP_DEFLATED else 1
            room = self._size - info.header_offset
            if info.header_offset < 0 or info.file_size > min(info.compress_size, room) * inflation:
                raise Malformed(f"it claims {info.file_size:,} bytes, more than the file can hold.")
            try:
                stream = self._archive.open(info)
            except (RuntimeError, ValueError) as error:  # Encrypted, or with corrupt flags.
                raise Malformed(str(error)) from error
            with stream:
                header = read_header(stream)
                header.check_size(info.file_size - stream.tell())
                yield stream, header
        except Malformed as error:
            raise type(error)(f"member {info.filename}: {error}") from error
