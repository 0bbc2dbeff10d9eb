"""Jacobi's rotations, for eigenvalues and singular values."""

import math

import numpy as np

from ...._core import INT32, Map, Rotations, constant
from ..driver import Builder, ceil_div
from .launches import Kernel, add_teams, check

_SWEEPS = 40  # Twice what most matrices need. The launches for the rest find nothing to do.
_ONE_TEAM = 64  # Columns.
_BLOCK = {"cpu": 32, "gpu": 16}
_MOST_BLOCKS = 32


def plan_rotations(plan: Builder, op: Rotations) -> None:
    """One launch if a team can have all the columns, else one for each meeting of blocks."""
    a = plan.outputs[0]
    matrices, columns, sets, rows = a.layout.shape
    apart, column_step, set_step, step = a.layout.strides
    wanted = max(_BLOCK[plan.family], ceil_div(columns, _MOST_BLOCKS))
    blocks = 2 if columns <= _ONE_TEAM else 2 * ceil_div(columns, 2 * wanted)
    block = ceil_div(columns, blocks)
    unsettled = plan.temporary(INT32, (matrices * _SWEEPS if blocks > 2 else 1,))
    if blocks > 2:
        plan.run(Map((constant(0, INT32),)), [], [unsettled])
        launches = [(m, sweep, sweep + 1) for sweep in range(_SWEEPS) for m in range(blocks - 1)]
    else:
        launches = [(0, 0, _SWEEPS)]
    limits = np.finfo(a.layout.dtype)
    tolerance = limits.dtype.type((4 + math.sqrt(rows)) * limits.eps)
    fixed = [*check(plan, op.message), apart, column_step, step, tolerance]
    fixed += [limits.dtype.type(op.negligible), set_step, sets, rows]
    fixed += [columns, int(op.hermitian), block, blocks]
    work = 20 * block * block * rows * (1 if blocks > 2 else 10)
    for launch in launches:
        kernel = Kernel(
            "jacobi", "jacobi", [], [a, unsettled], [*fixed, *launch],
            matrices * blocks // 2, work, {"SWEEPS": _SWEEPS},
        )  # fmt: skip
        add_teams(plan, kernel, rows, 2 * block * sets, block + 1)
