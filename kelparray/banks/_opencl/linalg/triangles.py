"""Triangular solves."""

from ...._core import Substitute
from ..._plan import Operand
from ..driver import Builder, ceil_div
from .blocks import half_way, subtract_product
from .launches import Kernel, add_lanes, check, lanes_of, strides

_MOST_ROWS = 64
_BACKWARDS, _ALL = slice(None, None, -1), slice(None)


def plan_substitute(plan: Builder, op: Substitute) -> None:
    """One launch for a small triangle."""
    (a, b), x = plan.inputs, plan.outputs[0]
    if a.layout.shape[-1] <= _MOST_ROWS:
        return add_triangle(plan, op, a, b, x)
    return substitute(plan, op, a, plan.copy(b, x))


def substitute(plan: Builder, op: Substitute, a: Operand, x: Operand) -> None:
    """Solve in place: one half, then what it adds to the other, and then that."""
    n = a.layout.shape[-1]
    if n <= _MOST_ROWS:
        return add_triangle(plan, op, a, x, x)
    middle = half_way(0, n, _MOST_ROWS)
    first, second = (slice(middle), slice(middle, None))[:: 1 if op.lower else -1]
    substitute(plan, op, a.sliced(first, first), x.sliced(first, _ALL))
    subtract_product(plan, x.sliced(second, _ALL), a.sliced(second, first), x.sliced(first, _ALL))
    return substitute(plan, op, a.sliced(second, second), x.sliced(second, _ALL))


def add_triangle(
    plan: Builder, op: Substitute, a: Operand, b: Operand, x: Operand, conjugate: bool = False
) -> None:
    """The kernel. An upper triangle is a lower one, read backwards."""
    if not op.lower:
        a = a.sliced(_BACKWARDS, _BACKWARDS)
        b, x = (y.sliced(_BACKWARDS, _ALL) for y in (b, x))
    matrices, n, columns = x.layout.shape
    fixed = [
        *check(plan, op.message),
        *strides(a, b, x),
        n,
        columns,
        int(op.unit),
        1 - 2 * conjugate,
    ]
    if jobs := matrices * ceil_div(columns, lanes_of(plan)):
        work, defines = n * n * lanes_of(plan), {"MOST_ROWS": _MOST_ROWS}
        add_lanes(plan, Kernel("substitute", "substitute", [a, b], [x], fixed, jobs, work, defines))
