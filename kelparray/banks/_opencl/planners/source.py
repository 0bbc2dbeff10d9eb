"""Planning a kernel that the user wrote."""

from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from ...._core import Source
from ..._bank import Buffer
from ..driver import Builder, Launch


class _SourceLaunch(Launch):
    """Its parameters are the user's own, in the user's order."""

    def __init__(self, plan: Builder, op: Source) -> None:
        program = plan.bank.programs.get(op.text)
        super().__init__(plan.bank, program, op.name, (0, 0), (), (), op.grid, op.group)
        self.reads = len(plan.inputs)
        self._where = {
            role: [index for index, given in enumerate(op.roles) if given == role]
            for role in ("input", "output", "scalar", "local")
        }
        for index, nbytes in zip(self._where["local"], op.local_bytes, strict=True):
            self.kernel.set_arg(index, cl.LocalMemory(nbytes))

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
