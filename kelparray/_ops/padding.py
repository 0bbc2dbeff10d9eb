"""Surrounding an array with a border."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from .._array import ArrayLike, RealArray, needs_grad, ops, record
from .._core import Shape, ShapeLike, as_axis, is_integer, tree
from .creation import empty_like, linspace, operand
from .manipulation import along, flip, moveaxis

PadMode = Literal[
    "constant", "edge", "linear_ramp", "maximum", "mean", "median", "minimum", "reflect",
    "symmetric", "wrap", "empty",
]  # fmt: skip
PadWidth: TypeAlias = ArrayLike | Mapping[int, ShapeLike]
_PAD_MODES = get_args(PadMode)
_STATISTICS = {"maximum": "max", "mean": "mean", "median": "median", "minimum": "min"}


def pad(
    array: ArrayLike,
    pad_width: PadWidth,
    mode: PadMode | Callable[..., object] = "constant",
    *,
    constant_values: ArrayLike = 0,
    end_values: ArrayLike = 0,
    stat_length: ArrayLike | None = None,
    reflect_type: Literal["even", "odd"] = "even",
    **kwargs: object,
) -> RealArray:
    """`array` with a border. `pad_width` is one width, (before, after), or a pair for each axis.

    The modes and their options are NumPy's. A function as the mode is called for each lane of each
    axis, with `kwargs`, and so is slow.
    """
    x = operand(array)
    widths = _widths(pad_width, x)
    if callable(mode):
        return _by_function(pad(x, pad_width), widths, mode, kwargs)
    if mode not in _PAD_MODES:
        raise ValueError(f"pad: the mode is one of {', '.join(_PAD_MODES)}, not {mode!r}.")
    if kwargs:
        raise ValueError(f"pad: mode {mode!r} has no option {', '.join(kwargs)}.")
    if reflect_type not in ("even", "odd"):
        raise ValueError(f'pad: reflect_type is "even" or "odd", not {reflect_type!r}.')
    result = empty_like(x, shape=[n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)])
    inner = tuple(slice(a, a + n) for n, (a, _) in zip(x.shape, widths, strict=True))
    if mode == "constant":
        _fill_border(result, widths, constant_values)
    result[inner] = x.detach()
    if needs_grad(x):
        record("pad", result, (x,), lambda grad: (grad[inner],), second=True)
    if mode in ("constant", "empty"):
        return result
    for axis, (before, after) in enumerate(widths):
        length = x.shape[axis]
        if not length and before + after:
            raise ValueError(f"pad: mode {mode!r} cannot extend the empty axis of {x.shape}.")
        # The borders of earlier axes are complete by now, so corners come from them.
        band = result[(slice(None),) * (axis + 1) + inner[axis + 1 :]]
        # Each side is seen as the far end of an array that starts with the given elements.
        sides = flip(along(band, axis, 0, before + length), axis), along(band, axis, before, None)
        for which, side in enumerate(sides):
            if side.shape[axis] == length or not side.size:
                continue
            if mode == "linear_ramp":
                _ramp(side, axis, length, _pairs(end_values, x, "end_values")[axis][which])
            elif mode in _STATISTICS:
                count = _pairs(stat_length, x, "stat_length")[axis][which]
                _summarise(side, axis, length, count, mode)
            elif reflect_type == "odd" and mode in ("reflect", "symmetric") and length > 1:
                _extend_oddly(side, axis, length, mode == "reflect")
            else:
                _extend(side, axis, length, mode)
    return result


def _by_function(
    result: RealArray, widths: list[Shape], function: Callable[..., object], options: object
) -> RealArray:
    for axis, pair in enumerate(widths):
        lanes = moveaxis(result, axis, -1)
        for place in np.ndindex(lanes.shape[:-1]):
            function(lanes[place], pair, axis, options)
    return result


def _ramp(x: RealArray, axis: int, length: int, end: float) -> None:
    border, edge = along(x, axis, length, None), along(x, axis, length - 1, length).squeeze(axis)
    steps = linspace(end, edge.copy(), border.shape[axis], False, dtype=x.dtype, axis=axis)
    flip(border, axis)[...] = steps


def _summarise(x: RealArray, axis: int, length: int, count: float | None, mode: str) -> None:
    count = length if count is None else min(round(count), length)
    if count < 0:
        raise ValueError(f"pad: stat_length cannot be negative, but it is {count}.")
    # A copy, because the gradient needs the values after `x` has been written to.
    part = along(x, axis, length - count, length)
    part = part.copy("K") if needs_grad(part) else part
    value = getattr(ops, _STATISTICS[mode])(part, axis, keepdims=True)
    along(x, axis, length, None)[...] = value.round() if is_integer(x.dtype) else value


def _extend_oddly(x: RealArray, axis: int, length: int, skips_edge: bool) -> None:
    """Continue the first `length` elements by turning them about the last, again and again."""
    done, end = length, x.shape[axis]
    while done < end:
        mirror = flip(along(x, axis, 0, done - skips_edge), axis)
        count = min(end - done, mirror.shape[axis])
        edge = along(x, axis, done - 1, done)
        along(x, axis, done, done + count)[...] = edge + edge - along(mirror, axis, 0, count)
        done += count


def _pairs(value: object, x: RealArray, name: str) -> list[Any]:
    if needs_grad(*tree.found(RealArray, value)):
        raise NotImplementedError(f"pad: {name} has no gradient. Use detach().")
    try:
        return np.broadcast_to(np.asarray(value), (x.ndim, 2)).tolist()
    except ValueError:
        raise ValueError(
            f"pad: {name} is a number, a (before, after) pair, or a pair for each axis of shape "
            f"{x.shape}, not {value!r}."
        ) from None


def _widths(pad_width: PadWidth, x: RealArray) -> list[Shape]:
    if isinstance(pad_width, dict):
        chosen = {as_axis(axis, x.ndim): width for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(chosen.get(axis, 0), 2) for axis in range(x.ndim)]
    widths = [tuple(map(operator.index, pair)) for pair in _pairs(pad_width, x, "pad_width")]
    if any(min(pair) < 0 for pair in widths):
        raise ValueError(f"pad: a width cannot be negative, but pad_width is {pad_width}.")
    return widths


_FILLED_WHOLE = 2**23  # Bytes that take less time to fill than a launch for each border does.


def _fill_border(result: RealArray, widths: list[Shape], values: ArrayLike) -> None:
    single = isinstance(values, RealArray) and not values.ndim
    if single and needs_grad(values):
        raise NotImplementedError("pad: constant_values has no gradient. Use detach().")
    if not (single or isinstance(values, (int, float, complex, np.generic))):
        pairs = _pairs(values, result, "constant_values")
    elif result.nbytes > _FILLED_WHOLE:
        pairs = [(values, values)] * result.ndim
    else:
        result[...] = values
        return
    for axis, (first, last) in enumerate(pairs):
        before, after = widths[axis]
        along(result, axis, 0, before)[...] = first
        along(result, axis, result.shape[axis] - after, None)[...] = last


def _extend(x: RealArray, axis: int, length: int, mode: str) -> None:
    """Continue the first `length` elements along `axis` to its end."""
    done, end = length, x.shape[axis]
    if done == end:
        return
    if mode == "edge" or length == 1:
        along(x, axis, done, None)[...] = along(x, axis, done - 1, done)
        return
    if mode != "wrap":
        mirror = flip(along(x, axis, 0, length - (mode == "reflect")), axis)
        count = min(end - done, mirror.shape[axis])
        along(x, axis, done, done + count)[...] = along(mirror, axis, 0, count)
        done += count
    # From here the pattern repeats, so each copy can be twice as long as the one before.
    period = {"wrap": length, "symmetric": 2 * length, "reflect": 2 * length - 2}[mode]
    while done < end:
        count = min(end - done, period)
        start = done - period
        along(x, axis, done, done + count)[...] = along(x, axis, start, start + count)
        done, period = done + count, 2 * period
