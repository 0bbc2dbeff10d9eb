"""Planning the indexing and decoding of JPEG files."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...._core import INT32, UINT8, jpeg
from ..._plan import Operand
from ..driver import Builder, ceil_div

_ENTRY = f"typedef struct {{ int {', '.join(jpeg.Entry._fields)}; }} Entry;"
_JOB_WORDS = 13  # As kernels/jpeg.cl has it.
_CHUNKS = 4  # That one launch of `decode_blocks` reads.
_LOCAL_BYTES = 20 * 1024  # Enough for the tables, and a block for each of 64 work-items.
_OVERREAD = 16  # The bytes that `resize_pixels` may read past an image.
# The time of one byte of coded data in the serial walk, of one segment, and of one byte of
# workspace, each in elements of a map on one compute unit.
_WALKED_BYTE, _SEGMENT, _ROOM_BYTE = 64, 2**13, 2
_WALKS_AT_ONCE = 8  # On one compute unit.


def _shares_tables(plan: Builder) -> bool:
    """Whether a work-group has the Huffman tables in local memory, or each task its own."""
    return plan.family == "gpu" and plan.bank.local_bytes >= _LOCAL_BYTES


def _options(plan: Builder, group: int, **defines: object) -> dict[str, Any]:
    defines["SHARED"] = _shares_tables(plan)
    return {"group": group, "index": np.int32, "prelude": _ENTRY, "defines": defines}


def plan_index_jpeg(plan: Builder, op: jpeg.IndexJpeg) -> None:
    """A work-group walks through each file. Where there may be a watchdog, a stretch at a time."""
    count = plan.outputs[0].layout.size
    writes = [*plan.outputs, plan.temporary(INT32, (count,))]
    options = _options(plan, plan.group_size(32) if _shares_tables(plan) else 1)
    stretch = op.longest
    if plan.family == "gpu":
        stretch = min(stretch, max(plan.tuning.launch_elements // _WALKED_BYTE, 1))
    for done in range(0, op.longest, stretch):
        for first, stop in plan.element_spans(count, stretch * _WALKED_BYTE // _WALKS_AT_ONCE):
            fixed = [first, done, done + stretch]
            plan.kernel(
                "jpeg_index.cl", "index_files", plan.inputs, writes, fixed, [stop - first],
                **options,
            )  # fmt: skip


def plan_decode_jpeg(plan: Builder, op: jpeg.DecodeJpeg) -> None:
    """Lay out the work, and then go from blocks to planes, to colours and to the result's size."""
    (entries, *chunks), out = plan.inputs, plan.outputs[0]
    count, cpu = entries.layout.shape[0], plan.family == "cpu"
    jobs = plan.temporary(INT32, (count + 1, _JOB_WORDS))
    room = plan.temporary(UINT8, (op.room + _OVERREAD,))
    team = plan.group_size(jpeg.SEGMENT_GROUP) if _shares_tables(plan) else 1
    group = 1 if cpu else plan.group_size(128)
    # What a task of each stage takes: segments, bytes of workspace, and pixels of a result.
    segments, nbytes, pixels = (256, 2**16, 2**14) if cpu else (team, 2**13, 512)
    sizes = {"TASK_SEGMENTS": segments, "TASK_BYTES": nbytes, "TASK_PIXELS": pixels}
    options = _options(plan, group, WIDTH=16 if cpu else 4, **sizes)

    def stage(
        file: str, name: str, reads: Sequence[Operand], writes: Sequence[Operand], tasks: int,
        work: int, extra: int = 0, options: dict[str, Any] = options,
    ) -> None:  # fmt: skip
        for first, stop in plan.element_spans(tasks, ceil_div(work, tasks)):
            # Spare tasks come last, so on a CPU each thread takes every so many.
            groups = min(stop - first, plan.bank.units * plan.tuning.tasks_per_unit)
            fixed = [count, op.channels, first, stop, extra]
            plan.kernel(
                file, name, [entries, jobs, *reads], writes, fixed,
                [groups if cpu else stop - first], **options,
            )  # fmt: skip

    file, groups = "jpeg_pixels.cl", [ceil_div(count + 1, group)]
    fixed = [count, op.channels, int(op.crop)]
    plan.kernel(file, "arrange_jobs", [entries], [jobs], fixed, groups, **options)
    tasks = op.segments // min(segments, jpeg.SEGMENT_GROUP)
    for first in range(0, len(chunks), _CHUNKS):
        some = (chunks[first : first + _CHUNKS] * _CHUNKS)[:_CHUNKS]
        stage(
            "jpeg_blocks.cl", "decode_blocks", some, [room], tasks, op.segments * _SEGMENT, first,
            _options(plan, team, TASK_SEGMENTS=segments),
        )  # fmt: skip
    work = op.room * _ROOM_BYTE
    stage(file, "convert_colours", [], [room, out], op.room // nbytes + count, work)
    if op.resizes:
        tasks = out.layout.size // (op.channels * pixels) + count
        stage(file, "resize_pixels", [room], [out], tasks, work + 8 * out.layout.size)
