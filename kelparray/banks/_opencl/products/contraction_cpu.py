"""How the cpu family divides a contraction into tasks."""

from typing import Any

from ...._core import Shape
from ..driver import Builder, ceil_div, round_up

_TASK_ROWS = 768  # A multiple of every register block's height.
_TASK_PRODUCTS = 2**19  # The least work that pays for waking another thread.


def parts_near(depth: int, wanted: int) -> int:
    """A number of parts near `wanted` that leaves none empty, each being a multiple of 16 deep."""
    return ceil_div(depth, round_up(ceil_div(depth, max(wanted, 1)), 16))


def cpu_tasks(
    plan: Builder, counts: Shape, itemsize: int, direct: bool
) -> tuple[int, list[int], list[int], dict[str, Any]]:
    """The parts of the sum, the kernel's last arguments, its grid and its macros."""
    planes, rows, cols, depth = counts
    units, tuning = plan.bank.units, plan.tuning
    blocks = tuning.register_blocks
    if itemsize == 8:  # A vector of doubles takes twice the registers.
        blocks = tuple((h, v // 2) for h, v in blocks if v % 2 == 0) or ((blocks[0][0] // 2, 1),)

    if direct:  # Every multiplication needs a load of its own, so a wide block gains nothing.
        blocks = ((8 if blocks[0][1] > 1 else blocks[0][0], 1),)

    def effort(block: tuple[int, int]) -> float:
        """Multiplications, wasted ones included, and loads."""
        height, vectors = block
        tiles = ceil_div(rows, height) * ceil_div(cols, 16 * vectors)
        return tiles * (height * vectors + 0.5 * (height + vectors))

    height, vectors = min(blocks, key=effort)
    panels = ceil_div(cols, 16 * vectors)
    wanted = max(1, min(planes * rows * round_up(cols, 16) * depth // _TASK_PRODUCTS, 4 * units))
    short = ceil_div(wanted, planes * panels)
    # Each task packs its panel anew, so with few rows and a long sum it is the sum that is split.
    parts = parts_near(depth, min(short, depth // 512)) if depth > 4 * rows and short > 2 else 1
    bands = ceil_div(short, parts)
    if rows < 256 * bands:
        least = ceil_div(min(wanted, units), planes * panels * parts)
        bands = max(rows // 256, least, 1)
    while wanted > 1 and (tasks := planes * panels * parts * bands) % units and tasks < 8 * units:
        if rows < 2 * height * (bands + 1):
            break
        bands += 1
    part_depth = round_up(ceil_div(depth, parts), 16)
    block_depth = round_up(ceil_div(part_depth, ceil_div(part_depth, tuning.block_depth)), 16)
    if block_depth < part_depth:
        bands = max(bands, ceil_div(rows, _TASK_ROWS))
    task_rows = round_up(ceil_div(rows, bands), height)
    defines = {
        "DIRECT": direct, "WHOLE": direct and cols % 16 == 0,
        "ROWS": height, "VECTORS": vectors, "TASK_ROWS": round_up(_TASK_ROWS, height),
        "BLOCK_DEPTH": tuning.block_depth,
    }  # fmt: skip
    return (
        parts,
        [task_rows, block_depth],
        [panels, ceil_div(rows, task_rows), planes * parts],
        defines,
    )
