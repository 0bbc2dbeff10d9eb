"""For each mode of `interpolate`: what an output reads along one axis, and who reads an input."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._core import FLOAT32, FLOAT64, DType, Symbol, functions as fn
from ._separable import Read, Tap, Taps, short

Pair = tuple[Taps, Taps]  # A map and its transpose.

_LONGEST_IN_FLOAT32 = 2**22  # Beyond this, it cannot tell the middles of neighbouring places apart.


def _clamped(x: Symbol, low: float, high: Symbol) -> Symbol:
    return fn.minimum(fn.maximum(x, low), high)


# Nearest neighbours


def _repeated(factor: int, place: Symbol, tap: Tap) -> Read:
    return place // factor, None


def _repeats(factor: int, place: Symbol, tap: Tap) -> Read:
    return place * factor + tap, None


class _Nearest(NamedTuple):
    shift: float
    real: DType

    def source(self, place: Symbol, length: Symbol, step: Symbol) -> Symbol:
        index = short((place.astype(self.real) + self.shift) * step)
        return fn.minimum(index, short(length) - 1)


def _nearest(how: _Nearest, place: Symbol, tap: Tap, length: Symbol, step: Symbol) -> Read:
    return how.source(short(place), length, step), None


def _nearest_to(
    how: _Nearest, place: Symbol, tap: Tap, length: Symbol, step: Symbol, scale: Symbol
) -> Read:
    # Rounding decides which output is the first, so the forward rule itself is asked.
    place = short(place)
    guess = fn.maximum(short(place.astype(how.real) * scale - how.shift) - 1, 0)
    early = [short(how.source(guess + k, length, step) < place) for k in range(3)]
    reader = guess + early[0] + early[1] + early[2] + tap
    return fn.where(how.source(reader, length, step) == place, reader, -1), None


def nearest(axis: int, old: int, new: int, step: float, exact: bool) -> Pair:
    """Copies of the element under each output's start, or with `exact` under its middle."""
    factor = new // old
    if new == factor * old and step == 1 / factor and factor <= 32:
        return Taps(axis, new, 1, _repeated, factor), Taps(axis, old, factor, _repeats, factor)
    # PyTorch rounds in float32 whatever the data, and that picks the neighbour where two tie.
    how = _Nearest(0.5 * exact, FLOAT32 if max(old, new) <= _LONGEST_IN_FLOAT32 else FLOAT64)
    sources = (np.arange(new, dtype=how.real) + how.shift) * how.real.type(step)
    most = int(np.bincount(np.minimum(sources.astype(np.int64), old - 1)).max())
    return (
        Taps(axis, new, 1, _nearest, how, (old, step)),
        Taps(axis, old, most, _nearest_to, how, (old, step, 1 / step)),
    )


# Areas


def _overlapping(place: Symbol, own: Symbol, other: Symbol) -> tuple[Symbol, Symbol]:
    """The range of `other` equal parts of a line that overlap one of `own` equal parts."""
    return place * other // own, ((place + 1) * other + own - 1) // own


def _area(real: DType, place: Symbol, tap: Tap, old: Symbol, new: Symbol) -> Read:
    start, stop = _overlapping(place, new, old)
    return fn.where(start + tap < stop, start + tap, -1), 1 / (stop - start).astype(real)


def _areas_over(real: DType, place: Symbol, tap: Tap, old: Symbol, new: Symbol) -> Read:
    first, end = _overlapping(place, old, new)
    return fn.where(first + tap < end, first + tap, -1), _area(real, first + tap, 0, old, new)[1]


