"""Planning the search for one or two places of a sorted order, digit by digit."""

from typing import Any

from ...._core import UINT32, UINT64, Select, is_complex
from ..codegen import contiguous
from ..driver import Builder, ceil_div, round_up
from .map import task_count, zeroed
from .sort import key_types

_DIGIT_BITS = 11
_SHORTEST = 2**14  # A shorter row has too few elements for each count.
_GROUPS_PER_UNIT = 6


def plan_select(plan: Builder, op: Select) -> Any:
    """A count and a choice for each digit."""
    layout, ranks = plan.inputs[0].layout, len(op.ranks)
    length, rows, dtype = layout.shape[-1], layout.size // layout.shape[-1], layout.dtype
    cramped = plan.family == "gpu" and plan.bank.local_bytes <= ranks * 4 << _DIGIT_BITS
    if ranks > 2 or is_complex(dtype) or not _SHORTEST <= length < 2**31 or cramped:
        return NotImplemented
    source, given = contiguous(plan, plan.inputs[0]), plan.outputs[0]
    out = given if given.layout.contiguous else plan.temporary(dtype, given.layout.shape)
    if plan.family == "cpu":
        group, jobs = 1, task_count(plan, layout.size // 4)
    else:
        group, jobs = plan.group_size(256), _GROUPS_PER_UNIT * plan.bank.units
    segment = round_up(ceil_div(length, ceil_div(jobs, rows)), 4096)
    segment = min(segment, round_up(plan.tuning.launch_elements, 4096))
    segments, bits = ceil_div(length, segment), 8 * dtype.itemsize
    types, defines = key_types(dtype)
    options: dict[str, Any] = {
        "group": group,
        "index": plan.index_type([source]),
        "defines": defines | {"POSITIONS": False, "RANKS": ranks, "DIGIT_BITS": _DIGIT_BITS},
        "prelude": types,
    }
    file, tops = f"{plan.family}/select.cl", range(bits, 0, -_DIGIT_BITS)
    each = rows * ranks << _DIGIT_BITS
    tables = zeroed(plan, UINT32, len(tops) * each)
    found, better = (plan.temporary(UINT64, (rows, ranks, 2)) for _ in range(2))
    for done, known in enumerate(tops):
        counts, shift = tables.view((each,), (1,), done * each), max(known - _DIGIT_BITS, 0)
        for first, stop in plan.element_spans(rows * segments, segment):
            fixed = [length, shift, known, segment, segments, first]
            plan.kernel(
                file, "count_digits", [source, found], [counts], fixed, [stop - first], **options
            )
        fixed = [shift, known, op.ranks[0], op.ranks[-1]]
        plan.kernel(
            "select.cl",
            "choose_digit",
            [counts, found],
            [better, out],
            fixed,
            [rows * ranks],
            **options,
        )
        found, better = better, found
    if out is not given:
        plan.copy(out, given)
    return None
