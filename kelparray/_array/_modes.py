"""Switching the recording of gradients, and mixed precision, off and on."""

import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast, overload

from .._core import FLOAT32, DTypeLike, as_dtype, computed_as, state

_F = TypeVar("_F", bound=Callable[..., Any])


class _Before(threading.local):
    modes: tuple[object, ...] = ()


_before = _Before()


class _Mode:
    """Gives one of this thread's modes a value, in a `with` block or a decorated function."""

    _mode: str
    _value: object

    def __enter__(self) -> None:
        if state.fusing:
            raise TypeError(f"{type(self).__name__} has no effect on part of a kernel.")
        _before.modes += (getattr(state, self._mode),)
        setattr(state, self._mode, self._value)

    def __exit__(self, *error: object) -> None:
        before, _before.modes = _before.modes[-1], _before.modes[:-1]
        setattr(state, self._mode, before)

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


class _GradMode(_Mode):
    _mode = "grad_enabled"
    _value: bool

    @overload
    def __new__(cls, /) -> Self: ...
    @overload
    def __new__(cls, function: _F, /) -> _F: ...  # type: ignore[misc]

    def __new__(cls, function: Callable[..., object] | None = None, /) -> Any:
        self = super().__new__(cls)
        return self if function is None else self(function)  # A decorator without parentheses.


class no_grad(_GradMode):
    """Record no gradients in this thread, in a `with` block or a decorated function.

    >>> weight = ka.ones(2, requires_grad=True)
    >>> with ka.no_grad():
    ...     weight -= 0.25
    >>> weight.tolist()
    [0.75, 0.75]
    """

    _value = False


class enable_grad(_GradMode):
    """Record gradients again inside `no_grad`."""

    _value = True


class set_grad_enabled(_GradMode):
    """Switch recording on or off: from now on, or for a `with` block or a decorated function."""

    def __new__(cls, mode: bool) -> Self:
        return object.__new__(cls)

    def __init__(self, mode: bool) -> None:
        if state.fusing:
            raise TypeError("set_grad_enabled has no effect on part of a kernel.")
        self._value = bool(mode)
        self._outer: bool | None = state.grad_enabled
        state.grad_enabled = self._value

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


class autocast(_Mode):
    """Give products, convolutions and attention 16-bit results, in a block or decorated function.

    Parameters stay float32, and so do losses. Layers then take any mix of floats of up to 32 bits.
    `dtype` is bfloat16, float16, or float32 for 16-bit weights with float32 activations.

    >>> with ka.autocast(ka.float16):
    ...     print(nn.Linear(3, 2)(ka.ones(3, ka.float32)).dtype)
    float16
    """

    _mode = "autocast"

    def __init__(self, dtype: DTypeLike = "bfloat16", enabled: bool = True) -> None:
        self._value = None
        if isinstance(dtype, str) and "float" not in dtype:
            raise TypeError(
                f"autocast applies to every device, so leave out {dtype!r}: autocast(ka.bfloat16)."
            )
        if enabled:
            self._value = found = as_dtype(dtype)
            if computed_as(found) != FLOAT32:
                raise TypeError(
                    f"autocast: the dtype is bfloat16, float16 or float32, not {found}."
                )
