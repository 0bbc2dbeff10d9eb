"""Reading and writing .safetensors files.

The safetensors library checks every file that is read, and writes whatever fits in one chunk.
It works on whole NumPy arrays, so the data is otherwise streamed here.
"""

import json
import os
import zlib
from collections.abc import Mapping
from functools import partial
from typing import IO, Any

import numpy as np

from .._array import RealArray
from .._core import (
    FLOAT32,
    START_BYTES,
    DType,
    Malformed,
    bfloat16,
    describe,
    is_complex,
    require_members,
)
from ..banks import Bank
from . import streaming as _streaming

_DTYPES: dict[str, DType] = {
    "BOOL": np.dtype("bool"),
    **{f"{kind.upper()}{8 * n}": np.dtype(f"{kind}{n}") for kind in "iu" for n in (1, 2, 4, 8)},
    **{f"F{8 * n}": np.dtype(f"f{n}") for n in (2, 4, 8)},
    "C64": np.dtype("complex64"),
}
_CODES = {dtype.name: code for code, dtype in _DTYPES.items()} | {"bfloat16": "BF16"}
_METADATA = "__metadata__"
#: The metadata key of a file's checksum. Writing fills in its value, whatever was given.
CHECKSUM_KEY = "kelparray.checksum"
_BLANK_CHECKSUM = "0" * 8


def is_safetensors(start: bytes) -> bool:
    """Whether a file that begins so is in this format."""
    return start[4:9] == b"\0\0\0\0{"  # A header length that a real file can have ends in zeros.


class Safetensors:
    """The header of an open file, and through it the file's arrays."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        file.seek(0)
        length = int.from_bytes(file.read(8), "little")
        self._text = file.read(length)
        self._entries = json.loads(self._text, object_pairs_hook=_without_duplicates)
        self.metadata: dict[str, str] = self._entries.pop(_METADATA, None) or {}

    @classmethod
    def checked(cls, file: IO[bytes], path: str) -> "Safetensors":
        """The same, for a file that may be anything."""
        import safetensors

        # The library takes a name, and `path` may lead to a newer file by now. Windows has no
        # name for a descriptor, but neither does it let an open file be replaced.
        descriptor = f"/dev/fd/{file.fileno()}"
        try:
            with safetensors.safe_open(descriptor if os.path.exists(descriptor) else path, "np"):
                return cls(file)
        except safetensors.SafetensorError as error:
            file.seek(0)
            start = file.read(START_BYTES)
            cause = f"{error}." if is_safetensors(start) else describe(start)
            raise Malformed(f"not a .safetensors file, or a truncated one: {cause}") from error

    def read(
        self, bank: Bank, names: list[str] | None = None, widen: bool = False
    ) -> dict[str, RealArray]:
        """The named arrays, or else all in the header's order. `widen` makes BF16 float32."""
        require_members(names or (), self._entries)
        arrays = {n: _allocate(n, self._entries[n], bank, widen) for n in names or self._entries}
        for name, x in arrays.items():
            self._seek(name)
            if self._entries[name]["dtype"] == "BF16":
                _streaming.fill_from(self._file, x, np.dtype("<u2"), partial(_from_bits, x.dtype))
            else:
                _streaming.fill_from(self._file, x, x.dtype.newbyteorder("<"))
        return arrays

    def _seek(self, name: str) -> int:
        """Go to an array's bytes, and give their number."""
        start, stop = self._entries[name]["data_offsets"]
        self._file.seek(8 + len(self._text) + start)
        return stop - start

    def checksum(self) -> str:
        """The checksum that docs/training.md defines. It does not depend on the file's layout."""
        own = [key for key in self.metadata if key.startswith("kelparray.") and key != CHECKSUM_KEY]
        crc = zlib.crc32("".join(f"{k}\0{self.metadata[k]}\0" for k in sorted(own)).encode())
        for name, entry in sorted(self._entries.items()):
            shape = ",".join(map(str, entry["shape"]))
            crc = zlib.crc32(f"{name}\0{entry['dtype']}\0{shape}\0".encode(), crc)
            for left in range(self._seek(name), 0, -_streaming.CHUNK_BYTES):
                crc = zlib.crc32(self._file.read(min(left, _streaming.CHUNK_BYTES)), crc)
        return f"{crc:08x}"

    def seal(self) -> None:
        """Write the checksum over the blank one."""
        checksum, key = self.checksum(), f'"{CHECKSUM_KEY}":"'
        self._file.seek(8 + self._text.index(f'{key}{_BLANK_CHECKSUM}"'.encode()) + len(key))
        self._file.write(checksum.encode())


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, value in pairs:
        if name in entries:
            raise Malformed(f"the header names {name!r} twice.")
        entries[name] = value
    return entries


