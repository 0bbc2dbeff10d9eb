"""The pass that fuses element-wise work with what comes before and after it.

There are two moves. *Joining* puts a map behind its producer (another map, a product, a
convolution, a reduction or a row program) in one kernel. *Inlining* computes a map's value again
inside a consumer, such as a reduction, that cannot store it.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from .._core import PRODUCTS, Expr, Map, Recurrence, Reduce, Rowwise, Shape, expr, is_widened
from .._runtime import read_in_step
from .geometry import carried, fastest_axis
from .graph import Node, Ref, Slot, facts_of

# Kernel arguments must fit in 1,024 bytes, and long kernels run out of registers.
_MOST_OPERANDS = 14
_MOST_SCALARS = 24
_MOST_NODES = 400
_MOST_SEARCHED = 32  # Other uses of one array, so that the pass takes linear time.
_CHEAP = {"input", "scalar", "constant", "cast", "add", "subtract", "multiply", "negative", "relu"}


def fuse(nodes: list[Node]) -> list[Node]:
    """The nodes, fused wherever that changes no value."""
    program = _Program(nodes)
    for position in range(len(nodes)):
        node: Node | None = program.nodes.get(position)
        program.open = {(ref.slot, ref.start) for ref in node.inputs} if node else set()
        while node is not None and node.has_expressions:
            node = program.join(node) or program.inline(node)
        program.note_writes(nodes[position])
    return [program.nodes[position] for position in sorted(program.nodes)]


class _Program:
    """Nodes by position, with the positions of each slot's readers and writers, in order."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes: dict[int, Node] = {}
        # The inputs whose producers are worth a look. What a join brings along has had its turn.
        self.open: set[tuple[Slot, int]] = set()
        self._written: dict[Slot, tuple[int, int]] = {}  # The bytes that writes so far lie within.
        self.readers: dict[Slot, list[int]] = defaultdict(list)
        self.writers: dict[Slot, list[int]] = defaultdict(list)
        for position, node in enumerate(nodes):
            self._add(node, position)

    def _lists_of(self, node: Node) -> list[list[int]]:
        readers = [self.readers[slot] for slot in {ref.slot for ref in node.reads}]
        return readers + [self.writers[slot] for slot in {ref.slot for ref in node.outputs}]

    def _add(self, node: Node, position: int) -> Node:
        node.position, self.nodes[position] = position, node
        for positions in self._lists_of(node):
            insort(positions, position)
        return node

    def _remove(self, node: Node) -> None:
        del self.nodes[node.position]
        for positions in self._lists_of(node):
            del positions[bisect_left(positions, node.position)]

    def note_writes(self, node: Node) -> None:
        """The pass has come to the node after this one."""
        for slot, layout, start in node.outputs:
            low, high = (start + n * layout.dtype.itemsize for n in (layout.low, layout.high))
            before = self._written.get(slot, (low, high))
            self._written[slot] = min(before[0], low), max(before[1], high)

    def _may_be_written(self, ref: Ref) -> bool:
        (slot, layout, start), width = ref, ref.layout.dtype.itemsize
        low, high = self._written.get(slot, (0, 0))
        return (
            low < high and low < start + layout.high * width and start + layout.low * width < high
        )

    def _producers(self, node: Node) -> list[tuple[Node, int, int]]:
        """(producer, its output, our input) for each input read in step, latest producer first."""
        found = []
        for index in facts_of(node.expressions).in_step:
            ref = node.inputs[index]
            if (ref.slot, ref.start) not in self.open or not self._may_be_written(ref):
                continue
            positions = self.writers[ref.slot]
            stop = bisect_left(positions, node.position)
            for position in reversed(positions[max(stop - _MOST_SEARCHED, 0) : stop]):
                writer = self.nodes[position]
                if outputs := [
                    j for j, output in enumerate(writer.outputs) if output.overlaps(ref)
                ]:
                    found += [(writer, outputs[-1], index)] * (writer.phase == node.phase)
                    break
        return sorted(found, key=lambda item: -item[0].position)

    def _used_between(self, refs: Sequence[Ref], low: int, high: int, writes: bool) -> bool:
        """Whether a node between two positions may write, or read, one of these."""
        for ref in refs:
            positions = (self.writers if writes else self.readers)[ref.slot]
            start, stop = bisect_right(positions, low), bisect_left(positions, high)
            if stop - start > _MOST_SEARCHED:
                return True
            for node in map(self.nodes.__getitem__, positions[start:stop]):
                if any(map(ref.overlaps, node.outputs if writes else node.reads)):
                    return True
        return False

    def _can_cross(self, node: Node, low: int, high: int) -> bool:
        """Whether `node` commutes with every node between two positions."""
        written = self._used_between([*node.reads, *node.outputs], low, high, writes=True)
        return not written and not self._used_between(node.outputs, low, high, writes=False)

    def _only_read_by(self, slot: Slot, *nodes: Node) -> bool:
        allowed = [node.position for node in nodes]
        return slot.private and all(position in allowed for position in self.readers[slot])

    def join(self, node: Node) -> Node | None:
        """Merge a map with one of its producers."""
        for producer, output, index in self._producers(node) if type(node.op) is Map else ():
            span = producer.position, node.position
            places = [
                p for p, n in zip(span, (node, producer), strict=True) if self._can_cross(n, *span)
            ]
            merged = _joined(producer, output, node, index) if places else None
            if merged is None:
                continue
            own = len(node.outputs)
            wanted = [
                i < own or needed or not self._only_read_by(ref.slot, producer, node)
                for i, (ref, needed) in enumerate(zip(merged.outputs, merged.required, strict=True))
            ]
            merged = merged if all(wanted) else merged.keeping(wanted)
            if _is_sound(merged):
                self.open.discard((node.inputs[index].slot, node.inputs[index].start))
                self._remove(producer)
                self._remove(node)
                return self._add(merged, places[0])
        return None

    def inline(self, node: Node) -> Node | None:
        """Replace one of the node's inputs by the map that made it."""
        for producer, output, index in self._producers(node):
            ref = producer.outputs[output]
            if type(producer.op) is not Map or not ref.slot.private:
                continue
            source = producer.keeping([j == output for j in range(len(producer.outputs))])
            if self._used_between(source.inputs, producer.position - 1, node.position, writes=True):
                continue
            shape = _shape_of(node)
            spreads = (
                node.inputs[index]
                .layout.with_axes(shape, node.inputs[index].layout.strides_in(shape))
                .repeats
            )
            once = len(producer.outputs) == 1 and self._only_read_by(ref.slot, node) and not spreads
            if not (once and not isinstance(node.op, Rowwise)) and not _is_cheap(source):
                continue
            merged = _inlined(source, node, index)
            if merged is None or not _is_sound(merged):
                continue
            self.open |= {(x.slot, x.start) for x in source.inputs}
            self._remove(node)
            self._add(merged, node.position)
            if len(producer.outputs) == 1 and self._only_read_by(ref.slot):
                self._remove(producer)
            return merged
        return None


