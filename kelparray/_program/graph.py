"""A recording as data: slots of memory, and the nodes that read and write them."""

import dataclasses
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from .._core import (
    PRODUCTS,
    Expr,
    HostFunction,
    Layout,
    Map,
    Reduce,
    Rowwise,
    Scan,
    expr,
    factors_of,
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
        a, b = self.layout, other.layout
        width, other_width = a.dtype.itemsize, b.dtype.itemsize
        return (
            self.start + a.low * width < other.start + b.high * other_width
            and other.start + b.low * other_width < self.start + a.high * width
        )

    @property
    def identity(self) -> tuple[Any, ...]:
        """Equal for refs to the same elements in the same arrangement."""
        return self.slot, self.start, _arrangement(self.layout)


@lru_cache(maxsize=4096)
def _arrangement(layout: Layout) -> str:
    return repr((layout.dtype, layout.shape, layout.strides_in(layout.shape)))


# A program that loops meets the same expressions many times, so what is learnt of them is kept.


class Facts(NamedTuple):
    """The kinds of node in some expressions, how many nodes, and the inputs read either way."""

    ops: frozenset[str]
    size: int
    in_step: list[int]
    gathered: list[int]


@lru_cache(maxsize=4096)
def facts_of(roots: tuple[Expr, ...]) -> Facts:
    """The facts of some expressions."""
    nodes = expr.walk(roots)
    read = [sorted({n.attr for n in nodes if n.op == how}) for how in ("input", "load")]
    return Facts(frozenset(node.op for node in nodes), len(nodes), read[0], read[1])


@lru_cache(maxsize=4096)
def _renumbered(
    roots: tuple[Expr, ...], factors: int, firsts: tuple[int, ...]
) -> tuple[tuple[Expr, ...], list[int], list[int]]:
    """Expressions with no gaps in their numbering, and the inputs and scalars that they keep.

    `firsts` gives, for each input, the first one that is the same array.
    """
    inputs, scalars = list(range(factors)), list[int]()
    numbers: dict[tuple[str, int], int] = {}

    def change(leaf: Expr) -> Expr:
        if leaf.op not in ("input", "load", "scalar"):
            return leaf
        items, old = (scalars, leaf.attr) if leaf.op == "scalar" else (inputs, firsts[leaf.attr])
        if (leaf.op, old) not in numbers:
            numbers[leaf.op, old] = len(items)
            items.append(old)
        return Expr(leaf.op, leaf.dtype, leaf.args, numbers[leaf.op, old])

    return expr.rewrite(roots, change), inputs, scalars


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
    phase: int = 0  # Only nodes of one phase fuse.
    position: int = 0

    @property
    def has_expressions(self) -> bool:
        """Whether the operation is one that overwrites its outputs with expressions' values."""
        return isinstance(self.op, (Map, Reduce, Rowwise, Scan, *PRODUCTS))

    @property
    def factors(self) -> int:
        """How many leading inputs the operation reads itself, and not through an expression."""
        if isinstance(self.op, PRODUCTS):
            return factors_of(self.op)
        return 0 if self.has_expressions else len(self.inputs)

    @property
    def reads(self) -> list[Ref]:
        """The inputs, and any outputs that are only updated in part."""
        return self.inputs if self.has_expressions else self.inputs + self.outputs

    @property
    def expressions(self) -> tuple[Expr, ...]:
        """The operation's expressions: its terms' values, then its outputs."""
        op = self.op
        if type(op) is Map:
            return op.outputs
        if isinstance(op, Scan):
            return (op.term.value,)
        if not self.has_expressions:
            return ()
        return (*(term.value for term in getattr(op, "terms", ())), *op.outputs)

    def uses(self, *ops: str) -> bool:
        """Whether an expression has a node of one of these kinds."""
        return not facts_of(self.expressions).ops.isdisjoint(ops)

    def rebuilt(self, expressions: Sequence[Expr], **changes: Any) -> "Node":
        """A node with other expressions, holding just the inputs and scalars that those use."""
        node, op = Node(**{**vars(self), **changes}), self.op
        seen: dict[object, int] = {}
        firsts = tuple([seen.setdefault(ref.identity, i) for i, ref in enumerate(node.inputs)])
        roots, inputs, scalars = _renumbered(tuple(expressions), node.factors, firsts)
        if isinstance(op, Scan):
            op = op._replace(term=op.term._replace(value=roots[0]))
        elif isinstance(op, (Reduce, Rowwise)):
            terms = tuple(t._replace(value=v) for t, v in zip(op.terms, roots, strict=False))
            op = op._replace(terms=terms, outputs=roots[len(terms) :])
        else:
            op = op._replace(outputs=roots)
        node.op, node.inputs = op, [node.inputs[i] for i in inputs]
        node.scalars = [node.scalars[i] for i in scalars]
        return node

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
        if not self.uses("checked"):
            return [False] * len(roots)
        return ["checked" in facts_of((root,)).ops for root in roots]
