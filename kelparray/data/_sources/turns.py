"""Decode threads take turns in a function given to `map`, which may not be thread-safe."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator


class _Turns(threading.local):
    taken = False


_turns = _Turns()
# By the function, not by the loader: two loaders may run one function at once. A lock lives while
# some thread is in the function or waits for it, so its key cannot pass to another object.
_locks: "weakref.WeakValueDictionary[int, threading.RLock]"
_table_lock: threading.Lock


def _forget_locks() -> None:
    global _locks, _table_lock
    _locks, _table_lock = weakref.WeakValueDictionary(), threading.Lock()


_forget_locks()
if hasattr(os, "register_at_fork"):  # The threads that hold them are not in the child.
    os.register_at_fork(after_in_child=_forget_locks)


@contextlib.contextmanager
def taking_turns(wanted: bool) -> Iterator[None]:
    """Within the block, whether this thread waits for its `turn`."""
    outer, _turns.taken = _turns.taken, wanted
    try:
        yield
    finally:
        _turns.taken = outer


def turn(function: Callable[..., object]) -> contextlib.AbstractContextManager[object]:
    """What to hold while calling `function`. The methods of one object share a turn."""
    if not _turns.taken:
        return contextlib.nullcontext()
    with _table_lock:
        return _locks.setdefault(id(getattr(function, "__self__", function)), threading.RLock())
