"""Resizing, and sampling at the points of a grid."""

import math
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

import kelparray as ka

from ..._array import RealArray, fused
from ..._core import FLOAT32, DType, Symbol, as_axis, computed_as, functions as fn, is_float
from ...nn import functional as F
from .._table import Flag, operator
from .shared import like, lined_up, wide

Mode: TypeAlias = Literal["nearest", "linear", "cubic"]
Nearest: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Transform: TypeAlias = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
]  # fmt: skip

_HALF = Fraction(1, 2)
_LINEAR = {3: "linear", 4: "bilinear", 5: "trilinear"}


class _Axis(NamedTuple):
    """Output `i` lies at `first + i * step` in the input.

    Fractions are exact, so no device's rounding moves a point to the wrong side of a pixel's edge.
    """

    number: int
    length: int
    outputs: int
    scale: Fraction
    first: Fraction
    step: Fraction

    def integers(self) -> tuple[int, int, int]:
        """`first` and `step` over a common denominator, and that."""
        unit = min(math.lcm(self.first.denominator, self.step.denominator), 2**32)
        return round(self.first * unit), round(self.step * unit), unit


def _meant(number: float) -> Fraction:
    """The simple fraction that a float32 stands for, such as a third, if there is one."""
    simple = Fraction(number).limit_denominator(4096)
    return simple if np.float32(float(simple)) == np.float32(number) else Fraction(number)


def _line(
    how: Transform, length: int, count: int, scale: Fraction, start: Fraction, end: Fraction
) -> tuple[Fraction, Fraction]:
    step, last = 1 / scale, Fraction(length - 1)
    if how == "align_corners" or (how == "pytorch_half_pixel" and count == 1):
        return Fraction(0), last / max(count - 1, 1)
    if how == "tf_crop_and_resize":
        first = start if count > 1 else (start + end) / 2
        return first * last, (end - start) * last / max(count - 1, 1)
    shift = (length - count * step) / 2 if how == "half_pixel_symmetric" else 0
    firsts = {"asymmetric": Fraction(0), "tf_half_pixel_for_nn": step / 2}
    return firsts.get(how, step / 2 - _HALF + shift), step


