"""What an optimizer remembers about each parameter. Its arrays live where the parameter does."""

import weakref
from collections.abc import Mapping
from typing import Any

from .._array import RealArray, _residency


class ParameterState(dict[str, Any]):
    """One parameter's state. An array put here moves whenever the parameter does."""

    def __init__(self, parameter: RealArray) -> None:
        super().__init__()
        self.parameter = parameter

    def __setitem__(self, name: str, value: object) -> None:
        if isinstance(value, RealArray) and self.get(name) is not value:
            _residency.attach(self.parameter, weakref.ref(value))
        super().__setitem__(name, value)

    def setdefault(self, name: str, value: object = None) -> Any:
        if name not in self:
            self[name] = value
        return self[name]

    def update(self, *args: Any, **named: object) -> None:
        for name, value in dict(*args, **named).items():
            self[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class State(dict[RealArray, dict[str, Any]]):
    """Maps parameters to their state. Looking one up for the first time gives an empty one."""

    def __missing__(self, parameter: RealArray) -> dict[str, Any]:
        self[parameter] = {}
        return self[parameter]

    def __setitem__(self, parameter: RealArray, values: Mapping[str, Any]) -> None:
        if not isinstance(parameter, RealArray):
            raise TypeError(f"Optimizer state is keyed by parameter, not by {parameter!r}.")
        state = ParameterState(parameter)
        state.update(values)
        super().__setitem__(parameter, state)
