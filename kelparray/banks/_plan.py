"""Plans: prepared operations, and plans made of other plans."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._core import (
    DType,
    Element,
    Expr,
    Layout,
    Map,
    Operation,
    Reduce,
    Shape,
    cast,
    dense_layout,
    expr,
    input_of,
    inputs_read,
    renumber,
    reshaped,
    scalar,
    split_terms,
    substitute,
    symbol,
    walk,
)

if TYPE_CHECKING:
    from ._bank import Bank, Buffer


class Plan(ABC):
    """An operation prepared for fixed layouts. It is cached, and launched many times."""

    workspace: tuple[Layout, ...] = ()  # Scratch arrays that each launch is lent.
    launches = 1

    @abstractmethod
    def launch(
        self, buffers: Sequence["Buffer"], offsets: Sequence[int], scalars: Sequence[Any]
    ) -> None:
        """Start the work. The operands are the inputs, the outputs, then the workspace.

        Each offset counts elements of that operand's dtype.
        """


Request = tuple[Operation, Sequence[Layout], Sequence[Layout]]  # With its inputs and outputs.
Arguments = tuple[Sequence["Buffer"], Sequence[int], Sequence[Any]]


class Replayer:
    """Launches the same plans in order on every run. A bank may keep their arguments set."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self.plans = plans

    def run(
        self,
        arguments: Callable[[int], Arguments],
        changed: Iterable[int],
        written: Sequence["Buffer"],
    ) -> None:
        """`arguments(i)` gives plan i's, which are the last run's unless i is in `changed`."""
        for index, plan in enumerate(self.plans):
            plan.launch(*arguments(index))


