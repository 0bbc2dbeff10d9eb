"""Checks that the Python state which shaped a recording is still the same."""

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from .kinds import is_plain

T = TypeVar("T")

# Whose state a guard watches, by id, and which part of it.
Key = tuple[int, Hashable]

_facts_of = operator.attrgetter("_storage", "_storage.moves", "_edge")


def same(a: object, b: object) -> bool:
    """Whether `b` is `a`, or an equal number, string or tuple. 0.0 and -0.0 differ."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if type(a) is tuple and type(b) is tuple:
        return all_same(a, b)
    return is_plain(a) and (a == b if type(a) in (int, str, bytes) else repr(a) == repr(b))


def all_same(a: Sequence[object], b: Sequence[object]) -> bool:
    """`same`, item by item."""
    return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))


class Change(NamedTuple):
    """What a guard watches, the line that first used it, and its value then."""

    label: str
    line: str
    value: object


class Guards:
    """The checks for one recording. Each reads something again, and runs none of the user's code.

    `line` gives the place in the program that a new guard is for.
    """

    def __init__(self, line: Callable[[], str]) -> None:
        self._line = line
        self._reads: list[Callable[[], object]] = []
        self._values: list[object] = []
        self._notes: list[Change] = []
        self._arrays: dict[int, object] = {}
        # The other guards' reads and values, and the arrays' facts, when all of them last passed.
        self._passed: tuple[list[Callable[[], object]], list[object], object] = [], [], None
        self._once: list[tuple[Callable[[], object], Change]] = []
        self.numbers: dict[Key, int] = {}
        # Once this is a set, it collects the guards that are used from then on.
        self.late: set[int] | None = None

    def value(self, key: Key, read: Callable[[], T], label: str) -> tuple[T, bool]:
        """Guard what `read()` gives. Returns that, and whether it is what it was at first."""
        value, number = read(), self.numbers.get(key)
        if number is None:
            number = self.numbers[key] = len(self._reads)
            self._reads.append(read)
            self._values.append(value)
            self._notes.append(Change(label, self._line(), value))
        if self.late is not None:
            self.late.add(number)
        return value, value is self._values[number]

    def require(
        self, key: Key, check: Callable[[], bool], label: str, array: object = None
    ) -> None:
        """Require `check()` to be true before each replay, even if it is not just now.

        If it is about nothing but an `array`'s place and edge, `hold` has a quicker way.
        """
        self.value(key, check, label)
        self._values[self.numbers[key]] = True
        if array is not None:
            self._arrays[self.numbers[key]] = array

    def during_call(self, read: Callable[[], object], label: str) -> None:
        """What `read()` gives may change later, but the call itself must not change it."""
        self._once.append((read, Change(label, self._line(), read())))

    def changed_by_call(self) -> Change | None:
        """The first thing that has changed, when the recorded call has just ended."""
        once, self._once = self._once, []
        return self.broken() or next((x for read, x in once if not same(read(), x.value)), None)

    def hold(self) -> bool:
        """Whether every check passes."""
        reads, values, facts = self._passed
        try:
            found = list(map(operator.call, reads))
        except (LookupError, AttributeError):  # What it read is gone.
            return False
        others = itertools.compress(
            zip(found, values, strict=True), map(operator.is_not, found, values)
        )
        quick = all(itertools.starmap(same, others))
        now = list(map(_facts_of, self._arrays.values()))
        if quick and now == facts:
            return True
        if self.broken() is not None:
            return False
        rest = [n for n in range(len(self._reads)) if n not in self._arrays]
        self._passed = [self._reads[n] for n in rest], [self._values[n] for n in rest], now
        return True

    def broken(self, among: Iterable[int] | None = None) -> Change | None:
        """The first thing that has changed."""
        for number in range(len(self._reads)) if among is None else among:
            try:
                now = self._reads[number]()
            except (LookupError, AttributeError):
                return self._notes[number]
            if not same(now, self._values[number]):
                return self._notes[number]
            self._values[number] = now  # An equal number: `hold` is quick again.
        return None

    def first_value(self, key: Key, default: object) -> object:
        """What a guard read when it was made, if there is such a guard."""
        return self._notes[self.numbers[key]].value if key in self.numbers else default

    def note(self, number: int) -> Change:
        """What one guard is about."""
        return self._notes[number]
