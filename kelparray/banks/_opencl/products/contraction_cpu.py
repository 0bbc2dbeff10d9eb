"""How the cpu family divides a contraction into tasks."""

from ..driver import Builder, ceil_div, round_up
from .kernel import Form, factor_arguments, parts_near
from .work import Contraction

_TASK_ROWS = 768  # A multiple of every register block's height.
_TASK_PRODUCTS = 2**19  # The least work that pays for waking another thread.


def cpu_form(plan: Builder, work: Contraction) -> Form:
    """A task for each panel of columns, band of rows and part of the sum."""
    planes, rows, cols, depth = work.counts
    units, tuning = plan.bank.units, plan.tuning
    blocks = tuning.register_blocks
    if work.dtype.itemsize == 8:  # A vector of doubles takes twice the registers.
        blocks = tuple((h, v // 2) for h, v in blocks if v % 2 == 0) or ((blocks[0][0] // 2, 1),)

    if (
        work.depthwise
    ):  # Every multiplication needs a load of its own, so a wide block gains nothing.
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
        "WHOLE": work.depthwise and cols % 16 == 0,
        "ROWS": height, "VECTORS": vectors, "TASK_ROWS": round_up(_TASK_ROWS, height),
        "BLOCK_DEPTH": tuning.block_depth,
    }  # fmt: skip
    grid = [panels, ceil_div(rows, task_rows), planes * parts]
    launches = [([task_rows, block_depth], grid)]
    return Form("contraction.cl", parts, defines, factor_arguments(work), launches)
