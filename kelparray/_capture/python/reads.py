"""Turns each read of an object from before the call into a guard, or into a refusal.

An object is *outside* once it has been reached from the function, its arguments or another
outside object. Anything else was made during the call, and needs no guard. A value *escapes* when
it goes where it cannot be followed, such as into compiled code. All that such code could read of
it is then guarded, and from there on it is *loose*: it may be behind any unknown value.
"""

import collections
import contextvars
import gc
import operator
import sys
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..._array import RealArray, edge_of
from ..._core import tree
from .guards import Guards, all_same
from .kinds import (
    ATTRIBUTE_READERS,
    Holds,
    Role,
    holds,
    is_a,
    is_native,
    is_numpy_class,
    is_our_class,
    is_plain,
    native_base,
    objection_to_code,
    objection_to_state,
    role_of,
)
from .peeking import (
    MISSING,
    cached_items,
    contents_of,
    describe_bytes,
    items_of,
    misses_of,
    own_attributes,
    plain_getter,
    slot_value,
    variable_value,
)

LARGEST_COMPARED = 2**20  # Bytes of a NumPy array whose contents are checked on each call.
WHOLE = "all of its items"  # The part of a container that a guard is about.


class Reads:
    """What one call has read so far. `obstacle` says why it cannot be replayed, if it cannot."""

    def __init__(self, line: Callable[[], str]) -> None:
        self.guards, self.line = Guards(line), line
        self.obstacle: str | None = None
        self.on_refusal: Callable[[], None] = lambda: None  # Called before the line goes on.
        self.arrays: list[RealArray] = []  # Those that the call reached by name.
        self.python_numbers: set[int] = set()  # Ids of numbers that an array could not replace.
        self.identified: set[int] | None = set()  # Ids of arrays that served as keys. None is any.
        self.known_code: dict[int, types.CodeType] = {}  # What followed code may call, by id.
        self._outside: dict[int, tuple[object, str]] = {}  # Held, so that their ids stay theirs.
        self._functions: dict[int, list[types.FunctionType]] = collections.defaultdict(list)
        self._entered: collections.Counter[int] = collections.Counter()
        self._method_names: dict[int, set[str]] = collections.defaultdict(set)
        self._loose: list[Any] = []  # Those that have attributes.
        self._loosened: set[int] = set()
        self._escaped: set[int] = set()
        self._searched: collections.Counter[str] = collections.Counter()
        self._exposed: set[int] = set()
        self._expose_all = False

    def refuse(self, reason: str) -> None:
        """Note that the running line does something that no replay would."""
        self.obstacle = self.obstacle or f"{self.line()} {reason}"
        self.on_refusal()

    def identify(self, value: object) -> None:
        """Which object `value` is matters, and not only what it holds. None stands for any."""
        if value is None:
            self.identified = None
        elif self.identified is not None:
            self.identified.add(id(value))

    # Objects from before the call

    def is_outside(self, value: object) -> bool:
        """Whether `value` is known to be older than the call. Classes and modules count as that."""
        if id(value) not in self._outside and is_a(value, (type, types.ModuleType)):
            self.reach(value, "")
        return id(value) in self._outside

    def outside(self) -> list[object]:
        """All that has been reached."""
        return [value for value, _ in self._outside.values()]

    def label(self, value: object) -> str:
        """What the program calls a value."""
        return self._outside.get(id(value), (None, type(value).__name__))[1]

    def reach(self, value: Any, label: str) -> None:
        """Note that `value` is from before the call."""
        if id(value) in self._outside or is_plain(value):
            return
        kind = type(value)
        if is_a(value, type):
            label = type.__getattribute__(value, "__name__")
        elif is_a(value, types.ModuleType):
            label = str((own_attributes(value) or {}).get("__name__"))
        self._outside[id(value)] = value, label
        if kind is types.FunctionType:
            self.known_code[id(value.__code__)] = value.__code__
            self._functions[id(value.__code__)].append(value)
        elif kind in (types.MethodType, staticmethod, classmethod):
            self.reach(value.__func__, label)
            if kind is types.MethodType:
                self.reach(value.__self__, type(value.__self__).__name__)
        elif kind in (types.BuiltinMethodType, types.MethodWrapperType):
            self.reach(value.__self__, label.rpartition(".")[0] or label)
        elif is_a(value, type):
            self._reach_methods(value)
        elif is_a(value, RealArray):
            self._reach_array(value, label)
        self.reach(kind, "")

    def _reach_methods(self, kind: type) -> None:
        """Python calls some methods without any instruction naming them."""
        for base in kind.__mro__[1:]:
            self.reach(base, "")
        if not is_native(kind) and not is_our_class(kind):
            order, members, label = kind.__mro__, vars(kind), f"the class {self.label(kind)}"
            count = len(members)  # A special method that is added would be called unseen.
            self.guards.require(
                (id(kind), "shape"), lambda: kind.__mro__ is order and len(members) == count, label
            )
        for name, member in {} if is_native(kind) else dict(vars(kind)).items():
            parts = gc.get_referents(member) if holds(member) is Holds.PARTS else [member]
            for part in parts:
                if type(part) is types.FunctionType:
                    self.reach(part, f"{self.label(kind)}.{name}")
                    self._method_names[id(part.__code__)].add(name)

    def _reach_array(self, x: RealArray, label: str) -> None:
        storage, origin, moves = x._storage, _origin(x), x._storage.moves
        self.arrays.append(x)
        self.guards.require(
            (id(x), "array"),
            lambda: x._storage is storage and storage.moves == moves and _origin(x) is origin,
            f"the device, dtype or requires_grad of {label}",
            # A view's edge follows its base's, which its own attributes do not show.
            None if x._base is not None else x,
        )

    def read(self, owner: object, part: Hashable, read: Callable[[], Any], label: str) -> Any:
        """What `read()` gives, which is guarded as that part of `owner`."""
        value, original = self.guards.value((id(owner), part), read, label)
        if original and value is not MISSING:
            self.reach(value, label)
        return value

    def entry(self, table: Mapping[Any, object], key: Hashable, label: str) -> Any:
        """One item of an outside dictionary, or MISSING."""
        get = partial(dict.get, table) if isinstance(table, dict) else table.get
        part = key
        if is_a(key, RealArray):
            self.identify(key)
            part = RealArray, id(key)  # Comparing arrays gives an array.
        return self.read(table, ("item", part), partial(get, key, MISSING), label)

    # Attributes

    def of_class(self, kind: type, name: str, after: type | None = None) -> Any:
        """An attribute as a class or its bases store it, or MISSING. `after` is as for `super`."""
        order = kind.__mro__
        for base in order if after is None else order[order.index(after) + 1 :]:
            members = vars(base)
            if is_native(base):
                value = members.get(name, MISSING)
            else:
                self.reach(base, "")
                get = partial(members.get, name, MISSING)
                value = self.read(base, ("member", name), get, f"{self.label(base)}.{name}")
            if value is not MISSING:
                return value
        return MISSING

    def attributes(self, owner: Any) -> dict[str, Any] | None:
        """An object's own `__dict__`, if it has one."""
        own = own_attributes(owner)
        if own is not None and self.is_outside(owner):
            label = f"an attribute of {self.label(owner)}"
            self.read(owner, "dict", partial(plain_getter(owner), owner, "__dict__"), label)
        return own

    def class_of(self, owner: object) -> None:
        """An object's class is looked at."""
        kind = type(owner)
        if self.is_outside(owner) and not is_native(kind) and not is_a(owner, RealArray):
            self.read(owner, "class", partial(type, owner), f"the class of {self.label(owner)}")

    def names(self, owner: Any) -> list[Mapping[str, object]]:
        """Guard which attributes an outside object has, and give the tables that hold them."""
        own = self.attributes(owner)
        classes = {*type(owner).__mro__, *(owner.__mro__ if is_a(owner, type) else ())}
        spaces: list[tuple[object, Mapping[str, object]]] = [] if own is None else [(own, own)]
        spaces += [(kind, vars(kind)) for kind in classes if not is_native(kind)]
        for holder, space in spaces:
            if (id(holder), "names") not in self.guards.numbers:
                same_names = partial(operator.eq, space.keys(), set(space))
                label = f"the attributes of {self.label(owner)}"
                self.guards.require((id(holder), "names"), same_names, label)
        return [space for _, space in spaces]

    def attribute(self, owner: Any, name: str) -> tuple[Any, bool]:
        """An attribute as it is stored, or MISSING, and whether it is a member of the class."""
        kind, outside = type(owner), self.is_outside(owner)
        label = f"{self.label(owner)}.{name}"
        self.class_of(owner)
        member = self.of_class(kind, name)
        if type(member) is types.MemberDescriptorType:  # A slot.
            get = partial(slot_value, member, owner)
            return self.read(owner, ("slot", name), get, label) if outside else get(), False
        if member is not MISSING and hasattr(type(member), "__set__"):
            return member, True
        if is_a(owner, type):
            value = self.of_class(owner, name)
        elif (own := self.attributes(owner)) is None:
            value = MISSING
        else:
            value = self.entry(own, name, label) if outside else dict.get(own, name, MISSING)
        return (member, True) if value is MISSING else (value, False)

    def attribute_of_any(self, name: str) -> None:
        """An unknown value had this attribute read or set, and may be any loose object."""
        if name in ATTRIBUTE_READERS or name in ("format", "format_map"):
            self.expose_all()
        elif name in ("__globals__", "__closure__", "__subclasses__", "f_globals", "f_locals"):
            self.refuse(f"uses {name}, which cannot be watched. Name the variable itself")
        while self._searched[name] < len(self._loose):
            owner = self._loose[self._searched[name]]
            self._searched[name] += 1
            if any(name in space for space in self.names(owner)):
                self.escape(self.attribute(owner, name)[0])

    def expose(self, owner: Any) -> None:
        """Any attribute of `owner` may be read."""
        if id(owner) in self._exposed or is_a(owner, RealArray) or is_plain(owner):
            return
        own = self.attributes(owner)
        if self.is_outside(owner):
            self._exposed.add(id(owner))
        for kind in (*(owner.__mro__ if is_a(owner, type) else ()), *type(owner).__mro__):
            for name, member in {} if is_native(kind) else dict(vars(kind)).items():
                if type(member) is types.MemberDescriptorType:
                    self.escape(self.attribute(owner, name)[0])
                elif not name.startswith(("__", "_abc_")):
                    self.escape(self.of_class(kind, name))
        self._loosen(owner)
        self.escape(own)

    def expose_all(self) -> None:
        """Any attribute of any loose object may be read, now or later."""
        if not self._expose_all:
            self._expose_all = True
            for owner in list(self._loose):
                self.expose(owner)

    # Containers

    def items(self, container: Any) -> list[object]:
        """What a container holds, keys included. That is guarded, but not what lies deeper."""
        items = items_of(container)
        if self.is_outside(container):
            label, key = self.label(container), (id(container), WHOLE)
            first = items if key in self.guards.numbers else self._as_at_first(container, items)
            if key not in self.guards.numbers:
                for item in first:
                    self.reach(item, label if label.startswith("an ") else f"an item of {label}")
            if not is_a(container, (tuple, frozenset, slice)):
                self.guards.require(key, lambda: all_same(items_of(container), first), label)
        return items

    def _as_at_first(self, container: object, items: list[object]) -> list[object]:
        """A dictionary's items before the call set some of them, as it may put those back."""
        if not is_a(container, dict):
            return items
        keys, values = items[: len(items) // 2], items[len(items) // 2 :]
        parts = [(id(container), ("item", key if type(key) is str else MISSING)) for key in keys]
        return [*keys, *map(self.guards.first_value, parts, values)]

    def watch(self, owner: object) -> None:
        """Guard an object's own attributes, and what the containers among them hold."""
        self.reach(owner, type(owner).__name__)
        for value in tree.walk(self.attributes(owner)):
            if tree.members(value) is not None:
                self.items(value if holds(value) is Holds.ITEMS else self.attributes(value) or ())

    def _bytes(self, value: Any) -> None:
        label = self.label(value)
        array = np.asarray(value) if is_a(value, np.ndarray) else np.asarray(memoryview(value))
        if array.nbytes > LARGEST_COMPARED or array.dtype.hasobject:
            self.refuse(
                f"uses {label}, a NumPy array that is too large to watch or holds objects. "
                "Make a kelparray array of it before the call"
            )
            return
        describe = partial(describe_bytes, value)
        first = describe()
        self.guards.require(
            (id(value), WHOLE), lambda: describe() == first, f"the contents of {label}"
        )

    # Escapes

    def escape(self, *values: Any) -> None:
        """These go where they cannot be followed."""
        pending, seen = list(values), {}
        while pending and self.obstacle is None:
            value = pending.pop()
            if is_plain(value):
                self.python_numbers.add(id(value))
            elif id(value) not in self._escaped and id(value) not in seen and value is not MISSING:
                seen[id(value)] = value
                pending += self._release(value)

    def _loosen(self, value: Any) -> None:
        """From now on an unknown value may be this object."""
        if id(value) in self._loosened or not self.is_outside(value):
            return
        self._loosened.add(id(value))
        kind = type(value)
        if not is_native(value if is_a(value, type) else kind) or own_attributes(value) is not None:
            self._loose.append(value)
        # NumPy's classes are not followed, and a SimpleNamespace's methods are compiled.
        if self._expose_all or is_numpy_class(kind) or is_a(value, types.SimpleNamespace):
            self.expose(value)

    def _release(self, value: Any) -> Iterable[object]:
        """Guard what compiled code can read of one value, and give what it can reach from there."""
        kind, outside, what = type(value), self.is_outside(value), holds(value)
        if is_a(value, RealArray) and is_our_class(kind):
            return ()
        if outside:
            self._escaped.add(id(value))
            self._loosen(value)
        if not is_native(kind):
            self._loosen(kind)
        if what is Holds.CODE:
            return self._release_code(value)
        if what is Holds.ITEMS:
            factory = [value.default_factory] if is_a(value, collections.defaultdict) else []
            self._reach_all(factory if outside else (), value)
            return [*self.items(value), *factory]
        if not outside:  # What followed code put into it has escaped already.
            followed = what is Holds.NOTHING or is_a(value, types.GeneratorType)
            return () if followed else [x for x in gc.get_referents(value) if x is not kind]
        if "__array_interface__" in (own_attributes(value) or ()):  # It names memory by address.
            self.refuse(objection_to_state(value, self.label(value)))
        if what is Holds.PARTS:
            return self._parts(value)
        if what is Holds.TARGET:
            is_variable = is_a(value, contextvars.ContextVar)
            get = partial(variable_value if is_variable else weakref.ref.__call__, value)
            return [self.read(value, "target", get, self.label(value))]
        if is_a(value, BaseException):
            return [self.read(value, "args", partial(getattr, value, "args"), self.label(value))]
        if is_a(value, np.ufunc):  # One from frompyfunc holds a function.
            called = [x for x in gc.get_referents(value) if callable(x)]
            self._reach_all(called, value)
            return called
        if what is Holds.BYTES:
            self._bytes(value)
        elif what is Holds.SECRETS and value is not sys.stdout and value is not sys.stderr:
            self.refuse(objection_to_state(value, self.label(value)))
        return ()

    def _reach_all(self, parts: Iterable[object], owner: object) -> None:
        for part in parts:
            self.reach(part, self.label(owner))

    def _parts(self, value: Any) -> list[object]:
        own = own_attributes(value)  # Read by name, as any attribute is.

        def parts() -> list[object]:
            return [x for x in gc.get_referents(value) if x is not own and x is not type(value)]

        first = parts()
        if hasattr(type(value), "cache_info"):
            # Others may add to a cache. What this call adds is from before the next one.
            label, held = f"the cache of {self.label(value)}", cached_items(first)
            self.guards.require(
                (id(value), WHOLE), lambda: held.keys() <= cached_items(parts()).keys(), label
            )
            self.guards.during_call(partial(misses_of, value), label)
            first = list(held.values())
        self._reach_all(first, value)
        return first

    def _release_code(self, value: Any) -> Iterable[object]:
        if type(value) is types.FunctionType:
            self.call(value)
            return ()
        owner = None
        if is_a(value, type):
            base = native_base(value)
            if issubclass(base, (BaseException, threading.local)):
                return ()
            module, name = base.__module__, base.__name__
        else:
            name = getattr(value, "__name__", type(value).__name__)
            owner = getattr(value, "__self__", None)
            # A method can do no more than its object can.
            module = getattr(value, "__module__", None) or "builtins"
            if owner is not None and is_a(owner, type):
                module = native_base(owner).__module__
        if name in ATTRIBUTE_READERS:
            self.expose_all()
        if name in ("id", "hash", "ReferenceType", "ref", "__hash__"):
            self.identify(None)
        if reason := objection_to_code(module, name):
            self.refuse(reason)
        return () if is_a(owner, types.ModuleType) else (owner,)

    # Functions

    def call(self, function: types.FunctionType) -> bool:
        """A Python function may be called. Returns whether its code is followed."""
        code, scope = function.__code__, function.__globals__
        self.known_code[id(code)] = code
        role = role_of(code, scope)
        if role is Role.TRUSTED:
            module = str(scope.get("__name__"))
            if module.startswith("numpy") and (reason := objection_to_code(module, code.co_name)):
                self.refuse(reason)
            wrapped = vars(function).get("__wrapped__")  # A decorator, such as no_grad, calls it.
            if self.is_outside(function):
                self.reach(wrapped, self.label(function))
            self.escape(wrapped)
        return role in (Role.FOREIGN, Role.LIBRARY)

    def functions_of(self, code: types.CodeType) -> list[types.FunctionType]:
        """Every function with this code. It is slow, and for those that nothing has reached."""
        return [x for x in gc.get_referrers(code) if type(x) is types.FunctionType]

    def enter(self, code: types.CodeType, first_argument: object) -> None:
        """Some code begins to run: guard how it was found, and its defaults."""
        if id(code) not in self.known_code:  # A callback that was stored before the call.
            self.known_code[id(code)] = code
            for function in self.functions_of(code):
                self.reach(function, function.__name__)
        for name in self._method_names.get(id(code), ()):
            kind = first_argument if name in ("__new__", "__class_getitem__") else None
            self.of_class(kind if isinstance(kind, type) else type(first_argument), name)
        functions = self._functions.get(id(code), ())
        while self._entered[id(code)] < len(functions):
            function = functions[self._entered[id(code)]]
            self._entered[id(code)] += 1
            if role_of(code, function.__globals__) is Role.FOREIGN or function.__closure__:
                self._definition(function)

    def _definition(self, function: types.FunctionType) -> None:
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            get = partial(getattr, function, name)
            value = self.read(function, name, get, f"the definition of {function.__name__}")
            for item in self.items(value) if type(value) in (tuple, dict) else ():
                self.reach(item, f"a default of {function.__name__}")

    def cell(self, code: types.CodeType, name: str, value: object) -> None:
        """Running code uses a variable of an enclosing function, which now has this value."""
        index = code.co_freevars.index(name)
        for function in self._functions.get(id(code), ()):
            cell = (function.__closure__ or ())[index]
            if contents_of(cell) is value:
                self.read(cell, "contents", partial(contents_of, cell), name)


def _origin(x: RealArray) -> object:
    """Where an array's gradient goes. A leaf that was frozen and thawed is as it was."""
    edge = edge_of(x)
    return edge and (not edge.node.parents or edge)
