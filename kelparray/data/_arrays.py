"""Sources whose samples are rows of arrays."""

import os
from typing import Any

import numpy as np

from ._npy import open_arrays
from ._source import Failures, Field, Sample, Source, pack_rows
from ._stored import InMemory, Stored

_BLOCK_BYTES = 2**21


def block_rows(row_bytes: int) -> int:
    """How many rows to handle at once, so that temporary arrays stay small."""
    return max(1, _BLOCK_BYTES // max(row_bytes, 1))


def gather(array: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = array[indices]`, for indices in range, without a large temporary array."""
    # np.take would first copy the whole of any other array.
    if array.dtype == out.dtype and array.flags.c_contiguous and array.flags.aligned:
        np.take(array, indices, axis=0, out=out, mode="clip")
        return
    packing = array.dtype == np.bool_ and out.dtype == np.uint8
    step = block_rows(array[:1].nbytes)
    for start in range(0, len(indices), step):
        rows = array[indices[start : start + step]]
        out[start : start + step] = pack_rows(rows) if packing else rows


class ArrayRows(Source):
    """Sample i is row i of each stored array, converted to that field's dtype."""

    _vectorised = True

    def __init__(self, stored: list[Stored], dtypes: list[np.dtype]) -> None:
        self._stored = stored
        self._count = len(stored[0].array)
        self._known_fields = tuple(
            Field(column.array.shape[1:], dtype.newbyteorder("="))
            for column, dtype in zip(stored, dtypes, strict=True)
        )

    def __len__(self) -> int:
        return self._count

    def _sample(self, index: int) -> Sample:
        return tuple(
            np.array(column.array[index, ...], field.dtype, order="C")[()]
            for column, field in zip(self._stored, self._fields(), strict=True)
        )

    def _fill(
        self, indices: np.ndarray, out: list[np.ndarray], fields: tuple[Field, ...], skip: bool
    ) -> Failures:
        for column, array in zip(self._stored, out, strict=True):
            gather(column.array, indices, array)
        return {}


class Arrays(ArrayRows):
    """Samples that are rows of arrays: `Arrays(x, y)[i]` is `(x[i], y[i])`.

    Each argument is an array, which is not copied, or the path of a `.npy` file, which is mapped
    and so may be larger than memory. A `.npz` file gives one field per member, in stored order.
    """

    def __init__(self, *arrays: Any) -> None:
        if not arrays:
            raise TypeError("Arrays needs at least one array or .npy path.")
        named: list[tuple[str, Stored]] = []
        for number, array in enumerate(arrays):
            if isinstance(array, (str, os.PathLike)):
                named.extend(open_arrays(os.fspath(array)).items())
            else:
                named.append((f"argument {number}", InMemory(np.asarray(array))))
        for name, column in named:
            if column.array.dtype.hasobject:
                raise TypeError(f"Arrays: {name} holds Python objects. Give a numeric array.")
            if column.array.ndim == 0:
                raise ValueError(f"Arrays: {name} is a single value, with no axis of samples.")
        if len({len(column.array) for _, column in named}) > 1:
            lengths = ", ".join(f"{name} has {len(column.array)}" for name, column in named)
            raise ValueError(f"Arrays: all need the same number of rows, but {lengths}.")
        stored = [column for _, column in named]
        super().__init__(stored, [column.array.dtype for column in stored])