def _shape_of(node: Node) -> Shape:
    """The shape that the node's in-step inputs broadcast to."""
    return getattr(node.op, "shape", node.outputs[0].layout.shape)


def _is_cheap(node: Node) -> bool:
    """Whether computing a map's value again costs less than reading it."""
    nodes, result = expr.walk(node.expressions), node.outputs[0].layout
    if node.uses("load", "checked"):
        return False
    simple = len(nodes) <= 8 and all(n.op in _CHEAP for n in nodes)
    return result.size == 1 or (
        simple and sum(x.layout.nbytes for x in node.inputs) < 2 * result.nbytes
    )


def _in_space_of(
    node: Node, anchor: Ref, target: Ref, shape: Shape
) -> tuple[list[Ref], list[Ref]] | None:
    """A map's inputs and outputs over `shape`, where `target` is what `anchor` is to the map."""
    in_step = facts_of(node.expressions).in_step
    own_shape = _shape_of(node)
    refs = [*(node.inputs[i] for i in in_step), *node.outputs]
    moved = carried(refs, anchor, own_shape, target, shape)
    if moved is None:
        return None
    if (moved != refs or own_shape != shape) and node.uses("position", "load"):
        return None
    inputs = list(node.inputs)
    for index, ref in zip(in_step, moved, strict=False):
        inputs[index] = ref
    return inputs, moved[len(in_step) :]


