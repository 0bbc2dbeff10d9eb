"""Pooling. The library's layers do what they can, and reductions over windows do the rest."""

import math

import kelparray as ka

from ..._array import RealArray
from ..._core import is_float
from ...nn import functional as F
from .._table import Flag, operator
from .shared import halves, like, padded, positions, trailing, wide
from .windows import AutoPad, Numbers, Windows, each_axis, windows

_MAXIMA = {3: F.max_pool1d, 4: F.max_pool2d, 5: F.max_pool3d}
_MEANS = {3: F.avg_pool1d, 4: F.avg_pool2d, 5: F.avg_pool3d}


def _is_plain(where: Windows) -> bool:
    """Whether the library's layers take these margins."""
    pairs = zip(where.even or (), where.kernel, strict=False)
    return where.even is not None and all(margin <= k // 2 for margin, k in pairs)


def _taps(where: Windows) -> tuple[int, ...]:
    return tuple(range(-len(where.kernel), 0))


def _winners(x: RealArray, where: Windows, lowest: float, column_major: bool) -> RealArray:
    """The flat position in `x` of each window's first maximum."""
    size = x.shape[2:]
    places = ka.arange(math.prod(size))
    places = places.reshape(size[::-1]).T if column_major else places.reshape(size)
    places = where.over(padded(places, where.reach, -1)).reshape(1, 1, *where.counts, -1)
    values = where.over(padded(x.detach(), where.reach, lowest))
    values = values.reshape(*x.shape[:2], *places.shape[2:])
    wins = ((values == values.max(-1, keepdims=True)) | (values != values)) & (places >= 0)
    found = ka.take_along_axis(places, wins.argmax(-1, keepdims=True), -1)[..., 0]
    planes = positions(len(x), 0, x.ndim) * x.shape[1] + positions(x.shape[1], 1, x.ndim)
    return found + planes * math.prod(size)


@operator("MaxPool", gives=2)
def max_pool(
    x: RealArray,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Numbers = None,
    pads: Numbers = None,
    storage_order: Flag = 0,
    strides: Numbers = None,
    outputs: int,
) -> tuple[RealArray, ...]:
    """Each window's maximum, and where it is."""
    where = windows(x.shape[2:], tuple(kernel_shape), strides, dilations, pads, auto_pad, ceil_mode)
    lowest = -ka.inf if is_float(x.dtype) else ka.iinfo(x.dtype).min
    settings = where.kernel, where.strides
    if x.ndim not in _MAXIMA or not is_float(x.dtype):
        result = where.over(padded(x, where.reach, lowest)).max(_taps(where))
    elif _is_plain(where):
        result = _MAXIMA[x.ndim](x, *settings, where.even or 0, where.dilations, bool(ceil_mode))
    else:
        result = _MAXIMA[x.ndim](padded(x, where.reach, lowest), *settings, 0, where.dilations)
    result = (
        trailing(result, map(slice, where.counts)) if result.shape[2:] != where.counts else result
    )
    return (result, _winners(x, where, lowest, bool(storage_order))) if outputs > 1 else (result,)


def _sums(x: RealArray, where: Windows) -> RealArray:
    return where.over(padded(x, where.reach)).sum(_taps(where))


@operator("AveragePool")
def average_pool(
    x: RealArray,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    count_include_pad: Flag = 0,
    dilations: Numbers = None,
    pads: Numbers = None,
    strides: Numbers = None,
) -> RealArray:
    """Each window's mean."""
    where = windows(x.shape[2:], tuple(kernel_shape), strides, dilations, pads, auto_pad, ceil_mode)
    if x.ndim in _MEANS and _is_plain(where) and max(where.dilations) == 1:
        flags = bool(ceil_mode), bool(count_include_pad)
        return _MEANS[x.ndim](x, where.kernel, where.strides, where.even or 0, *flags)
    sums = _sums(wide(x), where)
    counted = padded(ka.ones(x.shape[2:], sums.dtype), where.margins, count_include_pad)
    counts = _sums(counted, where._replace(margins=[(0, 0)] * len(where.kernel)))
    return like(sums / ka.maximum(counts, 1), x)


@operator("LpPool")
def lp_pool(
    x: RealArray,
    *,
    kernel_shape: list[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Flag = 0,
    dilations: Numbers = None,
    p: float = 2,
    pads: Numbers = None,
    strides: Numbers = None,
) -> RealArray:
    """Each window's norm."""
    where = windows(x.shape[2:], tuple(kernel_shape), strides, dilations, pads, auto_pad, ceil_mode)
    return like(_sums(abs(wide(x)) ** p, where) ** (1 / p), x)


@operator("GlobalAveragePool")
def global_average_pool(x: RealArray) -> RealArray:
    """Each channel's mean."""
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalMaxPool")
def global_max_pool(x: RealArray) -> RealArray:
    """Each channel's maximum."""
    return x.max(tuple(range(2, x.ndim)), keepdims=True)


@operator("GlobalLpPool")
def global_lp_pool(x: RealArray, *, p: float = 2) -> RealArray:
    """Each channel's norm."""
    return like((abs(wide(x)) ** p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p), x)


@operator("MaxUnpool", grows=True)
def max_unpool(
    x: RealArray,
    places: RealArray,
    output_shape: list[int] | None = None,
    *,
    kernel_shape: list[int],
    pads: Numbers = None,
    strides: Numbers = None,
) -> RealArray:
    """Maxima put back at their flat positions, among zeros."""
    axes = x.ndim - 2
    margins = halves(each_axis(pads, 2 * axes, 0))
    along = zip(x.shape[2:], kernel_shape, each_axis(strides, axes), margins, strict=True)
    shape = output_shape or [*x.shape[:2], *((n - 1) * s + k - sum(m) for n, k, s, m in along)]
    result = ka.zeros(math.prod(shape), x.dtype)
    result[places] = x
    return result.reshape(shape)
