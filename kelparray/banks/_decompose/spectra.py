"""Eigenvalues and singular values by Jacobi's rotations, and those as maps and reductions."""

import math
from collections.abc import Callable

import numpy as np

from ..._core import (
    INT64,
    QR,
    SVD,
    DType,
    Eigh,
    Matmul,
    Rotations,
    Sort,
    Symbol,
    functions as fn,
    position,
    result_of,
    where,
)
from .._plan import Composite, Operand
from .factorisations import identity, real_part

_MATRIX, _I, _J = map(position, range(3))
_RESOLVED_BITS = 70  # A singular value further below the largest is only known to be so small.


def _columns(plan: Composite, like: Operand, sets: int) -> tuple[Operand, list[Operand]]:
    """The output for Rotations, and each set of its vectors as rows. V starts as the identity."""
    matrices, _, n = like.layout.shape
    columns = plan.temporary(like.layout.dtype, (matrices, n, sets, n))
    each = [columns.view((matrices, n, n), (n * sets * n, sets * n, 1), k * n) for k in range(sets)]
    if sets == 2:
        plan.compute(identity, [], each[1:])
    return columns, each


def _usual_exponent(dtype: DType) -> int:
    """Doubles have room to spare, and a lower one can be reached from the smallest of them."""
    return 42 if np.finfo(dtype).bits == 32 else 8


def _scales(plan: Composite, x: Operand, element: Callable[[Symbol], Symbol]) -> Operand:
    """For each matrix, a power of two that leaves its squares far from underflow and overflow."""
    limits = np.finfo(x.layout.dtype)

    def scale(x: Symbol) -> Symbol:
        largest = fn.over("max", abs(element(x)))
        exponent = _usual_exponent(x.dtype) - fn.floor(fn.log2(largest))
        return where(
            fn.isfinite(largest), fn.exp2(fn.minimum(exponent, -limits.minexp - 1)), math.nan
        )

    scales = plan.temporary(limits.dtype, (x.layout.shape[0], 1, 1))
    plan.compute(scale, [x], [scales], over=(x.layout.shape, (1, 2)))
    return scales


def _dots(plan: Composite, a: Operand, b: Operand) -> Operand:
    """The real part of each row's product with its fellow."""
    dots = plan.temporary(np.finfo(a.layout.dtype).dtype, a.layout.shape[:2])
    over = a.layout.shape, (2,)
    plan.compute(
        lambda a, b: fn.over("sum", real_part(fn.conjugate(a) * b)), [a, b], [dots], over=over
    )
    return dots


def _sorted(plan: Composite, values: Operand, out: Operand, descending: bool) -> Operand:
    order = plan.temporary(INT64, values.layout.shape)
    plan.run(Sort(descending, True, True), [values], [out, order])
    return order.reshaped((values.layout.shape[0], 1, values.layout.shape[1]))


def _in_order(rows: Symbol, order: Symbol) -> Symbol:
    """Those rows as columns."""
    return rows.at(_MATRIX, order, _I)


def _unit(rows: Symbol, squares: Symbol, order: Symbol, scale: Symbol) -> Symbol:
    """Likewise, with the drift of their lengths taken out, and NaN for a matrix that had any."""
    return _in_order(rows, order) * (scale / scale / fn.sqrt(squares.at(_MATRIX, order)))


def _eigh(plan: Composite, op: Eigh) -> None:
    a, values = plan.inputs[0], plan.outputs[0]
    columns, (g, v) = _columns(plan, a, 2)
    scales = _scales(plan, a, lambda x: where(_I > _J, x, where(_I == _J, real_part(x), 0)))

    def column(x: Symbol, mirror: Symbol, scale: Symbol) -> Symbol:
        return where(_I == _J, real_part(x), where(_I < _J, mirror, fn.conjugate(x))) * scale

    plan.compute(column, [a, a.swapped(), scales], [g])
    limits = np.finfo(a.layout.dtype)
    plan.run(Rotations(True, float(limits.tiny / limits.eps), op.message), [], [columns])
    found, squares = _dots(plan, v, g), _dots(plan, v, v)
    flat = scales.reshaped((a.layout.shape[0], 1))
    plan.compute(lambda x, square, scale: x / square / scale, [found, squares, flat], [found])
    order = _sorted(plan, found, values, False)
    if op.vectors:
        plan.compute(_unit, [v, squares, order, scales], plan.outputs[1:])


