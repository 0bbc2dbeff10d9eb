"""What `capture` gives for a function: the function itself, except that calls are replayed."""

import contextlib
import functools
import sys
import types
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from .recordings import Recordings

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")


class Captured(Generic[P, R]):
    """A function that `capture` has wrapped. Its attributes are those of the function."""

    _recordings: Recordings

    def __init__(self, function: Callable[P, R]) -> None:
        vars(self)["_recordings"] = Recordings(function)
        functools.update_wrapper(self, function, updated=())

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._recordings.call(args, kwargs)
        return result

    def clear(self) -> None:
        """Forget every recording, and the arrays and models that they refer to."""
        self._recordings.clear()

    def explain(self) -> str:
        """Print, and return, the latest call's kernels, what was fused, and the planned memory."""
        text = self._recordings.describe()
        print(text)
        return _Printed(text)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_recordings":
            raise AttributeError(name)
        function = self._recordings.function
        if calls := self._recordings.followed():
            calls.escape(calls.attribute(function, name))
        return getattr(function, name)

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("__"):
            function = self._recordings.function
            with contextlib.suppress(AttributeError):  # A bound method takes none.
                if calls := self._recordings.followed():
                    calls.store(function, name, value)
                return setattr(function, name, value)
        return super().__setattr__(name, value)

    def __reduce__(self) -> str | tuple[object, ...]:
        """A copy starts with no recordings. A decorated function is found again by its name."""
        module, name = sys.modules.get(getattr(self, "__module__", "")), self._recordings.name
        if getattr(module, name, None) is self:
            return name
        return Captured, (self._recordings.function,)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Captured[Concatenate[Any, Rest], R]", instance: object, owner: type | None = None
    ) -> "Captured[Rest, R]": ...

    def __get__(self, instance: object, owner: type | None = None) -> object:
        self._recordings.is_method = True
        return self if instance is None else types.MethodType(self, instance)


class _Printed(str):
    """Text that has been printed, and that an interactive prompt need not show again."""

    def __repr__(self) -> str:
        return ""
