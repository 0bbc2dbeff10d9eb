"""Telling cheaply, and without reading a sample, that two sources are over the same data.

They are if they share a place (an array's memory, a file or a dataset object), and all else that
they hold is alike. In doubt they are not.
"""

import contextlib
import enum
import functools
import numbers
import os
import sys
import types
import weakref
import zlib
from collections.abc import Hashable, Iterable, Sequence
from pathlib import PurePath

import numpy as np

from .adapt import has_own_indexing
from .source import Folder, Source, checksum

_MOST_VALUES = 1000
_MOST_DEPTH = 32
_MOST_BYTES = 16 * 2**20  # Arrays within this total are compared whole.
_PROBES = 16
_PROBE_CELLS = 256
_PLAIN = (type(None), numbers.Number, np.bool_, np.dtype, enum.Enum, PurePath, range)
_INTERNAL = ("kelparray.data._sources.", "kelparray.data._formats.")


class _Unknown(Exception):
    """A source holds something that can be neither compared nor watched."""


class _Same:
    """Equal to another for one object, while that lives: its address may pass to a new one."""

    def __init__(self, value: object) -> None:
        try:
            self._value, self._address = weakref.ref(value), id(value)
        except TypeError:
            raise _Unknown from None

    def __hash__(self) -> int:
        return self._address

    def __eq__(self, other: object) -> bool:
        value = self._value()
        return isinstance(other, _Same) and value is not None and value is other._value()


def origins(source: Source) -> set[Hashable]:
    """Two sources that have one of these in common are over the same data."""
    found: set[Hashable] = set()
    # A user's object may be the same one with a fuller cache, or a new one around the same arrays.
    for inside in (False, True):
        with contextlib.suppress(_Unknown):
            survey = _Survey(len(source), inside)
            description = survey.describe(source, 0)
            found |= {(place, description) for place in survey.places}
    return found


class _Survey:
    """One walk over what a source holds. With `inside`, it enters users' objects and functions."""

    def __init__(self, samples: int, inside: bool) -> None:
        self.places: list[Hashable] = []
        self._samples, self._inside = samples, inside
        self._values_left, self._bytes_left = _MOST_VALUES, _MOST_BYTES

    def describe(self, value: object, depth: int) -> Hashable:
        """What to compare `value` by. It keeps no data alive."""
        self._values_left -= 1
        if self._values_left < 0 or depth > _MOST_DEPTH:
            raise _Unknown
        if isinstance(value, _PLAIN):
            return value if isinstance(value, Hashable) else _Same(value)
        if isinstance(value, (np.ufunc, type(np.take))):  # They cannot be watched, but never die.
            return id(value) if getattr(np, value.__name__, None) is value else _Same(value)
        if isinstance(value, np.random.Generator):
            return None
        if isinstance(value, Folder):
            self.places.append(value)
        if isinstance(value, (str, bytes, bytearray)):
            return zlib.crc32(value) if isinstance(value, bytearray) else hash(value)
        if isinstance(value, np.ndarray):
            owner = value.base if isinstance(value.base, np.ndarray) else value
            return self._array(np.asarray(value), _Same(owner))
        if (shared := _tensor_memory(value)) is not None:
            return self._array(shared, None)  # Each `from_numpy` makes a new owner.
        if isinstance(value, Source) and not has_own_indexing(type(value)):
            return self._source(value, depth)
        if isinstance(value, (list, tuple, dict)) and type(value) in (list, tuple, dict):
            return self._container(value, depth)
        if type(value).__module__.startswith(_INTERNAL) and not isinstance(value, Source):
            return None  # A part of a source, whose `_defined_by` speaks for it.
        if hasattr(type(value), "__getitem__"):
            with contextlib.suppress(_Unknown):
                self.places.append(_Same(value))
        if not self._inside or (parts := _parts(value)) is None:
            return _Same(value)
        inherited = self._source(value, depth) if isinstance(value, Source) else None
        return _Same(type(value)), inherited, self._each(parts, depth)

    def _each(self, values: Iterable[object], depth: int) -> Hashable:
        return tuple(self.describe(value, depth + 1) for value in values)

    def _source(self, source: Source, depth: int) -> Hashable:
        files = tuple((path, _version(path)) for path in source._file_names)
        self.places += files[:1]
        return files, self._each(source._defined_by(), depth)

    def _array(self, array: np.ndarray, owner: _Same | None) -> Hashable:
        place = owner, array.ctypes.data, array.strides
        self.places.append(place)
        if array.nbytes <= self._bytes_left and not array.dtype.hasobject:
            self._bytes_left -= array.nbytes
            return array.shape, array.dtype, checksum(array)
        probes = (array.flat[start : start + _PROBE_CELLS] for start in _spread(array.size))
        return place, array.shape, array.dtype, tuple(map(checksum, probes))

    def _container(self, values: Sequence[object] | dict[object, object], depth: int) -> Hashable:
        # These cannot be watched, so an address counts only together with the content.
        address = id(values)
        if len(values) >= self._samples:
            self.places.append(address)
        items = (*values, *values.values()) if isinstance(values, dict) else tuple(values)
        if len(items) <= 2 * _PROBES:
            return self._each(items, depth)
        try:
            whole = hash(items)
        except TypeError:
            whole = address
        return whole, len(items), self._each((items[at] for at in _spread(len(items))), depth)


def _spread(count: int) -> list[int]:
    return [(count - 1) * probe // (_PROBES - 1) for probe in range(_PROBES)] if count else []


def _version(path: str) -> Hashable:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _tensor_memory(value: object) -> np.ndarray | None:
    """A PyTorch tensor's own memory, if NumPy can see it."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        with contextlib.suppress(TypeError, RuntimeError):
            return value.detach().numpy()
    return None


def _parts(value: object) -> list[object] | None:
    """All that a function or an object holds, or None if some of it is hidden from Python."""
    if isinstance(value, types.FunctionType):
        try:
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
        except ValueError:  # A variable that is not set yet.
            return None
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.BuiltinMethodType):
        return [value.__name__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords, *value.keywords.values()]
    if type(value).__new__ is not object.__new__ or type(value) is object:
        return None
    try:
        state = object.__getstate__(value)  # With slots, a pair of dicts.
    except TypeError:
        return None
    groups = state if isinstance(state, tuple) else (state,)
    return [part for group in groups if group for item in group.items() for part in item]
