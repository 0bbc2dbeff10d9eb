"""The `capture` decorator: which recording a call gets, and when a new one is made."""

import functools
import gc
import hashlib
import operator
import os
import sys
import threading
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._array import RealArray
from .._array._graph import edge_of
from .._core.caller import warn
from .._core.state import state
from .._runtime.control import switched
from . import tree
from .guards import LARGEST_COMPARED, PLAIN
from .recorder import Recorder
from .recording import Recording

RECORDINGS_KEPT = 16
_MISSES_BEFORE_WARNING = 4
_TRIES_TO_SETTLE = 3


def capture(function: Callable[..., Any]) -> "Captured":
    """Record a function's device work on its first call, and replay it, fused, on later ones.

    Results equal eager ones to rounding, and are fresh on each call. If shapes, modes or the
    values that the function names change, it is recorded again. Its Python code does not run in
    a replay, so reading a device array inside it raises CaptureError.
    """
    if not callable(function):
        raise TypeError(f"capture takes a function, not {type(function).__name__}.")
    return Captured(function)


class _Same:
    """Part of a key that matches one object only."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _describe(leaves: Sequence[Any], arrays: list[RealArray]) -> list[Any] | None:
    """A key part for each argument. None if a gradient has to flow back through one."""
    parts: list[Any] = []
    firsts: dict[Any, int] = {}
    for leaf in leaves:
        if isinstance(leaf, RealArray):
            edge, layout, buffer = edge_of(leaf), leaf._layout, leaf._storage.buffer
            if edge is not None and edge.node.parents and state.grad_enabled:
                return None
            first, alias = firsts.setdefault(buffer, len(arrays)), None
            if first < len(arrays):
                distance = (
                    leaf._offset * leaf.itemsize - arrays[first]._offset * arrays[first].itemsize
                )
                alias = first, distance, [x is leaf for x in arrays].count(True)
            form = layout.shape, layout.dtype, layout.strides, layout.aligned
            parts.append((RealArray, *form, buffer.bank, edge is not None, alias))
            arrays.append(leaf)
        elif isinstance(leaf, (*PLAIN, slice)):
            parts.append((type(leaf), repr(leaf)))
        elif isinstance(leaf, np.ndarray):
            parts.append(
                (np.ndarray, leaf.shape, leaf.dtype, hashlib.sha1(leaf.tobytes()).digest())
            )
        else:
            parts.append((object, _Same(leaf)))
    return parts


_ARRAY_FACTS = ("", "shape", "dtype", "strides", "alignment", "device", "requires_grad", "aliasing")


def _difference(old: tuple[Any, ...], new: tuple[Any, ...]) -> str:
    """What differs between two keys, in words."""
    if old[0] != new[0]:
        return "the number or nesting of its arguments"
    for number, (a, b) in enumerate(zip(old[2:], new[2:], strict=True), 1):
        if a == b:
            continue
        if a[0] is b[0] is RealArray:
            fact = next(i for i in range(len(a)) if a[i] != b[i])
            return f"the {_ARRAY_FACTS[fact]} of argument {number}"
        if issubclass(b[0], (int, float, complex, np.number)):
            return f"argument {number}, a number ({a[1]}, then {b[1]}); pass it as a 0-d array"
        if b[0] is np.ndarray:
            return f"argument {number}, a NumPy array; pass it as an array on the device"
        return f"argument {number}"
    return "the gradient mode or the default device"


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
            self._recordings: dict[Any, tuple[Recording, ...]] = {}
            self._latest: tuple[Any, Recording] | None = None
            self._misses = self._unsettled = 0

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
        return getattr(self._function, name)  # So that a captured model is still a model.

    def __reduce__(self) -> Any:
        """A copy starts with no recordings. A decorated function is found again by its name."""
        module = sys.modules.get(getattr(self, "__module__", ""))
        if getattr(module, self._name, None) is self:
            return self._name
        return Captured, (self._function,)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if state.recorder is not None:  # The outer capture records this call as part of its own.
            state.recorder.guards.follow(self._function, self._name)
            state.recorder.guards.settle()
            return self._function(*args, **kwargs)
        leaves: list[Any] = []
        arrays: list[RealArray] = []
        structure = tree.flatten((args, kwargs), leaves)
        parts = None if os.environ.get("KELPARRAY_CAPTURE") == "0" else _describe(leaves, arrays)
        if parts is None:
            return self._function(*args, **kwargs)
        key = (structure, (state.grad_enabled, state.default_bank), *parts)
        objection = None
        for recording in self._recordings.get(key, ()):
            found = recording.objection(arrays)
            if found is None:
                self._latest, self._misses, self._unsettled = (key, recording), 0, 0
                result = recording.replay(arrays) if recording.replayable else NotImplemented
                return self._function(*args, **kwargs) if result is NotImplemented else result
            objection = objection or found
        if objection is None and self._latest is not None and self._latest[0] != key:
            objection = _difference(self._latest[0], key)
        return self._record(key, (args, kwargs), leaves, arrays, objection)

    def _record(
        self, key: Any, call: Any, leaves: list[Any], arrays: list[RealArray], objection: str | None
    ) -> Any:
        recorder = Recorder(self._name, arrays)
        recorder.guards.follow(self._function, self._name)
        for number, leaf in enumerate(leaves, 1):
            if not isinstance(leaf, RealArray):
                recorder.guards.follow(leaf, f"argument {number}", 1)
        recorder.guards.settle()
        edges = list(map(edge_of, arrays))
        with switched(recorder=recorder):
            result = self._function(*call[0], **call[1])

        written = (ref.slot.bank for node in recorder.nodes for ref in node.outputs)
        on_device = not all(bank.is_host for bank in written)
        obstacle: str | None = "all of its work is on the host"
        if on_device:
            obstacle = (
                recorder.guards.finish()
                or _argument_obstacle(key[0], call, leaves, edges)
                or _result_obstacle(result, recorder)
                or _obstacle(recorder)
            )
        recording = Recording(recorder, arrays, None if obstacle else result)
        if not obstacle:
            result = recording.first_result(arrays)
            obstacle = _side_effect(recorder)
            self._unsettled = self._unsettled + 1 if obstacle else 0
            if 0 < self._unsettled < _TRIES_TO_SETTLE:
                return result  # It may only have been setting up, as an optimizer does once.
        recording.conclude(obstacle)
        self._keep(key, recording)
        self._misses += 1
        if obstacle and on_device:
            self._warn_once("runs without replay, at eager speed, because", obstacle)
        elif on_device and objection and self._misses >= _MISSES_BEFORE_WARNING:
            self._warn_once("is recorded again on every call. What changes is", objection)
        return result

    def _keep(self, key: Any, recording: Recording) -> None:
        with self._lock:
            self._recordings[key] = (recording, *self._recordings.pop(key, ()))
            self._latest = key, recording
            if sum(map(len, self._recordings.values())) > RECORDINGS_KEPT:
                oldest = next(iter(self._recordings))
                self._recordings[oldest] = self._recordings[oldest][:-1]
                if not self._recordings[oldest]:
                    del self._recordings[oldest]

    def _warn_once(self, problem: str, cause: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            warn(f"{self._name} {problem} {cause}.")


class _Printed(str):
    """Text that has been printed, and that an interactive prompt need not show again."""

    def __repr__(self) -> str:
        return ""


def _obstacle(recorder: Recorder) -> str | None:
    """Why a replay could differ from running the function, if it could."""
    if recorder.host_line:
        return f"{recorder.host_line} uses the values of a host array"
    if recorder.uploaded and recorder.guards.unchecked_array:
        return f"{recorder.guards.unchecked_array} is too large to watch; upload it before the call"
    return recorder.obstacle


def _argument_obstacle(
    structure: Any, call: Any, leaves: list[Any], edges: list[Any]
) -> str | None:
    after: list[Any] = []
    if tree.flatten(call, after) != structure or not all(map(operator.is_, after, leaves)):
        return "it changes a list or dictionary that it was given"
    arrays = [leaf for leaf in leaves if isinstance(leaf, RealArray)]
    if not all(map(operator.is_, map(edge_of, arrays), edges)):
        return "it changes how an argument gets its gradient"
    if any(isinstance(leaf, np.ndarray) and leaf.nbytes > LARGEST_COMPARED for leaf in leaves):
        return "an argument is a large NumPy array; pass it as an array on the device"
    return None


def _result_obstacle(result: Any, recorder: Recorder) -> str | None:
    leaves: list[Any] = []
    tree.flatten(result, leaves)
    for leaf in leaves:
        if not isinstance(leaf, (RealArray, *PLAIN)):
            return f"it returns a {type(leaf).__name__}; return arrays, in tuples, lists or dicts"
        if isinstance(leaf, RealArray) and leaf.requires_grad and leaf.is_leaf:
            named = leaf._storage in recorder.guards.named and not recorder.is_made_here(leaf)
            if not named and not any(leaf is x for x in recorder.supplied):
                return "it returns a new array that collects gradients"
    return None


def _side_effect(recorder: Recorder) -> str | None:
    """What the call did to Python's state, which a replay would not do again."""
    if recorder.made:
        gc.collect()
    if recorder.made:
        return (
            "it keeps a new array somewhere other than in its result; return the array, or write "
            "into an existing one with `old[...] = new`"
        )
    changed = recorder.guards.broken()
    return changed and f"it changes {changed}"
