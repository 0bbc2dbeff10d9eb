"""What the runtime reports to while a captured function runs for real."""

import contextlib
import hashlib
import operator
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._array import Node as Step, RealArray, edge_of, nodes_behind
from .._core import (
    EAGER,
    Batch,
    CaptureError,
    HostFunction,
    Layout,
    Listener,
    LiveNumber,
    Map,
    Touches,
    layout_like,
    state,
    user_line,
)
from .._program import HostCall, Node, Program, Ref, Slot
from .._runtime import Storage, View, copy, scratch, spoil, switched, transfer
from ..banks import Buffer, next_serial
from .python import WHOLE, Change, Tracer

MOST_OPERATIONS = 20_000
_FEW_RUNS = 8

# Finds an array, given a call's array arguments.
Finder = Callable[[Sequence[RealArray]], Any]

_hooks_of = operator.attrgetter("hooks")


class Given(NamedTuple):
    """A slot whose buffer each call supplies: an argument's or a gradient's."""

    slot: Slot
    find: Finder
    layout: Layout


class Gradient(NamedTuple):
    """An array whose `grad` the function touched, and whether it began by reading that."""

    owner: "weakref.ref[RealArray]"
    find: Finder
    read_first: bool


class Recorder(Listener):
    """Builds the nodes, and notes all that a replay must check or do besides.

    With `checking` it also keeps what comparing two recordings needs. A `lenient` one is for a
    function that has been running eagerly, and so lets it read device arrays. Any other holds the
    work back until `release`, so that only the replay's kernels need be built, and all at once.
    """

    recording = True

    def __init__(
        self, name: str, arguments: Sequence[RealArray], checking: bool, lenient: bool
    ) -> None:
        self._lenient = lenient
        self.name, self.tracer = name, Tracer()
        self.reads, self.guards = self.tracer.reads, self.tracer.reads.guards
        self.lines: list[str] | None = [] if checking else None  # One for each node.
        self.constants: dict[Slot, bytes] = {}  # A digest of each upload, when checking.
        self.nodes: list[Node] = []
        self.hooks: list[Callable[[], Sequence[Any]]] = []
        self.given: list[Given] = []
        self.supplied: list[RealArray] = []  # This call's array for each of `given`.
        self.outside: dict[Slot, Storage] = {}
        self.watched: dict[Storage, int] = {}  # Outside storages, with their move counts.
        self.gradients: dict[int, Gradient] = {}
        self.written_gradients: set[int] = set()
        self.absent_gradients: list[Finder] = []
        self.made: list[weakref.ref[Storage]] = []  # A WeakSet's callbacks could lose a Ctrl-C.
        self._touched: list[Touches] = []
        self._held_gradients: list[RealArray] = []
        self._started = next_serial()
        self._slots: dict[int, tuple[Slot, int]] = {}  # By buffer serial: the slot and its origin.
        self._arguments = list(arguments)
        self.numbers: list[LiveNumber] = []
        self.program: Program | None = None  # What `release` ran, if a replay could use it.
        self.temporaries: dict[Slot, weakref.ref[Buffer]] = {}
        self._phase = 0
        self._differentiates = False
        self._holding = not (checking or lenient)
        self.reads.on_refusal = self.release
        for index, x in enumerate(arguments):
            if x._storage.buffer.serial not in self._slots:
                self._supply(x, _argument(index))

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Record a block. When it ends, however it does, its work has been queued."""
        mode = state.grad_enabled
        try:
            with switched(listener=self):
                yield
                if state.grad_enabled != mode:
                    self.refuse(
                        "leaves the gradient mode changed. Use set_grad_enabled in a `with`"
                    )
        except BaseException:
            self.release()
            raise
        self.release(fused=True)

    def _supply(self, x: RealArray, find: Finder) -> None:
        buffer = x._storage.buffer
        slot = Slot(buffer.bank, buffer.nbytes, False)
        self._slots[buffer.serial] = slot, x._offset * x.itemsize
        self.supplied.append(x)
        self.given.append(Given(slot, find, x._layout))

    def ref(self, view: View) -> Ref:
        """Where a view lies among the slots. Call it before the view is written."""
        storage = view._storage
        buffer = storage.buffer
        if buffer.serial not in self._slots:
            temporary = buffer.serial > self._started and buffer.block is not None
            if temporary and buffer.version:  # No replay would write it.
                self.refuse(
                    "uses an array that another thread computed during the call. Compute it "
                    "here, or before the call"
                )
            slot = Slot(buffer.bank, buffer.nbytes, temporary)
            self._slots[buffer.serial] = slot, 0
            if temporary:
                self.temporaries[slot] = weakref.ref(buffer)
            else:
                self.outside[slot] = storage
        slot, origin = self._slots[buffer.serial]
        if slot.temporary:
            self.made.append(weakref.ref(storage))
        elif slot in self.outside:
            self.watched.setdefault(storage, storage.moves)
        return Ref(slot, view._layout, view._offset * view._layout.dtype.itemsize - origin)

    # What the runtime calls

    def operation(
        self,
        op: Any,
        inputs: Sequence[View],
        outputs: Sequence[View],
        scalars: Sequence[Any],
        name: str,
    ) -> list[Any] | None:
        """Record a dispatch, and return the numbers to launch it with, unless it is held back."""
        if len(self.nodes) >= MOST_OPERATIONS:
            self.refuse(f"runs more than {MOST_OPERATIONS:,} operations. Capture a smaller step")
        if type(op) is HostCall or any(map(_is_exposed, (*inputs, *outputs))):
            self.release()
        refs = [self.ref(view) for view in inputs], [self.ref(view) for view in outputs]
        runs = 1
        # Apart, a few copies may each fuse with their source. Those that do not merge again.
        if type(op) is Batch and type(op.op) is Map and op.runs <= _FEW_RUNS and not op.updates:
            op, runs = op.op, op.runs
        n, m = len(inputs) // runs, len(outputs) // runs
        for run in range(runs):
            own = refs[0][run * n : (run + 1) * n], refs[1][run * m : (run + 1) * m]
            self.nodes.append(Node(op, *own, list(scalars), [name], state.layer_cache, self._phase))
        if self.lines is not None:
            self.lines += [self.tracer.line()] * runs
        return None if self._holding else [x.value if type(x) is LiveNumber else x for x in scalars]

    def release(self, fused: bool = False) -> None:
        """Queue the work that was held back, and hold back no more."""
        holding, self._holding = self._holding, False
        if not (holding and self.nodes):
            return
        made = {slot: buffer for slot, alive in self.temporaries.items() if (buffer := alive())}
        buffers = [x._storage.buffer for x in self.supplied]
        buffers += [*(storage.buffer for storage in self.outside.values()), *made.values()]
        origins = [x._offset * x.itemsize for x in self.supplied]
        given = [*(x.slot for x in self.given), *self.outside]
        written = [(buffer.version, buffer.writer) for buffer in buffers]
        try:
            with switched(listener=EAGER, layer_cache=None), _keeping(made):
                program = Program(self.nodes, given, list(made), self.name, plain=not fused)
                everything = buffers + program.allocate(len(made))
                origins += [0] * (len(everything) - len(origins))
                program.run(everything, origins, [number.value for number in self.numbers])
        except BaseException as error:
            spoil(list(made.values()), self.name, error)
            raise
        for buffer, before in zip(buffers, written, strict=True):  # `dispatch` has counted them.
            buffer.version, buffer.writer = before
        self.program = program if fused else None

    def host_call(
        self,
        name: str,
        function: HostFunction,
        inputs: Sequence[View],
        outputs: Sequence[View],
    ) -> None:
        """Record Python work, and do it."""
        self.operation(HostCall(function), inputs, outputs, (), name)
        with switched(listener=EAGER):
            function(inputs, outputs)

    def live(
        self, advance: Callable[[], Sequence[Any]], touches: Touches | None
    ) -> list[LiveNumber]:
        """Record a source of numbers."""
        if touches is not None:
            self._touch(touches)
        with switched(listener=EAGER):
            values = advance() or ()
        self.hooks.append(advance)
        first = len(self.numbers)
        self.numbers += [
            LiveNumber(value, position) for position, value in enumerate(values, first)
        ]
        return self.numbers[first:]

    def commit(self) -> None:
        """Queue what was held back. Nothing fuses across here, so a replay has the same kernels."""
        self._phase += 1
        self.release(fused=True)
        self.program = None

    def _touch(self, touches: Touches) -> None:
        """A replay runs the hook on the state that it finds, without the Python around it."""
        name = type(touches.owner).__name__
        if not self.reads.is_outside(touches.owner):
            self.refuse(f"steps a {name} that was made during the call. Make it beforehand")
        tables = set(map(id, touches.tables))
        numbers = self.guards.numbers
        used = [n for (owner, _), n in numbers.items() if touches.anything or owner in tables]
        if change := self.guards.broken(used):
            self.reads.obstacle = self.reads.obstacle or changing(change)
            self.release()  # The rest of the call is not followed.
        if touches.anything and self.guards.late is None:
            self.guards.late = set()
        self._touched.append(touches)

    def guard(self, read: Callable[[], Any], label: str) -> None:
        """Require `read()` to give the same before each replay."""
        value = read()
        self.guards.require((id(read), label), lambda: read() == value, label)

    def watch(self, values: Sequence[object]) -> None:
        """Require arrays to stay where they are, and objects' attributes to stay the same."""
        for value in values:
            self.reads.watch(value)

    def refuse(self, reason: str) -> None:
        """Note that the running line does something that no replay would."""
        self.reads.refuse(reason)

    def upload(self, target: View, source: np.ndarray) -> bool:
        """Keep uploaded values on the device, as a constant that replays copy from."""
        with switched(listener=EAGER):
            constant = scratch(
                target._storage.buffer.bank, layout_like(target._layout, target._layout.dtype)
            )
            transfer.write(constant, source)
        buffer = constant._storage.buffer
        slot = Slot(buffer.bank, buffer.nbytes, False)
        self._slots[buffer.serial], self.outside[slot] = (slot, 0), constant._storage
        if self.lines is not None:
            self.constants[slot] = hashlib.sha1(np.asarray(source).tobytes()).digest()
        copy(constant, target)
        return True

    def host_read(self) -> None:
        """Refuse to bring device data to the host: later work would depend on its values."""
        if self._lenient:
            return self.refuse("reads a device array. Return it, and read it afterwards")
        raise CaptureError(
            f"{user_line()} needs a device array's values on the host, to read them or to find a "
            f"result's shape, but it is in the captured function {self.name}. Replays cannot wait "
            "for values. Return the array and read it afterwards. With a mask, keep the shape: for "
            "`x[mask] = f(x[mask])` write `x[...] = where(mask, f(x), x)`, and for "
            "`x[mask].sum()` write `where(mask, x, 0).sum()`."
        )

    def host_use(self, view: View) -> None:
        """Note that Python saw, or set, the values of a host array."""
        self.refuse("uses the values of a host array. Keep it on the device, or use NumPy's own")

    def base_read(self, x: RealArray) -> None:
        """Arguments that share a recording may be views of different arrays, or of none."""
        if not self.is_made_here(x):
            self.refuse("reads the base or owndata of an older array. Do that outside the function")

    def _gradient(self, x: RealArray, reading: bool) -> RealArray | None:
        """Note a use of `x.grad`. It returns `x` if this is the first."""
        known = self.gradients.get(id(x))
        if known is not None and known.owner() is x:
            return None
        index = next((i for i, argument in enumerate(self._arguments) if argument is x), None)
        owner = weakref.ref(x)
        find = (lambda arguments: owner()) if index is None else _argument(index)
        self.gradients[id(x)] = Gradient(owner, find, reading)
        self.written_gradients.discard(id(x))
        return x

    def backward(self, root: Step) -> None:
        """A hook that is added to a leaf later on would be missing from replays."""
        self._differentiates = True
        leaves = [node for node in nodes_behind(root) if not node.parents]
        self.guard(lambda: any(map(_hooks_of, leaves)), "the hooks of a leaf")

    def grad_read(self, x: RealArray) -> None:
        """A gradient from before the call is one more thing that each call supplies."""
        owner = self._gradient(x, True)
        if owner is None or owner._storage.buffer.serial > self._started:
            return
        find_owner, grad = self.gradients[id(owner)].find, owner._grad

        def find(arguments: Sequence[RealArray]) -> RealArray | None:
            return getattr(find_owner(arguments), "_grad", None)

        if grad is None:
            self.absent_gradients.append(find)
        elif (
            grad._storage.buffer.serial in self._slots or grad.nbytes < grad._storage.buffer.nbytes
        ):
            reference = weakref.ref(owner)
            self.guards.require(
                (id(grad), "gradient"),
                lambda: getattr(reference(), "_grad", None) is grad,
                "a gradient",
            )
            self._held_gradients += owner, grad
        else:
            self._supply(grad, find)

    def grad_written(self, x: RealArray) -> None:
        """Each replay must set this gradient too."""
        self._gradient(x, False)
        self.written_gradients.add(id(x))

    # What it has found

    def named(self) -> set[Storage]:
        """The storages that the function reaches by other ways than as arguments."""
        return {x._storage for x in (*self.reads.arrays, *self._held_gradients)}

    def obstacle(self) -> str | None:
        """Why a replay could differ from the call that has just ended, if it could."""
        for owner, tables, keys, _ in self._touched:
            parts = [*(("item", key) for key in keys), WHOLE]
            places = ((id(table), part) for table in tables for part in parts)
            for number in (self.guards.numbers[x] for x in places if x in self.guards.numbers):
                label, line, _ = self.guards.note(number)
                return (
                    f"{line} uses {label}, which {_changer(owner)} changes in the same "
                    "call. Use it outside the function"
                )
        owners = [self.gradients[key].owner() for key in self.written_gradients]
        if any(x is not None and x._grad is not None and x._grad.requires_grad for x in owners):
            return "it leaves a .grad that is differentiable. Return the result of grad() instead"
        if (self.gradients or self._differentiates) and not self.reads.obstacle:
            computed = [x for x in self._arguments if not x.is_leaf]
            for x in (*computed, *filter(_has_saved_values, self.reads.arrays)):
                return (
                    f"gradients may flow through {self.reads.label(x)}, which was computed before "
                    "the call. Compute it inside, or detach() it beforehand"
                )
        return self.reads.obstacle

    def is_older(self, x: RealArray) -> bool:
        """Whether this very array object is known to be from before the call."""
        return self.reads.is_outside(x) or any(x is held for held in self._held_gradients)

    def is_made_here(self, x: RealArray) -> bool:
        """Whether the function itself created an array's memory."""
        return x._storage.buffer.serial > self._started

    def forget_arguments(self) -> None:
        """Let go of this call's arrays."""
        self._arguments, self.supplied, self.temporaries, self.program = [], [], {}, None
        self.reads.on_refusal = lambda: None


def _is_exposed(view: View) -> bool:
    """Whether Python or another library may use its memory at any moment."""
    buffer = view._storage.buffer
    return buffer.bank.is_host or buffer.exported


@contextlib.contextmanager
def _keeping(slots: Collection[Slot]) -> Iterator[None]:
    for slot in slots:
        slot.kept = True
    try:
        yield
    finally:
        for slot in slots:
            slot.kept = False


def _changer(owner: object) -> str:
    return f"{type(owner).__name__}.step()" if hasattr(owner, "step") else type(owner).__name__


def changing(change: Change) -> str:
    """The obstacle of a function that changes Python's state."""
    return f"{change.line} uses {change.label}, and the call changes it. Change it outside instead"


def _has_saved_values(x: RealArray) -> bool:
    """Whether a backward from `x` needs values that the recorder did not see being saved."""
    nodes = [] if (edge := edge_of(x)) is None else nodes_behind(edge.node)
    return any(node.saved is None or any(node.saved) for node in nodes)


def _argument(index: int) -> Finder:
    return lambda arguments: arguments[index]
