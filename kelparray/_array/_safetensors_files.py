"""Reading and writing .safetensors files.

The safetensors library checks every file that is read, and handles whatever fits in one chunk.
It works on whole NumPy arrays, so larger data, and BF16, which NumPy lacks, is streamed here.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from .._core.dtypes import FLOAT32, DType
from .._core.npy import Malformed
from .._runtime import transfer
from ..banks._bank import Bank
from . import _streaming
from ._realarray import RealArray

_DTYPES: dict[str, DType] = {
    "BOOL": np.dtype("bool"),
    **{f"{kind.upper()}{8 * n}": np.dtype(f"{kind}{n}") for kind in "iu" for n in (1, 2, 4, 8)},
    **{f"F{8 * n}": np.dtype(f"f{n}") for n in (2, 4, 8)},
    "C64": np.dtype("complex64"),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_METADATA = "__metadata__"


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    import safetensors

    try:
        with safetensors.safe_open(path, "np") as checked:
            yield checked
    except safetensors.SafetensorError as error:
        raise Malformed(f"not a .safetensors file, or a truncated one ({error}).") from error


def read_metadata(path: str) -> dict[str, str]:
    """The strings stored beside the arrays."""
    with _opened(path) as checked:
        return checked.metadata() or {}


def read_safetensors(file: IO[bytes], path: str, bank: Bank) -> dict[str, RealArray]:
    """The arrays of an open file, in the order of its header."""
    with _opened(path) as checked:
        length = int.from_bytes(file.read(8), "little")
        entries = json.loads(file.read(length), object_pairs_hook=_without_duplicates)
        entries.pop(_METADATA, None)
        arrays = {name: _allocate(name, entry, bank) for name, entry in entries.items()}
        # The library maps the file, so what it reads stays resident until it is closed.
        small = sum(x.nbytes for x in arrays.values()) <= _streaming.CHUNK_BYTES
        for name, x in arrays.items():
            code = entries[name]["dtype"]
            file.seek(8 + length + entries[name]["data_offsets"][0])
            if code == "BF16":
                _streaming.fill_from(file, x, np.dtype("<u2"), _widen_bfloat16)
            elif small and x.size and x.dtype.kind in "iuf":
                transfer.write(x, checked.get_tensor(name))
            else:
                _streaming.fill_from(file, x, x.dtype.newbyteorder("<"))
        return arrays


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for name, value in pairs:
        if name in entries:
            raise Malformed(f"the header names {name!r} twice.")
        entries[name] = value
    return entries


def _allocate(name: str, entry: dict[str, Any], bank: Bank) -> RealArray:
    code = entry["dtype"]
    try:
        if code != "BF16" and code not in _DTYPES:
            raise TypeError(f"dtype {code} is not supported. Convert it to F16, BF16 or F32.")
        return _streaming.allocate_for_file(bank, _DTYPES.get(code, FLOAT32), tuple(entry["shape"]))
    except TypeError as error:
        raise TypeError(f"array {name!r}: {error}") from None
    except ValueError as error:
        raise Malformed(f"array {name!r}: {error}") from None


def _widen_bfloat16(halves: np.ndarray) -> np.ndarray:
    return (halves.astype(np.uint32) << 16).view(np.float32)


def write_safetensors(
    file: IO[bytes], arrays: Mapping[str, RealArray], metadata: Mapping[str, str] | None
) -> None:
    """Write named arrays and strings."""
    _check(arrays, {} if metadata is None else metadata)
    metadata = dict(metadata) if metadata else None
    small = sum(x.nbytes for x in arrays.values()) <= _streaming.CHUNK_BYTES
    if small and arrays and all(x.dtype.kind != "c" for x in arrays.values()):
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
        entries[name] = {"dtype": _CODES[x.dtype], "shape": x.shape, "data_offsets": offsets}
        start += x.nbytes
    header = json.dumps(entries, separators=(",", ":"), ensure_ascii=False).encode()
    header += b" " * (-len(header) % 8)
    file.write(len(header).to_bytes(8, "little") + header)
    for name in names:
        _streaming.write_to(file, arrays[name])


def _check(arrays: Mapping[str, RealArray], metadata: Any) -> None:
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
        if x.dtype not in _CODES:
            raise TypeError(f"{name!r} is {x.dtype}, which the format lacks. Use a .npz file.")
