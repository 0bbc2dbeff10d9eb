"""Choosing among arrays, and among one array's elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, SupportsIndex, cast

import numpy as np

from ..._array import ArrayLike, Out, RealArray, fused
from ..._core import DType, Failure, Symbol, broadcast_shape, functions as fn, is_bool
from ..creation import operand
from ..data_types import result_type
from ..indexing import take, take_along_axis
from ..manipulation import broadcast_to
from ..searching import flatnonzero
from ..statistical import deliver
from .arguments import Mode, arrays_and_numbers, as_arrays, check_mode, check_whole, index_array
from .positions import confined

__all__ = ["choose", "compress", "extract", "select"]

_PER_KERNEL = 8  # Choices. A kernel takes only so many arguments.
_NO_CHOICE = Failure(ValueError, "choose: an index is negative, or beyond the last choice.")


@fused
def _choice(index: Symbol, count: Symbol, *, mode: str) -> Symbol:
    return confined(index, count, mode, _NO_CHOICE)


@fused
def _choose(
    index: Symbol, count: Symbol, first: Symbol, *choices: Symbol, mode: str, dtype: DType
) -> Symbol:
    """The choices are numbered from `first`, which also stands for all before it."""
    index, result = confined(index, count, mode, _NO_CHOICE) - first, choices[-1].astype(dtype)
    for number in reversed(range(max(len(choices) - 1, 1))):  # Even one choice checks the index.
        result = fn.where(index <= number, choices[number].astype(dtype), result)
    return result


def choose(
    a: ArrayLike,
    choices: Sequence[ArrayLike] | RealArray | np.ndarray,
    out: Out = None,
    mode: Mode = "raise",
) -> RealArray:
    """For each integer in `a`, the element at the same place in the choice that it numbers.

    >>> ka.choose(ka.asarray([1, 0, 1]), [ka.arange(3), -1]).tolist()
    [-1, 1, -1]

    An integer that is out of range is a ValueError, unless `mode` is "wrap" or "clip".
    """
    check_mode(mode, "choose")
    count, stacked = len(choices), isinstance(choices, (RealArray, np.ndarray))
    if not count:
        raise ValueError("choose: there must be at least one choice.")
    given: list[Any] = (
        as_arrays(a, cast(RealArray, choices)) if stacked else arrays_and_numbers(a, *choices)
    )
    index, *options = given
    check_whole(np.result_type(getattr(index, "dtype", index)), "choose")
    if stacked:  # It may be a long table, so each element is fetched and not tested for.
        (table,) = options
        shape = broadcast_shape([index.shape, table.shape[1:]], "choose")
        table = table.reshape(count, *(1,) * (len(shape) + 1 - table.ndim), *table.shape[1:])
        index = broadcast_to(_choice(index, count, mode=mode), (1, *shape))
        return deliver(take_along_axis(table, index, 0).squeeze(0), out, "choose")
    dtype, result = result_type(*options), options[0]
    for first in range(0, max(count - 1, 1), _PER_KERNEL):
        some = options[first + 1 : first + 1 + _PER_KERNEL]
        result = _choose(index, count, first, result, *some, mode=mode, dtype=dtype)
    return deliver(result, out, "choose")


@fused
def _select(result: Symbol, *pairs: Symbol, dtype: DType) -> Symbol:
    """Conditions and their values take turns, and later ones win."""
    result = result.astype(dtype)
    for condition, value in zip(pairs[::2], pairs[1::2], strict=True):
        result = fn.where(condition, value.astype(dtype), result)
    return result


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> RealArray:
    """At each place, the choice for the first condition that holds there, or else `default`.

    >>> x = ka.arange(5)
    >>> ka.select([x < 2, x > 3], [-x, x * x], 7).tolist()
    [0, -1, 7, 7, 16]
    """
    count = len(condlist)
    if not count or count != len(choicelist):
        raise ValueError(
            f"select needs a choice for each of one or more conditions, but there are {count} "
            f"conditions and {len(choicelist)} choices."
        )
    given: list[Any] = arrays_and_numbers(*condlist, *choicelist, default)
    for number, condition in enumerate(given[:count]):
        if not is_bool(own := result_type(condition)):
            raise TypeError(f"select: condition {number} must be bool, not {own}.")
    dtype, result = result_type(*given[count:]), given[-1]
    pairs = [x for number in reversed(range(count)) for x in (given[number], given[count + number])]
    for first in range(0, len(pairs), 2 * _PER_KERNEL):
        result = _select(result, *pairs[first : first + 2 * _PER_KERNEL], dtype=dtype)
    return result


def compress(
    condition: ArrayLike, a: ArrayLike, axis: SupportsIndex | None = None, out: Out = None
) -> RealArray:
    """The slices along `axis`, or the flattened elements, for which a vector is true.

    A condition on the device is waited for, because it decides the result's shape.
    """
    mask = index_array(condition)
    if mask.ndim != 1:
        raise ValueError(f"compress: the condition must be a vector, not of shape {mask.shape}.")
    if isinstance(mask, np.ndarray):
        return take(operand(a), np.flatnonzero(mask), axis, out)
    mask, x = as_arrays(mask, a)
    return take(x, flatnonzero(mask), axis, out)


def extract(condition: ArrayLike, arr: ArrayLike) -> RealArray:
    """The elements where `condition` is true, with both flattened. It waits as `compress` does."""
    return compress(index_array(condition).reshape(-1), arr)
