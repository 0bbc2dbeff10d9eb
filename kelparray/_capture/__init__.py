"""Record a function's device work once, optimise it, and replay it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from . import function as _function
from .function import Captured
from .fusing import fused as fused
from .module import captured_module

if TYPE_CHECKING:
    from ..nn import Module

__all__ = ["capture", "fused"]

P = ParamSpec("P")
R = TypeVar("R")
ModuleType = TypeVar("ModuleType", bound="Module")


@overload
def capture(function: ModuleType) -> ModuleType: ...  # type: ignore[overload-overlap]
@overload
def capture(function: Callable[P, R]) -> Captured[P, R]: ...


def capture(function: Callable[..., Any]) -> Callable[..., Any]:
    """Record a function's device work on its first call, and replay it, fused, on later ones.

    Results equal eager ones to rounding, and are fresh on each call. If anything that the function
    read has changed, it is recorded again; if that cannot be known, it runs eagerly and warns.
    Reading a device array inside it raises CaptureError. Given a module, it gives that module with
    its calls captured.

    >>> @ka.capture
    ... def normalise(x):
    ...     return (x - x.mean()) / x.std()
    >>> normalise(ka.asarray([1.0, 3.0])).tolist()
    [-1.0, 1.0]
    """
    if not callable(function):
        raise TypeError(f"capture takes a function, not {type(function).__name__}.")
    is_module = "_layer_cache" in getattr(function, "__dict__", ())  # `nn` is loaded only on use.
    return captured_module(function) if is_module else Captured(function)


vars(_function)["capture"] = capture  # Where a release had it, and pickles look for it.
