"""Sparse boolean arrays saved as coordinates, as MuseGAN's piano rolls are."""

from __future__ import annotations

import math
import os
from pathlib import Path

import numpy as np

from ..._core import Header, Npz, PathLike, is_integer
from .._errors import Malformed, opened
from .._sources import (
    Failures,
    Field,
    InFile,
    Sample,
    Source,
    block_rows,
    cached_file,
    gather,
    real_paths,
)
from .sparse_packing import Packer

_MAX_SAMPLE_CELLS = 2**31


class SparseNpz(Source):
    """A `.npz` file with the `shape` of a boolean array and the `nonzero` coordinates in it.

    A sample is `(array[i],)`. The first use converts the file, in little memory, to a cache on
    disk with one bit per cell. Later uses, in any process, open that at once.

    Args:
        path: The `.npz` file.
        cache_dir: The folder for the cache, in place of kelparray's own.
        cache_limit: Refuse a file whose cache would take more bytes than this.
        progress: Show a bar during a long conversion; by default, only on a terminal.

    Attributes:
        shape: The shape of the whole array.
        cache_path: The cache file. Deleting it between runs is safe.
    """

    _vectorised = True

    def __init__(
        self,
        path: PathLike,
        *,
        cache_dir: PathLike | None = None,
        cache_limit: int = 16 * 2**30,
        progress: bool | None = None,
    ) -> None:
        path = os.fspath(path)
        with opened(path) as file:
            archive = Npz(file)
            found = archive.arrays
            if "shape" not in found or "nonzero" not in found:
                raise Malformed(
                    f"expected the arrays 'shape' and 'nonzero', but found {list(found)[:10]}. "
                    "Dense arrays are read by Arrays; SciPy and Pypianoroll files are not read."
                )
            self.shape = _read_shape(archive)
            field = Field(self.shape[1:], np.dtype(np.bool_))
            bits = Header((self.shape[0], *field.packed().shape), np.dtype(np.uint8))
            if field.nbytes > _MAX_SAMPLE_CELLS:
                raise Malformed(f"shape {self.shape} has over 2**31 cells in each sample.")
            if bits.nbytes > cache_limit:
                raise Malformed(
                    f"shape {self.shape} needs a cache of {bits.nbytes:,} bytes, over the limit "
                    f"of {cache_limit:,}. If the shape is right, raise cache_limit=."
                )
            info = found["nonzero"]
            with archive.open("nonzero") as (stream, header):
                packer = Packer(stream, header, self.shape, bits.shape[1])
                # By content, so that a moved file keeps its cache and a changed one never does.
                self.cache_path: Path = cached_file(
                    ("sparse", self.shape, info.CRC, info.file_size, info.compress_size),
                    bits.nbytes,
                    lambda target: packer.write(target, os.path.basename(path), progress),
                    folder=cache_dir,
                    scratch_bytes=packer.scratch_bytes,
                )
        self._known_fields = (field,)
        self._file_names = real_paths([self.cache_path])
        self._bits = InFile(self.cache_path, 0, bits)

    def __len__(self) -> int:
        return self.shape[0]

    def _unpack(self, rows: np.ndarray) -> np.ndarray:
        cells = np.unpackbits(rows, axis=1, count=math.prod(self.shape[1:]), bitorder="little")
        return cells.view(np.bool_).reshape(len(rows), *self.shape[1:])

    def _sample(self, index: int) -> Sample:
        return (self._unpack(self._bits.array[index : index + 1])[0],)

    def _fill(
        self, indices: np.ndarray, out: list[np.ndarray], fields: tuple[Field, ...], skip: bool
    ) -> Failures:
        if out[0].dtype == np.uint8:
            gather(self._bits.array, indices, out[0])
            return {}
        step = block_rows(fields[0].nbytes)
        for start in range(0, len(indices), step):
            rows = self._bits.array[indices[start : start + step]]
            out[0][start : start + step] = self._unpack(rows)
        return {}


def _read_shape(archive: Npz) -> tuple[int, ...]:
    with archive.open("shape") as (stream, header):
        if not is_integer(header.dtype) or len(header.shape) != 1 or not 0 < header.shape[0] < 32:
            raise Malformed(f"expected a few integers, not {header.dtype} {header.shape}.")
        data = stream.read(header.nbytes)
        header.check_size(len(data))
        shape = tuple(header.over(data).tolist())
        if min(shape) < 0:
            raise Malformed(f"shape {shape} has a negative length.")
        return Header(shape, np.dtype(np.bool_)).shape
