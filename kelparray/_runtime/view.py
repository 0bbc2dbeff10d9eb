"""What dispatch needs to know of an array: its storage, layout and offset."""

from collections.abc import Callable
from typing import Any

from .._core import Layout, state
from ..banks import Bank, Buffer


class Storage:
    """The cell that views share. Moving them all is one swap of its buffer."""

    __slots__ = ("buffer", "shared", "companions", "moves", "lent", "__weakref__")

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.shared = False
        self.moves = 0  # How often it, or an array that was part of it, has moved.
        # Each gives an array that moves when this storage does, such as a gradient, or None.
        self.companions: tuple[Callable[[], Any], ...] = ()
        self.lent: tuple[Callable[[], Any], ...] = ()  # Weakly, the views that `data` gave.


class View:
    """Elements of a storage. `_offset` counts elements of the layout's dtype."""

    __slots__ = ("_storage", "_layout", "_offset")

    def __init__(self, storage: Storage, layout: Layout, offset: int = 0) -> None:
        self._storage, self._layout, self._offset = storage, layout, offset


def allocate(bank: Bank, nbytes: int) -> Buffer:
    """An uninitialised buffer, by preference in a block that the running layer had before."""
    return bank.pool.take(nbytes, state.layer_cache)


def scratch(bank: Bank, layout: Layout) -> View:
    """A new, uninitialised view with a dense layout."""
    return View(Storage(allocate(bank, layout.nbytes)), layout)
