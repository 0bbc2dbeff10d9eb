"""Checks that the Python state which shaped a recording is still the same."""

import dis
import functools
import io
import operator
import pickle
import random
import sys
import sysconfig
import types
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._array import RealArray
from .._array._graph import edge_of
from .._core.caller import is_ours
from .._runtime.view import Storage
from ..banks._bank import Device

PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic, np.dtype, range, Device)
LARGEST_COMPARED = 2**20  # Bytes of a NumPy array whose contents are checked on each call.
_MOST_ITEMS = 256
_DEEPEST = 6
_INTROSPECTION = {"vars", "__dict__", "getattr", "asdict"}
_UNRELATED_METHODS = {"__init__", "__post_init__", "__new__", "__repr__", "__str__", "__eq__"}
_MISSING = object()
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def same(a: Any, b: Any) -> bool:
    """Whether `b` is `a`, or an equal number, string or tuple. 0.0 and -0.0 differ."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, PLAIN) and repr(a) == repr(b)


class Guards:
    """The checks for one recording, each with the name of what it watches."""

    def __init__(self) -> None:
        self._checks: list[Callable[[], bool]] = []
        self._labels: list[str] = []
        self._seen: dict[Any, Any] = {}  # It holds the objects, so that their ids stay theirs.
        self._names: set[str] = set()
        self._objects: list[tuple[Any, str, int]] = []
        self._containers: list[tuple[Any, list[Any], str]] = []
        self._optimizers: list[tuple[Any, str]] = []
        self._iterator: str | None = None
        self._generators: list[tuple[Callable[[], Any], Any, str]] = [
            (_global_random_state, _global_random_state(), "a global generator")
        ]
        self.named: set[Storage] = set()  # Of the arrays that the function can reach by name.
        self.unchecked_array: str | None = None  # A NumPy array too large to compare.

    def add(self, check: Callable[[], bool], label: str) -> None:
        """Require `check()` to be true before each replay."""
        self._checks.append(check)
        self._labels.append(label)

    def hold(self) -> bool:
        """Whether every check passes."""
        return all(map(operator.call, self._checks))

    def broken(self) -> str | None:
        """The name of the first thing that changed."""
        return next(
            (x for x, check in zip(self._labels, self._checks, strict=True) if not check()), None
        )

    def _is_new(self, value: Any, role: Any = None) -> bool:
        key = id(value), role
        return key not in self._seen and self._seen.setdefault(key, value) is value

    def _binding(self, read: Callable[[], Any], label: str, depth: int) -> None:
        """Guard a variable or attribute, and what its value leads to."""
        value = read()
        hint = " (a number: use a 0-d array)" if type(value) in (int, float) else ""
        self.add(lambda: (now := read()) is value or same(now, value), label + hint)
        self.follow(value, label, depth + 1)

    def watch(self, module: Any) -> None:
        """Guard a module that is being called."""
        self.follow(module, type(module).__name__)
        self.settle()

    def _module(self, module: Any) -> None:
        """Guard all of a module's attributes and children, and what its code names."""
        attributes, name = vars(module), type(module).__name__
        self._items(attributes, f"an attribute of {name}")
        for key, value in list(attributes.items()):
            if not isinstance(value, Iterator):
                self.follow(value, f"{name}.{key}", 1)
        self._methods(type(module), name, {"forward"}, 0)
        self._objects.append((type(module), name, 1))

    def _methods(self, kind: type, label: str, also: set[str], depth: int) -> None:
        """Follow the methods that run without being named: a class's own special ones."""
        for space in _spaces(kind):
            for name, method in space.items():
                special = name.startswith("__") and name not in _UNRELATED_METHODS
                if (special or name in also) and isinstance(method, types.FunctionType):
                    self.follow(method, label, depth)

    def _items(self, container: Any, label: str) -> None:
        view = container.values() if isinstance(container, dict) else container
        items, keys = list(view), list(container) if isinstance(container, (dict, set)) else None

        def check() -> bool:
            return (
                len(view) == len(items)
                and (all(map(operator.is_, view, items)) or all(map(same, view, items)))
                and (keys is None or list(container) == keys)
            )

        self.add(check, label)

    def follow(self, value: Any, label: str, depth: int = 0) -> None:
        """Guard whatever could change inside `value`, as far as the function's code names it."""
        is_module = "_layer_cache" in getattr(value, "__dict__", ())
        if isinstance(value, PLAIN) or (depth > _DEEPEST and not is_module):
            return
        if not self._is_new(value):
            return
        if is_module:
            self._module(value)
        elif isinstance(value, RealArray):
            self.named.add(value._storage)
            edge = edge_of(value)
            self.add(lambda: edge_of(value) is edge, f"{label}.requires_grad")
        elif isinstance(value, np.ndarray):
            self._contents(value, label)
        elif isinstance(value, (tuple, list, dict, set, deque)):
            items = list(value.values() if isinstance(value, dict) else value)
            if not isinstance(value, tuple):
                self._containers.append((value, items, label))
            for item in items[:_MOST_ITEMS]:
                self.follow(item, f"an item of {label}", depth + 1)
        elif isinstance(value, types.FunctionType):
            self._function(value, depth)
        elif isinstance(value, (UserDict, UserList)):
            self.follow(value.data, label, depth)
        elif isinstance(value, types.BuiltinMethodType):
            self.follow(value.__self__, label, depth)
        elif isinstance(value, types.MethodType):
            self.follow(value.__func__, label, depth)
            self.follow(value.__self__, "self", depth)
        elif isinstance(value, functools.partial):
            self.follow((value.func, value.args, value.keywords), label, depth)
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            self._iterator = label
        elif isinstance(value, property):
            self.follow(value.fget, label, depth)
        elif (read := _generator_state(value)) is not None:
            self._generators.append((read, read(), label))
        else:
            self.follow(getattr(value, "__dict__", {}).get("__wrapped__"), label, depth)
            if isinstance(value, type):
                self._methods(value, label, {"__init__", "__post_init__", "forward"}, depth + 1)
            else:
                self._methods(type(value), label, set(), depth + 1)
            if not _manages_itself(value):
                self._objects.append((value, label, depth))
            elif "param_groups" in getattr(value, "__dict__", ()):
                self._optimizers.append((value, label))
                self.named.update(p._storage for g in value.param_groups for p in g["params"])

    def _contents(self, array: np.ndarray, label: str) -> None:
        if array.nbytes > LARGEST_COMPARED:
            self.unchecked_array = label
            return
        contents = array.tobytes()
        self.add(lambda: array.tobytes() == contents, f"the contents of {label}")

    def _function(self, function: types.FunctionType, depth: int) -> None:
        self.follow(getattr(function, "__wrapped__", None), function.__name__, depth)
        file = function.__code__.co_filename
        if depth and (is_ours(file) or file.startswith(_INSTALLED)):
            return
        scope = function.__globals__
        for code in _nested_code(function.__code__):
            self._names.update(code.co_names)
            for step in dis.get_instructions(code):
                name = step.argval
                if step.opname == "LOAD_GLOBAL" and name in scope and self._is_new(scope, name):
                    self._binding(functools.partial(scope.get, name, _MISSING), name, depth)
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            if self._is_new(cell):
                self._binding(functools.partial(_contents_of, cell), name, depth)
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self.follow(default, f"a default of {function.__name__}", depth + 1)

    def settle(self) -> None:
        """Guard the attributes of the objects met so far whose names the code met so far uses."""
        size = -1
        while size != len(self._seen):
            size = len(self._seen)
            for owner, label, depth in list(self._objects):
                self._attributes(owner, label, depth)
            # A function that handles an optimizer's settings itself depends on them.
            for optimizer, label in self._optimizers if "param_groups" in self._names else ():
                for group in optimizer.param_groups:
                    if self._is_new(group, "settings"):
                        self._items(group, f"{label}.param_groups")

    def _attributes(self, owner: Any, label: str, depth: int) -> None:
        own = {} if isinstance(owner, (type, types.ModuleType)) else getattr(owner, "__dict__", {})
        if self._is_new(owner, "size") and own:
            size = len(own)
            self.add(lambda: len(own) == size, f"the attributes of {label}")
        names = self._names | set(own) if self._names & _INTROSPECTION else self._names
        for name in names & _attribute_names(owner):
            if self._is_new(owner, name):
                self._binding(functools.partial(_attribute, owner, name), f"{label}.{name}", depth)
                for space in _spaces(owner):  # What super() would find.
                    if isinstance(space.get(name), (types.FunctionType, property)):
                        self.follow(space[name], label, depth + 1)

    def finish(self) -> str | None:
        """Call after the function has run. It says what the function did that no replay would."""
        for container, before, label in self._containers:
            after = list(container.values() if isinstance(container, dict) else container)
            if len(after) < len(before) or not all(map(same, before, after)):
                return f"it changes {label}"
            # A list that the function only appends to is a log, and no input.
            if len(after) == len(before) or isinstance(container, dict):
                self._items(container, f"an item of {label}")
        if self._iterator:
            return f"it takes items from {self._iterator}; pass them as arguments"
        for read, state, label in self._generators:
            if read() != state:
                return f"it draws random numbers on the host, from {label}; use kelparray.random"
        return None


