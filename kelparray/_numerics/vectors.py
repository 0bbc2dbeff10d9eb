"""NumPy's cross product, whose axes and plane vectors the standard's lacks."""

from __future__ import annotations

from typing import SupportsIndex

from .. import _ops as xp, linalg
from .._array import ArrayLike, RealArray
from .._ops import operands

__all__ = ["cross"]


def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: SupportsIndex = -1,
    axisb: SupportsIndex = -1,
    axisc: SupportsIndex = -1,
    axis: SupportsIndex | None = None,
) -> RealArray:
    """The cross products of the vectors along `axisa` and `axisb`, laid along `axisc`.

    `axis` sets all three. A vector of length 2 has a third component of zero, and two such
    vectors give only the third component of their product.
    """
    a, b = operands(a, b)
    if not (a.ndim and b.ndim):
        raise ValueError(f"cross takes vectors, but the shapes are {a.shape} and {b.shape}.")
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = xp.moveaxis(a, axisa, -1), xp.moveaxis(b, axisb, -1)
    lengths = a.shape[-1], b.shape[-1]
    if not {*lengths} <= {2, 3}:
        raise ValueError(f"cross: vectors must have 2 or 3 components, not {lengths}.")
    if lengths == (3, 3):
        return xp.moveaxis(linalg.cross(a, b), -1, axisc)
    (ax, ay, *az), (bx, by, *bz) = xp.unstack(a, axis=-1), xp.unstack(b, axis=-1)
    z = ax * by - ay * bx
    if not (az or bz):
        return z
    x, y = (-(az[0] * by), az[0] * bx) if az else (ay * bz[0], -(ax * bz[0]))
    return xp.moveaxis(xp.stack([x, y, z], axis=-1), -1, axisc)
