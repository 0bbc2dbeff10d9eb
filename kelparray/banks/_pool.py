"""Recycling device memory: size classes, per-layer preference and a budget."""

import contextlib
import gc
import itertools
import os
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from .._core import OutOfMemoryError, count, format_bytes
from ._buffer import Buffer

if TYPE_CHECKING:
    from ._bank import Bank

_SMALLEST = 256
_HEADROOM = 1.3  # Held bytes over peak use. With 12.5% of rounding that stays under 1.5.
_MOST_HEADROOM = 4  # The same, for work that repeats exactly.
_REMEMBERED = 1024
_BLOCKS_PER_LAYER = 256

_serials = itertools.count(1)
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


class MemoryStats(NamedTuple):
    """A device's memory, in bytes: held by arrays, kept for reuse, most ever held, allowed."""

    in_use: int
    cached: int
    peak: int
    limit: int


class Block:
    """One allocation from a bank. `used` is the bank's marker for the last work on it."""

    __slots__ = ("pool", "memory", "size", "request", "serial", "used", "idle")

    def __init__(self, pool: "Pool", memory: Any, size: int) -> None:
        self.pool, self.memory, self.size, self.request = pool, memory, size, size
        self.serial = next(_serials)
        self.used: Any = None
        self.idle = False


class BlockCache:
    """The blocks that one user of the pools, such as a layer, had before and prefers.

    It owns none of them: an idle block goes to whoever needs it.
    """

    def __init__(self) -> None:
        self.blocks: dict[tuple[Pool, int], list[Block]] = {}
        self.block_hits = 0
        self.block_misses = 0

    def remember(self, block: Block, size: int) -> None:
        """Prefer `block` for this size class from now on."""
        self.block_misses += 1
        if len(self.blocks) >= _BLOCKS_PER_LAYER:
            self.blocks.clear()
        key = block.pool, size
        known = [b for b in self.blocks.get(key, ()) if b.memory is not None]
        self.blocks[key] = [*known[-_BLOCKS_PER_LAYER:], block]

    def live_blocks(self) -> list[Block]:
        """The remembered blocks that their pools still hold."""
        groups = list(self.blocks.values())
        return [block for group in groups for block in group if block.memory is not None]

    def release_blocks(self) -> None:
        """Give the idle ones back to their banks, and forget them all."""
        for block in self.live_blocks():
            block.pool.discard(block)
        self.blocks.clear()


