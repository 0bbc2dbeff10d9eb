"""Adaptive max pooling. None in an `output_size` keeps that axis as it is."""

from __future__ import annotations

from typing import Any, Literal, overload

from .._array import ArrayLike, RealArray
from ._module import Module
from ._pooling_rules import OutputSize, adaptive_max_pool


@overload
def adaptive_max_pool1d(
    input: ArrayLike, output_size: OutputSize, return_indices: Literal[False] = False
) -> RealArray: ...
@overload
def adaptive_max_pool1d(
    input: ArrayLike, output_size: OutputSize, return_indices: Literal[True]
) -> tuple[RealArray, RealArray]: ...
@overload
def adaptive_max_pool1d(input: ArrayLike, output_size: OutputSize, return_indices: bool) -> Any: ...
def adaptive_max_pool1d(
    input: ArrayLike, output_size: OutputSize, return_indices: bool = False
) -> RealArray | tuple[RealArray, RealArray]:
    """Maxima of `output_size` windows along the last axis, and perhaps their positions.

    >>> F.adaptive_max_pool1d(ka.asarray([[1.0, 4.0, 2.0, 3.0, 0.0]]), 2).tolist()
    [[4.0, 3.0]]
    """
    return adaptive_max_pool(1, input, output_size, return_indices)


@overload
def adaptive_max_pool2d(
    input: ArrayLike, output_size: OutputSize, return_indices: Literal[False] = False
) -> RealArray: ...
@overload
def adaptive_max_pool2d(
    input: ArrayLike, output_size: OutputSize, return_indices: Literal[True]
) -> tuple[RealArray, RealArray]: ...
@overload
def adaptive_max_pool2d(input: ArrayLike, output_size: OutputSize, return_indices: bool) -> Any: ...
def adaptive_max_pool2d(
    input: ArrayLike, output_size: OutputSize, return_indices: bool = False
) -> RealArray | tuple[RealArray, RealArray]:
    """Maxima over a grid of `output_size` windows, and perhaps their flat positions in a plane."""
    return adaptive_max_pool(2, input, output_size, return_indices)


@overload
def adaptive_max_pool3d(
    input: ArrayLike, output_size: OutputSize, return_indices: Literal[False] = False
) -> RealArray: ...
@overload
def adaptive_max_pool3d(
    input: ArrayLike, output_size: OutputSize, return_indices: Literal[True]
) -> tuple[RealArray, RealArray]: ...
@overload
def adaptive_max_pool3d(input: ArrayLike, output_size: OutputSize, return_indices: bool) -> Any: ...
def adaptive_max_pool3d(
    input: ArrayLike, output_size: OutputSize, return_indices: bool = False
) -> RealArray | tuple[RealArray, RealArray]:
    """Maxima over a grid of `output_size` boxes, and perhaps their flat positions in a volume."""
    return adaptive_max_pool(3, input, output_size, return_indices)


class _AdaptiveMaxPool(Module):
    _shown = ("output_size",)
    _axes: int

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: RealArray) -> Any:  # A pair with `return_indices`.
        return adaptive_max_pool(self._axes, input, self.output_size, self.return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Maxima that give `output_size` elements, whatever the input's length."""

    _axes = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Maxima that give planes of `output_size`, whatever the input's size."""

    _axes = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Maxima that give volumes of `output_size`, whatever the input's size."""

    _axes = 3