def _allocate(name: str, entry: dict[str, Any], bank: Bank, widen: bool) -> RealArray:
    code = entry["dtype"]
    try:
        if code != "BF16" and code not in _DTYPES:
            raise TypeError(f"dtype {code} is not supported. Convert it to F16, BF16 or F32.")
        dtype = _DTYPES[code] if code in _DTYPES else FLOAT32 if widen else bfloat16()
        return _streaming.allocate_for_file(bank, dtype, tuple(entry["shape"]))
    except TypeError as error:
        raise TypeError(f"array {name!r}: {error}") from None
    except ValueError as error:
        raise Malformed(f"array {name!r}: {error}") from None


def _from_bits(dtype: DType, bits: np.ndarray) -> np.ndarray:
    """bfloat16 is the upper half of a float32, so widening it needs no ml_dtypes."""
    return (bits.astype(np.uint32) << 16 if dtype == FLOAT32 else bits.astype("=u2")).view(dtype)


def write_safetensors(
    file: IO[bytes], arrays: Mapping[str, RealArray], metadata: Mapping[str, str] | None
) -> None:
    """Write named arrays and strings, to a file that can be read too."""
    _check(arrays, {} if metadata is None else metadata)
    if metadata and CHECKSUM_KEY in metadata:
        # The header comes first, and the arrays are to leave their device only once.
        _write(file, arrays, {**metadata, CHECKSUM_KEY: _BLANK_CHECKSUM})
        Safetensors(file).seal()
    else:
        _write(file, arrays, dict(metadata) if metadata else None)


def _write(
    file: IO[bytes], arrays: Mapping[str, RealArray], metadata: dict[str, str] | None
) -> None:
    small = sum(x.nbytes for x in arrays.values()) <= _streaming.CHUNK_BYTES
    if small and arrays and all(not is_complex(x.dtype) for x in arrays.values()):
        import safetensors.numpy

        values = {name: _streaming.little_endian(x) for name, x in arrays.items()}
        file.write(safetensors.numpy.save(values, metadata))
        return
    # Wide elements first, as the library has them, so that every array is aligned.
    names = sorted(arrays, key=lambda name: -arrays[name].itemsize)
    entries: dict[str, Any] = {_METADATA: metadata} if metadata else {}
    start = 0
    for name in names:
        x = arrays[name]
        offsets = [start, start + x.nbytes]
        entries[name] = {"dtype": _CODES[x.dtype.name], "shape": x.shape, "data_offsets": offsets}
        start += x.nbytes
    header = json.dumps(entries, separators=(",", ":"), ensure_ascii=False).encode()
    header += b" " * (-len(header) % 8)
    file.write(len(header).to_bytes(8, "little") + header)
    for name in names:
        _streaming.write_to(file, arrays[name])


def _check(arrays: Mapping[str, RealArray], metadata: object) -> None:
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata is a dict of strings, not {type(metadata).__name__}.")
    for key, value in metadata.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(
                f"metadata maps strings to strings, but has {key!r}: {value!r}. "
                "Convert with str() or json.dumps()."
            )
    for name, x in arrays.items():
        if name == _METADATA:
            raise ValueError(f"the format reserves the name {name!r}. Choose another.")
        if x.dtype.name not in _CODES:
            raise TypeError(f"{name!r} is {x.dtype}, which the format lacks. Use a .npz file.")
