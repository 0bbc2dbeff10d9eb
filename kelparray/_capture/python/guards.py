"""Checks that the Python state which shaped a recording is still the same."""

import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from .kinds import is_plain

T = TypeVar("T")

# Whose state a guard watches, by id, and which part of it.
Key = tuple[int, Hashable]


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

    def require(self, key: Key, check: Callable[[], bool], label: str) -> None:
        """Require `check()` to be true before each replay, even if it is not just now."""
        self.value(key, check, label)
        self._values[self.numbers[key]] = True

    def during_call(self, read: Callable[[], object], label: str) -> None:
        """What `read()` gives may change later, but the call itself must not change it."""
        self._once.append((read, Change(label, self._line(), read())))

    def changed_by_call(self) -> Change | None:
        """The first thing that has changed, when the recorded call has just ended."""
        once, self._once = self._once, []
        return self.broken() or next((x for read, x in once if not same(read(), x.value)), None)

    def hold(self) -> bool:
        """Whether every check passes."""
        try:
            if all(map(operator.is_, map(operator.call, self._reads), self._values)):
                return True
        except (LookupError, AttributeError):  # What it read is gone.
            return False
        return self.broken() is None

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
