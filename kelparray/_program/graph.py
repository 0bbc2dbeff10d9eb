"""A recording as data: slots of memory, and the nodes that read and write them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core import (
    Convolution,
    Expr,
    HostFunction,
    Layout,
    Map,
    Matmul,
    Reduce,
    Rowwise,
    Scan,
    expr,
)
from ..banks import Bank


@dataclasses.dataclass(eq=False)
class Slot:
    """One buffer. The function made it if `temporary`; if also `kept`, it outlives the call."""

    bank: Bank
    nbytes: int
    temporary: bool
    kept: bool = False

    @property
    def private(self) -> bool:
        """Whether nothing but the recording's own nodes can see it."""
        return self.temporary and not self.kept


class Ref(NamedTuple):
    """A view of a slot. `start` counts bytes from the slot's origin."""

    slot: Slot
    layout: Layout
    start: int

    def overlaps(self, other: "Ref") -> bool:
        """Whether the two may share a byte."""
        if self.slot is not other.slot:
            return False
        (low, high), (other_low, other_high) = self.span, other.span
        return low < other_high and other_low < high

    @property
    def span(self) -> tuple[int, int]:
        """The first byte that it covers, and the one after its last."""
        width = self.layout.dtype.itemsize
        return self.start + self.layout.low * width, self.start + self.layout.high * width

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for refs to the same elements in the same arrangement."""
        layout = self.layout
        return self.slot, self.start, layout.dtype, layout.shape, layout.strides_in(layout.shape)


class HostCall(NamedTuple):
    """The operation of a node that Python runs."""

    function: HostFunction


@dataclasses.dataclass(eq=False)
class Node:
    """One dispatch. `names` lists the operations that have been fused into it."""

    op: Any
    inputs: list[Ref]
    outputs: list[Ref]
    scalars: list[Any]
    names: list[str]
    layer_cache: Any = None
    position: int = 0

    @property
    def has_expressions(self) -> bool:
        """Whether the operation is one that overwrites its outputs with expressions' values."""
        return isinstance(self.op, (Map, Reduce, Rowwise, Matmul, Convolution, Scan))

    @property
    def factors(self) -> int:
        """How many leading inputs the operation reads itself, and not through an expression."""
        if isinstance(self.op, (Matmul, Convolution)):
            return 2
        return 0 if self.has_expressions else len(self.inputs)

    @property
    def reads(self) -> list[Ref]:
        """The inputs, and any outputs that are only updated in part."""
        return self.inputs if self.has_expressions else self.inputs + self.outputs

    @property
    def expressions(self) -> tuple[Expr, ...]:
        """The operation's expressions: its terms' values, then its outputs."""
        op = self.op
        if isinstance(op, Scan):
            return (op.term.value,)
        if not self.has_expressions:
            return ()
        return (*(term.value for term in getattr(op, "terms", ())), *op.outputs)

    def uses(self, *ops: str) -> bool:
        """Whether an expression has a node of one of these kinds."""
        return any(node.op in ops for node in expr.walk(self.expressions))

    def rebuilt(self, expressions: Sequence[Expr], **changes: Any) -> "Node":
        """A node with other expressions, holding just the inputs and scalars that those use."""
        node = dataclasses.replace(self, **changes)
        inputs = node.inputs[: node.factors]
        scalars: list[Any] = []
        numbers: dict[Any, int] = {}

        def number(key: Any, items: list[Any], item: Any) -> int:
            if key not in numbers:
                numbers[key] = len(items)
                items.append(item)
            return numbers[key]

        def change(leaf: Expr) -> Expr:
            attr = leaf.attr
            if leaf.op in ("input", "load"):
                ref = node.inputs[attr]
                attr = number((leaf.op, ref.identity), inputs, ref)
            elif leaf.op == "scalar":
                attr = number(attr, scalars, node.scalars[attr])
            return Expr(leaf.op, leaf.dtype, leaf.args, attr)

        roots, op = expr.rewrite(expressions, change), node.op
        if isinstance(op, Scan):
            op = op._replace(term=op.term._replace(value=roots[0]))
        elif isinstance(op, (Reduce, Rowwise)):
            terms = tuple(t._replace(value=v) for t, v in zip(op.terms, roots, strict=False))
            op = op._replace(terms=terms, outputs=roots[len(terms) :])
        else:
            op = op._replace(outputs=roots)
        return dataclasses.replace(node, op=op, inputs=inputs, scalars=scalars)

    def keeping(self, wanted: Sequence[bool]) -> "Node":
        """The node with only some of its outputs."""
        roots = self.expressions
        terms = len(roots) - len(self.outputs)
        kept = [root for root, keep in zip(roots[terms:], wanted, strict=True) if keep]
        outputs = [ref for ref, keep in zip(self.outputs, wanted, strict=True) if keep]
        return self.rebuilt([*roots[:terms], *kept], outputs=outputs)

    @property
    def required(self) -> list[bool]:
        """Which outputs must be computed even if nobody reads them, for the errors they raise."""
        roots = self.expressions[-len(self.outputs) :]
        return [any(node.op == "checked" for node in expr.walk([root])) for root in roots]