class Pool:
    """One bank's memory.

    A block may be handed out again as soon as its buffer dies, because a bank runs work in order.
    With `recycle` off the pool only keeps accounts, for a bank that has a good allocator of its
    own. With `exact` on it does not round sizes up, so a checker can see overruns.
    """

    def __init__(self, bank: "Bank", limit: int, recycle: bool = True) -> None:
        self.bank, self.limit, self.recycle = bank, limit, recycle
        self.capacity = limit
        self.exact = False
        self._in_use = self._cached = self._peak = 0
        self._allowance = 0
        self._idle: dict[int, dict[Block, None]] = defaultdict(dict)
        self._by_age: dict[Block, None] = {}
        self._evicted: dict[int, None] = {}
        self._blocks: set[Block] = set()
        # A dying buffer runs no Python code, in which a Ctrl-C would be lost: its weak reference
        # is appended to `returned`, at any moment and without the lock.
        self._leases: dict[weakref.ref[Buffer], Block] = {}
        self.returned: deque[weakref.ref[Buffer]] = deque()
        self._on_death = self.returned.append
        self._interrupted = False  # Whether the accounts were left half changed.
        self._lock = threading.RLock()
        _pools.add(self)

    def take(
        self,
        nbytes: int,
        cache: BlockCache | None = None,
        accept: Callable[[Block], bool] | None = None,
    ) -> Buffer:
        """Lease a block: one that `cache` had before, else any idle one, else a new one."""
        # Every new array comes here, so the usual case is written out without calls.
        size = size_class(nbytes) if self.recycle and not self.exact else nbytes or 1
        with self._lock:
            try:  # As `_changing`, which would be too slow here.
                block = self._collect(size if accept is None and cache is None else 0)
                if block is None and cache is not None:
                    for known in cache.blocks.get((self, size), ()):
                        if known.idle:
                            cache.block_hits += 1
                            block, known.idle = known, False
                            self._cached -= known.size
                            del self._idle[known.size][known], self._by_age[known]
                            break
                if block is None:
                    block = self._find(nbytes, size, cache, accept)
                buffer = Buffer(self.bank, block.memory, nbytes, block)
                if not self.recycle:
                    block.memory = None  # So that it goes as soon as the buffer does.
                self._leases[weakref.ref(buffer, self._on_death)] = block
                block.request = nbytes
                self._in_use += block.size
                if self._in_use > self._peak:
                    self._peak = self._in_use
            except BaseException:
                self._interrupted = True
                raise
        return buffer

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            try:
                self._collect()
                yield
            except BaseException:
                self._interrupted = True
                raise

    def note_returns(self) -> None:
        """Shelve dead buffers' blocks now, so that they do not seem to wait for later work."""
        with self._lock:
            try:  # As `_changing`, which would be too slow here.
                self._collect()
            except BaseException:
                self._interrupted = True
                raise

    def buffers(self) -> list[Buffer]:
        """The buffers that are alive."""
        return [buffer for lease in list(self._leases) if (buffer := lease()) is not None]

    def discard(self, block: Block) -> None:
        """Give a block back to the bank, if it is idle."""
        with self._changing():
            if block.idle:
                self._free(block)

    def empty(self) -> None:
        """Give every idle block back to the bank."""
        with self._changing():
            self._shrink_to(0)
            self._allowance = 0
            self._evicted.clear()

    def make_room(self) -> None:
        """Free all that can be freed, before a last attempt to allocate."""
        gc.collect()
        self.bank.drain()  # Queued work keeps freed memory alive in the driver.
        self.empty()

    def set_limit(self, limit: int) -> None:
        """Cap the bytes held. Arrays that already exist stay."""
        with self._changing():
            self.limit = limit
            self._shrink_to(limit)

    def stats(self, reset_peak: bool = False) -> MemoryStats:
        """The accounts as they stand."""
        with self._changing():
            if reset_peak:
                self._peak = self._in_use
            return MemoryStats(self._in_use, self._cached, self._peak, self.limit)

    def out_of_memory(self, what: str) -> OutOfMemoryError:
        """The error for a request that could not be met."""
        in_use, cached, _, limit = map(format_bytes, self.stats())
        return OutOfMemoryError(
            f"{self.bank.name} is out of memory: {what}, with {in_use} in use, {cached} cached "
            f"and a limit of {limit}. Use a smaller batch, or delete arrays or move them to_cpu()."
        )

    def _collect(self, wanted: int = 0) -> Block | None:
        """Shelve dead buffers' blocks. If the last has the size `wanted`, give that instead."""
        if self._interrupted:
            self._recount()
        returned = self.returned
        while returned:
            block = self._leases.pop(returned.popleft(), None)
            if block is not None:
                self._in_use -= block.size
                if self.recycle:
                    block.used = self.bank.last_work
                    if block.size == wanted and not returned:
                        return block
                    block.idle = True
                    self._cached += block.size
                    self._idle[block.size][block] = self._by_age[block] = None
        return None

    def _recount(self) -> None:
        """Make the accounts again from the blocks and the living buffers."""
        self._leases = {x: block for x, block in self._leases.items() if x() is not None}
        leased = set(self._leases.values())
        self._idle, self._by_age, self._cached = defaultdict(dict), {}, 0
        self._in_use = sum(block.size for block in leased)
        for block in sorted(self._blocks, key=lambda block: block.serial):
            block.idle = False
            if block not in leased:
                block.idle, block.used = True, self.bank.last_work
                self._cached += block.size
                self._idle[block.size][block] = self._by_age[block] = None
        self._interrupted = False

    def _find(
        self,
        nbytes: int,
        size: int,
        cache: BlockCache | None,
        accept: Callable[[Block], bool] | None,
    ) -> Block:
        """A block that `cache` does not know: an idle one, or else a new one."""
        if not self.recycle:
            return self._allocate(nbytes, size)
        idle = self._idle.get(size)
        if not idle and nbytes in self._evicted:
            # A loop that the budget cannot hold shares blocks between sizes before it gets more.
            fitting = [s for s, blocks in self._idle.items() if blocks and size < s <= 4 * size]
            idle = self._idle[min(fitting)] if fitting else None
        # The most recent one is the likeliest to be in cache.
        found = next(filter(accept, reversed(idle)), None) if idle else None
        block = self._allocate(nbytes, size) if found is None else self._claim(found)
        self._blocks.add(block)
        if cache is not None:
            cache.remember(block, size)
        return block

    def _claim(self, block: Block) -> Block:
        block.idle = False
        self._cached -= block.size
        del self._idle[block.size][block], self._by_age[block]
        return block

    def _free(self, block: Block) -> None:
        self._blocks.remove(self._claim(block))
        memory, block.memory, block.used = block.memory, None, None
        self.bank.free(memory)

    def _shrink_to(self, held: float) -> None:
        while self._by_age and self._in_use + self._cached > held:
            block = next(iter(self._by_age))
            self._free(block)
            self._evicted[block.request] = None
            if len(self._evicted) > _REMEMBERED:
                del self._evicted[next(iter(self._evicted))]

    def _allocate(self, nbytes: int, size: int) -> Block:
        largest = self.bank.max_buffer_bytes
        if nbytes > largest:
            raise self.out_of_memory(
                f"{format_bytes(nbytes)} were requested, but one buffer holds at most "
                f"{format_bytes(largest)}"
            )
        if self.recycle:
            if nbytes in self._evicted:
                # The very size that was evicted is back: this is a loop, so let it keep its blocks.
                self._allowance += size
            else:  # A loop has no new sizes, so that may have been chance.
                self._allowance = max(self._allowance - size, 0)
            peak = max(self._peak, self._in_use + size)
            budget = min(_HEADROOM * peak + self._allowance, _MOST_HEADROOM * peak, self.limit)
            self._shrink_to(budget - size)
        for last_attempt in (False, True):
            if last_attempt:
                self.make_room()
            # Rounding up must never be what crosses a limit.
            fitting = size if size <= min(largest, self.limit - self._in_use) else nbytes or 1
            if self._in_use + fitting <= self.limit:
                try:
                    memory = self.bank.allocate(fitting)
                except MemoryError:
                    continue
                if not self.bank.is_host:
                    count("allocations")
                return Block(self, memory, fitting)
        raise self.out_of_memory(f"{format_bytes(nbytes)} were requested")


@lru_cache(maxsize=4096)
def size_class(nbytes: int) -> int:
    """The size of the block that a request is rounded up to."""
    if nbytes <= _SMALLEST:
        return _SMALLEST
    step = 1 << (nbytes.bit_length() - 4)  # Eight classes to each doubling.
    return -(-nbytes // step) * step


def _unlock_all() -> None:
    """In a forked child, the threads that may have held the locks are gone."""
    for pool in _pools:
        pool._lock, pool._interrupted = threading.RLock(), True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
