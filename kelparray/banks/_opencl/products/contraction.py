"""Planning a contraction: the one tuned kernel behind matrix products and convolutions."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from ...._core import (
    FLOAT16,
    FLOAT32,
    Expr,
    Map,
    Reduce,
    Shape,
    Term,
    broadcast_shape,
    cast,
    collapse,
    computed_as,
    input_of,
    is_float,
    result_of,
    substitute,
    symbol,
    walk,
)
from ..._plan import Operand
from ..codegen import COLUMN, Axis, Generator, ctext, make_space, merged, slowest_first, strides_of
from ..driver import Builder, ceil_div, round_up
from . import clblast
from .contraction_cpu import cpu_tasks
from .contraction_gpu import choose_tile, tile_macros, tile_spans, usable_tiles

_SHALLOWEST_FOR_BLAS = 512


class Contraction(NamedTuple):
    """`a` has axes (*batch, *rows, *depth) and `b` has (*batch, *depth, col).

    The outputs, and the extras that `epilogue` reads as inputs 2 onwards, have (*batch, *rows,
    col). There are `batch` batch axes, and up to three each of `rows` and depth.
    """

    a: Operand
    b: Operand
    batch: int
    rows: int
    epilogue: Sequence[Expr]
    extras: Sequence[Operand]
    outputs: Sequence[Operand]
    direct: bool = False  # Column j reads A j elements further on: a depthwise convolution.
    gates: int = 1  # As a Recurrence has. The outputs then have fewer columns than `b`.
    chained: bool = False  # It is one of a long chain, which the host has to keep ahead of.

    @property
    def shape(self) -> Shape:
        """The shape of the product."""
        *outer, cols = self.outputs[0].layout.shape
        return *outer, cols * self.gates

    @property
    def depth_shape(self) -> Shape:
        """The lengths of the summed axes."""
        return self.b.layout.shape[self.batch : -1]

    @property
    def counts(self) -> tuple[int, int, int, int]:
        """The number of planes, rows, columns and summed terms."""
        planes, rows = math.prod(self.shape[: self.batch]), math.prod(self.shape[self.batch : -1])
        return planes, rows, self.shape[-1], math.prod(self.depth_shape)


def plan_contraction(plan: Builder, work: Contraction) -> None:
    """Add the kernels for `work`."""
    dtype = work.a.layout.dtype
    _, rows, cols, depth = work.counts
    if not math.prod(work.shape):
        return
    # With one row or column nothing is reused, so the bandwidth of a reduction is all there is.
    if not is_float(dtype) or min(rows, cols) == 1 or depth == 0:
        return _as_reduction(plan, work)
    if dtype == FLOAT32:
        kind = "matmul" if work.rows == 1 else "convolution"
        plan.tuning = plan.bank.tuning.for_product(kind, work.counts)
    if plan.tuning.clblast and not work.chained and _by_clblast(plan, _along_output(work)):
        return None
    if plan.family == "gpu" and not usable_tiles(plan, max(dtype.itemsize, 4)):
        return _as_reduction(plan, work)
    if dtype == FLOAT16:
        rounded = {result_of(k, dtype): cast(result_of(k, FLOAT32), dtype) for k in range(4)}
        a, b = (_dense(plan, x, FLOAT32) for x in (work.a, work.b))
        work = work._replace(a=a, b=b, epilogue=substitute(work.epilogue, rounded))
    work = _arranged(plan, _along_output(work))
    if not _launch(plan, work):
        total = plan.temporary(work.a.layout.dtype, work.shape)
        plain = (result_of(0, total.layout.dtype),)
        _launch(plan, work._replace(epilogue=plain, extras=(), outputs=[total], gates=1))
        _finish(plan, work, total)
    return None


def _by_clblast(plan: Builder, work: Contraction) -> bool:
    """Add CLBlast's product, if it can take this one, and say whether it did."""
    if not clblast.takes(work.a.layout, work.b.layout):
        return False
    if tuple(work.epilogue) == (result_of(0, FLOAT32),) and clblast.can_write(
        work.outputs[0].layout
    ):
        clblast.add_product(plan, work.a, work.b, work.outputs[0])
    elif work.counts[3] >= _SHALLOWEST_FOR_BLAS:  # Otherwise a second pass would undo the gain.
        total = plan.temporary(FLOAT32, work.shape)
        clblast.add_product(plan, work.a, work.b, total)
        _finish(plan, work, total)
    else:
        return False
    return True


def _dense(plan: Builder, x: Operand, dtype: Any, order: Shape | None = None) -> Operand:
    """A packed copy that keeps broadcast axes broadcast."""
    layout = x.layout
    own = tuple(n if stride else 1 for n, stride in zip(layout.shape, layout.strides, strict=True))
    copy = plan.copy(x.view(own, layout.strides), plan.temporary(dtype, own, order))
    return copy.view(layout.shape, copy.layout.strides_in(layout.shape))


