"""A stretch of a forward pass whose saved values are dropped, and computed again in backward."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from .._core import state
from .._runtime import switched
from ..banks import next_serial
from ._engine import Node
from ._graph import Saved
from ._realarray import RealArray

T = TypeVar("T")


class Segment:
    """While it is `state.segment`, it collects the nodes that save values, and the random keys."""

    def __init__(self, name: str, call: Callable[[], object], arrays: Sequence[RealArray]) -> None:
        self.nodes: list[Node] = []
        self.repeating = False
        self._name, self._call, self.outer = name, call, state.segment
        self._versions = [(x._storage.buffer, x._storage.buffer.version) for x in arrays]
        self._started = next_serial()
        self._modes = {"default_bank": state.default_bank, "autocast": state.autocast}
        self._keys: list[Any] = []
        self._again: Iterator[Any] = iter(())
        self._forms: list[object] = []
        self._dropped: list[tuple[int, int]] = []
        self._values: dict[tuple[int, int], Saved] = {}
        self._lock = threading.RLock()

    def repeatable(self, draw: Callable[[], T]) -> T:
        """`draw()`, such as a random key, or in a repeat what it gave here before."""
        if not self.repeating:
            self._keys.append(draw() if self.outer is None else self.outer.repeatable(draw))
            return self._keys[-1]
        if (key := next(self._again, None)) is None:
            raise self._differs()
        return key

    def drop(self) -> None:
        """Let go of what the nodes saved, except for arrays that were there before."""
        nodes, self.nodes, self.outer = self.nodes, [], None
        self._forms = _forms(nodes)
        for number, node in enumerate(nodes):
            saved = list(node.saved or ())
            for place, item in enumerate(saved):
                if item is not None and item[0].serial > self._started:
                    saved[place] = functools.partial(self._value, number, place)
                    self._dropped.append((number, place))
            node.saved = node.saved and saved

    def _value(self, number: int, place: int) -> Saved:
        with self._lock:
            if (number, place) not in self._values:
                self._repeat()
            return self._values.pop((number, place))

    def _repeat(self) -> None:
        for buffer, version in self._versions:
            if buffer.version != version:
                raise RuntimeError(
                    f"backward: checkpoint runs {self._name} again, but {buffer.writer} has "
                    "overwritten one of its arguments in place. Write to a .copy() instead."
                )
        if state.later is not None:
            state.later.flush()
        self.repeating, self._again = True, iter(self._keys)
        try:
            with switched(segment=self, later=None, grad_enabled=True, **self._modes):
                self._call()
        finally:
            nodes, self.nodes = self.nodes, []
        if _forms(nodes) != self._forms or next(self._again, None) is not None:
            raise self._differs()
        self._values = {(n, place): (nodes[n].saved or ())[place] for n, place in self._dropped}

    def _differs(self) -> RuntimeError:
        return RuntimeError(
            f"backward: checkpoint ran {self._name} again, and it did other work than the first "
            "time. Its settings, such as train() and eval(), must stay the same until backward."
        )


def is_repeat() -> bool:
    """Whether `checkpoint` is running this code again, so that it must not update any state."""
    segment = state.segment
    while segment is not None and not segment.repeating:
        segment = segment.outer
    return segment is not None


def _forms(nodes: Sequence[Node]) -> list[Any]:
    return [(node.name, [item and item[1].shape for item in node.saved or ()]) for node in nodes]
