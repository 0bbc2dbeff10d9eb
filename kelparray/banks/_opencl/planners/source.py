"""Planning a kernel that the user wrote."""

from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from ...._core import Source
from ..._bank import Buffer
from ..driver import Builder, Launch, Recipe


class _SourceLaunch(Launch):
    """Its parameters are the user's own, in the user's order."""

    def __init__(self, plan: Builder, op: Source) -> None:
        writes = range(len(plan.inputs), len(plan.inputs) + len(plan.outputs))
        super().__init__(plan.bank, Recipe(op.text, op.name, 0, writes, (), (), op.grid, op.group))
        self._local_bytes = op.local_bytes
        self._where = {
            role: [index for index, given in enumerate(op.roles) if given == role]
            for role in ("input", "output", "scalar", "local")
        }

    def _use(self, kernel: cl.Kernel) -> None:
        super()._use(kernel)
        for index, nbytes in zip(self._where["local"], self._local_bytes, strict=True):
            kernel.set_arg(index, cl.LocalMemory(nbytes))

    def bind(
        self, buffers: Sequence[Buffer], offsets: Sequence[int], scalars: Sequence[Any]
    ) -> None:
        for index, buffer in zip(
            self._where["input"] + self._where["output"], buffers, strict=True
        ):
            self.kernel.set_arg(index, buffer.memory)
        for index, value in zip(self._where["scalar"], scalars, strict=True):
            self._set_number(index, value)


def plan_source(plan: Builder, op: Source) -> None:
    """The one launch."""
    plan.add(_SourceLaunch(plan, op), [*plan.inputs, *plan.outputs])
