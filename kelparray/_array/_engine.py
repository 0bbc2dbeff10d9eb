"""Graph nodes and the backward walk. It knows no array class."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from .._core import state

_NOTHING: Iterator[Any] = iter(())


class Node:
    """One differentiable step. It never holds its outputs, so arrays die without the collector.

    `backward(*gradients of the outputs, *saved)` gives one gradient, or None, per parent. Each of
    `saved` is None, or what the algebra restores a value from.
    """

    __slots__ = ("name", "parents", "backward", "saved", "outputs", "layer_cache")

    def __init__(
        self,
        name: str,
        parents: Sequence["Edge | None"],
        backward: Callable[..., Sequence[Any]],
        saved: Sequence[Any] = (),
        outputs: int = 1,
    ) -> None:
        self.name, self.parents, self.backward, self.outputs = name, parents, backward, outputs
        self.saved: Sequence[Any] | None = saved
        self.layer_cache = state.layer_cache


class Edge(NamedTuple):
    """Output `slot` of `node`. `form` tells the algebra what its gradient must look like."""

    node: Node
    slot: int
    form: Any


class Algebra(Protocol):
    """The little arithmetic that the walk needs."""

    def add(self, total: Any, grad: Any, form: Any) -> Any:
        """`total`, which may be None, with `grad` added."""

    def finish(self, total: Any) -> Any:
        """The gradient that a complete total stands for. None stays None."""

    def restore(self, node: Node) -> list[Any]:
        """The values that a node saved."""


def run_backward(root: Node, grads: list[Any], algebra: Algebra, retain_graph: bool) -> None:
    """Pass `root`'s gradients back, running each node once all its consumers have run."""
    waiting = _count_consumers(root)
    add, finish, restore = algebra.add, algebra.finish, algebra.restore
    modes = state.grad_enabled, state.layer_cache
    state.grad_enabled = False
    try:
        totals: dict[Node, list[Any]] = {root: grads}
        ready, leaves = [root], list[Node]()
        while ready or leaves:
            # Leaves go first, so that their gradients are complete as early as can be.
            node = (leaves or ready).pop()
            parts: Iterator[Any] = _NOTHING
            if node in totals:
                state.layer_cache = node.layer_cache
                given = [*map(finish, totals.pop(node))]
                if node.saved:
                    given += restore(node)
                    if not retain_graph and any(node.saved):
                        node.saved = None
                parts = iter(node.backward(*given))
                del given
            for edge in node.parents:
                part = next(parts, None)
                if edge is None:
                    continue
                parent, slot, form = edge
                if part is not None:
                    slots = totals.get(parent)
                    if slots is None:
                        slots = totals[parent] = [None] * parent.outputs
                    slots[slot] = add(slots[slot], part, form)
                waiting[parent] = left = waiting[parent] - 1
                if not left:
                    (ready if parent.parents else leaves).append(parent)
            part = slots = None  # So that their memory is free for the next node.
    finally:
        state.grad_enabled, state.layer_cache = modes


def _count_consumers(root: Node) -> dict[Node, int]:
    """Also refuses a spent graph, before any gradient has been changed."""
    counts = {root: 0}
    stack = [root]
    while stack:
        node = stack.pop()
        if node.saved is None:
            raise RuntimeError(
                f"backward: the values that {node.name} saved were freed by an earlier backward(). "
                "Pass retain_graph=True to that call, or detach() what is carried between steps."
            )
        for edge in node.parents:
            if edge is None:
                continue
            if edge.node not in counts:
                counts[edge.node] = 0
                stack.append(edge.node)
            counts[edge.node] += 1
    return counts
