"""The backward half of a recording, for results that gradients flow back through.

The recorded call's graph is kept as a pattern without its values. Each replay gives its results
one node, which saves what the whole graph would have saved, and whose backward is replayed too.
"""

import functools
import gc
import threading
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from .._array import (
    Accumulator,
    Edge,
    Form,
    Node,
    RealArray,
    Viewed,
    bypass,
    copy_before_writes,
    edge_of,
    pass_back,
    record,
    region_of,
)
from .._core import EAGER, CaptureError, Number, state, tree
from .._runtime import LayerCache, Storage, View, live, switched
from .arguments import Key, key_of, root_of
from .recorder import Finder, Recorder
from .recording import Recording

_KEPT = 8  # Recordings, one for each arrangement of the results' gradients.
_MOST_APART = 16  # More results than this are passed back all at once or not at all.


class Unreplayable(Exception):
    """Why a graph's backward cannot be replayed."""


class _Link(NamedTuple):
    """An edge to the step with this number. Those before the first step are the ends."""

    number: int
    slot: int
    form: Form


class _Step(NamedTuple):
    """A node, with numbers among the saved arrays in place of its saved values."""

    name: str
    parents: list[_Link | None]
    backward: Callable[..., Sequence[Any]]
    saved: list[int | None]
    outputs: int
    layer_cache: LayerCache | None


def backward_of(
    result: object, arguments: Sequence[RealArray], recorder: Recorder
) -> "tuple[Backward, list[RealArray], list[RealArray]] | None":
    """The pattern, the arrays that its gradients arrive at, and the arrays that it needs saved.

    None means that the call has left no graph that a backward could run. It may raise Unreplayable.
    """
    bases = map(root_of, tree.found(RealArray, result))
    roots = [x for x in dict.fromkeys(bases) if x._edge and recorder.is_made_here(x)]
    if not roots:
        return None
    ends = _ends(arguments, recorder)
    nodes = _nodes_between([x._edge for x in roots], ends, recorder)
    if any(callable(item) for node in nodes for item in node.saved or ()):
        raise Unreplayable("checkpoint runs Python code in its backward")
    if spoiled := _spoiled(nodes):
        roots = [x for x in roots if x._edge and x._edge.node not in spoiled]
        nodes = _nodes_between([x._edge for x in roots], ends, recorder)
    if not roots:
        return None
    nodes = [_through_argument(node, arguments, recorder) for node in nodes]
    saved = [item for node in nodes for item in node.saved or () if item is not None]
    for node in nodes:
        if getattr(node.backward, "is_users_code", False):
            raise Unreplayable(f"the backward of {node.name} is Python code")
        if any(isinstance(part, View) for part in tree.walk(node.backward, _closed_over)):
            raise Unreplayable(f"the backward of {node.name} keeps an array")
    places = {item[:3]: number for number, item in enumerate(dict.fromkeys(saved))}
    arrays = [RealArray(Storage(buffer), layout, offset) for buffer, layout, offset in places]
    return Backward(recorder, arguments, roots, nodes, ends, places), roots, arrays


def _spoiled(nodes: Sequence[Node]) -> set[Node]:
    """Those from which a backward would meet a value that is freed or overwritten."""
    found: set[Node] = set()
    for node in nodes:
        stale = node.saved is None or any(x and x[0].version != x[3] for x in node.saved)
        if stale or any(edge and edge.node in found for edge in node.parents):
            found.add(node)
    return found


def _ends(arguments: Sequence[RealArray], recorder: Recorder) -> dict[tuple[Node, int], Finder]:
    """The edges from before the call, each with how a later call finds the array that has it."""
    finders: list[Finder] = []
    for number in range(len(arguments)):
        finders += [functools.partial(_argument, number, base) for base in (False, True)]
    for named in recorder.reads.arrays:
        finders += [functools.partial(_itself, x) for x in (named, named._base)]
    ends: dict[tuple[Node, int], Finder] = {}
    for find in finders:
        if (x := find(arguments)) is not None and (edge := edge_of(x)) is not None:
            ends.setdefault(edge[:2], find)
    return ends


def _argument(number: int, base: bool, arguments: Sequence[RealArray]) -> RealArray | None:
    return arguments[number]._base if base else arguments[number]


def _itself(x: RealArray | None, arguments: Sequence[RealArray]) -> RealArray | None:
    return x


