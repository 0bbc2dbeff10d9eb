"""The pass that merges independent runs of one map, such as an optimizer's updates."""

from typing import Any

from .._core import Batch, Map
from .graph import Node

_MOST_RUNS = 512


def merge_runs(nodes: list[Node]) -> list[Node]:
    """Merge neighbours that compute the same map on unrelated arrays."""
    groups: list[list[Node]] = []
    for node in nodes:
        group = groups[-1] if groups else []
        if (
            0 < len(group) < _MOST_RUNS
            and type(node.op) is Map
            and _signature(node) == _signature(group[0])
            and all(_independent(node, other) for other in group)
        ):
            group.append(node)
        else:
            groups.append([node])
    return [group[0] if len(group) == 1 else _merged(group) for group in groups]


def _signature(node: Node) -> tuple[Any, ...]:
    banks = [ref.slot.bank for ref in node.outputs]
    return type(node.op), node.op, len(node.inputs), len(node.scalars), banks


def _independent(a: Node, b: Node) -> bool:
    return not any(
        written.overlaps(ref)
        for writer, other in ((a, b), (b, a))
        for written in writer.outputs
        for ref in (*other.inputs, *other.outputs)
    )


def _merged(group: list[Node]) -> Node:
    first = group[0]
    return Node(
        Batch(first.op, len(group), len(first.scalars)),
        [ref for node in group for ref in node.inputs],
        [ref for node in group for ref in node.outputs],
        [scalar for node in group for scalar in node.scalars],
        [f"{' + '.join(first.names)} x{len(group)}"],
        first.layer_cache if all(n.layer_cache is first.layer_cache for n in group) else None,
    )
