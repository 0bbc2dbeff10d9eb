"""The modes that `with` blocks switch. Each thread has its own."""

import threading
from typing import Any


class _State(threading.local):
    grad_enabled: bool = True
    transfers_allowed: bool = True
    default_bank: Any = None
    layer_cache: Any = None
    recorder: Any = None
    profiler: Any = None
    backward_pass: Any = None
    trackers: tuple[Any, ...] = ()


state = _State()


def count(counter: str, amount: int = 1) -> None:
    """Add to one counter of every open `track()` block of this thread."""
    for tracker in state.trackers:
        setattr(tracker, counter, getattr(tracker, counter) + amount)
