"""A piece of a bank's memory, and what is known of its contents."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from ._bank import Bank
    from ._pool import Block

next_serial = itertools.count(1).__next__


class Stray(NamedTuple):
    """Marks a copy that NumPy or PyTorch would have made a view, so that a write to it warns."""

    warning: str
    like_a_number: bool = False  # Then `+=` is not expected to reach its source.
    source: Callable[[], object] | None = None  # Weak. Once that is gone, no write is missed.


class Buffer:
    """Memory in one bank, leased until this object dies.

    `memory` is what the bank's `allocate` returned. `event` belongs to the bank, which may keep
    its marker for the last write there.
    """

    __slots__ = (
        *("bank", "memory", "nbytes", "block", "serial", "version", "event", "writer"),
        *("fault", "readonly", "stray", "exported", "keepers", "__weakref__"),
    )

    def __init__(
        self, bank: "Bank", memory: Any, nbytes: int, block: "Block | None" = None
    ) -> None:
        self.block = block
        self.bank, self.memory, self.nbytes = bank, memory, nbytes
        self.serial = next_serial()
        self.version = 0 if block else 1  # Counts writes; foreign memory arrives written.
        self.event: Any = None
        self.writer = "a transfer"  # The operation that wrote last, for error messages.
        self.fault: str | None = None  # Why the contents cannot be trusted.
        self.readonly = False
        self.stray: Stray | None = None
        self.exported = False
        self.keepers: tuple[Any, ...] = ()  # Each is called before the next write, to take a copy.
