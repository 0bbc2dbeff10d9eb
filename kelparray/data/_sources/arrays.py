"""Sources whose samples are rows of arrays."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

import numpy as np

from ..._array import ArrayLike
from ..._core import Header, PathLike, member_names, warn_left_out
from .npy import open_arrays
from .source import Failures, Field, Sample, Source, pack_rows, real_paths
from .stored import InMemory, Stored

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
    # For each field, the array that was given, or else its name in the files.
    _given_fields: Sequence[object] = ()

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
        for column in self._stored:
            column.check()
        return tuple(
            np.array(column.array[index, ...], field.dtype, order="C")[()]
            for column, field in zip(self._stored, self._fields(), strict=True)
        )

    def _fill(
        self, indices: np.ndarray, out: list[np.ndarray], fields: tuple[Field, ...], skip: bool
    ) -> Failures:
        for column, array in zip(self._stored, out, strict=True):
            column.check()
            gather(column.array, indices, array)
        return {}

    def _defined_by(self) -> list[object]:
        return list(self._given_fields)


class Arrays(ArrayRows):
    """Samples that are rows of arrays: `Arrays(x, y)[i]` is `(x[i], y[i])`.

    Each argument is an array, which is not copied, or the path of a `.npy` file, which is mapped
    and so may be larger than memory. A `.npz` file gives one field for each member with a row for
    every sample, in stored order, or for each that `members` names, in that order:
    `Arrays("mnist.npz", members=["x_train", "y_train"])`.

    >>> source = ka.data.Arrays(np.zeros((4, 3)), [7, 8, 9, 10])
    >>> x, y = source[1]
    >>> len(source), x.shape, int(y)
    (4, (3,), 8)
    """

    # The file, name and dtype of each .npz member that no device can hold, by its field.
    _text_members: dict[int, tuple[str, str, str]] = {}

    def __init__(
        self, *arrays: ArrayLike | PathLike, members: str | Iterable[str] | None = None
    ) -> None:
        if not arrays:
            raise TypeError("Arrays needs at least one array or .npy path.")
        names, zipped = member_names(members), False
        named: list[tuple[str, Stored]] = []
        self._text_members = {}
        given: list[object] = []
        for number, array in enumerate(arrays):
            if not isinstance(array, (str, os.PathLike)):
                named.append((f"argument {number}", InMemory(np.asarray(array))))
                given.append(named[-1][1].array)
                continue
            path = os.fspath(array)
            self._file_names += real_paths([path])
            for member, column in open_arrays(path, names):
                given.append(member)
                zipped |= member is not None
                dtype = column.array.dtype
                if member is not None and names is None and not Header((), dtype).holds_numbers:
                    self._text_members[len(named)] = path, member, str(dtype)
                named.append((path if member is None else f"{path}[{member}]", column))
        if names is not None and not zipped:
            raise ValueError("Arrays: members= chooses from a .npz file, but none was given.")
        for name, column in named:
            if column.array.dtype.hasobject:
                raise TypeError(f"Arrays: {name} holds Python objects. Give a numeric array.")
            if column.array.ndim == 0:
                raise ValueError(f"Arrays: {name} is a single value, with no axis of samples.")
        if len({len(column.array) for _, column in named}) > 1:
            lengths = ", ".join(f"{name} has {len(column.array)}" for name, column in named)
            advice = " Name those that belong together with members=[...]." if zipped else ""
            raise ValueError(f"Arrays: all need the same number of rows, but {lengths}.{advice}")
        stored = [column for _, column in named]
        super().__init__(stored, [column.array.dtype for column in stored])
        self._given_fields = given

    def _for_devices(self) -> Source:
        kept = [column for n, column in enumerate(self._stored) if n not in self._text_members]
        if not self._text_members or not kept:
            return self
        for path, member, dtype in self._text_members.values():
            warn_left_out(path, {member: dtype})
        numbers = ArrayRows(kept, [column.array.dtype for column in kept])
        numbers._file_names, numbers._given_fields = self._file_names, self._given_fields
        return numbers
