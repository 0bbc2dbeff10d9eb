"""Random bits as a pure function of a key and a position, so every bank gives the same ones.

The function is Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011). A stream's
state is two integers on the host. Each draw turns them into a new key, which reaches its kernel
as arguments:

    @fused
    def _dropout(x, p, *key):
        return fn.where(uniform(*key) >= p, x / (1 - p), 0)

    _dropout(x, p, *default_stream().next_key())
"""

from __future__ import annotations

import hashlib
import operator
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex, TypeVar

import numpy as np

from .._array import is_repeat
from .._core import Scalar, Symbol, functions as fn, state
from .._runtime import live, refuse_replay

_WORD = 2**32 - 1
_PARITY = 0x1BD11BDA
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))

SeedLike = SupportsIndex | Sequence[SupportsIndex] | np.ndarray | np.random.SeedSequence | None
_Bits = TypeVar("_Bits", int, Symbol)


def threefry(
    key: Sequence[_Bits], counter: Sequence[_Bits], wrap: Callable[[_Bits], _Bits] = lambda x: x
) -> tuple[_Bits, _Bits]:
    """Two 32-bit words from two of key and two of counter. `wrap` cuts a sum to 32 bits."""
    schedule = (key[0], key[1], key[0] ^ key[1] ^ _PARITY)
    a, b = wrap(counter[0] + schedule[0]), wrap(counter[1] + schedule[1])
    for group in range(1, 6):
        for distance in _ROTATIONS[(group - 1) % 2]:
            a = wrap(a + b)
            b = (wrap(b << distance) | (b >> (32 - distance))) ^ a
        a = wrap(a + schedule[group % 3])
        b = wrap(b + (schedule[(group + 1) % 3] + group))
    return a, b


def words(*key: Symbol, at: Symbol | None = None) -> tuple[Symbol, Symbol]:
    """Two random uint32 words for each flat C-order position, or for each int64 in `at`."""
    at = fn.position() if at is None else at
    return threefry(key, (at.astype(np.uint32), (at >> 32).astype(np.uint32)))


def fraction(word: Symbol) -> Symbol:
    """A word's top 24 bits as a float32 in [0, 1). Nothing is rounded."""
    return (word >> 8).astype(np.int32).astype(np.float32) * 2.0**-24


def uniform(*key: Symbol) -> Symbol:
    """A float32 in [0, 1) for each flat C-order position."""
    return fraction(words(*key)[0])


def as_seed(seed: SeedLike) -> int:
    """A 64-bit seed for None (from the operating system), an integer or a sequence of them."""
    if seed is None:
        return int.from_bytes(os.urandom(8))
    given: Any = seed  # Any iterable or integer will do, so it is told apart by trying.
    try:
        if isinstance(seed, (list, tuple)) or np.ndim(given):
            seed = np.random.SeedSequence([operator.index(part) for part in given])
        elif not isinstance(seed, np.random.SeedSequence):
            number = operator.index(given)
            if 0 <= number < 2**64:
                return number
            seed = np.random.SeedSequence(number)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"A seed is None, a non-negative integer or a sequence of them, not {seed!r}."
        ) from None
    return int(seed.generate_state(1, np.uint64)[0])


class Stream:
    """A sequence of keys. Threads that share one never get the same key."""

    children = 0  # Processes forked since it was seeded.

    def __init__(self, seed: int, counter: int = 0) -> None:
        self._lock = threading.Lock()
        self._seed, self._counter = seed, counter

    @property
    def state(self) -> tuple[int, int]:
        """The seed, and the number of keys given out."""
        refuse_replay("reads the state of a random generator. Do that outside the function")
        with self._lock:
            return self._seed, self._counter

    @state.setter
    def state(self, state: tuple[int, int]) -> None:
        if not is_repeat():  # That is given the keys of the first run.
            with self._lock:
                self._seed, self._counter = state

    def restart(self, seed: SeedLike, counter: int = 0) -> None:
        """Go to a place in the stream of `seed`. Each replay of a capture does so again."""

        def go() -> tuple[()]:
            self.state, self.children = (as_seed(seed), counter), 0
            return ()

        if not is_repeat():
            live(go)

    def advance(self) -> tuple[np.uint32, np.uint32]:
        """The next key, as plain numbers that `capture` does not renew."""
        with self._lock:
            seed, counter = self._seed, self._counter
            self._counter = (counter + 1) % 2**64
        key = threefry((seed & _WORD, seed >> 32), (counter & _WORD, counter >> 32), _WORD.__and__)
        return np.uint32(key[0]), np.uint32(key[1])

    def next_key(self) -> tuple[Scalar, ...]:
        """The next key, to pass to a fused function. Each replay of a capture gets a new one."""
        segment = state.segment
        return self._drawn() if segment is None else segment.repeatable(self._drawn)

    def _drawn(self) -> tuple[Scalar, ...]:
        return tuple(live(self.advance))

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, self.state


_DEFAULT = Stream(as_seed(None))


def _before_fork() -> None:
    _DEFAULT.children += 1


def _in_forked_child() -> None:
    """Each child gets a stream of its own, which a seeded parent repeats from run to run."""
    _DEFAULT._lock = threading.Lock()
    place = repr((_DEFAULT._seed, _DEFAULT._counter, _DEFAULT.children)).encode()
    _DEFAULT.state, _DEFAULT.children = (int.from_bytes(hashlib.sha256(place).digest()[:8]), 0), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)


def default_stream() -> Stream:
    """The stream that initialisation and dropout draw from. It is always the same object."""
    return _DEFAULT


def manual_seed(seed: int) -> None:
    """Seed weight initialisation, dropout and the functions of `ka.random`, for every device."""
    try:
        seed = operator.index(seed)
    except TypeError:
        raise TypeError(f"manual_seed: the seed must be an integer, not {seed!r}.") from None
    # As in PyTorch, a negative seed wraps round.
    _DEFAULT.restart(seed % 2**64 if seed < 0 else seed)
