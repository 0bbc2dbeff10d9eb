"""What each layer keeps between calls: preferred blocks and prepared plans."""

from typing import Any, NamedTuple

from ..banks import BlockCache, Plan


class CacheStats(NamedTuple):
    """What a layer caches, and how often a request found a block or plan that it had before.

    `nbytes` counts blocks that the layer has used and the pool still holds. Other layers may use
    the same blocks at other moments.
    """

    blocks: int
    nbytes: int
    plans: int
    block_hits: int
    block_misses: int
    plan_hits: int
    plan_misses: int


class LayerCache(BlockCache):
    """The scope that `Module.__call__` opens, and that its backward nodes open again."""

    def __init__(self, name: str = "") -> None:
        super().__init__()
        self.name = name
        self.plans: dict[Any, Plan] = {}
        self.plan_hits = 0
        self.plan_misses = 0

    def release(self) -> None:
        """Forget the plans, and give idle blocks back to the driver."""
        self.plans.clear()
        self.release_blocks()

    def __reduce__(self) -> tuple[Any, ...]:
        return LayerCache, (self.name,)  # A copied layer starts cold.


def cache_stats(caches: list[LayerCache]) -> CacheStats:
    """The totals over some layers, counting a shared block once."""
    blocks = {block for cache in caches for block in cache.live_blocks()}
    return CacheStats(
        len(blocks),
        sum(block.size for block in blocks),
        sum(len(cache.plans) for cache in caches),
        *(sum(getattr(cache, counter) for cache in caches) for counter in CacheStats._fields[3:]),
    )
