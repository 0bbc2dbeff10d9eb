"""Turning a stream of coordinates into one bit per cell, in one pass and constant memory.

NumPy saves `array.nonzero()` axis by axis, so the coordinates of one cell lie far apart in a
stream that cannot seek. All axes but the last are therefore parked in a scratch file, in the
narrowest type that holds them, and read back while the last axis streams past.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import numpy as np

from ..._core import Header, is_integer
from .._errors import Malformed

_CHUNK_CELLS = 2**17
#: True cells within this span, as sorted ones are, are set by packing a dense window.
_WINDOW_BITS = 2**24


class Packer:
    """Converts the coordinates in `stream` for an array of `shape`, `row_bytes` to a sample."""

    def __init__(
        self, stream: IO[bytes], header: Header, shape: tuple[int, ...], row_bytes: int
    ) -> None:
        rank = len(shape)
        integers = is_integer(header.dtype) or header.nbytes == 0
        if not integers or len(header.shape) != 2 or rank not in header.shape:
            raise Malformed(
                f"expected integer coordinates of shape ({rank}, count) for shape {shape}, "
                f"not {header.dtype} {header.shape}."
            )
        by_axis = header.shape[0] == rank  # Otherwise (count, rank), as np.argwhere gives.
        self._count = header.shape[1 if by_axis else 0]
        self._interleaved = by_axis == (header.order == "F")
        self._stream = stream
        self._header = header
        self._shape = shape
        self._row_bytes = row_bytes
        self._narrow = [np.min_scalar_type(length) for length in shape[:-1]]
        parked = 0 if self._interleaved else sum(dtype.itemsize for dtype in self._narrow)
        self.scratch_bytes = parked * self._count

    def write(self, target: Path, name: str, progress: bool | None) -> None:
        """Write the packed samples to a new file."""
        from tqdm import tqdm

        _reserve(target, self._shape[0] * self._row_bytes)
        with (
            tqdm(
                desc=f"Converting {name}",
                total=self._header.nbytes,
                unit="B",
                unit_scale=True,
                delay=0 if progress else 2,
                disable=None if progress is None else not progress,
            ) as bar,
            open(target, "r+b") as file,
            tempfile.TemporaryFile(dir=target.parent) as scratch,
            ThreadPoolExecutor(1, "kelparray-inflate") as inflater,
        ):
            bits = _BitFile(file)
            chunks = self._chunks(inflater, bar.update)
            cells = self._split(chunks) if self._interleaved else self._join(chunks, scratch)
            for coordinates in cells:
                bits.set(self._positions(coordinates))
            bits.finish()

    def _spans(self) -> Iterator[tuple[int, int]]:
        for start in range(0, self._count, _CHUNK_CELLS):
            yield start, min(_CHUNK_CELLS, self._count - start)

    def _chunks(
        self, inflater: ThreadPoolExecutor, advance: Callable[[int], object]
    ) -> Iterator[np.ndarray]:
        """The stream's values, span by span, inflated a few chunks ahead on another thread."""
        rank = len(self._shape)
        passes, width = (1, rank) if self._interleaved else (rank, 1)

        def read(count: int) -> np.ndarray:
            nbytes = count * width * self._header.dtype.itemsize
            data = self._stream.read(nbytes)  # The last read verifies the checksum.
            if len(data) < nbytes:
                raise Malformed("the coordinates end early. The file is truncated or corrupt.")
            advance(nbytes)
            return np.frombuffer(data, self._header.dtype)

        pending = []
        for _ in range(passes):
            for _, count in self._spans():
                pending.append(inflater.submit(read, count))
                if len(pending) > 3:
                    yield pending.pop(0).result()
        for future in pending:
            yield future.result()

    def _split(self, chunks: Iterator[np.ndarray]) -> Iterator[list[np.ndarray]]:
        """Coordinates by axis, from a stream that holds them cell by cell."""
        for (start, count), chunk in zip(self._spans(), chunks, strict=True):
            axes = np.ascontiguousarray(chunk.reshape(count, -1).T)
            yield [self._checked(values, axis, start) for axis, values in enumerate(axes)]

    def _join(self, chunks: Iterator[np.ndarray], scratch: IO[bytes]) -> Iterator[list[np.ndarray]]:
        """Coordinates by axis, from a stream that holds one whole axis after another."""
        bases = []
        for axis, dtype in enumerate(self._narrow):
            bases.append(scratch.tell())
            for start, _ in self._spans():
                scratch.write(self._checked(next(chunks), axis, start).astype(dtype).data)
        for start, count in self._spans():
            parked = []
            for base, dtype in zip(bases, self._narrow, strict=True):
                scratch.seek(base + start * dtype.itemsize)
                parked.append(np.frombuffer(scratch.read(count * dtype.itemsize), dtype))
            yield [*parked, self._checked(next(chunks), len(bases), start)]

    def _checked(self, values: np.ndarray, axis: int, start: int) -> np.ndarray:
        length = self._shape[axis]
        if int(values.min()) < 0 or int(values.max()) >= length:
            wrong = int(((values < 0) | (values >= length)).argmax())
            raise Malformed(
                f"record {start + wrong} has coordinate {values[wrong]} on axis {axis}, "
                f"outside shape {self._shape}."
            )
        return values

    def _positions(self, coordinates: list[np.ndarray]) -> np.ndarray:
        """The number of each cell's bit in the file."""
        within = np.zeros(len(coordinates[0]), np.uint32)  # A sample has at most 2**31 cells.
        for values, length in zip(coordinates[1:], self._shape[1:], strict=True):
            within *= length
            within += values.astype(np.uint32)
        positions = coordinates[0].astype(np.int64)
        positions *= 8 * self._row_bytes
        positions += within
        return positions


