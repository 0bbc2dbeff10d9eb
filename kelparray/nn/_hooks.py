"""Calling a module that has hooks."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from .._array import RealArray, RemovableHandle, needs_grad, record
from .._core import state
from .._runtime import refuse_replay


@dataclasses.dataclass(eq=False)
class Hook:
    """A function, when it runs ("before", "after", "backward before" or "backward"), and how."""

    when: str
    function: Callable[..., Any]
    with_kwargs: bool = False
    always: bool = False


def added(hooks: list[Hook], hook: Hook, prepend: bool) -> RemovableHandle:
    """Put a hook in a module's list."""
    if not callable(hook.function):
        raise TypeError(f"A hook must be callable, but this is a {type(hook.function).__name__}.")
    hooks.insert(0 if prepend else len(hooks), hook)
    return RemovableHandle(hooks, hook)


def call(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`module.forward` between its hooks."""
    hooks: list[Hook] = list(module._hooks)
    result, waiting = None, [hook for hook in hooks if hook.when == "after"]
    try:
        for hook in hooks:
            if hook.when != "before":
                continue
            if hook.with_kwargs:
                args, kwargs = hook.function(module, args, kwargs) or (args, kwargs)
            elif (changed := hook.function(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        taps = None
        if any(hook.when.startswith("backward") for hook in hooks):
            taps = _Taps(module, hooks, args)
            args = taps.inputs()
        result = module.forward(*args, **kwargs)
        while waiting:
            changed = _after(waiting.pop(0), module, args, kwargs, result)
            result = result if changed is None else changed
    except Exception:
        for hook in waiting:
            if hook.always:
                with contextlib.suppress(Exception):  # The first error is the one to see.
                    _after(hook, module, args, kwargs, result)
        raise
    return result if taps is None else taps.outputs(args, result)


def _after(hook: Hook, module: object, args: object, kwargs: object, result: object) -> Any:
    return hook.function(module, args, *([kwargs] if hook.with_kwargs else []), result)


Grads = tuple[RealArray | None, ...]


def _tapped(values: Sequence[Any], look: Callable[[Grads], Grads]) -> tuple[Any, ...]:
    """The values, with copies of those in the graph, whose gradients go through `look` together."""
    places, count = [i for i, x in enumerate(values) if needs_grad(x)], len(values)
    copies = {i: values[i].detach().copy("K") for i in places}

    def backward(*grads: RealArray | None) -> list[RealArray | None]:
        seen = look(tuple(map(dict(zip(places, grads, strict=True)).get, range(count))))
        return [seen[i] for i in places]

    if places:
        refuse_replay("runs a module's backward hook. Look at gradients outside the function")
        inputs = [values[i] for i in places]
        record("backward hook", list(copies.values()), inputs, backward, second=True)
    return tuple(copies.get(i, x) for i, x in enumerate(values))


class _Taps:
    """The backward hooks for one call of a module."""

    def __init__(self, module: object, hooks: list[Hook], args: tuple[Any, ...]) -> None:
        self._module, self._hooks, self._args, self._count = module, hooks, args, len(args)
        self._reaches_inputs = needs_grad(*args) is not None
        self._edges: list[object] = []
        self._of_outputs: Grads = ()

    def inputs(self) -> tuple[Any, ...]:
        copies = _tapped(self._args, self._at_inputs)
        self._edges = [getattr(x, "_edge", None) for x in copies]
        return copies

    def outputs(self, copies: tuple[Any, ...], result: Any) -> Any:
        args, edges, self._args, self._edges = self._args, self._edges, (), []
        for x, copy, edge in zip(args, copies, edges, strict=True):
            if copy is not x and copy._edge is not edge:  # The module works in place.
                x[...] = copy
        if not isinstance(result, tuple):
            return _tapped([result], self._at_outputs)[0]
        found = _tapped(result, self._at_outputs)
        return result._make(found) if hasattr(result, "_make") else found

    def _run(self, when: str, grads: Grads, *others: Grads) -> Grads:
        for hook in self._hooks:
            changed = (
                hook.function(self._module, _own(grads), *others) if hook.when == when else None
            )
            if changed is not None and len(changed) != len(grads):
                raise RuntimeError(
                    f"A backward hook of {type(self._module).__name__} must return None or a "
                    f"tuple of {len(grads)} gradients, but it gave {len(changed)}."
                )
            grads = grads if changed is None else _own(changed)
        return grads

    def _at_outputs(self, grads: Grads) -> Grads:
        self._of_outputs = self._run("backward before", grads)
        grads = self._of_outputs
        if not self._reaches_inputs:
            self._at_inputs((None,) * self._count)
        return grads

    def _at_inputs(self, grads: Grads) -> Grads:
        of_outputs, self._of_outputs = self._of_outputs, ()
        if not of_outputs:  # A second derivative comes this way too, but not through the results.
            return grads
        return self._run("backward", grads, _own(of_outputs))


def _own(grads: Sequence[RealArray | None]) -> Grads:
    return tuple(x if x is None else state.backward_pass.give_away(x) for x in grads)
