"""Noticing a loader that is made again for each epoch, and so gives the first one every time."""

import threading
from collections.abc import Hashable

from ..._core import warn
from .._sources import Source, origins

_REMEMBERED = 1024


class DefaultSeed(int):
    """The seed of a loader that was given none. Whoever writes `seed=0` wants the repeat."""


DEFAULT_SEED = DefaultSeed(0)
# The data that has had a first epoch under the default seed, oldest first.
_seen: dict[Hashable, None] = {}
_lock = threading.Lock()


def note_first_epoch(source: Source, settings: Hashable) -> bool:
    """Remember that this data has had epoch 0 with these settings, and say if it had before."""
    keys = [(origin, settings) for origin in origins(source)]
    with _lock:
        repeated = any(key in _seen for key in keys)
        for key in keys:
            _seen.pop(key, None)
            _seen[key] = None
        while len(_seen) > _REMEMBERED:
            del _seen[next(iter(_seen))]
    return repeated


def warn_of_repeat(shuffled: bool) -> None:
    """Tell the user what repeats, and the remedies."""
    warn(
        f"This Loader repeats the {'order' if shuffled else 'random transforms'} of an earlier "
        "one over the same data: both have the default seed, and start at epoch 0. Make the "
        "loader once and loop over it in each epoch, or pass seed=None, or call set_epoch(n). "
        "If you want the repeat, pass seed=0."
    )
