"""Graph nodes and the backward walk. It knows no array class."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from .._core import state


class Node:
    """One differentiable step. It never holds its outputs, so arrays die without the collector.

    `backward(*gradients of the outputs, *saved)` gives one gradient, or None, per parent. Each of
    `saved` is None or a function that returns the value.
    """

    __slots__ = ("name", "parents", "backward", "saved", "outputs", "layer_cache")

    def __init__(
        self,
        name: str,
        parents: Sequence["Edge | None"],
        backward: Callable[..., Sequence[Any]],
        saved: Sequence[Callable[[str], Any] | None] = (),
        outputs: int = 1,
    ) -> None:
        self.name, self.parents, self.backward, self.outputs = name, parents, backward, outputs
        self.saved: Sequence[Callable[[str], Any] | None] | None = saved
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
        """The gradient that a complete total stands for."""


def run_backward(root: Edge, grad: Any, algebra: Algebra, retain_graph: bool) -> None:
    """Pass `grad` back from `root`, running each node once all its consumers have run."""
    waiting = _count_consumers(root.node)
    totals: dict[Node, list[Any]] = {}

    def deliver(edge: Edge, grad: Any) -> None:
        slots = totals.setdefault(edge.node, [None] * edge.node.outputs)
        slots[edge.slot] = algebra.add(slots[edge.slot], grad, edge.form)

    def run(node: Node) -> None:
        state.layer_cache = node.layer_cache
        grads = [None if total is None else algebra.finish(total) for total in totals.pop(node)]
        saved = [None if fetch is None else fetch(node.name) for fetch in node.saved or ()]
        if not retain_graph and any(node.saved or ()):
            node.saved = None
        for edge, part in zip(node.parents, node.backward(*grads, *saved), strict=False):
            if edge is not None and part is not None:
                deliver(edge, part)

    modes = state.grad_enabled, state.layer_cache
    state.grad_enabled = False
    try:
        deliver(root, grad)
        ready = [root.node]
        while ready:
            node = ready.pop()
            if node in totals:
                run(node)
            # Leaves go on top, so that their gradients are complete as early as can be.
            for edge in sorted(filter(None, node.parents), key=lambda e: not e.node.parents):
                waiting[edge.node] -= 1
                if not waiting[edge.node]:
                    ready.append(edge.node)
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
