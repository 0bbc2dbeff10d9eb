"""Cholesky factors."""

from ...._core import Cholesky, Substitute, position, where
from ..._plan import Operand
from ..driver import Builder
from .blocks import Adjoints, half_way, subtract_product
from .launches import Kernel, add_teams, check, strides
from .triangles import add_triangle

_SMALL = 64
_BAND = 256  # Products are wasted above the diagonal, so they span at most so many columns.


def plan_cholesky(plan: Builder, op: Cholesky) -> None:
    """In the output, band by band. Each is first updated with all the columns to its left."""
    a, out = plan.inputs[0], plan.outputs[0]
    matrices, n, _ = a.layout.shape
    if n <= _SMALL:
        return _add_whole(plan, op, a, out)
    plan.compute(lambda x: where(position(1) >= position(2), x, 0), [a], [out])
    adjoint = Adjoints(plan, a, matrices * min(n, _BAND) * n)

    def update(known: slice, columns: slice) -> None:
        below, beside = slice(columns.start, None), adjoint(out.sliced(columns, known))
        subtract_product(plan, out.sliced(below, columns), out.sliced(below, known), beside)

    def factor(start: int, stop: int, band_stop: int) -> None:
        if stop - start <= _SMALL:
            own = slice(start, stop)
            corner, rest = out.sliced(own, own), out.sliced(slice(stop, None), own).swapped()
            _add_whole(plan, op, corner, out.sliced(own, slice(start, band_stop)))
            return add_triangle(plan, Substitute(True, False, ""), corner, rest, rest, True)
        middle = half_way(start, stop, _SMALL)
        factor(start, middle, band_stop)
        update(slice(start, middle), slice(middle, stop))
        return factor(middle, stop, band_stop)

    for start in range(0, n, _BAND):
        stop = min(start + _BAND, n)
        update(slice(0, start), slice(start, stop))
        factor(start, stop, stop)
    return None


def _add_whole(plan: Builder, op: Cholesky, a: Operand, out: Operand) -> None:
    matrices, n, width = out.layout.shape
    fixed = [*check(plan, op.message), *strides(a, out), n, width]
    add_teams(plan, Kernel("cholesky", "cholesky", [a], [out], fixed, matrices, n**3), n, n, n)
