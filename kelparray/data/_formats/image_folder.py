"""Images sorted into one folder per class."""

from __future__ import annotations

import contextlib
import os
import unicodedata
import warnings
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..._core import PathLike
from .._errors import DataError, Malformed
from .._hints import Size
from .._sources import Folder, Sample, checksum
from .encoded import Encoded
from .images import SIZE_ADVICE, Decoder

_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".avif", ".heic", ".heif"),
)
_JUNK = {
    *("__macosx", "__pycache__", "@eadir", "#recycle", "$recycle.bin", "lost+found"),
    "system volume information",
}
_MAX_FILE_BYTES = 2**29


class ImageFolder(Encoded):
    """Images under `root/<class>/`, at any depth. A sample is `(uint8 CHW image, int64 label)`.

    Classes and files are sorted by name. Hidden files, system folders and files that are not
    named as images are left out. `classes[label]` is a class's name, and `labels` holds the
    label of every sample.

    Args:
        root: The folder that holds the class folders.
        size: `(height, width)`, or one number for both, to resize every image to.
        classes: The names to number, in order. Give the training set's to a validation set, so
            that their labels agree even if it lacks a class.
        channels: 3 for RGB, 1 for greyscale.
        fit: "stretch" the image to `size`, or keep its proportions and "crop" about the centre.
        exif: Turn images upright as their EXIF orientation says.
        bits: How many bits of 16-bit images are in use, such as a camera's 12. By default, what
            the file says, or else all.
    """

    classes: list[str]
    _decoder: Decoder
    _shape_advice = SIZE_ADVICE

    def __init__(
        self,
        root: PathLike,
        size: Size | None = None,
        *,
        classes: Sequence[str] | None = None,
        channels: int = 3,
        fit: Literal["stretch", "crop"] = "stretch",
        exif: bool = True,
        bits: int | None = None,
    ) -> None:
        self._decoder = Decoder(size, channels, fit, exif, bits)
        self._root = os.path.join(os.path.abspath(root), "")
        folders = [entry for entry in _entries(self._root) if entry.is_dir()]
        found = dict.fromkeys(_composed(folder.name) for folder in folders)
        self.classes = list(found) if classes is None else [_composed(name) for name in classes]
        numbers = {name: number for number, name in enumerate(self.classes)}
        if len(numbers) < len(self.classes) or isinstance(classes, str):
            raise ValueError(f"ImageFolder: classes must list each name once, not {classes!r}.")

        # One block of bytes, not a list: a fraction of the memory, and forks can share it.
        self._names = bytearray()
        ends, labels, empty = array("q", [0]), array("q"), []
        for folder in folders:
            name, before = _composed(folder.name), len(labels)
            for path in _image_paths(folder.path, (os.path.realpath(root),)):
                if name not in numbers:
                    raise ValueError(f"ImageFolder: {folder.path} is not among the given classes.")
                self._names += os.fsencode(path[len(self._root) :])
                ends.append(len(self._names))
                labels.append(numbers[name])
            if len(labels) == before:
                empty.append(name)
        if not labels:
            raise FileNotFoundError(
                f"ImageFolder: {root} has no images in class folders, such as "
                f"{os.path.join(root, 'cat', '1.jpg')}. Give the folder above the classes."
            )
        if empty and classes is None:
            warnings.warn(
                f"These folders of {root} hold no images, but still take a label each: {empty}. "
                "Remove them, or pass classes=.",
                stacklevel=2,
            )
        self._ends = np.asarray(ends)
        self.labels = np.asarray(labels, np.int64)

    def __len__(self) -> int:
        return len(self.labels)

    def path(self, index: int | np.integer) -> Path:
        """The file of a sample."""
        return Path(self._place(int(self._checked(np.array([index]))[0])))

    def _place(self, index: int) -> str:
        name = self._names[self._ends[index] : self._ends[index + 1]]
        return self._root + os.fsdecode(bytes(name))

    def _defined_by(self) -> list[object]:
        return [Folder(os.path.realpath(self._root)), self._names, checksum(self.labels)]

    def _sample(self, index: int) -> Sample:
        return self._sample_using(index, None)

    def _sample_using(self, index: int, first: np.ndarray | None) -> Sample:
        try:
            data, label = self._encoded(index)
            return self._decoder.decode(data, first), label
        except (Malformed, OSError) as error:
            raise self._error(index, error) from error

    def _encoded(self, index: int) -> tuple[bytes, Any]:
        return _read(self._place(index)), self.labels[index]

    def _file_sizes(self, indices: np.ndarray) -> np.ndarray:
        sizes = np.zeros(len(indices), np.int64)
        for row, index in enumerate(indices):
            with contextlib.suppress(OSError):  # Reading it will say what is wrong.
                sizes[row] = os.stat(self._place(index)).st_size
        return sizes

    def _error(self, index: int, problem: Exception) -> DataError:
        path = self._place(index)
        return DataError(f"{path} (sample {index}): {problem}", path=path, record=index)


def _read(path: str) -> bytes:
    # open().read() makes twice the system calls, and each gives up the interpreter lock.
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        size = os.fstat(descriptor).st_size
        if size > _MAX_FILE_BYTES:
            raise Malformed(f"it is {size:,} bytes; the limit for an image is {_MAX_FILE_BYTES:,}.")
        data = os.read(descriptor, size)
        while len(data) < size and (more := os.read(descriptor, size - len(data))):
            data += more
        return data
    finally:
        os.close(descriptor)


def _composed(name: str) -> str:
    """macOS stores accents apart from their letters, which would change names and their order."""
    return unicodedata.normalize("NFC", name)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [e for e in entries if not e.name.startswith(".") and e.name.lower() not in _JUNK]
    return sorted(kept, key=lambda entry: (_composed(entry.name), entry.name))


def _image_paths(folder: str, parents: tuple[str, ...]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in parents:  # A link that leads back up.
        return
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _image_paths(entry.path, (*parents, real))
        # A broken link stays in, so that reading it reports the missing image.
        elif entry.name.lower().endswith(_EXTENSIONS) and (entry.is_file() or entry.is_symlink()):
            yield entry.path