def _gate(x: Operand, gates: int, k: int) -> Operand:
    """Every `gates`-th column, from number `k` on."""
    (*outer, cols), (*steps, step) = x.layout.shape, x.layout.strides
    return x.view((*outer, cols // gates), (*steps, step * gates), k * step)


def _finish(plan: Builder, work: Contraction, total: Operand) -> None:
    """Run the epilogue as a map of its own."""
    inputs, dtype = [total, total, *work.extras], total.layout.dtype
    stored = {
        n: cast(input_of(len(inputs) + n.attr, dtype), n.dtype)
        for n in walk(work.epilogue)
        if n.op == "result"
    }
    inputs += [_gate(total, work.gates, k) for k in range(work.gates)]
    plan.run(Map(substitute(work.epilogue, stored)), inputs, work.outputs)


def _reduce_into(
    plan: Builder, work: Contraction, first: int, count: int, factors: list[Operand]
) -> None:
    """Sum the product of one or two factors over `count` axes from `first`, and finish it."""
    axes, dtype = tuple(range(first, first + count)), factors[0].layout.dtype
    wide = computed_as(dtype)
    if any(node.op in ("load", "position") for node in walk(work.epilogue)):
        totals = plan.temporary(wide, work.shape)
        plain = work._replace(epilogue=(result_of(0, wide),), extras=(), outputs=[totals], gates=1)
        _reduce_into(plan, plain, first, count, factors)
        return _finish(plan, work, totals)
    inputs = [factors[0], factors[0]]
    inputs += [x.arranged(x.layout.with_new_axes(axes)) for x in work.extras]
    terms = []
    for k in range(work.gates):
        value = symbol(input_of(len(inputs), dtype)).astype(wide)
        if len(factors) == 2:
            value = symbol(input_of(0, dtype)).astype(wide) * value
        terms.append(Term("sum", value.expr))
        inputs.append(_gate(factors[-1], work.gates, k))
    shape = broadcast_shape([x.layout.shape for x in (inputs[-1], *factors[:-1])], "a product")
    sums = {
        n: cast(result_of(n.attr, wide), n.dtype) for n in walk(work.epilogue) if n.op == "result"
    }
    op = Reduce(shape, axes, tuple(terms), substitute(work.epilogue, sums))
    return plan.run(op, inputs, work.outputs)


def _as_reduction(plan: Builder, work: Contraction) -> None:
    outer, summed = work.batch + work.rows, len(work.depth_shape)
    a = work.a.arranged(work.a.layout.with_new_axes([outer + summed]))
    b = work.b.arranged(work.b.layout.with_new_axes(range(work.batch, outer)))
    _reduce_into(plan, work, outer, summed, [a, b])


def _swap_last(x: Operand) -> Operand:
    rank = x.layout.ndim
    return x.arranged(x.layout.permuted([*range(rank - 2), rank - 1, rank - 2]))


def _along_output(work: Contraction) -> Contraction:
    """Columns are the vector axis, so a column-major product is computed as its transpose."""
    strides = work.outputs[0].layout.strides
    if work.rows != 1 or len(work.depth_shape) != 1 or abs(strides[-1]) <= abs(strides[-2]):
        return work
    if work.gates > 1 or any(node.op in ("position", "load") for node in walk(work.epilogue)):
        return work
    return work._replace(
        a=_swap_last(work.b),
        b=_swap_last(work.a),
        extras=[_swap_last(x) for x in work.extras],
        outputs=[_swap_last(x) for x in work.outputs],
    )


def _arranged(plan: Builder, work: Contraction) -> Contraction:
    """Order the summed axes, and copy a factor whose strides the kernel would be slow on."""
    a, b, batch, outer = work.a, work.b, work.batch, work.batch + work.rows
    summed = range(len(work.depth_shape))
    b_runs = b.layout.strides[-1] == 1
    # A cpu task reads A from cache, so B's packing decides; a GPU must read A coalesced.
    by_b = (
        plan.family == "cpu"
        and not b_runs
        and _is_run(b, batch, slowest_first(summed, b.layout.strides[batch:]))
    )
    order = slowest_first(summed, b.layout.strides[batch:] if by_b else a.layout.strides[outer:])
    a = a.arranged(a.layout.permuted([*range(outer), *(outer + k for k in order)]))
    b = b.arranged(
        b.layout.permuted([*range(batch), *(batch + k for k in order), b.layout.ndim - 1])
    )
    if not b_runs and not _is_run(b, batch, summed):
        b = _dense(plan, b, b.layout.dtype)
    _, _, cols, depth = work.counts
    far_apart = a.layout.ndim == batch + 2 and abs(a.layout.strides[-1]) >= 256
    if plan.family == "cpu" and far_apart and depth > 256 and cols > 128:
        a = _dense(plan, a, a.layout.dtype)
    return work._replace(a=a, b=b)


def _is_run(b: Operand, batch: int, order: Sequence[int]) -> bool:
    """Whether B's summed axes, in this order, are one contiguous run."""
    shape, strides = (
        [values[batch + k] for k in order] for values in (b.layout.shape, b.layout.strides)
    )
    return collapse(shape, [strides])[1][0] in ((), (1,))


def _nested(x: Operand, start: int, stop: int) -> list[int]:
    """The kernel's AXES arguments for some axes of an operand."""
    lengths, (strides,) = collapse(x.layout.shape[start:stop], [x.layout.strides[start:stop]])
    return [*(*lengths[1:], 1, 1)[:2], *(*strides, 0, 0, 0)[:3]]


def _launch(plan: Builder, work: Contraction) -> bool:
    """Add the kernel, unless the epilogue cannot run inside it."""
    _, rows, cols, depth = work.counts
    dtype, outer = work.a.layout.dtype, work.batch + work.rows
    a_rows = _nested(work.a, work.batch, outer)
    a_depth = _nested(work.a, outer, work.a.layout.ndim)
    b_depth = _nested(work.b, work.batch, work.b.layout.ndim - 1)
    b_col = work.b.layout.strides[-1]
    launches: Iterable[tuple[list[int], list[int]]]  # The last arguments, and the grid, of each.
    if plan.family == "cpu":
        parts, fixed, groups, defines = cpu_tasks(plan, work.counts, dtype.itemsize, work.direct)
        group, launches = 1, [(fixed, groups)]
    else:
        tile, parts = choose_tile(plan, work.counts, dtype.itemsize, work.chained)
        group = tile.group
        defines = tile_macros(plan, tile, work.a.layout, work.b.layout, work.batch)
        launches = (
            ([ceil_div(cols, tile.cols), ceil_div(rows, tile.rows), first], [stop - first])
            for first, stop in tile_spans(plan, work.counts, tile, parts)
        )

    inner, pitch = work, 0
    if parts > 1:
        pitch = round_up(math.prod(work.shape), 16)
        partial = plan.temporary(dtype, (parts * pitch,))
        first = partial.view((math.prod(work.shape),), (1,)).reshaped(work.shape)
        inner = work._replace(epilogue=(result_of(0, dtype),), outputs=[first], gates=1)
    generator, epilogue = _generator(plan, inner), inner.epilogue
    if inner.gates > 1:
        generator.width = 1
    if plan.family == "cpu":
        if not generator.vectorisable:
            return False
        generator.width = 16
    snippets = generator.loops(epilogue)
    snippets["element"] = generator.stores(epilogue, "b", " + part * part_stride")
    defines |= {"REAL": ctext.register_type(dtype), "B_ALONG_K": b_col != 1, "GATES": inner.gates}
    factors = ("A", "B") if plan.family == "cpu" else ("A_ORIGIN", "B_ORIGIN")
    defines |= {name: generator.origin(("input", i)) for i, name in enumerate(factors)}
    sizes = [rows, cols, depth, parts, round_up(ceil_div(depth, parts), 16), pitch]
    for fixed, groups in launches:
        generator.add_kernel(
            "contraction.cl", "contract", snippets,
            [*a_rows, *a_depth, *b_depth, b_col, *sizes, *fixed], groups,
            group=group, defines=defines, reach=max(depth, parts * pitch),
        )  # fmt: skip
    if parts > 1:
        stacked = partial.view((parts, *work.shape), (pitch, *first.layout.strides))
        _reduce_into(plan, work, 0, 1, [stacked])
    return True


def _generator(plan: Builder, work: Contraction) -> Generator:
    epilogue, outputs = work.epilogue, work.outputs
    shape, batch = outputs[0].layout.shape, work.batch
    inputs = [work.a, work.b, *work.extras]
    strides: dict[Hashable, Shape] = {
        ("input", i): (*inputs[i].layout.strides[:batch], *[0] * (work.rows + 1)) for i in (0, 1)
    }
    strides |= strides_of(epilogue, inputs, shape)
    strides |= {("output", i): x.layout.strides for i, x in enumerate(outputs)}
    space = make_space(
        merged(shape, strides, range(batch)),
        merged(shape, strides, range(batch, len(shape) - 1)),
        [Axis(shape[-1], {name: steps[-1] for name, steps in strides.items()})],
        strides,
    )
    results = {
        result_of(k, work.a.layout.dtype): (f"product{k}", COLUMN) for k in range(work.gates)
    }
    return Generator(plan, space, epilogue, inputs, outputs, results)
