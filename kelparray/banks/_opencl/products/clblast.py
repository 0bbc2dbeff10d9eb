"""Matrix products by CLBlast, for the shapes where the tuner found it faster than our kernel."""

from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from ...._core import FLOAT32, DeviceError, Layout, require, state
from ..._bank import Buffer
from ..._plan import Operand, Plan
from ..driver import Builder, check_process, span

if TYPE_CHECKING:
    from ..bank import OpenCLBank

_REACH = 2**31  # CLBlast's kernels index a buffer with ints.
_BAND = 128  # Rows; a multiple of its tiles' heights.


@cache
def library() -> ModuleType | None:
    """pyclblast, if it is installed."""
    try:
        return require("pyclblast", "clblast")
    except ImportError:
        return None


def _matrix(layout: Layout) -> tuple[int, bool] | None:
    """The leading dimension and whether it is transposed; None if BLAS cannot describe it."""
    (rows, cols), (down, across) = layout.shape, layout.strides
    if across == 1 and down >= cols:
        return down, False
    if down == 1 and across >= rows:
        return across, True
    return None


def takes(a: Layout, b: Layout) -> bool:
    """Whether CLBlast is there, and can multiply these as they lie."""
    if {a.dtype, b.dtype} != {FLOAT32} or (a.ndim, b.ndim) != (2, 2) or library() is None:
        return False
    small = max(a.high, b.high, a.shape[0] * b.shape[1]) < _REACH // 2
    return small and _matrix(a) is not None and _matrix(b) is not None


def can_write(out: Layout) -> bool:
    """Whether a product can go straight into this layout."""
    form = _matrix(out)
    return out.dtype == FLOAT32 and out.high < _REACH // 2 and form is not None and not form[1]


def add_product(plan: Builder, a: Operand, b: Operand, out: Operand) -> None:
    """Append `out = a @ b`, in bands of rows if it is long."""
    rows, (depth, cols) = a.layout.shape[0], b.layout.shape
    forms = [_matrix(x.layout) or (0, False) for x in (a, b, out)]
    bands = plan.spans(-(-rows // _BAND), _BAND * depth * cols, plan.tuning.launch_products)
    for first, stop in bands:
        top, height = first * _BAND, min(stop * _BAND, rows) - first * _BAND
        left, target = (
            x.view((height, x.layout.shape[1]), x.layout.strides, top * x.layout.strides[0])
            for x in (a, out)
        )
        operands = [left, b, target]
        plan.add(Gemm(plan.bank, [x.layout for x in operands], forms), operands)


class Gemm(Plan):
    """One call of CLBlast, on the bank's own queue and buffers."""

    def __init__(
        self, bank: "OpenCLBank", layouts: Sequence[Layout], forms: Sequence[tuple[int, bool]]
    ) -> None:
        self._bank, self._layouts, self._forms = bank, layouts, forms

    def launch(
        self, buffers: Sequence[Buffer], offsets: Sequence[int], scalars: Sequence[Any]
    ) -> None:
        """Enqueue the product."""
        bank = self._bank
        check_process()
        if any(o + x.high >= _REACH for o, x in zip(offsets, self._layouts, strict=True)):
            raise DeviceError(
                "CLBlast cannot reach a matrix that lies over 8 GiB into its array. Multiply a "
                ".copy(), or stop using CLBlast with `python -m kelparray tune --reset`."
            )
        with bank.driver_errors():
            try:
                before, event = self._enqueue(buffers, offsets)
            except RuntimeError:
                bank.pool.make_room()  # CLBlast allocates scratch memory of its own.
                try:
                    before, event = self._enqueue(buffers, offsets)
                except RuntimeError as error:
                    raise DeviceError(
                        f"CLBlast failed on {bank.name} ({error}). Stop using it with "
                        "`python -m kelparray tune --reset`."
                    ) from None
            buffers[2].event = event
            if state.profiler is not None:
                state.profiler.kernel(bank, "CLBlast gemm", lambda: _span(bank, before, event))
            bank.submit()

    def _enqueue(self, buffers: Sequence[Buffer], offsets: Sequence[int]) -> tuple[Any, Any]:
        from pyopencl.array import Array

        queues, blas = self._bank.queues, library()
        assert blas is not None
        (rows, depth), cols = self._layouts[0].shape, self._layouts[1].shape[1]
        (a_ld, a_transposed), (b_ld, b_transposed), (c_ld, _) = self._forms
        with queues.lock:
            queue = queues.compute
            arrays = [Array(queue, (1, 1), FLOAT32, data=buffer.memory) for buffer in buffers]
            before = cl.enqueue_marker(queue) if state.profiler is not None else None
            queues.last = blas.gemm(
                queue, rows, cols, depth, *arrays, a_ld=a_ld, b_ld=b_ld, c_ld=c_ld,
                a_transp=a_transposed, b_transp=b_transposed,
                a_offset=offsets[0], b_offset=offsets[1], c_offset=offsets[2],
            )  # fmt: skip
            queues.pending.append(queues.last)
            return before, queues.last


def _span(bank: "OpenCLBank", before: cl.Event, last: cl.Event) -> tuple[int, int] | None:
    """CLBlast may run several kernels, and gives the event of the last alone."""
    marker, own = span(bank, before), span(bank, last)
    return own and marker and (min(marker[1] or own[0], own[0]), own[1])
