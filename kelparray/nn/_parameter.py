"""The arrays that a module trains."""

from __future__ import annotations

from typing import Any, TypeAlias

from .._array import ArrayLike, RealArray
from .._core import FLOAT32, DTypeLike, ShapeLike
from .._ops import asarray, empty
from .._runtime import Storage, self_guarding
from ..banks import DeviceLike


class Parameter(RealArray):
    """An array that a module trains. It shares the memory of the array that it is made from.

    >>> scale = nn.Parameter(ka.ones(2, ka.float32))
    >>> (3 * scale).sum().backward()
    >>> scale.grad.tolist()
    [3.0, 3.0]
    """

    __module__ = "kelparray.nn"
    __slots__ = ()

    def __init__(self, data: ArrayLike, requires_grad: bool = True) -> None:
        values = data if isinstance(data, RealArray) else asarray(data)
        if values._partial or not values._layout.dense:
            values = values.detach().copy("K")  # So that moving it leaves its base behind.
        values._storage.shared = True
        take_over(values)
        super().__init__(values._storage, values._layout, values._offset)
        self.requires_grad = requires_grad


# These are None if a layer is made without them. With `| None`, a type checker would demand a
# test before every `layer.bias.grad`.
MaybeParameter: TypeAlias = Parameter | Any
MaybeArray: TypeAlias = RealArray | Any


@self_guarding
def take_over(member: RealArray) -> None:
    """A module owns its members, so a write to one is not lost even if indexing copied it."""
    member._storage.buffer.stray = None


def adopt(member: RealArray, values: RealArray) -> None:
    """Give a parameter or buffer the memory of `values`. It stays the same object, and tied."""
    trained, own = member.requires_grad and member.is_leaf, Parameter(values, False)
    member._storage.moves += 1  # A recording of work on the old memory must not be replayed.
    # With a Storage of its own, moving it leaves `values` where they are.
    RealArray.__init__(member, Storage(own._storage.buffer), own._layout, own._offset)
    member._storage.shared, member.requires_grad = True, trained


def new_parameter(shape: ShapeLike, device: DeviceLike, dtype: DTypeLike) -> Parameter:
    """An uninitialised parameter, float32 unless `dtype` says otherwise."""
    return Parameter(empty(shape, FLOAT32 if dtype is None else dtype, device=device))
