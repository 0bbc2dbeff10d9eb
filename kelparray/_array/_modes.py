"""Switching the recording of gradients off and on."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast, overload

from .._core import state

_F = TypeVar("_F", bound=Callable[..., Any])


class _Before(threading.local):
    modes: tuple[bool, ...] = ()


_before = _Before()


class _GradMode:
    _enabled: bool

    @overload
    def __new__(cls, /) -> Self: ...
    @overload
    def __new__(cls, function: _F, /) -> _F: ...  # type: ignore[misc]

    def __new__(cls, function: Callable[..., object] | None = None, /) -> Any:
        self = super().__new__(cls)
        return self if function is None else self(function)  # A decorator without parentheses.

    def __enter__(self) -> None:
        if state.fusing:
            raise TypeError(f"{type(self).__name__} has no effect on part of a kernel.")
        _before.modes += (state.grad_enabled,)
        state.grad_enabled = self._enabled

    def __exit__(self, *error: object) -> None:
        state.grad_enabled, _before.modes = _before.modes[-1], _before.modes[:-1]

    def __call__(self, function: _F) -> _F:
        def call(*args: object, **kwargs: object) -> Any:
            with self:
                return function(*args, **kwargs)

        def generate(*args: object, **kwargs: object) -> Any:
            generator, sent = function(*args, **kwargs), None
            try:
                while True:
                    with self:  # Only while it runs, and not while its consumer does.
                        item = generator.send(sent)
                    sent = yield item
            except StopIteration as end:
                return end.value
            finally:
                with self:
                    generator.close()

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(_F, functools.wraps(function, updated=())(wrapper))


class no_grad(_GradMode):
    """Record no gradients in this thread, in a `with` block or a decorated function.

    >>> weight = ka.ones(2, requires_grad=True)
    >>> with ka.no_grad():
    ...     weight -= 0.25
    >>> weight.tolist()
    [0.75, 0.75]
    """

    _enabled = False


class enable_grad(_GradMode):
    """Record gradients again inside `no_grad`."""

    _enabled = True


class set_grad_enabled(_GradMode):
    """Switch recording on or off: from now on, or for a `with` block or a decorated function."""

    def __new__(cls, mode: bool) -> Self:
        return object.__new__(cls)

    def __init__(self, mode: bool) -> None:
        if state.fusing:
            raise TypeError("set_grad_enabled has no effect on part of a kernel.")
        self._enabled = bool(mode)
        self._outer: bool | None = state.grad_enabled
        state.grad_enabled = self._enabled

    def _undo(self) -> None:
        """A block or a decorator takes over from the switch that making this object threw."""
        if self._outer is not None:
            state.grad_enabled, self._outer = self._outer, None

    def __enter__(self) -> None:
        self._undo()
        super().__enter__()

    def __call__(self, function: _F) -> _F:
        self._undo()
        return super().__call__(function)


def is_grad_enabled() -> bool:
    """Whether this thread records gradients at present."""
    return state.grad_enabled
