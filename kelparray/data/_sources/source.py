"""What every source shares: indexing, subsets, `map`, and the bulk protocol for loaders.

A loader calls `as_source(dataset)` and then uses only:

- `source._for_devices()`: the source without the members of a .npz file that hold text;
- `source._fields()`: the shape and dtype of each value of a sample;
- `source._read_into(indices, out, skip=, packed=)`, with `out` laid out as `allocate` does;
- `source._item(index)`: a sample as the user's code gave it, for dicts and `collate_fn`;
- `source._vectorised`: whether reading is a plain copy, so that more threads gain little;
- `source._may_vary`: whether the user's code makes the samples, which may then change, and
  which threads may break;
- `source._bottom()`, `_bottom_indices` and `_with_bottom`: to decode beneath a `map`;
- `source._defined_by()` and `source._file_names`: what the data is, and which files hold it.
"""

from __future__ import annotations

import copy
import math
import operator
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex, cast, overload

import numpy as np

from ..._array import RealArray
from ..._core import PathLike, is_integer
from .._errors import DataError

Sample = tuple[Any, ...]
Indices = Sequence[int | np.integer] | np.ndarray
Failures = dict[int, DataError]


class Field(NamedTuple):
    """The shape and dtype of one value of a sample."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def packed(self) -> Field:
        """The compact form: boolean cell k, in C order, is bit k % 8 of byte k // 8."""
        if self.dtype != np.bool_:
            return self
        return Field(((self.nbytes + 7) // 8,), np.dtype(np.uint8))


class Folder(str):
    """In `Source._defined_by`, the real path of a folder that holds the data."""


class Unlike(ValueError):
    """A sample of another shape or dtype than the first.

    It is not a `DataError`: skipping would quietly drop every image of another size.
    """


class Keyed(TypeError):
    """A sample that is or holds a mapping, which only a Loader takes."""


def checksum(array: np.ndarray) -> int:
    """Stands for an array's values in `Source._defined_by`."""
    return zlib.crc32(array.tobytes())


def real_paths(paths: Iterable[PathLike]) -> tuple[str, ...]:
    """Paths as `Source._file_names` has them."""
    return tuple(os.path.realpath(path) for path in paths)


def allocate(fields: Sequence[Field], count: int, *, packed: bool = False) -> list[np.ndarray]:
    """Uninitialised batch arrays for `Source._read_into`."""
    stored = [field.packed() if packed else field for field in fields]
    return [np.empty((count, *field.shape), field.dtype) for field in stored]


def pack_rows(rows: np.ndarray) -> np.ndarray:
    """Each row of a boolean array as bits, in the layout of `Field.packed`."""
    flat = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    return np.packbits(flat, axis=1, bitorder="little")


class Source:
    """A dataset on the host: `len(source)` samples, each a tuple of NumPy values.

    An integer index gives a sample. A slice, a list of indices or a boolean mask gives another
    source, without reading anything. Sources can be pickled and read from many threads at once.
    """

    #: The name of each class, where the format has names.
    classes: list[str] | None = None

    _vectorised = False
    _may_vary = False
    _file_names: tuple[str, ...] = ()
    _shape_advice = "Give them one shape and dtype with map()."
    _known_fields: tuple[Field, ...] | None = None

    def __len__(self) -> int:
        raise NotImplementedError

    # An array is first, as it counts as `SupportsIndex` too.
    @overload
    def __getitem__(self, index: slice | Indices | RealArray) -> Subset: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, index: SupportsIndex) -> Sample: ...
    def __getitem__(self, index: SupportsIndex | slice | Indices) -> Sample | Source:
        if isinstance(index, slice):
            return Subset(self._as_source(), np.arange(*index.indices(len(self))))
        if isinstance(index, (list, range)) or getattr(index, "ndim", 0) > 0:
            chosen = np.asarray(index)
            if chosen.dtype == np.bool_ and chosen.shape == (len(self),):
                chosen = np.flatnonzero(chosen)
            return Subset(self._as_source(), self._checked(chosen).copy())
        position, count = operator.index(cast(SupportsIndex, index)), len(self)
        if not -count <= position < count:
            raise IndexError(f"Index {position} is out of range for {count} samples.")
        return self._sample(position % count)

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} samples>"

    def map(self, function: Callable[..., object]) -> Source:
        """A source whose samples are `function(*sample)`, computed each time one is read.

        The function returns one value or a tuple. A loader calls it in the thread that loops,
        unless it is given `num_threads`. It may raise `DataError` to mark a sample as bad.

        >>> doubled = ka.data.Arrays(np.arange(4)).map(lambda x: 2 * x)
        >>> [int(x) for (x,) in doubled[1:]]
        [2, 4, 6]
        """
        if not callable(function):
            raise TypeError(f"map needs a function, not {type(function).__name__}.")
        return Mapped(self._as_source(), function)

    def _as_source(self) -> Source:
        """What to derive from, so that a subclass's own indexing is not passed over."""
        from .adapt import as_source  # It builds on this module.

        return as_source(self)

    def _sample(self, index: int) -> Sample:
        """Sample `index`, which is in range, in memory that the caller may change."""
        raise NotImplementedError

    def _item(self, index: int) -> object:
        """Sample `index` before any conversion."""
        return self._sample(index)

    def _sample_using(self, index: int, first: np.ndarray) -> Sample:
        """As `_sample`, but the first value may be written into `first`, and then is `first`."""
        return self._sample(index)

    def _place(self, index: int) -> str:
        """Where a sample comes from, for messages."""
        return f"sample {index}"

    def _defined_by(self) -> list[object]:
        """What decides the samples, apart from `_file_names`."""
        return []

    def _bottom(self) -> Source:
        """The source beneath all subsets and maps."""
        return self

    def _bottom_indices(self, indices: np.ndarray) -> np.ndarray:
        """Where in `_bottom()` these samples come from."""
        return indices

    def _with_bottom(self, bottom: Source) -> Source:
        """The same subsets and maps, of another bottom."""
        return bottom

    def _for_devices(self) -> Source:
        """What a loader reads in place of this source."""
        return self

    def _fields(self) -> tuple[Field, ...]:
        """The shapes and dtypes of a sample: by default, those of the first readable one."""
        if self._known_fields is None or self._may_vary:
            self._known_fields = tuple(Field(v.shape, v.dtype) for v in self._first_readable())
        return self._known_fields

    def _first_readable(self) -> Sample:
        first_error = None
        for index in range(len(self)):
            try:
                return self._sample(index)
            except DataError as error:
                first_error = first_error or error
        raise first_error or ValueError("The dataset is empty, so its samples have no shape.")

    def _read_into(
        self,
        indices: Indices,
        out: Sequence[np.ndarray],
        *,
        skip: bool = False,
        packed: bool = False,
        fields: tuple[Field, ...] | None = None,
    ) -> Failures:
        """Write sample `indices[row]` to `out[field][row]`; later rows are left alone.

        With `packed`, boolean fields are written as bits. With `skip`, a sample that raises
        `DataError` leaves its row undefined, and the result maps such rows to their errors.
        `fields` spares asking `_fields()`, which may read a sample.
        """
        chosen = self._checked(indices)
        if not len(chosen):
            return {}
        fields = fields or self._fields()
        wanted = [field.packed() if packed else field for field in fields]
        given = [Field(array.shape[1:], array.dtype) for array in out]
        if given != wanted or any(len(array) < len(chosen) for array in out):
            raise ValueError(
                f"{len(chosen)} samples of {_describe(wanted)} do not fit batch arrays of "
                f"{_describe(out)}."
            )
        return self._fill(chosen, [array[: len(chosen)] for array in out], fields, skip)

    def _fill(
        self, indices: np.ndarray, out: list[np.ndarray], fields: tuple[Field, ...], skip: bool
    ) -> Failures:
        """`_read_into` after its checks. A boolean field with a uint8 array is to be packed."""
        failures = {}
        for row, index in enumerate(indices.tolist()):
            first = out[0][row, ...]
            try:
                sample = self._sample_using(index, first)
            except DataError as error:
                if not skip:
                    raise
                # Tracebacks would keep the batch and the record's bytes alive.
                error.__cause__ = error.__context__ = None
                failures[row] = error.with_traceback(None)
                continue
            if not _matches(sample, fields):
                raise unlike(self, index, sample, fields)
            for value, array in zip(sample, out, strict=True):
                if value.dtype == np.bool_ and array.dtype == np.uint8:
                    array[row] = np.packbits(value, axis=None, bitorder="little")
                elif value is not first:
                    array[row] = value
        return failures

    def _checked(self, indices: Indices) -> np.ndarray:
        """Indices as int64, in range and not negative."""
        if isinstance(indices, range):
            indices = np.arange(indices.start, indices.stop, indices.step)
        chosen, count = np.asarray(indices), len(self)
        if chosen.shape == (0,):
            return np.empty(0, np.int64)
        if chosen.ndim != 1 or not is_integer(chosen.dtype):
            raise IndexError(
                f"Samples are chosen by a list of integers or a mask of length {count}, "
                f"not by {chosen.dtype} values of shape {chosen.shape}."
            )
        low, high = int(chosen.min()), int(chosen.max())
        if low < -count or high >= count:
            wrong = high if high >= count else low
            raise IndexError(f"Index {wrong} is out of range for {count} samples.")
        chosen = chosen.astype(np.int64, copy=False)
        return chosen % count if low < 0 else chosen


