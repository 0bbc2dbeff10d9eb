"""Each transform as an expression, so that any chain of them is one kernel.

A step is a function `(read, at, draw, *numbers, **options)` that gives its result at the
coordinates `at` of one sample. `read(at)` is the step before it, at any coordinates, and
`draw(k)` is the step's k-th random uint32 for this sample.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import Symbol, functions as fn, is_float
from . import _crops
from ._sources import Field

At = tuple[Symbol, ...]
Read = Callable[[At], Symbol]
Draw = Callable[[int], Symbol]
Options = tuple[tuple[str, object], ...]

#: What a step must know of a sample's axes: nothing, the first one, or all of them.
CELLS, CHANNELS, IMAGE = range(3)

# With lengths below 2**24 and pixels of up to 16 bits, a resize stays within int64.
_FRACTION_BITS = 38
_WEIGHT_BITS = 22


class Step(NamedTuple):
    """A transform, fitted to one kind of sample.

    `numbers` are kernel arguments, and `options` select a kernel. A NumPy array among the
    numbers is uploaded once to each device.
    """

    expression: Callable[..., Symbol]
    result: Field
    needs: int
    numbers: tuple[Any, ...] = ()
    options: Options = ()
    draws: int = 0


class Run(Symbol):
    """A coordinate that moves by one along the result's rows: up, or down where `backwards`.

    Crops and flips keep that form, and a kernel can then read neighbours as one vector.
    """

    __slots__ = ("offset", "backwards")

    def __init__(self, offset: Symbol | int = 0, backwards: Symbol | None = None) -> None:
        self.offset, self.backwards = offset, backwards
        value = fn.position(-1) + offset
        if backwards is not None:
            value = fn.where(backwards, offset - fn.position(-1), value)
        super().__init__(value._build, value.dtype, None)


def _shifted(place: Symbol, amount: Symbol) -> Symbol:
    return Run(place.offset + amount, place.backwards) if isinstance(place, Run) else place + amount


def _mirrored(place: Symbol, last: Symbol, chosen: Symbol) -> Symbol:
    if not isinstance(place, Run):
        return fn.where(chosen, last - place, place)
    backwards = chosen if place.backwards is None else chosen ^ place.backwards
    return Run(fn.where(chosen, last - place.offset, place.offset), backwards)


def reads_backwards(steps: Sequence[Step]) -> bool:
    """Whether the first of these steps reads along a `Run` that may go backwards."""
    options = [option for step in steps for option in step.options]
    bent = any(step.expression in (resize, nearest, resized_crop, channels_first) for step in steps)
    bent |= ("padding", "edge") in options or ("padding", "reflect") in options
    return ("axis", -1) in options and not bent


def blends(step: Step) -> bool:
    """Whether a step reads four places for each of its own."""
    return step.expression in (resize, resized_crop) and bool(step.options)


def working_dtype(*dtypes: np.dtype) -> np.dtype:
    """The float that arithmetic on these is done in."""
    return np.dtype(np.float64 if np.dtype(np.float64) in dtypes else np.float32)


def spread_bits(read: Read, at: At, draw: Draw) -> Symbol:
    """A packed byte as a uint64 whose byte k, from the lowest, is bit k: eight booleans at once."""
    ones = 0x0101010101010101
    own_bits = (read(at).astype(np.uint64) * ones) & np.uint64(0x8040201008040201)
    return ((own_bits + 0x7F * ones) >> 7) & ones


def convert(read: Read, at: At, draw: Draw, scale: Symbol | None, *, dtype: np.dtype) -> Symbol:
    value = read(at)
    if scale is not None:
        value = value.astype(working_dtype(value.dtype, dtype)) * scale
    return value.astype(dtype)


def normalize(read: Read, at: At, draw: Draw, *numbers: Symbol, table: bool) -> Symbol:
    """`numbers` are a mean and a factor for each channel, or with `table` an array of each."""
    value = read(at)
    if table:
        mean, factor = (array.at(at[0]) for array in numbers)
    else:
        mean, factor = numbers[:2]
        for channel in range(1, len(numbers) // 2):
            mean = fn.where(at[0] == channel, numbers[2 * channel], mean)
            factor = fn.where(at[0] == channel, numbers[2 * channel + 1], factor)
    return ((value.astype(working_dtype(value.dtype)) - mean) * factor).astype(value.dtype)


def flip(read: Read, at: At, draw: Draw, last: Symbol, odds: Symbol, *, axis: int) -> Symbol:
    """`odds` are out of 2**24."""
    moved = list(at)
    moved[axis] = _mirrored(at[axis], last, (draw(0) >> 8) < odds)
    return read(tuple(moved))


def channels_first(read: Read, at: At, draw: Draw) -> Symbol:
    return read((*at[:-3], *at[-2:], at[-3]))


def crop(
    read: Read, at: At, draw: Draw, fill: Symbol, *numbers: Symbol, padding: str | None
) -> Symbol:
    """`numbers` are, for rows and then columns: the length, the least corner, how many corners.

    The last is None for a fixed place, as is `fill` without constant padding.
    """
    moved, inside = [], []
    for axis in range(2):
        length, corner, choices = numbers[3 * axis : 3 * axis + 3]
        if choices is not None:
            corner = corner + ((draw(axis).astype(np.int64) * choices) >> 32)
        place = _shifted(at[axis - 2], corner)
        if padding == "constant":
            inside.append((place >= 0) & (place < length))
        elif padding == "edge":
            place = fn.minimum(fn.maximum(place, 0), length - 1)
        elif padding == "reflect":
            place = length - 1 - abs(length - 1 - abs(place))
        moved.append(place)
    value = read((*at[:-2], *moved))
    return fn.where(inside[0] & inside[1], value, fill) if inside else value


def resize_numbers(old: int, new: int) -> tuple[int, int, int]:
    """For one axis: the last old index, and in fixed point the first centre and the spacing."""
    spacing = -(-old * 2**_FRACTION_BITS // new)
    return old - 1, (spacing - 2**_FRACTION_BITS) // 2, spacing


def nearest_numbers(old: int, new: int) -> tuple[int, int, int]:
    """As `resize_numbers`, but measured from the edge. Rounding up keeps whole places whole."""
    half = -(-old * 2 ** (_FRACTION_BITS - 1) // new)
    return old - 1, half, -(-old * 2**_FRACTION_BITS // new)


def nearest(read: Read, at: At, draw: Draw, *numbers: Symbol) -> Symbol:
    """The old pixel under each new one's centre. `numbers` are `nearest_numbers` for each axis."""
    moved = []
    for axis in range(2):
        last, first, spacing = numbers[3 * axis : 3 * axis + 3]
        moved.append(fn.minimum((at[axis - 2] * spacing + first) >> _FRACTION_BITS, last))
    return read((*at[:-2], *moved))


