"""One recorded call: when it applies, how to replay it, and how to hand over its results."""

import operator
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._array import Edge, Form, Node, RealArray
from .._core import CaptureError, LiveNumber, Number, tree
from .._program import HostCall, Program, Ref, Slot
from .._runtime import Storage, switched
from .arguments import Pins, root_of
from .recorder import Finder, Recorder

if TYPE_CHECKING:
    from .backward import Backward

_moves = operator.attrgetter("moves")


class _Result(NamedTuple):
    """An array object that the call made, over new memory or old."""

    ref: Ref
    number: int  # Two that are alike in all else are still two arrays.
    tracked: bool  # It has a place of its own in a graph.
    partial: bool
    blind: bool  # It is a view, taken under `no_grad`, of a tracked array.
    base: Any  # A view's: a _Result, a _Root, or an array from before the call.


class _Passed(NamedTuple):
    """An array argument that the function returned as it is."""

    number: int


class _Root(NamedTuple):
    """What views of an argument, or of a gradient after those, have as their base."""

    number: int


class Recording:
    """Built from a finished recorder and the function's result, which it does not keep."""

    def __init__(
        self,
        recorder: Recorder,
        arguments: Sequence[RealArray],
        result: Any,
        graph: "tuple[Backward, list[RealArray], list[RealArray]] | None" = None,
    ) -> None:
        self._recorder, self.name, self.guards = recorder, recorder.name, recorder.guards
        self.replayable, self.checkable = True, recorder.lines is not None
        self.obstacle: str | None = None
        self.pins: Pins | None = None
        self.patience = self.calls_left = 0  # With an obstacle: eager calls until the next try.
        self._program: Program | None = None
        self._lock = threading.RLock()
        self._made: dict[Slot, Any] = {}
        self._dead_end = _dead_end(self.name)
        self._bases: list[Any] = []
        self._described: dict[int, _Result] = {}
        leaves: list[Any] = []
        self._structure = tree.flatten(result, leaves)
        self._results = [self._describe(leaf, arguments, True) for leaf in leaves]
        self._backward: Backward | None
        self._backward, roots, saved = graph or (None, [], [])
        self._roots = [self._describe(x, arguments, True) for x in roots]
        self._saved = [self._describe(x, arguments, True) for x in saved]
        self._gradients: list[tuple[Finder, Any]] = []
        self._cleared: list[Finder] = []
        for key in recorder.written_gradients:
            owner, find, read_first = recorder.gradients[key]
            x = owner()
            if x is not None and not recorder.is_made_here(x):
                self._gradients.append((find, self._describe(x._grad, arguments, False)))
                self._cleared += [] if read_first else [find]
        # The work on an argument that is also reached by name belongs to that very array.
        self._described.clear()
        self._by_name = recorder.named()
        self._pinned = self._named(arguments)
        keys = recorder.reads.identified
        self._keys = [(i, x) for i, x in enumerate(arguments) if keys is None or id(x) in keys]
        self._outside = list(recorder.outside.values())
        self._watched = list(recorder.watched)
        self._move_counts = list(recorder.watched.values())
        self._made = {slot: self._made[slot] for slot in recorder.temporaries if slot in self._made}
        self._slots = [*(given.slot for given in recorder.given), *recorder.outside, *self._made]
        self._numbers = {slot: i for i, slot in enumerate(self._slots)}
        if recorder.program is not None and recorder.program.slots == self._slots:
            self._program = recorder.program

    def _named(self, arguments: Sequence[RealArray]) -> list[tuple[object, ...]]:
        named, is_older = self._by_name, self._recorder.is_older
        return [
            (i, x._storage, x._offset, *(is_older(y) and id(y) for y in (x, root_of(x))))
            for i, x in enumerate(arguments)
            if x._storage in named
        ]

    def _describe(self, value: Any, arguments: Sequence[RealArray], returned: bool) -> Any:
        if not isinstance(value, RealArray):
            return value
        for number, argument in enumerate(arguments):
            if argument is value:
                return _Passed(number)
        ref = self._recorder.ref(value)
        if ref.slot in self._recorder.outside and (not returned or self._recorder.is_older(value)):
            return value
        if ref.slot.temporary:
            ref.slot.kept, self._made[ref.slot] = True, value._storage.buffer
        if id(value) not in self._described:
            base, blind = value._base, value._base is None and value._base_edge is not None
            is_view = base is not None and base._storage is value._storage
            source = self._describe_base(base, arguments) if base is not None and is_view else None
            tracked, number = value.requires_grad and not is_view, len(self._described)
            self._described[id(value)] = _Result(
                ref, number, tracked, value._partial, blind, source
            )
        return self._described[id(value)]

    def _describe_base(self, base: RealArray, arguments: Sequence[RealArray]) -> Any:
        """A view must have the very base that it had, as gradients and writes follow that."""
        recorder = self._recorder
        if not recorder.is_made_here(base):
            for number, x in enumerate((*arguments, *recorder.supplied)):
                if root_of(x) is base:
                    return _Root(number)
            if any(root_of(x) is base for x in recorder.reads.arrays):
                return base
        self._bases.append(self._describe(base, (), True))
        return self._bases[-1]

    def first_result(self, arguments: Sequence[RealArray]) -> Any:
        """The recorded call's result, in new array objects just as a replay's would be."""
        made = [Storage(buffer) for buffer in self._made.values()]
        numbers = [number.value for number in self._recorder.numbers]
        return self._hand_over(arguments, self._recorder.supplied, made, numbers)

    def conclude(self, obstacle: str | None) -> None:
        """Let go of the recorded call's arrays. With an obstacle, calls that match run eagerly."""
        self._made = dict.fromkeys(self._made)
        self._recorder.forget_arguments()
        self._program = None if obstacle else self._program
        self.replayable, self.obstacle = obstacle is None, obstacle
        if obstacle:
            self._recorder.nodes = []
            self._by_name, self._keys, self._backward, self.pins = set(), [], None, None

    def objection(self, arguments: Sequence[RealArray]) -> str | None:
        """What has changed since the recording, or None if it applies."""
        recorder = self._recorder
        if list(map(_moves, self._watched)) != self._move_counts:
            return "the device of an array that it uses"
        if not self.replayable:  # Running eagerly is right whatever else has changed.
            return None
        if not self.guards.hold():
            return self._describe_change()
        if self._named(arguments) != self._pinned:
            return "an argument that it also reaches by name"
        for number, x in self._keys:
            if arguments[number] is not x:
                return "an array argument that it uses as a key"
        if self._backward is not None and not self._backward.fits(arguments):
            return "where an argument lies in the array that it is a view of"
        for find in recorder.absent_gradients:
            if find(arguments) is not None:
                return "whether a gradient exists"
        buffers = {storage.buffer for storage in self._outside}
        for slot, find, layout in recorder.given:
            x = find(arguments)
            if x is None or x._storage.buffer.bank is not slot.bank:
                return "whether a gradient exists"
            if x._layout is not layout and repr(x._layout) != repr(layout):
                return "the layout of a gradient"
            if x._storage.buffer in buffers or x._layout.aligned != layout.aligned:
                return "which arrays share memory"
            buffers.add(x._storage.buffer)
        return None

    def _describe_change(self) -> str:
        change = self.guards.broken()
        if change is None:  # Another thread has changed it back.
            return "a value that it uses"
        return f"{change.label}, which {change.line} uses{self.advice(change.value)}"

    def advice(self, value: object) -> str:
        """What to do about a number that keeps changing, if an array could take its place."""
        if type(value) not in (int, float) or id(value) in self._recorder.reads.python_numbers:
            return ""
        return ". Use a 0-d array on the device in its place"

    def summary(self) -> tuple[list[tuple[Any, ...]], list[str], tuple[Any, ...]]:
        """Each node, its line, and the outcome, as data that is equal for equal recordings."""
        recorder = self._recorder
        names: dict[Slot, int] = {}

        def described(item: Any) -> Any:
            if type(item) is _Result:
                return described(item.ref), *item[1:-1], described(item.base)
            if type(item) is Ref:
                slot = item.slot
                own = names.setdefault(
                    slot, -1 - len(names) if slot.temporary else self._numbers[slot]
                )
                outside = recorder.constants.get(slot) or recorder.outside.get(slot)
                return outside or own, *item.identity[1:]
            if type(item) is LiveNumber:
                return item.position
            return id(item) if isinstance(item, RealArray) else repr(item)

        nodes = [
            (node.names, None if type(node.op) is HostCall else node.op)
            + tuple(map(described, (*node.inputs, *node.outputs, *node.scalars)))
            for node in recorder.nodes
        ]
        left = [*self._results, *(item for _, item in self._gradients)]
        return nodes, recorder.lines or [], (self._structure, *map(described, left))

    def backward_recordings(self) -> "list[Recording]":
        """Those of the backward passes through its results."""
        return [] if self._backward is None else list(self._backward.recordings.values())

    @property
    def program(self) -> Program:
        """The optimised form, built on first use."""
        with self._lock, switched(layer_cache=None):
            if self._program is None:
                given = self._slots[: len(self._slots) - len(self._made)]
                self._program = Program(self._recorder.nodes, given, list(self._made), self.name)
            return self._program

    def replay(self, arguments: Sequence[RealArray]) -> Any:
        """Do the recorded work on these arguments. NotImplemented means that one is unfit."""
        program, recorder = self._program or self.program, self._recorder
        given = [find(arguments) for _, find, _ in recorder.given]
        buffers = [x._storage.buffer for x in given] + [storage.buffer for storage in self._outside]
        for buffer in buffers:
            if buffer.fault or buffer.readonly:
                return NotImplemented
        origins = [x._offset * x._layout.dtype.itemsize for x in given]
        with self._lock:
            for find in self._cleared:  # First, so that their memory serves the new ones.
                if (owner := find(arguments)) is not None:
                    owner._grad = None
            fresh = program.allocate()
            numbers: list[Number] = []
            failure = None
            try:
                for advance in recorder.hooks:
                    numbers += advance() or ()
            except Exception as error:  # A schedule that is over, after the update has its numbers.
                if len(numbers) < len(recorder.numbers):  # No work will run.
                    for done in reversed(recorder.hooks[: recorder.hooks.index(advance)]):
                        getattr(done, "undo", lambda: None)()
                    raise
                failure = error
            if self.guards.late and (change := self.guards.broken(self.guards.late)):
                self.conclude(f"{change.line} uses {change.label}, which a schedule changes")
                raise CaptureError(
                    f"{self.name} was stopped before its work began, because {self.obstacle} in "
                    "the same call. Step the schedule outside the function."
                )
            program.announce(buffers := buffers + fresh)
            program.run(buffers, origins + [0] * (len(self._outside) + len(fresh)), numbers)
        result = self._hand_over(
            arguments, given, list(map(Storage, fresh[: len(self._made)])), numbers
        )
        if failure is not None:
            raise failure
        return result

    def _hand_over(
        self,
        arguments: Sequence[RealArray],
        given: Sequence[RealArray],
        made: list[Storage],
        numbers: Sequence[Number],
    ) -> Any:
        first_made = len(self._slots) - len(made)
        built: dict[int, RealArray] = {}

        def build(item: Any) -> Any:
            if type(item) is _Passed:
                return arguments[item.number]
            if type(item) is not _Result:
                return item
            if item.number not in built:
                (slot, layout, start), number = item.ref, self._numbers[item.ref.slot]
                if slot.temporary:
                    storage = made[number - first_made]
                elif number >= len(given):
                    storage = self._outside[number - len(given)]
                else:
                    storage = given[number]._storage
                    start += given[number]._offset * given[number].itemsize
                storage.shared = True
                x = built[item.number] = RealArray(storage, layout, start // layout.dtype.itemsize)
                x._partial, base = item.partial, item.base
                if type(base) is _Root:
                    base = root_of((*arguments, *given)[base.number])
                x._base = built[base.number] if type(base) is _Result else base
                if item.tracked or item.blind:  # `attach` replaces the edges that lead somewhere.
                    edge = Edge(self._dead_end, 0, Form(layout.shape, layout.dtype, None))
                    x._edge, x._base_edge = (edge, None) if item.tracked else (None, edge)
            return built[item.number]

        for item in self._bases:
            build(item)
        for find, item in self._gradients:
            if (owner := find(arguments)) is not None:
                owner._set_grad(build(item))
        if self._backward is not None:
            roots, saved = list(map(build, self._roots)), list(map(build, self._saved))
            self._backward.attach(roots, saved, arguments, numbers)
        return tree.unflatten(self._structure, map(build, self._results))


def _dead_end(name: str) -> Node:
    def refuse(grad: RealArray) -> Any:
        raise CaptureError(
            f"backward reached a result of the captured function {name}, whose own backward() "
            "or writes have used up the values that it needs. Add both losses inside, write to a "
            ".copy(), or detach() the result."
        )

    return Node(name, (None,), refuse)
