"""Changing the size of images. A result is channels-last if its input is."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from .._array import ArrayLike, RealArray, fused
from .._core import DType, RealNumber, Shape, Symbol, computed_as
from .._ops import broadcast_to, ones, operand
from . import _resizing_rules as rules
from ._module import Module
from ._separable import Taps, image_order, resampled
from ._shared import Sizes, count_of, float_input, wide

Factors: TypeAlias = RealNumber | Sequence[RealNumber]

_COPYING = ("nearest", "nearest-exact")
# The number of spatial axes, and the filter's radius.
_FILTERS = {"linear": (1, 1), "bilinear": (2, 1), "trilinear": (3, 1), "bicubic": (2, 2)}
_MODES = (*_COPYING, "area", *_FILTERS)


def _check_mode(name: str, mode: str, align_corners: bool | None) -> None:
    if mode not in _MODES:
        raise ValueError(f"{name}: mode is one of {', '.join(_MODES)}, not {mode!r}.")
    if align_corners is not None and mode not in _FILTERS:
        raise ValueError(
            f"{name}: align_corners is for the modes {', '.join(_FILTERS)}. "
            f"Leave it out with {mode!r}."
        )


def _each(label: str, value: object, lengths: Shape) -> Sequence[object]:
    values = value if isinstance(value, (tuple, list)) else [value] * len(lengths)
    if len(values) != len(lengths):
        raise ValueError(
            f"interpolate: {label} is one number, or one for each of the spatial axes {lengths}, "
            f"not {value!r}."
        )
    return values


def _factor(value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"interpolate: scale_factor must be a number, not {value!r}.")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"interpolate: scale_factor must be above 0 and finite, not {value}.")
    return float(value)


def _target(
    lengths: Shape, size: Sizes | None, scale_factor: Factors | None, recompute: bool | None
) -> tuple[Shape, tuple[float, ...] | None]:
    """The new lengths, and the factors if they are to place the samples."""
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: give either size or scale_factor, and not both.")
    if size is not None:
        if recompute:
            raise ValueError("interpolate: recompute_scale_factor needs scale_factor, not size.")
        return tuple(count_of("interpolate", "size", n) for n in _each("size", size, lengths)), None
    factors = tuple(map(_factor, _each("scale_factor", scale_factor, lengths)))
    new = tuple(int(n * factor) for n, factor in zip(lengths, factors, strict=True))
    if 0 in new:
        raise ValueError(
            f"interpolate: a scale_factor of {scale_factor} leaves nothing of size {lengths}."
        )
    return new, None if recompute else factors


@lru_cache(maxsize=1024)
def _maps(
    lengths: Shape,
    size: Shape,
    factors: tuple[float, ...] | None,
    mode: str,
    aligned: bool,
    antialias: bool,
    real: DType,
) -> tuple[tuple[Taps, ...], tuple[Taps, ...]]:
    pairs = []
    for axis, (old, new) in enumerate(zip(lengths, size, strict=True), 2):
        step = 1 / factors[axis - 2] if factors else old / new
        if aligned:
            step = (old - 1) / (new - 1) if new > 1 else 0.0
        # In these two modes PyTorch applies even a factor too near 1 to change the length.
        if old == new and (step == 1 or antialias or mode not in ("bicubic", "nearest-exact")):
            continue
        if mode == "area":
            pairs.append(rules.area(axis, old, new, real))
        elif mode in _COPYING:
            step = 0.5 if (mode, new) == ("nearest", 2 * old) else step
            pairs.append(rules.nearest(axis, old, new, step, mode != "nearest"))
        else:
            start = 0.0 if aligned and not antialias else (step - 1) / 2
            how = _FILTERS[mode][1], antialias, real
            pairs.append(rules.filtered(axis, old, new, step, start, how))
    return tuple(pair[0] for pair in pairs), tuple(pair[1] for pair in pairs)


@fused
def _normalised(x: Symbol, total: Symbol) -> Symbol:
    return (wide(x) / total).astype(x.dtype)


def interpolate(
    input: ArrayLike,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> RealArray:
    """Resize the 1 to 3 axes after `(batch, channels)`, to `size` or by `scale_factor`.

    `mode` is "nearest" or "nearest-exact", which take any dtype, "area", "linear" (1 axis),
    "bilinear" or "bicubic" (2), or "trilinear" (3). `align_corners` matches the middles of the
    corner elements, and not their outer edges. `recompute_scale_factor` places the samples by the
    ratio of the lengths. `antialias` widens a filter of 2 axes when shrinking.

    >>> F.interpolate(ka.asarray([[[0.0, 4.0]]]), scale_factor=2, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    _check_mode("interpolate", mode, align_corners)
    x = operand(input) if mode in _COPYING else float_input("interpolate", input)
    lengths = x.shape[2:]
    if not 1 <= len(lengths) <= 3 or 0 in lengths:
        raise ValueError(
            "interpolate: the input must have a batch axis, a channel axis and 1 to 3 spatial "
            f"axes that are not empty, not shape {x.shape}."
        )
    if mode in _FILTERS and len(lengths) != _FILTERS[mode][0]:
        raise ValueError(
            f"interpolate: mode {mode!r} needs {_FILTERS[mode][0] + 2} axes, counting batch and "
            f"channels, but the input has shape {x.shape}."
        )
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f'interpolate: antialias is for "bilinear" and "bicubic", not {mode!r}.')
    target = _target(lengths, size, scale_factor, recompute_scale_factor)
    real = computed_as(x.dtype)
    maps = _maps(lengths, *target, mode, bool(align_corners), bool(antialias), real)
    result = resampled("interpolate", x, *maps, image_order(x._layout))
    if not (antialias and maps[0]):
        return result
    blank = broadcast_to(ones((), real, device=x.device), (1, 1, *lengths))
    totals = resampled("interpolate", blank, *maps, (0, 1, 2, 3))
    return _normalised(result, totals, order=image_order(x._layout))


class Upsample(Module):
    """`F.interpolate` as a layer."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: Factors | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        _check_mode(type(self).__name__, mode, align_corners)
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def forward(self, input: RealArray) -> RealArray:
        settings = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(input, self.size, self.scale_factor, *settings)

    def extra_repr(self) -> str:
        given = "size" if self.scale_factor is None else "scale_factor"
        return f"{given}={getattr(self, given)!r}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """`Upsample` with the nearest neighbour."""

    def __init__(self, size: Sizes | None = None, scale_factor: Factors | None = None) -> None:
        super().__init__(size, scale_factor, "nearest")


class UpsamplingBilinear2d(Upsample):
    """Bilinear `Upsample` with `align_corners=True`."""

    def __init__(self, size: Sizes | None = None, scale_factor: Factors | None = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)
