"""Contractions that reuse too little to need a kernel of their own, and epilogues run apart."""

from collections.abc import Sequence

from ...._core import (
    Expr,
    Map,
    Reduce,
    Term,
    broadcast_shape,
    cast,
    computed_as,
    input_of,
    renumber,
    result_of,
    substitute,
    symbol,
    walk,
)
from ..._plan import Operand
from ..driver import Builder
from .work import Contraction

_MOST_OPERANDS = 20


def _gate(x: Operand, gates: int, k: int) -> Operand:
    """Every `gates`-th column, from number `k` on."""
    (*outer, cols), (*steps, step) = x.layout.shape, x.layout.strides
    return x.view((*outer, cols // gates), (*steps, step * gates), k * step)


def with_results(epilogue: Sequence[Expr], values: Sequence[Expr]) -> tuple[Expr, ...]:
    """An epilogue that has `values[i]`, converted, in place of `result` i."""
    nodes = [node for node in walk(epilogue) if node.op == "result"]
    return substitute(epilogue, {node: cast(values[node.attr], node.dtype) for node in nodes})


def finish(plan: Builder, work: Contraction, total: Operand) -> None:
    """Run the epilogue as a map of its own."""
    inputs, gates = [total, total, *work.extras], range(work.gates)
    stored = [input_of(len(inputs) + k, total.layout.dtype) for k in gates]
    inputs += [_gate(total, work.gates, k) for k in gates]
    plan.run(Map(with_results(work.epilogue, stored)), inputs, work.outputs)


def reduce_into(
    plan: Builder, work: Contraction, first: int, count: int, factors: list[Operand]
) -> None:
    """Sum the product of one or two factors over `count` axes from `first`, and finish it."""
    axes, dtype = tuple(range(first, first + count)), factors[0].layout.dtype
    wide = computed_as(dtype)
    if work.finishes_by_position:
        totals = plan.temporary(wide, work.shape)
        plain = work._replace(epilogue=(result_of(0, wide),), extras=(), outputs=[totals], gates=1)
        reduce_into(plan, plain, first, count, factors)
        return finish(plan, work, totals)
    inputs = [factors[0], factors[0]]
    inputs += [x.arranged(x.layout.with_new_axes(axes)) for x in work.extras]
    terms = []
    for k in range(work.gates):
        value = symbol(input_of(len(inputs), factors[-1].layout.dtype)).astype(wide)
        if len(factors) == 2:
            value = symbol(input_of(0, dtype)).astype(wide) * value
        terms.append(Term("sum", value.expr))
        inputs.append(_gate(factors[-1], work.gates, k))
    shape = broadcast_shape([x.layout.shape for x in (inputs[-1], *factors[:-1])], "a product")
    sums = [result_of(k, wide) for k in range(work.gates)]
    op = Reduce(shape, axes, tuple(terms), with_results(work.epilogue, sums))
    return plan.run(op, inputs, work.outputs)


def as_reduction(plan: Builder, work: Contraction) -> None:
    """A sum of products for each result by itself."""
    outer, summed = work.batch + work.rows, len(work.depth_shape)
    a = work.a.arranged(work.a.layout.with_new_axes([outer + summed]))
    b = work.b.arranged(work.b.layout.with_new_axes(range(work.batch, outer)))
    reduce_into(plan, work, outer, summed, [a, b])


def fits_one_reduction(work: Contraction, rows: int) -> bool:
    """Whether `rows_together` has room for the operands of so many rows."""
    return (
        work.can_transpose and rows * (1 + len(work.extras) + len(work.outputs)) <= _MOST_OPERANDS
    )


def rows_together(plan: Builder, work: Contraction) -> None:
    """One reduction with a sum for each of a few rows, so that B is read once."""
    batch = work.batch

    def row_of(x: Operand, row: int) -> Operand:
        shape, strides = x.layout.shape, x.layout.strides
        return x.view((*shape[:batch], 1, shape[-1]), strides, row * strides[batch])

    inputs, outputs, terms = [work.b], list[Operand](), []
    exprs: list[Expr] = []
    for row in range(work.shape[batch]):
        a, b = map(symbol, (*renumber(work.values[:1], {0: len(inputs)}), work.values[1]))
        terms.append(Term("sum", (a * b).expr))
        moved = {2 + i: len(inputs) + 1 + i for i in range(len(work.extras))}
        exprs += with_results(renumber(work.epilogue, moved), [result_of(row, work.dtype)])
        line = row_of(work.a, row)
        inputs.append(line.arranged(line.layout.permuted([*range(batch), batch + 1, batch])))
        inputs += [row_of(x, row) for x in work.extras]
        outputs += [row_of(x, row) for x in work.outputs]
    plan.run(Reduce(work.b.layout.shape, (batch,), tuple(terms), tuple(exprs)), inputs, outputs)
