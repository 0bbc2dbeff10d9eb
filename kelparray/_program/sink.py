"""The pass that moves small updates which nothing waits for to the end, where like ones merge."""

from collections import defaultdict

from .._core import Map
from .batch import signature_of
from .graph import Node, Slot

_SMALL_BYTES = 2**14  # Keeping such inputs until the end costs no memory worth counting.


def sink_updates(nodes: list[Node]) -> list[Node]:
    """Put maps such as those of running statistics last, with their own kind."""
    read: set[Slot] = set()  # By the nodes after this one.
    written: set[Slot] = set()
    kinds: dict[object, list[Node]] = defaultdict(list)
    for node in reversed(nodes):
        inputs, outputs = ({ref.slot for ref in refs} for refs in (node.inputs, node.outputs))
        small = all(slot.nbytes <= _SMALL_BYTES for slot in inputs | outputs)
        free = outputs.isdisjoint(read) and written.isdisjoint(inputs | outputs)
        if type(node.op) is Map and small and free and not node.uses("checked"):
            kinds[signature_of(node)].append(node)
        read |= inputs
        written |= outputs
    last = [node for kind in kinds.values() if len(kind) > 1 for node in reversed(kind)]
    moved = set(last)
    return [*(node for node in nodes if node not in moved), *last]
