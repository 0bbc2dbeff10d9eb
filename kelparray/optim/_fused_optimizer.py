"""The step that the built-in optimizers share: one kernel, launched for many parameters at once."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple, TypeVar, cast, overload

import numpy as np

from .. import _ops as xp
from .._array import Fused, RealArray, _residency, enable_grad, fused
from .._core import INT64, DType, Symbol, Touches, computed_as, functions as fn, state as modes
from .._runtime import guard, live, self_guarding, watch
from ._optimizer import Group, Optimizer

_T = TypeVar("_T")
_STEPS = itertools.repeat("step")
# In place of a count that is an array: the host does not know which steps a GradScaler skips.
_ON_DEVICE = -1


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
    count = states[0].get("step", 1) if states else 0
    return _ON_DEVICE if type(count) is RealArray else count


def _in_step(states: list[Any]) -> bool:
    return _count(states) == _ON_DEVICE or len(set(map(dict.get, states, _STEPS))) < 2


@fused
def _count_step(count: Symbol, skip: Symbol | None) -> Symbol:
    return count + 1 if skip is None else fn.where(skip, count, count + 1)


@cache
def _skippable(kind: type[FusedOptimizer]) -> Fused:
    """An optimizer's rule, for a step that only the device knows the number of, or to skip."""

    def body(*args: Any, **switches: bool) -> tuple[Symbol, ...]:
        split = 2 + len(kind._STATE)
        (parameter, grad, *state), (count, skip, *numbers) = args[:split], args[split:]
        dtype = computed_as(parameter.dtype)
        if count is not None:
            numbers = kind._at_step(count.astype(dtype), *(x.astype(dtype) for x in numbers))
        new = kind._rule.body(parameter, grad, *state, *numbers, **switches)
        pairs = zip(present(parameter, *state), new, strict=True)
        return new if skip is None else tuple(fn.where(skip, *pair) for pair in pairs)

    return Fused(body, kind._rule.name)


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

    def _numbers(self, group: Group, step: float) -> tuple[float, ...]:
        """The kernel's arguments for a parameter's update number `step`, counted from 1."""
        raise NotImplementedError

    def _settled(self, group: Group) -> tuple[float, ...]:
        """What `_at_step` takes: by default, the numbers that late steps tend to."""
        return self._numbers(group, math.inf)

    @staticmethod
    def _at_step(step: Symbol, /, *settled: Any) -> Any:
        """`_numbers`, computed in the kernel."""
        return settled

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
    def _update(self, skip: RealArray | None = None) -> None:
        """`skip` is a 0-d bool array, which undoes the step if it is true."""
        touches = None
        if modes.listener.recording:
            modes.listener.commit()
            # Before any state is made: a recording that fills new state must never be replayed.
            self._guard()
            touches = Touches(self, [*self.param_groups, *self.state.values()], ("step",))
        batches = self._gather()
        if skip is not None:
            self._count_on_device(batches)
        counted = [(batch.group, batch.states) for batch in batches]  # A replay keeps no arrays.
        if touches is not None:
            guard(lambda: all(_in_step(x) for _, x in counted), f"{self._name}'s step counts")
        arguments = live(lambda: self._advance(counted), touches)
        given = iter(arguments)
        for group, runs, states in batches:
            width: Any = next(given)
            numbers = list(itertools.islice(given, getattr(width, "value", width)))
            used, state = self._in_use(group), iter(runs[0][2:])
            arrays = [next(state) if name in used else None for name in self._STATE]
            rule, args = self._rule, [*runs[0][:2], *arrays]
            if skip is not None or _count(states) == _ON_DEVICE:
                if states:
                    counts = [present(x["step"], skip) for x in states]
                    _count_step.update_each(counts, (counts[0][0], skip), (0,))
                for run, own in itertools.zip_longest(runs, states, fillvalue=_NO_STATE):
                    run += present(own.get("step"), skip)  # type: ignore[operator]
                rule, args = (
                    _skippable(cast(Hashable, type(self))),
                    [*args, states[0]["step"] if states else None, skip],
                )
            updates = (0, *range(2, 2 + len(used)))
            rule.update_each(runs, (*args, *numbers), updates, **self._switches(group))

    def _count_on_device(self, batches: list[_Batch]) -> None:
        for _, runs, states in batches:
            if (count := _count(states)) != _ON_DEVICE:
                for state in states:
                    state["step"] = xp.full((), count, INT64, device=runs[0][0].device)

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
        """Count one step, and give every batch's numbers in a row, each after how many it has."""
        steps = [_count(states) + 1 for _, states in batches]
        arguments: list[float] = []
        for (group, _), step in zip(batches, steps, strict=True):
            numbers = self._settled(group) if step == _ON_DEVICE + 1 else self._numbers(group, step)
            arguments += (len(numbers), *map(float, numbers))
        for (_, states), step in zip(batches, steps, strict=True):
            for state in states if step != _ON_DEVICE + 1 else ():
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
                    found.append(step if type(step := state.get("step")) is RealArray else None)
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
