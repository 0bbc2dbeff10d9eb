"""Tile and group sizes: the defaults for each vendor, and how measured winners amend them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyopencl as cl

# Beyond this length a product's axis has filled any device, so all such lengths tune alike.
_SATURATED = 2048
_NEAR = 2  # A winner serves lengths within this factor of those that it was measured on.


class Tile(NamedTuple):
    """A gpu contraction: a group's tile and slice depth, and each work-item's register block."""

    rows: int
    cols: int
    depth: int
    item_rows: int
    item_cols: int

    @property
    def group(self) -> int:
        """The work-items in a group."""
        return (self.rows // self.item_rows) * (self.cols // self.item_cols)

    def local_bytes(self, itemsize: int) -> int:
        """The local memory that a group needs."""
        return 2 * self.depth * ((self.rows + self.cols + 8) * itemsize + 24)


class Winner(NamedTuple):
    """The settings that were fastest for one float32 "matmul" or "convolution".

    `counts` are its planes, rows, columns and summed terms.
    """

    kind: str
    counts: tuple[int, ...]
    settings: Mapping[str, Any]


# For devices that allow only small groups.
_LAST_RESORTS = (Tile(16, 16, 8, 4, 4), Tile(4, 4, 4, 4, 4))
_MODEST_TILES = (Tile(64, 64, 16, 4, 4), Tile(128, 32, 8, 4, 4), Tile(32, 32, 16, 4, 4))


class Tuning(NamedTuple):
    """Every size that a planner may choose."""

    wide_indices: bool = False  # Use 64-bit indices even where 32 would do.
    winners: tuple[Winner, ...] = ()
    clblast: bool = False  # Hand matrix products to CLBlast where it can take them.
    winograd: bool | None = None  # Whether 3x3 convolutions use it. None leaves that to a rule.
    # The gpu family
    map_group: int = 256
    reduce_group: int = 256
    groups_per_unit: int = 32  # Enough work-groups to keep a compute unit busy.
    reduce_groups_per_unit: int = 32
    units_per_core: int = 1  # The compute units that one work-group is spread over.
    tiles: tuple[Tile, ...] = (*_MODEST_TILES, *_LAST_RESORTS)
    tile: Tile | None = None  # Used in preference to `tiles` if the device can run it.
    direct_block: tuple[int, int] | None = None  # Multiply in such blocks, with no local memory.
    radix_elements: int = 2**18  # Fewer are sorted by merging, which takes fewer launches.
    unroll_depth: bool = True
    # The most work in one launch, for each compute unit: far short of a watchdog's two seconds.
    launch_products: int = 2**29
    launch_elements: int = 2**23
    # The cpu family
    task_elements: int = 16384  # The least work that pays for waking another thread.
    tasks_per_unit: int = 8
    task_vectors: int = 256  # The width of a task that reduces columns.
    prefetch_elements: int = 2**18  # Work on so many asks for its data ahead of time.
    streaming_bytes: int = 30 * 2**20  # A map that moves this much writes past the caches.
    register_blocks: tuple[tuple[int, int], ...] = ((6, 1),)  # Rows by float16 vectors.
    block_depth: int = 1024

    def for_product(self, kind: str, counts: tuple[int, ...]) -> "Tuning":
        """These settings, amended by the nearest winner if there is one near."""

        def distance(winner: Winner) -> float:
            pairs = zip(winner.counts, counts, strict=True)
            return max(abs(math.log(min(a, _SATURATED) / min(b, _SATURATED))) for a, b in pairs)

        nearest = min((w for w in self.winners if w.kind == kind), key=distance, default=None)
        if nearest is None or distance(nearest) > math.log(_NEAR):
            return self
        return self._replace(**nearest.settings)


_WIDE_TILES = (Tile(128, 128, 8, 8, 8), Tile(128, 64, 8, 8, 8), *_MODEST_TILES, *_LAST_RESORTS)
_TALL_TILES = (Tile(128, 64, 8, 8, 4), *_MODEST_TILES, *_LAST_RESORTS)
_LARGE_UNITS = Tuning(tiles=_WIDE_TILES, launch_products=2**32, launch_elements=2**25)
_MOBILE = Tuning(map_group=64, reduce_group=64, tiles=(Tile(32, 32, 8, 4, 4), *_LAST_RESORTS))

# The gpu family's defaults, by a word in the vendor's name.
VENDORS = {
    # About 128 registers for each work-item still leave several groups on a compute unit.
    "nvidia": _LARGE_UNITS,
    "advanced micro devices": _LARGE_UNITS,
    "amd": _LARGE_UNITS,
    # Its compiler drops from 16 lanes to 8 for any block above 4 x 4. Units are execution units.
    "intel": Tuning(units_per_core=8, groups_per_unit=8, reduce_groups_per_unit=4),
    "apple": Tuning(tiles=_TALL_TILES, launch_products=2**31, launch_elements=2**24),
    # Mali and Adreno run fewer work-items at once as each takes more registers.
    "arm": _MOBILE,
    "qualcomm": _MOBILE,
}


def default_tuning(device: cl.Device, family: str) -> Tuning:
    """The table's entry for a device."""
    on_cpu = device.type & cl.device_type.CPU
    if family == "gpu" and on_cpu:
        # A CPU runtime takes many seconds to build the unrolled form, and gains nothing from it.
        return _LARGE_UNITS._replace(tiles=Tuning().tiles, unroll_depth=False)
    if family == "gpu":
        vendor = f" {device.vendor.lower()}"
        return next((entry for word, entry in VENDORS.items() if f" {word}" in vendor), Tuning())
    tuning = Tuning(wide_indices=True)  # They cost a CPU nothing, and one width means fewer builds.
    if on_cpu and device.native_vector_width_float >= 16:
        return tuning._replace(register_blocks=((6, 4), (8, 3), (8, 2), (8, 1)))
    return tuning
