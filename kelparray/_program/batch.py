"""The pass that merges independent runs of one map, such as an optimizer's updates."""

from collections import defaultdict
from typing import Any

from .._core import Batch, LiveNumber, Map
from .graph import Node, Ref, Slot

_MOST_RUNS = 512
_MOST_IN_ONE_SLOT = 64  # Each is compared with the others there.


class _Group:
    """Neighbours that compute the same map on unrelated arrays."""

    def __init__(self, signature: object) -> None:
        self.signature = signature
        self.nodes: list[Node] = []
        self._read: dict[Slot, list[Ref]] = defaultdict(list)
        self._written: dict[Slot, list[Ref]] = defaultdict(list)

    def admits(self, node: Node) -> bool:
        if len(self.nodes) >= _MOST_RUNS:
            return False
        clashes = [(ref, self._written) for ref in (*node.inputs, *node.outputs)]
        clashes += [(ref, self._read) for ref in node.outputs]
        return not any(
            len(used[ref.slot]) >= _MOST_IN_ONE_SLOT or any(map(ref.overlaps, used[ref.slot]))
            for ref, used in clashes
        )

    def add(self, node: Node) -> None:
        self.nodes.append(node)
        for refs, used in ((node.inputs, self._read), (node.outputs, self._written)):
            for ref in refs:
                used[ref.slot].append(ref)


def merge_runs(nodes: list[Node]) -> list[Node]:
    """Merge neighbours that compute the same map on unrelated arrays."""
    groups: list[_Group] = []
    for node in nodes:
        signature = signature_of(node) if type(node.op) is Map else node
        if not (groups and groups[-1].signature == signature and groups[-1].admits(node)):
            groups.append(_Group(signature))
        groups[-1].add(node)
    return [_merged(group.nodes) for group in groups]


def signature_of(node: Node) -> tuple[Any, ...]:
    """Equal for maps that may share a launch."""
    return node.op, len(node.inputs), len(node.scalars), node.outputs[0].slot.bank


def _updates(node: Node) -> tuple[int, ...]:
    """The input that each output is, if all of them are inputs."""
    inputs = [ref.identity for ref in node.inputs]
    found = [inputs.index(ref.identity) for ref in node.outputs if ref.identity in inputs]
    return tuple(found) if len(found) == len(node.outputs) else ()


def _numbers(node: Node) -> tuple[object, ...]:
    return tuple(x.position if type(x) is LiveNumber else repr(x) for x in node.scalars)


def _merged(group: list[Node]) -> Node:
    first = group[0]
    if len(group) == 1:
        return first
    shared, updates = len(set(map(_numbers, group))) == 1, set(map(_updates, group))
    in_place = updates.pop() if len(updates) == 1 else ()
    return Node(
        Batch(first.op, len(group), 0 if shared else len(first.scalars), in_place),
        [ref for node in group for ref in node.inputs],
        [ref for node in group for ref in node.outputs],
        first.scalars if shared else [scalar for node in group for scalar in node.scalars],
        [f"{' + '.join(first.names)} x{len(group)}"],
        first.layer_cache if all(n.layer_cache is first.layer_cache for n in group) else None,
    )
