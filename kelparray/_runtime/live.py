"""Host-side state that advances with each step, such as a step count or a random counter."""

import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from .._core import state
from .view import View

Function = TypeVar("Function", bound=Callable[..., Any])

SELF_GUARDING: set[types.CodeType] = set()


def self_guarding(function: Function) -> Function:
    """Mark a function that tells `capture` all that it depends on, so that it is not followed."""
    SELF_GUARDING.add(function.__code__)
    return function


class Touches(NamedTuple):
    """The Python state that a `live` function of `owner` works on, which users can read too.

    It reads `tables`, and sets the `keys` in them. With `anything` it also runs users' code.
    """

    owner: object
    tables: Sequence[dict[str, Any]]
    keys: Sequence[str]
    anything: bool = False


def live(advance: Callable[[], Sequence[Any]], touches: Touches | None = None) -> Sequence[Any]:
    """Call `advance()` for numbers that go to kernels; `capture` calls it again on each replay.

    Pass the numbers straight to fused functions as arguments. Do no arithmetic on them outside
    `advance`, which must not touch arrays, and must give the same types every time.
    """
    return advance() if state.recorder is None else state.recorder.live(advance, touches)


def guard(read: Callable[[], Any], label: str) -> None:
    """Tell `capture` that the work being queued is right only while `read()` gives the same."""
    if state.recorder is not None:
        state.recorder.guard(read, label)


def watch(*values: object) -> None:
    """Tell `capture` that the work being queued depends on these arrays, or objects' attributes.

    It is for code that `capture` does not follow, and objects that the user's code may not name.
    """
    if state.recorder is not None:
        state.recorder.watch(values)


def refuse_replay(reason: str) -> None:
    """Tell `capture` that the running line does what no replay can: "reads ... . Do ... "."""
    if state.recorder is not None:
        state.recorder.refuse(reason)


def host_call(
    name: str,
    function: Callable[[Sequence[View], Sequence[View]], None],
    inputs: Sequence[View],
    outputs: Sequence[View],
) -> None:
    """Run `function(inputs, outputs)` now, and at this point of every replay.

    It is for work that no kernel does, such as a transfer. It may touch no other arrays.
    """
    if state.recorder is None:
        function(inputs, outputs)
    else:
        state.recorder.host_call(name, function, inputs, outputs)


class LiveNumber:
    """What `live` gives while recording: a number, and where a replay finds its successor."""

    __slots__ = ("value", "position")

    def __init__(self, value: Any, position: int) -> None:
        self.value, self.position = value, position
