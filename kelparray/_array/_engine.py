"""Graph nodes and the backward walk. It knows no array class."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from .._core import state

_NOTHING: Iterator[Any] = iter(())

Rule: TypeAlias = Callable[..., Sequence[Any]]


class Node:
    """One differentiable step. It never holds its outputs, so arrays die without the collector.

    `backward(*gradients of the outputs, *saved)` gives one gradient, or None, per parent. Each of
    `saved` is None, or what the algebra restores a value from, and `origins` has its place in the
    graph. `second` takes over from `backward` where gradients must be differentiable too.
    """

    __slots__ = (
        "name", "parents", "backward", "saved", "outputs", "layer_cache", "second", "origins",
        "hooks", "bypassed", "__weakref__",
    )  # fmt: skip

    def __init__(
        self,
        name: str,
        parents: Sequence["Edge | None"],
        backward: Rule,
        saved: Sequence[Any] = (),
        outputs: int = 1,
        second: Rule | None = None,
    ) -> None:
        self.name, self.parents, self.backward, self.outputs = name, parents, backward, outputs
        self.saved: Sequence[Any] | None = saved
        self.layer_cache, self.second = state.layer_cache, second
        self.origins: Sequence[Any] = ()
        self.hooks: list[Callable[[list[Any]], None]] | None = None
        self.bypassed = ""  # The captured function that takes part of its gradient another way.


class Edge(NamedTuple):
    """Output `slot` of `node`. `form` tells the algebra what its gradient must look like."""

    node: Node
    slot: int
    form: Any


class Algebra(Protocol):
    """The little arithmetic that the walk needs."""

    records: bool  # Whether the gradients join the graph.
    edges: Sequence[Edge | None] | None  # In a partial walk, the running node's that are of use.

    def add(self, total: Any, grad: Any, form: Any) -> Any:
        """`total`, which may be None, with `grad` added."""

    def finish(self, total: Any) -> Any:
        """The gradient that a complete total stands for. None stays None."""

    def restore(self, node: Node) -> list[Any]:
        """The values that a node saved."""

    def derive(self, node: Node, given: list[Any]) -> Sequence[Any]:
        """A node's gradients, as part of the graph."""


Watchers: TypeAlias = Mapping[Node, Callable[[list[Any]], None]]
Routes: TypeAlias = Mapping[Node, Sequence[Edge | None]]


def run_backward(
    root: Node,
    algebra: Algebra,
    retain_graph: bool,
    watchers: Watchers,
    routes: Routes | None = None,
) -> None:
    """Pass back the gradients that `root` makes, running each node once all its consumers have run.

    A node's hooks may replace its outputs' gradients, and then its watcher sees them. With `routes`
    the walk takes only those edges, and a node that has none does not run.
    """
    waiting = _count_consumers(root, routes)
    add, finish, restore, records = algebra.add, algebra.finish, algebra.restore, algebra.records
    modes = state.grad_enabled, state.layer_cache
    try:
        state.grad_enabled = records
        totals: dict[Node, list[Any]] = {root: []}
        ready, leaves = [root], list[Node]()
        while ready or leaves:
            # Leaves go first, so that their gradients are complete as early as can be.
            node = (leaves or ready).pop()
            parts: Iterator[Any] = _NOTHING
            edges = node.parents
            if routes is not None:
                algebra.edges = edges = routes[node]
            if node in totals:
                state.layer_cache = node.layer_cache
                given = [*map(finish, totals.pop(node))]
                if node.hooks:
                    for hook in node.hooks.copy():
                        hook(given)
                if watchers and node in watchers:
                    watchers[node](given)
                if routes is None or any(edges):
                    if node.saved:
                        given += restore(node)
                        if not retain_graph and any(node.saved):
                            node.saved = None
                    parts = iter(algebra.derive(node, given) if records else node.backward(*given))
                del given
            for edge in edges:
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


def _count_consumers(root: Node, routes: Routes | None) -> dict[Node, int]:
    """Also refuses a spent graph, before any gradient has been changed."""
    counts = {root: 0}
    stack = [root]
    while stack:
        node = stack.pop()
        edges = node.parents if routes is None else routes[node]
        if node.saved is None and any(edges):
            raise RuntimeError(
                f"backward: the values that {node.name} saved were freed by an earlier backward(). "
                "Pass retain_graph=True to that call, or detach() what is carried between steps."
            )
        for edge in edges:
            if edge is None:
                continue
            if edge.node not in counts:
                counts[edge.node] = 0
                stack.append(edge.node)
            counts[edge.node] += 1
    return counts


def nodes_behind(root: Node, last: Collection[Node] = ()) -> list[Node]:
    """Every node that `root` leads to, each after its parents. It looks no further than `last`."""
    done: dict[Node, None] = {}
    stack = [root]
    while stack:
        node = stack[-1]
        edges = () if node in last or node in done else node.parents
        if waiting := [edge.node for edge in edges if edge and edge.node not in done]:
            stack += waiting
        else:
            done[stack.pop()] = None
    return list(done)


def routes_to(root: Node, targets: Sequence[Edge], independent: bool) -> Routes:
    """The edges on the way to any target. `independent` ones do not lead to each other."""
    ends, nodes = {edge[:2] for edge in targets}, {edge.node for edge in targets}
    routes: dict[Node, list[Edge | None]] = {}
    leading: set[Node] = set()
    for node in nodes_behind(root, nodes if independent else ()):
        edges = () if independent and node in nodes else node.parents
        routes[node] = [e if e and (e.node in leading or e[:2] in ends) else None for e in edges]
        if any(routes[node]):
            leading.add(node)
    return routes
