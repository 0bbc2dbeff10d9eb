"""Switching the recording of gradients off and on."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

from .._core import state


class _Before(threading.local):
    modes: tuple[bool, ...] = ()


_before = _Before()


class _GradMode:
    _enabled: bool

    def __new__(cls, function: Callable[..., Any] | None = None, /) -> Any:
        self = super().__new__(cls)
        return self if function is None else self(function)  # A decorator without parentheses.

    def __enter__(self) -> None:
        _before.modes += (state.grad_enabled,)
        state.grad_enabled = self._enabled

    def __exit__(self, *error: object) -> None:
        state.grad_enabled, _before.modes = _before.modes[-1], _before.modes[:-1]

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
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
        return functools.wraps(function, updated=())(wrapper)


class no_grad(_GradMode):
    """Record no gradients in this thread, in a `with` block or a decorated function."""

    _enabled = False


class enable_grad(_GradMode):
    """Record gradients again inside `no_grad`."""

    _enabled = True
