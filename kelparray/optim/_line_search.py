"""A search for a step that meets the strong Wolfe conditions. It sees only numbers on the host.

The phases are those of Nocedal and Wright's algorithms 3.5 and 3.6. The safeguards are PyTorch's,
so that both try the same steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from .._array import RealArray

_DECREASE, _CURVATURE = 1e-4, 0.9
_SMALLEST_MOVE = 1e-9


class Point(NamedTuple):
    """The loss and its gradient at `t` along a direction."""

    t: float
    loss: float
    grad: RealArray
    slope: float  # Along the direction.
    steepest: float  # The gradient's largest element, in size.
    slope_change: float  # These two compare the gradient with that at the line's start.
    squared_change: float


def _cubic_minimum(a: Point, b: Point, low: float, high: float) -> float:
    """Where the cubic with both points' values and slopes is least, or else the middle."""
    a, b = (a, b) if a.t <= b.t else (b, a)
    try:
        bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.t - b.t)
        root = math.sqrt(bend * bend - a.slope * b.slope)
        t = b.t - (b.t - a.t) * ((b.slope + root - bend) / (b.slope - a.slope + 2 * root))
    except (ValueError, ZeroDivisionError):  # It has no minimum.
        t = math.nan
    return (low + high) / 2 if math.isnan(t) else min(max(t, low), high)


def _by_loss(a: Point, b: Point) -> tuple[Point, Point]:
    return (b, a) if b.loss < a.loss else (a, b)


def strong_wolfe(
    evaluate: Callable[[float], Point], start: Point, t: float, reach: float, most: int
) -> Point:
    """The best point found by trying `t` and then at most `most` other steps.

    `reach` is the direction's largest element, in size. A loss of NaN counts as too high.
    """

    def falls_enough(point: Point) -> bool:
        return point.loss <= start.loss + _DECREASE * point.t * start.slope

    def is_level(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Go farther until an acceptable step must lie between the last two.
    last, point, tries = start, evaluate(t), 0
    while True:
        if tries >= most:
            return _by_loss(start, point)[0]
        if not falls_enough(point) or (tries > 1 and point.loss >= last.loss):
            break
        if is_level(point):
            return point
        if point.slope >= 0:
            break
        t = _cubic_minimum(last, point, point.t + 0.01 * (point.t - last.t), 10 * point.t)
        last, point, tries = point, evaluate(t), tries + 1

    best, other = _by_loss(last, point)
    crept = False
    for _ in range(tries, most):
        low, high = sorted((best.t, other.t))
        if (high - low) * reach < _SMALLEST_MOVE:
            break
        t, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        # One try close to an end is allowed, but a second would hardly narrow the interval.
        creeps = min(high - t, t - low) < margin
        if creeps and (crept or not low < t < high):
            t, creeps = high - margin if high - t < t - low else low + margin, False
        point, crept = evaluate(t), creeps
        if not falls_enough(point) or point.loss >= best.loss:
            best, other = _by_loss(best, point)
        elif is_level(point):
            return point
        else:
            best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
    return best
