"""Saving and loading arrays."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any, cast, overload

import numpy as np

from .._array import RealArray
from .._core import (
    START_BYTES,
    STREAM_ERRORS,
    Malformed,
    OutOfMemoryError,
    PathLike,
    describe,
    member_names,
    reading,
    replacing,
    tree,
    warn,
)
from .._ops import ArraySource, asarray
from ..banks import DeviceLike, find_bank
from . import npy_files as _npy_files, safetensors_files as _safetensors_files
from .safetensors_files import CHECKSUM_KEY, Safetensors, is_safetensors

__all__ = ["load", "save", "savez", "savez_compressed"]


def save(
    path: PathLike,
    arrays: ArraySource | Mapping[str, ArraySource],
    /,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write an array to a .npy file, or a dict of arrays to a .npz or .safetensors file.

    >>> ka.save("state.safetensors", {"steps": ka.arange(3)})
    >>> ka.load("state.safetensors")["steps"].tolist()
    [0, 1, 2]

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


def savez(
    file: PathLike | IO[bytes], *args: object, allow_pickle: bool = False, **kwds: object
) -> None:
    """Write arrays to a .npz file, under their keywords or as arr_0, arr_1 and so on.

    ".npz" is added to a name that lacks it. Nothing is pickled, whatever `allow_pickle` says.
    As with `save`, a failure leaves any old file whole.
    """
    _save_archive("savez", file, args, kwds, compressed=False)


def savez_compressed(
    file: PathLike | IO[bytes], *args: object, allow_pickle: bool = False, **kwds: object
) -> None:
    """Like `savez`, with each array compressed."""
    _save_archive("savez_compressed", file, args, kwds, compressed=True)


def _save_archive(
    name: str,
    file: PathLike | IO[bytes],
    unnamed: Iterable[object],
    named: Mapping[str, object],
    compressed: bool,
) -> None:
    numbered = {f"arr_{i}": value for i, value in enumerate(unnamed)}
    if twice := sorted(numbered.keys() & named.keys()):
        raise ValueError(f"{name}: {twice[0]} is also the name of an array given by position.")
    arrays = {key: _member(value, key, name) for key, value in {**named, **numbered}.items()}
    if hasattr(file, "write"):
        return _npy_files.write_npz(cast("IO[bytes]", file), arrays, compressed)
    path = _as_path(file, name)
    path += "" if path.endswith(".npz") else ".npz"
    with _naming(path), replacing(path) as temporary, open(temporary, "wb") as stream:
        return _npy_files.write_npz(stream, arrays, compressed)


def _member(value: Any, key: str, name: str) -> RealArray | np.ndarray:
    """Ours stay where they are, to leave a chunk at a time. Others may hold text or dates."""
    if isinstance(value, (RealArray, list, tuple)) and tree.found(RealArray, value):
        return asarray(value)
    values = np.asanyarray(value)
    if values.dtype.hasobject:
        raise ValueError(
            f"{name}: {key} holds Python objects, and nothing is pickled. Save numbers or strings."
        )
    return values


def save_safetensors(
    path: PathLike,
    arrays: ArraySource | Mapping[str, ArraySource],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """`save` in the safetensors format, whatever the suffix."""
    path = _as_path(path, "save")
    with _naming(path):
        if not isinstance(arrays, Mapping):
            raise TypeError('a .safetensors file holds named arrays. Pass a dict: {"name": array}.')
        named = _named(arrays)
        with replacing(path) as temporary, open(temporary, "w+b") as file:
            _safetensors_files.write_safetensors(file, named, metadata)


@overload
def load(
    path: PathLike,
    /,
    device: DeviceLike = None,
    *,
    members: str | Iterable[str],
    widen: bool = True,
) -> dict[str, RealArray]: ...
@overload  # The file decides, and a union would make every caller test for what it knows.
def load(
    path: PathLike, /, device: DeviceLike = None, *, members: None = None, widen: bool = True
) -> Any: ...
def load(
    path: PathLike,
    /,
    device: DeviceLike = None,
    *,
    members: str | Iterable[str] | None = None,
    widen: bool = True,
) -> Any:
    """The array of a .npy file, or a dict of the arrays of a .npz or .safetensors file.

    The content decides the format. Data goes to `device` a chunk at a time. BF16 reads as
    float32, or with `widen=False` as bfloat16. `members` names the arrays to read; by default they
    are all that hold numbers, and a warning lists the rest. Nothing is unpickled: a file of Python
    objects, like a damaged one, is a ValueError.
    """
    path, bank, names = _as_path(path, "load"), find_bank(device), member_names(members)
    with _naming(path), reading(path) as file:
        start = file.read(START_BYTES)
        file.seek(0)
        if start.startswith(b"\x93NUMPY"):
            if names is not None:
                raise ValueError("a .npy file holds one array, with no name. Leave out members=.")
            return _npy_files.read_npy(file, bank)
        if is_safetensors(start):  # Before the zip: a header's length may begin as one does.
            content = Safetensors.checked(file, path)
            stored = content.metadata.get(CHECKSUM_KEY)
            # Only a warning, so that what is left of a damaged checkpoint can be rescued.
            if stored is not None and stored != content.checksum():
                warn(f"{path}: the checksum does not match, so some of these values are corrupt.")
            return content.read(bank, names, widen)
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return _npy_files.read_npz(file, path, bank, names)
        raise Malformed(f"not a .npy, .npz or .safetensors file: {describe(start)}")


@contextlib.contextmanager
def open_safetensors(path: PathLike) -> Iterator[Safetensors]:
    """One version of a .safetensors file. Errors in the block get the file's name."""
    path = _as_path(path, "load")
    with _naming(path), reading(path) as file:
        yield Safetensors.checked(file, path)


def load_metadata(path: PathLike) -> dict[str, str]:
    """The metadata of a .safetensors file, without reading its arrays."""
    with open_safetensors(path) as content:
        return content.metadata


def _as_path(path: PathLike, name: str) -> str:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise TypeError(f"{name}: the first argument is a path, not {type(path).__name__}.")
    return os.fsdecode(path)


def _named(arrays: Mapping[str, ArraySource]) -> dict[str, RealArray]:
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
