"""The raw material of a kernel that needs several random numbers for each element."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core import FLOAT64, INT64, UINT32, DType, Element, Symbol, functions as fn, symbol
from ._stream import threefry

LARGEST = 2**63 - 1


def exactly(bits: Symbol, dtype: DType) -> Symbol:
    """Fewer than 32 bits as a float. More processors convert signed integers in one step."""
    return bits.astype(np.int32).astype(dtype)


def polynomial(coefficients: Sequence[Element], x: Element) -> Symbol:
    """The sum of the coefficients times rising powers of `x`."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return symbol(total)


def quarter_sine(t: Symbol) -> Symbol:
    """sin(t * pi / 2) for t in [-1, 1]: a series, as a library's sine pays for any range."""
    powers = range(1, 22 if t.dtype == FLOAT64 else 12, 2)
    terms = [(-1) ** (n // 2) * (math.pi / 2) ** n / math.factorial(n) for n in powers]
    return polynomial(terms, t * t) * t


def log1p(x: Symbol) -> Symbol:
    """`log(1 + x)` for a finite x. Runtimes that have a quick `log` may have a slow `log1p`."""
    rounded = 1 + x
    return fn.where(abs(x) < 2.0**-20, x - x * x / 2, fn.log(rounded) * (x / (rounded - 1)))


class Bits:
    """Independent random values of one dtype, as many as are asked for, from one key.

    Each pair of words is numbered in the top 16 bits of Threefry's counter, above the position.
    """

    def __init__(self, key: Sequence[Symbol], dtype: DType, first: int = 0) -> None:
        self.dtype, self._key, self._pairs = dtype, key, first
        self._spare: list[Symbol] = []

    def word(self) -> Symbol:
        """32 bits."""
        if not self._spare:
            at = fn.position()
            counter = at.astype(UINT32), (at >> 32).astype(UINT32) + (self._pairs << 16)
            self._spare, self._pairs = list(threefry(self._key, counter))[::-1], self._pairs + 1
        return self._spare.pop()

    def coarse(self) -> Symbol:
        """A uniform of 31 bits, above 0. Rounding may make it 1."""
        return (exactly(self.word() >> 1, self.dtype) + 0.5) * 2.0**-31

    def folded(self) -> tuple[Symbol, Symbol]:
        """A uniform as its distance from the nearer of 0 and 1, and whether that is 1.

        The distance has 62 bits, so both tails reach 1e-19 in any precision.
        """
        high, low = self.word(), self.word()
        rest = (exactly(low >> 1, self.dtype) + 0.5) * 2.0**-31
        return (exactly(high >> 1, self.dtype) + rest) * 2.0**-32, (low & 1) == 1

    def fine(self) -> Symbol:
        """A uniform that keeps its relative precision down to 1e-19. Rounding may make it 1."""
        distance, upper = self.folded()
        return fn.where(upper, 1 - distance, distance)

    def exponential(self) -> Symbol:
        """A standard exponential, from 1e-19 to 44."""
        distance, upper = self.folded()
        level = fn.where(upper, distance, 1 - distance)
        lost = fn.where(upper, 0, (1 - level) - distance)  # What rounding took from the level.
        return -fn.log(level) - lost / level

    def normals(self) -> tuple[Symbol, Symbol]:
        """Two standard normals, by the Box-Muller transform. They reach 7.4 deviations."""
        first, second = self.word(), self.word()
        rest = exactly(((first & 0xFF) << 7) | (second & 0x7F), self.dtype)
        level = exactly(first >> 8, self.dtype) * 2.0**-24 + (rest + 0.5) * 2.0**-39
        turn = (exactly(second >> 8, self.dtype) - (2**23 - 0.5)) * 2.0**-23
        radius = fn.sqrt(-2 * fn.log(level))
        signed = fn.where((second & 0x80) == 0, radius, -radius)
        return radius * quarter_sine(turn), signed * quarter_sine(1 - abs(turn))

    def floor(self, x: Symbol) -> Symbol:
        """The whole part of a draw from a smooth density on x >= 0, as int64, which saturates.

        A large float has no low digits, so it is blurred by 3e-5 of itself. That changes the
        density by about the square of so much.
        """
        blur, inside = (self.coarse() - 0.5) * 2.0**-14, x < 9.2e18
        x = fn.where(inside, x, 0)
        whole = fn.floor(x)
        count = whole.astype(INT64) + fn.floor((x - whole) + x * blur).astype(INT64)
        count = count + (((count >> 32) * self.word().astype(INT64)) >> 32)
        return fn.where(inside, count, LARGEST)
