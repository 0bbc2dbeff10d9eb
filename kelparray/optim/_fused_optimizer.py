"""The step that the built-in optimizers share: one kernel, launched for many parameters at once."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar, overload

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


class _Batch(NamedTuple):
    """Parameters with the same kernel and numbers. A run is one with its gradient and state."""

    group: Group
    runs: list[list[RealArray]]
    states: list[Any]


def _count(states: list[Any]) -> int:
    """How many updates the first has had. PyTorch's SGD saves no count."""
    return states[0].get("step", 1) if states else 0


def _in_step(states: list[Any]) -> bool:
    return len(set(map(dict.get, states, itertools.repeat("step")))) < 2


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
            modes.listener.commit()
            # Before any state is made: a recording that fills new state must never be replayed.
            self._guard()
            touches = Touches(self, [*self.param_groups, *self.state.values()], ("step",))
        batches = self._gather()
        counted = [(batch.group, batch.states) for batch in batches]  # A replay keeps no arrays.
        if touches is not None:
            guard(lambda: all(_in_step(x) for _, x in counted), f"{self._name}'s step counts")
        arguments = live(lambda: self._advance(counted), touches)
        width = len(arguments) // max(1, len(batches))
        for number, (group, runs, _) in enumerate(batches):
            used, state = self._in_use(group), iter(runs[0][2:])
            arrays = [next(state) if name in used else None for name in self._STATE]
            args = *runs[0][:2], *arrays, *arguments[number * width : (number + 1) * width]
            updates = (0, *range(2, 2 + len(used)))
            self._rule.update_each(runs, args, updates, **self._switches(group))

    def _gather(self) -> list[_Batch]:
        """The parameters that have gradients, with their state. A failure changes nothing."""
        groups, additions, strays = [], [], []
        for group in self.param_groups:
            used = [name for name in self._STATE if name in self._in_use(group)]
            members = []
            for parameter in group["params"]:
                if (grad := parameter.grad) is None:
                    continue
                state, run = self.state.get(parameter, _NO_STATE), [parameter, grad]
                for name in used:
                    array = state.get(name)
                    if array is None:
                        dtype = computed_as(parameter.dtype)
                        array = xp.full_like(parameter, self._start_value(group), dtype)
                        additions.append((parameter, name, array))
                    elif array._storage.buffer.bank is not parameter._storage.buffer.bank:
                        strays.append((array, parameter._bank))
                    run.append(array)
                members.append(run)
            groups.append((group, members, used))
        # A parameter that is a slice of another array moves alone, so its state follows here.
        for array, bank in strays:
            _residency.move([array], bank)
        for parameter, name, array in additions:
            self.state[parameter].setdefault("step", 0)
            self.state[parameter][name] = array
        batches: dict[object, _Batch] = {}
        for group, members, used in groups:
            for run in members:
                states = [self.state[run[0]]] if used else []
                kind = [id(group), run[0]._storage.buffer.bank, _count(states)]
                for x in run:
                    kind.append(x._layout.dtype)
                batch = batches.get(key := tuple(kind))
                if batch is None:
                    batch = batches[key] = _Batch(group, [], [])
                batch.runs.append(run)
                batch.states.extend(states)
        return list(batches.values())

    def _advance(self, batches: list[tuple[Group, list[Any]]]) -> list[float]:
        """Count one step, and give every batch's numbers in a row."""
        steps = [_count(states) + 1 for _, states in batches]
        arguments: list[float] = []
        for (group, _), step in zip(batches, steps, strict=True):
            arguments += map(float, self._numbers(group, step))
        for (_, states), step in zip(batches, steps, strict=True):
            for state in states:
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
