"""Runs one call under `sys.settrace`, and decides which of its frames are followed."""

import gc
import sys
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._array import RealArray
from ..._core import is_ours, user_line
from .calls import Calls
from .kinds import Role, is_a, is_plain, role_of
from .reads import Reads
from .shadow import RESUMABLE, Shadow


class Tracer:
    """Runs one call, and leaves what it read in `reads`."""

    def __init__(self) -> None:
        self.reads = Reads(self.line)
        self.calls = Calls(self.reads)
        self.active = False
        self.instructions = 0
        self.unfollowed = 0  # Calls of code that is not followed, such as an array's operators.
        self._sealed = self._collecting = False
        self._thread = 0
        self._roles: dict[int, tuple[Role, types.CodeType]] = {}
        self._first_line = ""

    def run(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """Call the function. A debugger or coverage tool does not see that call."""
        self._first_line = user_line()
        self.calls.call(function, [*args, *kwargs.values()], named=True)
        outer, enter, here = sys.gettrace(), self._enter, sys._getframe()
        here.f_trace_opcodes = True  # Python 3.12 reports none unless some frame asked beforehand.
        self.active, self._thread = True, threading.get_ident()
        gc.callbacks.append(self._after_collection)  # First, as a collection may come in between.
        gc.callbacks.insert(0, self._before_collection)
        sys.settrace(enter)
        try:
            return function(*args, **kwargs)
        finally:
            self.active, replacement = False, sys.gettrace()
            if replacement is enter or replacement is None:
                sys.settrace(outer)
            if replacement is not enter:
                self.reads.refuse("is run under a debugger that took over. Set KELPARRAY_CAPTURE=0")
            gc.callbacks.remove(self._before_collection)
            gc.callbacks.remove(self._after_collection)
            del here

    # The collector runs callbacks and finalisers on top of any frame. They are not the call's.

    def _before_collection(self, phase: str, facts: object) -> None:
        if phase == "start":
            self._collecting = threading.get_ident() == self._thread

    def _after_collection(self, phase: str, facts: object) -> None:
        if phase == "stop":
            self._collecting = False

    def role(self, frame: types.FrameType) -> Role:
        """The role of a frame's code."""
        code = frame.f_code
        if id(code) not in self._roles:
            self._roles[id(code)] = role_of(code, frame.f_globals), code
        return self._roles[id(code)][0]

    def line(self) -> str:
        """The innermost running line of the user's, and the function's own if that is elsewhere."""
        places = []
        frame: types.FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code is not Tracer.run.__code__:
            if self.role(frame) is Role.FOREIGN:
                places.append((frame.f_code.co_filename, frame.f_lineno))
            frame = frame.f_back
        if not places:
            return self._first_line
        (file, number), (outer_file, outer_number) = places[0], places[-1]
        return f"{file}:{number}" + f" (from {outer_file}:{outer_number})" * (file != outer_file)

    def _enter(self, frame: types.FrameType, event: str, argument: object) -> Any:
        """Python calls this when a frame starts or resumes. It gives that frame's own tracer."""
        self.unfollowed += 1
        if self._sealed or self._collecting or self.reads.obstacle is not None:
            return None
        try:
            return self._tracer_of(frame)
        except Exception as error:
            return self.give_up(error)

    def give_up(self, error: Exception) -> None:
        """An error in following the code must not become the program's."""
        self.reads.refuse(f"could not be followed ({error!r}). Do that outside the function")

    def _tracer_of(self, frame: types.FrameType) -> Any:
        role, code = self.role(frame), frame.f_code
        if role is Role.TRUSTED:
            return None
        if role is Role.LIBRARY and id(code) not in self.reads.known_code:
            return None
        variables = {} if role is Role.SEALED else frame.f_locals
        first = variables.get(code.co_varnames[0]) if code.co_argcount else None
        if role is Role.SEALED or first is sys.stdout or first is sys.stderr:
            self._sealed, frame.f_trace_lines = True, False
            return self._unseal
        if is_ours(code.co_filename) and _has_only_data(code, variables):
            self.calls.escape(*variables.values())
            return None
        self.unfollowed -= 1
        self.reads.enter(code, first)
        shadow = frame.f_trace  # A generator keeps its own.
        if not isinstance(shadow, Shadow) or shadow.tracer is not self:
            shadow = frame.f_trace = Shadow(self, code)
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return shadow

    def _unseal(self, frame: types.FrameType, event: str, argument: object) -> Any:
        if event == "return":
            self._sealed = False
        return self._unseal


def _has_only_data(code: types.CodeType, variables: Mapping[str, object]) -> bool:
    """Whether one of our functions has nothing but arrays and numbers, and so nothing to read."""
    return not code.co_flags & RESUMABLE and all(map(_is_data, variables.values()))


def _is_data(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_data, value))
    return is_plain(value) or is_a(value, RealArray)
