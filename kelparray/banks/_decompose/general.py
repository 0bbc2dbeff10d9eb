"""Products, row programs, selections and batches in terms of the required operations."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_
from typing import Any

from ..._core import (
    BOOL,
    INT64,
    AnyConvolution,
    Batch,
    CheckedScatter,
    Compact,
    Convolution,
    Convolution3d,
    Expr,
    Map,
    Matmul,
    Operation,
    Recurrence,
    Reduce,
    Rowwise,
    Scan,
    Scatter,
    Select,
    Shape,
    Sort,
    Symbol,
    Term,
    cast,
    computed_as,
    functions as fn,
    input_of,
    position,
    result_of,
    scalar,
    shifted,
    symbol,
    where,
)
from .._plan import Composite, Operand
from .volumes import run_in_2d


def _batch(plan: Composite, op: Batch) -> None:
    for run in runs_of(plan, op):
        plan.run(*run)


def runs_of(plan: Composite, op: Batch) -> list[tuple[Operation, list[Operand], list[Operand]]]:
    """Each run of a batch: its operation, which reads its own scalars, and its operands."""
    n, m = len(plan.inputs) // op.runs, len(op.op.outputs)
    return [
        (
            Map(shifted(op.op.outputs, 0, i * op.scalars)) if op.scalars else op.op,
            plan.inputs[i * n : (i + 1) * n],
            plan.outputs[i * m : (i + 1) * m],
        )
        for i in range(op.runs)
    ]


def _factors(plan: Composite) -> tuple[Symbol, Symbol]:
    a, b = (symbol(input_of(i, plan.inputs[i].layout.dtype)) for i in range(2))
    return a, b


def _sum_of_products(
    plan: Composite,
    outputs: tuple[Expr, ...],
    factors: tuple[Symbol, Symbol],
    operands: Sequence[Operand],
    summed: Shape,
    numbers: Sequence[Any] = (),
) -> None:
    """Sum over trailing axes of lengths `summed`, then apply the epilogue."""
    dtype, shape = factors[0].dtype, plan.outputs[0].layout.shape
    wide = computed_as(dtype)
    term = Term("sum", (factors[0].astype(wide) * factors[1].astype(wide)).expr)
    direct = outputs == (result_of(0, dtype),)
    total = plan.outputs[0] if direct else plan.temporary(wide, shape)
    axes = tuple(range(len(shape), len(shape) + len(summed)))
    op = Reduce(shape + summed, axes, (term,), (cast(result_of(0, wide), total.layout.dtype),))
    plan.run(op, operands, [total], numbers)
    if not direct:
        plan.finish(outputs, [total])


def _matmul(plan: Composite, op: Matmul) -> None:
    a, b = plan.inputs[:2]
    rank = b.layout.ndim
    transposed = b.layout.permuted([*range(rank - 2), rank - 1, rank - 2])
    operands = [
        a.arranged(a.layout.with_new_axes([a.layout.ndim - 1])),
        b.arranged(transposed.with_new_axes([rank - 2])),
    ]
    _sum_of_products(plan, op.outputs, _factors(plan), operands, a.layout.shape[-1:])


def _recurrence(plan: Composite, op: Recurrence) -> None:
    a, b = plan.inputs[:2]
    dtype, (rows, cols) = a.layout.dtype, plan.outputs[0].layout.shape
    product = plan.temporary(dtype, (rows, cols * op.gates))
    plan.run(Matmul((result_of(0, dtype),)), [a, b], [product])
    strides = cols * op.gates, op.gates
    plan.finish(op.outputs, [product.view((rows, cols), strides, k) for k in range(op.gates)])


def _rowwise(plan: Composite, op: Rowwise) -> None:
    totals: list[Operand] = []
    for term in op.terms:
        (value,), inputs = plan.reading([term.value], totals)
        totals.append(plan.temporary(term.dtype, (*op.shape[:-1], 1)))
        last = (len(op.shape) - 1,)
        reduce = Reduce(op.shape, last, (Term(term.kind, value),), (result_of(0, term.dtype),))
        plan.run(reduce, inputs, totals[-1:])
    for shape in dict.fromkeys(output.layout.shape for output in plan.outputs):
        chosen = [i for i, output in enumerate(plan.outputs) if output.layout.shape == shape]
        exprs, inputs = plan.reading([op.outputs[i] for i in chosen], totals)
        plan.run(Map(exprs), inputs, [plan.outputs[i] for i in chosen])


def _convolution(plan: Composite, op: AnyConvolution) -> None:
    if isinstance(op, Convolution3d) and run_in_2d(plan, op):
        return
    first, second = _factors(plan)
    shapes = [x.layout.shape for x in (*plan.inputs[:2], plan.outputs[0])]
    weights, axes = shapes[2 if op.direction == "weight" else 1], len(op.stride)
    per_group = weights[0] // op.groups, weights[1]
    # Sizes are scalars, so that one kernel serves every geometry.
    numbers = (*per_group, *op.stride, *op.padding, *op.dilation)
    filters, channels, *settings = (scalar(-1 - i, int) for i in range(len(numbers)))
    stride, padding, dilation = (settings[i * axes : (i + 1) * axes] for i in range(3))
    at = [position(axis) for axis in range(3 + 2 * axes)]
    # The result's axes are two and then the spatial ones; the sum's are one and then those.
    place, taps = at[2 : 2 + axes], at[3 + axes :]
    if op.direction == "weight":
        (f, c), n, place, taps = at[:2], at[2 + axes], taps, place
    else:
        n, f, c = at[0], at[1], at[2 + axes]
    shifts = [taps[a] * dilation[a] - padding[a] for a in range(axes)]
    if op.direction == "input":
        c, f = f, f // channels * filters + c
        reached = [(place[a] - shifts[a], stride[a]) for a in range(axes)]
        hit = reduce(and_, (x % step == 0 for x, step in reached))
        feature = where(hit, first.at(n, f, *(x // step for x, step in reached)), 0)
        factors, summed = (feature, second.at(f, c % channels, *taps)), (per_group[0], *weights[2:])
    else:
        read = (place[a] * stride[a] + shifts[a] for a in range(axes))
        pixel = first.at(n, f // filters * channels + c, *read)
        if op.direction == "forward":
            factors, summed = (pixel, second.at(f, c, *taps)), weights[1:]
        else:
            factors, summed = (pixel, second.at(n, f, *place)), (shapes[1][0], *shapes[1][2:])
    _sum_of_products(plan, op.outputs, factors, plan.inputs[:2], summed, numbers)


def _checked_scatter(plan: Composite, op: CheckedScatter) -> None:
    (given, values), index, length = plan.inputs, symbol(input_of(0, INT64)), scalar(-1, int)
    inside = (index >= -length) & (index < length)
    row = where(inside, where(index < 0, index + length, index), -1)
    rows = plan.temporary(INT64, given.layout.shape)
    checked = Map((fn.checked(row, inside, op.message).expr,))
    plan.run(checked, [given], [rows], plan.outputs[0].layout.shape[:1])
    plan.run(Scatter(op.mode, 1, False), [rows, values], plan.outputs)


def _select(plan: Composite, op: Select) -> None:
    source, out = plan.inputs[0], plan.outputs[0]
    ordered = plan.temporary(source.layout.dtype, source.layout.shape)
    plan.run(Sort(False, True, False), [source], [ordered])
    for place, rank in enumerate(op.ranks):
        plan.copy(*(
            x.view(x.layout.shape[:-1], x.layout.strides[:-1], at * x.layout.strides[-1])
            for x, at in ((ordered, rank), (out, place))
        ))  # fmt: skip


def _compact(plan: Composite, op: Compact) -> None:
    mask = plan.inputs[0]
    counts, places = (plan.temporary(INT64, mask.layout.shape) for _ in range(2))
    kept, count = symbol(input_of(0, BOOL)), symbol(input_of(1, INT64))
    plan.run(Scan(0, Term("sum", kept.astype(INT64).expr)), [mask], [counts])
    plan.run(Map((where(kept, count - 1, -1).expr,)), [mask, counts], [places])
    if op.positions:
        plan.run(Map((position(0).expr,)), [], [counts])
    values = counts if op.positions else plan.inputs[1]
    plan.run(Scatter("set", 1, True), [places, values], plan.outputs)


DECOMPOSITIONS: dict[type, Callable[..., None]] = {
    Batch: _batch,
    CheckedScatter: _checked_scatter,
    Compact: _compact,
    Convolution: _convolution,
    Convolution3d: _convolution,
    Matmul: _matmul,
    Recurrence: _recurrence,
    Rowwise: _rowwise,
    Select: _select,
}
