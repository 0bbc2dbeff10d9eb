"""Writing MXNet RecordIO files."""

from __future__ import annotations

import contextlib
import io
import operator
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Self, SupportsIndex

import numpy as np

from ..._array import ArrayLike
from ..._core import PathLike, is_integer, is_real, replacing, require
from .framing import HEADER, frame

Payload = bytes | bytearray | memoryview | np.ndarray


class RecordIOWriter:
    """Writes a `.rec` file and its `.idx`, as MXNet does.

    Use it in a `with` block, or call `close()`. The files appear only then: after an exception
    or a crash, earlier files of the same names are still whole.

    Each record has an integer `key`, which is also its id. The default is one more than the
    largest so far, starting from 0.

    >>> with ka.data.RecordIOWriter("notes.rec") as writer:
    ...     writer.write(b"kelp", label=3)
    >>> payload, label = ka.data.RecordIO("notes.rec", raw=True)[0]
    >>> bytes(payload), float(label)
    (b'kelp', 3.0)
    """

    def __init__(self, path: PathLike) -> None:
        self._open = False
        self._path = Path(path)
        self._index_path = self._path.with_suffix(".idx")
        if self._path.suffix.lower() == ".idx":
            raise ValueError(f"RecordIOWriter takes the .rec file's path, not the index: {path}.")
        if self._path.is_dir():
            raise IsADirectoryError(f"Cannot write {path}: it is a folder.")
        with contextlib.ExitStack() as stack:
            # Unwound in reverse: close both, drop the old index, move the records, then the
            # index. At no moment does an index lie beside records that it does not describe.
            index = stack.enter_context(replacing(self._index_path))
            records = stack.enter_context(replacing(self._path))
            stack.enter_context(_removing_on_success(self._index_path))
            self._index = stack.enter_context(open(index, "w", encoding="ascii", newline="\n"))
            self._records = stack.enter_context(open(records, "wb"))
            self._files = stack.pop_all()
        self._keys: set[int] = set()
        self._next_key = 0
        self._open = True

    def write(
        self, payload: Payload, label: ArrayLike = 0, *, key: SupportsIndex | None = None
    ) -> None:
        """Add bytes, such as an image file's, with one label or a vector of them."""
        key = self._checked_key(key)
        labels = _as_labels(label)
        if labels.ndim == 0:
            header = HEADER.pack(0, labels, key, 0)
        else:
            header = HEADER.pack(len(labels), 0, key, 0) + labels.tobytes()
        self._append(header + _as_bytes(payload), key)

    def write_image(
        self,
        image: ArrayLike,
        label: ArrayLike = 0,
        *,
        key: SupportsIndex | None = None,
        format: str = "jpeg",
        quality: int = 95,
    ) -> None:
        """Add a uint8 image, CHW with 1 or 3 channels or HW, as "jpeg" or lossless "png"."""
        pixels = np.asarray(image)
        planes = pixels[None] if pixels.ndim == 2 else pixels
        if pixels.dtype != np.uint8 or planes.ndim != 3 or len(planes) not in (1, 3):
            raise ValueError(
                f"write_image needs uint8 of shape (3, H, W), (1, H, W) or (H, W), not "
                f"{pixels.dtype} {pixels.shape}. For HWC, pass image.transpose(2, 0, 1)."
            )
        codec = {"jpeg": "JPEG", "jpg": "JPEG", "png": "PNG"}.get(format.lower())
        if codec is None:
            raise ValueError(f'write_image: format must be "jpeg" or "png", not {format!r}.')
        encoded = io.BytesIO()
        interleaved = planes[0] if len(planes) == 1 else planes.transpose(1, 2, 0)
        require("PIL.Image", "images").fromarray(interleaved).save(encoded, codec, quality=quality)
        self.write(encoded.getvalue(), label, key=key)

    def write_record(self, record: Payload, *, key: SupportsIndex | None = None) -> None:
        """Add bytes with no label header, for `RecordIO(path, header=False)`."""
        self._append(_as_bytes(record), self._checked_key(key))

    def close(self) -> None:
        """Finish both files and put them in place."""
        self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._open = False
        self._files.__exit__(kind, error, trace)

    def __del__(self) -> None:
        if self._open:
            self.__exit__(RuntimeError, RuntimeError("never closed"), None)
            warnings.warn(f"{self._path} was not written: close() was never called.", stacklevel=2)

    def _checked_key(self, key: SupportsIndex | None) -> int:
        if not self._open:
            raise ValueError(f"Cannot write to {self._path}: the writer is closed.")
        key = self._next_key if key is None else operator.index(key)
        if not 0 <= key < 2**63:
            raise ValueError(f"A record's key must be from 0 to 2**63 - 1, not {key}.")
        if key in self._keys:
            raise ValueError(f"{self._path} already has a record with key {key}.")
        return key

    def _append(self, record: bytes, key: int) -> None:
        framed = frame(record)
        try:
            self._index.write(f"{key}\t{self._records.tell()}\n")
            self._records.write(framed)
        except BaseException as error:  # Half a record must never be put in place.
            self.__exit__(type(error), error, error.__traceback__)
            raise
        self._keys.add(key)
        self._next_key = max(self._next_key, key + 1)


@contextlib.contextmanager
def _removing_on_success(path: Path) -> Iterator[None]:
    yield
    path.resolve().unlink(missing_ok=True)


def _as_bytes(payload: Payload) -> bytes:
    vector = isinstance(payload, np.ndarray) and payload.ndim == 1 and payload.dtype == np.uint8
    if vector or isinstance(payload, (bytes, bytearray, memoryview)):
        return bytes(payload)
    raise TypeError(
        f"A record is bytes or a uint8 vector, not this {type(payload).__name__}. Use "
        "write_image() for pixels, tobytes() for other arrays, or read_bytes() for a path."
    )


def _as_labels(label: ArrayLike) -> np.ndarray:
    given = np.asarray(label)
    if not is_real(given.dtype) or given.ndim > 1 or given.size == 0:
        raise ValueError(f"A label is a number or a non-empty vector of numbers, not {label!r}.")
    with np.errstate(over="ignore"):
        stored = given.astype("<f4")
    rounded = is_integer(given.dtype) and stored.tolist() != given.tolist()
    if rounded or (np.isinf(stored) & np.isfinite(given)).any():
        raise ValueError(
            f"RecordIO stores labels as float32, which cannot hold {label!r}. "
            "Keep integers past 2**24 in a .lst file."
        )
    return stored
