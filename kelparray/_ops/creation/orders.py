"""NumPy's `order` and `like` arguments."""

from __future__ import annotations

import numpy as np

from ..._array import RealArray
from ..._core import Layout, Order, Shape
from ...banks import DeviceLike


def is_fortran(layout: Layout) -> bool:
    """Whether the elements lie in Fortran's order without gaps."""
    return layout.permuted(range(layout.ndim)[::-1]).contiguous


def as_order(
    order: Order | None, name: str, default: str, *like: Layout, allowed: str = "CFAK"
) -> str:
    """One of "C", "F" and "K". "A" is "F" if the layouts are in that order, and not in C's too."""
    letter = default if order is None else str(order).upper()
    if len(letter) != 1 or letter not in allowed:
        choices = ", ".join(f'"{choice}"' for choice in allowed)
        error = ValueError if isinstance(order, str) else TypeError
        raise error(f"{name}: the order is one of {choices}, not {order!r}.")
    if letter != "A":
        return letter
    return "F" if all(map(is_fortran, like)) and not all(x.contiguous for x in like) else "C"


def axes_in(order: str, ndim: int) -> Shape | None:
    """The axes from slowest to fastest. None, for "K", leaves that to the operands."""
    return None if order == "K" else tuple(range(ndim))[:: -1 if order == "F" else 1]


def new_axes(order: Order | None, name: str, ndim: int) -> Shape | None:
    """The same for an array that has no model to follow."""
    return axes_in(as_order(order, name, "C", allowed="CF"), ndim)


def device_for(device: DeviceLike, like: RealArray | np.ndarray | None) -> DeviceLike:
    """`device`, or failing that where `like` is."""
    if like is None:
        return device
    if not isinstance(like, (RealArray, np.ndarray)):
        raise TypeError(f"like must be an array, not {type(like).__name__}.")
    return like.device if device is None else device