def area(axis: int, old: int, new: int, real: DType) -> Pair:
    """Means of the elements that each output overlaps."""

    def most(own: int, other: int) -> int:
        return -(-(other + own - math.gcd(own, other)) // own)

    return (
        Taps(axis, new, most(new, old), _area, real, (old, new), True),
        Taps(axis, old, most(old, new), _areas_over, real, (old, new), True),
    )


# Filters


def cubic(distance: Symbol, near: bool, slope: float = -0.75) -> Symbol:
    """Keys's cubic: its piece up to a distance of 1 if `near`, else that from 1 to 2."""
    if near:
        return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1
    return (((distance - 5) * distance + 8) * distance - 4) * slope


def weights_at(part: Symbol, radius: int) -> list[Symbol]:
    """The linear (1) or cubic (2) weights of the elements around a point `part` past one."""
    if radius == 1:
        return [1 - part, part]
    return [
        cubic(part + 1, False),
        cubic(part, True),
        cubic(1 - part, True),
        cubic(2 - part, False),
    ]


class _Filter(NamedTuple):
    radius: int
    antialias: bool
    real: DType

    def centre(self, place: Symbol, step: Symbol, start: Symbol) -> Symbol:
        return short(place).astype(self.real) * step + start

    def reads(self, centre: Symbol, length: Symbol) -> list[tuple[Symbol, Symbol]]:
        """Without antialiasing, the elements at the ends stand for those beyond."""
        last = short(length) - 1
        if self.radius == 1:
            centre = _clamped(centre, 0, last.astype(self.real))
            below = short(centre)
            part = centre - below.astype(self.real)
            return [(below, 1 - part), (fn.minimum(below + 1, last), part)]
        below = fn.floor(centre)
        weights = enumerate(weights_at(centre - below, self.radius), 1 - self.radius)
        return [(_clamped(short(below) + k, 0, last), weight) for k, weight in weights]

    def widened(self, offset: Symbol, narrowing: Symbol) -> Symbol:
        """The antialiasing filter, which is Pillow's."""
        distance = abs(offset) * narrowing
        if self.radius == 1:
            return fn.maximum(1 - distance, 0) * narrowing
        outer = fn.where(distance < 2, cubic(distance, False, -0.5), 0)
        return fn.where(distance < 1, cubic(distance, True, -0.5), outer) * narrowing


def _unless_zero(index: Symbol, weight: Symbol) -> Read:
    """An infinity that lies outside the filter must not become a NaN in the sum."""
    return fn.where(weight == 0, -1, index), weight


def _filtered(how: _Filter, place: Symbol, tap: Tap, *numbers: Symbol) -> Read:
    length, step, start, narrowing, reach = numbers
    centre = how.centre(place, step, start)
    if not how.antialias:
        assert isinstance(tap, int)
        return how.reads(centre, length)[tap]
    index = fn.maximum(short(fn.floor(centre - reach)) + 1, 0) + tap
    return _unless_zero(index, how.widened(index.astype(how.real) - centre, narrowing))


def _filters_over(how: _Filter, place: Symbol, tap: Tap, *numbers: Symbol) -> Read:
    length, step, start, narrowing, scale, lead = numbers
    place = short(place)
    reader = fn.maximum(short(fn.floor(place.astype(how.real) * scale - lead)) + 1, 0) + tap
    centre = how.centre(reader, step, start)
    if how.antialias:
        return _unless_zero(reader, how.widened(place.astype(how.real) - centre, narrowing))
    if how.radius == 1:
        centre = _clamped(centre, 0, length.astype(how.real) - 1)
        weight = 1 - abs(centre - place.astype(how.real))
        return fn.where(weight > 0, reader, -1), weight
    shares = [fn.where(index == place, weight, 0) for index, weight in how.reads(centre, length)]
    return _unless_zero(reader, sum(shares[1:], shares[0]))


def filtered(
    axis: int, old: int, new: int, step: float, start: float, how: tuple[int, bool, DType]
) -> Pair:
    """Weighted sums about `start + step * place`. `how` is the radius, antialiasing and dtype.

    With antialiasing the weights sum only roughly to one, and to less at the ends.
    """
    radius, antialias, real = how
    form = _Filter(radius, antialias, real if max(old, new) <= _LONGEST_IN_FLOAT32 else FLOAT64)
    spread = max(step, 1.0) if antialias else 1.0
    reach, shared = radius * spread, (old, step, start, 1 / spread)
    reads = min(math.ceil(2 * reach), old) if antialias else 2 * radius
    scale = 1 / step if step else 0.0
    readers = min(math.ceil(2 * reach * scale - 1e-9), new) if step else new
    lead = (reach + start) * scale if step else 1.0
    return (
        Taps(axis, new, reads, _filtered, form, (*shared, reach), True),
        Taps(axis, old, readers, _filters_over, form, (*shared, scale, lead), True),
    )
