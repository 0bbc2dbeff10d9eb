"""Copies of a module on other devices, which follow the original's attributes and values."""

import operator
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .._array import RealArray, _rebuild, new_array
from .._core import ResidencyError, layout_like, state, tree
from .._runtime import View, check_dtype, host_call
from ..banks import Bank
from ..nn import Module, Parameter
from ._buckets import Bucket, Slot, Staging, assign, download, fill_buckets, upload


def _contents(value: object) -> list[object]:
    """A value, and all that containers in it hold, with their keys."""
    found = list(tree.walk(value))
    return found + [key for table in found if isinstance(table, dict) for key in table]


def _identical(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(operator.is_, a, b))


class Twins:
    """An array of the original, and its copy in each replica."""

    def __init__(self, original: RealArray, banks: Sequence[Bank]) -> None:
        self.original, self._banks = original, banks
        kind = Parameter if isinstance(original, Parameter) else RealArray
        self.copies = [_rebuild(kind, values, False) for values in self._allocate()]
        self.sent: Any = None  # The `stamp` when the values last went out.

    def _allocate(self) -> list[RealArray]:
        self._layout = layout = self.original._layout
        for bank in self._banks:
            check_dtype(bank, layout.dtype)
        return [new_array(bank, layout_like(layout, layout.dtype)) for bank in self._banks]

    def follow(self) -> bool:
        """Take on the original's dtype and `requires_grad`, and say whether either has changed."""
        original = self.original
        converted = original._layout is not self._layout
        if converted:
            for copy, values in zip(self.copies, self._allocate(), strict=True):
                RealArray.__init__(copy, values._storage, values._layout)
        trained = original._edge is not None and not original._edge.node.parents
        if trained == (self.copies[0]._edge is not None):
            return converted
        for copy in self.copies:
            copy.requires_grad = trained
        return True

    def stamp(self) -> list[tuple[int, int]]:
        """Changes whenever kelparray writes to the original or to a copy."""
        buffers = [x._storage.buffer for x in (self.original, *self.copies)]
        return [(buffer.serial, buffer.version) for buffer in buffers]


