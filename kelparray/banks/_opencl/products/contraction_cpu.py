"""How the cpu family divides a contraction into tasks."""

from ...._core import collapse, is_widened
from ..driver import Builder, ceil_div, round_up
from .kernel import Form, factor_arguments, parts_near
from .work import Contraction

_TASK_ROWS = 768  # A multiple of every register block's height.
_TASK_PRODUCTS = 2**19  # The least work that pays for waking another thread.
_STRIP_DEPTH, _STRIP_VECTORS = 256, 8
_DEPTHWISE_VECTORS, _DEPTHWISE_BLOCK, _WAITING_ROWS = 32, 64, 32


def _depthwise_form(plan: Builder, work: Contraction) -> Form:
    _, rows, cols, depth = work.counts
    units, whole = plan.bank.units, cols % 16 == 0
    vectors = next(n for n in (4, 3, 2, 1) if ceil_div(cols, 16) % n == 0)
    task_cols = min(round_up(cols, 16), _DEPTHWISE_VECTORS // vectors * vectors * 16)
    wanted = max(1, min(8 * rows * cols * depth // _TASK_PRODUCTS, 4 * units))
    wanted = ceil_div(wanted, ceil_div(cols, task_cols))
    parts = parts_near(depth, min(wanted, depth // 256)) if depth > rows else 1
    task_rows = ceil_div(rows, ceil_div(wanted, parts))
    if depth > _DEPTHWISE_BLOCK:
        task_rows = min(task_rows, _WAITING_ROWS)
    defines = {
        "VECTORS": vectors, "WHOLE_VECTORS": whole, "BLOCK_DEPTH": _DEPTHWISE_BLOCK,
        "FACTOR_LANES": 16, "WAITING_ROWS": _WAITING_ROWS,
        "TASK_VECTORS": _DEPTHWISE_VECTORS, "PREFETCH_BYTES": 4096,
    }  # fmt: skip
    grid = [ceil_div(cols, task_cols), ceil_div(rows, task_rows), parts]
    launches = [([task_rows, task_cols], grid)]
    return Form("depthwise.cl", parts, defines, factor_arguments(work), launches)


def cpu_form(plan: Builder, work: Contraction) -> Form:
    """A task for each panel of columns, band of rows and part of the sum."""
    if work.depthwise:
        return _depthwise_form(plan, work)
    planes, rows, cols, depth = work.counts
    units, tuning = plan.bank.units, plan.tuning
    blocks, lanes = tuning.register_blocks, 16
    if work.dtype.itemsize == 8:  # A vector of doubles takes twice the registers.
        narrower = tuple((h, v // 2) for h, v in blocks if v % 2 == 0)
        blocks, lanes = (narrower, 16) if narrower else (blocks, 8)

    def effort(block: tuple[int, int]) -> float:
        """Multiplications, wasted ones included, and loads."""
        height, vectors = block
        tiles = ceil_div(rows, height) * ceil_div(cols, 16 * vectors)
        return tiles * (height * vectors + 0.5 * (height + vectors))

    height, vectors = min(blocks, key=effort)
    deepest, sharing, along_k = tuning.block_depth, 1, False
    if is_widened(work.a.layout.dtype):  # Several panels share the cost of converting A.
        deepest, sharing = min(deepest, _STRIP_DEPTH), max(_STRIP_VECTORS // vectors, 1)
        sharing = sharing if work.gates == 1 else 1
        lengths, (steps,) = collapse(work.depth_shape, work.summed_strides[:1])
        along_k = steps[-1:] == (1,) and lengths[-1] >= 8
    panels = ceil_div(cols, 16 * vectors * sharing)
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
    block_depth = round_up(ceil_div(part_depth, ceil_div(part_depth, deepest)), 16)
    if block_depth < part_depth:
        bands = max(bands, ceil_div(rows, _TASK_ROWS))
    task_rows = round_up(ceil_div(rows, bands), height)
    defines = {
        "ROWS": height, "VECTORS": vectors, "TASK_ROWS": round_up(_TASK_ROWS, height),
        "BLOCK_DEPTH": deepest, "FACTOR_LANES": lanes, "PANELS": sharing, "A_ALONG_K": along_k,
    }  # fmt: skip
    grid = [panels, ceil_div(rows, task_rows), planes * parts]
    launches = [([task_rows, block_depth], grid)]
    return Form("contraction.cl", parts, defines, factor_arguments(work), launches)
