"""Planning attention in tiles, so that its scores never reach memory."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from ...._core import (
    FLOAT32,
    Attention,
    Expr,
    Layout,
    Rowwise,
    Shape,
    computed_as,
    constant,
    functions as fn,
    input_of,
    result_of,
    shifted,
    split_terms,
    symbol,
)
from ..._decompose import find_pulls
from ..._plan import Operand
from ..codegen import COLUMN, Axis, Generator, ctext, make_space, merged, strides_of
from ..driver import Builder, ceil_div, power_of_two, round_up
from ..products import cores_of

_WIDEST = 256  # Beyond this, a row of results does not fit in a work-group's registers.
_FEW_QUERIES = 4
# The cpu family
_STRIP, _TILE, _BAND = 6, 96, 384  # The first two are as in the kernel.
_MOST_PARTS = 8  # Each has a copy of the queries' gradient.
_TASK_KEYS = 256  # For few queries, the least work that pays for waking another thread.
# The gpu family
_RUN = 64  # The keys that a group scores together for one query.
_BUSY_GROUPS, _MOST_RUNS = 16, 64

_STEPS = "QUERY", "KEY", "VALUE", "RESULT", "OF_QUERY", "OF_KEY", "OF_VALUE"
Arrays = Mapping[str, Operand]  # By the kernels' names for them.


def plan_attention(plan: Builder, op: Attention) -> Any:
    """One launch forward, and three backward, as a rule."""
    query, _, value = (x.layout for x in plan.inputs[:3])
    if computed_as(query.dtype) != FLOAT32 or max(query.shape[-1], value.shape[-1]) > _WIDEST:
        return NotImplemented
    side = _side(plan)
    if (plan.family == "gpu" and not side) or not all(map(_has_runs, plan.outputs)):
        return NotImplemented
    given = [
        x if _has_runs(x) else plan.copy(x, plan.temporary(x.layout.dtype, x.layout.shape))
        for x in plan.inputs[: op.arrays]
    ]
    read = dict(zip(("QUERY", "KEY", "VALUE"), given, strict=False))
    written = dict(zip(("RESULT", "NOTES"), plan.outputs, strict=False))
    if op.backward:
        read |= {"NOTES": given[4], "GRAD": given[5], "PULLS": find_pulls(plan, *given[3::2])}
        written = dict(zip(("OF_QUERY", "OF_KEY", "OF_VALUE"), plan.outputs, strict=True))
    kernel = _Kernel(plan, op, read)
    if len(plan.outputs) == 1 and kernel.queries <= _FEW_QUERIES:
        (_few_on_cpu if plan.family == "cpu" else _few_on_gpu)(kernel, plan.outputs[0])
    elif plan.family == "gpu":
        _tiles_on_gpu(kernel, written, side)
    else:
        (_backward_on_cpu if op.backward else _forward_on_cpu)(kernel, written)
    return None


def _has_runs(x: Operand) -> bool:
    return x.layout.strides[-1] == 1 or x.layout.shape[-1] == 1


def _side(plan: Builder) -> int:
    """The work-items along each side of a gpu tile, or 0 if the device can run none."""
    for side in (16, 8):
        if (
            side**2 <= plan.group_limit
            and (32 + 4 * side) * (side + 1) * 16 <= plan.bank.local_bytes
        ):
            return side
    return 0


class _Kernel:
    """The sizes of one attention, and the way to add any of its kernels."""

    def __init__(self, plan: Builder, op: Attention, read: Arrays) -> None:
        self.plan, self.op, self._read = plan, op, read
        query, value = read["QUERY"].layout, read["VALUE"].layout
        *batch, self.queries, self.width = query.shape
        self.batch, self.planes, self.sharing = tuple(batch), math.prod(batch), batch[-1]
        self.keys, self.value_width = value.shape[-2:]
        self.most_vectors = max(vectors for _, vectors in plan.tuning.register_blocks)

    def add(
        self,
        file: str,
        written: Arrays,
        defines: Mapping[str, object],
        launches: Iterable[tuple[list[int], list[int]]],
        group: int = 1,
    ) -> None:
        """`launches` gives the last arguments, and the grid, of each."""
        plan, op, arrays = self.plan, self.op, {**self._read, **written}
        kept = constant(1, FLOAT32) if op.kept is None else op.kept
        exprs = shifted((op.score, kept), len(self._read), 0)
        names: list[Hashable] = [("input", i) for i in range(len(self._read))]
        names += [("output", i) for i in range(len(written))]
        generator = self._generator(exprs, dict(zip(names, arrays.values(), strict=True)))
        lanes = generator.width = 16 if plan.family == "cpu" else 1
        snippets = generator.loops(exprs)
        code, (score, factor) = generator.per_column(exprs)
        kind = ctext.register_type(FLOAT32, lanes)
        snippets["element"] = f"{code}const {kind} score = {score}, kept = {factor};\n"

        dtype = arrays["QUERY"].layout.dtype
        rows = {name: arrays.get(name, arrays.get("GRAD", arrays["QUERY"])) for name in _STEPS}
        macros = {
            **{name: generator.origin(x) for name, x in zip(arrays, names, strict=True)},
            **{
                name.upper(): generator.scalar(x)
                for name, x in op.numbers(FLOAT32)._asdict().items()
            },
            "STORED": ctext.stored_type(dtype),
            "FROM_STORED(x)": ctext.from_stored("(x)", dtype, lanes),
            "TO_STORED(x)": ctext.to_stored("(x)", dtype, lanes),
            "BACKWARD": op.backward,
            "DROPS": op.kept is not None,
        }
        macros |= self._widths([x.layout for x in rows.values()])
        sizes = [self.queries, self.keys, self.width, self.value_width, self.sharing]
        sizes += [x.layout.strides[-2] for x in rows.values()]
        for fixed, grid in launches:
            generator.add_kernel(
                file, "attend", snippets, [*sizes, *fixed], grid, group=group,
                defines={**macros, **defines}, moved=[FLOAT32],
                reach=max(x.layout.size for x in written.values()) * _MOST_PARTS,
            )  # fmt: skip

    def _generator(self, exprs: tuple[Expr, ...], arrays: Mapping[Hashable, Operand]) -> Generator:
        """Its space is the scores'. The kernel file finds the rows of `arrays` itself."""
        shape, last = (*self.batch, self.queries, self.keys), len(self.batch)
        inputs = [*self._read.values(), *self.plan.inputs[self.op.arrays :]]
        strides: dict[Hashable, Shape] = {
            name: (*x.layout.strides_in((*self.batch, *x.layout.shape[-2:]))[:last], 0, 0)
            for name, x in arrays.items()
        }
        strides |= strides_of(exprs, inputs, shape)
        cols = [Axis(self.keys, {name: steps[-1] for name, steps in strides.items()})]
        space = make_space(
            merged(shape, strides, range(last)), merged(shape, strides, [last]), cols, strides
        )
        outputs = list(arrays.values())[len(self._read) :]
        results = {result_of(0, FLOAT32): ("product0", COLUMN)}
        return Generator(self.plan, space, exprs, inputs, outputs, results)

    def _widths(self, layouts: list[Layout]) -> dict[str, object]:
        widths = self.width, self.value_width
        if self.plan.family == "cpu":
            return {
                "VECTORS": ceil_div(widths[0], 16), "VALUE_VECTORS": ceil_div(widths[1], 16),
                "WHOLE": not any(n % 16 for n in widths),
                "MOST_VECTORS": min(self.most_vectors, 4),
            }  # fmt: skip
        steps = [*widths, *(step for x in layouts for step in x.strides_in(x.shape)[:-1])]
        return {
            "DEPTH": round_up(widths[0], 16), "VALUE_DEPTH": round_up(widths[1], 16),
            "WHOLE": all(x.aligned for x in layouts) and not any(step % 4 for step in steps),
            "UNROLL_DEPTH": "UNROLLED" if self.plan.tuning.unroll_depth else "ROLLED",
        }  # fmt: skip


