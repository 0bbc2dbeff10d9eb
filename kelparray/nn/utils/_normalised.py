"""Weight and spectral normalisation in PyTorch's older form, with keys like `weight_g`."""

from __future__ import annotations

from typing import TypeVar

from ..._array import RealArray, RemovableHandle, no_grad
from .._module import Module
from .._parameter import Parameter
from .._shared import Integer, count_of
from ._derived import check_module, parameter_of, set_source, source_of
from ._weight_math import (
    Vectors,
    iterate,
    lengths,
    output_axis,
    random_vectors,
    with_lengths,
    with_unit_norm,
)

Layer = TypeVar("Layer", bound=Module)


class _Normalised:
    """A weight that is computed from the members whose names add `suffixes` to its own."""

    prefix = ""
    suffixes: tuple[str, ...]
    name: str

    def members(self, module: Module) -> list[RealArray]:
        return [getattr(module, self.name + suffix) for suffix in self.suffixes]

    def write(self, module: Module, value: RealArray) -> None:
        names = ", ".join(self.name + suffix for suffix in self.suffixes)
        raise AttributeError(
            f"{type(module).__name__}.{self.name} is computed from {names}. Set those instead."
        )

    def replace(self, module: Module, value: RealArray) -> None:
        """Leave a plain parameter in place of the members."""
        trained = any(member.requires_grad for member in self.members(module))
        for suffix in self.suffixes:
            delattr(module, self.name + suffix)
        set_source(module, self.name, None)
        module.register_parameter(self.name, Parameter(value.detach(), trained))


class _WeightNorm(_Normalised):
    suffixes = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        self.name, self.dim = name, dim

    def read(self, module: Module) -> RealArray:
        wanted, direction = self.members(module)
        return with_lengths(wanted, direction, self.dim)


class _SpectralNorm(_Normalised):
    suffixes = ("_orig", "_u", "_v")
    hook: RemovableHandle

    def __init__(self, name: str, iterations: int, eps: float, axis: int) -> None:
        self.name, self.iterations, self.eps, self.axis = name, iterations, eps, axis
        self.called = False

    def _parts(self, module: Module) -> tuple[RealArray, int, Vectors]:
        weight, u, v = self.members(module)
        return weight, self.axis, (u, v)

    def __call__(self, module: Module, args: object) -> None:
        if not self.called:
            self.called = True
        if module.training:
            iterate(*self._parts(module), self.eps, (1, 0) * self.iterations)

    def normalised(self, module: Module) -> RealArray:
        return with_unit_norm(*self._parts(module))

    def read(self, module: Module) -> RealArray:
        # Published models initialise `weight` after wrapping the layer, which PyTorch allows.
        return self.normalised(module) if self.called else self.members(module)[0]


Kind = TypeVar("Kind", bound=_Normalised)


def _applied(caller: str, kind: type[Kind], module: Module, name: str) -> Kind:
    check_module(caller, module)
    source = source_of(module, name)
    if not isinstance(source, kind):
        raise ValueError(
            f"{caller}: {type(module).__name__}.{name} has no {caller.removeprefix('remove_')}. "
            "One from nn.utils.parametrizations needs parametrize.remove_parametrizations()."
        )
    return source


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Train a parameter as a length, `weight_g`, and a direction, `weight_v`. Returns `module`.

    Each slice along `dim` has a length of its own. With None or -1, the whole has one.

    >>> list(nn.utils.weight_norm(nn.Linear(3, 2)).state_dict())
    ['bias', 'weight_g', 'weight_v']
    """
    weight = parameter_of("weight_norm", module, name)
    for suffix, values in (("_g", lengths(weight.detach(), dim)), ("_v", weight.detach())):
        module.register_parameter(name + suffix, Parameter(values, weight.requires_grad))
    set_source(module, name, _WeightNorm(name, dim))
    return module


def remove_weight_norm(module: Layer, name: str = "weight") -> Layer:
    """Undo `weight_norm`, leaving a new parameter with the present values. Returns `module`."""
    source = _applied("remove_weight_norm", _WeightNorm, module, name)
    with no_grad():
        source.replace(module, source.read(module))
    return module


def spectral_norm(
    module: Layer,
    name: str = "weight",
    n_power_iterations: Integer = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Divide a parameter, kept as `weight_orig`, by its largest singular value. Returns `module`.

    Each call in training improves the estimate, whose vectors are `weight_u` and `weight_v`. `dim`
    is the axis of the outputs. Until the first call, `weight` is `weight_orig` itself.

    >>> list(nn.utils.spectral_norm(nn.Linear(3, 2)).state_dict())
    ['bias', 'weight_orig', 'weight_u', 'weight_v']
    """
    weight = parameter_of("spectral_norm", module, name)
    iterations = count_of("spectral_norm", "n_power_iterations", n_power_iterations)
    source = _SpectralNorm(name, iterations, float(eps), output_axis(module, weight, dim))
    u, v = random_vectors(weight, source.axis, source.eps)
    module.register_parameter(name + "_orig", weight)
    module.register_buffer(name + "_u", u)
    module.register_buffer(name + "_v", v)
    source.hook = module.register_forward_pre_hook(source)
    set_source(module, name, source)
    return module


def remove_spectral_norm(module: Layer, name: str = "weight") -> Layer:
    """Undo `spectral_norm`, leaving a new parameter with normalised values. Returns `module`."""
    source = _applied("remove_spectral_norm", _SpectralNorm, module, name)
    with no_grad():
        source.replace(module, source.normalised(module))
    source.hook.remove()
    return module
