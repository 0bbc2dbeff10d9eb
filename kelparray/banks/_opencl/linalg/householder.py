"""QR factors."""

from ...._core import QR, Symbol, position, reshaped, where
from ..._decompose import identity
from ..._plan import Operand
from ..driver import Builder
from .blocks import Adjoints, multiply, subtract_product, working_matrices
from .launches import Kernel, add_teams, strides

_PANEL = 32
_SMALL_COLUMNS, _SMALL_CELLS = 64, 2**16
_CHUNK_ROWS = 512
_ALL = slice(None)


def plan_qr(plan: Builder, op: QR) -> None:
    """One launch for small matrices, chunks of rows for tall ones, and else panels of columns."""
    a, r, q = plan.inputs[0], plan.outputs[0], plan.outputs[1] if op.with_q else None
    _, rows, columns = a.layout.shape
    extras, chunk = q.layout.shape[-1] if q else 0, max(_CHUNK_ROWS, 8 * columns)
    if rows >= 3 * chunk and r.layout.shape[1] == columns:
        _by_chunks(plan, op, chunk)
    elif min(rows, columns) <= _SMALL_COLUMNS and rows * (columns + extras) <= _SMALL_CELLS:
        _add_sheet(plan, a, r, q, False)
    else:
        _by_panels(plan, a, r, q)


def _add_sheet(plan: Builder, a: Operand, r: Operand, q: Operand | None, panel: bool) -> None:
    matrices, rows, columns = a.layout.shape
    extras, second = q.layout.shape[-1] if q else 0, q or r
    fixed = [*strides(a, r, second), rows, columns, r.layout.shape[1], extras, int(panel)]
    reads, writes = ([], [a, r, second]) if panel else ([a], [r, second])
    work = 2 * rows * min(rows, columns) * (columns + extras)
    kernel = Kernel("householder", "householder", reads, writes, fixed, matrices, work)
    add_teams(plan, kernel, rows, columns + 2 + extras, _PANEL)


def _by_panels(plan: Builder, given: Operand, r: Operand, q: Operand | None) -> None:
    """Each panel's reflections are I - W V^H, and so are applied by two products."""
    (matrices, rows, columns), dtype = given.layout.shape, given.layout.dtype
    steps = min(rows, columns)
    a = plan.copy(given, working_matrices(plan, given, rows, columns))
    ws = working_matrices(plan, given, rows, steps if q else _PANEL)
    sums = plan.temporary(dtype, (matrices, _PANEL, max(columns, q.layout.shape[-1] if q else 0)))
    adjoint = Adjoints(plan, a, matrices * rows * _PANEL)

    def reflect(x: Operand, first: Operand, second: Operand) -> None:
        """x -= second @ first^H @ x"""
        along = sums.sliced(slice(first.layout.shape[-1]), slice(x.layout.shape[-1]))
        subtract_product(plan, x, second, multiply(plan, adjoint(first), x, along))

    panels = []
    for start in range(0, steps, _PANEL):
        stop = min(start + _PANEL, steps)
        own, below = slice(start, stop), slice(start, None)
        v, w = a.sliced(below, own), ws.sliced(below, own if q else slice(stop - start))
        _add_sheet(plan, v, r.sliced(own, own), w, True)
        reflect(a.sliced(below, slice(stop, None)), w, v)
        panels.append((below, v, w))

    def triangle(rest: Symbol, corner: Symbol, steps: Symbol) -> Symbol:
        i, j = position(1), position(2)
        return where(j < i, 0, where((j // _PANEL == i // _PANEL) & (j < steps), corner, rest))

    plan.compute(triangle, [a.sliced(slice(r.layout.shape[1]), _ALL), r], [r], steps)
    if q:
        plan.compute(identity, [], [q])
        for below, v, w in reversed(panels):
            reflect(q.sliced(below, below), v, w)


def _by_chunks(plan: Builder, op: QR, chunk: int) -> None:
    """Factor the chunks side by side, and then the first rows above a stack of their Rs.

    No chunk has any of the first `columns` rows, so the signs come out as they would in one piece.
    """
    a = plan.inputs[0]
    (matrices, rows, columns), dtype = a.layout.shape, a.layout.dtype
    count = (rows - columns) // chunk
    head, tail = (slice(rows - count * chunk), _ALL), (slice(rows - count * chunk, None), _ALL)
    head_rows, each = rows - count * chunk, matrices * count

    def stacks(x: Operand, height: int) -> Operand:
        return x.reshaped((matrices, count, height, columns))

    rest = a.sliced(*tail)
    if reshaped(rest.layout, (each, chunk, columns)) is None:
        rest = plan.copy(rest, plan.temporary(dtype, rest.layout.shape))
    heights = (columns, chunk)[: 1 + op.with_q]
    factors = [plan.temporary(dtype, (each, height, columns)) for height in heights]
    plan.run(op, [rest.reshaped((each, chunk, columns))], factors)

    shape, under = (matrices, head_rows + count * columns, columns), (slice(head_rows, None), _ALL)
    short = plan.temporary(dtype, shape)
    plan.copy(a.sliced(*head), short.sliced(*head))
    plan.copy(stacks(factors[0], columns), stacks(short.sliced(*under), columns))
    if not op.with_q:
        return plan.run(op, [short], plan.outputs)
    (r, q), short_q = plan.outputs, plan.temporary(dtype, shape)
    plan.run(op, [short], [r, short_q])
    plan.copy(short_q.sliced(*head), q.sliced(*head))
    weights = stacks(short_q.sliced(*under), columns)
    multiply(plan, stacks(factors[1], chunk), weights, stacks(q.sliced(*tail), chunk))
    return None
