"""The pass that drops dead work."""

from .graph import HostCall, Node, Slot


def drop_dead_work(nodes: list[Node]) -> list[Node]:
    """Keep the nodes and outputs that a result, an outside array or an error depends on."""
    needed: set[Slot] = set()
    alive = []
    for node in reversed(nodes):
        wanted = [not ref.slot.private or ref.slot in needed for ref in node.outputs]
        if node.has_expressions:
            wanted = [a or b for a, b in zip(wanted, node.required, strict=True)]
            if any(wanted) and not all(wanted):
                node = node.keeping(wanted)
        may_raise = getattr(node.op, "message", "") or node.uses("checked")
        if not (any(wanted) or may_raise or isinstance(node.op, HostCall)):
            continue
        for ref in node.outputs if node.has_expressions else ():
            if ref.layout.nbytes >= ref.slot.nbytes:  # Nothing written earlier shows through.
                needed.discard(ref.slot)
        needed.update(ref.slot for ref in node.reads)
        alive.append(node)
    return alive[::-1]