class Replicas:
    """The copies of `original`, which is on `home`, for each of `banks`.

    They share every attribute that is neither a module nor an array, nor a container of these.
    """

    def __init__(
        self, original: Module, home: Bank, banks: Sequence[Bank], bucket_bytes: int
    ) -> None:
        self._original, self._home, self._banks, self._limit = original, home, banks, bucket_bytes
        self._modules: dict[int, tuple[Module, list[Module]]] = {}
        self._seen: dict[int, dict[str, list[Any]]] = {}  # Each module's attributes, as mirrored.
        self._twins: dict[int, Twins] = {}
        self._buckets: list[Bucket] = []
        self._recorder: Callable[[], object] | None = (
            None  # The listener that saw the last sending.
        )
        self._staging = Staging()
        self._outdated = False
        self.arrays: list[Twins] = []
        self.modules = self._copies_of(original)
        self.follow()

    def follow(self) -> list[Twins]:
        """Mirror the attributes that have changed. `arrays` is a new list if any of those has."""
        for original, copies in list(self._modules.values()):
            self._mirror(original, copies)
        if self._outdated:
            self._forget_unused()
        changed = [twins.follow() for twins in self._twins.values()]
        if self._outdated or any(changed):
            self._outdated = False
            self.arrays = list(self._twins.values())
            originals = [twins.original for twins in self.arrays]
            # Apart, so that a step does not send what no step changes.
            self._buckets = [
                bucket
                for trained in (True, False)
                for bucket in fill_buckets(
                    originals,
                    [i for i, x in enumerate(originals) if (x._edge is not None) == trained],
                    self._limit,
                    summed=False,
                )
            ]
        return self.arrays

    def accept_changes(self) -> None:
        """Leave alone what the original's own forward has set: each replica has set its own."""
        for original, _ in self._modules.values():
            if self._changed(original):
                self._note(original)

    def _changed(self, original: Module) -> list[str]:
        seen, attributes = self._seen.get(id(original), {}), vars(original)
        names = [name for name in seen if name not in attributes]
        for name, value in attributes.items():
            before = seen.get(name)
            same = before is not None and before[0] is value
            if same and tree.members(value) is not None:
                same = _identical(seen[name], _contents(value))
            if not same:
                names.append(name)
        return names

    def _note(self, original: Module) -> None:
        self._seen[id(original)] = {name: _contents(x) for name, x in vars(original).items()}

    def _mirror(self, original: Module, copies: list[Module]) -> None:
        names = self._changed(original)
        if not names:
            return
        before, attributes = self._seen.get(id(original), {}), vars(original)
        for name in names:
            now = _contents(attributes.get(name))
            if any(isinstance(x, RealArray) and not x.is_leaf for x in now):
                raise ValueError(
                    f"DataParallel: {type(original).__name__}.{name} was computed from arrays that "
                    "require grad, and its copies could pass no gradient back to those. Compute "
                    "it inside forward(), or detach() it."
                )
            members = (*before.get(name, ()), *now)
            self._outdated |= any(isinstance(x, (Module, RealArray)) for x in members)
            for number, copy in enumerate(copies):
                if name not in attributes:
                    vars(copy).pop(name, None)
                elif name != "_layer_cache":
                    vars(copy)[name] = self._translated(attributes[name], number)
        for copy in copies:  # Containers of modules go by the order of their attributes.
            own = vars(copy)
            own.update({name: own.pop(name) for name in attributes if name in own})
        self._note(original)

    def _copies_of(self, original: Module) -> list[Module]:
        if id(original) not in self._modules:
            copies = [Module.__new__(original.__class__) for _ in self._banks]
            self._modules[id(original)] = original, copies
            self._mirror(original, copies)
        return self._modules[id(original)][1]

    def _translated(self, value: object, number: int) -> object:
        """What replica `number` has in place of one of the original's values."""
        if tree.is_record(value) and not any(
            isinstance(x, (Module, RealArray)) for x in tree.walk(value)
        ):
            return self._counterpart(value, number)  # Settings are shared.
        return tree.mapped(lambda leaf: self._counterpart(leaf, number), value)

    def _counterpart(self, value: object, number: int) -> object:
        if isinstance(value, Module):
            return self._copies_of(value)[number]
        if isinstance(value, RealArray):
            if id(value) not in self._twins:
                self._twins[id(value)] = Twins(value, self._banks)
            return self._twins[id(value)].copies[number]
        if isinstance(value, types.MethodType) and isinstance(value.__self__, Module):
            return types.MethodType(value.__func__, self._copies_of(value.__self__)[number])
        return value

    def _forget_unused(self) -> None:
        reached, pending = {id(self._original)}, [self._original]
        for module in pending:
            for value in _contents(vars(module)):
                value = value.__self__ if isinstance(value, types.MethodType) else value
                if isinstance(value, Module) and id(value) not in reached:
                    pending.append(value)
                reached.add(id(value))
        self._modules = {key: pair for key, pair in self._modules.items() if key in reached}
        self._seen = {key: seen for key, seen in self._seen.items() if key in reached}
        self._twins = {key: twins for key, twins in self._twins.items() if key in reached}

    def send_values(self) -> None:
        """Copy what has been written since the last call. Replays of a capture copy everything."""
        recorder, before = state.listener, self._recorder
        # A recording may rely only on what it has sent itself.
        trusted = not recorder.recording or (before is not None and before() is recorder)
        self._recorder = weakref.ref(recorder)
        for bucket in self._buckets:
            stale, unchanged = [], []
            for slot in bucket.slots:
                twins = self.arrays[slot.number]
                buffer = twins.original._storage.buffer
                if buffer.bank is not self._home:
                    raise ResidencyError(
                        f"DataParallel: the model has an array on {buffer.bank.name}, but its "
                        f"first device is {self._home.name}. Use model.to(model.device)."
                    )
                if twins.sent != twins.stamp():
                    stale.append(slot)
                elif not trusted or buffer.exported or buffer.bank.is_host:
                    stale.append(slot)  # Writes through `data` and `gpu_data` leave no trace.
                    unchanged += [copy._storage.buffer for copy in twins.copies]
            if stale:
                versions = [buffer.version for buffer in unchanged]
                self._send(bucket, stale)
                # An earlier forward may have saved these values for its backward.
                for buffer, version in zip(unchanged, versions, strict=True):
                    buffer.version = version
                for slot in stale:
                    self.arrays[slot.number].sent = self.arrays[slot.number].stamp()

    def _send(self, bucket: Bucket, slots: list[Slot]) -> None:
        packed, flats = bucket.new(self._home), [bucket.new(bank) for bank in self._banks]
        for slot in slots:
            assign(self.arrays[slot.number].original, slot.of(packed))
        host_call("send weights", self._spread, [packed], flats)
        for number, flat in enumerate(flats):
            for slot in slots:
                assign(slot.of(flat), self.arrays[slot.number].copies[number])

    def _spread(self, inputs: Sequence[View], outputs: Sequence[View]) -> None:
        values = self._staging.like(inputs[0])
        download(inputs[0], values)
        for flat in outputs:
            upload(values, flat)
