"""Solving, inverting and determinants, by LU factors with row exchanges."""

from ...._core import Determinant, Solve, Substitute, is_complex
from ..._decompose import identity
from ..._plan import Operand
from ..driver import Builder
from .blocks import half_way, subtract_product, working_matrices
from .launches import Kernel, add_kernel, add_lanes, add_teams, check, strides
from .triangles import substitute

_TINY = 8
_SMALL, _SMALL_COLUMNS = 64, 256
_PANEL = {"cpu": 16, "gpu": 32}
_ALL = slice(None)


def plan_solve(plan: Builder, op: Solve) -> None:
    """The right side is factored along with the matrix, which leaves one triangle to solve."""
    a, x = plan.inputs[0], plan.outputs[0]
    _, n, wanted = x.layout.shape
    if n <= _SMALL and wanted <= _SMALL_COLUMNS:
        return _add_whole(
            plan, op.message, wanted, [0, x.layout.strides[0], 0, *x.layout.strides[1:]]
        )
    both = working_matrices(plan, a, n, n + wanted)
    left, right = both.sliced(slice(n)), both.sliced(slice(n, None))
    plan.copy(a, left)
    if len(plan.inputs) == 1:
        plan.compute(identity, [], [right])
    else:
        plan.copy(plan.inputs[1], right)
    _factor(plan, both, op.message)
    substitute(plan, Substitute(True, True, ""), left, plan.copy(right, x))
    return substitute(plan, Substitute(False, False, ""), left, x)


def plan_determinant(plan: Builder, op: Determinant) -> None:
    """The product of the pivots."""
    a, first, second = plan.inputs[0], plan.outputs[0], plan.outputs[-1]
    matrices, n, _ = a.layout.shape
    sizes = [int(op.logarithm), *strides(first, second)]
    if n <= _SMALL:
        return _add_whole(plan, "", 0, [*sizes, 0, 0])
    pivots = _factor(plan, plan.copy(a, working_matrices(plan, a, n, n)), "")
    fixed = [*sizes, *strides(pivots), n]
    kernel = Kernel("determinant", "multiply_pivots", [pivots], [first, second], fixed, matrices, n)
    return add_kernel(plan, kernel, [], matrices, 1, 1)


def _add_whole(plan: Builder, message: str, wanted: int, result_sizes: list[int]) -> None:
    """One launch for it all."""
    a, b = plan.inputs[0], plan.inputs[-1]
    matrices, n, _ = a.layout.shape
    fixed = [
        *check(plan, message),
        *result_sizes,
        *strides(a, b),
        n,
        wanted,
        int(len(plan.inputs) == 1),
    ]
    writes, work = [plan.outputs[0], plan.outputs[-1]], n * n * (n + wanted)
    kernel = Kernel(
        "eliminate", "eliminate", [a, b], writes, fixed, matrices, work, {"PANEL": False}
    )
    if plan.family == "cpu":
        tiny, defines = max(n, wanted) <= _TINY, {"MOST_ROWS": _TINY, "MOST_COLUMNS": 2 * _TINY}
    else:
        tiny = n <= _TINY and n * (n + wanted) * (1 + is_complex(a.layout.dtype)) <= 2 * _TINY**2
        defines = {"MOST_ROWS": n, "MOST_COLUMNS": n + wanted, "N": n, "WANTED": wanted}
    if tiny:
        name = "eliminate_tiny"
        return add_lanes(plan, kernel._replace(file=name, name=name, defines=defines), 16)
    return add_teams(plan, kernel, n, n + wanted, n)


def _factor(plan: Builder, a: Operand, message: str) -> Operand:
    """Overwrite the square part of `a` with its factors, and give the signed pivots.

    Any further columns only have their rows exchanged.
    """
    matrices, n, width = a.layout.shape
    pivots, panel = plan.temporary(a.layout.dtype, (matrices, 1, n)), _PANEL[plan.family]

    def factor(start: int, stop: int) -> None:
        if stop - start <= panel:
            rest, own = a.sliced(slice(start, None), _ALL), pivots.sliced(slice(start, stop))
            rows, columns = n - start, stop - start
            fixed = [*check(plan, message), *strides(rest, own), rows, start, columns, width]
            work, defines = columns * (rows * columns + width), {"PANEL": True}
            kernel = Kernel(
                "eliminate", "eliminate_panel", [], [rest, own], fixed, matrices, work, defines
            )
            return add_teams(plan, kernel, n, panel, 1)
        middle = half_way(start, stop, panel)
        first, second, below = slice(start, middle), slice(middle, stop), slice(middle, None)
        factor(start, middle)
        substitute(
            plan, Substitute(True, True, ""), a.sliced(first, first), a.sliced(first, second)
        )
        subtract_product(
            plan, a.sliced(below, second), a.sliced(below, first), a.sliced(first, second)
        )
        return factor(middle, stop)

    factor(0, n)
    return pivots