class _BitFile:
    """Sets bits in a file of zeros."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._untouched_from = 0
        self._mapped: np.memmap | None = None

    def set(self, positions: np.ndarray) -> None:
        first, end = int(positions.min()) // 8, int(positions.max()) // 8 + 1
        if 8 * (end - first) <= _WINDOW_BITS:
            window = np.zeros(8 * (end - first), np.bool_)
            window[positions - 8 * first] = True
            self._merge(first, np.packbits(window, bitorder="little"))
        else:
            self._scatter(positions)
        self._untouched_from = max(self._untouched_from, end)

    def _merge(self, start: int, packed: np.ndarray) -> None:
        if self._mapped is not None:
            self._mapped[start : start + len(packed)] |= packed
            return
        # While the cells come in order, plain writes spare a mapping's fault for every page.
        if (overlap := min(len(packed), self._untouched_from - start)) > 0:
            self._file.seek(start)
            packed[:overlap] |= np.frombuffer(self._file.read(overlap), np.uint8)
        self._file.seek(start)
        self._file.write(packed.data)

    def _scatter(self, positions: np.ndarray) -> None:
        if self._mapped is None:
            self._file.flush()
            self._mapped = np.memmap(self._file, np.uint8, "r+")
        positions.sort()  # So that the file is visited in order.
        masks = np.uint8(1) << (positions & 7).astype(np.uint8)
        np.bitwise_or.at(np.asarray(self._mapped), positions >> 3, masks)

    def finish(self) -> None:
        if self._mapped is not None:
            self._mapped.flush()
            self._mapped = None


def _reserve(path: Path, nbytes: int) -> None:
    """Make a file of zeros with real blocks: a full disk under a mapping kills the process."""
    with open(path, "wb") as file:
        if nbytes and hasattr(os, "posix_fallocate"):
            try:
                os.posix_fallocate(file.fileno(), 0, nbytes)
            except OSError:
                pass  # Some file systems cannot; if the disk is full, writing says so.
            else:
                return
        for start in range(0, nbytes, 2**20):
            file.write(bytes(min(2**20, nbytes - start)))
