"""How the gpu family divides a contraction into tiles, and how it loads the factors."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...._core import Layout, Shape, collapse
from ..driver import Builder, ceil_div, round_up
from ..tuning import Tile
from .contraction_cpu import parts_near

# The cost model counts in multiplications by one core.
_BUSY_ITEMS = 256  # With fewer work-items than this, a core mostly waits.
_TILE_OVERHEAD = 32  # Starting a tile and storing it, as so many more summed terms.
_LAUNCH = 10**6
_CHAINED_LAUNCH = (
    2 * 10**7
)  # There the device waits for the host, which takes longer over a launch.
_PARTIAL_SUM = 80  # Writing one and reading it back.
_SHALLOWEST_PART = 64
_BLOCK_BYTES = 256  # A larger register block would spill.


def usable_tiles(plan: Builder, itemsize: int) -> list[Tile]:
    """The tiles to choose among; none if the device has too little local memory for any."""

    def fits(tile: Tile) -> bool:
        return (
            tile.group <= plan.group_limit
            and tile.local_bytes(itemsize) <= plan.bank.local_bytes
            and tile.item_rows * tile.item_cols * itemsize <= _BLOCK_BYTES
        )

    if plan.tuning.tile is not None and fits(plan.tuning.tile):
        return [plan.tuning.tile]
    tiles = list(filter(fits, plan.tuning.tiles))
    # Groups below 64 work-items are a last resort, for devices that allow no more.
    return [tile for tile in tiles if tile.group >= 64] or tiles[:1]


def choose_tile(
    plan: Builder, counts: Shape, itemsize: int, chained: bool = False
) -> tuple[Tile, int]:
    """The tile, and the number of parts to split the sum into, that should finish soonest."""
    planes, rows, cols, depth = counts
    cores = max(plan.bank.units // plan.tuning.units_per_core, 1)

    def splits(tile: Tile) -> Iterator[int]:
        # A group cannot be split between launches, so it must be short enough by itself.
        parts = ceil_div(tile.rows * tile.cols * depth, plan.tuning.launch_products)
        yield parts_near(depth, parts)
        while (parts := parts + ceil_div(parts, 2)) <= min(depth // _SHALLOWEST_PART, 8 * cores):
            yield parts_near(depth, parts)

    def cost(choice: tuple[Tile, int]) -> float:
        tile, parts = choice
        groups = planes * parts * ceil_div(rows, tile.rows) * ceil_div(cols, tile.cols)
        items = max(ceil_div(groups, cores) * tile.group, _BUSY_ITEMS)
        # Each multiplication brings its share of reads from local memory and from global memory.
        share = 1 + 2 / tile.item_rows + 2 / tile.item_cols + 16 / tile.rows + 16 / tile.cols
        each = tile.item_rows * tile.item_cols * share * (depth / parts + _TILE_OVERHEAD)
        second_pass = (
            _CHAINED_LAUNCH if chained else _LAUNCH
        ) + _PARTIAL_SUM * parts * planes * rows * cols / cores
        return items * each + second_pass * (parts > 1)

    return min(((t, parts) for t in usable_tiles(plan, itemsize) for parts in splits(t)), key=cost)


def tile_spans(plan: Builder, counts: Shape, tile: Tile, parts: int) -> Iterator[tuple[int, int]]:
    """The tiles that each launch computes."""
    planes, rows, cols, depth = counts
    tiles = planes * parts * ceil_div(rows, tile.rows) * ceil_div(cols, tile.cols)
    each = tile.rows * tile.cols * round_up(ceil_div(depth, parts), tile.depth)
    return plan.spans(tiles, each, plan.tuning.launch_products)


def tile_macros(plan: Builder, tile: Tile, a: Layout, b: Layout, batch: int) -> dict[str, Any]:
    """The kernel's macros, for factors with axes (*batch, *rows, *depth), (*batch, *depth, col)."""
    outer = a.ndim - (b.ndim - 1 - batch)
    a_rows, a_depth = _strides(a, range(batch, outer)), _strides(a, range(outer, a.ndim))
    b_depth = _strides(b, range(batch, b.ndim - 1))
    a_along_k = [abs(s) for s in a_depth if s][-1:] <= [abs(s) for s in a_rows if s][-1:]
    b_along_k = b.strides[-1] != 1
    return {
        "TILE_ROWS": tile.rows, "TILE_COLS": tile.cols, "TILE_DEPTH": tile.depth,
        "ROWS": tile.item_rows, "COLS": tile.item_cols, "A_ALONG_K": a_along_k,
        "A_RUN": _run(a, range(outer, a.ndim) if a_along_k else range(batch, outer)),
        "B_RUN": _run(b, range(batch, b.ndim - 1) if b_along_k else [b.ndim - 1]),
        "NESTED_ROWS": len(a_rows) > 1, "A_NESTED": len(a_depth) > 1, "B_NESTED": len(b_depth) > 1,
        "UNROLL_DEPTH": "UNROLLED" if plan.tuning.unroll_depth else "ROLLED",
    }  # fmt: skip


def _strides(x: Layout, axes: Sequence[int]) -> Shape:
    return collapse([x.shape[a] for a in axes], [[x.strides[a] for a in axes]])[1][0]


def _run(x: Layout, along: Sequence[int]) -> int:
    """4 if the elements along these axes come in whole, aligned runs of four; otherwise 1."""
    lengths, (strides,) = collapse([x.shape[a] for a in along], [[x.strides[a] for a in along]])
    if not x.aligned or strides[-1:] != (1,):
        return 1
    others = [x.strides[a] for a in range(x.ndim) if a not in along and x.shape[a] > 1]
    return 1 if any(step % 4 for step in (lengths[-1], *strides[:-1], *others)) else 4
