"""One function's recordings: which of them a call gets, and when a new one is made."""

import math
import os
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._array import RealArray, edge_of
from .._core import CaptureError, state, tree, warn
from . import obstacles
from .arguments import Key, difference, key_of, only_sizes_differ, pins_of
from .backward import Unreplayable, backward_of
from .python import Calls, is_our_class
from .recorder import Recorder
from .recording import Recording

RECORDINGS_KEPT = 128
_KEPT_FOR_ONE_KEY = 8
_MISSES_BEFORE_WARNING = 4
_TRIES_TO_SETTLE = 3
_LONG = tree.ALWAYS_OPENED  # Items in a container among the arguments.
_MOST_PATIENCE = 4096  # Eager calls between two looks at whether an obstacle has gone.
# A recording costs some twenty eager calls, so past the first few they have to be earned: by this
# many calls that ran eagerly, or a quarter as many replays.
_CALLS_FOR_A_RECORDING = 192
_FREE_FOR_CHANGES = 16  # New shapes may come round again, but a changed value seldom does.
_CHANGES = "is recorded again on every call. What changes is"
_TOO_MANY = "runs without replay for some calls, as too many of them differ. What changes is"
_ON_THE_HOST = "all of its work is on the host"


class _Call(NamedTuple):
    args: Sequence[object]
    kwargs: Mapping[str, object]
    leaves: list[object]
    arrays: list[RealArray]
    key: Key


