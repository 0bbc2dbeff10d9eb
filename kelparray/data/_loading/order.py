"""Which sample goes where: each epoch's order, and the dealing of batches to devices and ranks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._array import RealArray, fused
from ..._core import Symbol, functions as fn
from ...banks import Bank
from .._batches import Words

MAX_SAMPLES = 2**31 - 1
WINDOW = 2**16  # How many places of an order are computed at once.
_ROUNDS = 32
_SHUFFLING, _TRANSFORMS = range(2)


def _words(seed: int, purpose: tuple[int, ...], count: int) -> np.ndarray:
    return np.random.SeedSequence(seed, spawn_key=purpose).generate_state(count, np.uint32)


def transform_key(seed: int, epoch: int) -> tuple[np.uint32, ...]:
    """The key that, with a sample's index, decides its random transforms."""
    return tuple(_words(seed, (_TRANSFORMS, epoch), 2))


def _swap_or_not(
    x: Words, count: Words, keys: Sequence[Words], where: Callable[..., Words]
) -> Words:
    """The shuffle of Hoang, Morris and Rogaway (2012), on uint32 arrays or Symbols.

    Each round pairs x with pivot - x, and a hash of the pair says whether the two swap. So it
    permutes exactly `count` values, and each place is computed alone, with no table.
    """
    for pivot, salt in zip(keys[::2], keys[1::2], strict=True):
        partner = where(x > pivot, pivot + count - x, pivot - x)
        coin = (where(x > partner, x, partner) ^ salt) * 0x7FEB352D
        coin = (coin ^ (coin >> 15)) * 0x846CA68B
        x = where(coin >= 2**31, partner, x)
    return x


@fused
def _shuffle(start: Symbol, count: Symbol, *keys: Symbol) -> Symbol:
    return _swap_or_not((fn.position(0) + start).astype(np.uint32), count, keys, fn.where)


class Order:
    """A permutation of `count` rows, the same on the host and on every device.

    With no seed it is the identity. `shard` is 0 for a whole dataset, and counts from 1 otherwise.
    """

    def __init__(self, count: int, seed: int | None, epoch: int = 0, shard: int = 0) -> None:
        self._count = np.uint32(count)
        self._rounds = np.empty((0, 2), np.uint32)
        if seed is not None and count > 1:
            words = _words(seed, (_SHUFFLING, epoch, shard), 3 * _ROUNDS).astype(np.uint64)
            pivots = (words[::3] << 32 | words[1::3]) % count
            self._rounds = np.stack([pivots, words[2::3]], axis=1).astype(np.uint32)

    def rows(self, places: np.ndarray) -> np.ndarray:
        """The row that comes at each of these places."""
        return self._apply(places, self._rounds)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """The inverse of `rows`. Each round undoes itself."""
        return self._apply(rows, self._rounds[::-1])

    def _apply(self, values: np.ndarray, rounds: np.ndarray) -> np.ndarray:
        count = np.asarray(self._count)
        return _swap_or_not(values.astype(np.uint32), count, list(rounds.flat), np.where)

    def on_device(self, bank: Bank, start: int, length: int) -> RealArray:
        """`rows` of `length` places from `start`, by a kernel. Those past the end mean nothing."""
        return _shuffle(start, self._count, *self._rounds.flat, shape=(length,), bank=bank)


def share(total: int, parts: int, which: int) -> tuple[int, int]:
    """The start and stop of one of `parts` near-equal runs. The longer ones come first."""
    size, extra = divmod(total, parts)
    start = which * size + min(which, extra)
    return start, start + size + (which < extra)


class Part(NamedTuple):
    """What one device gets in one step: `size` places of the epoch's order, from `start`.

    `shard_start` counts only the places that this device has had before in the epoch.
    """

    device: int
    start: int
    size: int
    shard_start: int


class Deal(NamedTuple):
    """Cuts an epoch's places into steps, and steps into parts. It is the same in every epoch."""

    samples: int
    batch_size: int
    devices: int
    split: bool
    drop_last: bool
    rank: int
    world_size: int

    @property
    def steps(self) -> int:
        full, tail = divmod(self.samples, self.batch_size)
        return full + (tail > 0 and not self.drop_last)

    @property
    def largest_part(self) -> int:
        return len(self._span(min(self.batch_size, self.samples), 0))

    @property
    def _turns(self) -> int:
        """Every how many steps a device is dealt to."""
        return 1 if self.split else self.devices

    def _span(self, size: int, device: int) -> range:
        """A device's places within a global batch of `size`."""
        mine = range(*share(size, self.world_size, self.rank))
        return mine[slice(*share(len(mine), self.devices, device))] if self.split else mine

    def parts(self, step: int) -> list[Part]:
        """This process's parts of one step."""
        first = step * self.batch_size
        size = min(self.batch_size, self.samples - first)
        parts = []
        for device in range(self.devices) if self.split else [step % self.devices]:
            usual = self._span(self.batch_size, device)
            span = usual if size == self.batch_size else self._span(size, device)
            before = step // self._turns * len(usual)
            parts.append(Part(device, first + span.start, len(span), before))
        return parts

    def _shard(self, device: int) -> tuple[range, range, range]:
        """A device's full steps, its span in each, and its places in a short last batch."""
        full, tail = divmod(self.samples, self.batch_size)
        turn = device % self._turns
        last = self._span(tail if full % self._turns == turn else 0, device)
        end = full * self.batch_size
        usual = self._span(self.batch_size, device)
        return range(turn, full, self._turns), usual, range(end + last.start, end + last.stop)

    def shard_size(self, device: int) -> int:
        """How many places a device is dealt in an epoch, those that `drop_last` drops included."""
        steps, usual, last = self._shard(device)
        return len(steps) * len(usual) + len(last)

    def shard_places(self, device: int, rows: np.ndarray) -> np.ndarray:
        """The places in the epoch of some of a device's `shard_size` rows."""
        steps, usual, last = self._shard(device)
        in_full = len(steps) * len(usual)
        turn, within = np.divmod(rows, max(len(usual), 1))
        places = (steps.start + turn * steps.step) * self.batch_size + usual.start + within
        return np.where(rows < in_full, places, last.start + rows - in_full)