def resize(read: Read, at: At, draw: Draw, *numbers: Symbol, dtype: np.dtype) -> Symbol:
    """`numbers` are `resize_numbers` for rows and then columns.

    Places, and the blend of integers, are in fixed point, so that every device rounds alike.
    """
    neighbours, fractions = [], []
    for axis in range(2):
        last, first, spacing = numbers[3 * axis : 3 * axis + 3]
        place = fn.maximum(at[axis - 2] * spacing + first, 0)
        neighbours.append([fn.minimum((place >> _FRACTION_BITS) + k, last) for k in range(2)])
        fractions.append(place & (2**_FRACTION_BITS - 1))
    floating = is_float(dtype)
    wide = working_dtype(dtype) if floating else np.dtype(np.int64)

    def blend(a: Symbol, b: Symbol, fraction: Symbol) -> Symbol:
        if floating:
            return a + (b - a) * (fraction.astype(wide) * 2.0**-_FRACTION_BITS)
        return (a << _WEIGHT_BITS) + (b - a) * (fraction >> (_FRACTION_BITS - _WEIGHT_BITS))

    rows = []
    for row in neighbours[0]:
        left, right = (read((*at[:-2], row, column)).astype(wide) for column in neighbours[1])
        rows.append(blend(left, right, fractions[1]))
    value = blend(rows[0], rows[1], fractions[0])
    if not floating:
        value = (value + 2 ** (2 * _WEIGHT_BITS - 1)) >> (2 * _WEIGHT_BITS)
    return value.astype(dtype)


def unit_spacing(new: int) -> int:
    """In fixed point, the spacing of `new` pixels that stand for a single old one."""
    return -(-(2**_FRACTION_BITS) // new)


def resized_crop(
    read: Read, at: At, draw: Draw, shapes: Symbol, *numbers: Symbol, dtype: np.dtype | None = None
) -> Symbol:
    """`shapes` has rows of a height, a width and whether the box may lie anywhere.

    `numbers` are, for rows and then columns, the length and the result's `unit_spacing`. With no
    `dtype` it takes the nearest pixel.
    """
    choice = draw(0) >> (32 - _crops.CHOICE_BITS)
    corners, scaling = [], []
    for axis in range(2):
        length, unit = numbers[2 * axis : 2 * axis + 2]
        side, free = shapes.at(choice, axis).astype(np.int64), shapes.at(choice, 2) != 0
        corners.append(
            _crops.corner(draw(1 + axis).astype(np.int64), length - side, free, fn.where)
        )
        spacing = side * unit
        first = (spacing + 1 if dtype is None else spacing - 2**_FRACTION_BITS) >> 1
        scaling += [side - 1, first, spacing]

    def in_box(at: At) -> Symbol:
        return read((*at[:-2], at[-2] + corners[0], at[-1] + corners[1]))

    if dtype is None:
        return nearest(in_box, at, draw, *scaling)
    return resize(in_box, at, draw, *scaling, dtype=dtype)
