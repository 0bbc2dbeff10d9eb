"""Solvers and factorisations, a column at a time."""

from collections.abc import Callable

import numpy as np

from ..._core import (
    INT64,
    QR,
    Cholesky,
    Determinant,
    Solve,
    Substitute,
    Symbol,
    functions as fn,
    is_complex,
    position,
    where,
)
from .._plan import Composite, Operand

_ALL = slice(None)


def identity() -> Symbol:
    """An element of identity matrices."""
    return position(-2) == position(-1)


def _one(k: int) -> slice:
    return slice(k, k + 1)


def _less_product(x: Symbol, a: Symbol, b: Symbol) -> Symbol:
    return x - a * b


def _substitute(plan: Composite, op: Substitute) -> None:
    def divided(x: Symbol, diagonal: Symbol) -> Symbol:
        return x / fn.checked(diagonal, diagonal != 0, op.message)

    a, x = plan.inputs[0], plan.copy(plan.inputs[1], plan.outputs[0])
    for k in range(a.layout.shape[-1])[:: 1 if op.lower else -1]:
        row, others = x.sliced(_one(k), _ALL), slice(k + 1, None) if op.lower else slice(k)
        if not op.unit:
            plan.compute(divided, [row, a.sliced(_one(k), _one(k))], [row])
        rest = x.sliced(others, _ALL)
        plan.compute(_less_product, [rest, a.sliced(others, _one(k)), row], [rest])


def _upper_triangle(plan: Composite, a: Operand) -> Operand:
    """Gaussian elimination. A row that moves down changes sign, which keeps the determinant."""
    matrices, n, _ = a.layout.shape
    other, chosen = (
        plan.temporary(a.layout.dtype, a.layout.shape),
        plan.temporary(INT64, (matrices, 1, 1)),
    )
    matrix, i, j = map(position, range(3))

    def largest(column: Symbol, k: Symbol) -> Symbol:
        return fn.over("argmax", where(i >= k, abs(column), -1))

    def eliminated(x: Symbol, p: Symbol, k: Symbol) -> Symbol:
        def moved(column: Symbol) -> Symbol:
            return where(i == p, -x.at(matrix, k, column), x.at(matrix, i, column))

        pivot, above = x.at(matrix, p, k), x.at(matrix, p, j)
        below = moved(j) - where(pivot == 0, 0, moved(k) / pivot) * above
        return where(i < k, x, where(i == k, above, below))

    for k in range(n - 1):
        plan.compute(largest, [a.sliced(_one(k))], [chosen], k, over=((matrices, n, 1), (1,)))
        plan.compute(eliminated, [a, chosen], [other], k)
        a, other = other, a
    return a


def _solve(plan: Composite, op: Solve) -> None:
    matrices, n, wanted = plan.outputs[0].layout.shape
    both = plan.temporary(plan.outputs[0].layout.dtype, (matrices, n, n + wanted))
    left, right = slice(n), slice(n, None)
    plan.copy(plan.inputs[0], both.sliced(left))
    if len(plan.inputs) == 1:
        plan.compute(identity, [], [both.sliced(right)])
    else:
        plan.copy(plan.inputs[1], both.sliced(right))
    both = _upper_triangle(plan, both)
    upper = Substitute(False, False, op.message)
    plan.run(upper, [both.sliced(left), both.sliced(right)], plan.outputs)


def _determinant(plan: Composite, op: Determinant) -> None:
    def product(pivot: Symbol) -> Symbol | tuple[Symbol, Symbol]:
        sign, size = fn.over("prod", fn.sign(pivot)), fn.over("sum", fn.log(abs(pivot)))
        return (sign, size) if op.logarithm else sign * fn.exp(size)

    a = plan.inputs[0]
    matrices, n, _ = a.layout.shape
    upper = _upper_triangle(plan, plan.copy(a, plan.temporary(a.layout.dtype, a.layout.shape)))
    pivots = upper.view((matrices, n), (n * n, n + 1))
    plan.compute(product, [pivots], plan.outputs, over=((matrices, n), (1,)))


