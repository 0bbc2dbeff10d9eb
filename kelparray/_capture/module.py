"""A captured module: the module itself in every respect, except that calls are replayed."""

import copy
import functools
import types
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeVar, cast

from .function import Captured

if TYPE_CHECKING:
    from ..nn import Module

T = TypeVar("T")


class _Replayed:
    """What a captured module adds to its class. It shares the original's `__dict__`."""

    __slots__ = ()
    _original: "Module"
    _captured: Captured[..., object]

    def __new__(cls, *args: object, **kwargs: object) -> Any:
        return cls.__bases__[1](*args, **kwargs)  # `type(module)(...)` makes a plain one.

    def __init_subclass__(cls) -> None:
        """The module's class may keep a list of its subclasses, and this is none for that."""

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self._captured(*args, **kwargs)

    def explain(self, *args: object, **kwargs: object) -> object:
        """Print, and return, the latest call's kernels. A module's own `explain` comes first."""
        return getattr(self._original, "explain", self._captured.explain)(*args, **kwargs)

    def clear(self, *args: object, **kwargs: object) -> object:
        """Forget every recording. A module's own `clear` is called instead, if it has one."""
        return getattr(self._original, "clear", self._captured.clear)(*args, **kwargs)

    # Whoever goes through a model's layers meets the original, whatever they ask of it.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._original)

    def _walk(self, prefix: str) -> Iterator[tuple[str, "Module"]]:
        return self._original._walk(prefix)

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Call `fn` on every module, children first."""
        self._original.apply(fn)
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return captured_module, (self._original,)

    def __copy__(self) -> "Module":
        return captured_module(copy.copy(self._original))

    def __deepcopy__(self, memo: dict[int, Any]) -> object:
        original = copy.deepcopy(self._original, memo)  # It may hold this very object.
        return memo[id(self)] if id(self) in memo else captured_module(original)


def _slot_of_original(name: str) -> property:
    return property(
        lambda self: getattr(self._original, name),
        lambda self, value: setattr(self._original, name, value),
        lambda self: delattr(self._original, name),
    )


@functools.lru_cache(maxsize=256)
def _replayed_class(kind: type) -> type:
    class Alike(type(kind)):  # type: ignore[misc]
        """The class stands in for `kind`, as in `type(layer) == nn.Linear`."""

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is kind

        def __hash__(cls) -> int:
            return hash(kind)

        def __setattr__(cls, name: str, value: object) -> None:
            setattr(kind, name, value)

    members: dict[str, object] = {
        name: _slot_of_original(name)
        for base in kind.__mro__
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType
    }
    members |= {"__slots__": ("_original", "_captured"), "__qualname__": kind.__qualname__}
    members |= {"__module__": kind.__module__, "__doc__": kind.__doc__}
    return type.__new__(Alike, kind.__name__, (_Replayed, kind), members)


def captured_module(module: T) -> T:
    """An object of the module's class, with the very same attributes, whose calls are captured."""
    original = cast("Module", module._original if isinstance(module, _Replayed) else module)
    kind: type = type(original)
    twin: T = object.__new__(_replayed_class(kind))
    state = {"__dict__": vars(original), "_original": original, "_captured": Captured(original)}
    for name, value in state.items():
        object.__setattr__(twin, name, value)
    return twin
