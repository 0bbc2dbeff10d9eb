"""Each transform as an expression, so that any chain of them is one kernel.

A step is a function `(read, at, draw, *numbers, **options)` that gives its result at the
coordinates `at` of one sample. `read(at)` is the step before it, at any coordinates, and
`draw(k)` is the step's k-th random uint32 for this sample.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._core import functions as fn
from .._core.symbols import Symbol
from ._source import Field

At = tuple[Symbol, ...]
Read = Callable[[At], Symbol]
Draw = Callable[[int], Symbol]

#: What a step must know of a sample's axes: nothing, the first one, or all of them.
CELLS, CHANNELS, IMAGE = range(3)


class Step(NamedTuple):
    """A transform, fitted to one kind of sample.

    `numbers` are kernel arguments, and `options` select a kernel. A NumPy array among the
    numbers is uploaded once to each device.
    """

    expression: Callable[..., Symbol]
    result: Field
    needs: int
    numbers: tuple[Any, ...] = ()
    options: tuple[tuple[str, Any], ...] = ()
    draws: int = 0


def working_dtype(*dtypes: np.dtype) -> np.dtype:
    """The float that arithmetic on these is done in."""
    return np.dtype(np.float64 if np.dtype(np.float64) in dtypes else np.float32)


def convert(read: Read, at: At, draw: Draw, scale: Any, *, dtype: np.dtype) -> Symbol:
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
    moved[axis] = fn.where((draw(0) >> 8) < odds, last - at[axis], at[axis])
    return read(tuple(moved))


def crop(read: Read, at: At, draw: Draw, fill: Any, *numbers: Any, padding: str | None) -> Symbol:
    """`numbers` are, for rows and then columns: the length, the least corner, how many corners."""
    moved, inside = [], []
    for axis in range(2):
        length, corner, choices = numbers[3 * axis : 3 * axis + 3]
        if choices is not None:
            corner = corner + ((draw(axis).astype(np.int64) * choices) >> 32)
        place = at[axis - 2] + corner
        if padding == "constant":
            inside.append((place >= 0) & (place < length))
        elif padding == "edge":
            place = fn.minimum(fn.maximum(place, 0), length - 1)
        elif padding == "reflect":
            place = length - 1 - abs(length - 1 - abs(place))
        moved.append(place)
    value = read((*at[:-2], *moved))
    return fn.where(inside[0] & inside[1], value, fill) if inside else value


def resize(read: Read, at: At, draw: Draw, *numbers: Symbol, dtype: np.dtype) -> Symbol:
    """`numbers` are, for rows and then columns: the last index, and old length over new."""
    real = working_dtype(dtype)
    neighbours, weights = [], []
    for axis in range(2):
        last, ratio = numbers[2 * axis : 2 * axis + 2]
        place = fn.maximum((at[axis - 2].astype(real) + 0.5) * ratio - 0.5, 0)
        before = place.astype(np.int32)
        neighbours.append([fn.minimum(before.astype(np.int64) + k, last) for k in range(2)])
        weights.append(place - before.astype(real))

    def blend(a: Symbol, b: Symbol, weight: Symbol) -> Symbol:
        return a + (b - a) * weight

    upper, lower = (
        [read((*at[:-2], row, column)).astype(real) for column in neighbours[1]]
        for row in neighbours[0]
    )
    value = blend(
        blend(upper[0], upper[1], weights[1]), blend(lower[0], lower[1], weights[1]), weights[0]
    )
    return (value if dtype.kind == "f" else fn.rint(value)).astype(dtype)