def _cholesky(plan: Composite, op: Cholesky) -> None:
    def root_of(x: Symbol) -> Symbol:
        return fn.sqrt(fn.checked(real_part(x), ~(real_part(x) <= 0), op.message))

    a, out = plan.inputs[0], plan.outputs[0]
    rest = plan.copy(a, plan.temporary(a.layout.dtype, a.layout.shape))
    plan.compute(lambda: 0, [], [out])
    for k in range(a.layout.shape[-1]):
        own, below = _one(k), slice(k + 1, None)
        root, column, left = out.sliced(own, own), out.sliced(below, own), rest.sliced(below, below)
        plan.compute(root_of, [rest.sliced(own, own)], [root])
        plan.compute(fn.divide, [rest.sliced(below, own), root], [column])
        plan.compute(
            lambda x, a, b: x - a * fn.conjugate(b), [left, column, column.swapped()], [left]
        )


def real_part(x: Symbol) -> Symbol:
    """Of a real or complex number."""
    return fn.real(x) if is_complex(x.dtype) else x


def _qr(plan: Composite, op: QR) -> None:
    given, r = plan.inputs[0], plan.outputs[0]
    (matrices, rows, columns), dtype = given.layout.shape, given.layout.dtype
    steps, real = min(rows, columns), np.finfo(dtype).dtype
    by_columns = 0, 2, 1  # Sums down a column are then along memory, where they are most exact.
    a = plan.copy(given, plan.temporary(dtype, given.layout.shape, by_columns))
    vectors, taus = (plan.temporary(dtype, (matrices, n, steps), by_columns) for n in (rows, 1))
    largest, tail = (plan.temporary(real, (matrices, 1, 1)) for _ in range(2))
    sums = plan.temporary(dtype, (matrices, 1, max(rows, columns)))

    def squares(x: Symbol, largest: Symbol) -> Symbol:
        return fn.over("sum", where((position(1) > 0) & (x != 0), (abs(x) / largest) ** 2, 0))

    def diagonal(first: Symbol, largest: Symbol, tail: Symbol) -> Symbol:
        return -fn.copysign(fn.hypot(abs(first), largest * fn.sqrt(tail)), real_part(first))

    def tau_of(first: Symbol, largest: Symbol, tail: Symbol) -> Symbol:
        needless = (tail == 0) & (first == real_part(first))
        return where(needless, 0, 1 - first / diagonal(first, largest, tail))

    def vector(x: Symbol, first: Symbol, largest: Symbol, tail: Symbol) -> Symbol:
        rest = where(tail == 0, 0, x / (first - diagonal(first, largest, tail)))
        return where(position(1) == 0, 1, rest)

    def reflect(x: Operand, k: int, tau: Callable[[Symbol], Symbol]) -> None:
        v, along = vectors.sliced(slice(k, None), _one(k)), sums.sliced(slice(x.layout.shape[-1]))
        over = x.layout.shape, (1,)
        plan.compute(lambda v, x: fn.over("sum", fn.conjugate(v) * x), [v, x], [along], over=over)
        plan.compute(
            lambda x, v, s, t: x - v * (s * tau(t)), [x, v, along, taus.sliced(_one(k))], [x]
        )

    for k in range(steps):
        own, below = _one(k), slice(k, None)
        column, known = a.sliced(below, own), [a.sliced(own, own), largest, tail]
        over = column.layout.shape, (1,)
        plan.compute(lambda x: fn.over("max", abs(x)), [column], [largest], over=over)
        plan.compute(squares, [column, largest], [tail], over=over)
        plan.compute(tau_of, known, [taus.sliced(own)])
        plan.compute(vector, [column, *known], [vectors.sliced(below, own)])
        reflect(a.sliced(below, below), k, fn.conjugate)

    def upper(x: Symbol) -> Symbol:
        return where(identity(), real_part(x), where(position(2) > position(1), x, 0))

    plan.compute(upper, [a.sliced(slice(r.layout.shape[1]), _ALL)], [r])
    if op.with_q:
        plan.compute(identity, [], plan.outputs[1:])
        for k in reversed(range(steps)):
            reflect(plan.outputs[1].sliced(slice(k, None), slice(k, None)), k, lambda tau: tau)


DECOMPOSITIONS: dict[type, Callable[..., None]] = {
    Cholesky: _cholesky,
    Determinant: _determinant,
    QR: _qr,
    Solve: _solve,
    Substitute: _substitute,
}