class Operand(NamedTuple):
    """A view of a composite plan's operand number `slot`, `offset` elements past its start."""

    slot: int
    layout: Layout
    offset: int = 0

    def view(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> "Operand":
        """Another view of the same operand, starting `skip` elements later."""
        layout = self.layout.with_axes(shape, strides)
        return Operand(self.slot, layout.at(skip) if layout.aligned else layout, self.offset + skip)

    def arranged(self, layout: Layout | None) -> "Operand":
        """The same elements under a layout derived from this one's."""
        assert layout is not None
        return self._replace(layout=layout)

    def reshaped(self, shape: Shape) -> "Operand":
        """The same elements under a shape that needs no copy."""
        return self.arranged(reshaped(self.layout, shape))

    def sliced(self, *parts: slice) -> "Operand":
        """Slices of the last axes."""
        shape, strides, skip = list(self.layout.shape), list(self.layout.strides), 0
        for axis, part in enumerate(parts, -len(parts)):
            kept = range(shape[axis])[part]
            skip += kept.start * strides[axis] if kept else 0
            shape[axis], strides[axis] = len(kept), strides[axis] * kept.step
        return self.view(shape, strides, skip)

    def swapped(self) -> "Operand":
        """With the last two axes exchanged."""
        rank = self.layout.ndim
        return self.arranged(self.layout.permuted([*range(rank - 2), rank - 1, rank - 2]))


class Step(NamedTuple):
    """A plan that is not itself composite, and the operands that it gets."""

    plan: Plan
    operands: tuple[Operand, ...]
    extra_scalars: tuple[Any, ...] = ()  # Fixed numbers, at negative scalar positions.


class Composite(Plan):
    """Several plans in order, built by calling `temporary`, `run` and `add`.

    Every step sees the launch's scalars.
    """

    def __init__(self, bank: "Bank", inputs: Sequence[Layout], outputs: Sequence[Layout]) -> None:
        self.bank = bank
        self.inputs = [Operand(i, layout) for i, layout in enumerate(inputs)]
        self.outputs = [Operand(i, layout) for i, layout in enumerate(outputs, len(inputs))]
        self.steps: list[Step] = []
        self.launches = 0
        self._lent: list[int] = []  # Where the steps' own scratch arrays are in the workspace.
        self._plans: dict[object, Plan] = {}

    def temporary(self, dtype: DType, shape: Shape, order: Shape | None = None) -> Operand:
        """A scratch array that lives for one launch."""
        return self._scratch(dense_layout(dtype, tuple(shape), order))

    def _scratch(self, layout: Layout) -> Operand:
        self.workspace += (layout,)
        return Operand(len(self.inputs) + len(self.outputs) + len(self.workspace) - 1, layout)

    def borrowed(self, dtype: DType, shape: Shape) -> Operand:
        """A scratch array for the next step alone, which must have no workspace of its own."""
        return self._lend(0, dense_layout(dtype, shape))

    def _lend(self, number: int, layout: Layout) -> Operand:
        """A step's scratch array. Steps run one after another, so they all share these."""
        if number == len(self._lent):
            self._lent.append(len(self.workspace))
            return self._scratch(layout)
        at = self._lent[number]
        if layout.nbytes > self.workspace[at].nbytes:
            self.workspace = (*self.workspace[:at], layout, *self.workspace[at + 1 :])
        return Operand(len(self.inputs) + len(self.outputs) + at, layout)

    def run(
        self,
        op: Operation,
        inputs: Sequence[Operand],
        outputs: Sequence[Operand],
        numbers: Sequence[Any] = (),
    ) -> None:
        """Append one of the bank's operations. It sees `numbers[i]` as scalar `-1 - i`."""
        if outputs[0].layout.size:
            layouts = tuple(x.layout for x in inputs), tuple(x.layout for x in outputs)
            if (key := (type(op), op, layouts)) not in self._plans:
                self._plans[key] = self.plan_of(op, *layouts)
            self.add(self._plans[key], [*inputs, *outputs], tuple(reversed(numbers)))

    def compute(
        self,
        body: Callable[..., Element | tuple[Element, ...]],
        inputs: Sequence[Operand],
        outputs: Sequence[Operand],
        *numbers: float,
        over: tuple[Shape, Shape] | None = None,
    ) -> None:
        """Append a map whose `body` gets a Symbol for each input, and then for each number.

        With `over`, a shape and some of its axes, it is a reduction.
        """
        args = [symbol(input_of(i, x.layout.dtype)) for i, x in enumerate(inputs)]
        values = body(*args, *(scalar(-1 - i, type(x)) for i, x in enumerate(numbers)))
        pairs = zip(values if isinstance(values, tuple) else [values], outputs, strict=True)
        exprs = tuple(symbol(value).astype(out.layout.dtype).expr for value, out in pairs)
        exprs = exprs if self.bank.has_float64 else expr.narrow(exprs)
        self.run(
            Reduce(*over, *split_terms(exprs)) if over else Map(exprs), inputs, outputs, numbers
        )

    def plan_of(self, op: Operation, inputs: Sequence[Layout], outputs: Sequence[Layout]) -> Plan:
        """The plan for one of the steps."""
        return self.bank.prepare(op, inputs, outputs)

    def copy(self, source: Operand, target: Operand) -> Operand:
        """Append a copy, converting the dtype if need be, and return `target`."""
        value = cast(input_of(0, source.layout.dtype), target.layout.dtype)
        self.run(Map((value,)), [source], [target])
        return target

    def finish(self, outputs: Sequence[Expr], results: Sequence[Operand]) -> None:
        """Append a map into all outputs that reads `result` i from `results[i]`."""
        exprs, inputs = self.reading(outputs, results)
        self.run(Map(exprs), inputs, self.outputs)

    def reading(
        self, exprs: Sequence[Expr], results: Sequence[Operand]
    ) -> tuple[tuple[Expr, ...], list[Operand]]:
        """Expressions that read results from operands, with just the operands that they need."""
        operands = [*self.inputs, *results]
        stored = {
            node: cast(input_of(len(self.inputs) + i, results[i].layout.dtype), node.dtype)
            for node in walk(exprs)
            if node.op == "result" and (i := node.attr) is not None
        }
        exprs = substitute(exprs, stored)
        used = inputs_read(exprs)
        return renumber(exprs, {old: new for new, old in enumerate(used)}), [
            operands[i] for i in used
        ]

    def add(self, plan: Plan, operands: Sequence[Operand], extra: tuple[Any, ...] = ()) -> None:
        """Append a prepared plan."""
        given = [*operands, *(self._lend(*x) for x in enumerate(plan.workspace))]
        self.launches += plan.launches
        if not isinstance(plan, Composite):
            self.steps.append(Step(plan, tuple(given), extra))
            return
        for step in plan.steps:
            moved = tuple(
                Operand(given[x.slot].slot, x.layout, given[x.slot].offset + x.offset)
                for x in step.operands
            )
            self.steps.append(Step(step.plan, moved, step.extra_scalars or extra))

    def simplest(self) -> Plan:
        """The only step itself, if it takes the operands as they come."""
        if len(self.steps) == 1 and not self.workspace and not self.steps[0].extra_scalars:
            plan, operands, _ = self.steps[0]
            expected = [(i, 0) for i in range(len(self.inputs) + len(self.outputs))]
            if [(x.slot, x.offset) for x in operands] == expected:
                return plan
        return self

    def launch(
        self, buffers: Sequence["Buffer"], offsets: Sequence[int], scalars: Sequence[Any]
    ) -> None:
        """Launch every step."""
        for plan, operands, extra in self.steps:
            plan.launch(
                [buffers[x[0]] for x in operands],
                [offsets[x[0]] + x[2] for x in operands],
                (*scalars, *extra) if extra else scalars,
            )
