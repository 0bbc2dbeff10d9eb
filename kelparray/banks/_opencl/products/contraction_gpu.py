"""How the gpu family divides a contraction into tiles, and how it loads the factors."""

from collections.abc import Iterator, Sequence

from ...._core import Layout, Shape, collapse
from ..driver import Builder, ceil_div, round_up
from ..tuning import Tile
from .kernel import Form, factor_arguments, parts_near
from .work import Contraction

# The cost model counts in multiplications by one core.
_BUSY_ITEMS = 256  # With fewer work-items than this, a core mostly waits.
_TILE_OVERHEAD = 32  # Starting a tile and storing it, as so many more summed terms.
_LAUNCH = 10**6
# In a chain the device waits for the host, which takes longer over a launch.
_CHAINED_LAUNCH = 2 * 10**7
_PARTIAL_SUM = 80  # Writing one and reading it back.
_SHALLOWEST_PART = 64
_EMPTIEST_TILE = 0.25
_BLOCK_BYTES = 256  # A larger register block would spill.


def cores_of(plan: Builder) -> int:
    """How many work-groups run side by side."""
    return max(plan.bank.units // plan.tuning.units_per_core, 1)


def suits_tiles(plan: Builder, work: Contraction) -> bool:
    """Whether to multiply in tiles of local memory, and not directly."""
    _, rows, cols, depth = work.counts
    tiles = usable_tiles(plan, work.dtype.itemsize)
    if not tiles or work.gates > 1:
        return bool(tiles)
    if work.depthwise or plan.tuning.direct_block:
        return False
    padded = min(
        round_up(rows, x.rows) * round_up(cols, x.cols) * round_up(depth, x.depth) for x in tiles
    )
    return plan.tuning.tile is not None or rows * cols * depth > _EMPTIEST_TILE * padded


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
    cores = cores_of(plan)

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


def tiled_form(plan: Builder, work: Contraction) -> Form:
    """A work-group for each tile and part of the sum."""
    planes, rows, cols, depth = work.counts
    tile, parts = choose_tile(plan, work.counts, work.dtype.itemsize, work.chained)
    a, b, last = work.a.layout, work.b.layout, work.b.layout.ndim - 1
    a_rows, a_depth = (
        [abs(a.strides[i]) for i in axes if a.shape[i] > 1 and a.strides[i]][-1:]
        for axes in (work.row_axes, work.depth_axes)
    )
    a_along_k, b_depth = a_depth <= a_rows, range(work.batch, last)
    defines = {
        "TILE_ROWS": tile.rows, "TILE_COLS": tile.cols, "TILE_DEPTH": tile.depth,
        "ROWS": tile.item_rows, "COLS": tile.item_cols, "A_ALONG_K": a_along_k,
        "A_RUN": a_run(work, work.depth_axes if a_along_k else work.row_axes),
        "B_RUN": run_of(b, [b.strides], b_depth if b.strides[-1] != 1 else [last]),
        "NESTED_ROWS": is_nested(work, work.row_axes),
        "A_NESTED": is_nested(work, work.depth_axes),
        "B_NESTED": len(_joined(b, [b.strides], b_depth)[0]) > 1,
        "UNROLL_DEPTH": "UNROLLED" if plan.tuning.unroll_depth else "ROLLED",
    }  # fmt: skip
    part_depth, nested = (
        round_up(ceil_div(depth, parts), 16),
        defines["A_NESTED"] or defines["B_NESTED"],
    )
    whole = depth % tile.depth == part_depth % tile.depth == 0
    defines["WHOLE_SLICES"] = whole and depth >= _SHALLOWEST_PART and not nested
    across, down = ceil_div(cols, tile.cols), ceil_div(rows, tile.rows)
    each = tile.rows * tile.cols * round_up(ceil_div(depth, parts), tile.depth)
    spans = plan.spans(planes * parts * across * down, each, plan.tuning.launch_products)
    launches = (([across, down, first], [stop - first]) for first, stop in spans)
    return Form("contraction.cl", parts, defines, factor_arguments(work), launches, tile.group)


def _joined(x: Layout, strides: Sequence[Shape], axes: Sequence[int]) -> tuple[Shape, list[Shape]]:
    return collapse([x.shape[a] for a in axes], [[s[a] for a in axes] for s in strides])


def is_nested(work: Contraction, axes: Sequence[int]) -> bool:
    """Whether these axes of A cannot be walked as one."""
    return len(_joined(work.a.layout, work.a_strides, axes)[0]) > 1


def run_of(x: Layout, strides: Sequence[Shape], along: Sequence[int]) -> int:
    """4 if the elements along these axes come in whole, aligned runs of four; otherwise 1.

    `strides` are those of the addresses, and of any places, which must not change within a run.
    """
    lengths, (steps, *places) = _joined(x, strides, along)
    if not x.aligned or steps[-1:] != (1,) or any(place[-1] for place in places):
        return 1
    others = [x.strides[a] for a in range(x.ndim) if a not in along and x.shape[a] > 1]
    return 1 if any(step % 4 for step in (lengths[-1], *steps[:-1], *others)) else 4


def a_run(work: Contraction, along: Sequence[int]) -> int:
    """`run_of` for A."""
    askew = work.bounds and work.bounds.skip % 4
    return 1 if askew else run_of(work.a.layout, work.a_strides, along)
