"""The boxes of `RandomResizedCrop`.

They are found in whole numbers, by code that takes Python's ints and Symbols alike. So a sample
gets the same box from a host thread as from any device.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Where = Callable[[Any, Any, Any], Any]
Box = tuple[Any, Any, Any, Any]  # Left, top, width and height.

DRAWS = 3
CHOICE_BITS = 12
_TRIES = 10
_ROWS = 2**CHOICE_BITS + _TRIES
_FRACTION = 20


def plain_where(condition: Any, chosen: Any, other: Any) -> Any:
    """`where` for Python's numbers."""
    return chosen if condition else other


def shape_table(scale: Sequence[float], ratio: Sequence[float]) -> np.ndarray:
    """Random widths and heights for an image of area 1, in fixed point.

    The last row has the most width for each unit of height, and the reverse.
    """
    # NumPy keeps a bit generator's stream fixed across versions.
    first, second = (np.random.PCG64(0).random_raw((2, _ROWS)) >> 11) * 2.0**-53
    area = scale[0] + first * (scale[1] - scale[0])
    aspect = ratio[0] * (ratio[1] / ratio[0]) ** second
    table = np.sqrt([area * aspect, area / aspect]).T
    table[-1] = ratio[1], 1 / ratio[0]
    return np.minimum(np.rint(table * 2**_FRACTION), 2**30).astype(np.int32, order="C")


def root_of(width: int, height: int) -> int:
    """256 times the square root of an image's area."""
    return math.isqrt(width * height << 16)


def sides(
    choice: Any, width: Any, height: Any, root: Any, table: Callable[[Any, int], Any], where: Where
) -> tuple[Any, Any, Any]:
    """The first of ten shapes from row `choice` on that fits, and whether there was one.

    If not, it is the largest of an allowed ratio. `root` is `root_of` the image.
    """
    half = 1 << (_FRACTION - 1)
    wide = (height * table(_ROWS - 1, 0) + half) >> _FRACTION
    high = (width * table(_ROWS - 1, 1) + half) >> _FRACTION
    wide = where(wide > width, width, where(wide < 1, 1, wide))
    high = where(high > height, height, where(high < 1, 1, high))
    found: Any = False
    for attempt in reversed(range(_TRIES)):
        w = (root * table(choice + attempt, 0) + (half << 8)) >> (_FRACTION + 8)
        h = (root * table(choice + attempt, 1) + (half << 8)) >> (_FRACTION + 8)
        fits = (w > 0) & (w <= width) & (h > 0) & (h <= height)
        wide, high, found = where(fits, w, wide), where(fits, h, high), fits | found
    return wide, high, found


def corner(draw: Any, room: Any, found: Any, where: Where) -> Any:
    """Where a box starts along an axis that is `room` longer: anywhere, or else in the middle."""
    return where(found, (draw * (room + 1)) >> 32, room >> 1)


def box_of(draws: Sequence[Any], entry: Any, table: Callable[[Any, int], Any], where: Where) -> Box:
    """The box in an entry's upright image, from three random numbers of 32 bits."""
    swapped = entry.orientation >= 5
    width = where(swapped, entry.height, entry.width)
    height = where(swapped, entry.width, entry.height)
    choice = draws[0] >> (32 - CHOICE_BITS)
    wide, high, found = sides(choice, width, height, entry.root, table, where)
    top = corner(draws[1], height - high, found, where)
    return corner(draws[2], width - wide, found, where), top, wide, high
