"""Which objects can be watched, and whose code is followed. What is not listed here is refused."""

import array
import collections
import contextvars
import datetime
import enum
import functools
import operator
import os
import re
import struct
import sys
import threading
import types
import weakref
from collections.abc import Mapping

import numpy as np

from ..._core import NUMBER_TYPES, is_ours
from ..._ops import ufunc
from ..._runtime import SELF_GUARDING
from ...banks import Device

_PLAIN = {bool, int, float, complex, str, bytes, type(None), type(...), range, Device}


def is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    """`isinstance` without asking the object, whose `__class__` may be its owner's code."""
    return issubclass(type(value), kinds)


def is_plain(value: object) -> bool:
    """Whether a value is a number, a string or the like, which nothing can change."""
    kind = type(value)
    if kind in _PLAIN or kind in NUMBER_TYPES or issubclass(kind, ufunc):
        return True
    return issubclass(kind, (np.number, np.bool_, np.str_, np.dtype)) and is_native(kind)


def is_our_class(kind: type) -> bool:
    """Whether a class is this library's own."""
    return _family(kind.__module__) == "kelparray"


def is_numpy_class(kind: type) -> bool:
    """Whether a class is one of NumPy's that are written in Python, which is not followed."""
    return not is_native(kind) and _family(kind.__module__) == "numpy"


def is_native(kind: type) -> bool:
    """Whether a class is written in C, and so may have state that is no attribute."""
    heap, immutable, uncallable = 1 << 9, 1 << 8, 1 << 7
    return (
        not kind.__flags__ & heap
        or bool(kind.__flags__ & (immutable | uncallable))
        or type(vars(kind).get("__new__")) is types.BuiltinFunctionType
    )


def native_base(kind: type) -> type:
    """The class written in C that decides what an instance holds besides attributes."""
    natives = [base for base in kind.__mro__ if is_native(base)]
    return next((base for base in natives if base.__module__ != "typing"), object)


class Holds(enum.Enum):
    """What an object has in it besides attributes."""

    NOTHING = enum.auto()  # Or nothing that can change.
    ITEMS = enum.auto()
    BYTES = enum.auto()
    PARTS = enum.auto()  # Other objects, which the garbage collector can list.
    TARGET = enum.auto()  # One object, which a call gives.
    CODE = enum.auto()
    SECRETS = enum.auto()


_HOLDS: dict[Holds, tuple[type, ...]] = {
    Holds.ITEMS: (tuple, list, dict, set, frozenset, collections.deque, slice),
    Holds.BYTES: (np.ndarray, bytearray, array.array),
    Holds.PARTS: (
        *(functools.partial, type(functools.lru_cache(len)), operator.itemgetter),
        *(property, staticmethod, classmethod, types.MethodType, types.MappingProxyType),
        *(type({}.keys()), type({}.values()), type({}.items())),
    ),
    Holds.TARGET: (weakref.ref, contextvars.ContextVar),
    Holds.CODE: (
        *(type, types.FunctionType, types.BuiltinFunctionType, types.MethodWrapperType),
        *(types.MethodDescriptorType, types.WrapperDescriptorType),
        *(types.ClassMethodDescriptorType, operator.attrgetter, operator.methodcaller),
        type(np.sum),
    ),
    Holds.NOTHING: (
        *(int, float, complex, str, bytes, np.dtype, np.number, np.bool_, np.ufunc),
        *(types.ModuleType, types.SimpleNamespace, threading.local, BaseException),
        *(types.CodeType, types.GenericAlias, types.UnionType, type(NotImplemented)),
        *(types.GetSetDescriptorType, types.MemberDescriptorType, re.Pattern, struct.Struct),
        *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo),
    ),
}
# Classes that would be slow to import just to name them.
_CONSTANTS = {"_lru_list_elem", "_tuplegetter", "Scanner"}


@functools.lru_cache(maxsize=1024)
def _holds(base: type) -> Holds:
    if base is object or base.__name__ in _CONSTANTS:
        return Holds.NOTHING
    return next((k for k, kinds in _HOLDS.items() if issubclass(base, kinds)), Holds.SECRETS)


def holds(value: object) -> Holds:
    """What `value` has in it besides attributes."""
    return _holds(native_base(type(value)))


