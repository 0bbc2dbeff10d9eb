"""A captured module: the module itself in every respect, except that calls are replayed."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Self, SupportsIndex, TypeVar, cast

from .function import Captured

T = TypeVar("T")


class _Replayed:
    """What a captured module adds to its class. It shares the original's `__dict__`."""

    __slots__ = ()
    _captured: Captured

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _captured_of(self) is None:  # Its class made it, as a slice or a replica.
            return super().__call__(*args, **kwargs)  # type: ignore[misc]
        return self._captured(*args, **kwargs)

    def explain(self, *args: Any, **kwargs: Any) -> Any:
        """Print, and return, the latest call's kernels. A module's own `explain` comes first."""
        own = getattr(super(), "explain", None)
        return (own or self._captured.explain)(*args, **kwargs)

    def clear(self, *args: Any, **kwargs: Any) -> Any:
        """Forget every recording. A module's own `clear` is called instead, if it has one."""
        own = getattr(super(), "clear", None)
        return (own or self._captured.clear)(*args, **kwargs)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return captured_module, (_original(self),)

    def __copy__(self) -> Self:
        return captured_module(copy.copy(_original(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return captured_module(copy.deepcopy(_original(self), memo))


def _captured_of(module: object) -> Captured | None:
    try:
        captured: Captured = object.__getattribute__(module, "_captured")
    except AttributeError:
        return None
    return captured


def _original(module: T) -> T:
    captured = _captured_of(module)
    plain = _twin(module, type(module).__bases__[1]) if captured is None else captured._function
    return cast(T, plain)


def _twin(module: object, kind: type) -> Any:
    twin: Any = object.__new__(kind)
    object.__setattr__(twin, "__dict__", vars(module))
    return twin


@functools.lru_cache(maxsize=256)
def _replayed_class(kind: type) -> type:
    members = {"__slots__": ("_captured",), "__module__": kind.__module__, "__doc__": kind.__doc__}
    members["__qualname__"] = kind.__qualname__

    # Not through the metaclass's or the class's own hooks, which may keep a list of subclasses.
    class Quiet(_Replayed):
        __slots__ = ()

        def __init_subclass__(cls) -> None:
            pass

    return type.__new__(type(kind), kind.__name__, (Quiet, kind), members)


def captured_module(module: T) -> T:
    """An object of the module's class, with the very same attributes, whose calls are captured."""
    module = _original(module) if isinstance(module, _Replayed) else module
    kind: type = type(module)
    twin: T = _twin(module, _replayed_class(kind))
    object.__setattr__(twin, "_captured", Captured(cast(Callable[..., Any], module)))
    return twin