@fused
def _nearest(first: Symbol, step: Symbol, unit: Symbol, last: Symbol, *, how: Nearest) -> Symbol:
    at = first + fn.position(0) * step
    at = at * 2 + {"floor": 0, "ceil": 2 * unit - 1, "round_prefer_ceil": unit}.get(how, unit - 1)
    return fn.minimum(fn.maximum(at // (2 * unit), 0), last)


@fused
def _taps(
    first: Symbol,
    step: Symbol,
    unit: Symbol,
    last: Symbol,
    behind: Symbol,
    squeeze: Symbol,
    a: Symbol | None,
    *,
    dtype: DType,
    inside_only: bool,
) -> tuple[Symbol, Symbol]:
    """Over (outputs, taps): the pixel that each tap reads, and its weight. `a` makes it cubic."""
    at = first + fn.position(0) * step
    pixel = at // unit - behind + fn.position(1)
    d = abs((pixel * unit - at).astype(dtype) / unit.astype(dtype)) * squeeze
    weight = fn.maximum(1 - d, 0)
    if a is not None:
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
        weight = fn.where(d <= 1, near, fn.where(d < 2, far, 0))
    within = fn.minimum(fn.maximum(pixel, 0), last)
    return within, fn.where(within == pixel, weight, 0) if inside_only else weight


def _blended(x: RealArray, axis: _Axis, a: float | None, smooth: bool, inside: bool) -> RealArray:
    squeeze = min(float(axis.scale), 1.0) if smooth else 1.0
    reach = math.ceil((1 if a is None else 2) / squeeze)
    pixels, weights = _taps(
        *(*axis.integers(), axis.length - 1, reach - 1, squeeze, a),
        dtype=x.dtype,
        inside_only=inside,
        shape=(axis.outputs, 2 * reach),
    )
    if inside or squeeze < 1:
        weights = weights / weights.sum(1, keepdims=True)
    weights = weights.reshape(*weights.shape, *[1] * (x.ndim - axis.number - 1))
    return (ka.take(x, pixels, axis.number) * weights).sum(axis.number + 1)


def _by_layer(x: RealArray, axes: list[_Axis], mode: Mode, nearest: Nearest) -> RealArray | None:
    """The result from `interpolate`, in one launch, if it would read the same pixels."""
    if x.ndim not in _LINEAR or not is_float(x.dtype) or any(a.number < 2 for a in axes):
        return None
    counts = {a.number: a.outputs for a in axes}
    size = [counts.get(number, x.shape[number]) for number in range(2, x.ndim)]
    steps = [Fraction(a.length, a.outputs) for a in axes]
    lines = [(a.first, a.step) for a in axes]
    centred = lines == [(step / 2 - _HALF, step) for step in steps]
    if mode == "nearest":
        floored = nearest == "floor" and lines == [(0, step) for step in steps]
        whole = all(step.numerator == 1 for step in steps)
        plain = whole and (floored or (centred and nearest.startswith("round")))
        return F.interpolate(x, size, mode="nearest-exact") if plain else None
    cornered = lines == [(0, Fraction(a.length - 1, max(a.outputs - 1, 1))) for a in axes]
    # Far along an axis, float32 has too few digits left for the weights.
    if mode == "linear" and (centred or cornered) and max(size) <= 4096:
        return F.interpolate(x, size, mode=_LINEAR[x.ndim], align_corners=not centred)
    return None


@operator("Resize", since=11, grows=True)
def resize(
    x: RealArray,
    roi: list[float] | None = None,
    scales: list[float] | None = None,
    sizes: list[int] | None = None,
    *,
    antialias: Flag = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: Transform = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: Flag = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Mode = "nearest",
    nearest_mode: Nearest = "round_prefer_floor",
) -> RealArray:
    """`x` at another size, one axis after another."""
    numbers = [as_axis(axis, x.ndim) for axis in axes or range(x.ndim)]
    lengths, how = [x.shape[n] for n in numbers], coordinate_transformation_mode
    if sizes:
        ratios = [Fraction(m, n or 1) for m, n in zip(sizes, lengths, strict=True)]
        if keep_aspect_ratio_policy != "stretch":
            ratios = [(min if keep_aspect_ratio_policy == "not_larger" else max)(ratios)] * len(
                sizes
            )
            sizes = [math.floor(ratios[0] * n + _HALF) for n in lengths]
    elif scales and min(scales) > 0:
        ratios = list(map(_meant, scales))
        sizes = [int(np.float32(s) * np.float32(n)) for s, n in zip(scales, lengths, strict=True)]
    else:
        raise ValueError(f"Resize needs sizes or positive scales, but has {scales=}.")
    counts = dict(zip(numbers, sizes, strict=True))
    if not x.size or not all(sizes):
        return ka.zeros([counts.get(a, n) for a, n in enumerate(x.shape)], x.dtype)
    crops = how == "tf_crop_and_resize"
    ends = list(map(_meant, roi if roi and crops else [0] * len(sizes) + [1] * len(sizes)))
    along = zip(numbers, lengths, sizes, ratios, ends, ends[len(sizes) :], strict=False)
    every = [_Axis(a, n, m, s, *_line(how, n, m, s, *span)) for a, n, m, s, *span in along]
    changed = [
        a for a in every if a.outputs != a.length or a.first or (a.outputs > 1 and a.step != 1)
    ]
    if not changed:
        return x
    if not (antialias or crops) and (y := _by_layer(x, changed, mode, nearest_mode)) is not None:
        return y
    y = x if mode == "nearest" else x.astype(computed_as(x.dtype) if is_float(x.dtype) else FLOAT32)
    for axis in sorted(changed, key=lambda axis: axis.scale):
        if mode == "nearest":
            pixels = _nearest(
                *axis.integers(), axis.length - 1, how=nearest_mode, shape=(axis.outputs,)
            )
            y = ka.take(y, pixels, axis.number)
        else:
            a = cubic_coeff_a if mode == "cubic" else None
            y = _blended(y, axis, a, bool(antialias), bool(exclude_outside))
    for axis in changed if crops else ():
        first, step, unit = axis.integers()
        at = lined_up(ka.arange(axis.outputs) * step + first, axis.number, x.ndim)
        y = ka.where((at < 0) | (at > (axis.length - 1) * unit), extrapolation_value, y)
    if is_float(y.dtype) and not is_float(x.dtype):
        y = ka.clip(ka.rint(y), ka.iinfo(x.dtype).min, ka.iinfo(x.dtype).max)
    return like(y, x)


@operator("Upsample", "Resize", grows=True)
def upsample(
    x: RealArray, scales: list[float], *, mode: Literal["nearest", "linear", "bilinear"] = "nearest"
) -> RealArray:
    """Resize before opset 11. Shrinking rounds the other way, as in the runtimes of that time."""
    shrinking, growing = ([bound(scale, 1.0) for scale in scales] for bound in (min, max))
    rounds: list[tuple[list[float], Nearest]] = [(shrinking, "ceil"), (growing, "floor")]
    for factors, nearest in rounds:
        x = resize(
            *(x, None, factors),
            coordinate_transformation_mode="asymmetric",
            mode="nearest" if mode == "nearest" else "linear",
            nearest_mode=nearest,
        )
    return x


@operator("GridSample", "com.microsoft.GridSample")
def grid_sample(
    x: RealArray,
    grid: RealArray,
    *,
    align_corners: Flag = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> RealArray:
    """`x` at the points of a grid."""
    name = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    images = wide(x) if is_float(x.dtype) else x.astype(FLOAT32)
    return like(
        F.grid_sample(images, like(grid, images), name, padding_mode, bool(align_corners)), x
    )


@operator("AffineGrid", grows=True)
def affine_grid(theta: RealArray, size: list[int], *, align_corners: Flag = 0) -> RealArray:
    """The points that affine maps take a regular grid to."""
    return F.affine_grid(theta, size, bool(align_corners))
