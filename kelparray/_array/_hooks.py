"""Looking at the gradient of an array on its way: hooks, `retain_grad`, and views in between."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable
from typing import Any, Self

from .._core import CaptureError, state
from ._engine import Edge, Node, nodes_behind
from ._graph import Region, Viewed, check_gradient, edge_of, region_of
from ._realarray import Mark, RealArray

_retaining: weakref.WeakValueDictionary[int, RealArray] = weakref.WeakValueDictionary()
_pinned: weakref.WeakSet[Mark] = weakref.WeakSet()


class RemovableHandle:
    """What registering a hook gives. `remove()`, or the end of a `with` block, takes it off."""

    def __init__(self, hooks: list[Any], hook: object) -> None:
        self._hooks, self._hook = hooks, hook

    def remove(self) -> None:
        """Stop calling the hook."""
        with contextlib.suppress(ValueError):
            self._hooks.remove(self._hook)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def pinned_edge(x: RealArray) -> Edge | None:
    """The edge of `x`. From now on all of its gradient goes that way, even from views of a view."""
    edge = edge_of(x)
    for own in (edge, None if x._base is None else x._base._edge):
        if own is not None and own.node.bypassed:
            raise _hidden(own.node.bypassed)
    if edge is not None and x._base is not None and type(edge.node.backward) is Viewed:
        mark = x._marked()
        mark.pin = edge, x._base_edge, region_of(x, x._base).offset
        _pinned.add(mark)
    return edge


def bypass(x: RealArray, name: str) -> None:
    """Note that the replayed backward of `name` takes some of the gradient of `x` past its edge."""
    if (edge := edge_of(x)) is not None:
        if x._base is not None and x._marked().pin is not None:
            raise _hidden(name)
        edge.node.bypassed = name


def _hidden(name: str) -> CaptureError:
    return CaptureError(
        f"The gradient of an array is wanted by grad(), a hook or retain_grad(), but part of it "
        f"stays inside the captured function {name}: it is a result that another is computed from, "
        "or an argument that is a view of another. Capture less, or pass or return a .copy()."
    )


def route_through_pins(root: Node) -> None:
    """Have each view lead to the nearest pinned view that it was taken from, and not past it."""
    while _pinned and sum(map(_reroute, nodes_behind(root))):
        pass  # A pinned view may be new to the walk, and have been taken from another.


def _reroute(node: Node) -> bool:
    rule = node.backward
    if type(rule) is not Viewed:
        return False
    base_edge, start = rule.first or (node.parents[0], rule.region.offset)
    mark = rule.between
    while mark is not None and (mark.pin is None or mark.pin[1] is not base_edge):
        mark = mark.above
    if mark is None or mark.pin is None or mark.pin[0] is node.parents[0]:
        return False
    edge, _, offset = mark.pin
    layout = edge.node.backward.region.layout  # type: ignore[attr-defined]
    if not layout.one_to_one:
        mark.pin = None
        raise NotImplementedError(
            f"The gradient of a broadcast or overlapping view of shape {layout.shape} is wanted, "
            "but other views were taken from it. Use a .copy() of it."
        )
    rule.first, rule.region = (base_edge, start), Region(layout, rule.region.layout, start - offset)
    node.parents = (edge,)
    return True


def _edge_for(name: str, x: RealArray) -> Edge:
    edge = pinned_edge(x)
    if edge is None:
        raise RuntimeError(f"{name}: this array does not require grad, so it gets no gradient.")
    state.listener.refuse(f"calls {name}. Look at gradients outside the function")
    return edge


def register_hook(x: RealArray, hook: Callable[[RealArray], RealArray | None]) -> RemovableHandle:
    """The body of `RealArray.register_hook`."""
    node, slot, _ = _edge_for("register_hook", x)

    def run(grads: list[RealArray | None]) -> None:
        if (grad := grads[slot]) is None:
            return
        state.listener.refuse("runs an array's hook. Change the gradient after backward instead")
        if state.later is not None:  # Users' code may write where that cannot be noticed.
            state.later.flush()
        if (changed := hook(state.backward_pass.give_away(grad))) is not None:
            check_gradient(grad, changed)
            grads[slot] = state.backward_pass.give_away(changed)

    if node.hooks is None:
        node.hooks = []
    node.hooks.append(run)
    return RemovableHandle(node.hooks, run)


def retain_grad(x: RealArray) -> None:
    """The body of `RealArray.retain_grad`."""
    if not (x.requires_grad and x.is_leaf):
        _edge_for("retain_grad", x)
        _retaining[id(x)] = x


def retains_grad(x: RealArray) -> bool:
    """Whether `retain_grad` was called on an array that is no leaf."""
    return _retaining.get(id(x)) is x


def retained() -> list[tuple[RealArray, Edge]]:
    """The arrays that keep their gradients, with their edges, which a write may have changed."""
    arrays = [alive() for alive in _retaining.valuerefs()] if _retaining else []
    return [
        (x, edge) for x in arrays if x is not None and not x.is_leaf and (edge := pinned_edge(x))
    ]
