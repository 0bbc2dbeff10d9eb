"""What code that `capture` does not follow must tell it, such as of a step count on the host."""

import types
from collections.abc import Callable, Sequence
from typing import TypeVar

from .._core import HostFunction, Number, Scalar, Touches, state
from .view import View

Function = TypeVar("Function", bound=Callable[..., object])

SELF_GUARDING: set[types.CodeType] = set()


def self_guarding(function: Function) -> Function:
    """Mark a function that tells `capture` all that it depends on, so that it is not followed."""
    SELF_GUARDING.add(function.__code__)
    return function


def live(
    advance: Callable[[], Sequence[Number]], touches: Touches | None = None
) -> Sequence[Scalar]:
    """Call `advance()` for numbers that go to kernels; `capture` calls it again on each replay.

    Pass the numbers straight to fused functions as arguments. Do no arithmetic on them outside
    `advance`, which must not touch arrays, and must give the same types every time. If it has an
    `undo()`, that is called when a later function stops the replay.
    """
    return state.listener.live(advance, touches)


def guard(read: Callable[[], object], label: str) -> None:
    """Tell `capture` that the work being queued is right only while `read()` gives the same."""
    state.listener.guard(read, label)


def watch(*values: object) -> None:
    """Tell `capture` that the work being queued depends on these arrays, or objects' attributes.

    It is for code that `capture` does not follow, and objects that the user's code may not name.
    """
    state.listener.watch(values)


def refuse_replay(reason: str) -> None:
    """Tell `capture` that the running line does what no replay can: "reads ... . Do ... "."""
    state.listener.refuse(reason)


def host_call(
    name: str, function: HostFunction, inputs: Sequence[View], outputs: Sequence[View]
) -> None:
    """Run `function(inputs, outputs)` now, and at this point of every replay.

    It is for work that no kernel does, such as a transfer. It may touch no other arrays.
    """
    state.listener.host_call(name, function, inputs, outputs)
