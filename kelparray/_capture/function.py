"""A captured function: which recording a call gets, and when a new one is made."""

import contextlib
import functools
import os
import sys
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .._array import RealArray, edge_of
from .._core import CaptureError, state, tree, warn
from .._runtime import switched
from . import obstacles
from .arguments import Key, difference, key_of
from .recorder import Recorder
from .recording import Recording

RECORDINGS_KEPT = 128
_KEPT_FOR_ONE_KEY = 8
_MISSES_BEFORE_WARNING = 4
_TRIES_TO_SETTLE = 3
_LONGEST_PAUSE = 256  # Calls that run eagerly between two recordings, while none is of any use.


class _Call(NamedTuple):
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    leaves: list[Any]
    arrays: list[RealArray]
    key: Key


class Captured:
    """A function that `capture` has wrapped."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._lock = threading.RLock()
        self._warned: set[str] = set()
        self.clear()

    def clear(self) -> None:
        """Forget every recording, and the arrays and models that they refer to."""
        with self._lock:
            self._recordings: dict[Key, tuple[Recording, ...]] = {}
            self._latest: tuple[Key, Recording] | None = None
            self._misses = self._unsettled = self._wasted = self._pause = 0

    def explain(self) -> str:
        """Print, and return, the latest call's kernels, what was fused, and the planned memory."""
        if self._latest is None:
            text = f"{self._name} has no recording yet: call it first."
        elif self._latest[1].replayable:
            text = f"{self._name}: {self._latest[1].program.explain()}"
        else:
            text = f"{self._name} is not replayed: {self._latest[1].obstacle}."
        print(text)
        return _Printed(text)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if state.recorder is not None:
            calls = state.recorder.tracer.calls
            state.recorder.reads.reach(self._function, self._name)
            calls.escape(calls.attribute(self._function, name))
        return getattr(self._function, name)

    def __setattr__(self, name: str, value: object) -> None:
        """A setting goes to what is wrapped, which is what reads it."""
        if not name.startswith("_"):
            with contextlib.suppress(AttributeError):  # A bound method takes none.
                if state.recorder is not None:
                    state.recorder.reads.reach(self._function, self._name)
                    state.recorder.tracer.calls.store(self._function, name, value)
                return setattr(self._function, name, value)
        return super().__setattr__(name, value)

    def __reduce__(self) -> Any:
        """A copy starts with no recordings. A decorated function is found again by its name."""
        module = sys.modules.get(getattr(self, "__module__", ""))
        if getattr(module, self._name, None) is self:
            return self._name
        return Captured, (self._function,)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self._function
        if state.recorder is not None:  # The outer capture records this call as part of its own.
            state.recorder.reads.reach(function, self._name)
            state.recorder.tracer.calls.call(function, [*args, *kwargs.values()], named=True)
            return function(*args, **kwargs)
        mode = os.environ.get("KELPARRAY_CAPTURE")
        leaves: list[Any] = []
        arrays: list[RealArray] = []
        key = None if mode == "0" else key_of(tree.flatten((args, kwargs), leaves), leaves, arrays)
        if key is None:
            return function(*args, **kwargs)
        objection = None
        for recording in self._recordings.get(key, ()):
            found = recording.objection(arrays)
            if found is not None:
                objection = objection or found
                continue
            self._latest, self._misses, self._unsettled = (key, recording), 0, 0
            if not recording.replayable:
                return function(*args, **kwargs)
            if not recording.used:
                recording.used, self._wasted, self._pause = True, 0, 0
            if mode == "check":
                return self._check(recording, _Call(args, kwargs, leaves, arrays, key))
            result = recording.replay(arrays)
            return function(*args, **kwargs) if result is NotImplemented else result
        if self._pause:
            self._pause -= 1
            return function(*args, **kwargs)
        return self._record(_Call(args, kwargs, leaves, arrays, key), objection, mode == "check")

    def _run(self, call: _Call, checking: bool) -> tuple[Any, Recording, bool]:
        """The result, a recording, and whether the call may only have been setting things up."""
        recorder = Recorder(self._name, call.arrays, checking)
        reads = recorder.reads
        reads.reach(self._function, self._name)
        keys = [x for branch in tree.branches(call[:2]) if isinstance(branch, dict) for x in branch]
        for leaf in (*call.leaves, *keys):
            if not isinstance(leaf, RealArray):
                reads.reach(leaf, type(leaf).__name__)
        edges = list(map(edge_of, call.arrays))
        with switched(recorder=recorder):
            result = recorder.tracer.run(self._function, call.args, call.kwargs)

        changed = obstacles.in_state(recorder)
        obstacle = (
            recorder.obstacle()
            or changed
            or obstacles.in_arguments(call.key[0], call[:2], call.leaves, edges)
            or obstacles.in_result(result, recorder)
        )
        written = (ref.slot.bank for node in recorder.nodes for ref in node.outputs)
        if all(bank.is_host for bank in written):
            obstacle, changed = _ON_THE_HOST, None
        recording = Recording(recorder, call.arrays, None if obstacle else result)
        if not obstacle and recorder.reads.obstacle is None:
            result = recording.first_result(call.arrays)
            obstacle = changed = obstacles.in_memory(recorder)
        recording.conclude(obstacle or recorder.reads.obstacle)
        return result, recording, changed is not None

    def _record(self, call: _Call, objection: str | None, checking: bool) -> Any:
        result, recording, changed = self._run(call, checking)
        self._unsettled = self._unsettled + 1 if changed else 0
        if 0 < self._unsettled < _TRIES_TO_SETTLE:
            return result  # An optimizer, for one, makes its state in the first step.
        if objection is None and self._latest is not None and self._latest[0] != call.key:
            objection = difference(
                self._latest[0], call.key, lambda index: recording.advice(call.leaves[index])
            )
        self._keep(call.key, recording)
        self._misses += 1
        if recording.obstacle is _ON_THE_HOST:
            return result
        if recording.obstacle:
            self._warn_once("runs without replay, at eager speed, because", recording.obstacle)
        elif objection and self._misses >= _MISSES_BEFORE_WARNING:
            self._warn_once("is recorded again on every call. What changes is", objection)
        return result

    def _check(self, recording: Recording, call: _Call) -> Any:
        result, again, _ = self._run(call, True)
        if not recording.checkable:  # It is from before the mode was set.
            self._keep(call.key, again)
        elif found := obstacles.disagreement(recording, again):
            raise CaptureError(
                f"A replay of {self._name} would have differed from this call: {found}. It depends "
                "on something that cannot be watched. Pass that in as an argument."
            )
        return result

    def _keep(self, key: Key, recording: Recording) -> None:
        with self._lock:
            older = self._recordings.pop(key, ())
            self._recordings[key] = (recording, *older[: _KEPT_FOR_ONE_KEY - 1])
            self._latest = key, recording
            while sum(map(len, self._recordings.values())) > RECORDINGS_KEPT:
                del self._recordings[next(iter(self._recordings))]
            # Recording is slow. New shapes may come round again, but a changed value seldom does.
            self._wasted += RECORDINGS_KEPT // 16 if older else 2
            if self._wasted > RECORDINGS_KEPT:
                self._pause = min(self._wasted - RECORDINGS_KEPT, _LONGEST_PAUSE // 8) * 8

    def _warn_once(self, problem: str, cause: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            warn(f"{self._name} {problem} {cause}.")


_ON_THE_HOST = "all of its work is on the host"


class _Printed(str):
    """Text that has been printed, and that an interactive prompt need not show again."""

    def __repr__(self) -> str:
        return ""
