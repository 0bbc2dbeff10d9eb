"""The step that the built-in optimizers share: one launch for each parameter."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar, overload

import numpy as np

from .. import _ops as xp
from .._array import Fused, RealArray, _residency, enable_grad
from .._core import DType, Symbol, Touches, computed_as, state as modes
from .._runtime import guard, live, self_guarding, watch
from ._optimizer import Group, Optimizer

_T = TypeVar("_T")


def gradient(
    parameter: Symbol, grad: Symbol, weight_decay: Symbol, decay: bool, maximize: bool
) -> Symbol:
    """The expression for what an update rule follows: the gradient, with L2 decay added."""
    dtype = computed_as(parameter.dtype)
    grad = (-grad if maximize else grad).astype(dtype)
    return grad + weight_decay * parameter.astype(dtype) if decay else grad


def present(*values: _T | None) -> tuple[_T, ...]:
    """A rule's results, without the state that is switched off."""
    return tuple(value for value in values if value is not None)


class FusedOptimizer(Optimizer):
    """An optimizer whose `_rule(parameter, grad, *state, *numbers, **switches)` is one kernel.

    The rule gets the state arrays in the order of `_STATE`, with None for those not in use, and
    returns the new parameter and state.
    """

    _rule: ClassVar[Fused]
    _STATE: ClassVar[tuple[str, ...]]

    def _in_use(self, group: Group) -> tuple[str, ...]:
        """The names of the state arrays that this group's settings need."""
        return self._STATE

    def _switches(self, group: Group) -> dict[str, bool]:
        """The settings that select a kernel."""
        return {"decay": bool(group["weight_decay"]), "maximize": bool(group["maximize"])}

    def _numbers(self, group: Group, step: int) -> tuple[float, ...]:
        """The kernel's arguments for a parameter's update number `step`, counted from 1."""
        raise NotImplementedError

    def _start_value(self, group: Group) -> float:
        return 0.0

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], _T]) -> _T: ...
    def step(self, closure: Callable[[], _T] | None = None) -> _T | None:
        """Update every parameter that has a gradient. `closure` runs first and gives the result."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        self._update()
        return loss

    @self_guarding
    def _update(self) -> None:
        touches = None
        if modes.listener.recording:
            # Before any state is made: a recording that fills new state must never be replayed.
            self._guard()
            touches = Touches(self, [*self.param_groups, *self.state.values()], ("step",))
        batches = self._gather()
        arguments = live(lambda: self._advance(batches), touches)
        rule: Callable[..., Any] = self._rule
        width = len(arguments) // max(1, sum(len(members) for _, members in batches))
        start = 0
        for group, members in batches:
            used, switches = self._in_use(group), self._switches(group)
            for parameter, state in members:
                arrays = [state[name] if name in used else None for name in self._STATE]
                rule(
                    parameter,
                    parameter._grad,
                    *arrays,
                    *arguments[start : start + width],
                    out=present(parameter, *arrays),
                    grad=False,
                    **switches,
                )
                start += width

    def _gather(self) -> list[tuple[Group, list[tuple[RealArray, Any]]]]:
        """Each group's parameters that have gradients, with state. A failure changes nothing."""
        batches, additions, strays = [], [], []
        for group in self.param_groups:
            used = self._in_use(group)
            active = [parameter for parameter in group["params"] if parameter.grad is not None]
            for parameter in active:
                state = self.state.get(parameter, _NO_STATE)
                for name in used:
                    array = state.get(name)
                    if array is None:
                        dtype = computed_as(parameter.dtype)
                        array = xp.full_like(parameter, self._start_value(group), dtype)
                        additions.append((parameter, name, array))
                    elif array._storage.buffer.bank is not parameter._storage.buffer.bank:
                        strays.append((array, parameter._bank))
            batches.append((group, active, used))
        # A parameter that is a slice of another array moves alone, so its state follows here.
        for array, bank in strays:
            _residency.move([array], bank)
        for parameter, name, array in additions:
            self.state[parameter].setdefault("step", 0)
            self.state[parameter][name] = array
        return [
            (group, [(p, self.state[p] if used else None) for p in active])
            for group, active, used in batches
        ]

    def _advance(self, batches: list[tuple[Group, list[tuple[RealArray, Any]]]]) -> list[float]:
        """Count one step, and give every launch's numbers in a row."""
        arguments: list[float] = []
        counts = []
        for group, members in batches:
            known = 0
            values: tuple[float, ...] = ()
            for _, state in members:
                step = 1
                if state is not None:
                    step = state.get("step", 1) + 1  # PyTorch's SGD saves no count.
                    counts.append((state, step))
                if step != known:
                    known, values = step, tuple(map(float, self._numbers(group, step)))
                arguments += values
        for state, step in counts:
            dict.__setitem__(state, "step", step)
        return arguments

    def _guard(self) -> None:
        def objects() -> list[Any]:
            found: list[Any] = []
            for group in self.param_groups:
                found.append(group)
                for parameter in group["params"]:
                    state = self.state.get(parameter, _NO_STATE)
                    found += parameter, state
                    found += map(state.get, self._STATE)
            return found

        # Holding the objects keeps their ids from being given to others.
        held = objects()
        watch(*(x for x in held if isinstance(x, RealArray)))
        guard(
            lambda: held and tuple(map(id, objects())),
            f"{self._name}'s parameters and state arrays",
        )
        guard(
            lambda: tuple(
                (self._in_use(group), *self._switches(group).items()) for group in self.param_groups
            ),
            f"{self._name}'s settings",
        )

    def _state_dtype(self, parameter: RealArray, saved: RealArray | np.ndarray) -> DType:
        return computed_as(parameter.dtype)

    def _state_mismatches(self, parameter: RealArray, values: Mapping[str, Any]) -> list[str]:
        problems = []
        for name, value in values.items():
            if name == "step":
                if not isinstance(value, numbers.Real) and getattr(value, "shape", None) != ():
                    problems.append(f"step is {value!r}, not a number")
            elif name not in self._STATE:
                problems.append(f"unexpected key {name!r}")
            elif value is not None and not isinstance(value, (RealArray, np.ndarray)):
                problems.append(f"{name} is a {type(value).__name__}, not an array")
            elif value is not None and value.shape != parameter.shape:
                problems.append(f"{name} has shape {value.shape}, not {parameter.shape}")
        return problems

    def _check_range(self, name: str, value: object, below: float = math.inf) -> None:
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{self._name}: {name} must be a number, not {value!r}.")
        if not 0 <= float(value) < below:
            rule = "finite" if below == math.inf else f"below {below:.6g}"
            raise ValueError(f"{self._name}: {name} must be 0 or more, and {rule}, not {value}.")

    def _check_group(self, group: Group) -> None:
        for name, default in self.defaults.items():
            if name == "betas":
                if np.shape(group[name]) != (2,):
                    raise ValueError(f"{self._name}: betas is two numbers, not {group[name]!r}.")
                for beta in group[name]:
                    self._check_range("each of betas", beta, 1)
            elif name in ("alpha", "rho"):
                self._check_range(name, group[name])
                if group[name] > 1:
                    raise ValueError(f"{self._name}: {name} must be at most 1, not {group[name]}.")
            elif not isinstance(default, (bool, np.bool_)):
                self._check_range(name, group[name])


_NO_STATE: Mapping[str, Any] = {}
