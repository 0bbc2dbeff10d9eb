"""What the runtime reports to while a captured function runs for real."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._array import RealArray
from .._core.caller import user_line
from .._core.errors import CaptureError
from .._core.layout import Layout, layout_like
from .._core.state import state
from .._runtime import transfer
from .._runtime.control import switched
from .._runtime.dispatch import copy
from .._runtime.live import LiveNumber
from .._runtime.view import Storage, View, scratch
from ..banks._bank import next_serial
from .graph import HostCall, Node, Ref, Slot
from .guards import Guards

# Finds an array, given a call's array arguments.
Finder = Callable[[Sequence[RealArray]], Any]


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


class Recorder:
    """Builds the nodes, and notes all that a replay must check or do besides."""

    def __init__(self, name: str, arguments: Sequence[RealArray]) -> None:
        self.name, self.guards = name, Guards()
        self.nodes: list[Node] = []
        self.hooks: list[Callable[[], Sequence[Any]]] = []
        self.given: list[Given] = []
        self.supplied: list[RealArray] = []  # This call's array for each of `given`.
        self.outside: dict[Slot, Storage] = {}
        self.watched: dict[Storage, int] = {}  # Outside storages, with their move counts.
        self.gradients: dict[int, Gradient] = {}
        self.written_gradients: set[int] = set()
        self.absent_gradients: list[Finder] = []
        self.made: weakref.WeakSet[Storage] = weakref.WeakSet()
        self.obstacle: str | None = None  # Why the call cannot be replayed.
        self.uploaded = False
        self.host_line: str | None = None
        self._started, self._live_count = next_serial(), 0
        self._slots: dict[int, tuple[Slot, int]] = {}  # By buffer serial: the slot and its origin.
        self._arguments = list(arguments)
        for index, x in enumerate(arguments):
            if x._storage.buffer.serial not in self._slots:
                self._supply(x, _argument(index))

    def _supply(self, x: RealArray, find: Finder) -> None:
        buffer = x._storage.buffer
        slot = Slot(buffer.bank, buffer.nbytes, False)
        self._slots[buffer.serial] = slot, x._offset * x.itemsize
        self.supplied.append(x)
        self.given.append(Given(slot, find, x._layout))

    def ref(self, view: View) -> Ref:
        """Where a view lies among the slots."""
        storage = view._storage
        buffer = storage.buffer
        if buffer.serial not in self._slots:
            temporary = buffer.serial > self._started and buffer.block is not None
            slot = Slot(buffer.bank, buffer.nbytes, temporary)
            self._slots[buffer.serial] = slot, 0
            if not temporary:
                self.outside[slot] = storage
        slot, origin = self._slots[buffer.serial]
        if slot.temporary:
            self.made.add(storage)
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
    ) -> list[Any]:
        """Record a dispatch, and return the numbers to launch it with."""
        refs = [self.ref(view) for view in inputs], [self.ref(view) for view in outputs]
        self.nodes.append(Node(op, *refs, list(scalars), [name], state.layer_cache))
        return [x.value if type(x) is LiveNumber else x for x in scalars]

    def host_call(
        self,
        name: str,
        function: Callable[..., None],
        inputs: Sequence[View],
        outputs: Sequence[View],
    ) -> None:
        """Record Python work, and do it."""
        self.operation(HostCall(function), inputs, outputs, (), name)
        with switched(recorder=None):
            function(inputs, outputs)

    def live(self, advance: Callable[[], Sequence[Any]]) -> list[LiveNumber]:
        """Record a source of numbers."""
        with switched(recorder=None):
            values = advance() or ()
        self.hooks.append(advance)
        first, self._live_count = self._live_count, self._live_count + len(values)
        return [LiveNumber(value, position) for position, value in enumerate(values, first)]

    def guard(self, read: Callable[[], Any], label: str) -> None:
        """Require `read()` to give the same before each replay."""
        value = read()
        self.guards.add(lambda: read() == value, label)

    def watch(self, owner: Any) -> None:
        """Require a module's attributes to stay the same."""
        self.guards.watch(owner)

    def upload(self, target: View, source: Any) -> None:
        """Keep uploaded values on the device, as a constant that replays copy from."""
        with switched(recorder=None):
            constant = scratch(
                target._storage.buffer.bank, layout_like(target._layout, target._layout.dtype)
            )
            transfer.write(constant, source)
        buffer = constant._storage.buffer
        slot = Slot(buffer.bank, buffer.nbytes, False)
        self._slots[buffer.serial], self.outside[slot], self.uploaded = (
            (slot, 0),
            constant._storage,
            True,
        )
        copy(constant, target)

    def host_read(self) -> None:
        """Refuse to bring device data to the host: later work would depend on its values."""
        raise CaptureError(
            f"{user_line()} needs a device array's values on the host, to read them or to find a "
            f"result's shape, but it is in the captured function {self.name}. Replays "
            "cannot wait for values. Return the array and read it afterwards, or use where()."
        )

    def host_use(self, view: View) -> None:
        """Note that Python saw, or set, the values of a host array."""
        self.ref(view)
        self.host_line = self.host_line or user_line()

    def moved(self) -> None:
        """Note a move, which no replay repeats."""
        self.obstacle = f"{user_line()} moves an array; move it before the call"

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
            self.guards.add(lambda: getattr(reference(), "_grad", None) is grad, "a gradient")
            self.guards.named.add(owner._storage)
        else:
            self._supply(grad, find)

    def grad_written(self, x: RealArray) -> None:
        """Each replay must set this gradient too."""
        self._gradient(x, False)
        self.written_gradients.add(id(x))

    def is_made_here(self, x: RealArray) -> bool:
        """Whether the function itself created an array's memory."""
        return x._storage.buffer.serial > self._started

    def forget_arguments(self) -> None:
        """Let go of this call's arrays."""
        self._arguments, self.supplied = [], []


def _argument(index: int) -> Finder:
    return lambda arguments: arguments[index]