def _few_on_cpu(kernel: _Kernel, result: Operand) -> None:
    jobs = kernel.planes * kernel.queries
    tasks = min(ceil_div(jobs * kernel.keys, _TASK_KEYS), kernel.plan.bank.units)
    each = ceil_div(jobs, tasks)
    kernel.add("attention_few.cl", {"RESULT": result}, {}, [([jobs, each], [ceil_div(jobs, each)])])


def _forward_on_cpu(kernel: _Kernel, written: Arrays) -> None:
    wanted = min(ceil_div(4 * kernel.plan.bank.units, kernel.planes), kernel.queries // _TILE)
    bands = max(wanted, ceil_div(kernel.queries, _BAND))
    band = round_up(ceil_div(kernel.queries, bands), _STRIP)
    grid = [ceil_div(kernel.queries, band), kernel.planes]
    kernel.add("attention.cl", written, {"BAND": _BAND}, [([band], grid)])


def _backward_on_cpu(kernel: _Kernel, written: Arrays) -> None:
    plan, heads, units = kernel.plan, kernel.planes // kernel.sharing, kernel.plan.bank.units
    even = heads % units == 0 or heads >= 4 * units
    wanted = 1 if even else units // math.gcd(heads, units)
    parts = min(wanted, _MOST_PARTS, ceil_div(kernel.keys, _TILE))
    shape = parts, *kernel.batch, kernel.queries, round_up(kernel.width, 16)
    sums = plan.temporary(FLOAT32, shape)
    first = sums.view(shape[1:], sums.layout.strides[1:])
    launches = [([first.layout.size], [parts, heads])]
    kernel.add("attention.cl", {**written, "OF_QUERY": first}, {}, launches)
    sums = sums.sliced(slice(kernel.width))
    over = sums.layout.shape, (0,)
    plan.compute(lambda x: fn.over("sum", x), [sums], [written["OF_QUERY"]], over=over)


def _tiles_on_gpu(kernel: _Kernel, written: Arrays, side: int) -> None:
    plan, tile, depth = kernel.plan, 4 * side, kernel.width + kernel.value_width
    passes = [(False, written)]
    if kernel.op.backward:
        of_query, *of_keys = written.items()
        passes = [(False, dict([of_query])), (True, dict(of_keys))]
    for by_keys, arrays in passes:
        sharing = kernel.sharing if by_keys else 1
        own, others = (kernel.queries, kernel.keys)[:: -1 if by_keys else 1]
        tiles, each = ceil_div(own, tile), 4 * tile * others * sharing * depth
        spans = plan.spans(kernel.planes // sharing * tiles, each, plan.tuning.launch_products)
        launches = (([tiles, first], [stop - first]) for first, stop in spans)
        kernel.add("attention.cl", arrays, {"SIDE": side, "OF_KEYS": by_keys}, launches, side**2)


def _few_on_gpu(kernel: _Kernel, result: Operand) -> None:
    plan, jobs, runs = kernel.plan, kernel.planes * kernel.queries, ceil_div(kernel.keys, _RUN)
    # A second launch costs about as much as a few runs.
    parts = max(min(_BUSY_GROUPS * cores_of(plan) // jobs, runs, _MOST_RUNS), 1) if runs > 4 else 1
    columns = power_of_two(ceil_div(kernel.value_width, 4))
    each = ceil_div(kernel.keys, parts) * (kernel.width + kernel.value_width)
    spans = plan.spans(jobs * parts, each, plan.tuning.launch_elements)
    launches = (([parts, first], [stop - first]) for first, stop in spans)
    written, pitch = {"RESULT": result}, 4 * columns + 4
    if parts > 1:
        written = {"PARTS": plan.temporary(FLOAT32, (*kernel.batch, kernel.queries, parts * pitch))}
    kernel.add("attention_few.cl", written, {"COLUMNS": columns}, launches, _RUN)
    if parts > 1:
        _join(plan, written["PARTS"], parts, result)


def _join(plan: Builder, found: Operand, parts: int, result: Operand) -> None:
    """Weigh each part's sums by how its top score compares with the others'."""
    (*outer, length), steps = found.layout.shape, found.layout.strides[:-1]
    pitch, shape = length // parts, (*result.layout.shape, parts)
    inputs = [found.view(shape, (*steps, 1, pitch))]
    inputs += [found.view((*outer, 1, parts), (*steps, 0, pitch), pitch - n) for n in (4, 3)]
    mixed, top, total = (symbol(input_of(i, FLOAT32)) for i in range(3))
    highest = fn.over("max", top)
    share = fn.exp(top - fn.where(highest == -math.inf, 0, highest))
    total = fn.over("sum", share * total)
    value = fn.over("sum", share * mixed) * fn.where(total == 0, 0, 1 / total)
    op = Rowwise(shape, *split_terms([value.astype(result.layout.dtype).expr]))
    plan.run(op, inputs, [result.arranged(result.layout.with_new_axes([len(shape) - 1]))])
