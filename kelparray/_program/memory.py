"""The pass that gives temporaries their places, so that those never alive together share memory."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .graph import Ref, Slot

_ALIGNMENT = 256  # Sixteen elements of the widest dtype.
_MOST_BORROWED = 32  # Results whose buffers are tried for each temporary.
_MOST_COMPARED = 256  # With more temporaries alive at once, the next goes above them all.
_PERIOD = 64  # Steps.


class Place(NamedTuple):
    """Where a temporary lives: `start` bytes into a slot that has a buffer of its own."""

    home: Slot
    start: int


class _Stay(NamedTuple):
    first: int
    last: int
    start: int
    stop: int


class _Stays:
    """The temporaries in one buffer, listed by period so that a search meets only nearby ones."""

    def __init__(self) -> None:
        self._during: dict[int, list[_Stay]] = defaultdict(list)
        self._tops: dict[int, int] = defaultdict(int)

    def add(self, stay: _Stay) -> None:
        for period in range(stay.first // _PERIOD, stay.last // _PERIOD + 1):
            self._during[period].append(stay)
            if stay.stop > self._tops[period]:
                self._tops[period] = stay.stop

    def lowest_gap(self, first: int, last: int, nbytes: int) -> int:
        periods = range(first // _PERIOD, last // _PERIOD + 1)
        if max(map(len, map(self._during.__getitem__, periods))) > _MOST_COMPARED:
            return -(-max(map(self._tops.__getitem__, periods)) // _ALIGNMENT) * _ALIGNMENT
        nearby = {stay for period in periods for stay in self._during[period]}
        start = 0
        for stay in sorted(
            (s for s in nearby if s.first <= last and first <= s.last), key=lambda s: s.start
        ):
            if start + nbytes <= stay.start:
                break
            start = max(start, -(-stay.stop // _ALIGNMENT) * _ALIGNMENT)
        return start


def assign_places(steps: Sequence[Iterable[Ref]]) -> tuple[dict[Slot, Place], list[Slot]]:
    """A place for each private slot that the steps use, and the arenas that had to be added.

    A result's buffer is idle until its first use, so temporaries borrow that before any arena.
    """
    lives: dict[Slot, tuple[int, int]] = {}
    for time, refs in enumerate(steps):
        for ref in refs:
            if ref.slot.temporary:
                lives[ref.slot] = lives.get(ref.slot, (time,))[0], time
    results = sorted((s for s in lives if s.kept), key=lambda s: -s.nbytes)[:_MOST_BORROWED]
    homes = {slot: _Stays() for slot in lives if slot in results}
    for slot, stays in homes.items():
        stays.add(_Stay(lives[slot][0], len(steps), 0, slot.nbytes))
    arenas: list[Slot] = []
    places = {}
    for slot in sorted((s for s in lives if s.private), key=lambda s: -s.nbytes):
        first, last = lives[slot]
        for home in [home for home in homes if home.bank is slot.bank]:
            start = homes[home].lowest_gap(first, last, slot.nbytes)
            if start + slot.nbytes <= (home.nbytes if home.kept else home.bank.max_buffer_bytes):
                break
        else:
            home, start = Slot(slot.bank, 0, True), 0
            homes[home] = _Stays()
            arenas.append(home)
        homes[home].add(_Stay(first, last, start, start + slot.nbytes))
        home.nbytes = max(home.nbytes, start + slot.nbytes)
        places[slot] = Place(home, start)
    return places, arenas
