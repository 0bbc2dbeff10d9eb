"""What an attribute, a subscript, a loop or a call reads, and what is known of its result.

A value here is the real object, or a `Partial` that stands for one. Whatever is not modelled lets
its operands escape, which is always right and only guards more than it needs to.
"""

import builtins
import collections
import contextlib
import re
import sys
import threading
import types
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._array import RealArray
from ..._core import is_numeric
from .kinds import (
    Holds,
    holds,
    is_a,
    is_our_class,
    is_plain,
    makes_generator,
    native_base,
    objection_to_state,
)
from .peeking import MISSING
from .reads import Reads


class Partial(NamedTuple):
    """An unknown value. Besides loose objects, it may hold or be `sources` and what they hold.

    `depth` counts the times that items can be taken out of it without reading anything new. It is
    what `code` is about to return, or with `made`, a new function that has that code.
    """

    sources: tuple[object, ...] = ()
    depth: int = 0
    code: types.CodeType | None = None
    made: bool = False


UNKNOWN = Partial()

_BINDING = (
    *(types.FunctionType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.ClassMethodDescriptorType, staticmethod),
    type(collections.namedtuple("_", "field").field),  # type: ignore[attr-defined]
)
_BOUND = (types.BuiltinMethodType, types.MethodWrapperType)
_UNBOUND = (types.MethodDescriptorType, types.WrapperDescriptorType)
_PAIRING: tuple[type, ...] = (enumerate, zip, type({}.items()), type(iter({}.items())))
_ARRAY_FACTS = {"shape", "dtype", "ndim", "size", "itemsize", "nbytes"}
_NAMES = {"__name__", "__qualname__", "__doc__", "__module__", "__mro__", "__bases__"}
_FIELD_WITH_ATTRIBUTE = re.compile(r"\{[^{}:]*\.")


def _is_key(value: Any) -> bool:
    """Whether looking `value` up runs nobody's code, and it means the same on the next call."""
    if type(value) is tuple:
        return all(map(_is_key, value))
    return is_plain(value) or type(value) is type


