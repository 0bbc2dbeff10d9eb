"""Looking inside objects without running any of their own code."""

import contextvars
import threading
import types
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .kinds import is_a, native_base

MISSING = object()


def cached_items(parts: Iterable[object]) -> dict[tuple[int, int], object]:
    """What a `functools` cache holds, by the identity of each key and value."""
    tables = (part if type(part) is dict else {None: part} for part in parts)
    return {(id(key), id(value)): value for table in tables for key, value in table.items()}


def misses_of(cache: Any) -> object:
    """How often a `functools` cache has had to call its function."""
    return type(cache).cache_info(cache)[1]


def contents_of(cell: types.CellType) -> object:
    """The value of a closure's variable, or MISSING."""
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def slot_value(member: types.MemberDescriptorType, owner: object) -> object:
    """A slot's value, or MISSING."""
    try:
        return member.__get__(owner)
    except AttributeError:
        return MISSING


def variable_value(variable: contextvars.ContextVar[object]) -> object:
    """A context variable's value, or MISSING."""
    try:
        return variable.get()
    except LookupError:
        return MISSING


def plain_getter(owner: object) -> Callable[[Any, str], Any]:
    """The `__getattribute__` that skips a class's own."""
    return (threading.local if is_a(owner, threading.local) else object).__getattribute__


def own_attributes(owner: object) -> dict[str, Any] | None:
    """An instance's `__dict__`, if it can be had without running its code."""
    if not is_a(owner, threading.local):
        members = (
            vars(kind)["__dict__"] for kind in type(owner).__mro__ if "__dict__" in vars(kind)
        )
        stored = (types.GetSetDescriptorType, types.MemberDescriptorType)
        if is_a(owner, type) or type(next(members, None)) not in stored:
            return None
    own: dict[str, Any] = plain_getter(owner)(owner, "__dict__")
    return own


def items_of(container: Any) -> list[object]:
    """What a built-in container holds; a dictionary's keys come first."""
    base: Any = native_base(type(container))
    if base is slice:
        return [container.start, container.stop, container.step]
    items = list(base.__iter__(container))
    return [*items, *dict.values(container)] if issubclass(base, dict) else items


def describe_bytes(value: Any) -> tuple[object, ...]:
    """A snapshot of a NumPy array or a buffer."""
    if not is_a(value, np.ndarray):
        return (bytes(memoryview(value)),)
    array = np.asarray(value)
    return array.shape, array.dtype, array.tobytes()
