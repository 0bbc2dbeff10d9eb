"""The modes that `with` blocks switch. Each thread has its own."""

import threading
from typing import TYPE_CHECKING

from .listener import EAGER, Listener, Profiler

if TYPE_CHECKING:
    from .._array import BackwardPass, Segment
    from .._runtime import Counts, Later, LayerCache
    from ..banks import Bank
    from .dtypes import DType


class _State(threading.local):
    grad_enabled: bool = True
    autocast: "DType | None" = None
    skipping_init: bool = False
    fusing: bool = False  # Whether a user's `fused` function is being traced.
    transfers_allowed: bool = True
    default_bank: "Bank | None" = None
    layer_cache: "LayerCache | None" = None
    later: "Later | None" = None
    listener: Listener = EAGER
    profiler: Profiler | None = None
    backward_pass: "BackwardPass" = None  # type: ignore[assignment]  # Read only inside one.
    segment: "Segment | None" = None  # The innermost `checkpoint`.
    trackers: tuple["Counts", ...] = ()


state = _State()


def count(counter: str, amount: int = 1) -> None:
    """Add to one counter of every open `track()` block of this thread."""
    for tracker in state.trackers:
        setattr(tracker, counter, getattr(tracker, counter) + amount)
