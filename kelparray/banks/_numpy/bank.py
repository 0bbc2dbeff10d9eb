"""Host memory, and plans that call NumPy."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core import Layout, Operation
from .._bank import Bank, Buffer
from .._plan import Plan
from . import jpeg, numerical, operations
from .operations import Runner

_RUNNERS = operations.RUNNERS | numerical.RUNNERS | jpeg.RUNNERS
_memory_of = operator.attrgetter("memory")


def view_of(memory: np.ndarray, layout: Layout, offset: int) -> np.ndarray:
    """A NumPy view of part of the uint8 vector `memory`."""
    if not layout.size:
        return np.empty(layout.shape, layout.dtype)
    width = layout.dtype.itemsize
    strides = None if layout.contiguous else [stride * width for stride in layout.strides]
    return np.ndarray(layout.shape, layout.dtype, memory, offset * width, strides)


class _NumpyPlan(Plan):
    def __init__(self, run: Runner, inputs: Sequence[Layout], outputs: Sequence[Layout]) -> None:
        # Floating-point warnings are off: no device could give them.
        self._run = np.errstate(all="ignore")(run)
        self._layouts, self._split = (*inputs, *outputs), len(inputs)

    def launch(
        self, buffers: Sequence[Buffer], offsets: Sequence[int], scalars: Sequence[Any]
    ) -> None:
        arrays = list(map(view_of, map(_memory_of, buffers), self._layouts, offsets))
        self._run(arrays[: self._split], arrays[self._split :], scalars)


class NumpyBank(Bank):
    """Computes at once with NumPy, in memory that is a uint8 vector. "cpu" is one of these."""

    description = f"Host memory, NumPy {np.__version__}"

    def __init__(self, **options: Any) -> None:
        """Takes `Bank`'s options. NumPy's allocator is used as it is, unless `recycle` is on."""
        super().__init__(**{"recycle": False, **options})

    def allocate(self, nbytes: int) -> Any:
        """An uninitialised uint8 vector."""
        return np.empty(nbytes, np.uint8)

    def upload(self, buffer: Buffer, start: int, source: np.ndarray) -> None:
        """Copy bytes in."""
        buffer.memory[start : start + len(source)] = source

    def download(self, buffer: Buffer, start: int, out: np.ndarray) -> None:
        """Copy bytes out."""
        out[:] = buffer.memory[start : start + len(out)]

    def prepare(self, op: Operation, inputs: Sequence[Layout], outputs: Sequence[Layout]) -> Plan:
        """A plan that calls NumPy."""
        build = _RUNNERS.get(type(op))
        if build is None:
            return super().prepare(op, inputs, outputs)
        return _NumpyPlan(build(op), inputs, outputs)