def _nodes_between(
    roots: Iterable[Edge | None], ends: dict[tuple[Node, int], Finder], recorder: Recorder
) -> list[Node]:
    """The call's own nodes, each after its parents. Leaves that nothing named join `ends`."""
    done: dict[Node, None] = {}
    stack = [edge for edge in roots if edge is not None]
    while stack:
        node, slot, _ = stack[-1]
        if (node, slot) not in ends and isinstance(node.backward, Accumulator):
            leaf = node.backward.leaf()
            older = leaf is not None and not recorder.is_made_here(leaf)
            ends[node, slot] = functools.partial(_itself, leaf if older else None)
        if (node, slot) in ends or node in done:
            stack.pop()
        elif waiting := [e for e in node.parents if e and e[:2] not in ends and e.node not in done]:
            stack += waiting
        else:
            done[node] = None
    return list(done)


def _through_argument(node: Node, arguments: Sequence[RealArray], recorder: Recorder) -> Node:
    """A view of a view leads straight to their base. Have it lead to the argument in between.

    Then the recording also serves an argument that lies elsewhere in the base, as in `h[:, t]`.
    """
    if type(node.backward) is Viewed:
        known = (*arguments, *recorder.reads.arrays)
        related = [x for x in known if root_of(x)._edge is node.parents[0]]
        x = related[0] if len(related) == 1 else None
        if x is not None and x._base is not None and x._layout.one_to_one:
            region = node.backward.region
            offset = region.offset - region_of(x, x._base).offset
            node.parents = [edge_of(x)]
            node.backward = node.second = Viewed(region._replace(base=x._layout, offset=offset))
    return node


def _place(x: RealArray) -> object:
    return x._base is not None and (x._base._layout, region_of(x, x._base).offset)


def _closed_over(value: object) -> Iterable[object] | None:
    if isinstance(value, types.FunctionType):
        return [*(value.__closure__ or ()), *(value.__defaults__ or ())]
    if isinstance(value, (types.CellType, functools.partial)):
        return gc.get_referents(value)
    return tree.members(value)


