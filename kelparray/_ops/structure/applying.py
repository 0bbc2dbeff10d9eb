"""Calling a Python function on each lane of an array, or once for each axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import SupportsIndex

import numpy as np

from ..._array import ArrayLike, RealArray
from ..._core import ShapeLike, as_axis, as_ints
from ..creation import operand
from ..joining import stack
from ..manipulation import broadcast_to, expand_dims, moveaxis

__all__ = ["apply_along_axis", "apply_over_axes"]


def apply_along_axis(
    func1d: Callable[..., ArrayLike],
    axis: SupportsIndex,
    arr: ArrayLike,
    *args: object,
    **kwargs: object,
) -> RealArray:
    """The results of `func1d(lane, *args, **kwargs)` in place of the lanes along `axis`.

    Each lane launches its own kernels, so a function that takes `axis=` is far quicker. As in
    NumPy, the first result decides the shape and dtype of the rest.
    """
    x = operand(arr)
    axis = as_axis(axis, x.ndim)
    x = moveaxis(x, axis, -1)
    outer = x.shape[:-1]
    if 0 in outer:
        raise ValueError(f"apply_along_axis: the other axes have lengths {outer}, so no lanes.")
    results = [operand(func1d(x[i], *args, **kwargs), x) for i in np.ndindex(outer)]
    shape, dtype = results[0].shape, results[0].dtype
    joined = stack([broadcast_to(y.astype(dtype, copy=False), shape) for y in results])
    inner = range(len(shape))
    return moveaxis(
        joined.reshape(outer + shape), [len(outer) + a for a in inner], [axis + a for a in inner]
    )


def apply_over_axes(
    func: Callable[[RealArray, int], ArrayLike], a: ArrayLike, axes: ShapeLike
) -> RealArray:
    """`func(x, axis)` for each of `axes` in turn. An axis that it drops returns with length one."""
    x = operand(a)
    for axis in as_ints(axes):
        axis = as_axis(axis, x.ndim)
        result = operand(func(x, axis), x)
        if result.ndim not in (x.ndim, x.ndim - 1):
            raise ValueError(
                f"apply_over_axes: the function may drop one axis of shape {x.shape}, but it gave "
                f"shape {result.shape}."
            )
        x = result if result.ndim == x.ndim else expand_dims(result, axis)
    return x