# Compiled modules whose functions depend on their arguments alone, without leading underscores.
_PURE_MODULES = {
    *("abc", "array", "ast", "binascii", "bisect", "builtins", "cmath", "codecs", "collections"),
    *("contextvars", "functools", "heapq", "itertools", "json", "math", "numpy"),
    *("operator", "re", "sre", "statistics", "string", "struct", "types", "typing"),
    *("unicodedata", "warnings", "weakref", "zlib"),
}
_PURE_FUNCTIONS = {"fspath", "exc_info", "exception", "intern", "timedelta", "getrecursionlimit"}
_NUMPY_FILES = {
    *("load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "open_memmap"),
    *("save", "savez", "savez_compressed", "savetxt"),
}
_IMPURE_BUILTINS = {"input", "breakpoint", "locals", "globals", "__import__", "__subclasses__"}
# These read attributes by names that no instruction shows.
ATTRIBUTE_READERS = {
    *("getattr", "hasattr", "setattr", "delattr", "vars", "dir", "attrgetter", "methodcaller"),
    *("__dict__", "__getattribute__", "__setattr__", "__delattr__", "__getstate__"),
    *("__reduce__", "__reduce_ex__"),
}

_HOST_RANDOM = "draws random numbers on the host ({}). Use kelparray.random"
_THREADS = "works with other threads ({}). Do that outside the function"
_CLOCK = "reads the clock ({}). Do that outside the function"
_FILES = "uses a file or the operating system ({}). Do that outside the function"
ITERATOR = "takes items from an iterator ({}). Take them outside, and pass them as arguments"
_BY_MODULE = {
    **dict.fromkeys(("random", "numpy.random"), _HOST_RANDOM),
    **dict.fromkeys(("thread", "queue", "multiprocessing", "asyncio"), _THREADS),
    **dict.fromkeys(("time", "datetime"), _CLOCK),
    **dict.fromkeys(("io", "posix", "nt", "mmap"), _FILES),
}
_BY_NAME = {
    "urandom": _HOST_RANDOM,
    "_getframe": "logs, or looks at the call stack ({}). Do that outside the function",
}
_UNKNOWN = "uses {}, whose state cannot be watched. Use it outside, and pass in what it gives"


def _family(module: object) -> str:
    """A module's top-level package, except that NumPy's random numbers are one of their own."""
    name = module.lstrip("_") if isinstance(module, str) else ""
    return "numpy.random" if name.startswith("numpy.random") else name.partition(".")[0]


def objection_to_code(module: object, name: str) -> str | None:
    """Why a replay cannot leave out a call of this compiled function or class, if it cannot."""
    family = _family(module)
    if family == "numpy" and name in _NUMPY_FILES:
        return _FILES.format(f"numpy.{name}")
    if name in _PURE_FUNCTIONS or (family in _PURE_MODULES and name not in _IMPURE_BUILTINS):
        return None
    reason = _BY_NAME.get(name) or _BY_MODULE.get(family, _UNKNOWN)
    return reason.format(f"{family}.{name}")


def makes_generator(callee: object) -> bool:
    """Whether this makes a random generator, whose numbers depend on its seed alone."""
    makers = {"random": ["Random"], "numpy.random": ["default_rng", "RandomState"]}
    return any(
        callee is getattr(sys.modules[module], name)
        for module, names in makers.items()
        for name in names
        if module in sys.modules
    )


def objection_to_state(value: object, label: str) -> str:
    """Why a replay cannot leave out a use of this object, which holds secrets."""
    kind = native_base(type(value))
    # Cython's functions are instances of a class of its own.
    module = getattr(value, "__module__", "") if "cython" in kind.__name__ else kind.__module__
    reason = _BY_MODULE.get(_family(module))
    iterates = hasattr(kind, "__next__") and kind not in weakref.ProxyTypes
    return (reason or (ITERATOR if iterates else _UNKNOWN)).format(label)


class Role(enum.Enum):
    """How much of some Python code is followed."""

    FOREIGN = enum.auto()  # Always, wherever it is installed.
    LIBRARY = enum.auto()  # When followed code calls it: layers, optimizers, the standard library.
    TRUSTED = enum.auto()  # It reads only its arguments, or tells the recorder. Callbacks count.
    SEALED = enum.auto()  # Neither it nor anything that it calls.


_OUR_ROLES = {
    **dict.fromkeys(("nn", "optim", "data", "autograd", "sparse", "_checkpoint"), Role.LIBRARY),
    "distributions": Role.LIBRARY,
    "_commands": Role.FOREIGN,
    **dict.fromkeys(("_core", "banks", "_runtime"), Role.SEALED),
}
_STANDARD = os.path.dirname(os.__file__) + os.sep
_NUMPY = os.path.dirname(np.__file__) + os.sep
_SEALED_MODULES = {
    *(
        "abc",
        "random",
        "typing",
        "warnings",
        "_py_warnings",
        "_frozen_importlib",
        "importlib._bootstrap",
    )
}


def role_of(code: types.CodeType, scope: Mapping[str, object]) -> Role:
    """The role of some code, given its globals."""
    file, module = code.co_filename, str(scope.get("__name__"))
    if code in SELF_GUARDING:
        return Role.SEALED
    if is_ours(file) or (file == "<string>" and module.startswith("kelparray.")):
        area = module.partition(".")[2].partition(".")[0]
        return _OUR_ROLES.get(area, Role.TRUSTED)
    if file.startswith(_NUMPY):
        return Role.TRUSTED
    standard = module.partition(".")[0] in sys.stdlib_module_names
    if standard and file.startswith((_STANDARD, "<frozen")):
        return Role.SEALED if module in _SEALED_MODULES else Role.LIBRARY
    return Role.LIBRARY if module.startswith("namedtuple_") else Role.FOREIGN
