"""The gpu family's scatters with repeated indices, where integer atomics spare them a sort."""

from typing import Any

import numpy as np

from ...._core import UINT32, computed_as, is_float, is_integer
from ..._plan import Operand
from ..driver import Builder, ceil_div, magic_of, power_of_two
from .map import grid_groups, zeroed
from .scatter_table import Table, options_for

_FILE = "gpu/scatter_atomic.cl"
_KINDS = ("INTEGERS", "ENTRIES", "SCALES", "FIXED")
_LOCAL_BYTES = 2**14
_GROUPS_PER_UNIT = 6  # Each adds its local bins to the global ones, so there are no more than fit.
_SORTED_AT_ONCE = 1024  # So few entries are sorted in one launch.
_WIDEST_ROW = 16  # A sort's cost is spread over the values of a wider one.
_PLACES_PER_VALUE = 4  # With more, clearing and reading the places costs more than sorting.


def _options(plan: Builder, table: Table, kind: str, words: int, bins: int) -> dict[str, Any]:
    dtype = computed_as(table.values.layout.dtype)
    defines = {name: name == kind for name in _KINDS} | {
        "WORDS": words, "BINS": bins, "ONE_COLUMN": table.out.layout.shape[1] == 1,
        "FRACTION_BITS": np.finfo(dtype).nmant if is_float(dtype) else 0,
    }  # fmt: skip
    options = options_for(plan, table, kind in ("SCALES", "FIXED"), **defines)
    reach = words * max(table.out.layout.size, table.out.layout.high - table.out.layout.low)
    return options | {"index": plan.index_type(table.operands, table.values.layout.size, reach)}


def _deposit(
    plan: Builder, table: Table, kind: str, words: int, scales: Operand | None = None, room: int = 0
) -> dict[str, Any]:
    """Add the launches that bring every value to its place in `table.out`; give their options."""
    size, places = table.values.layout.size, table.out.layout.size
    most = _GROUPS_PER_UNIT * plan.bank.units
    bins = max(power_of_two(places), 256)
    if 4 * words * bins > min(_LOCAL_BYTES, plan.bank.local_bytes) or size < 16 * places:
        bins = 0
    options, cols = _options(plan, table, kind, words, bins), table.out.layout.shape[1]
    reads = [table.index_vector, table.values, scales or table.index_vector]
    for first, stop in plan.element_spans(size, 4):
        wanted = ceil_div(stop - first, max(options["group"], 8 * places * bool(bins)))
        groups = min(wanted, most) if bins else grid_groups(plan, wanted)
        fixed = [*table.checks(plan), *table.sizes, room, magic_of(cols), first, stop]
        plan.kernel(_FILE, "scatter_atomic", reads, [table.out], fixed, [groups], **options)
    return options


def add_by_atomics(plan: Builder, table: Table) -> bool:
    """Add the kernels for a scatter that adds, if this way suits it, and say whether it does."""
    (entries, cols), (rows, _) = table.values.layout.shape, table.out.layout.shape
    dtype, places = table.out.layout.dtype, rows * cols
    if is_integer(dtype) and dtype.itemsize >= 4:
        _deposit(plan, table, "INTEGERS", dtype.itemsize // 4)
        return True
    dense = cols <= _WIDEST_ROW and rows <= _PLACES_PER_VALUE * entries
    if not (is_float(dtype) and dense and _SORTED_AT_ONCE < entries < 2**31):
        return False
    words, digits = 3 + (dtype.itemsize == 8), np.finfo(computed_as(dtype)).nmant + 1
    room = 32 * words - 1 - entries.bit_length() - digits
    cleared = zeroed(plan, UINT32, (words + 1) * places)
    scales = cleared.view((rows, cols), (cols, 1), words * places)
    # The kernels count `words` for each step of these strides.
    sums = cleared.view((rows, cols), (cols, 1))
    _deposit(plan, table._replace(out=scales), "SCALES", 1)
    options = _deposit(plan, table._replace(out=sums), "FIXED", words, scales, room)
    options["index"] = plan.index_type(table.operands, entries * cols, words * places)
    for first, stop in plan.element_spans(places, 4):
        fixed, groups = [*table.sizes, room, first, stop], ceil_div(stop - first, options["group"])
        plan.kernel(
            _FILE, "add_sums", [sums, scales], [table.out], fixed, [grid_groups(plan, groups)],
            **options,
        )  # fmt: skip
    return True


def last_entries(plan: Builder, table: Table) -> Operand | None:
    """For each row, one more than the number of its last entry; None if a sort suits better."""
    entries, rows = table.values.layout.shape[0], table.out.layout.shape[0]
    if not _SORTED_AT_ONCE < entries < 2**31 or rows > 4 * _PLACES_PER_VALUE * entries:
        return None
    last = zeroed(plan, UINT32, rows)
    values = table.values.view((entries, 1), (0, 0))
    _deposit(plan, table._replace(values=values, out=last.view((rows, 1), (1, 0))), "ENTRIES", 1)
    return last
