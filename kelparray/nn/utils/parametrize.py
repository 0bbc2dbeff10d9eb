"""Parameters that are computed from others, by a module, whenever they are read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from ..._array import RealArray, no_grad
from .._containers import ModuleDict, ModuleList
from .._module import Module
from .._parameter import Parameter
from ._derived import check_module, parameter_of, set_source, source_of

__all__ = ["is_parametrized", "register_parametrization", "remove_parametrizations"]

_Layer = TypeVar("_Layer", bound=Module)


class ParametrizationList(ModuleList):
    """Modules that are applied in order to `original`, or to `original0`, `original1` and so on."""

    def __init__(self, first: Module, original: Parameter) -> None:
        super().__init__([first])
        values = self._inverse(original.detach())
        if isinstance(values, RealArray):
            self._names = ["original"]
            same = (values.shape, values.dtype) == (original.shape, original.dtype)
            # Keeping the parameter keeps an optimizer that was made earlier working.
            self.original = original if same else Parameter(values, original.requires_grad)
            self.original.detach()[...] = values
        else:
            self._names = [f"original{number}" for number in range(len(values))]
            for name, part in zip(self._names, values, strict=True):
                self.register_parameter(name, Parameter(part, original.requires_grad))

    def _originals(self) -> list[Parameter]:
        return [getattr(self, name) for name in self._names]

    def _inverse(self, value: RealArray) -> RealArray | Sequence[RealArray]:
        with no_grad():
            for step in reversed(self._list()):
                value = step.right_inverse(value) if hasattr(step, "right_inverse") else value
        return value

    def right_inverse(self, value: RealArray) -> None:
        """Set the originals to values that give `value`."""
        if lacking := [type(x).__name__ for x in self if not hasattr(x, "right_inverse")]:
            raise RuntimeError(f"{lacking[0]} has no right_inverse(), so set `original` instead.")
        found = self._inverse(value)
        parts = [found] if isinstance(found, RealArray) else found
        shapes = [[x.shape for x in arrays] for arrays in (parts, self._originals())]
        if shapes[0] != shapes[1]:
            raise ValueError(f"The value gives originals of shapes {shapes[0]}, not {shapes[1]}.")
        for original, part in zip(self._originals(), parts, strict=True):
            original.detach()[...] = part.detach()

    def forward(self) -> RealArray:
        first, *rest = self._list()
        value = first(*self._originals())
        for step in rest:
            value = step(value)
        return value


class _Parametrized:
    prefix = "Parametrized"

    def __init__(self, name: str) -> None:
        self.name = name

    def read(self, module: Module) -> RealArray:
        return module.parametrizations[self.name]()

    def write(self, module: Module, value: RealArray) -> None:
        module.parametrizations[self.name].right_inverse(value)


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether this parameter, or without a name any of the module's own, has a parametrization."""
    names = getattr(module, "_sources", ()) if tensor_name is None else [tensor_name]
    return any(isinstance(source_of(module, name), _Parametrized) for name in names)


def _check_result(name: str, found: RealArray, old: RealArray) -> None:
    if (found.shape, found.dtype) != (old.shape, old.dtype):
        raise ValueError(
            f"register_parametrization: {name} is {old.dtype} of shape {old.shape}, but would "
            f"become {found.dtype} of shape {found.shape}. Pass unsafe=True if that is meant."
        )


def register_parametrization(
    module: _Layer, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> _Layer:
    """Make a parameter read as `parametrization(original)`, after any earlier ones.

    The original is trained, as `module.parametrizations[tensor_name].original`. A `right_inverse`
    method gives its first value, or several originals. Unless `unsafe`, the result must keep the
    shape and dtype. Returns `module`.
    """
    name = "register_parametrization"
    check_module(name, module)
    if not isinstance(parametrization, Module):
        raise TypeError(f"{name}: it takes a Module, not a {type(parametrization).__name__}.")
    parametrization.train(module.training)
    with no_grad():
        if is_parametrized(module, tensor_name):
            if not unsafe:
                old = getattr(module, tensor_name)
                _check_result(tensor_name, parametrization(old), old)
            module.parametrizations[tensor_name].append(parametrization)
            return module
        original = parameter_of(name, module, tensor_name)
        steps = ParametrizationList(parametrization, original)
        if not unsafe:
            _check_result(tensor_name, steps(), original)
    if not is_parametrized(module):
        module.add_module("parametrizations", ModuleDict())
    module.parametrizations[tensor_name] = steps
    set_source(module, tensor_name, _Parametrized(tensor_name))
    return module


def remove_parametrizations(
    module: _Layer, tensor_name: str, leave_parametrized: bool = True
) -> _Layer:
    """Leave a plain parameter with the computed or else the original values. Returns `module`."""
    name = "remove_parametrizations"
    check_module(name, module)
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{name}: {type(module).__name__}.{tensor_name} has no parametrization.")
    steps = module.parametrizations[tensor_name]
    parameter, *others = originals = steps._originals()
    if leave_parametrized:
        with no_grad():
            value = steps().detach()
        if others or (value.shape, value.dtype) != (parameter.shape, parameter.dtype):
            parameter = Parameter(value, any(x.requires_grad for x in originals))
        else:
            parameter.detach()[...] = value
    elif others:
        raise ValueError(
            f"{name}: {tensor_name} has {len(originals)} originals, so leave_parametrized must "
            "be true."
        )
    del module.parametrizations[tensor_name]
    set_source(module, tensor_name, None)
    if not is_parametrized(module):
        del module.parametrizations
    module.register_parameter(tensor_name, parameter)
    return module
