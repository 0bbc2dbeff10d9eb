"""Linear maps that treat each axis by itself: resizing and padding.

Both directions gather, so a gradient needs no atomics and repeats bit for bit. Axes share a launch
while their taps are few enough to unroll. An axis with more than that is a reduction.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, reduce
from operator import add
from typing import NamedTuple, TypeAlias

from .._array import Fused, FusedReduce, RealArray, needs_grad, record_linear
from .._core import INT32, Layout, Shape, Symbol, functions as fn
from ._shared import bare_permuted, memory_order, wide

MOST_UNROLLED = 36

Tap: TypeAlias = Symbol | int
Read: TypeAlias = tuple[Symbol, Symbol | None]  # An index, and a weight unless that is one.


class Taps(NamedTuple):
    """How each of the `length` places along `axis` sums `width` elements of the source.

    `rule(setting, place, tap, *numbers)` gives a Read. An index that is out of range adds nothing.
    The numbers are the kernel's arguments, so that it serves every length.
    """

    axis: int
    length: int
    width: int
    rule: Callable[..., Read]
    setting: Hashable
    numbers: tuple[float, ...] = ()
    costly: bool = False  # Whether working out the weights takes longer than the reads.


class _Form(NamedTuple):
    """What is part of the kernel, of an axis's Taps."""

    axis: int
    unrolled: int  # Zero for a reduction.
    rule: Callable[..., Read]
    setting: Hashable
    arity: int


def short(value: Symbol) -> Symbol:
    """A place or a length in 32 bits."""
    return value.astype(INT32)


def _resample(x: Symbol, *numbers: Symbol, forms: Sequence[_Form], places: Shape) -> Symbol:
    here, given = [fn.position(axis) for axis in places], iter(numbers)
    reads = []
    for axis, unrolled, rule, setting, arity in forms:
        own = list(itertools.islice(given, arity))
        steps: Sequence[Tap] = range(unrolled) or [fn.position(len(places))]
        reads.append([rule(setting, here[axis], tap, *own) for tap in steps])

    def total(depth: int) -> Symbol:
        if depth == len(forms):
            return wide(x.at(*here))
        terms = []
        for index, weight in reads[depth]:
            here[forms[depth].axis] = index
            inner = total(depth + 1)
            terms.append(inner if weight is None else inner * weight.astype(inner.dtype))
        return reduce(add, terms) if forms[depth].unrolled else fn.over("sum", terms[0])

    return total(0).astype(x.dtype)


_unrolled, _looped = Fused(_resample), FusedReduce(_resample)


class _Launch(NamedTuple):
    shape: Shape
    forms: tuple[_Form, ...]
    numbers: tuple[float, ...]


@lru_cache(maxsize=1024)
def _launches(shape: Shape, axes: tuple[Taps, ...], fastest: int) -> list[_Launch]:
    def apart(taps: Taps) -> bool:
        """Along the fastest axis no two neighbours share weights, so few should need them."""
        return taps.costly and taps.axis == fastest

    # Axes that shrink go first, which leaves less for the others to do.
    groups: list[list[Taps]] = []
    for taps in sorted(axes, key=lambda taps: 1 if apart(taps) else taps.length / shape[taps.axis]):
        joined = [*groups[-1], taps] if groups else []
        if (
            joined
            and math.prod(t.width for t in joined) <= MOST_UNROLLED
            and not any(map(apart, joined))
        ):
            groups[-1] = joined
        else:
            groups.append([taps])
    launches, lengths = [], list(shape)
    for group in groups:
        group.sort(key=lambda taps: taps.axis)
        looped = (group[0].width,) if group[0].width > MOST_UNROLLED else ()
        forms = []
        for axis, length, width, rule, setting, own, _ in group:
            lengths[axis] = length
            forms.append(_Form(axis, 0 if looped else width, rule, setting, len(own)))
        numbers = tuple(number for taps in group for number in taps.numbers)
        launches.append(_Launch((*lengths, *looped), tuple(forms), numbers))
    return launches


def _gathered(x: RealArray, axes: tuple[Taps, ...], order: Shape) -> RealArray:
    ndim = len(order)
    for shape, forms, numbers in _launches(x.shape, axes, order[-1]):
        if len(shape) == ndim:
            places = tuple(range(ndim))
            x = _unrolled.raw(x, *numbers, forms=forms, places=places, shape=shape, order=order)
            continue
        # A reduction's result is in C order, so its axes are listed in the order wanted.
        places = tuple(map(order.index, range(ndim)))
        space = (*(shape[axis] for axis in order), shape[-1])
        x = _looped.raw(x, *numbers, forms=forms, places=places, shape=space, axes=(ndim,))
        x = bare_permuted(x, places)
    return x


def resampled(
    name: str, x: RealArray, forward: tuple[Taps, ...], backward: tuple[Taps, ...], order: Shape
) -> RealArray:
    """`x` through the map `forward`, whose transpose is `backward`, with its axes in `order`."""
    if not forward:
        return x.copy("K")
    result = _gathered(x, forward, order)
    if needs_grad(x):
        record_linear(
            name,
            result,
            x,
            lambda v: _gathered(v, forward, order),
            lambda grad: _gathered(grad, backward, order),
        )
    return result


@lru_cache(maxsize=4096)
def image_order(layout: Layout, channels: int = 1) -> Shape:
    """Channels-last order if the axis `channels` is faster than a later one, and else C order."""
    order, axes = memory_order(layout), range(layout.ndim)
    slower = order[: order.index(channels)]
    if layout.shape[channels] > 1 and any(a > channels and layout.shape[a] > 1 for a in slower):
        return (*axes[:channels], *axes[channels + 1 :], channels)
    return tuple(axes)
