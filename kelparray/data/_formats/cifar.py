"""The binary versions of CIFAR-10 and CIFAR-100."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from ..._core import Header, PathLike
from .._errors import DataError, bad_file, opened
from .._sources import Failures, Field, InFile, Sample, Source, block_rows, real_paths
from .text import numbered_lines

_IMAGE = (3, 32, 32)
_PIXELS = 3072
_PICKLED = "the Python version of CIFAR is a pickle, which is never loaded. Get the binary version."


class Cifar(Source):
    """CIFAR-10 or CIFAR-100 in binary form: `(uint8 image of shape (3, 32, 32), int64 label)`.

    `path` is the extracted folder or its parent, where `train` chooses the split, or else one
    `.bin` file or a list of them. `labels="coarse"` gives CIFAR-100's 20 superclasses.
    `classes` holds the names if their file is beside the data.
    """

    _vectorised = True
    _known_fields = (Field(_IMAGE, np.dtype(np.uint8)), Field((), np.dtype(np.int64)))

    def __init__(
        self,
        path: PathLike | Sequence[PathLike],
        train: bool = True,
        *,
        labels: Literal["fine", "coarse"] = "fine",
    ) -> None:
        if labels not in ("fine", "coarse"):
            raise ValueError(f'Cifar: labels must be "fine" or "coarse", not {labels!r}.')
        if isinstance(path, (str, os.PathLike)):
            self._paths = _split_files(Path(path), train) if os.path.isdir(path) else [Path(path)]
        else:
            self._paths = [Path(each) for each in path]
        self._files = [_open(each) for each in self._paths]
        self._file_names = real_paths(self._paths)
        widths = {file.array.shape[1] for file in self._files}
        if len(widths) != 1:
            raise ValueError(f"Cifar needs files of CIFAR-10 or of CIFAR-100 alone, not {path}.")
        width = widths.pop()
        if width == _PIXELS + 1 and labels == "coarse":
            raise ValueError(f"Cifar: {path} is CIFAR-10, which has no coarse labels.")
        self._label_column, self._class_count, names = (
            (0, 10, "batches.meta.txt")
            if width == _PIXELS + 1
            else (0, 20, "coarse_label_names.txt")
            if labels == "coarse"
            else (1, 100, "fine_label_names.txt")
        )
        self._starts = np.cumsum([0, *(len(file.array) for file in self._files)])
        if (names_path := self._paths[0].with_name(names)).is_file():
            self.classes = [line for _, line in numbered_lines(names_path)]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _locate(self, index: int) -> tuple[int, int]:
        file = int(np.searchsorted(self._starts, index, "right")) - 1
        return file, index - int(self._starts[file])

    def _place(self, index: int) -> str:
        file, record = self._locate(index)
        return f"{self._paths[file]}, record {record}"

    def _defined_by(self) -> list[object]:
        return [self._label_column]

    def _bad_label(self, index: int, label: int) -> DataError:
        file, record = self._locate(index)
        problem = f"label {label} is outside 0 to {self._class_count - 1}. The file is corrupt."
        return bad_file(self._paths[file], problem, record)

    def _sample(self, index: int) -> Sample:
        file, record = self._locate(index)
        self._files[file].check()
        row = self._files[file].array[record]
        label = int(row[self._label_column])
        if label >= self._class_count:
            raise self._bad_label(index, label)
        return row[-_PIXELS:].reshape(_IMAGE).copy(), np.int64(label)

    def _fill(
        self, indices: np.ndarray, out: list[np.ndarray], fields: tuple[Field, ...], skip: bool
    ) -> Failures:
        images, labels = out
        owners = np.searchsorted(self._starts, indices, "right") - 1
        step = block_rows(_PIXELS)
        for file in np.unique(owners):
            self._files[file].check()
            owned = np.flatnonzero(owners == file)
            for rows in np.split(owned, range(step, len(owned), step)):
                records = self._files[file].array[indices[rows] - self._starts[file]]
                images[rows] = records[:, -_PIXELS:].reshape(-1, *_IMAGE)
                labels[rows] = records[:, self._label_column]
        failures = {}
        for row in np.flatnonzero(labels >= self._class_count).tolist():
            failures[row] = self._bad_label(int(indices[row]), labels[row])
            if not skip:
                raise failures[row]
        return failures


def _split_files(root: Path, train: bool) -> list[Path]:
    ten = [f"data_batch_{number}.bin" for number in range(1, 6)] if train else ["test_batch.bin"]
    hundred = ["train.bin" if train else "test.bin"]
    candidates = [
        [folder / name for name in names]
        for folder, names in [
            (root, ten),
            (root, hundred),
            (root / "cifar-10-batches-bin", ten),
            (root / "cifar-100-binary", hundred),
        ]
    ]
    found = [paths for paths in candidates if any(path.exists() for path in paths)]
    if len(found) > 1:
        raise ValueError(f"Cifar: there are both {found[0][0]} and {found[1][0]}. Name one.")
    if found:
        return found[0]
    pickles = ["data_batch_1", "test_batch", "meta", "cifar-10-batches-py", "cifar-100-python"]
    if any((root / name).exists() for name in pickles):
        raise bad_file(root, _PICKLED)
    raise FileNotFoundError(
        f"Cifar: {root} has neither {ten[0]} nor {hundred[0]}. Extract the binary version there."
    )


def _open(path: Path) -> InFile:
    with opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        width = _record_bytes(path, size, file.read(3))
        return InFile.of(file, path, 0, 0, Header((size // width, width), np.dtype(np.uint8)))


def _record_bytes(path: Path, size: int, start: bytes) -> int:
    """3,073 for CIFAR-10 and 3,074 for CIFAR-100: the files have no header that says."""
    if start[:1] == b"\x80":
        raise bad_file(path, _PICKLED)
    if start == b"\x1f\x8b\x08" and path.suffix != ".bin":
        raise bad_file(path, "this is a compressed archive. Extract it and give the folder.")
    if size == 0:
        raise bad_file(path, "the file is empty.")
    widths = [_PIXELS + 1, _PIXELS + 2]
    if path.name in ("train.bin", "test.bin"):
        widths.reverse()
    elif "_batch" in path.name:
        widths.pop()
    for width in widths:
        if size % width == 0:
            return width
    raise bad_file(
        path,
        f"the file is truncated or not CIFAR: {size:,} bytes are not a whole number of "
        f"records of {widths[0]:,} bytes.",
        size // widths[0],
    )