class Calls:
    """Follows operations on values, and tells `reads` what they read."""

    def __init__(self, reads: Reads) -> None:
        self._reads = reads
        self._builtins: dict[int, Callable[..., object]] = {
            **dict.fromkeys(map(id, (isinstance, issubclass, callable)), self._classified),
            id(id): self._identity,
            **dict.fromkeys(map(id, (iter, reversed, list, tuple)), self._copied),
            **dict.fromkeys(map(id, (enumerate, zip)), self._paired),
            id(getattr): self._get_named,
            id(hasattr): self._has_named,
            **dict.fromkeys(map(id, (setattr, delattr)), self._set_named),
            id(type): self._type,
            id(len): lambda *arguments: self.special("__len__", *arguments),
            id(vars): self._variables,
            id(threading.get_ident): self._thread,
            id(str): lambda *arguments: self.worked_out(str, *arguments),
            id(builtins.super): self._super,
        }

    def escape(self, *values: object) -> Partial:
        """Let values escape, and give an unknown one."""
        for value in values:
            if type(value) is Partial:
                self.escape(*value.sources)
            else:
                self._reads.escape(value)
        return UNKNOWN

    def worked_out(self, function: Callable[..., object], *operands: object) -> object:
        """`function(*operands)` if they are whole numbers and text, so that a key is known."""
        self.escape(*operands)
        if all(type(x) in (int, str) for x in operands):
            with contextlib.suppress(Exception):  # The program itself will raise it.
                return function(*operands)
        return UNKNOWN

    def _classified(self, value: Any = UNKNOWN, *kinds: Any) -> Partial:
        reads = self._reads
        if is_plain(value):
            self.escape(value)
        reads.class_of(value)
        protocols = any(is_a(kind, type) and getattr(kind, "_is_protocol", 0) for kind in kinds)
        if protocols and reads.is_outside(value):
            reads.names(value)
        return UNKNOWN

    def _identity(self, value: object = UNKNOWN) -> Partial:
        self._reads.identify(None if type(value) is Partial else value)
        return UNKNOWN

    def _thread(self) -> object:
        return self._reads.read(threading, "thread", threading.get_ident, "the calling thread")

    # Attributes

    def attribute(self, owner: Any, name: str, hooks: bool = True) -> object:
        """`owner.name`. Without `hooks`, as `object.__getattribute__` finds it."""
        reads = self._reads
        if type(owner) is Partial:
            self.escape(owner)
            reads.attribute_of_any(name)
            return UNKNOWN
        if type(owner) is super:
            return self._inherited(owner, name)
        if is_a(owner, RealArray) and is_our_class(type(owner)):
            return UNKNOWN
        if name in ("__globals__", "__closure__"):
            reads.attribute_of_any(name)
        if holds(owner) is Holds.SECRETS:
            if name == "seed":
                reads.refuse(objection_to_state(owner, f"{reads.label(owner)}.seed"))
            return self.escape(owner)
        hook = reads.of_class(type(owner), "__getattribute__")
        if hooks and type(hook) is types.FunctionType:
            self.escape(reads.attribute(owner, name)[0])  # A `__getattr__` may follow it.
            return self.call(hook, [owner, name])
        value, of_class = reads.attribute(owner, name)
        if value is MISSING:
            return self._absent(owner, name)
        if of_class:
            return self._bind(value, owner, type(owner), name)
        return self._bind(value, None, owner, name) if is_a(owner, type) else value

    def _absent(self, owner: Any, name: str) -> object:
        if is_a(owner, types.ModuleType):
            hook = self._reads.attribute(owner, "__getattr__")[0]
            return self.escape(hook)
        if type(owner) is types.MethodType:
            return self.attribute(owner.__func__, name)
        hook = self._reads.of_class(type(owner), "__getattr__")
        if hook is MISSING:
            return UNKNOWN
        return self.call(self._bind(hook, owner, type(owner), "__getattr__"), [name])

    def _bind(self, member: Any, owner: object, kind: type, name: str) -> object:
        """What a class's member is when it is read from `owner`, or with None from the class."""
        made_of = type(member)
        if made_of in _BINDING or (
            made_of is classmethod and type(member.__func__) is types.FunctionType
        ):
            value = member.__get__(owner, kind)
            if made_of is _BINDING[-1] and self._reads.is_outside(owner):
                self._reads.reach(value, f"{self._reads.label(owner)}.{name}")
            return value
        if made_of is property:
            return member if owner is None else self.call(member.fget, [owner])
        if made_of is types.GetSetDescriptorType and owner is not None:
            return self._computed(member, owner, name)
        getter = self._reads.of_class(made_of, "__get__")
        return member if getter is MISSING else self.call(getter, [member, owner, kind])

    def _computed(self, member: types.GetSetDescriptorType, owner: Any, name: str) -> object:
        """An attribute that compiled code works out."""
        reads = self._reads
        if name == "__class__":
            return self._type(owner)
        if name == "__dict__" and (own := reads.attributes(owner)) is not None:
            return own
        get, outside = partial(member.__get__, owner), reads.is_outside(owner)
        is_array = is_a(owner, np.ndarray)
        if name in _NAMES or (is_array and name in _ARRAY_FACTS):
            label = f"{reads.label(owner)}.{name}"
            return reads.read(owner, ("computed", name), get, label) if outside else get()
        if name == "__dict__":
            reads.expose(owner)
        elif outside and (holds(owner) is Holds.CODE or name == "base"):
            self.escape(reads.read(owner, ("computed", name), get, f"{reads.label(owner)}.{name}"))
        return self.escape(owner)

    def _super(self, *arguments: Any) -> object:
        if len(arguments) != 2 or any(type(x) is Partial for x in arguments):
            return self.escape(*arguments)
        kind, owner = arguments
        order = owner.__mro__ if is_a(owner, type) else ()
        return super(kind, owner) if kind in (*order, *type(owner).__mro__) else self.escape(owner)

    def _inherited(self, proxy: Any, name: str) -> object:
        owner, kind = proxy.__self__, proxy.__self_class__
        member = self._reads.of_class(kind, name, proxy.__thisclass__)
        if member is MISSING:
            return UNKNOWN
        return self._bind(member, None if owner is kind else owner, kind, name)

    def store(self, owner: Any, name: str, value: object) -> Partial:
        """`owner.name = value`. The old value is guarded, so a change shows after the call."""
        reads = self._reads
        if type(owner) is Partial:
            self.attribute(owner, name)
        elif reads.is_outside(owner):
            member, of_class = reads.attribute(owner, name)
            hook = reads.of_class(type(owner), "__setattr__")
            if name == "__dict__" or name == "__class__":
                reads.attributes(owner)
            elif of_class and hasattr(type(member), "__set__") and type(member) is not property:
                self.escape(member, owner)
            if type(hook) is not types.FunctionType and holds(owner) is not Holds.NOTHING:
                self.escape(owner)
        return self.escape(value)

    def _get_named(self, owner: Any = UNKNOWN, name: object = UNKNOWN, *default: object) -> object:
        if type(name) is not str:
            return self._by_any_name(owner, *default)
        value = self.attribute(owner, name)
        if not default or type(value) is not Partial:
            return value
        self.escape(*default)
        return value

    def _has_named(self, *arguments: object) -> Partial:
        self._get_named(*arguments)
        return UNKNOWN

    def _variables(self, owner: object = MISSING) -> object:
        return self.escape(locals) if owner is MISSING else self.attribute(owner, "__dict__")

    def _set_named(self, owner: Any = UNKNOWN, name: object = UNKNOWN, *value: object) -> object:
        if type(name) is not str:
            return self._by_any_name(owner, *value)
        return self.store(owner, name, Partial(value))

    def _by_any_name(self, owner: object, *others: object) -> Partial:
        if type(owner) is Partial:
            self._reads.expose_all()
        else:
            self._reads.expose(owner)
        return self.escape(owner, *others)

    def _type(self, *arguments: Any) -> object:
        if len(arguments) != 1 or type(arguments[0]) is Partial:
            return self.escape(*arguments)
        self._reads.attribute(arguments[0], "__class__")
        return type(arguments[0])

    # Containers

    def special(self, name: str, owner: Any = UNKNOWN, *arguments: object) -> object:
        """A call of a special method, which Python looks for on the class."""
        if type(owner) is Partial or is_a(owner, RealArray) or is_plain(owner):
            return self.escape(owner, *arguments)
        member = self._reads.of_class(type(owner), name)
        if member is MISSING:
            return self.escape(owner, *arguments)
        return self.call(self._bind(member, owner, type(owner), name), list(arguments))

    def test(self, value: Any) -> None:
        """A value's truth is tested."""
        unsized = type(value) is Partial or holds(value) is not Holds.ITEMS
        if unsized or self._reads.of_class(type(value), "__bool__") is not MISSING:
            self.escape(value)
        else:
            self.special("__len__", value)

    def opened(self, value: Any) -> Partial:
        """An iterator over a value."""
        if type(value) is Partial:
            return value if value.depth else self.escape(value)
        what = holds(value)
        method = self._reads.of_class(type(value), "__iter__")
        if what is Holds.ITEMS and type(method) is types.WrapperDescriptorType:
            self._reads.items(value)
            return Partial((value,), 1)
        if what is Holds.SECRETS and not self._reads.is_outside(value):
            # What it runs over was guarded when it was made.
            return Partial((value,), 2 if type(value) in _PAIRING else 1)
        return self.escape(value)

    def item_of(self, value: object) -> Partial:
        """One of the items that a loop over a value, or unpacking it, gives."""
        iterator = self.opened(value)
        return Partial(iterator.sources, iterator.depth - 1) if iterator.depth else UNKNOWN

    def _copied(self, *arguments: object) -> Partial:
        return self.opened(arguments[0]) if len(arguments) == 1 else self.escape(*arguments)

    def _paired(self, *arguments: object) -> Partial:
        return Partial(tuple(map(self.opened, arguments)), 2)

    def _container_method(self, owner: Any, name: str, arguments: Sequence[Any]) -> object:
        """A method of a built-in container. It gives MISSING for one that is not modelled."""
        reads, base = self._reads, native_base(type(owner))
        outside, label = reads.is_outside(owner), reads.label(owner)
        key = arguments[0] if arguments else UNKNOWN
        keyed = _is_key(key) or (issubclass(base, dict) and is_a(key, RealArray))

        def read(part: object, method: str, *given: object) -> object:
            get = partial(getattr(base, method), owner, *given)
            return reads.read(owner, part, get, label) if outside else get()

        if name == "__len__" and base is not np.ndarray:
            return read("length", name)
        if name in ("append", "add") and not outside:
            return self.escape(*arguments)
        if issubclass(base, dict) and name in ("keys", "values", "items"):
            reads.items(owner)
            return Partial((owner,), 2 if name == "items" else 1)
        if not keyed:
            return MISSING
        self.escape(key)
        if issubclass(base, dict):
            return self._dictionary_method(owner, name, arguments)
        if base in (set, frozenset) and name == "__contains__":
            return read(("has", key), name, key)
        if base in (list, tuple, collections.deque) and type(key) is int:
            if name in ("__getitem__", "__setitem__") and -len(owner) <= key < len(owner):
                label = f"{label}[{key}]"
                self.escape(*arguments[1:])
                return read(("item", key), "__getitem__", key)
        elif type(owner) is np.ndarray and name == "__getitem__" and outside:
            return self._element(owner, key)
        return MISSING

    def _dictionary_method(self, table: Any, name: str, arguments: Sequence[Any]) -> object:
        if name not in ("__getitem__", "get", "__contains__", "__setitem__", "setdefault"):
            return MISSING
        reads, key, rest = self._reads, arguments[0], arguments[1:]
        if reads.is_outside(table):
            shown = "..." if is_a(key, RealArray) else repr(key)
            value = reads.entry(table, key, f"{reads.label(table)}[{shown}]")
        else:
            value = dict.get(table, key, MISSING)
        if name == "__contains__":
            return value is not MISSING
        if name == "get" and value is MISSING:
            return rest[0] if rest else None
        if name == "__getitem__" and value is MISSING and is_a(table, collections.defaultdict):
            return MISSING
        if name != "get":
            self.escape(*rest)
        return UNKNOWN if value is MISSING else value

    def _element(self, array: np.ndarray, key: Any) -> object:
        """Part of a NumPy array. Only that part is guarded, however large the whole."""
        indices = key if type(key) is tuple else (key,)
        if not is_numeric(array.dtype) or len(indices) != array.ndim:
            return MISSING
        if not all(
            type(i) is int and -n <= i < n for i, n in zip(indices, array.shape, strict=True)
        ):
            return MISSING
        label = f"{self._reads.label(array)}[{key}]"
        return self._reads.read(array, ("item", key), partial(array.__getitem__, key), label)

    # Calls

    def call(self, callee: Any, arguments: list[object], named: bool = False) -> object:
        """`callee(*arguments)`. With `named`, some of them are passed by keyword or unpacked."""
        kind = type(callee)
        if kind is Partial:
            if callee.made:
                return Partial(code=callee.code)
            return self.escape(callee, *arguments)
        if kind is types.MethodType:
            return self.call(callee.__func__, [callee.__self__, *arguments], named)
        if kind is types.FunctionType:
            followed = self._reads.call(callee)
            return Partial(code=callee.__code__) if followed else self.escape(*arguments)
        if [type(x) for x in arguments] == [int] and makes_generator(callee):
            return self.escape(*arguments)
        result: object = MISSING
        if id(callee) in self._builtins and (not named or callee is zip or callee is enumerate):
            result = self._builtins[id(callee)](*arguments)
        elif kind in _BOUND:
            result = self._method(callee.__name__, [callee.__self__, *arguments], named)
        elif kind in _UNBOUND and arguments:
            result = self._method(callee.__name__, arguments, named)
        elif holds(callee) in (Holds.NOTHING, Holds.ITEMS):
            method = self._reads.of_class(kind, "__call__")
            if method is not MISSING and type(method) not in _UNBOUND:
                return self.call(self._bind(method, callee, kind, "__call__"), arguments, named)
        return self.escape(callee, *arguments) if result is MISSING else result

    def _method(self, name: str, arguments: Sequence[Any], named: bool) -> object:
        """A compiled method, whose object comes first. MISSING if it is not modelled."""
        owner, *rest = arguments
        if type(owner) is Partial or is_a(owner, types.ModuleType):
            return MISSING
        if owner is sys.stdout or owner is sys.stderr:
            return self.escape(*rest)
        if type(owner) is str:
            if name.startswith("format") and _FIELD_WITH_ATTRIBUTE.search(owner):
                self._reads.expose_all()
            elif name in ("format", "lower", "upper") and not named:
                return self.worked_out(getattr(owner, name), *rest)
        elif name == "__getattribute__" and len(rest) == 1 and type(rest[0]) is str:
            return self.attribute(owner, rest[0], hooks=False)
        elif name in ("__setattr__", "__delattr__"):
            return self._set_named(owner, *rest)
        elif name in ("__reduce_ex__", "__reduce__", "__getstate__"):
            return self._by_any_name(owner)
        elif not named and (holds(owner) is Holds.ITEMS or type(owner) is np.ndarray):
            return self._container_method(owner, name, rest)
        return MISSING
