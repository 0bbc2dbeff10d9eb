"""Up to four rows times a matrix whose columns are contiguous, as in a language model's step."""

from ...._core import FLOAT32
from ..driver import Builder, ceil_div, power_of_two, round_up
from .contraction_gpu import a_run, cores_of
from .kernel import Form, factor_arguments
from .work import Contraction

MOST_ROWS = 4
_ROOM = 2**16  # The floats of A that a cpu task keeps.
_DEEPEST = 2**15  # Each lane adds its terms in sequence, so this bounds the rounding error.
_SHALLOWEST, _FEWEST_COLS = 128, 64
_TASK_PRODUCTS = 2**16
_AHEAD = 2048  # How many bytes early each stream is asked for.
_BUSY_ITEMS = 512  # For each core.
_LONGEST_RUN = 8  # Blocks for one work-item, each of which waits for memory.


def suits_few_rows(plan: Builder, work: Contraction) -> bool:
    """Whether `few_rows_form` can take the product, and should."""
    _, rows, cols, depth = work.counts
    is_matrix = work.rows == len(work.depth_shape) == work.gates == 1
    if not is_matrix or rows > MOST_ROWS or work.b.layout.strides[-2] != 1:
        return False
    if plan.family == "gpu":  # A reduction reads any other matrix at full speed.
        return bool(work.coded and work.b.layout.aligned) and _group(plan, rows) >= 4
    large = depth >= _SHALLOWEST and cols >= _FEWEST_COLS and not work.chained
    fits = depth <= _DEEPEST and rows * round_up(depth, 16) <= _ROOM
    return work.dtype == FLOAT32 and fits and bool(large or work.coded)


def _group(plan: Builder, rows: int) -> int:
    return plan.group_size(plan.tuning.reduce_group // 2, 16 * rows)


def few_rows_form(plan: Builder, work: Contraction) -> Form:
    """A cpu task for each stretch of columns, or a gpu team for each four."""
    planes, rows, cols, depth = work.counts
    if plan.family == "cpu":
        units, streams = plan.bank.units, 4 if rows == 1 else 2
        wanted = min(planes * cols * depth // _TASK_PRODUCTS, units)
        each = round_up(ceil_div(cols, streams * ceil_div(max(wanted, 1), planes)), 16)
        wide = any(vectors > 1 for _, vectors in plan.tuning.register_blocks)
        defines = {
            "ROWS": rows, "STREAMS": streams, "ROOM": _ROOM, "FACTOR_LANES": 16 if wide else 8,
            "AHEAD": _AHEAD,
        }  # fmt: skip
        launches = [([each], [ceil_div(cols, streams * each), 1, planes])]
        return Form("few_rows.cl", 1, defines, factor_arguments(work), launches)
    group, teams, blocks = _group(plan, rows), ceil_div(cols, 4), ceil_div(depth, 32)
    sharers = max(ceil_div(blocks, _LONGEST_RUN), _BUSY_ITEMS * cores_of(plan) // (4 * teams))
    team = min(4 * power_of_two(min(sharers, blocks)), group)
    defines = {"ROWS": rows, "A_RUN": a_run(work, work.depth_axes)}
    launches = [([team], [ceil_div(teams * team, group)])]
    return Form("few_rows.cl", 1, defines, factor_arguments(work), launches, group)
