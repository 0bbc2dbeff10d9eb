"""Reading MXNet RecordIO files."""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..._core import START_BYTES, DTypeLike, PathLike, describe, is_float, kind_of, stand_in
from .._errors import DataError, Malformed, bad_file
from .._hints import Size
from .._sources import Sample, checksum, real_paths
from .encoded import Encoded
from .framing import MAGIC, SharedFile, find_records, read_record, record_end, split_record
from .images import SIZE_ADVICE, Decoder
from .insightface import find_images
from .text import LabelList, read_index


class RecordIO(Encoded):
    """An MXNet `.rec` file. A sample is `(uint8 CHW image, label)`, in file order.

    The label is a scalar, or a vector if the record has several. In an InsightFace file only
    the images are samples, and the label is the identity.

    Args:
        path: The `.rec` file.
        size: `(height, width)`, or one number for both, to resize every image to.
        index: The `.idx` file. By default the one beside `path` is used if it is there; without
            one, or with False, the records are found by walking the file.
        labels: A `.lst` file whose labels replace the stored ones, matched by record id.
        label_dtype: float32 by default, and int64 for InsightFace. An integer dtype suits
            classes, and refuses labels that are not whole.
        raw: Give the payload as a uint8 vector, without decoding it.
        header: False for records with no label header. A sample is then `(uint8 vector,)`.
        channels: 3 for RGB, 1 for greyscale.
        fit: "stretch" the image to `size`, or keep its proportions and "crop" about the centre.
        exif: Turn images upright as their EXIF orientation says.
        bits: How many bits of 16-bit images are in use, such as a camera's 12. By default, what
            the file says, or else all.
    """

    def __init__(
        self,
        path: PathLike,
        size: Size | None = None,
        *,
        index: PathLike | bool | None = True,
        labels: PathLike | None = None,
        label_dtype: DTypeLike = None,
        raw: bool = False,
        header: bool = True,
        channels: int = 3,
        fit: Literal["stretch", "crop"] = "stretch",
        exif: bool = True,
        bits: int | None = None,
    ) -> None:
        if size is not None and (raw or not header):
            raise ValueError("RecordIO: size= needs images, but raw records are not decoded.")
        if not header and (labels is not None or label_dtype is not None):
            raise ValueError("RecordIO: records with header=False have no id and no label.")
        if label_dtype is not None and kind_of(np.dtype(label_dtype)) not in "iuf":
            raise ValueError(f"RecordIO: label_dtype must be integer or float, not {label_dtype}.")
        self._path = os.fspath(path)
        self._has_header = header
        self._decoder = Decoder(size, channels, fit, exif, bits) if header and not raw else None
        if self._decoder is not None and size is None:
            self._shape_advice = f"{SIZE_ADVICE} Pad labels of several widths with map()."

        self._file = SharedFile(self._path)
        self._file_names = real_paths([path])
        self._keys, self._offsets = self._find_records(index)
        self._limits = np.append(self._offsets[1:], self._file.size)
        images = (
            find_images(self._file, self._offsets, self._limits, self._keys) if header else None
        )
        self._identities = images is not None
        if images is not None:
            self._offsets, self._limits = self._offsets[images], self._limits[images]
            self._keys = None if self._keys is None else self._keys[images]

        default_dtype = np.int64 if self._identities and labels is None else np.float32
        self._label_dtype = np.dtype(default_dtype if label_dtype is None else label_dtype)
        exact = self._label_dtype != np.float32
        self._list = None if labels is None else LabelList(labels, exact)

    def __len__(self) -> int:
        return len(self._offsets)

    def _find_records(self, index: PathLike | bool | None) -> tuple[np.ndarray | None, np.ndarray]:
        if index is True:
            beside = [Path(self._path).with_suffix(suffix) for suffix in (".idx", ".IDX")]
            index = next((p for p in beside if p.is_file() and p != Path(self._path)), False)
        start = self._file.read(0, START_BYTES)
        # With an index, a damaged first record costs only itself.
        if start and not start.startswith(MAGIC) and (not index or stand_in(start)):
            raise bad_file(self._path, f"not a RecordIO file: {describe(start)}")
        if isinstance(index, bool) or index is None:
            return None, find_records(self._file)
        keys, offsets = read_index(index)
        if start and not len(offsets):
            raise bad_file(index, "the index is empty. Pass index=False to read without it.")
        end = record_end(self._file, int(offsets[-1])) if len(offsets) else None
        if end is not None and end < self._file.size:
            warnings.warn(
                f"{index} lists {len(offsets)} records, but {self._path} goes on after them. "
                "If the index is truncated or out of date, pass index=False.",
                stacklevel=3,
            )
        return keys, offsets

    def _record(self, index: int) -> bytes:
        return read_record(self._file, int(self._offsets[index]), int(self._limits[index]))

    def _place(self, index: int) -> str:
        key = "" if self._keys is None else f"key {self._keys[index]}, "
        return f"{self._path}, record {index} ({key}byte {self._offsets[index]})"

    def _defined_by(self) -> list[object]:
        labels = None if self._list is None else self._list.checksum()
        return [checksum(self._offsets), labels]

    def _sample(self, index: int) -> Sample:
        return self._sample_using(index, None)

    def _sample_using(self, index: int, first: np.ndarray | None) -> Sample:
        try:
            if not self._has_header:
                return (np.frombuffer(bytearray(self._record(index)), np.uint8),)
            payload, label = self._encoded(index)
            if self._decoder is None:
                return np.frombuffer(bytearray(payload), np.uint8), label
            return self._decoder.decode(payload, first), label
        except (Malformed, OSError) as error:
            raise self._error(index, error) from error

    def _encoded(self, index: int) -> tuple[bytes, Any]:
        labels, identifier, payload = split_record(self._record(index))
        return payload, self._label(labels, identifier)

    def _file_sizes(self, indices: np.ndarray) -> np.ndarray:
        ends = np.minimum(self._limits[indices], self._file.size)
        return np.maximum(ends - self._offsets[indices], 0).astype(np.int64)

    def _error(self, index: int, problem: Exception) -> DataError:
        return DataError(f"{self._place(index)}: {problem}", path=self._path, record=index)

    def _label(self, labels: np.ndarray, identifier: int) -> np.ndarray | np.generic:
        if self._list is not None:
            labels = self._list.find(identifier)
        elif self._identities and labels.ndim:
            labels = labels[0, ...]
        if is_float(self._label_dtype):
            return labels.astype(self._label_dtype)[()]
        with np.errstate(invalid="ignore"):
            whole = labels.astype(self._label_dtype)
            if (whole != labels).any():
                raise Malformed(f"its label, {labels}, does not fit label_dtype {whole.dtype}.")
        return whole[()]
