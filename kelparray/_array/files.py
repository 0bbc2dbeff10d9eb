"""Saving and loading arrays."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from .._core.errors import OutOfMemoryError
from .._core.files import replacing
from .._core.npy import STREAM_ERRORS, Malformed
from ..banks._registry import find_bank
from . import _npy_files, _safetensors_files
from ._realarray import RealArray
from .creation import asarray

__all__ = ["load", "save"]

_Path = str | os.PathLike[str]


def save(path: _Path, arrays: Any, /, metadata: Mapping[str, str] | None = None) -> None:
    """Write an array to a .npy file, or a dict of arrays to a .npz or .safetensors file.

    The suffix chooses the format. `metadata`, a dict of strings, goes into .safetensors only.
    Arrays leave their device a chunk at a time, and a failed save leaves any old file whole.
    """
    path = _as_path(path, "save")
    suffix = os.path.splitext(path)[1].lower()
    if suffix == ".safetensors":
        return save_safetensors(path, arrays, metadata)
    with _naming(path):
        if suffix not in (".npy", ".npz"):
            raise ValueError("the name must end in .npy, .npz or .safetensors.")
        if metadata:
            raise ValueError(f"a {suffix} file has no place for metadata. Use .safetensors.")
        if suffix == ".npy" and isinstance(arrays, Mapping):
            raise TypeError("a .npy file holds one array. Save a dict as .npz or .safetensors.")
        named = _named(arrays if isinstance(arrays, Mapping) else {"arr_0": arrays})
        with replacing(path) as temporary, open(temporary, "wb") as file:
            if suffix == ".npy":
                _npy_files.write_npy(file, named["arr_0"])
            else:
                _npy_files.write_npz(file, named)
    return None


def save_safetensors(path: _Path, arrays: Any, metadata: Mapping[str, str] | None = None) -> None:
    """`save` in the safetensors format, whatever the suffix."""
    path = _as_path(path, "save")
    with _naming(path):
        if not isinstance(arrays, Mapping):
            raise TypeError('a .safetensors file holds named arrays. Pass a dict: {"name": array}.')
        named = _named(arrays)
        with replacing(path) as temporary, open(temporary, "wb") as file:
            _safetensors_files.write_safetensors(file, named, metadata)


def load(path: _Path, /, device: Any = None) -> Any:
    """The array of a .npy file, or a dict of the arrays of a .npz or .safetensors file.

    The content decides the format. Data goes to `device` a chunk at a time. BF16 reads as
    float32. Nothing is unpickled: a file of Python objects, like a damaged one, is a ValueError.
    """
    path, bank = _as_path(path, "load"), find_bank(device)
    with open(path, "rb") as file, _naming(path):
        start = file.read(64)
        file.seek(0)
        if start.startswith(b"\x93NUMPY"):
            return _npy_files.read_npy(file, bank)
        # A header length that a real file can have ends in zeros; a zip's first bytes may too.
        if start[4:9] == b"\0\0\0\0{":
            return _safetensors_files.read_safetensors(file, path, bank)
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return _npy_files.read_npz(file, path, bank)
        raise Malformed(f"not a .npy, .npz or .safetensors file: {_guess(start)}")


def load_metadata(path: _Path) -> dict[str, str]:
    """The metadata of a .safetensors file, without reading its arrays."""
    path = _as_path(path, "load")
    with open(path, "rb"), _naming(path):  # Opening gives the usual error for a missing file.
        return _safetensors_files.read_metadata(path)


def _guess(start: bytes) -> str:
    if not start:
        return "it is empty."
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer. Fetch the real file with `git lfs pull`."
    if start.startswith(b"\x1f\x8b"):
        return "it is compressed with gzip. Decompress it first."
    if start.lstrip().lower().startswith((b"<!doctype", b"<html")):
        return "it is a web page, perhaps from a failed download."
    if start[0] == 0x80 and start[1:2] in (b"\2", b"\3", b"\4", b"\5"):
        return "it looks like a pickle, which is never loaded."
    return f"it starts with {start[:16]!r}, and may be truncated."


def _as_path(path: Any, name: str) -> str:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"{name}: the first argument is a path, not {type(path).__name__}.")
    return os.fsdecode(path)


def _named(arrays: Mapping[Any, Any]) -> dict[str, RealArray]:
    named = {}
    for name, value in arrays.items():
        if not isinstance(name, str):
            raise TypeError(f"the names of arrays are strings, not {name!r}.")
        if isinstance(value, Mapping):
            raise TypeError(f'{name!r} is a dict. Flatten it, with names such as "{name}.weight".')
        try:
            on_host = not hasattr(value, "queue") and not isinstance(value, RealArray)
            named[name] = asarray(value, device="cpu" if on_host else None).detach()
        except (TypeError, ValueError) as error:
            raise TypeError(f"{name!r} is not an array of numbers: {error}") from None
    return named


@contextlib.contextmanager
def _naming(path: str) -> Iterator[None]:
    """Put the file's name in the errors of a block."""
    try:
        yield
    except Malformed as error:
        raise ValueError(f"{path}: {error}") from None
    except STREAM_ERRORS as error:
        raise ValueError(f"{path}: the file is truncated or corrupt ({error!r}).") from error
    except (TypeError, ValueError, OutOfMemoryError) as error:
        kind = next(k for k in (TypeError, ValueError, OutOfMemoryError) if isinstance(error, k))
        raise kind(f"{path}: {error}") from None
    except OSError as error:
        if error.errno is None:
            raise
        raise type(error)(error.errno, error.strerror, path) from None  # Not the temporary's.
