"""Attention as products and row programs, a band of queries at a time."""

import math
from collections.abc import Callable, Sequence

from ..._core import (
    INT64,
    Append,
    Attention,
    DType,
    Expr,
    Map,
    Matmul,
    Rowwise,
    Scatter,
    Symbol,
    computed_as,
    functions as fn,
    input_of,
    position,
    result_of,
    scalar,
    shifted,
    split_terms,
    substitute,
    symbol,
)
from .._plan import Composite, Operand

_BAND_SCORES = 2**22
_FEWEST_ROWS = 32


def find_pulls(plan: Composite, result: Operand, grad: Operand) -> Operand:
    """For each query, its result times that one's gradient: what the softmax's gradient needs."""
    shape, dtype = result.layout.shape, computed_as(result.layout.dtype)
    pulls = plan.temporary(dtype, (*shape[:-1], 1))

    def dot(a: Symbol, b: Symbol) -> Symbol:
        return fn.over("sum", a.astype(dtype) * b.astype(dtype))

    plan.compute(dot, [result, grad], [pulls], over=(shape, (len(shape) - 1,)))
    return pulls


class _Bands:
    """The operands as floats to compute in, and the expressions for a band that has scalar -1."""

    def __init__(self, plan: Composite, op: Attention) -> None:
        self._plan, self._op = plan, op
        self.dtype: DType = computed_as(plan.inputs[0].layout.dtype)
        self.numbers = op.numbers(self.dtype)
        self.query = self.widened(plan.inputs[0])
        self.key, self.value = map(self._used, plan.inputs[1:3])
        self.square = *self.query.layout.shape[:-1], self.key.layout.shape[-2]
        *batch, queries, keys = self.square
        self.height = min(max(_BAND_SCORES // (math.prod(batch) * keys), _FEWEST_ROWS), queries)
        self.starts = range(0, queries, self.height)

    def widened(self, x: Operand) -> Operand:
        if x.layout.dtype == self.dtype:
            return x
        return self._plan.copy(x, self._plan.temporary(self.dtype, x.layout.shape))

    def _used(self, x: Operand) -> Operand:
        """Keys or values, with zeros for those that must not be read."""
        copy, length = self._plan.temporary(self.dtype, x.layout.shape), symbol(self.numbers.length)
        self._plan.compute(lambda x: fn.where(position(-2) < length, x, 0), [x], [copy])
        return copy

    def scores(self) -> Operand:
        return self._plan.temporary(self.dtype, (*self.square[:-2], self.height, self.square[-1]))

    def rows(self, x: Operand, start: int) -> Operand:
        """One band of an operand that has a row for each query."""
        return x.sliced(slice(start, start + self.height), slice(None))

    def room(self, x: Operand, start: int) -> Operand:
        """As much of `scores()` as a band needs."""
        return x.sliced(slice(self.square[-2] - start), slice(None))

    def masks(self, start: int) -> list[Operand]:
        masks = self._plan.inputs[self._op.arrays :]
        whole = [x.view(self.square, x.layout.strides_in(self.square)) for x in masks]
        return [self.rows(x, start) for x in whole]

    def expressions(self, inputs: int) -> tuple[Symbol, Symbol]:
        """The score and dropout's factor. Input 0 is the dot product; masks follow `inputs`."""
        op, row, flat = self._op, position(-2) + scalar(-1, int), symbol(0)
        for axis, length in enumerate(self.square, -len(self.square)):
            flat = flat * length + (row if axis == -2 else position(axis))
        known = {result_of(0, self.dtype): input_of(0, self.dtype), position().expr: flat.expr}
        given = shifted([op.score] if op.kept is None else [op.score, op.kept], inputs, 0)
        score, kept, *_ = *map(symbol, substitute(given, known)), symbol(1)
        seen = position(-1) <= row + symbol(self.numbers.ahead)
        return fn.where(seen & (position(-1) < symbol(self.numbers.length)), score, -math.inf), kept

    def multiply(self, a: Operand, b: Operand, out: Operand, adds: bool = False) -> None:
        total = symbol(result_of(0, self.dtype))
        total = total + symbol(input_of(2, self.dtype)) if adds else total
        op = Matmul((total.astype(out.layout.dtype).expr,))
        self._plan.run(op, [a, b, out] if adds else [a, b], [out])


def _exprs(values: Sequence[Symbol]) -> tuple[Expr, ...]:
    return tuple(x.expr for x in values)


def _notes(x: Operand) -> list[Operand]:
    return [x.sliced(slice(i, i + 1)) for i in range(2)]


def _forward(plan: Composite, bands: _Bands) -> None:
    dots, weights = bands.scores(), bands.scores()
    score, kept = bands.expressions(1)
    top = fn.over("max", score)
    level = fn.where(top == -math.inf, 0, top)
    power = fn.exp(score - level)
    total = fn.over("sum", power)
    inverse = fn.where(total == 0, 0, 1 / total)
    notes = [y for x in plan.outputs[1:] for y in _notes(x)]
    softmax = split_terms(_exprs([power * inverse * kept, level, inverse][: 1 + len(notes)]))
    for start in bands.starts:
        found, used = bands.room(dots, start), bands.room(weights, start)
        bands.multiply(bands.rows(bands.query, start), bands.key.swapped(), found)
        outputs = [used, *(bands.rows(x, start) for x in notes)]
        op = Rowwise(found.layout.shape, *softmax)
        plan.run(op, [found, *bands.masks(start)], outputs, [start])
        bands.multiply(used, bands.value, bands.rows(plan.outputs[0], start))


def _backward(plan: Composite, bands: _Bands) -> None:
    result, notes, grad = plan.inputs[3:6]
    per_query = [*_notes(notes), find_pulls(plan, result, grad)]
    grad, dtype, batch = bands.widened(grad), bands.dtype, bands.square[:-2]
    weights, slopes = bands.scores(), bands.scores()
    sums = [plan.temporary(dtype, (*batch, *x.layout.shape[-2:])) for x in plan.outputs[1:]]
    score, kept = bands.expressions(5)
    along, level, inverse, pull = (symbol(input_of(i, dtype)) for i in range(1, 5))
    weight = fn.exp(score - level) * inverse
    op = Map(_exprs([weight * kept, weight * (along * kept - pull) * symbol(bands.numbers.scale)]))
    for start in bands.starts:
        pair = used, slope = bands.room(weights, start), bands.room(slopes, start)
        query, own = bands.rows(bands.query, start), bands.rows(grad, start)
        bands.multiply(query, bands.key.swapped(), used)
        bands.multiply(own, bands.value.swapped(), slope)
        inputs = [*pair, *(bands.rows(x, start) for x in per_query), *bands.masks(start)]
        plan.run(op, inputs, pair, [start])
        bands.multiply(slope, bands.key, bands.rows(plan.outputs[0], start))
        bands.multiply(slope.swapped(), query, sums[0], start > 0)
        bands.multiply(used.swapped(), own, sums[1], start > 0)
    for total, out in zip(sums, plan.outputs[1:], strict=True):
        over = total.layout.shape, (len(batch) - 1,)
        plan.compute(lambda x: fn.over("sum", x), [total], [out], over=over)


def _attention(plan: Composite, op: Attention) -> None:
    (_backward if op.backward else _forward)(plan, _Bands(plan, op))


def _append(plan: Composite, op: Append) -> None:
    rank = plan.inputs[0].layout.ndim
    order = op.axis, *(axis for axis in range(rank) if axis != op.axis)
    places = plan.temporary(INT64, plan.inputs[0].layout.shape[op.axis : op.axis + 1])
    plan.run(Map(((position(0) + scalar(0, int)).expr,)), [], [places])
    for pair in zip(plan.inputs, plan.outputs, strict=True):
        source, target = (x.arranged(x.layout.permuted(order)) for x in pair)
        plan.run(Scatter("set", 1, True), [places, source], [target])


DECOMPOSITIONS: dict[type, Callable[..., None]] = {Attention: _attention, Append: _append}
