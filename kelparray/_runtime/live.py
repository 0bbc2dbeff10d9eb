"""Host-side state that advances with each step, such as a step count or a random counter."""

from collections.abc import Callable, Sequence
from typing import Any

from .._core.state import state
from .view import View


def live(advance: Callable[[], Sequence[Any]]) -> Sequence[Any]:
    """Call `advance()` for numbers that go to kernels; `capture` calls it again on each replay.

    Pass the numbers straight to fused functions as arguments. Do no arithmetic on them outside
    `advance`, which must not touch arrays, and must give the same types every time.
    """
    return advance() if state.recorder is None else state.recorder.live(advance)


def guard(read: Callable[[], Any], label: str) -> None:
    """Tell `capture` that the work being queued is right only while `read()` gives the same."""
    if state.recorder is not None:
        state.recorder.guard(read, label)


def watch(owner: object) -> None:
    """Tell `capture` that the work being queued depends on the attributes of `owner`."""
    if state.recorder is not None:
        state.recorder.watch(owner)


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