class Backward:
    """Gives a recording's results their node, and runs that node."""

    def __init__(
        self,
        recorder: Recorder,
        arguments: Sequence[RealArray],
        roots: Sequence[RealArray],
        nodes: Sequence[Node],
        ends: dict[tuple[Node, int], Finder],
        places: dict[Any, int],
    ) -> None:
        self._name, self._live = recorder.name, recorder.numbers
        edges = [*(x._edge for x in roots), *(edge for node in nodes for edge in node.parents)]
        used = list(dict.fromkeys(e[:2] for e in edges if e is not None and e[:2] in ends))
        self._ends = [ends[end] for end in used]
        self._places = [
            (number, _place(x))
            for number, x in enumerate(arguments)
            if x._base is not None and x._base._edge is not None and x._base._edge[:2] in used
        ]
        numbers: dict[object, int] = {item: i for i, item in enumerate([*used, *nodes])}

        def link(edge: Edge | None) -> _Link | None:
            if edge is None:
                return None
            if edge[:2] in numbers:
                return _Link(numbers[edge[:2]], 0, edge.form)
            return _Link(numbers[edge.node], edge.slot, edge.form)

        self._roots = [link(x._edge) for x in roots]
        self._steps = [
            _Step(
                node.name, list(map(link, node.parents)), node.backward,
                [None if item is None else places[item[:3]] for item in node.saved or ()],
                node.outputs, node.layer_cache,
            )
            for node in nodes
        ]  # fmt: skip
        inner = {link[:2] for step in self._steps for link in step.parents if link}
        self._feeding = [i for i, link in enumerate(self._roots) if link and link[:2] in inner]
        apart = 1 < len(roots) <= _MOST_APART
        self._needs = [self._saved_for(link, len(used)) for link in self._roots if apart]
        self._copied = [number for place, number in places.items() if place[0].keepers]
        self._numbers: Sequence[Number] = ()  # The live ones of the call that is being passed back.
        self._lock = threading.RLock()
        self.recordings: dict[Key, Recording] = {}

    def _saved_for(self, root: _Link | None, ends: int) -> list[int]:
        """The numbers of the saved arrays that a gradient of one result meets."""
        reached, found = {root and root.number}, set[int]()
        for number, step in reversed(list(enumerate(self._steps, ends))):
            if number in reached:
                reached.update(link.number for link in step.parents if link)
                found.update(x for x in step.saved if x is not None)
        return sorted(found)

    def fits(self, arguments: Sequence[RealArray]) -> bool:
        """Whether the arguments whose bases get gradients directly lie where they did in those."""
        return all(_place(arguments[number]) == place for number, place in self._places)

    def attach(
        self,
        roots: Sequence[RealArray],
        saved: Sequence[RealArray],
        arguments: Sequence[RealArray],
        numbers: Sequence[Number],
    ) -> None:
        """Make one call's `roots` depend on its arguments and on the parameters."""
        self._record_nodes(roots, saved, [find(arguments) for find in self._ends], numbers)
        for number in self._feeding:
            bypass(roots[number], self._name)
        for number, _ in self._places:
            bypass(arguments[number], self._name)

    def _record_nodes(
        self,
        roots: Sequence[RealArray],
        saved: Sequence[RealArray],
        sources: Sequence[RealArray | None],
        numbers: Sequence[Number],
    ) -> None:
        pass_back = functools.partial(self._pass_back, numbers)
        if not self._needs:
            record(self._name, roots, sources, pass_back, saved, self._refuse_second)
            return copy_before_writes(roots[0], self._copied)
        # Each result gets a node ahead of the shared one, which keeps what that result needs. One
        # that is not used, or is used in another backward, then has no part in this one's checks.
        arrived: dict[object, dict[int, RealArray]] = {}
        count = len(saved)

        def shared(*grads: RealArray | None) -> Sequence[object]:
            return pass_back(*grads, *map(arrived.pop(state.backward_pass).get, range(count)))

        def own(needs: list[int], grad: RealArray, *values: RealArray) -> tuple[RealArray]:
            arrived.setdefault(state.backward_pass, {}).update(zip(needs, values, strict=True))
            return (grad,)

        record(self._name, roots, sources, shared, second=self._refuse_second)
        for x, needs in zip(roots, self._needs, strict=True):
            record(self._name, x, [x], functools.partial(own, needs), [saved[i] for i in needs])
            copy_before_writes(x, [place for place, i in enumerate(needs) if i in self._copied])
        return None

    def _refuse_second(self, *given: RealArray | None) -> Sequence[object]:
        raise CaptureError(
            f"create_graph reached a result of the captured function {self._name}, whose backward "
            "is replayed as a whole. Capture the function that takes the gradient instead."
        )

    def _pass_back(self, numbers: Sequence[Number], *given: RealArray | None) -> Sequence[object]:
        state.listener.refuse(f"runs backward through a replay of {self._name}. Call that inside")
        if state.later is not None:
            state.later.flush()
        arrays: list[RealArray] = []
        key = key_of((), given, arrays)
        with self._lock, switched(listener=EAGER, later=None):
            self._numbers = numbers
            recording = self.recordings.get(key)
            if recording is not None and recording.objection(arrays) is None:
                grads: Sequence[object] = recording.replay(arrays)
                if grads is not NotImplemented:
                    return grads
            return self._record(key, given, arrays)

    def _record(
        self, key: Key, given: Sequence[RealArray | None], arrays: list[RealArray]
    ) -> Sequence[object]:
        recorder = Recorder(f"{self._name} backward", arrays, checking=False, lenient=False)
        with recorder.listening():
            # First, so that the forward's numbers, which the nodes hold, keep their positions.
            live(lambda: self._numbers)
            for number, value in zip(self._live, self._numbers, strict=True):
                number.value = value
            grads = self._run(given[: len(self._roots)], given[len(self._roots) :])
        recording = Recording(recorder, arrays, grads)
        recording.conclude(recorder.obstacle())
        if recording.replayable:
            if len(self.recordings) >= _KEPT:
                del self.recordings[next(iter(self.recordings))]
            self.recordings[key] = recording
        return grads

    def _run(self, upstream: Sequence[RealArray | None], saved: Sequence[Any]) -> list[object]:
        """The ends' gradients, from a graph that is made to the pattern with these values."""
        grads: list[object] = [None] * len(self._ends)

        def arrive(number: int, grad: RealArray) -> tuple[()]:
            grads[number] = grad
            return ()

        def edges(links: Sequence[_Link | None]) -> list[Edge | None]:
            return [link and Edge(nodes[link.number], link.slot, link.form) for link in links]

        nodes = [Node("end", (), functools.partial(arrive, i)) for i in range(len(grads))]
        values = [
            None if x is None else (b := x._storage.buffer, x._layout, x._offset, b.version)
            for x in saved
        ]
        for step in self._steps:
            own = [None if number is None else values[number] for number in step.saved]
            nodes.append(Node(step.name, edges(step.parents), step.backward, own, step.outputs))
            nodes[-1].layer_cache = step.layer_cache
        pass_back(Node(self._name, edges(self._roots), lambda: upstream, outputs=0), False)
        return grads
