"""Tile and group sizes, in one table. They depend on the device and never on a timing."""

from typing import Any, NamedTuple

import pyopencl as cl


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
        return self.depth * ((self.rows + self.cols + 8) * itemsize + 16) + 64


class Tuning(NamedTuple):
    """Every size that a planner may choose."""

    wide_indices: bool = False  # Use 64-bit indices even where 32 would do.
    # The gpu family
    map_group: int = 256
    reduce_group: int = 256
    groups_per_unit: int = 32  # Enough work-groups to keep a compute unit busy.
    # Largest first. The first that fits the device, and that the product fills, is used.
    tiles: tuple[Tile, ...] = (
        Tile(128, 128, 8, 8, 8),
        Tile(64, 64, 16, 4, 4),
        Tile(128, 32, 8, 4, 4),
        Tile(32, 32, 16, 4, 4),
        Tile(16, 16, 8, 4, 4),
        Tile(4, 4, 4, 4, 4),
    )
    unroll_depth: bool = True
    # The cpu family
    task_elements: int = 16384  # The least work that pays for waking another thread.
    streaming_bytes: int = 32 * 2**20  # Outputs this large bypass the caches.
    register_blocks: tuple[tuple[int, int], ...] = ((6, 1),)  # Rows by float16 vectors.
    block_depth: int = 1024


def default_tuning(device: Any, family: str) -> Tuning:
    """The table's entry for a device."""
    if family == "gpu":
        # A CPU runtime takes many seconds to build the unrolled form, and gains nothing from it.
        return Tuning(unroll_depth=device.type & cl.device_type.CPU == 0)
    tuning = Tuning(wide_indices=True)  # They cost a CPU nothing, and one width means fewer builds.
    if device.type & cl.device_type.CPU and device.native_vector_width_float >= 16:
        return tuning._replace(register_blocks=((6, 4), (8, 3), (8, 2), (8, 1)))
    return tuning
