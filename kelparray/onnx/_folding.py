"""Deciding what the host computes, and computing now what never changes."""

import math
from collections.abc import Iterable

import numpy as np

from ._graph import ABSENT, SMALL, Graph, Node
from ._running import on_host
from ._table import ON_HOST, Takes

_MOST_FOLDED = 2**22  # Elements. A larger constant is made on the device in each call.


def _valued(node: Node) -> list[int]:
    """The inputs whose values matter, and not only their shapes."""
    return [x for x, takes in zip(node.inputs, node.takes, strict=True) if takes is not Takes.SHAPE]


def _as_data(node: Node) -> list[tuple[int, Takes]]:
    pairs = zip(node.inputs, node.takes, strict=True)
    return [(x, takes) for x, takes in pairs if takes is not Takes.SHAPE and takes not in ON_HOST]


def steering(graph: Graph, stored: Iterable[int]) -> set[int]:
    """The values that decide shapes or branches, and follow from shapes and `stored` ones alone.

    Their nodes are marked, so that they run on the host whatever their size.
    """
    nodes, knowable = list(graph.walk()), {ABSENT, *stored}
    for node in nodes:
        sources = [*_valued(node), *(x for inner in node.graphs.values() for x in inner.outputs)]
        pure = not node.operator.impure or node.operator.name == "If"
        if pure and knowable.issuperset(sources):
            knowable.update(node.outputs)
    wanted: set[int] = set()
    for node in reversed(nodes):
        pairs = zip(node.inputs, node.takes, strict=True)
        wanted.update(x for x, takes in pairs if takes in ON_HOST and x in knowable)
        outputs = [slot for slot in node.outputs if slot]
        if knowable.issuperset(outputs) and (node.operator.counts or wanted.intersection(outputs)):
            node.steers = True
            wanted.update(_valued(node))
            for inner in node.graphs.values():
                wanted.update(
                    x for x, y in zip(inner.outputs, node.outputs, strict=False) if y in wanted
                )
    return wanted - {ABSENT}


def reaching_outputs(graph: Graph) -> set[int]:
    """The values that go into some output's elements, and do not just decide shapes or branches."""
    found = {slot for inner in graph.graphs() for slot in inner.outputs}
    for node in reversed(list(graph.walk())):
        if any(slot in found for slot in node.outputs if slot):
            found.update(slot for slot, _ in _as_data(node))
    return found


def _size_bound(node: Node, args: list[np.ndarray | None]) -> float:
    """More elements than the node's results have."""
    arrays = [x for x in args if x is not None]
    if node.operator.grows:
        pairs = [(x, takes) for x, takes in zip(args, node.takes, strict=True) if x is not None]
        counts = [abs(n) for x, takes in pairs if takes in ON_HOST for n in x.ravel().tolist() if n]
        sizes = [x.size for x, takes in pairs if takes not in ON_HOST]
        return math.prod([*sizes, *(max(float(n), 1 / n) for n in counts)], start=1.0)
    if node.takes.count(Takes.OPERAND) > 1:
        return math.prod(np.broadcast_shapes(*(x.shape for x in arrays)))
    return sum(x.size for x in arrays)


def fold(graph: Graph, constants: dict[int, np.ndarray]) -> None:
    """Run the nodes that have only constants for inputs, and add their results to those."""
    kept = []
    for node in graph.nodes:
        for inner in node.graphs.values():
            fold(inner, constants)
        results = None
        if not node.operator.impure and all(x in constants for x in node.inputs if x):
            args = [constants.get(slot) for slot in node.inputs]
            try:
                results = on_host(node, args) if _size_bound(node, args) <= _MOST_FOLDED else None
            except (ArithmeticError, LookupError, MemoryError, TypeError, ValueError):
                results = None  # It raises again if it is run, and its branch may never be taken.
        if results is None or len(results) < len(node.outputs):
            kept.append(node)
        else:
            constants.update(x for x in zip(node.outputs, results, strict=False) if x[0])
    graph.nodes = kept


def needed_on_device(graph: Graph, held: dict[int, np.ndarray]) -> set[int]:
    """Those of the constants that the host holds which will meet device data as arrays."""
    hosted, found = {ABSENT, *held}, set(graph.outputs)
    for node in graph.walk():
        may_stay = not node.operator.impure and (node.steers or not node.operator.grows)
        sources = _valued(node)
        small = all(held[x].size <= SMALL for x in sources if x in held)
        if may_stay and hosted.issuperset(sources) and (small or node.steers):
            hosted.update(node.outputs)
            continue
        for slot, takes in _as_data(node):
            if slot in held and takes is not Takes.ANY:
                as_number = held[slot].size == 1 if takes is Takes.OPERAND else not held[slot].ndim
                if takes is Takes.ARRAY or not as_number:
                    found.add(slot)
    return {slot for slot in found if slot in held}
