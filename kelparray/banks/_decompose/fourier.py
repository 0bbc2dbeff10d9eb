"""Any Fourier transform in terms of plain ones: complex, unpadded, and with small prime factors.

A plain one is in turn a reduction for each factor.
"""

import math
from collections.abc import Callable

import numpy as np

from ..._core import DType, Fourier, Symbol, functions as fn, position, where
from .._plan import Composite, Operand

LARGEST_RADIX = 19


def prime_factors(length: int) -> list[int] | None:
    """A length's prime factors in rising order, or None if one is above LARGEST_RADIX."""
    factors = []
    for factor in range(2, LARGEST_RADIX + 1):
        while length % factor == 0:
            factors.append(factor)
            length //= factor
    return factors if length == 1 else None


def _root(turns: Symbol, whole: Symbol, inverse: bool, dtype: DType) -> Symbol:
    """exp(-2 pi i turns / whole), or its conjugate. Whole quarter turns are taken off exactly."""
    real, turns = np.finfo(dtype).dtype, turns % whole
    quarter = (8 * turns + whole) // (2 * whole)
    angle = (4 * turns - quarter * whole).astype(real) / whole.astype(real) * (math.pi / 2)
    cos, sin, odd = fn.cos(angle), fn.sin(angle), quarter % 2 == 1
    cos, sin = where(odd, -sin, cos), where(odd, cos, sin)
    cos, sin = (where(quarter % 4 >= 2, -part, part) for part in (cos, sin))
    return fn.make_complex(cos, sin if inverse else -sin)


def _scaled(z: Symbol, scale: Symbol) -> Symbol:
    return fn.make_complex(fn.real(z) * scale, fn.imag(z) * scale)


def _lines_like(plan: Composite, x: Operand, length: int) -> Operand:
    dtype = np.result_type(x.layout.dtype, np.complex64)
    return plan.temporary(dtype, (*x.layout.shape[:-1], length))


def _fourier(plan: Composite, op: Fourier) -> None:
    x, out = plan.inputs[0], plan.outputs[0]
    factors = prime_factors(op.length)
    if op.real:
        (_to_real if op.inverse else _from_real)(plan, op, x, out)
    elif factors is None:
        _bluestein(plan, op, x, out)
    elif (given := x.layout.shape[-1]) < op.length:
        plan.copy(x, out.sliced(slice(given)))
        plan.compute(lambda: 0, [], [out.sliced(slice(given, None))])
        plan.run(op, [out], [out])
    else:
        _by_factors(plan, op, factors or [1])


def _is_own_mirror(length: Symbol) -> Symbol:
    """Whether this frequency is its own negative, so that a real signal has a real value there."""
    return (position(-1) == 0) | (2 * position(-1) == length)


def _from_real(plan: Composite, op: Fourier, x: Operand, out: Operand) -> None:
    def half(z: Symbol, length: Symbol) -> Symbol:
        return fn.make_complex(fn.real(z), where(_is_own_mirror(length), 0, fn.imag(z)))

    lines = _lines_like(plan, x, op.length)
    given = plan.copy(x, lines.sliced(slice(x.layout.shape[-1])))
    plan.run(op._replace(real=False), [given], [lines])
    plan.compute(half, [lines.sliced(slice(out.layout.shape[-1]))], [out], op.length)


def _to_real(plan: Composite, op: Fourier, x: Operand, out: Operand) -> None:
    def with_mirror(z: Symbol, length: Symbol) -> Symbol:
        """The negative frequency would add as much again to the real part."""
        return where(_is_own_mirror(length), fn.real(z), z + z)

    lines = _lines_like(plan, x, op.length)
    given = lines.sliced(slice(x.layout.shape[-1]))
    plan.compute(with_mirror, [x], [given], op.length)
    plan.run(op._replace(real=False), [given], [lines])
    plan.compute(fn.real, [lines], [out])


def _quick_length(least: int) -> int:
    """The shortest length from `least` up that is a small odd number times a power of two."""
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15, 25))


def _bluestein(plan: Composite, op: Fourier, x: Operand, out: Operand) -> None:
    """The transform as a convolution with a chirp, which transforms of any longer length can do."""
    n, dtype, given = op.length, out.layout.dtype, slice(x.layout.shape[-1])
    length, k = _quick_length(2 * n - 1), position(-1)

    def mirrored(chirp: Symbol, length: Symbol) -> Symbol:
        value = chirp.at(fn.minimum(k, length - k))
        return fn.make_complex(fn.real(value), -fn.imag(value))

    chirp, response = plan.temporary(dtype, (n,)), plan.temporary(dtype, (length,))
    plan.compute(lambda whole: _root(k * k, whole, op.inverse, dtype), [], [chirp], 2 * n)
    plan.compute(mirrored, [chirp], [response], length)
    plan.run(Fourier(length, False, False, 1 / length), [response], [response])
    lines = _lines_like(plan, x, length)
    plan.compute(fn.multiply, [x, chirp.sliced(given)], [lines.sliced(given)])
    plan.run(Fourier(length, False, False, 1.0), [lines.sliced(given)], [lines])
    plan.compute(fn.multiply, [lines, response], [lines])
    plan.run(Fourier(length, True, False, op.scale), [lines], [lines])
    plan.compute(fn.multiply, [lines.sliced(slice(n)), chirp], [out])


def _by_factors(plan: Composite, op: Fourier, factors: list[int]) -> None:
    """Each pass splits every unfinished transform into `radix` shorter ones."""
    out = plan.outputs[0]
    source, target = (_lines_like(plan, out, op.length) for _ in range(2))
    plan.copy(plan.inputs[0], source)
    lines, done = out.layout.size // op.length, 1

    def split(x: Symbol, rest: Symbol, span: Symbol) -> Symbol:
        turns = position(1) * (position(4) * rest + position(3))
        return fn.over("sum", x * _root(turns, span, op.inverse, x.dtype))

    for radix in factors:
        span = op.length // done
        shape = lines, radix, done, span // radix, radix
        terms = source.view(shape, (op.length, 0, span, 1, span // radix))
        sums = target.reshaped(shape[:4])
        plan.compute(split, [terms], [sums], span // radix, span, over=(shape, (4,)))
        source, target, done = target, source, done * radix
    plan.compute(_scaled, [source], [out], op.scale)


DECOMPOSITIONS: dict[type, Callable[..., None]] = {Fourier: _fourier}