class Derived(Source):
    """A source whose samples come from those of another."""

    _source: Source

    @property
    def _file_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._source._file_names

    def _bottom(self) -> Source:
        return self._source._bottom()

    def _bottom_indices(self, indices: np.ndarray) -> np.ndarray:
        return self._source._bottom_indices(indices)

    def _with_bottom(self, bottom: Source) -> Source:
        twin = copy.copy(self)
        twin._source = self._source._with_bottom(bottom)
        return twin


class Subset(Derived):
    """Some samples of another source; `indices` says which."""

    def __init__(self, source: Source, indices: np.ndarray) -> None:
        self._source = source
        self.indices = indices
        self.classes = source.classes
        self._vectorised = source._vectorised
        self._may_vary = source._may_vary
        self._shape_advice = source._shape_advice

    def __len__(self) -> int:
        return len(self.indices)

    def _sample(self, index: int) -> Sample:
        return self._source._sample(int(self.indices[index]))

    def _item(self, index: int) -> object:
        return self._source._item(int(self.indices[index]))

    def _place(self, index: int) -> str:
        return self._source._place(int(self.indices[index]))

    def _defined_by(self) -> list[object]:
        return [self._source, checksum(np.asarray(self.indices))]

    def _bottom_indices(self, indices: np.ndarray) -> np.ndarray:
        return self._source._bottom_indices(self.indices[indices])

    def _for_devices(self) -> Source:
        source = self._source._for_devices()
        return self if source is self._source else Subset(source, self.indices)

    def _fields(self) -> tuple[Field, ...]:
        # Otherwise look at the subset's own samples: it may leave out those of another shape.
        if self._vectorised or not len(self):
            return self._source._fields()
        return super()._fields()

    def _fill(
        self, indices: np.ndarray, out: list[np.ndarray], fields: tuple[Field, ...], skip: bool
    ) -> Failures:
        return self._source._fill(self.indices[indices], out, fields, skip)