def _svd(plan: Composite, op: SVD) -> None:
    """With A = Q R, the rows of R are rotated, which takes fewer sweeps than A's columns would."""
    a, values = plan.inputs[0], plan.outputs[0]
    (matrices, rows, n), dtype = a.layout.shape, a.layout.dtype
    width = plan.outputs[1].layout.shape[-1] if op.vectors else n
    whole, q = plan.temporary(dtype, (matrices, width, n)), []
    if op.vectors:
        q = plan.outputs[1:2] if width > n else [plan.temporary(dtype, (matrices, rows, n))]
    plan.run(QR(op.vectors), [a], [whole, *q])
    r = whole.sliced(slice(n), slice(None))
    columns, (g, *turns) = _columns(plan, a, 1 + op.vectors)
    scales = _scales(plan, r, lambda x: x)
    plan.compute(lambda x, scale: fn.conjugate(x) * scale, [r, scales], [g])
    # Columns of pure rounding may be parallel, and would shrink in sweep after sweep.
    negligible = 4.0 ** (_usual_exponent(dtype) - _RESOLVED_BITS)
    plan.run(Rotations(False, negligible, op.message), [], [columns])

    def length(square: Symbol, scale: Symbol) -> Symbol:
        return fn.sqrt(square) / fn.checked(scale, ~fn.isnan(scale), op.message)

    squares, found = _dots(plan, g, g), plan.temporary(values.layout.dtype, (matrices, n))
    plan.compute(length, [squares, scales.reshaped((matrices, 1))], [found])
    order = _sorted(plan, found, values, True)
    if not op.vectors:
        return
    u, vh = plan.outputs[1:]
    square, v = (plan.temporary(dtype, (matrices, n, n)) for _ in range(2))
    plan.compute(_unit, [turns[0], _dots(plan, turns[0], turns[0]), order, scales], [square])
    first = u.sliced(slice(n))
    left = q[0] if width == n else plan.copy(first, plan.temporary(dtype, (matrices, rows, n)))
    plan.run(Matmul((result_of(0, dtype),)), [left, square], [first])
    # G is V times the singular values. Where those are zero, its Q completes V.
    plan.compute(_in_order, [g, order], [square])
    plan.run(QR(True), [square], [r, v])

    def right(g: Symbol, v: Symbol, squares: Symbol, order: Symbol) -> Symbol:
        square = squares.at(_MATRIX, order)
        return fn.conjugate(where(square > negligible, g / fn.sqrt(square), v))

    plan.compute(right, [square.swapped(), v.swapped(), squares, order.swapped()], [vh])


def _rotations(plan: Composite, op: Rotations) -> None:
    """Each column meets one other in a round. Nothing can say when to stop, so all sweeps run."""
    out = plan.outputs[0]
    (matrices, n, _, length), dtype = out.layout.shape, out.layout.dtype
    limits, last, at = np.finfo(dtype), (n - 1) | 1, position(3)
    other, cross = (
        plan.temporary(dtype, out.layout.shape),
        plan.temporary(dtype, (matrices, n, 1, 1)),
    )
    own = plan.temporary(limits.dtype, (matrices, n, 1, 1))

    def partner(round: Symbol, last: Symbol) -> Symbol:
        return where(last == _I, round, where(round == _I, last, (2 * round - _I) % last))

    def products(x: Symbol, round: Symbol, last: Symbol) -> tuple[Symbol, Symbol]:
        g, v, far_g, far_v = (
            x.at(_MATRIX, column, k, at)
            for column in (_I, partner(round, last))
            for k in (0, int(op.hermitian))
        )
        both = fn.conjugate(v) * far_g + fn.conjugate(g) * far_v
        return fn.over("sum", real_part(fn.conjugate(v) * g)), fn.over("sum", both / 2)

    def rotated(x: Symbol, own: Symbol, cross: Symbol, round: Symbol, last: Symbol) -> Symbol:
        far = partner(round, last)
        cross = where(
            far > _I, cross, fn.conjugate(cross.at(_MATRIX, far, 0, 0))
        )  # Both must agree.
        gap, size = (own.at(_MATRIX, far, 0, 0) - own) / 2, abs(cross)
        tangent = size / (abs(gap) + fn.hypot(gap, size))
        tangent = where((gap < 0) | ((gap == 0) & (far < _I)), -tangent, tangent)
        secant = fn.sqrt(1 + tangent * tangent)
        sine = tangent / secant
        change = sine * tangent / (1 + secant) * x + sine * (fn.conjugate(cross) / size) * x.at(
            _MATRIX, far, _J, at
        )
        known = size if op.hermitian else fn.minimum(own, own.at(_MATRIX, far, 0, 0))
        return where((known > op.negligible) & (size > float(limits.tiny)), x - change, x)

    source = out
    for _ in range(2 * (n.bit_length() + 3)):  # An even number of rounds ends in the output.
        for round in range(last):
            over = (matrices, n, 1, length), (3,)
            plan.compute(products, [source], [own, cross], round, last, over=over)
            plan.compute(rotated, [source, own, cross], [other], round, last)
            source, other = other, source


DECOMPOSITIONS: dict[type, Callable[..., None]] = {Eigh: _eigh, Rotations: _rotations, SVD: _svd}
