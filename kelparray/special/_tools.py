"""What the special functions share: working precision, gradients and polynomial fits."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from .._array import NUMBER_TYPES, ArrayLike, Fused, RealArray, needs_grad, record
from .._core import FLOAT32, FLOAT64, DType, Symbol, common_dtype, is_complex, is_float
from .._ops import operand

T = TypeVar("T")


def _working_in(body: Callable[..., Symbol], least: DType) -> Fused:
    @functools.wraps(body)
    def widened(*args: Symbol, **options: object) -> Symbol:
        dtype = common_dtype(*args)
        if is_complex(dtype):
            raise TypeError(f"{body.__name__.lstrip('_')} takes real numbers, not {dtype}.")
        dtype = dtype if is_float(dtype) else FLOAT64
        working = np.promote_types(dtype, least)
        return body(*(arg.astype(working) for arg in args), **options).astype(dtype)

    return Fused(widened)


def in_double(body: Callable[..., Symbol]) -> Fused:
    """A fused function that works in the device's widest float, and rounds once at the end."""
    return _working_in(body, FLOAT64)


def in_own_precision(body: Callable[..., Symbol]) -> Fused:
    """A fused function that needs no float64, in which a card may be 64 times slower."""
    return _working_in(body, FLOAT32)


def for_precision(x: Symbol, single: T, double: T) -> T:
    """Whichever suits the dtype of `x`."""
    return single if x.dtype == FLOAT32 else double


def evaluate(
    name: str,
    compute: Callable[..., RealArray],
    args: Sequence[ArrayLike],
    slope: Callable[..., RealArray | int],
) -> RealArray:
    """`compute(*args)`, whose derivative by the last argument is `slope(result, *args)`.

    Differentiating an approximation, through branches that are not taken, would give NaN. So
    `slope` must itself be made of functions whose gradients are sound.
    """
    args = [arg if type(arg) in NUMBER_TYPES else operand(arg) for arg in args]
    needs = needs_grad(*args)
    if needs and any(needs[:-1]):
        raise NotImplementedError(
            f"{name} has a gradient for its last argument only. Use detach() on the others."
        )
    result = compute(*(arg.detach() if isinstance(arg, RealArray) else arg for arg in args))
    if needs:
        numbers = [None if isinstance(arg, RealArray) else arg for arg in args]

        def backward(
            grad: RealArray, result: RealArray, *arrays: RealArray | None
        ) -> tuple[RealArray]:
            given = [n if x is None else x for n, x in zip(numbers, arrays, strict=True)]
            return (grad * slope(result, *given),)

        arrays = [arg if isinstance(arg, RealArray) else None for arg in args]
        record(name, result, args[-1:], backward, (result, *arrays), True)
    return result


@functools.cache
def _coefficients(function: Callable[[float], float], count: int) -> list[float]:
    # Whole turns are taken off each angle exactly, or the high coefficients would be noise.
    odd = 2 * np.arange(count) + 1
    values = np.array([function(float(t)) for t in np.cos(np.pi * odd / (2 * count))])
    angles = np.pi * (np.outer(np.arange(count), odd) % (4 * count)) / (2 * count)
    return (np.cos(angles) @ values * 2 / count).tolist()


def fitted(function: Callable[[float], float], count: int, t: Symbol) -> Symbol:
    """A smooth Python function on [-1, 1] at the Symbol `t`, as a Chebyshev series."""
    first, *rest = _coefficients(function, count)
    twice = 2 * t
    current: Symbol | float = rest[-1]
    previous: Symbol | float = 0.0
    for coefficient in reversed(rest[:-1]):
        current, previous = twice * current - previous + coefficient, current
    return t * current - previous + first / 2
