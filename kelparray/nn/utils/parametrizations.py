"""Weight and spectral normalisation, with keys like `parametrizations.weight.original`."""

from __future__ import annotations

from typing import TypeVar

from ..._array import RealArray, no_grad
from .._distances import normalize
from .._module import Module
from .._shared import Integer, count_of
from ._derived import parameter_of
from ._weight_math import (
    iterate,
    lengths,
    output_axis,
    random_vectors,
    with_lengths,
    with_unit_norm,
)
from .parametrize import is_parametrized, register_parametrization

__all__ = ["spectral_norm", "weight_norm"]

_Layer = TypeVar("_Layer", bound=Module)
_FIRST_ITERATIONS = 15  # So that the estimate is usable before any training.


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        self.dim = dim

    def forward(self, weight_g: RealArray, weight_v: RealArray) -> RealArray:
        return with_lengths(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: RealArray) -> tuple[RealArray, RealArray]:
        return lengths(weight, self.dim), weight


class _SpectralNorm(Module):
    def __init__(self, weight: RealArray, iterations: int, dim: int, eps: float) -> None:
        self.n_power_iterations, self.dim, self.eps = iterations, dim, eps
        if weight.ndim > 1:
            u, v = random_vectors(weight, dim, eps)
            iterate(weight, dim, (u, v), eps, (0, 1) * _FIRST_ITERATIONS)
            self.register_buffer("_u", u)
            self.register_buffer("_v", v)

    def forward(self, weight: RealArray) -> RealArray:
        if weight.ndim == 1:
            return normalize(weight, dim=0, eps=self.eps)
        vectors = self._u, self._v
        if self.training:
            iterate(weight, self.dim, vectors, self.eps, (0, 1) * self.n_power_iterations)
        return with_unit_norm(weight, self.dim, vectors)

    def right_inverse(self, weight: RealArray) -> RealArray:
        return weight


def weight_norm(module: _Layer, name: str = "weight", dim: int | None = 0) -> _Layer:
    """Train a parameter as a length, `original0`, and a direction, `original1`. Returns `module`.

    Each slice along `dim` has a length of its own. With None or -1, the whole has one.
    """
    parameter_of("weight_norm", module, name)  # Only a first parametrization can take two arrays.
    return register_parametrization(module, name, _WeightNorm(dim), unsafe=True)


def spectral_norm(
    module: _Layer,
    name: str = "weight",
    n_power_iterations: Integer = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Layer:
    """Divide a parameter by its largest singular value. Returns `module`.

    In training, each read of the parameter improves the estimate. `dim` is the axis of the outputs.

    >>> layer = nn.utils.parametrizations.spectral_norm(nn.Linear(1, 4))
    >>> round(ka.linalg.norm(layer.weight).item(), 4)
    1.0
    """
    iterations = count_of("spectral_norm", "n_power_iterations", n_power_iterations)
    with no_grad():
        stacked = is_parametrized(module, name)
        weight = getattr(module, name) if stacked else parameter_of("spectral_norm", module, name)
    step = _SpectralNorm(weight, iterations, output_axis(module, weight, dim), float(eps))
    return register_parametrization(module, name, step, unsafe=True)
