"""The pass that gives temporaries their places, so that those never alive together share memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .graph import Ref, Slot

_ALIGNMENT = 256  # Sixteen elements of the widest dtype.


class Place(NamedTuple):
    """Where a temporary lives: `start` bytes into a slot that has a buffer of its own."""

    home: Slot
    start: int


class _Stay(NamedTuple):
    first: int
    last: int
    start: int
    stop: int


def assign_places(steps: Sequence[Iterable[Ref]]) -> tuple[dict[Slot, Place], list[Slot]]:
    """A place for each private slot that the steps use, and the arenas that had to be added.

    A result's buffer is idle until its first use, so temporaries borrow that before any arena.
    """
    lives: dict[Slot, tuple[int, int]] = {}
    for time, refs in enumerate(steps):
        for ref in refs:
            if ref.slot.temporary:
                lives[ref.slot] = lives.get(ref.slot, (time,))[0], time
    homes = {
        slot: [_Stay(first, len(steps), 0, slot.nbytes)]
        for slot, (first, _) in lives.items()
        if slot.kept
    }
    arenas: list[Slot] = []
    places = {}
    for slot in sorted((s for s in lives if s.private), key=lambda s: -s.nbytes):
        first, last = lives[slot]
        for home in [home for home in homes if home.bank is slot.bank]:
            start = _lowest_gap(homes[home], first, last, slot.nbytes)
            if start + slot.nbytes <= (home.nbytes if home.kept else home.bank.max_buffer_bytes):
                break
        else:
            home, start = Slot(slot.bank, 0, True), 0
            homes[home] = []
            arenas.append(home)
        homes[home].append(_Stay(first, last, start, start + slot.nbytes))
        home.nbytes = max(home.nbytes, start + slot.nbytes)
        places[slot] = Place(home, start)
    return places, arenas


def _lowest_gap(stays: list[_Stay], first: int, last: int, nbytes: int) -> int:
    start = 0
    for stay in sorted(
        (s for s in stays if s.first <= last and first <= s.last), key=lambda s: s.start
    ):
        if start + nbytes <= stay.start:
            break
        start = max(start, -(-stay.stop // _ALIGNMENT) * _ALIGNMENT)
    return start