class Mapped(Derived):
    """The result of `Source.map`."""

    _may_vary = True

    def __init__(self, source: Source, function: Callable[..., object]) -> None:
        self._source = source
        self._function = function
        self.classes = source.classes

    def __len__(self) -> int:
        return len(self._source)

    def _sample(self, index: int) -> Sample:
        return self._read(index, as_sample)

    def _item(self, index: int) -> object:
        return self._read(index, lambda item: item)

    def _read(self, index: int, convert: Callable[[object], Any]) -> Any:
        sample = self._source._sample(index)
        try:
            return convert(self._function(*sample))
        except DataError as error:
            message = f"{self._place(index)}: {error}"
            raise DataError(message, path=error.path, record=index) from error
        except Exception as error:
            error.add_note(f"In the function given to map(), for {self._place(index)}.")
            raise

    def _place(self, index: int) -> str:
        return self._source._place(index)

    def _defined_by(self) -> list[object]:
        return [self._source, self._function]


def as_sample(item: object) -> Sample:
    """What a user's function or dataset returned, as a tuple of NumPy values.

    They are copies: the user may fill one buffer again, and a later `map` may work in place.
    """
    values = item if isinstance(item, (tuple, list)) else (item,)
    if not values:
        raise TypeError("A sample needs at least one value, but this one is empty.")
    return tuple(as_value(value) for value in values)


def as_value(value: object) -> np.ndarray | np.generic:
    """One value of a sample, as a NumPy copy."""
    if isinstance(value, Mapping):
        raise Keyed(
            f"A sample is a tuple of values here, not a mapping with keys {list(value)}. "
            "Only a Loader takes those. Return the values that you need, in order."
        )
    if isinstance(value, (bytes, bytearray)):
        return np.frombuffer(bytearray(value), np.uint8)
    array = np.asarray(value)
    if array.dtype.hasobject:
        raise TypeError(f"A sample holds arrays and numbers, not {type(value).__name__} objects.")
    pillow = sys.modules.get("PIL.Image")
    if pillow is not None and isinstance(value, pillow.Image):
        array = np.atleast_3d(array).transpose(2, 0, 1)
    array = array.astype(array.dtype.newbyteorder("="), order="C")
    return array[()] if array.ndim == 0 else array


def unlike(source: Source, index: int, sample: Sample, fields: tuple[Field, ...]) -> Unlike:
    """The error for a sample that does not have these fields."""
    return Unlike(
        f"Cannot batch {source._place(index)}: it is {_describe(sample)}, but the "
        f"first sample is {_describe(fields)}. {source._shape_advice}"
    )


def _matches(sample: Sample, fields: tuple[Field, ...]) -> bool:
    return len(sample) == len(fields) and all(
        value.shape == field.shape and value.dtype == field.dtype
        for value, field in zip(sample, fields, strict=True)
    )


def _describe(values: Sequence[Any]) -> str:
    return "(" + ", ".join(f"{value.dtype}{list(value.shape)}" for value in values) + ")"