def _contents_of(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested_code(constant)


def _global_random_state() -> Any:
    legacy = sys.modules.get("numpy.random")
    return random.getstate(), legacy and pickle.dumps(legacy.get_state())


def _generator_state(value: Any) -> Callable[[], Any] | None:
    """A function that describes the state of a host random generator, if `value` is one."""
    if isinstance(value, random.SystemRandom):
        return object  # It has no state, so it never looks unused.
    if isinstance(value, random.Random):
        return value.getstate
    if type(value).__name__ == "RandomState":
        return lambda: pickle.dumps(value.get_state())
    if type(value).__module__.startswith("numpy.random") and hasattr(value, "bit_generator"):
        return lambda: repr(value.bit_generator.state)
    return None


def _manages_itself(value: Any) -> bool:
    """Installed modules do not change, and our own objects guard themselves."""
    if isinstance(value, types.ModuleType):
        file = getattr(value, "__file__", None)
        return file is None or is_ours(file) or file.startswith(_INSTALLED)
    return any(kind.__module__.startswith("kelparray") for kind in type(value).__mro__)


def _spaces(owner: Any) -> list[Any]:
    classes = (owner if isinstance(owner, type) else type(owner)).__mro__
    own = [
        kind for kind in classes if kind.__module__.split(".")[0] not in ("builtins", "kelparray")
    ]
    return [*([] if isinstance(owner, type) else [getattr(owner, "__dict__", {})]), *map(vars, own)]


def _attribute_names(owner: Any) -> set[str]:
    return {name for space in _spaces(owner) for name in space}


def _attribute(owner: Any, name: str) -> Any:
    """An attribute as it is stored, without running a property."""
    own = getattr(owner, "__dict__", {})
    if name in own:
        value = own[name]
    else:
        value = next((space[name] for space in _spaces(owner) if name in space), _MISSING)
    if isinstance(value, types.MemberDescriptorType):
        return getattr(owner, name, _MISSING)
    return value.__func__ if isinstance(value, (staticmethod, classmethod)) else value