class Recordings:
    """Runs calls of `function`: as a replay if one applies, else recorded, else eagerly."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function, self.is_method = function, False
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self._lock = threading.RLock()
        self._warned: set[str] = set()
        self._records: set[type] = set()  # Dataclasses whose instances count by their fields.
        self.clear()

    def clear(self) -> None:
        """Forget every recording."""
        with self._lock:
            self.kept: dict[Key, tuple[Recording, ...]] = {}
            self.latest: tuple[Key, Recording] | None = None
            self._unsettled: Counter[Key] = Counter()
            self._misses = self._calls = 0
            self._tables: dict[int, object] = {}  # Long containers that count as objects, by id.
            self._long: dict[int, object] = {}  # Those that the last call had.
            self._earned_at = {False: -math.inf, True: -math.inf}

    def describe(self) -> str:
        """The latest call's kernels, or why it has none."""
        if self.latest is None:
            return f"{self.name} has no recording yet: call it first."
        if self.latest[1].replayable:
            recordings = [self.latest[1], *self.latest[1].backward_recordings()[-1:]]
            return "\n".join(f"{x.name}: {x.program.explain()}" for x in recordings)
        return f"{self.name} is not replayed: {self.latest[1].obstacle}."

    def followed(self) -> Calls | None:
        """Inside another recording, what must be told how the function is used."""
        recorder = state.listener
        if not isinstance(recorder, Recorder):
            return None
        recorder.reads.reach(self.function, self.name)
        return recorder.tracer.calls

    def call(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Any:
        """What `function(*args, **kwargs)` gives."""
        function = self.function
        if state.listener.recording and (calls := self.followed()):
            calls.call(function, [*args, *kwargs.values()], named=True)
            return function(*args, **kwargs)  # It becomes part of the outer recording.
        mode = os.environ.get("KELPARRAY_CAPTURE")
        leaves: list[object] = []
        arrays: list[RealArray] = []
        try:
            structure = tree.flatten((args, kwargs), leaves, self._opens)
        except RecursionError:  # An argument holds itself.
            mode = "0"
        if mode == "0" or state.segment is not None:  # A checkpoint must see each node and draw.
            return function(*args, **kwargs)
        if len(leaves) - len(arrays) > _LONG and self._learn_tables((args, kwargs)):
            leaves, arrays = [], []
            structure = tree.flatten((args, kwargs), leaves, self._opens)
        key = key_of(structure, leaves, arrays)
        objection = None
        for recording in self.kept.get(key, ()):
            found = recording.objection(arrays)
            if found is None and recording.pins is not None:
                given = self._containers((args, kwargs))
                found = None if recording.pins.hold(given) else "a container that it also names"
            if found is not None:
                objection = objection or found
                continue
            self.latest, self._misses = (key, recording), 0
            if not recording.replayable:
                return self._retry(recording, _Call(args, kwargs, leaves, arrays, key), mode)
            self._calls += 4
            if mode == "check":
                return self._check(recording, _Call(args, kwargs, leaves, arrays, key))
            result = recording.replay(arrays)
            return function(*args, **kwargs) if result is NotImplemented else result
        if self._learn_records(key, leaves, objection is not None):
            return self.call(args, kwargs)
        self._calls += 1
        if mode != "check" and not self._may_record(key in self.kept):
            if not self._warned and self.latest is not None and self.latest[0] != key:
                cause = difference(self.latest[0], key, lambda index: "")
                self._warn_once(_TOO_MANY, cause)
            return function(*args, **kwargs)
        return self._record(_Call(args, kwargs, leaves, arrays, key), objection, mode == "check")

    # Arguments

    def _opens(self, value: object) -> bool:
        """Whether an argument counts by what it holds, and not as the object that it is."""
        kind = type(value)
        if kind is RealArray or id(value) in self._tables:
            return False
        return kind in self._records or (tree.can_rebuild(value) and not tree.is_record(value))

    def _containers(self, call: tuple[object, object]) -> list[object]:
        nested = tree.walk(call, lambda x: tree.members(x) if self._opens(x) else None)
        return list(filter(self._opens, nested))

    def _learn_tables(self, call: tuple[Sequence[object], object]) -> bool:
        """Note long containers without arrays that were passed twice running, and say if any were.

        Guards check the items that are read, where a key would go through them all on each call.
        """
        before = self._long
        self._long = {
            id(x): x
            for x in self._containers(call)
            if isinstance(x, (list, tuple, dict)) and len(x) > _LONG and x is not call[0]
            if not any(True for _ in tree.found(RealArray, x))
        }
        again = {number: x for number, x in self._long.items() if number in before}
        if len(self._tables) + len(again) > RECORDINGS_KEPT:
            return False
        self._tables |= again
        return bool(again)

    def _learn_records(self, key: Key, leaves: Sequence[object], changed: bool) -> bool:
        """Note the dataclasses that turn out to carry data, and say whether there are any.

        One that stays the same object is better guarded, for its other fields may then change.
        """
        if self.latest is None or self.latest[0][0] != key[0]:
            return False
        found = {
            type(leaf)
            for number, leaf in enumerate(leaves)
            if tree.is_record(leaf) and tree.can_rebuild(leaf) and (number or not self.is_method)
            if self.latest[0][2 + number] != key[2 + number] or (changed and _holds_arrays(leaf))
        }
        self._records |= found
        return bool(found)

    # Recording

    def _run(self, call: _Call, checking: bool, lenient: bool) -> tuple[object, Recording, bool]:
        """The result, a recording, and whether the call may only have been setting things up."""
        recorder = Recorder(self.name, call.arrays, checking, lenient or _continues_a_graph(call))
        reads, containers = recorder.reads, self._containers(call[:2])
        reads.reach(self.function, self.name)
        keys = [key for table in containers if isinstance(table, Mapping) for key in table]
        for leaf in (*call.leaves, *keys, *map(type, containers)):
            # The key says all that there is to say of an array, unless its class is the user's.
            plain = isinstance(leaf, RealArray) and is_our_class(type(leaf))
            reads.reach(type(leaf) if plain else leaf, type(leaf).__name__)
        for key in keys:
            reads.identify(key)
        edges = list(map(edge_of, call.arrays))
        with recorder.listening():
            result = recorder.tracer.run(self.function, call.args, call.kwargs)

        changed = obstacles.in_state(recorder)
        obstacle = (
            recorder.obstacle()
            or changed
            or obstacles.in_arguments(call.key[0], call[:2], self._opens, call.leaves, edges)
            or obstacles.in_result(result, containers, recorder)
        )
        written = (ref.slot.bank for node in recorder.nodes for ref in node.outputs)
        if all(bank.is_host for bank in written):
            obstacle, changed = _ON_THE_HOST, None
        graph = None
        try:
            graph = None if obstacle else backward_of(result, call.arrays, recorder)
        except Unreplayable as why:
            obstacle = (
                f"{why}. Call it under no_grad(), or capture the function that calls backward()"
            )
        recording = Recording(recorder, call.arrays, None if obstacle else result, graph)
        recording.pins = pins_of(containers, reads.outside(), reads.identified)
        del graph
        if not obstacle and reads.obstacle is None:
            result = recording.first_result(call.arrays)
            obstacle = changed = obstacles.in_memory(recorder)
        recording.conclude(obstacle or reads.obstacle)
        return result, recording, changed is not None

    def _record(self, call: _Call, objection: str | None, checking: bool) -> object:
        known = self.kept.get(call.key)
        result, recording, changed = self._run(call, checking, lenient=False)
        tries = self._unsettled.pop(call.key, 0) + 1
        if changed and tries < _TRIES_TO_SETTLE:
            if len(self._unsettled) < RECORDINGS_KEPT:
                self._unsettled[call.key] = tries
            return result  # An optimizer, for one, makes its state in the first step.
        before = call.key if self.latest is None else self.latest[0]
        if objection is None and before != call.key and not only_sizes_differ(before, call.key):
            objection = difference(before, call.key, lambda i: recording.advice(call.leaves[i]))
        self._misses += self.kept.get(call.key) is known  # Threads that miss together count once.
        self._keep(call.key, recording)
        if recording.replayable and objection and self._misses >= _MISSES_BEFORE_WARNING:
            self._warn_once(_CHANGES, objection)
        return result

    def _retry(self, failed: Recording, call: _Call, mode: str | None) -> object:
        """Run eagerly, but look again at growing intervals: a warm-up or a cache may be over."""
        if failed.calls_left:
            failed.calls_left -= 1
            return self.function(*call.args, **call.kwargs)
        result, recording, _ = self._run(call, mode == "check", lenient=True)
        recording.patience = recording.calls_left = min(4 * failed.patience + 1, _MOST_PATIENCE)
        self._keep(call.key, recording, failed)
        return result

    def _check(self, recording: Recording, call: _Call) -> object:
        result, again, _ = self._run(call, True, lenient=False)
        if not recording.checkable:  # It is from before the mode was set.
            self._keep(call.key, again, recording)
        elif found := obstacles.disagreement(recording, again):
            raise CaptureError(
                f"A replay of {self.name} would have differed from this call: {found}. It depends "
                "on something that cannot be watched. Pass that in as an argument."
            )
        return result

    def _keep(self, key: Key, recording: Recording, replaced: Recording | None = None) -> None:
        with self._lock:
            older = [x for x in self.kept.pop(key, ()) if x is not replaced][
                : _KEPT_FOR_ONE_KEY - 1
            ]
            # One with an obstacle takes every call that comes to it.
            self.kept[key] = (recording, *older) if recording.replayable else (*older, recording)
            self.latest = key, recording
            while sum(map(len, self.kept.values())) > RECORDINGS_KEPT:
                del self.kept[next(iter(self.kept))]
        if recording.obstacle and recording.obstacle is not _ON_THE_HOST:
            self._warn_once("runs without replay, at eager speed, because", recording.obstacle)

    def _may_record(self, known_key: bool) -> bool:
        """Whether a recording has been earned. If so, it is spent."""
        free = _FREE_FOR_CHANGES if known_key else RECORDINGS_KEPT + _TRIES_TO_SETTLE
        since = max(self._earned_at[known_key], self._calls - free * _CALLS_FOR_A_RECORDING)
        if self._calls - since < _CALLS_FOR_A_RECORDING:
            return False
        self._earned_at[known_key] = since + _CALLS_FOR_A_RECORDING
        return True

    def _warn_once(self, problem: str, cause: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            warn(f"{self.name} {problem} {cause}.")


def _continues_a_graph(call: _Call) -> bool:
    """Whether gradients flow back through an argument. Such a call may read device arrays."""
    return state.grad_enabled and not all(x.is_leaf for x in call.arrays)


def _holds_arrays(record: object) -> bool:
    return any(isinstance(member, RealArray) for member in tree.members(record) or ())
