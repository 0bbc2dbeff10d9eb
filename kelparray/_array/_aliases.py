"""PyTorch's spellings of NumPy's arguments."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

_F = TypeVar("_F", bound=Callable[..., Any])


def accepts_dim(function: _F) -> _F:
    """Let a function take `dim=` for `axis=` and `keepdim=` for `keepdims=`.

    The function declares them too, for editors and type checkers, but never receives them.
    """

    @functools.wraps(function)
    def wrapper(*args: object, **kwargs: object) -> object:
        for alias, name in (("dim", "axis"), ("keepdim", "keepdims")) if kwargs else ():
            if alias in kwargs:
                if name in kwargs:
                    raise TypeError(f"{function.__name__}: give {name} or {alias}, not both.")
                kwargs[name] = kwargs.pop(alias)
        return function(*args, **kwargs)

    return cast(_F, wrapper)
