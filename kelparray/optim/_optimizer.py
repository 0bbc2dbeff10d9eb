"""The base class: parameter groups, and saving and restoring state."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar, overload

import numpy as np

from .. import _ops as xp
from .._array import RealArray
from .._core import DType, is_float
from .._runtime import transfer
from ._state import State

Group = dict[str, Any]
_T = TypeVar("_T")

# Older versions of PyTorch saved no such settings, and behaved as with these.
_LATER_SETTINGS = {"maximize": False, "decoupled_weight_decay": False}


class Optimizer:
    """The base of all optimizers. A subclass passes its `defaults` here and defines `step`.

    `params` gives parameters, or dictionaries that each have "params" and their own settings.
    `param_groups` lists those dictionaries; a setting changed there applies from the next step.
    `state[parameter]` is a dictionary whose arrays move with the parameter.
    """

    def __init__(self, params: Iterable[Any], defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.state = State()
        self.param_groups: list[Group] = []
        if isinstance(params, RealArray):
            raise TypeError(f"{self._name}: params is one array. Put it in a list.")
        given = self._listed(params)
        if not given:
            raise ValueError(
                f"{self._name}: there are no parameters. If params is a generator, such as "
                "model.parameters(), it can be used only once."
            )
        for group in given if isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _listed(self, params: Iterable[object]) -> list[Any]:
        if isinstance(params, (set, frozenset)):
            raise TypeError(
                f"{self._name}: a set has no fixed order. Put the parameters in a list."
            )
        if callable(params):
            raise TypeError(f"{self._name}: pass model.parameters(), not {type(params).__name__}.")
        return [params] if isinstance(params, (RealArray, Mapping)) else list(params)

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Add `param_group["params"]`, with settings that take the place of the defaults."""
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise TypeError(f'{self._name}: a parameter group is a dictionary with "params".')
        group = {"params": None, **self.defaults, **param_group}
        params = group["params"] = self._listed(param_group["params"])
        if params and all(isinstance(item, tuple) and len(item) == 2 for item in params):
            group["param_names"] = [name for name, _ in params]
            params = group["params"] = [parameter for _, parameter in params]
        seen = {id(p) for other in self.param_groups for p in other["params"]}
        for index, parameter in enumerate(params):
            which = f"{self._name}: parameter {index} of group {len(self.param_groups)}"
            if not isinstance(parameter, RealArray) or not is_float(parameter.dtype):
                kind = getattr(parameter, "dtype", "")
                raise TypeError(
                    f"{which} must be a float RealArray, not {type(parameter).__name__} {kind}."
                )
            if not parameter.is_leaf:
                raise ValueError(
                    f"{which} was computed from other arrays, so it gets no gradient. "
                    "Use .detach().requires_grad_(), or move it with .to_gpu()."
                )
            if id(parameter) in seen:
                raise ValueError(f"{which} was given before. List each parameter once.")
            seen.add(id(parameter))
        self._check_group(group)
        self.param_groups.append(group)

    def _check_group(self, group: Group) -> None:
        """Raise if a setting is out of range."""

    def _parameters(self) -> list[RealArray]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or else fill them with zeros."""
        for parameter in self._parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad[...] = 0

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], _T]) -> _T: ...
    def step(self, closure: Callable[[], _T] | None = None) -> _T | None:
        """Update every parameter that has a gradient. `closure` runs first and gives the result."""
        raise NotImplementedError(f"{self._name} does not define step().")

    def state_dict(self) -> dict[str, Any]:
        """The settings and state, laid out as in PyTorch. The arrays are not copies."""
        parameters = self._parameters()
        numbers = {id(parameter): index for index, parameter in enumerate(parameters)}
        return {
            "state": {numbers[id(p)]: dict(self.state[p]) for p in parameters if self.state.get(p)},
            "param_groups": [
                {**group, "params": [numbers[id(p)] for p in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in what `state_dict()` gave, from any device. A misfit changes nothing."""
        if problems := self._mismatches(state_dict):
            raise ValueError(
                f"{self._name}: the state does not fit, so nothing was loaded:\n  "
                + "\n  ".join(problems)
            )
        self._load(state_dict)

    def _saved_states(self, state_dict: Mapping[str, Any]) -> list[tuple[Any, RealArray, Any]]:
        numbers = [number for group in state_dict["param_groups"] for number in group["params"]]
        return [
            (number, parameter, state_dict["state"].get(number, {}))
            for number, parameter in zip(numbers, self._parameters(), strict=True)
        ]

    def _completed(self, group: Mapping[str, Any]) -> Group:
        absent = (_LATER_SETTINGS.keys() & self.defaults.keys()) - group.keys()
        return {**group, **{key: _LATER_SETTINGS[key] for key in sorted(absent)}}

    def _mismatches(self, state_dict: Mapping[str, Any]) -> list[str]:
        if missing := [key for key in ("state", "param_groups") if key not in state_dict]:
            return [f"missing key {key!r}" for key in missing]
        groups = state_dict["param_groups"]
        saved, own = ([len(group["params"]) for group in g] for g in (groups, self.param_groups))
        if saved != own:
            return [f"it has groups of {saved} parameters, and this optimizer has {own}"]
        problems = []
        for index, group in enumerate(map(self._completed, groups)):
            if missing := [key for key in self.defaults if key not in group]:
                problems.append(f"group {index} lacks {missing}: is it another optimizer's?")
                continue
            try:
                self._check_group(group)
            except (TypeError, ValueError) as error:
                problems.append(f"group {index}: {error}")
        for number, parameter, values in self._saved_states(state_dict):
            problems += [
                f"parameter {number}: {problem}"
                for problem in self._state_mismatches(parameter, values)
            ]
        return problems

    def _state_mismatches(self, parameter: RealArray, values: Mapping[str, Any]) -> list[str]:
        """What is wrong with one parameter's saved state."""
        return []

    def _state_dtype(self, parameter: RealArray, saved: RealArray | np.ndarray) -> DType:
        return parameter.dtype if is_float(saved.dtype) else saved.dtype

    def _load(self, state_dict: Mapping[str, Any]) -> None:
        """Copy in a state that fits. All memory is taken before the first write."""
        copies, states = [], []
        for _, parameter, saved in self._saved_states(state_dict):
            values: dict[str, Any] = {}
            for name, value in saved.items():
                if name == "step" and _is_count(value):
                    values[name] = int(value)
                elif isinstance(value, (RealArray, np.ndarray)):
                    form = value.shape, self._state_dtype(parameter, value), parameter.device
                    target = self.state.get(parameter, {}).get(name)
                    if (
                        not isinstance(target, RealArray)
                        or (target.shape, target.dtype, target.device) != form
                    ):
                        if value.shape == parameter.shape:
                            target = xp.empty_like(parameter, form[1])
                        else:
                            target = xp.empty(value.shape, form[1], device=parameter.device)
                    values[name] = target
                    copies.append((xp.operand(value), target))
                else:
                    values[name] = copy.deepcopy(value)
            states.append((parameter, values))
        settings = [
            copy.deepcopy({key: value for key, value in group.items() if key != "params"})
            for group in map(self._completed, state_dict["param_groups"])
        ]

        for source, target in copies:
            transfer.transfer(source.detach().astype(target.dtype, copy=False), target)
        # The same dictionaries stay in use: a captured step refers to them.
        for parameter, values in states:
            if values:
                _replace(self.state[parameter], values)
            elif parameter in self.state:
                del self.state[parameter]
        for group, values in zip(self.param_groups, settings, strict=True):
            _replace(group, {"params": group["params"], **values})

    def __repr__(self) -> str:
        lines = [
            f"  {len(group['params'])} parameters: "
            + ", ".join(f"{key}={group[key]!r}" for key in self.defaults)
            for group in self.param_groups
        ]
        return "\n".join([f"{self._name}(", *lines, ")"])


def _is_count(value: object) -> bool:
    """Whether a saved step is an array, as PyTorch's are. Here the count stays on the host."""
    return getattr(value, "shape", None) == ()


def _replace(target: dict[str, Any], values: Mapping[str, Any]) -> None:
    for name in set(target) - set(values):
        del target[name]
    target.update(values)