def _after(roots: Sequence[Expr], first: Node) -> tuple[Expr, ...]:
    """Expressions whose inputs and scalars now come after those of `first`."""
    return _shifted(tuple(roots), len(first.inputs), len(first.scalars))


_shifted = lru_cache(maxsize=4096)(expr.shifted)


@lru_cache(maxsize=4096)
def _substituted(roots: tuple[Expr, ...], known: tuple[tuple[Expr, Expr], ...]) -> tuple[Expr, ...]:
    return expr.substitute(roots, dict(known))


def _stored(value: Expr) -> Expr:
    """A value as it would come back from memory. Kernels hold 16-bit floats in more precision."""
    return Expr("cast", value.dtype, (value,)) if is_widened(value.dtype) else value


def _joined(producer: Node, output: int, node: Node, index: int) -> Node | None:
    if (
        not isinstance(producer.op, (Map, Reduce, Rowwise, *PRODUCTS))
        or type(producer.op) is Recurrence
    ):
        return None
    made = producer.outputs[output]
    shape = made.layout.shape
    if node.outputs[0].layout.size != made.layout.size:
        return None
    if type(producer.op) is Rowwise and shape != producer.op.shape:
        return None
    if type(producer.op) is not Map and node.uses("position", "load", "checked"):
        return None
    moved = _in_space_of(node, node.inputs[index], made, shape)
    # A kernel walks memory in one order, and the producer's is the one that it is tuned for.
    if moved is None or any(fastest_axis(x.layout) != fastest_axis(made.layout) for x in moved[1]):
        return None
    inputs, outputs = moved

    terms = producer.expressions[: -len(producer.outputs)]
    values = producer.expressions[len(terms) :]
    written = {ref.identity: value for ref, value in zip(producer.outputs, values, strict=True)}
    _, _, in_step, gathered = facts_of(node.expressions)
    known = {}
    for i in (*in_step, *gathered):
        ref = inputs[i]
        if ref.identity in written and i not in gathered:
            known[expr.input_of(len(producer.inputs) + i, ref.layout.dtype)] = _stored(
                written[ref.identity]
            )
        elif any(map(ref.overlaps, producer.outputs)) or isinstance(producer.op, Reduce):
            return None
    roots = list(_substituted(_after(node.expressions, producer), tuple(known.items())))
    own = list(outputs)
    for ref, value in zip(producer.outputs, values, strict=True):
        if not any(map(ref.overlaps, own)):
            outputs.append(ref)
            roots.append(value)
        elif ref.identity not in [x.identity for x in outputs] or producer.uses("checked"):
            return None
    return producer.rebuilt(
        [*terms, *roots],
        inputs=producer.inputs + inputs,
        outputs=outputs,
        scalars=producer.scalars + node.scalars,
        names=producer.names + node.names,
        layer_cache=producer.layer_cache or node.layer_cache,
    )


def _inlined(source: Node, node: Node, index: int) -> Node | None:
    if node.factors and source.uses("position", "load", "checked"):
        return None
    moved = _in_space_of(source, source.outputs[0], node.inputs[index], _shape_of(node))
    if moved is None:
        return None
    value = _stored(_after(source.expressions, node)[0])
    roots = expr.substitute(node.expressions, {expr.input_of(index, value.dtype): value})
    return node.rebuilt(
        roots,
        inputs=node.inputs + moved[0],
        scalars=node.scalars + source.scalars,
        names=source.names + node.names,
    )


def _is_sound(node: Node) -> bool:
    """Whether the node is small enough, and reads nothing that it may already have overwritten."""
    if (
        len(node.inputs) + len(node.outputs) > _MOST_OPERANDS
        or len(node.scalars) > _MOST_SCALARS
        or facts_of(node.expressions).size > _MOST_NODES
    ):
        return False
    written = {ref.slot for ref in node.outputs}
    return all(
        ref.identity == output.identity and read_in_step(node.op, index)
        for index, ref in enumerate(node.inputs)
        if ref.slot in written
        for output in filter(ref.overlaps, node.outputs)
    )
