"""Follows one frame, instruction by instruction.

Python does not show a frame's stack, so this keeps a shadow of its top. Whatever is on the real
stack and not on the shadow has escaped, so forgetting the shadow is always safe.
"""

import importlib.util
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..._core import is_ours
from .bytecode import Step, steps_of
from .calls import UNKNOWN, Partial
from .kinds import is_plain
from .peeking import MISSING, contents_of

if TYPE_CHECKING:
    from .tracer import Tracer

MOST_INSTRUCTIONS = 2_000_000
RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NULL = Partial(depth=-1)  # The spare slot beside a callable.


class Shadow:
    """The tracer of one frame. Its methods are the actions that `bytecode` names."""

    def __init__(self, tracer: "Tracer", code: types.CodeType) -> None:
        self.tracer, self._reads, self._calls = tracer, tracer.reads, tracer.calls
        self._code, self._steps = code, steps_of(id(code), code)
        self._ours = is_ours(code.co_filename)
        # A comprehension's variable may have the name of a cell, and then the frame shows only one.
        self._ambiguous = set(code.co_varnames) & set(code.co_freevars)
        self._stack: list[Any] = []
        self._last: Step | None = None
        self._last_offset = -1
        self._named = self._returning = self._yielding = self._raising = False
        self._looping = 0  # After a loop's head: how much of the stack goes if the loop is over.
        self._late: str | None = None  # A variable that the last step stored and loaded again.
        self._numbers: list[object] = []
        self._unfollowed = 0
        self._frame: types.FrameType

    def __call__(self, frame: types.FrameType, event: str, argument: object) -> Any:
        if not self.tracer.active or self._reads.obstacle is not None:
            self._stack.clear()
            frame.f_trace_opcodes = False
            return self
        self._frame = frame
        try:
            if event == "opcode":
                self._step(frame.f_lasti)
            elif event == "exception":
                self._forget()
                self._last, self._last_offset, self._looping, self._raising = None, 0, 0, True
            elif event == "return":
                self._leave(frame, argument)
        except Exception as error:
            self.tracer.give_up(error)
        finally:
            del self._frame  # Or the frame and its variables would wait for the collector.
        return self

    def _step(self, offset: int) -> None:
        step, last = self._steps[offset], self._last
        before, self._last_offset = self._last_offset, offset
        if step is last and offset > before:
            return
        if before < 0 and self._skipped(0, step):  # Python does not report a frame's prologue.
            self._calls.escape(*self._frame.f_locals.values())
        if self._late is not None:
            self.load(self._late)
            self._late = None
        if self._numbers:  # Unless an array's operator ran, it was Python's own arithmetic.
            if self._unfollowed == self.tracer.unfollowed:
                self._calls.escape(*self._numbers)
            self._numbers = []
        if last is not None and last.following != step.offset:
            self._jumped(last, step)
        self._last, self._looping, self._yielding, self._raising = step, 0, False, False
        self.tracer.instructions += 1
        if self.tracer.instructions > MOST_INSTRUCTIONS:
            self._reads.refuse(
                f"is still running after {MOST_INSTRUCTIONS:,} Python instructions. Capture a "
                "smaller step, and call it in a loop"
            )
        for name, *arguments in step.actions:
            getattr(self, name)(*arguments)

    def _skipped(self, offset: int, step: Step) -> bool:
        """Whether going straight on from `offset` does anything before it reaches `step`."""
        while offset != step.offset and offset in self._steps and not self._steps[offset].actions:
            offset = self._steps[offset].following
        return offset != step.offset

    def _jumped(self, last: Step, step: Step) -> None:
        if self._skipped(last.following, step):
            self._pop(self._looping)
            if not last.jumps:
                self._lost()

    def _lost(self) -> None:
        self._reads.refuse("ran without Python reporting all of it. Use another release of Python")

    def _leave(self, frame: types.FrameType, value: object) -> None:
        if not (self._returning or self._yielding or self._raising):
            self._lost()
        caller = frame.f_back.f_trace if frame.f_back else None
        top = caller._stack[-1] if isinstance(caller, Shadow) and caller._stack else None
        awaited = type(top) is Partial and top.code is self._code and not top.made
        resumable = self._code.co_flags & RESUMABLE
        if self._returning and awaited and isinstance(caller, Shadow) and not resumable:
            caller._stack[-1] = value
        else:
            self._calls.escape(value)
        if self._returning:
            self._stack.clear()
        self._last = None

    # The shadow

    def _pop(self, count: int) -> list[Any]:
        start = max(len(self._stack) - count, 0)
        values = self._stack[start:]
        del self._stack[start:]
        return [UNKNOWN] * (count - len(values)) + values

    def _top(self) -> Any:
        return self._stack[-1] if self._stack else UNKNOWN

    def _forget(self) -> None:
        self._calls.escape(*self._pop(len(self._stack)))

    def _push_read(self, value: object) -> None:
        self._stack.append(UNKNOWN if value is MISSING else value)

    def unknown(self, instruction: str, names: Sequence[str]) -> None:
        self._forget()
        if instruction == "MATCH_CLASS":
            self._reads.expose_all()
        for name in names:
            self._reads.attribute_of_any(name)
            self.use_cell(name)
            self._calls.escape(self._frame.f_locals.get(name), self._global(name))

    def null(self) -> None:
        self._stack.append(_NULL)

    def constant(self, value: object) -> None:
        self._stack.append(value)

    def drop(self, count: int, results: int) -> None:
        self._pop(count)
        self._stack += [UNKNOWN] * results

    def consume(self, count: int, results: int) -> None:
        self._calls.escape(*self._pop(count))
        self._stack += [UNKNOWN] * results

    def copy(self, depth: int) -> None:
        values = self._pop(depth)
        self._stack += [*values, values[0]]

    def swap(self, depth: int) -> None:
        first, *between, last = self._pop(depth)
        self._stack += [last, *between, first]

    def finish(self) -> None:
        self._returning = True

    def pause(self) -> None:
        self.consume(1, 1)
        self._yielding = True

    def throw(self) -> None:
        self._forget()
        self._raising = True

    # Variables. A local needs no guard: reading it gives the real object, outside or not.

    def load(self, name: str) -> None:
        self._push_read(MISSING if name in self._ambiguous else self._local(name))

    def _local(self, name: str) -> object:
        return self._frame.f_locals.get(name, MISSING)

    def store(self, name: str) -> None:
        (self.consume if name in self._ambiguous else self.drop)(1, 0)

    def load_next(self, name: str) -> None:
        self._late = name

    def use_cell(self, name: str) -> None:
        if name in self._ambiguous:
            index = self._code.co_freevars.index(name)
            for function in self._reads.functions_of(self._code):
                value = contents_of((function.__closure__ or ())[index])
                self._reads.cell(self._code, name, value)
                self._calls.escape(value)
        elif name in self._code.co_freevars:
            self._reads.cell(self._code, name, self._local(name))

    def load_cell(self, name: str) -> None:
        self.use_cell(name)
        self.load(name)

    def store_cell(self, name: str) -> None:
        self.use_cell(name)
        self.store(name)

    def capture_cell(self, name: str) -> None:
        self.use_cell(name)
        self._stack.append(UNKNOWN)

    def _global(self, name: str) -> object:
        for scope in (self._frame.f_globals, self._frame.f_builtins):
            # Our own modules' globals are constants, or modes that the key covers.
            value = scope.get(name, MISSING) if self._ours else self._reads.entry(scope, name, name)
            if value is not MISSING:
                break
        return value

    def load_global(self, name: str) -> None:
        self._push_read(self._global(name))

    def store_global(self, name: str) -> None:
        self._global(name)
        self.consume(1, 0)

    def load_name(self, name: str) -> None:
        own = self._frame.f_locals is not self._frame.f_globals and name in self._frame.f_locals
        self._push_read(self._local(name) if own else self._global(name))

    def store_name(self, name: str) -> None:
        if self._frame.f_locals is self._frame.f_globals:
            self._global(name)
        self.consume(1, 0)

    def import_module(self, name: str) -> None:
        level, members = self._pop(2)
        if type(level) is not int or type(members) is Partial:
            return self._lost()
        package = self._frame.f_globals.get("__package__")
        if level and package:
            name = importlib.util.resolve_name("." * level + name, package)
        module = self._reads.entry(sys.modules, name, f"the module {name}")
        if not members and module is not MISSING:
            name = name.partition(".")[0]
            module = self._reads.entry(sys.modules, name, f"the module {name}")
        return self._push_read(module)

    def import_member(self, name: str) -> None:
        self._stack.append(self._calls.attribute(self._top(), name))

    # Attributes and items

    def attribute(self, name: str) -> None:
        self._stack.append(self._calls.attribute(self._pop(1)[0], name))

    def inherited(self) -> None:
        callee, *arguments = self._pop(3)
        self._stack.append(self._calls.call(callee, arguments))

    def store_attribute(self, name: str) -> None:
        value, owner = self._pop(2)
        self._calls.store(owner, name, value)

    def delete_attribute(self, name: str) -> None:
        self._calls.store(self._pop(1)[0], name, UNKNOWN)

    def subscript(self) -> None:
        self._stack.append(self._calls.special("__getitem__", *self._pop(2)))

    def store_item(self) -> None:
        value, container, key = self._pop(3)
        self._calls.special("__setitem__", container, key, value)

    def delete_item(self) -> None:
        self._calls.special("__delitem__", *self._pop(2))

    def contains(self) -> None:
        item, container = self._pop(2)
        self._calls.special("__contains__", container, item)
        self._stack.append(UNKNOWN)

    def test(self, results: int) -> None:
        self._calls.test(self._pop(1)[0])
        self._stack += [UNKNOWN] * results

    def work_out(self, function: Callable[..., object], count: int) -> None:
        self._stack.append(self._calls.worked_out(function, *self._pop(count)))

    def arithmetic(self, function: Callable[..., object] | None) -> None:
        operands = self._pop(2)
        if function is not None and all(map(is_plain, operands)):
            self._stack.append(self._calls.worked_out(function, *operands))
            return
        self._numbers = [x for x in operands if type(x) in (int, float)]
        self._unfollowed = self.tracer.unfollowed
        self._stack.append(
            self._calls.escape(*(x for x in operands if type(x) not in (int, float)))
        )

    # Loops and collections

    def collect(self, count: int, as_tuple: bool) -> None:
        items = tuple(self._pop(count))
        known = as_tuple and not any(type(item) is Partial for item in items)
        self._stack.append(items if known else Partial(items, 1))

    def extend(self) -> None:
        target, more = self._pop(2)
        self._stack.append(Partial((target, self._calls.opened(more)), 1))

    def unpack(self, count: int) -> None:
        self._stack += [self._calls.item_of(self._pop(1)[0])] * count

    def iterate(self) -> None:
        self._stack.append(self._calls.opened(self._pop(1)[0]))

    def advance(self) -> None:
        loop = self._pop(2 if self._top() is _NULL else 1)
        self._stack += [*loop, self._calls.item_of(loop[0])]
        self._looping = len(loop) + 1

    # Calls

    def make_function(self, extras: int) -> None:
        *others, code = self._pop(1 + extras)
        self._calls.escape(*others)
        if type(code) is types.CodeType:
            self._reads.known_code[id(code)] = code
        self._stack.append(
            Partial(code=code, made=True) if type(code) is types.CodeType else UNKNOWN
        )

    def finish_function(self) -> None:
        extra, function = self._pop(2)
        self._calls.escape(extra)
        self._stack.append(function)

    def name_arguments(self) -> None:
        self._named = True

    def call(self, count: int) -> None:
        callee, *arguments = [x for x in self._pop(2 + count) if x is not _NULL]
        named, self._named = self._named, False
        if callee is super and not arguments and self._code.co_argcount:
            arguments = [self._local("__class__"), self._local(self._code.co_varnames[0])]
        if callee is globals:
            self._reads.reach(self._frame.f_globals, "globals()")
            self._stack.append(self._frame.f_globals)
        else:
            self._stack.append(self._calls.call(callee, arguments, named))

    def call_unpacked(self, count: int) -> None:
        values = self._pop(2 + count)
        callee, *first = [x for x in values[:2] if x is not _NULL]
        rest = [self._calls.item_of(x) for x in values[2:] if x is not _NULL]
        self._stack.append(self._calls.call(callee, [*first, *rest], named=True))
